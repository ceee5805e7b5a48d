//! Calls a CUDA library through declarations generated from its header.

#[allow(non_upper_case_globals, non_camel_case_types, dead_code)]
mod summary {
    include!(concat!(env!("OUT_DIR"), "/summary.rs"));
}

fn range(values: &[i32; 4]) -> Result<(i32, i32), summary::cudaError_t> {
    let mut range = summary::Range::default();
    // SAFETY: the count is the array's.
    match unsafe { summary::find_range(values.as_ptr(), values.len(), &mut range) } {
        summary::cudaSuccess => Ok((range.least, range.greatest)),
        status => Err(status),
    }
}

fn main() {
    match range(&[4, -7, 19, 0]) {
        Ok((least, greatest)) => println!("from {least} to {greatest}"),
        Err(summary::cudaErrorNoDevice | summary::cudaErrorInsufficientDriver) => {
            println!("no GPU, so nothing was run")
        }
        Err(status) => panic!("CUDA error {status}"),
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_range_is_found() {
    assert_eq!(range(&[4, -7, 19, 0]), Ok((-7, 19)));
}
