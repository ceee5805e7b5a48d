//! The registers that kernels spill. Only `ptxas` can tell, so it is run again for those that have a stack.

use super::cubin::Function;
use cuda_build::tool::{Digest, DiskStore, Record, Store, files};
use std::collections::HashMap;
use std::process::Command;

/// For each kernel that it could tell of, the bytes that are stored. `command` is a `ptxas` with its options.
pub fn measure(store: &DiskStore, ptx: &[u8], command: &[String], kernels: &[Function]) -> HashMap<String, u64> {
    let suspects: Vec<&str> =
        kernels.iter().filter(|kernel| kernel.stack > 0).map(|kernel| kernel.symbol.as_str()).collect();
    let key = Digest::of(format!("spills {} {command:?} {suspects:?}", Digest::of(ptx)));
    let report = store.record(key).and_then(|record| record.rows().pop()?.pop()).or_else(|| {
        let report = run(ptx, command, &suspects)?;
        store.put_record(key, &Record::of(&[&report]));
        Some(report)
    });
    let report = report.unwrap_or_default();
    let found = parse(&report);
    // Another frame shows that the kernel was built with other options.
    let spilled = |kernel: &Function| {
        found
            .get(kernel.symbol.as_str())
            .filter(|found| found.0 == kernel.frame)
            .map(|found| (kernel.symbol.clone(), found.1))
    };
    kernels.iter().filter_map(spilled).collect()
}

fn run(ptx: &[u8], command: &[String], kernels: &[&str]) -> Option<String> {
    let dir = tempfile::tempdir().ok()?;
    std::fs::write(dir.path().join("a.ptx"), ptx).ok()?;
    let mut ptxas = Command::new(command.first()?);
    ptxas.args(&command[1..]).arg("-v").arg(dir.path().join("a.ptx")).arg("-o").arg(dir.path().join("a.cubin"));
    let output = ptxas.args(kernels.iter().map(|kernel| format!("--entry={kernel}"))).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

/// Each kernel's own frame, and its spills with those of the functions that it calls.
fn parse(report: &str) -> HashMap<&str, (u64, u64)> {
    let mut found = HashMap::new();
    for section in report.split("Compiling entry function '").skip(1) {
        let lines: Vec<Vec<u64>> =
            section.lines().filter(|line| line.contains("bytes spill stores")).map(files::numbers).collect();
        let spilled = lines.iter().filter_map(|numbers| numbers.get(1)).sum();
        let frame = lines.first().and_then(|numbers| numbers.first());
        found.extend(section.split('\'').next().zip(frame).map(|(symbol, frame)| (symbol, (*frame, spilled))));
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kernel_gets_its_own_numbers() {
        let mut random = fastrand::Rng::with_seed(1);
        let line = |frame: u16, stores: u16| {
            format!("    {frame} bytes stack frame, {stores} bytes spill stores, 9 bytes spill loads\n")
        };
        for _ in 0..200 {
            let [frame, own, called] = [(); 3].map(|()| random.u16(..));
            let report = format!(
                "ptxas info : Compiling entry function 'k1' for 'sm_80'\n{}{}Compiling entry function 'b' for\n{}",
                line(frame, own),
                line(1, called),
                line(2, 0)
            );
            let found = super::parse(&report);
            assert_eq!((found["k1"], found["b"]), ((frame.into(), u64::from(own) + u64::from(called)), (2, 0)));
        }
    }
}
