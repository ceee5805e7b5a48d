//! Times a generated launch beside cudarc's launch builder, and counts allocations. Needs a GPU.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it only counts, and leaves the rest to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const LAUNCHES: usize = 500;
    let context = CudaContext::new(0)?;
    let module = launcher_tests::kernels::basic::Module::load(&context)?;
    let (function, config) = (module.function("nothing")?, LaunchConfig::for_num_elems(1));
    // With a second stream, cudarc starts to order the uses of buffers.
    for (mode, is_second) in [("one stream", false), ("several streams", true)] {
        let stream = if is_second { context.new_stream()? } else { context.default_stream() };
        let (x, mut y) = (stream.alloc_zeros::<f32>(1)?, stream.alloc_zeros::<f32>(1)?);
        let mut rounds = [Vec::new(), Vec::new()];
        for round in 0..202 {
            stream.synchronize()?;
            let (allocations, start) = (ALLOCATIONS.load(Relaxed), std::time::Instant::now());
            for _ in 0..LAUNCHES {
                // SAFETY: the kernel does nothing.
                match round % 2 {
                    0 => unsafe { module.nothing(&stream, config, &x, &mut y, 1)? },
                    _ => {
                        drop(unsafe { stream.launch_builder(function).arg(&x).arg(&mut y).arg(&1i32).launch(config)? })
                    }
                }
            }
            let measured =
                (start.elapsed().as_nanos() as usize / LAUNCHES, (ALLOCATIONS.load(Relaxed) - allocations) / LAUNCHES);
            rounds[round % 2].push(measured);
        }
        for (name, mut rounds) in ["generated", "launch_builder"].into_iter().zip(rounds) {
            rounds.sort_unstable();
            let (time, allocations) = rounds[rounds.len() / 2];
            println!("{mode:16} {name:15} {time:6} ns and {allocations} allocations a launch");
        }
    }
    Ok(())
}
