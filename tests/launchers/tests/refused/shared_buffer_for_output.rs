pub fn call(p: launcher_tests::Parts) {
    let _ = unsafe { p.module.saxpy(&p.stream, p.config, 2.0, &p.x, &p.y, 4) };
}

fn main() {}
