pub fn call(mut p: launcher_tests::Parts) {
    let _ = unsafe { p.module.saxpy(&p.stream, p.config, 2.0, &[1.0f32; 4], &mut p.y, 4) };
}

fn main() {}
