//! What launchers take from the crate around them. `tests/launchers` has the rest.

use end_to_end::*;

#[test]
#[ignore = "too long for the quick run"]
fn a_vendored_crate_gets_the_types_of_its_dependencies() {
    let mut project = Project::new("vendoring");
    let cudarc = r#"cudarc = { version = "0.19", default-features = false, features = ["std", "driver", "nvrtc", "dynamic-loading", "cuda-12000"] }"#;
    project.manifest("launchers", &format!("[dependencies]\nhalf = \"2\"\n{cudarc}"));
    project.script(r#"Build::new().file("a.cu").launchers(true).embed("k");"#);
    project.file("a.cu", "#include <cuda_fp16.h>\n__global__ void k(__half x, float* y) { *y = x; }\n");
    project.file("src/main.rs", "fn main() {}");
    let script = project.build_script();

    // As cargo runs it in `vendor`: in a workspace's folder, and not a member.
    let manifest = std::fs::read_to_string(project.path("Cargo.toml")).unwrap().replace("[workspace]\n", "");
    project
        .file("Cargo.toml", "[workspace]\n")
        .file("vendor/it/Cargo.toml", &manifest)
        .file("vendor/it/src/lib.rs", "");
    std::fs::rename(project.path("a.cu"), project.path("vendor/it/a.cu")).unwrap();
    let out_dir = project.path("src");
    project.dir.push("vendor/it");
    project.cargo("metadata --no-deps --format-version=1").failed();
    project.set("OUT_DIR", &out_dir).set("CARGO_PKG_NAME", "vendoring").command(script).outcome().ok();
    assert!(std::fs::read_to_string(out_dir.join("k.rs")).unwrap().contains("pub use ::half::f16 as Half;"));
}
