//! Only the chosen toolkit's headers are seen.

use end_to_end::*;
use std::os::unix::fs::symlink;

/// A folder like /usr: cuDNN 9 for CUDA 13, among the headers of CUDA 11.8.
fn crowded_prefix(project: &Project) -> std::path::PathBuf {
    let cudnn = toolkit("13.0").root().with_file_name("cudnn");
    std::fs::create_dir_all(project.path("usr/include")).unwrap();
    let headers = [cudnn.join("include"), toolkit("11.8").include_dirs()[0].clone()]
        .map(|dir| cuda_build::tool::files::matching(&dir, "*"));
    headers
        .iter()
        .flatten()
        .for_each(|header| drop(symlink(header, project.path("usr/include").join(header.file_name().unwrap()))));
    symlink(cudnn.join("lib"), project.path("usr/lib")).unwrap();
    project.path("usr")
}

#[test]
#[ignore = "needs .ci/setup"]
fn cudnn_beside_an_older_toolkit_sees_only_the_chosen_one() {
    let mut project = Project::new("cudnn-among-old-headers");
    let usr = crowded_prefix(&project);
    project.toolkit("13.0").file("a.cpp", "#include <cudnn.h>\nextern \"C\" int value() { return cudnnGetVersion() / 10000 * 100 + CUDART_VERSION / 1000; }\n");
    project.file("b.cu", "#include <cudnn.h>\n").nvcc("-c b.cu -Iusr/include").failed();
    project
        .set("CUDNN_PATH", &usr)
        .script(r#"Build::new().files(["a.cpp", "b.cu"]).link(Library::Cudnn).compile("a");"#);
    assert_eq!(project.output(), "913");
    assert!(project.is_fresh());
    project.toolkit("12.9").cargo("build").refused_with("cudnn_of_another_major");
}

#[test]
#[ignore = "needs .ci/setup"]
fn another_toolkits_headers_on_the_include_path_stop_the_build() {
    let mut project = Project::new("foreign-include");
    let usr = crowded_prefix(&project);
    // Plain tools take the old version without a word.
    project
        .toolkit("13.0")
        .file("a.cpp", "#include <cuda.h>\nstatic_assert(CUDA_VERSION == 11080);\n")
        .nvcc("-c a.cpp -Iusr/include")
        .ok();
    project
        .script(r#"Build::new().file("a.cpp").include("usr/include").compile("a");"#)
        .cargo("build")
        .refused_with("mixed_include_folder");

    // Also as one of the compiler's own folders, which is searched last.
    let compiler = project.program("bin/g++", &format!("exec g++ -idirafter {:?} \"$@\"", usr.join("include")));
    project.file("a.cpp", "#include <cufft.h>\n").script(r#"Build::new().file("a.cpp").compile("a");"#);
    project
        .set("CUDAHOSTCXX", compiler)
        .cargo("build")
        .failed()
        .says("the headers of two CUDA toolkits would be mixed");
}

#[test]
fn cuptis_generated_headers_get_their_remedy() {
    let project = Project::new("cupti-meta");
    project.script(r#"Build::new().file("a.cpp").link(Library::Cupti).compile("a");"#);
    project
        .file("a.cpp", "#include <cupti_activity.h>\n#include <cupti_callbacks.h>\n#include <generated_cuda_meta.h>\n")
        .cargo("build")
        .refused_with("cupti_meta_headers");
    project.file("a.cpp", "#include <cupti.h>\nextern \"C\" int value() { return sizeof(cuMemAlloc_v2_params); }\n");
    assert_eq!(project.output(), "16");
}
