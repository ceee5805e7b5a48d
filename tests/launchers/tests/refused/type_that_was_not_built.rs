pub fn call(mut p: launcher_tests::Parts) {
    let _ = unsafe { p.templates.scale(&p.stream, p.config, 2, &mut p.doubles) };
}

fn main() {}
