pub fn call(mut p: launcher_tests::Parts) {
    let _ = unsafe { p.templates.scale::<i32>(&p.stream, p.config, -1, &mut p.y) };
}

fn main() {}
