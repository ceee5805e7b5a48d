//! Builds the pass against an installed LLVM (19 or newer), and runs it over matrixMul.

use cuda_build::{Build, Compiler};
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo:rerun-if-changed=pass/announce.cpp");
    println!("cargo:rerun-if-env-changed=LLVM_CONFIG");
    let names = std::env::var("LLVM_CONFIG")
        .into_iter()
        .chain((19..40).rev().map(|major| format!("llvm-config-{major}")))
        .chain(["llvm-config".into()]);
    let flags =
        names.filter_map(|name| Command::new(name).args(["--cxxflags", "--ldflags", "--libs"]).output().ok()).next();
    let flags = String::from_utf8(
        flags.expect("install LLVM's development package, or name llvm-config in LLVM_CONFIG").stdout,
    )
    .unwrap();

    // Linked to libLLVM, the plugin says which clang it is for, and that one is chosen.
    let plugin = PathBuf::from(std::env::var_os("OUT_DIR").unwrap()).join("announce.so");
    let built = Command::new("c++")
        .args(["-shared", "-fPIC", "-w", "pass/announce.cpp", "-o"])
        .arg(&plugin)
        .args(flags.split_whitespace())
        .status();
    assert!(built.is_ok_and(|status| status.success()), "the pass does not compile");

    Build::new()
        .file("../matrix-mul/cuda/matrix_mul.cu")
        .compiler(Compiler::Clang)
        .pass_plugin(plugin)
        .compile("matrix_mul");
}
