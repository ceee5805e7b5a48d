use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use gpu_suite::*;

/// Runs `work` in a copy of this program, and gives what it printed. Device output does not pass
/// through Rust, and a failed assertion ruins the process's context.
fn output_of(test: &str, work: fn()) -> String {
    if std::env::var_os("GPU_SUITE_CHILD").is_some() {
        work();
        std::process::exit(0);
    }
    let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
    let output = copy.args([test, "--exact", "--ignored", "--nocapture"]).env("GPU_SUITE_CHILD", "1").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
#[ignore = "needs a GPU"]
fn printf_crosses_included_and_separate_files() {
    let text = output_of("printf_crosses_included_and_separate_files", || assert_eq!(say_hello(), 0));
    let printed: Vec<_> = text.lines().filter(|line| line.starts_with("hello")).collect();
    assert_eq!(
        printed,
        [
            "hello from the kernel: block 0, thread 0",
            "hello from an included file: 42",
            "hello from a separate file: 1.75"
        ],
        "{text}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_device_assertion_names_its_line() {
    const ASSERTION_FAILED: i32 = -710;
    let text = output_of("a_device_assertion_names_its_line", || {
        assert_eq!([insist_on_positive(5), insist_on_positive(0)], [5, ASSERTION_FAILED])
    });
    assert!(
        text.contains("cuda/assertion.cu:6: void insist(int *, int)") && text.contains("`value > 0` failed"),
        "{text}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_launch_kernels() {
    assert_eq!((count_child_threads(), count_again(), count_child_threads()), (30, 30, 30));
}

#[test]
#[ignore = "needs a GPU"]
fn device_lto_links_across_files() {
    assert_eq!(triple_across_files(14), 42);
}

#[test]
#[ignore = "needs a GPU"]
fn cub_reduces() {
    assert_eq!(sum_with_cub(), 127 * 128 / 2);
}

#[test]
#[ignore = "needs a GPU"]
#[cfg(cuda_at_least = "12.0")]
fn a_file_for_sm_90a_runs_there_alone() {
    let is_hopper = CudaContext::new(0).unwrap().compute_capability().unwrap() == (9, 0);
    assert_eq!(run_hopper_only() == 90, is_hopper);
}

#[test]
#[ignore = "needs a GPU"]
fn an_embedded_image_is_linked_across_files() {
    let context = CudaContext::new(0).unwrap();
    let module = context.load_module(cudarc::nvrtc::Ptx::from_binary(linked::caller::IMAGE.to_vec())).unwrap();
    let (stream, function) = (context.default_stream(), module.load_function("call_triple").unwrap());
    let mut out = stream.alloc_zeros::<i32>(1).unwrap();
    unsafe { stream.launch_builder(&function).arg(&mut out).arg(&5).launch(LaunchConfig::for_num_elems(1)) }.unwrap();
    assert_eq!(stream.clone_dtoh(&out).unwrap(), [15]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_cdylib_runs_its_kernels() {
    let sum = unsafe {
        let library =
            std::mem::ManuallyDrop::new(libloading::Library::new(libloading::library_filename("gpu_suite")).unwrap());
        library.get::<extern "C" fn() -> i32>("exported_sum").unwrap()()
    };
    assert_eq!(sum, 127 * 128 / 2 + 30);
}
