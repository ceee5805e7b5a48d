pub fn call(mut p: launcher_tests::Parts) {
    use launcher_tests::kernels::args::Raw;
    unsafe {
        let _ = p.module.saxpy(&p.stream, p.config, 2.0, &p.x, &mut p.y, 4);
        let _ = p.module.saxpy(&p.stream, p.config, 2.0, &p.x.slice(1..), &mut p.y.slice_mut(1..), 3);
        let _ = p.module.saxpy(&p.stream, p.config, 2.0, Raw::NULL, Raw::new(4096), 0);
        let _ = p.module.saxpy(&p.stream, p.config, 2.0, Raw::of(&p.y), &mut p.y, 4);
    }
}

fn main() {}
