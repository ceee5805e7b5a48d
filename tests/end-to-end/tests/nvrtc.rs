//! NVRTC as the compiler of embedded kernels.

use end_to_end::*;

fn project(name: &str) -> Project {
    let project = Project::new(name);
    project.script(r#"Build::new().file("cuda/a.cu").include("first").include("include").compiler(Compiler::Nvrtc).ptx(true).embed("k");"#);
    project.file(
        "src/main.rs",
        "include!(concat!(env!(\"OUT_DIR\"), \"/k.rs\"));\nfn main() { println!(\"{}\", a::PTX); }",
    );
    project
}

#[test]
fn ordinary_headers_work_and_every_header_is_tracked() {
    let project = project("nvrtc-headers");
    let headers: String = ["stdint.h", "math.h", "cstdio", "cmath", "cassert", "cfloat", "type_traits", "cuda_fp16.h"]
        .map(|name| format!("#include <{name}>\n"))
        .concat();
    let kernel = "__global__ void k(uint32_t* x) { static_assert(std::is_signed_v<std::int64_t>); assert(x); *x = VALUE; x[1] = std::sqrt(FLT_MAX * M_PI * x[2]); }\n";
    project
        .file("cuda/a.cu", &format!("\u{feff}{headers}#include \"outer.h\"\n{kernel}"))
        .file("include/outer.h", "#include \"../include/value.h\"\n#include <more.h>\n")
        .file("include/more.h", "");
    assert!(project.value(1111).output().contains("1111"));
    assert_eq!(project.steps_run("k", "--release"), [""; 0]);
    assert!(project.is_fresh());
    assert!(project.value(2222).output().contains("2222"));
    assert!(project.file("first/more.h", "#undef VALUE\n#define VALUE 3333\n").output().contains("3333"));
}

#[test]
fn a_header_named_by_a_macro_is_tracked() {
    let project = project("nvrtc-computed");
    project.file("cuda/cuda_runtime.h", "// A stand-in for editors.\n");
    project.file("cuda/a.cu", "#define NAME \"value.h\"\n#include NAME\n__global__ void k(int* x) { *x = VALUE; }\n");
    assert!(project.value(1111).output().contains("1111") && project.value(2222).output().contains("2222"));
}

#[test]
#[ignore = "too long for the quick run"]
fn slow_precompiled_headers_give_the_same_code_whichever_source_made_them() {
    let project = project("nvrtc-precompiled");
    project
        .script(r#"Build::new().glob("cuda/*.cu").include("include").compiler(Compiler::Nvrtc).ptx(true).embed("k");"#);
    let kernel = |size: u32| {
        format!(
            "// A licence; as is.\n#include \"value.h\"\n#include <cub/block/block_reduce.cuh>\n__global__ void k(int* x) {{\n\
             __shared__ cub::BlockReduce<int, {size}>::TempStorage s; *x = cub::BlockReduce<int, {size}>(s).Sum(x[threadIdx.x]) + ADDED; }}\n"
        )
    };
    let alone = project.file("include/value.h", "#define ADDED 1111\n").file("cuda/a.cu", &kernel(32)).output();
    (1..9).for_each(|i| _ = project.file(&format!("cuda/larger{i}.cu"), &kernel(128 * i)));
    assert_eq!(project.file("include/value.h", "#define ADDED 2222\n").output(), alone.replace("1111", "2222"));
    assert!(!project.cargo("build").stderr.contains("warning: nvrtc-precompiled"));
}

#[test]
#[ignore = "too long for the quick run"]
fn headers_of_one_name_in_two_folders_stay_apart() {
    let project = project("nvrtc-namesakes");
    project.script(r#"Build::new().files(["x/b.cu", "y/a.cu", "z/c.cu"]).flag("-I").flag("include").compiler(Compiler::Nvrtc).ptx(true).embed("k");"#);
    for (file, own) in [("x/b.cu", 1000), ("y/a.cu", 2000), ("z/c.cu", 3000)] {
        project.file(file, "#include \"own.h\"\n#include <cub/block/block_reduce.cuh>\n#include <value.h>\n__global__ void k(int* x) { *x = OWN + VALUE; }\n");
        project.file(&format!("{}/own.h", &file[..1]), &format!("#define OWN {own}\n"));
    }
    assert!(project.value(111).output().contains("2111") && project.value(222).output().contains("2222"));
}

#[test]
fn a_host_header_gets_a_message() {
    project("nvrtc-host-header")
        .file("cuda/a.cu", "#include <vector>\n")
        .cargo("build")
        .refused_with("nvrtc_host_header");
}

/// Headers are tracked on this understanding.
#[test]
fn a_header_elsewhere_does_not_search_the_sources_folder() {
    let project = project("nvrtc-beside-source");
    project
        .file("cuda/a.cu", "#include <outer.h>\n")
        .file("include/outer.h", "#include \"near.h\"\n")
        .file("cuda/near.h", "");
    project.cargo("build").failed().says("open source file \"near.h\"");
}
