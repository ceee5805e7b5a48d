//! What is watched and stored stays in proportion, and within the cache.

use cuda_build::tool::files::matching;
use end_to_end::*;

#[test]
#[ignore = "too long for the quick run"]
fn watching_grows_with_headers_plus_folders_and_leaves_nothing_behind() {
    let project = Project::new("many-folders");
    let (folders, headers) = (50, 500);
    (0..headers).for_each(|i| _ = project.file(&format!("d{}/h{i}.h", i % folders), &format!("// {i}\n")));
    project.script(&format!(r#"let mut b = Build::new(); for i in 0..{folders} {{ b.include(format!("d{{i}}")); }} b.file("cuda/a.cu").compile("a");"#));
    let entries = |count: usize| {
        let includes: String = (0..count).map(|i| format!("#include <h{i}.h>\n")).collect();
        let out_dir = project.file("cuda/a.cu", &format!("{includes}#define VALUE 1\n{VALUE_SOURCE}")).built("");
        let lines = std::fs::read_to_string(out_dir.with_file_name("run/stdout")).unwrap().lines().count();
        (lines, project.command("find").arg(out_dir).outcome().stdout.lines().count())
    };
    let (few, many) = (entries(0), entries(headers));
    assert!(many.0 + many.1 <= few.0 + few.1 + headers + folders, "{few:?} {many:?}");
    assert_eq!(entries(0), few);
    project.file("d0/h499.h", "#error seen\n").file("cuda/a.cu", "#include <h499.h>\n").cargo("build").failed();
}

#[test]
#[ignore = "too long for the quick run"]
fn generated_headers_do_not_collect_and_cleaning_takes_everything() {
    let mut project = Project::with_value("changing-generated-header", 0);
    project.script(
        r##"println!("cargo:rerun-if-env-changed=V"); let out = std::env::var("OUT_DIR").unwrap();
        std::fs::write(format!("{out}/value.h"), format!("#define VALUE {}", std::env::var("V").unwrap())).unwrap();
        Build::new().file("cuda/a.cu").include(out).compile("a");"##,
    );
    for value in ["1", "2", "3"] {
        assert_eq!(project.set("V", value).output(), value);
    }
    let cache = project.get("CUDA_BUILD_CACHE");
    assert_eq!(matching(&cache, "**/value.h").len(), 1);
    project.cargo_cuda("cache clean").ok();
    assert_eq!(matching(&cache, "*/*"), [""; 0].map(std::path::PathBuf::from));
}
