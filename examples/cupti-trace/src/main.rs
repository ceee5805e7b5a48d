//! Traces matrixMul, and writes the trace to the file named, or to `trace.json`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if !matrix_mul::introduce() {
        return Ok(());
    }
    let trace = cupti_trace::record(|| matrix_mul::multiply_and_check(256, 128, 512, 9).map(drop))?;
    trace.calls.iter().for_each(|call| println!("{call}"));
    println!("\n{:20}{:>8}{:>12}{:>14}", "activity", "count", "bytes", "microseconds");
    for (name, (count, bytes, time)) in trace.totals() {
        println!("{name:20}{count:8}{bytes:12}{time:14.1}");
    }
    if trace.lost > 0 {
        println!("{} more activities were lost", trace.lost);
    }
    let path = std::env::args().nth(1).unwrap_or("trace.json".into());
    std::fs::write(&path, trace.to_json())?;
    println!("\nPerfetto opens {path}");
    Ok(())
}
