//! After any sequence of edits, the result is that of plain nvcc or plain CMake in a new folder.
//!
//! `STALENESS_EDITS` sets the number of edits, and `STALENESS_SEED` the sequence.

use cuda_build::tool::files::matching;
use end_to_end::*;

const SOURCES: [&str; 4] = ["a", "b", "c", "d"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn source(name: &str, lines: &str, own: u8) -> String {
    format!(
        "{lines}#include \"value.h\"\n#include <cassert>\n#if __has_include(<extra.h>)\n#define EXTRA 1000\n#else\n#define EXTRA 0\n#endif\n\
         __global__ void {name}_kernel(int* x) {{ *x = VALUE + EXTRA + MORE + {own}; }}\n\
         extern \"C\" int {name}() {{ return VALUE + EXTRA + MORE + {own} + __LINE__ % 2; }}\n"
    )
}

/// The include path is `first`, which may not exist, and `include`, which is a link.
fn start(name: &str) -> Project {
    let mut project = Project::new(name);
    SOURCES.iter().for_each(|name| _ = project.file(&format!("cuda/{name}.cu"), &source(name, "", 0)));
    (0..3).for_each(|value| _ = project.old_file(&format!("v{value}/value.h"), &format!("#define VALUE {value}\n")));
    let declarations = SOURCES.map(|name| format!("safe fn {name}() -> i32;")).concat();
    project.file("src/main.rs", &format!("unsafe extern \"C\" {{ {declarations} }}\nfn main() {{ println!(\"{{}} {{}} {{}} {{}}\", a(), b(), c(), d()); }}"));
    project.file(
        "main.c",
        "#include <stdio.h>\nint a(), b(), c(), d();\nint main() { printf(\"%d %d %d %d\", a(), b(), c(), d()); }",
    );
    project.set("CUDAFLAGS", "-DMORE=0").shell("mkdir spare; ln -s v0 include");
    project
}

/// Makes one to three edits, and says what they were.
fn edit(project: &mut Project, random: &mut fastrand::Rng) -> String {
    let mut made = String::new();
    for _ in 0..random.usize(1..4) {
        let (value, lines) = (random.u8(..3), "// moved\n".repeat(random.usize(..3)));
        let name = random.choice(SOURCES).unwrap();
        let shadow = random.choice(["cuda/value.h", "first/value.h", "first/extra.h", "include/extra.h"]).unwrap();
        let header = format!("{lines}#define VALUE {}\n", random.u8(..3) * 10);
        let kind = random.u8(..11);
        match kind {
            0 => _ = project.file("include/value.h", &header),
            1 => _ = project.file(shadow, &header),
            2 => _ = project.shell(&format!("rm -f {shadow}")),
            3 => _ = project.file(&format!("cuda/{name}.cu"), &source(name, &lines, value)),
            4 => {
                _ = project
                    .old_file("spare/file", &source(name, &lines, value))
                    .shell(&format!("mv spare/file cuda/{name}.cu"))
            }
            5 => _ = project.old_file("spare/file", &header).shell(&format!("mkdir -p first; mv spare/file {shadow}")),
            6 => _ = project.shell(&format!("ln -sfn v{value} include")),
            7 => _ = project.shell(&format!("mkdir -p first; ln -sf ../v{value}/value.h first/value.h")),
            8 => _ = project.shell(
                "mkdir -p first spare/folder; mv first spare/last; mv spare/folder first; mv spare/last spare/folder",
            ),
            9 => _ = project.set("CUDAARCHS", random.choice(["80-real", "86-real"]).unwrap()),
            _ => _ = project.set("CUDAFLAGS", format!("-DMORE={value}00")),
        }
        made += &format!("[{kind} {name} {shadow} {value}]");
    }
    made
}

fn device_code(project: &Project, object: &std::path::Path) -> Vec<u8> {
    project.command("objcopy").args(["-Obinary", "-j.nv_fatbin"]).arg(object).arg("spare/code").outcome().ok();
    std::fs::read(project.path("spare/code")).unwrap()
}

#[test]
#[ignore = "takes most of a minute"]
fn slow_a_library_equals_plain_nvccs() {
    let (mut project, mut random) = (start("random-edits"), fastrand::Rng::with_seed(setting("STALENESS_SEED", 1)));
    project.script(r#"Build::new().glob("cuda/*.cu").include("first").include("include").compile("k");"#).built("");
    for round in 0..setting("STALENESS_EDITS", 6) {
        let made = edit(&mut project, &mut random);
        let (output, out_dir) = (project.output(), project.built(""));
        let (arch, flags) = (project.get("CUDAARCHS").display().to_string(), project.get("CUDAFLAGS"));
        let gencode = format!("-gencode=arch=compute_{0},code=sm_{0}", &arch[..2]);
        for name in SOURCES {
            project
                .nvcc(&format!(
                    "-c -std=c++17 -Ifirst -Iinclude {} {gencode} cuda/{name}.cu -o spare/{name}.o",
                    flags.display()
                ))
                .ok();
            let ours = &matching(&out_dir, &format!("k-objects/{name}_cu-*.o"))[0];
            assert!(
                device_code(&project, ours) == device_code(&project, &project.path(&format!("spare/{name}.o"))),
                "{round}: {made}"
            );
        }
        let runtime = toolkit("").lib_dirs()[0].join("libcudart_static.a");
        project.shell(&format!("cc main.c spare/?.o {runtime:?} -lstdc++ -o spare/plain"));
        assert_eq!(output, project.command(project.path("spare/plain")).outcome().ok().stdout, "{round}: {made}");
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_a_cmake_project_equals_plain_cmakes() {
    let (mut project, mut random) =
        (start("random-cmake-edits"), fastrand::Rng::with_seed(setting("STALENESS_SEED", 1)));
    let lists = |default: u8| {
        format!(
            "cmake_minimum_required(VERSION 3.22)\nproject(p C CUDA)\nset(ADDED {default} CACHE STRING \"\")\nfile(GLOB sources *.cu)\n\
             add_library(k STATIC ${{sources}})\ntarget_include_directories(k PRIVATE ../first ../include)\n\
             set_property(SOURCE a.cu PROPERTY COMPILE_DEFINITIONS \"a=a_real\")\nfile(CONFIGURE OUTPUT a.c CONTENT \"int a_real(); int a() {{ return a_real() + @ADDED@; }}\")\n\
             target_sources(k PRIVATE ${{CMAKE_BINARY_DIR}}/a.c)\nadd_executable(plain ../main.c)\ntarget_link_libraries(plain k)\n"
        )
    };
    project.toolkit("13.0").manifest("cmake", "").script(r#"CMake::new("cuda").target("k").build();"#);
    project.set("CARGO_CUDA", cargo_cuda()).file("cuda/CMakeLists.txt", &lists(0)).built("");
    let toolkit = toolkit("13.0");
    for round in 0..setting("STALENESS_EDITS", 6) {
        let made = edit(&mut project, &mut random);
        if random.u8(..5) == 0 {
            project.file("cuda/CMakeLists.txt", &lists(random.u8(..3)));
        }
        let configure = format!(
            "CUDACXX={:?} LIBRARIES=-L{:?} cmake -S cuda -B spare/plain -GNinja",
            toolkit.nvcc(),
            toolkit.lib_dirs()[0]
        );
        let output = project.output();
        project.shell(&format!("rm -rf spare/plain; {configure}; cmake --build spare/plain"));
        assert_eq!(output, project.command(project.path("spare/plain/plain")).outcome().ok().stdout, "{round}: {made}");
    }
}
