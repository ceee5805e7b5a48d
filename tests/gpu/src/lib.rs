//! The host functions of the GPU suite. Each returns its kernel's result, or CUDA's status negated.

pub mod linked {
    include!(concat!(env!("OUT_DIR"), "/linked.rs"));
}

unsafe extern "C" {
    pub safe fn say_hello() -> i32;
    pub safe fn count_child_threads() -> i32;
    pub safe fn count_again() -> i32;
    pub safe fn triple_across_files(value: i32) -> i32;
    #[cfg(cuda_at_least = "12.0")]
    pub safe fn run_hopper_only() -> i32;
    pub safe fn insist_on_positive(value: i32) -> i32;
    pub safe fn sum_with_cub() -> i32;
}

/// For callers of the cdylib.
#[unsafe(no_mangle)]
pub extern "C" fn exported_sum() -> i32 {
    sum_with_cub() + count_child_threads()
}
