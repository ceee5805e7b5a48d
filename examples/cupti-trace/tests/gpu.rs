#[test]
#[ignore = "needs a GPU"]
fn the_trace_has_the_kernel_its_launches_and_the_bytes() {
    // Nothing is left of a recording that failed, or of work between two.
    let other_work = || matrix_mul::multiply_and_check(8, 8, 8, 1).map(drop);
    assert_eq!(cupti_trace::record(|| other_work().and(Err("given up".into()))).unwrap_err(), "given up");
    other_work().unwrap();

    let trace = cupti_trace::record(|| matrix_mul::multiply_and_check(10, 20, 30, 4).map(drop)).unwrap();
    let totals: Vec<_> = trace.totals().into_iter().map(|(name, (count, bytes, _))| (name, count, bytes)).collect();
    assert_eq!(totals, [("copy from the GPU", 1, 1200), ("copy to the GPU", 2, 800 + 2400), ("matrixMul", 5, 0)]);
    assert_eq!(trace.calls[..3], ["cudaMalloc(size: 800)", "cudaMalloc(size: 2400)", "cudaMalloc(size: 1200)"]);
    assert_eq!(trace.calls.last().unwrap(), "cudaMemcpy(count: 1200, kind: 2)");
    assert!(trace.lost == 0 && trace.activities.iter().all(|activity| activity.end > activity.start));
}
