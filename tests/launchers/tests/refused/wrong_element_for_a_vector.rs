pub fn call(mut p: launcher_tests::Parts) {
    use launcher_tests::kernels::args::Raw;
    let _ = unsafe { p.modern.sum_vectors(&p.stream, p.config, &p.doubles, Raw::NULL, &mut p.y) };
}

fn main() {}
