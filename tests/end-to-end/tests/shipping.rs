//! Programs, wheels and crates on machines other than the one that built them. They need a machine with no driver.

use cuda_build::tool::files::matching;
use end_to_end::*;

const CALLS_DRIVER: &str = "#include <cuda.h>\n#include <string.h>\nextern \"C\" int value() { const char* text; \
    CUresult result = cuInit(0); cuGetErrorString(result, &text); return strstr(text, \"driver\") ? result : -1; }\n";
const CUDARC: &str = "[dependencies]\ncudarc = { version = \"0.19\", default-features = false, features = [\"std\", \"cublas\", \"dynamic-loading\", \"cuda-12000\"] }";

#[test]
#[ignore = "needs a machine with no driver"]
fn code_that_calls_the_driver_starts_without_one_and_finds_one_that_is_there() {
    let mut project = Project::new("no-driver");
    project.file("a.cu", CALLS_DRIVER).script(r#"Build::new().file("a.cu").link(Library::Driver).compile("a");"#);
    assert_eq!(project.output(), "100");
    project.file("mock.c", "int cuInit(int flags) { return 7 + flags; }\nvoid cuGetErrorString(int e, char** text) { *text = \"driver\"; }");
    let mock = project.shell("mkdir mock; cc -shared -fPIC mock.c -o mock/libcuda.so.1").path("mock");
    assert_eq!(project.set("LD_LIBRARY_PATH", mock).output(), "7");
}

#[test]
#[ignore = "needs .ci/setup, and a machine with no driver"]
fn cudarc_finds_cublas_and_a_dist_folder_starts_anywhere() {
    let mut project = Project::new("dist");
    let linked = "#include <cublas_v2.h>\n#include <nvtx3/nvToolsExt.h>\n#include <cuda.h>\nextern \"C\" int value() { int major; nvtxMarkA(\"x\"); \
        cublasGetProperty(MAJOR_VERSION, &major); return cuInit(0) + major + (cudaFree(0) != cudaSuccess); }";
    let opens = "let mut major = 0; unsafe { cudarc::cublas::sys::cublasGetProperty(cudarc::cublas::sys::libraryPropertyType::MAJOR_VERSION, &mut major) }; print!(\"{major} \");";
    project.toolkit("13.0").manifest("", &format!("{CUDARC}\n[profile.release]\nopt-level = 0"));
    project.script("").file("src/main.rs", &format!("fn main() {{ {opens} }}"));
    assert_eq!(project.cargo_cuda("run -q").ok().stdout, "13 ");
    project.cargo_cuda("env").ok().says("export LD_LIBRARY_PATH=");

    project
        .file("a.cu", linked)
        .file("src/main.rs", &VALUE_MAIN.replace("fn main() {", &format!("fn main() {{ {opens}")));
    project.script(r#"Build::new().file("a.cu").link(Library::Cublas).link(Library::Driver).link(Library::Nvtx).shared_runtime(true).compile("a");"#);
    project.cargo_cuda("dist --out src").failed().says("holds other files");
    project.cargo_cuda("dist --out out --profile dev").ok();
    project.shell("mv out 'moved away'; env -i 'moved away/dist' > said");
    assert_eq!(std::fs::read_to_string(project.path("said")).unwrap(), "13 114\n");
    let lib = project.path("moved away/lib");
    assert!(lib.join("libcudart.so.13").is_file() && matching(&lib, "libcuda[._]*").is_empty());
    project.shell("rm -r 'moved away'");
}

#[test]
#[ignore = "needs .ci/setup, a machine with no driver, and minutes"]
fn slow_a_wheel_that_calls_the_driver_is_built_and_imported() {
    let project = Project::new("wheel");
    project.manifest("", "[lib]\ncrate-type = [\"cdylib\"]\n[dependencies]\npyo3 = { version = \"0.26\", features = [\"extension-module\"] }");
    project.file("a.cu", CALLS_DRIVER).script(r#"Build::new().file("a.cu").link(Library::Driver).compile("a");"#).file(
        "src/lib.rs",
        "use pyo3::prelude::*;\nunsafe extern \"C\" { safe fn value() -> i32; }\n\
         #[pymodule]\nfn wheel(module: &Bound<PyModule>) -> PyResult<()> { module.add(\"value\", value()) }",
    );
    let maturin = tool("maturin/bin/maturin");
    project.shell(&format!(
        "rm src/main.rs; {} build -i python3 -o wheels; python3 -m zipfile -e wheels/*manylinux*.whl site",
        maturin.display()
    ));
    project.shell("cd site; env -i $(python3 -c 'import sys; print(sys.executable)') -c 'import wheel; assert wheel.value == 100'");
}

#[test]
#[ignore = "needs .ci/setup, and minutes"]
fn slow_the_other_libraries_and_tools_are_installed_and_linked() {
    let mut project = Project::new("more-libraries");
    let home = project.path("home");
    project.without_toolkit().set("CUDA_BUILD_HOME", &home).set("PATH", std::env::var("PATH").unwrap());
    project.file("a.cu", "#include <nccl.h>\n#include <nvJitLink.h>\n#include <nvml.h>\nextern \"C\" int value() { int nccl; unsigned major, minor; \
        ncclGetVersion(&nccl); nvJitLinkVersion(&major, &minor); return nccl / 10000 * 1000 + major * 10 + (nvmlErrorString(nvmlInit()) != nullptr); }");
    project.script(
        r#"Build::new().file("a.cu").link(Library::Nccl).link(Library::NvJitLink).link(Library::Nvml).compile("a");"#,
    );
    project.cargo_cuda("install 13.0 --with nccl,nvjitlink,nvml,nvdisasm,cuobjdump").ok();
    assert_eq!(project.cargo_cuda("+13.0 run -q").ok().stdout, "2131\n");
    assert_eq!(["nvdisasm", "cuobjdump"].map(|name| matching(&home, &format!("**/bin/{name}")).len()), [1, 1]);
    std::fs::remove_dir_all(home).unwrap();
}

/// Unpacks the packages into a folder that stands in for crates.io, beside copies of all that they depend on.
fn publish(project: &Project, packages: &str) {
    project.shell(&format!(
        r#"for file in {packages}; do tar -xf "$file" -C registry
           echo "{{\"files\": {{}}, \"package\": \"$(sha256sum < "$file" | cut -c1-64)\"}}" > "registry/$(basename "$file" .crate)/.cargo-checksum.json"; done"#
    ));
}

#[test]
#[ignore = "needs a machine with no toolkit of its own, and minutes"]
fn slow_our_packages_and_a_packed_crate_work_from_a_registry() {
    let outside = tempfile::tempdir().unwrap();
    let mut project = Project::at("registry", outside.path().join("work"));
    let (cargo, root) = (env!("CARGO"), repository().display());
    project.unset("CUDAARCHS").set("CARGO_TARGET_DIR", outside.path().join("target")).shell(&format!(
        "rm -r Cargo.* src; {cargo} vendor -q --manifest-path {root}/Cargo.toml registry
         {cargo} package -q --allow-dirty --no-verify --manifest-path {root}/Cargo.toml -p cuda-build-engine -p cuda-build -p cuda-toolkit-sys -p cuda-build-cli"
    ));
    publish(&project, "../target/package/*.crate");
    project.file(
        ".cargo/config.toml",
        "source.crates-io.replace-with = \"local\"\nsource.local.directory = \"registry\"\n",
    );
    let install = format!("{cargo} install -q --debug --root . --config .cargo/config.toml");
    project.shell(&format!(
        r#"{install} cuda-build-cli; bin/cargo-cuda new demo; cd demo; grep -q 'cuda-build = {{ version' Cargo.toml
           sed -i 's/[.]embed(/.archs("80;90").prebuilt("prebuilt").embed(/' build.rs; ../bin/cargo-cuda pack; {cargo} package -q --no-verify"#
    ));
    publish(&project, "../target/package/demo-*.crate");
    project.without_toolkit().shell(&format!("{install} demo; bin/demo > said"));
    assert!(std::fs::read_to_string(project.path("said")).unwrap().contains("sm_90"));
    std::env::var_os("KEEP_PACKED_PROGRAM").iter().for_each(|path| _ = std::fs::copy(project.path("bin/demo"), path));
}
