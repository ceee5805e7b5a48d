use cudarc::driver::{CudaContext, CudaSlice, CudaStream, LaunchConfig, PushKernelArg, sys};
use half::{bf16, f16};
use launcher_tests::kernels::args::Raw;
use launcher_tests::kernels::{basic, kinds, types};
use launcher_tests::{nvrtc, ptx_only, turing_only};
use std::sync::Arc;

fn threads(count: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (count, 1, 1), shared_mem_bytes: 0 }
}

fn gpu() -> (Arc<CudaContext>, Arc<CudaStream>) {
    let context = CudaContext::new(0).unwrap();
    (context.clone(), context.default_stream())
}

/// Launches a kernel of kinds.cu, and compares what it reports.
macro_rules! reports {
    ($stream:expr, $kernel:ident($($argument:expr),*) == $expected:expr) => {{
        let module = kinds::Module::load($stream.context()).unwrap();
        let mut out: CudaSlice<f64> = $stream.alloc_zeros($expected.len()).unwrap();
        unsafe { module.$kernel(&$stream, threads(1), &mut out, $($argument),*) }.unwrap();
        assert_eq!($stream.clone_dtoh(&out).unwrap(), $expected, stringify!($kernel));
    }};
}

#[test]
#[ignore = "needs a GPU"]
fn numbers_arrive() {
    let (_, s) = gpu();
    let expected = [-1.0, 255.0, -300.0, 60000.0, -70000.0, 4e9, -5e12, 6e12, 7e12, -8e12];
    reports!(
        s,
        integers(-1, 255, -300, 60000, -70000, 4_000_000_000, -5e12 as i64, 6e12 as u64, 7e12 as usize, -8e12 as isize)
            == expected
    );
    reports!(s, choices(true, kinds::Mode::Subtract, kinds::Sign::Negative) == [1.0, 200.0, -1.0]);

    let halves = s.clone_htod(&[f16::ZERO, f16::from_f32(6.0)]).unwrap();
    let pair = kinds::__half2 { x: f16::ZERO, y: f16::from_f32(5.0) };
    // 0x44 is 3 in e4m3, and 4 in e5m2.
    let (e4m3, e5m2) = (types::Fp8E4M3(0x44), types::Fp8E5M2(0x44));
    reports!(
        s,
        small_floats(f16::from_f32(1.5), bf16::from_f32(-2.0), e4m3, e5m2, pair, &halves)
            == [1.5, -2.0, 3.0, 4.0, 5.0, 6.0]
    );

    let pairs = s.clone_htod(&[kinds::double2::default(), kinds::double2 { x: 0.0, y: 6.0 }]).unwrap();
    let (a, b, c) = (
        kinds::float4 { x: 2.0, y: 0.0, z: 0.0, w: 3.0 },
        kinds::int3 { x: 0, y: 0, z: 4 },
        kinds::uchar2 { x: 0, y: 5 },
    );
    reports!(s, vectors(1, a, b, c, &pairs) == [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn pointers_and_structs_arrive() {
    let (_, s) = gpu();
    let seven = s.clone_htod(&[7i32]).unwrap();
    reports!(s, untyped_memory(&seven) == [7.0]);
    let (first, second) = (s.clone_htod(&[1.0f32]).unwrap(), s.clone_htod(&[0.0f32, 2.0]).unwrap());
    let rows = s.clone_htod(&[Raw::of(&first), Raw::of(&second)]).unwrap();
    reports!(s, indirect(&rows) == [1.0, 2.0]);

    let point = |x, y| kinds::Point { x, y };
    let corners = [[point(0.0, 0.0), point(9.0, 0.0)], [point(0.0, 3.0), point(0.0, 0.0)]];
    let shape = kinds::Shape {
        tag: 2,
        corners,
        mode: kinds::Mode::Add,
        weight: 5.5,
        extra: Raw::of(&seven),
        ..Default::default()
    };
    reports!(s, by_value(1, shape, 8) == [1.0, 2.0, 3.0, 1.0, 5.5, 7.0, 8.0]);
    let (shapes, points) =
        (s.clone_htod(&[kinds::Shape::default(), shape]).unwrap(), s.clone_htod(&[point(0.0, 4.0)]).unwrap());
    reports!(s, by_pointer(&shapes, &points) == [5.5, 9.0, 4.0]);
    reports!(s, grid_constant(point(1.0, 2.0)) == [1.0, 2.0]);
    let derived = kinds::Derived { id: 1, number: kinds::Derived_number { real: 2.5 }, next: Raw::NULL };
    reports!(s, records(derived, kinds::Packed { tag: 3, value: 400 }) == [1.0, 2.5, 3.0, 400.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn each_method_launches_its_own_kernel() {
    let (context, s) = gpu();
    reports!(s, awkward_names(0, 1, 2, 3, 4) == [1.0, 2.0, 3.0, 4.0]);
    reports!(s, outer_inner_nested() == [1.0]);
    reports!(s, hidden() == [2.0]);
    reports!(s, echo_float(0.5) == [0.5]);
    reports!(s, echo_short(-3) == [-3.0]);
    reports!(s, overloaded_float(1.0) == [1.0, 32.0]);
    reports!(s, overloaded_double(1.0) == [1.0, 64.0]);
    reports!(s, scaled_float_2(1.5) == [3.0]);
    reports!(s, scaled_unsigned_int_3(5) == [15.0]);

    let module = kinds::Module::load(&context).unwrap();
    let absent = if context.compute_capability().unwrap().0 == 9 {
        reports!(s, from_hopper() == [90.0]);
        unsafe { module.before_hopper(&s, threads(1), Raw::NULL) }
    } else {
        reports!(s, before_hopper() == [80.0]);
        unsafe { module.from_hopper(&s, threads(1), Raw::NULL) }
    };
    assert!(absent.unwrap_err().to_string().ends_with("_hopper does not exist for this GPU's architecture"));

    let mut out = s.alloc_zeros::<f64>(2).unwrap();
    unsafe { module.bit_fields(&s).unwrap().arg(&mut out).arg(&0x21u32).launch(threads(1)) }.unwrap();
    assert_eq!(s.clone_dtoh(&out).unwrap(), [1.0, 2.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn variables_are_written_and_read() {
    let (context, s) = gpu();
    let module = kinds::Module::load(&context).unwrap();
    s.memcpy_htod(&[1.0f32, 2.0, 3.0], &mut module.weights(&s).unwrap()).unwrap();
    unsafe { module.use_variables(&s, threads(1)) }.unwrap();
    assert_eq!(s.clone_dtoh(&module.last_point(&s).unwrap()).unwrap(), [kinds::Point { x: 1.0, y: 3.0 }]);
}

#[test]
#[ignore = "needs a GPU"]
fn null_views_and_one_buffer_for_both() {
    let (context, s) = gpu();
    let module = basic::Module::load(&context).unwrap();
    let mut values = s.clone_htod(&[1, 2, 3]).unwrap();
    unsafe {
        module.add_one(&s, threads(3), Raw::of(&values), &mut values).unwrap();
        module.add_one(&s, threads(1), Raw::NULL, &mut values.slice_mut(2..)).unwrap();
    }
    assert_eq!(s.clone_dtoh(&values).unwrap(), [2, 3, -99]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_reader_on_another_stream_waits_for_the_writer() {
    let (context, _) = gpu();
    let module = basic::Module::load(&context).unwrap();
    let (writer, reader) = (context.new_stream().unwrap(), context.new_stream().unwrap());
    let (mut written, mut read) = (writer.alloc_zeros(1).unwrap(), reader.alloc_zeros(1).unwrap());
    unsafe {
        module.fill_slowly(&writer, threads(1), &mut written, 41).unwrap();
        module.add_one(&reader, threads(1), &written, &mut read).unwrap();
    }
    assert_eq!(reader.clone_dtoh(&read).unwrap(), [42]);
}

#[test]
#[ignore = "needs a GPU"]
fn layouts_equal_the_drivers() {
    let (context, _) = gpu();
    let module = kinds::Module::load(&context).unwrap();
    // cudarc declares it only from 12.4, and is set to 12.0 here.
    type ParameterInfo = unsafe extern "C" fn(sys::CUfunction, usize, *mut usize, *mut usize) -> sys::CUresult;
    let parameter_info = unsafe { *sys::culib().get::<ParameterInfo>(b"cuFuncGetParamInfo").unwrap() };
    let mut compared = 0;
    for kernel in kinds::Module::KERNELS {
        let Ok(function) = module.function(kernel.name) else { continue };
        let mut end = 0usize;
        for (index, &(size, align)) in kernel.parameters.iter().enumerate() {
            let mut found = (0, 0);
            unsafe { parameter_info(function.cu_function(), index, &mut found.0, &mut found.1) }.result().unwrap();
            // Parameters start 16-byte aligned in the constant bank, so greater alignments are the driver's to place.
            let offset = if align > 16 { found.0 } else { end.next_multiple_of(align) };
            assert_eq!(found, (offset, size), "{} {index}", kernel.name);
            (end, compared) = (offset + size, compared + 1);
        }
    }
    assert!(compared > 60);
}

#[test]
#[ignore = "needs a GPU"]
fn nvrtc_gives_the_same_numbers() {
    let (context, s) = gpu();
    let x = s.clone_htod(&[1.0f32, 2.0]).unwrap();
    let mut y = s.clone_htod(&[10.0f32, 20.0]).unwrap();
    unsafe { basic::Module::load(&context).unwrap().saxpy(&s, threads(32), 2.0, &x, &mut y, 2) }.unwrap();
    unsafe { nvrtc::basic::Module::load(&context).unwrap().saxpy(&s, threads(32), 2.0, &x, &mut y, 2) }.unwrap();
    assert_eq!(s.clone_dtoh(&y).unwrap(), [14.0, 28.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_wrong_architecture_is_explained() {
    let (context, _) = gpu();
    let (major, minor) = context.compute_capability().unwrap();
    let message = turing_only::basic::Module::load(&context).unwrap_err().to_string();
    println!("{message}");
    assert!(message.contains(&format!("built:   sm_75 with CUDA {}", basic::CUDA_VERSION)));
    assert!(
        message.contains(&format!("present: {} (sm_{major}{minor}) with a driver for CUDA", context.name().unwrap()))
    );
    assert!(message.ends_with(&format!("help: build for this GPU with CUDAARCHS={major}{minor}")));
}

#[test]
#[ignore = "needs a GPU"]
fn ptx_runs_unless_it_is_newer_than_the_driver() {
    let (context, s) = gpu();
    let mut driver = 0;
    unsafe { sys::cuDriverGetVersion(&mut driver) }.result().unwrap();
    let toolkit: Vec<i32> = basic::CUDA_VERSION.split('.').map(|number| number.parse().unwrap()).collect();
    let loaded = ptx_only::basic::Module::load(&context);
    if toolkit[0] * 1000 + toolkit[1] * 10 > driver {
        assert!(loaded.unwrap_err().to_string().contains("help: the PTX is newer than the driver"));
    } else {
        let mut point = s.alloc_zeros(1).unwrap();
        unsafe { loaded.unwrap().make_point(&s, threads(1), &mut point) }.unwrap();
        assert_eq!(s.clone_dtoh(&point).unwrap(), [ptx_only::basic::Point { x: 1.5, y: 2.5 }]);
    }
}
