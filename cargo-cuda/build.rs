//! Finds the template: in a checkout it is an example, and in a package it is the copy behind the link.

fn main() {
    let package = std::path::PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let example = package.join("../examples/template");
    let template = if example.is_dir() { example } else { package.join("template") };
    println!("cargo:rustc-env=TEMPLATE_DIR={}", template.display());
    println!("cargo:rerun-if-changed=build.rs");
}
