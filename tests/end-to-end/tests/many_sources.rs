//! A source is built the same among many as alone.

use end_to_end::*;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// It leans on all that the preprocessor remembers of `cuda_runtime.h`.
const KERNEL: &str = "#include <cassert>\n#include <cmath>\n#include <cuda_runtime.h>\n#include <cuda_fp16.h>\n#include <math.h>\n\
    #ifndef FROM_MATH\n#define FROM_MATH 0\n#endif\n\
    __global__ void NAME(float* x) {\n  assert(x != NULL);\n  x[0] = cospif(x[1]) * M_PI + INT_MAX + __COUNTER__ + CUDART_VERSION + FROM_MATH;\n}\n\
    extern \"C\" int NAME_value() { return FROM_MATH + __COUNTER__; }\n";

fn project(name: &str, release: &str) -> Project {
    let mut project = Project::new(name);
    project.toolkit(release).set("CUDAARCHS", "80-real;86-real");
    project.script(r#"Build::new().glob("cuda/*.cu").include("first").compile("k");"#);
    project.file("src/main.rs", &VALUE_MAIN.replace("value", "e_value"));
    NAMES.iter().for_each(|name| _ = project.file(&format!("cuda/{name}.cu"), &KERNEL.replace("NAME", name)));
    project
}

fn equals_one_alone(release: &str) {
    let mut project = project(&format!("among-many{}", release.replace('.', "-")), release);
    let among_many = project.product("k-objects/e_cu*.o");
    project.script(r#"Build::new().file("cuda/e.cu").include("first").compile("k");"#);
    assert!(among_many == project.set("CUDA_BUILD_CACHE", "off").product("k-objects/e_cu*.o"), "{release}");
}

#[test]
#[ignore = "takes half a minute"]
fn slow_a_source_among_many_is_built_as_it_is_alone() {
    equals_one_alone("");
}

#[test]
#[ignore = "too long for the quick run"]
fn slow_a_header_that_the_runtimes_header_reads_first_is_tracked() {
    let mut project = project("shared-header", "");
    assert_eq!(project.set("CUDAARCHS", "80-real").output(), "1");
    let commented = KERNEL.replace("NAME", "e") + "// A comment.\n";
    let ran = project.file("cuda/e.cu", &commented).steps_run("k", "");
    assert!(ran.iter().all(|step| step.starts_with("preprocess") || step == "cudafe++"), "{ran:?}");

    // cuda_runtime.h reads these before the source can.
    let guarded = |text: &str| format!("#ifndef GUARD\n#define GUARD\n{text}\n#endif\n");
    for (header, value) in [
        (guarded("#define FROM_MATH 10"), "11"),
        (guarded("enum { FIRST = __COUNTER__ };\n#define FROM_MATH 20"), "22"),
        ("#pragma once\n#ifdef FROM_MATH\n#undef FROM_MATH\n#define FROM_MATH 90\n#else\n#define FROM_MATH 30\n#endif\n".into(), "31"),
    ] {
        assert_eq!(project.file("first/math.h", &(header + "#include_next <math.h>\n")).output(), value);
    }
}
