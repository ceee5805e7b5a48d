//! Toolkits, toolsets and processes.

use crate::package::*;
use crate::{EMBED, STORES_VALUE, assert_stores};
use cuda_build::tool::files::matching;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

#[test]
#[ignore = "needs .ci/windows"]
fn pip_installs_a_toolkit_for_a_user_of_any_name_and_doctor_approves() {
    let mut package = Package::new("install");
    let home = package.dir.with_file_name("Пользователь 1");
    package.set("CUDA_PATH", "").set("LOCALAPPDATA", home.to_str().unwrap());
    package.set("PATH", &format!(r"C:\bed\python;{}", std::env::var("PATH").unwrap()));
    package.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", r"C:\bed\wheels");
    package.file("a.cu", &STORES_VALUE.replace("VALUE", "41"));
    package.cargo_cuda("install 13.0 --with nvrtc").says("Ready");
    package.cargo_cuda("list").says("* 13.0").says("installed");
    package.cargo_cuda("doctor").says("A build can work").says("* MSVC 19.44").says("accepts MSVC up to 19.49");
    package.cargo_cuda("+13.0 env").says("$env:CUDA_PATH = '").says("x86_64");
    package.clone().set("MSYSTEM", "MINGW64").cargo_cuda("+13.0 env").says("export CUDA_PATH=");
    for compiler in ["ptx", "nvrtc"] {
        assert_stores(package.calls(&[&[compiler], &EMBED[..]].concat()), 41);
    }
    package.cargo_cuda("uninstall 13.0").says("Removed");
    assert!(!home.join("cuda-build/toolkits/13.0").exists());
}

/// Each toolset's headers define its own version.
#[test]
#[ignore = "needs .ci/windows"]
fn the_newest_toolset_that_the_toolkit_accepts_is_used_with_its_own_headers() {
    let mut package = Package::new("toolsets");
    package.file("a.cu", &STORES_VALUE.replace("VALUE", "TOOLSET_OF_HEADERS * 10000 + _MSC_VER")).calls(&EMBED);
    assert_stores(&package, 44_1944);
    // The developer prompt of a newer one.
    let newest = r"C:\Program Files\Microsoft Visual Studio\18\Community\VC\Tools\MSVC\14.50.35717";
    package.set("INCLUDE", &format!(r"{newest}\include")).set("VSCMD_VER", "18.0");
    assert_stores(
        package.set("PATH", &format!(r"{newest}\bin\Hostx64\x64;{}", std::env::var("PATH").unwrap())),
        44_1944,
    );
    assert_stores(
        package.set("CUDAHOSTCXX", &format!(r"{}\bin\Hostx64\x64", TOOLSET.replace("44.35207", "38.33130"))),
        38_1938,
    );
    let said = Said::by(&mut package.set("CUDAHOSTCXX", "cl").script(), false);
    said.says("this toolkit accepts MSVC up to 19.49").says("or name another cl.exe there");
}

#[test]
#[ignore = "needs .ci/windows"]
fn compilers_end_with_a_script_that_is_killed() {
    let package = Package::new("killed");
    // It must outlast the last wait, or it would end by itself.
    let slow = format!("__global__ void k(int* x) {{\n{}}}", "x[x[0]] += x[x[1]] / x[2];\n".repeat(50_000));
    package.file("a.cu", &STORES_VALUE.replace("VALUE", "1")).calls(&EMBED).build();
    let mut script = package.file("a.cu", &slow).script().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // Wine's processes are Linux's too.
    let is_ours =
        |file: &PathBuf| std::fs::read(file).is_ok_and(|line| contains(&line, b"cicc") && contains(&line, b"killed"));
    let has_cicc = || matching(r"Z:\proc".as_ref(), "[0-9]*/cmdline").iter().any(is_ours);
    let within = |seconds: u32, condition: &dyn Fn() -> bool| {
        (0..seconds * 10).any(|_| condition() || (std::thread::sleep(Duration::from_millis(100)), false).1)
    };
    assert!(within(30, &has_cicc));
    script.kill().and_then(|()| script.wait()).unwrap();
    assert!(within(10, &|| !has_cicc()));
}
