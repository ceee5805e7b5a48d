pub fn call(mut p: launcher_tests::Parts) {
    let _ = unsafe { p.module.saxpy(&p.stream, p.config, 2.0, &p.x, &mut p.y, 4u64) };
}

fn main() {}
