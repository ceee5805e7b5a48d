//! Templates, variants and each kind of launch.

use cudarc::driver::{CudaContext, CudaStream, DeviceRepr, LaunchConfig, sys};
use half::f16;
use launcher_tests::kernels::args::{Launch, Raw};
use launcher_tests::kernels::{basic, modern, sized_2, sized_3, templates};
use std::sync::Arc;

fn blocks(count: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (count, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 }
}

fn gpu() -> (Arc<CudaStream>, modern::Module) {
    let context = CudaContext::new(0).unwrap();
    (context.default_stream(), modern::Module::load(&context).unwrap())
}

fn hopper() -> (Arc<CudaStream>, modern::Module) {
    let (stream, module) = gpu();
    assert!(stream.context().compute_capability().unwrap().0 >= 9, "on an older GPU, pass `--skip on_sm_90`");
    (stream, module)
}

#[test]
#[ignore = "needs a GPU"]
fn generic_code_calls_a_template() {
    fn scaled<T: templates::ScaleTypes + DeviceRepr>(value: T, factor: i32) -> Result<T, String> {
        let (s, _) = gpu();
        let (module, mut x) = (templates::Module::load(s.context()).unwrap(), s.clone_htod(&[value]).unwrap());
        unsafe { module.scale(&s, blocks(1), factor, &mut x) }.map_err(|error| error.to_string())?;
        Ok(s.clone_dtoh(&x).unwrap().remove(0))
    }
    assert_eq!((scaled(1.5f32, 2), scaled(1.5f32, 4), scaled(7, -1)), (Ok(3.0), Ok(6.0), Ok(-7)));
    assert_eq!(scaled(f16::ONE, 2), Ok(f16::from_f32(2.0)));
    let message = scaled(1.0f32, 3).unwrap_err();
    assert!(
        message.starts_with("scale was not built for f32, 3\n") && message.contains("scale<float, 4>"),
        "{message}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn templates_take_enums_tags_and_their_own_structs() {
    use templates::{Bounds_int, Mode, Rounding, Twice};
    let (s, _) = gpu();
    let module = templates::Module::load(s.context()).unwrap();
    let (x, mut out) = (s.clone_htod(&[2.5f32]).unwrap(), s.alloc_zeros::<i32>(5).unwrap());
    unsafe {
        module.ops_convert(&s, blocks(1), (Rounding::Up, false), &x, &mut out, 0).unwrap();
        module.ops_convert(&s, blocks(1), (Rounding::Down, true), &x, &mut out.slice_mut(1..), 0).unwrap();
        module.clamp::<i32, Twice>(&s, blocks(1), &mut out.slice_mut(2..), Bounds_int { least: 4, most: 9 }).unwrap();
        module.constant(&s, blocks(1), (7, Mode::Subtract), &mut out.slice_mut(3..), Mode::Add).unwrap();
        module.last_2(&s, blocks(1), &mut out.slice_mut(4..), templates::Row_2 { items: [0, 6] }).unwrap();
    }
    assert_eq!(s.clone_dtoh(&out).unwrap(), [3, -2, 8, 208, 6]);

    let (module, mut x) = (launcher_tests::nvrtc::templates::Module::load(s.context()).unwrap(), x);
    unsafe { module.scale(&s, blocks(1), 3, &mut x) }.unwrap();
    assert_eq!(s.clone_dtoh(&x).unwrap(), [7.5]);
}

#[test]
#[ignore = "needs a GPU"]
fn each_variant_has_its_own_code() {
    let (s, _) = gpu();
    let mut points = s.alloc_zeros::<sized_2::Point>(2).unwrap();
    let (two, three) = (sized_2::Module::load(s.context()).unwrap(), sized_3::Module::load(s.context()).unwrap());
    unsafe {
        two.last_item(&s, blocks(1), &mut points, sized_2::Tile { items: [0.0, 5.0] }).unwrap();
        three.last_item(&s, blocks(1), &mut points.slice_mut(1..), sized_3::Tile { items: [0.0, 0.0, 6.0] }).unwrap();
    }
    assert_eq!(s.clone_dtoh(&points).unwrap(), [basic::Point { x: 2.0, y: 5.0 }, basic::Point { x: 3.0, y: 6.0 }]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_cooperative_launch_synchronises_its_grid() {
    let (s, module) = gpu();
    let (mut parts, mut sum) = (s.alloc_zeros(8).unwrap(), s.alloc_zeros(1).unwrap());
    unsafe { module.sum_over_grid(&s, Launch::from(blocks(8)).cooperative(), &mut parts, &mut sum) }.unwrap();
    assert_eq!(s.clone_dtoh(&sum).unwrap(), [36]);
    let too_many =
        unsafe { module.sum_over_grid(&s, Launch::from(blocks(1 << 20)).cooperative(), Raw::NULL, Raw::NULL) };
    assert_eq!(too_many.unwrap_err().driver.0, sys::CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

#[test]
#[ignore = "needs a GPU"]
fn on_sm_90_clusters_are_chosen_at_run_time() {
    let (s, module) = hopper();
    let mut out = s.alloc_zeros(1).unwrap();
    for size in [2, 4, 16] {
        unsafe { module.cluster_size(&s, Launch::from(blocks(16)).cluster((size, 1, 1)), &mut out) }.unwrap();
        assert_eq!(s.clone_dtoh(&out).unwrap(), [size]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn on_sm_90_a_programmatic_launch_starts_early_and_sees_the_result() {
    let (s, module) = hopper();
    let run = |launch: Launch| {
        let (mut sign, mut out) = (s.alloc_zeros(1).unwrap(), s.alloc_zeros(1).unwrap());
        unsafe {
            module.produce(&s, blocks(1), &mut sign, &mut out).unwrap();
            module.consume(&s, launch, &mut sign, &mut out).unwrap();
        }
        s.clone_dtoh(&out).unwrap()[0]
    };
    assert_eq!(run(blocks(1).into()), 21);
    // Another test's work can come between the two launches, since all share the default stream.
    let mut results = (0..20).map(|_| run(Launch::from(blocks(1)).programmatic()));
    assert_eq!(results.find(|result| *result != 21), Some(11));
}

#[test]
#[ignore = "needs a GPU"]
fn launches_are_captured_into_a_graph() {
    let context = CudaContext::new(0).unwrap();
    let (s, module) = (context.new_stream().unwrap(), basic::Module::load(&context).unwrap());
    let (mut a, mut b) = (s.clone_htod(&[0]).unwrap(), s.clone_htod(&[0]).unwrap());
    s.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    unsafe {
        module.add_one(&s, blocks(1), &a, &mut b).unwrap();
        module.add_one(&s, blocks(1), Raw::of(&b), &mut a).unwrap();
    }
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = s.end_capture(flags).unwrap().unwrap();
    assert_eq!(s.clone_dtoh(&a).unwrap(), [0]);
    (0..3).for_each(|_| graph.launch().unwrap());
    assert_eq!(s.clone_dtoh(&a).unwrap(), [6]);
    context.check_err().unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn shared_memory_over_48_kb_needs_no_setting() {
    let (s, module) = gpu();
    let (mut value, bytes) = (s.clone_htod(&[21]).unwrap(), 90 << 10);
    let config = LaunchConfig { shared_mem_bytes: bytes, ..blocks(1) };
    unsafe { module.through_shared(&s, config, &mut value, bytes as i32 / 4 - 1) }.unwrap();
    assert_eq!(s.clone_dtoh(&value).unwrap(), [42]);

    let function = module.functions().through_shared().unwrap();
    assert_eq!(function.shared_size_bytes(), Ok(1024));
    assert!(function.occupancy_max_active_blocks_per_multiprocessor(1, bytes as usize, None).unwrap() > 0);
    let templates = templates::Module::load(s.context()).unwrap();
    assert!(templates.functions().scale::<f32>(4).unwrap().num_regs().unwrap() > 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_vector_pointer_takes_an_aligned_buffer_of_elements() {
    let (s, module) = gpu();
    let (floats, mut out) =
        (s.clone_htod(&[0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]).unwrap(), s.alloc_zeros::<f32>(2).unwrap());
    let halves = s.clone_htod(&[f16::ONE, f16::from_f32(0.5)]).unwrap();
    unsafe { module.sum_vectors(&s, blocks(1), &floats.slice(4..), &halves, &mut out) }.unwrap();
    assert_eq!(s.clone_dtoh(&out).unwrap(), [11.0, 1.5]);
    let message =
        unsafe { module.sum_vectors(&s, blocks(1), &floats.slice(2..), &halves, &mut out) }.unwrap_err().to_string();
    assert!(message.contains("`fours` is at") && message.ends_with("aligned to 16 bytes"), "{message}");
}

#[test]
#[ignore = "needs a GPU"]
#[cfg(cuda_at_least = "12.0")]
fn on_sm_90_a_tensor_map_is_cudarcs() {
    let (s, module) = hopper();
    let (matrix, mut out) = (s.clone_htod(&Vec::from_iter(0..32i32)).unwrap(), s.alloc_zeros(8).unwrap());
    let mut map = sys::CUtensorMap { opaque: [0; 16] };
    unsafe {
        sys::cuTensorMapEncodeTiled(
            &mut map,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_INT32,
            2,
            Raw::of(&matrix).0 as _,
            [8, 4].as_ptr(),
            [32].as_ptr(),
            [4, 2].as_ptr(),
            [1, 1].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()
        .unwrap();
        module.copy_tile(&s, blocks(1), map, &mut out).unwrap();
    }
    assert_eq!(s.clone_dtoh(&out).unwrap(), [8, 9, 10, 11, 16, 17, 18, 19]);
}
