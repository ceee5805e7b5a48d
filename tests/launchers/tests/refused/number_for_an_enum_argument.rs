pub fn call(p: launcher_tests::Parts) {
    let _ = unsafe { p.templates.ops_convert::<f32, i32>(&p.stream, p.config, (5, false), &p.x, launcher_tests::kernels::args::Raw::NULL, 0) };
}

fn main() {}
