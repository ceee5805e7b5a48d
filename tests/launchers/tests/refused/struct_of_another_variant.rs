pub fn call(p: launcher_tests::Parts) {
    use launcher_tests::kernels::{args::Raw, sized_3};
    let _ = unsafe { p.sized.last_item(&p.stream, p.config, Raw::NULL, sized_3::Tile::default()) };
}

fn main() {}
