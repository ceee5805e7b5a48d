//! cuda-sys: layouts, names, and ways of linking.

use end_to_end::*;
use quote::ToTokens;
use std::collections::BTreeMap;

fn using(name: &str, release: &str, features: &str) -> Project {
    let mut project = Project::new(name);
    // One cache for all, so that equal bindings are generated once.
    let cache = project.get("CUDA_BUILD_CACHE").with_file_name("bindings");
    project.toolkit(release).set("CUDA_BUILD_CACHE", cache);
    let features: Vec<_> = features.split(' ').collect();
    project.manifest(
        "bindgen",
        &format!("[dependencies]\ncuda-toolkit-sys = {{ path = \"$ROOT/cuda-sys\", features = {features:?} }}"),
    );
    project.script(r#"for key in ["BINDINGS", "HEADER", "VERSION", "CFGS"] { println!("cargo:rustc-env={key}={}", std::env::var(format!("DEP_CUDA_TOOLKIT_{key}")).unwrap()); }"#);
    project
}

fn printing(project: &Project, expression: &str) -> String {
    project
        .file(
            "src/main.rs",
            &format!(
                "#![allow(unused)]\nuse cuda_sys::*;\nfn main() {{ println!(\"{{:?}}\", unsafe {{ {expression} }}); }}"
            ),
        )
        .output()
}

/// Each record's fields, with their types.
fn records(source: &str) -> BTreeMap<String, Vec<(String, String)>> {
    let syn::Item::Mod(all) = syn::parse_file(source).unwrap().items.remove(0) else {
        panic!("the bindings start with a module")
    };
    let list = |fields: Vec<&syn::Field>| {
        fields
            .iter()
            .filter_map(|field| Some((field.ident.as_ref()?.to_string(), field.ty.to_token_stream().to_string())))
            .collect()
    };
    let record = |item: &syn::Item| match item {
        syn::Item::Struct(record) => Some((record.ident.to_string(), list(record.fields.iter().collect()))),
        syn::Item::Union(record) => Some((record.ident.to_string(), list(record.fields.named.iter().collect()))),
        _ => None,
    };
    all.content.unwrap().1.iter().filter_map(record).collect()
}

/// bindgen names a record that is declared within another after that one.
fn is_nested(records: &BTreeMap<String, Vec<(String, String)>>, name: &str) -> bool {
    let holds_it = |at| records.get(&name[..at]).is_some_and(|fields| fields.iter().any(|(_, type_)| type_ == name));
    records.contains_key(name) && name.match_indices('_').any(|(at, _)| holds_it(at))
}

/// The path of every field in Rust and in C, through the records that have no name in C.
fn paths(records: &BTreeMap<String, Vec<(String, String)>>, record: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (name, type_) in records[record].iter().filter(|(name, _)| {
        !name.starts_with("_bitfield") && !name.starts_with("__bindgen_padding") && !name.starts_with("_bindgen")
    }) {
        let is_keyword = ["type_", "match_", "self_", "ref_", "in_", "fn_", "priv_", "loop_", "async_", "mod_"]
            .contains(&name.as_str());
        let in_c = if is_keyword { name.trim_end_matches('_') } else { name };
        let prefix = if name.starts_with("__bindgen_anon") { String::new() } else { format!("{in_c}.") };
        found.extend((!prefix.is_empty()).then(|| (name.clone(), in_c.to_owned())));
        if is_nested(records, type_) {
            found.extend(
                paths(records, type_).into_iter().map(|(rust, c)| (format!("{name}.{rust}"), format!("{prefix}{c}"))),
            );
        }
    }
    found
}

fn layouts_equal_the_host_compilers(release: &str, features: &str) {
    // Every toolkit's bindings are written to one place.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    let project = using("layouts", release, features);
    let places = printing(&project, r#"concat!(env!("BINDINGS"), " ", env!("HEADER"))"#);
    let (bindings, header) = places.trim_matches('"').split_once(' ').unwrap();
    let records = records(&std::fs::read_to_string(bindings).unwrap());
    let (mut rust, mut cxx) = (String::new(), String::new());
    for (name, _) in records.iter().filter(|(name, fields)| {
        !name.contains("__")
            && !is_nested(&records, name)
            && !fields.is_empty()
            && fields[0].0 != "_unused"
            && fields[0].0 != "_address"
    }) {
        let paths = paths(&records, name);
        rust += &format!(
            "({name:?}, &[size_of::<{name}>(), align_of::<{name}>(), {}]),\n",
            paths.iter().map(|(path, _)| format!("offset_of!({name}, {path}),")).collect::<String>()
        );
        cxx += &format!(
            "{{{name:?}, {{sizeof({name}), alignof({name}), {}}}}},\n",
            paths.iter().map(|(_, path)| format!("offsetof({name}, {path}),")).collect::<String>()
        );
    }
    let uses: String = features.split(' ').map(|module| format!("use cuda_sys::{module}::*;\n")).collect();
    let print =
        r#"for (name, numbers) in ALL { print!("{name}"); numbers.iter().for_each(|n| print!(" {n}")); println!(); }"#;
    let from_rust = project.file("src/main.rs", &format!("#![allow(unused)]\n{uses}use std::mem::offset_of;\nconst ALL: &[(&str, &[usize])] = &[{rust}];\nfn main() {{ {print} }}")).output();

    let print = r#"for (auto& [name, numbers] : all) { printf("%s", name); for (size_t n : numbers) printf(" %zu", n); puts(""); }"#;
    project.file("c.cpp", &format!("#include <cstdio>\n#include <initializer_list>\n#include {header:?}\nstruct {{ const char* name; std::initializer_list<size_t> numbers; }} all[] = {{{cxx}}};\nint main() {{ {print} }}"));
    let toolkit = toolkit(release);
    let folders =
        [std::path::Path::new(header).with_file_name(""), toolkit.root().with_file_name("cudnn").join("include")];
    project
        .command("g++")
        .args(["-w", "c.cpp", "-o", "c"])
        .args(toolkit.include_dirs().iter().chain(&folders).map(|dir| format!("-I{}", dir.display())))
        .outcome()
        .ok();
    let from_cxx = project.command(project.path("c")).outcome().ok().stdout;
    from_rust.lines().zip(from_cxx.lines()).for_each(|(rust, cxx)| assert_eq!(rust, cxx, "CUDA {release}"));
    assert!(from_rust.lines().count() == from_cxx.lines().count() && from_rust.lines().count() > 1000);
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_every_struct_has_the_host_compilers_layout_on_the_oldest_and_newest_toolkits() {
    for release in ["11.8", NEWEST] {
        layouts_equal_the_host_compilers(release, "driver runtime nvrtc cupti");
    }
}

#[test]
#[ignore = "needs .ci/setup, and takes minutes"]
fn slow_every_struct_has_the_host_compilers_layout_on_the_other_toolkits() {
    for release in ["12.1", "12.9"] {
        layouts_equal_the_host_compilers(release, "driver runtime nvrtc cupti");
    }
    layouts_equal_the_host_compilers("13.0", "driver runtime nvrtc cupti cublas cudnn");
}

#[test]
#[ignore = "too long for the quick run"]
fn documented_names_and_cuptis_whole_interface_are_there_and_run_with_no_driver() {
    let project = using("cupti-names", "", "cupti nvrtc dynamic-loading");
    let names = "(driver::cuMemAlloc as *const () == driver::cuMemAlloc_v2 as *const (), driver::CU_STREAM_PER_THREAD, runtime::CUDA_R_16F, \
                 size_of::<cupti::cuMemAlloc_params>(), size_of::<cupti::cudaMalloc_v3020_params>(), size_of::<cupti::nvtxMarkA_params>(), \
                 size_of::<cupti::cuGraphicsGLRegisterBuffer_params>(), cupti::CUpti_Profiler_Initialize_Params_STRUCT_SIZE, \
                 cupti::NVPW_InitializeHost_Params_STRUCT_SIZE, cupti::CUpti_PCSamplingEnableParamsSize, env!(\"CFGS\").contains(\"cuda_at_least=\\\"11.8\\\"\"))";
    assert_eq!(printing(&project, names), "(true, 0x2, 2, 16, 16, 8, 16, 16, 16, 24, true)");
    assert_eq!(printing(&project, "(driver::CU_LAUNCH_PARAM_BUFFER_SIZE, runtime::cudaCpuDeviceId)"), "(0x2, -1)");
    let version =
        "{ let (mut major, mut minor) = (0, 0); nvrtc::nvrtcVersion(&mut major, &mut minor); (major, minor) }";
    assert_eq!(
        printing(&project, version),
        format!("({}, {})", toolkit("").version().major, toolkit("").version().minor)
    );

    // Outside cargo, a library that is not installed gives an error value.
    printing(
        &project,
        "(nvrtc::nvrtcVersion(&mut 0, &mut 0), load_errors().iter().any(|error| error.contains(\"libnvrtc\")))",
    );
    assert_eq!(
        project.command(project.get("CARGO_TARGET_DIR").join("debug/cupti-names")).outcome().ok().stdout,
        "(11, true)\n"
    );
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_shared_and_static_libraries_link_and_run() {
    let versions = "{ let (mut a, mut b, mut c) = (0, 0, 0); nvrtc::nvrtcVersion(&mut a, &mut b); runtime::cudaRuntimeGetVersion(&mut c); (a, b) }";
    let needed = |project: &Project| {
        project
            .command("readelf")
            .arg("-d")
            .arg(project.get("CARGO_TARGET_DIR").join("debug/ways-of-linking"))
            .outcome()
            .ok()
            .stdout
    };
    let project = using("ways-of-linking", "13.0", "nvrtc shared-runtime");
    assert_eq!(printing(&project, versions), "(13, 0)");
    assert!(needed(&project).contains("[libcudart.so.13]") && needed(&project).contains("[libnvrtc.so.13]"));

    let project = using("ways-of-linking", "11.8", "nvrtc static");
    assert_eq!(printing(&project, versions), "(11, 8)");
    assert!(!needed(&project).contains("libcu") && !needed(&project).contains("libnv"));
    using("ways-of-linking", "13.0", "nvrtc static").cargo("build").refused_with("no_static_library");
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_every_libclang_works_without_its_own_headers_and_a_second_profile_parses_nothing() {
    let mut project = Project::new("libclangs");
    project
        .manifest("bindgen", "")
        .script(r#"Build::new().include("include").bindings("api.h", "api");"#)
        .file("include/value.h", "#define VALUE 1\n");
    project.file("src/main.rs", "#![allow(warnings)]\ninclude!(concat!(env!(\"OUT_DIR\"), \"/api.rs\"));\nfn main() { println!(\"{ANSWER} {}\", size_of::<Pair>()); }");
    for version in [14, 19, 22] {
        // A copy finds no headers beside itself.
        let alone = project.path(&format!("alone-{version}"));
        std::fs::create_dir(&alone).unwrap();
        std::fs::copy(format!("/usr/lib/llvm-{version}/lib/libclang-{version}.so.1"), alone.join("libclang.so"))
            .unwrap();
        let header = "#include <cuda_runtime_api.h>\n#include <stdbool.h>\n#include <value.h>\nenum { ANSWER = __clang_major__ * VALUE };\ntypedef struct { cudaStream_t s; bool b; } Pair;\n";
        assert_eq!(
            project
                .set("LIBCLANG_PATH", alone)
                .set("BINDGEN_EXTRA_CLANG_ARGS", "-nobuiltininc")
                .file("api.h", header)
                .output(),
            format!("{version} 16")
        );
    }
    assert_eq!(project.steps_run("api.bindings", "--release"), [""; 0]);
    project.set("LIBCLANG_PATH", "/nowhere").cargo("build").refused_with("missing_libclang");
}
