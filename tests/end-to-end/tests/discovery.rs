//! Finding a toolkit, in every layout.

use cuda_build::tool::{Env, Located, find_toolkit};
use cuda_build::{Library, Toolkit};
use end_to_end::*;
use std::os::unix::fs::symlink;
use std::path::Path;

/// With these variables alone, and no home folder.
fn find(variables: &[(&str, &Path)], requirement: Option<&str>) -> Result<Toolkit, cuda_build::Error> {
    let given = variables.iter().map(|(name, value)| (*name, value.to_str().unwrap()));
    find_toolkit(&Env::from_vars([("PATH", "/usr/bin:/bin")].into_iter().chain(given)).into(), requirement)
}

#[test]
fn every_variable_a_link_and_a_wrapper_lead_to_the_same_root() {
    let (project, real) = (Project::new("ways-to-a-toolkit"), toolkit(""));
    let wrapper = project.program("wrapped/nvcc", &format!("exec {:?} \"$@\"", real.nvcc()));
    std::fs::create_dir(project.path("linked")).unwrap();
    symlink(real.nvcc(), project.path("linked/nvcc")).unwrap();
    let quoted = format!(" \"{}/\" ", real.root().display());
    let on_path = ["wrapped", "linked"].map(|dir| format!("{}:/usr/bin", project.path(dir).display()));
    let mut ways: Vec<(&str, &Path)> = vec![
        ("CUDACXX", &wrapper),
        ("NVCC", real.nvcc()),
        ("PATH", on_path[0].as_ref()),
        ("PATH", on_path[1].as_ref()),
        ("CUDA_HOME", quoted.as_ref()),
    ];
    ways.extend(
        ["CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_TOOLKIT_PATH", "CONDA_PREFIX"]
            .map(|name| (name, real.root())),
    );
    for way in ways {
        let found = find(&[way], None).unwrap();
        assert_eq!((found.root(), found.origin(), found.include_dirs()), (real.root(), way.0, real.include_dirs()));
    }
}

#[test]
fn an_explicit_setting_that_cannot_work_is_an_error() {
    let mut project = Project::with_value("bad-settings", 1);
    project.clone().set("CUDA_PATH", project.path("src")).cargo("build").refused_with("root_without_nvcc");
    project.clone().set("CUDACXX", "/bin/true").cargo("build").refused_with("not_nvcc");
    project.clone().set("CUDAHOSTCXX", "g++-99").cargo("build").refused_with("missing_host_compiler");
    project.clone().set("CUDA_BUILD_LAUNCHER", "no-such-cache").cargo("build").refused_with("missing_launcher");
    project.clone().set("CUDA_BUILD_CACHE", "cache").cargo("build").refused_with("relative_cache");
    project
        .script(r#"Build::new().file("cuda/a.cu").require(">=99").compile("a");"#)
        .cargo("build")
        .refused_with("version_requirement");
    project.unset("CUDA_PATH").cargo("build").refused_with("no_toolkit_matches");
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_requirement_passes_over_other_toolkits() {
    let path = format!("{}/bin:{}/bin:/usr/bin", toolkit("13.0").root().display(), toolkit("12.1").root().display());
    let release = |requirement| find(&[("PATH", path.as_ref())], requirement).unwrap().release();
    assert_eq!([release(None), release(Some("12")), release(Some(">=12.4"))], ["13.0", "12.1", "13.0"]);
}

#[test]
#[ignore = "needs .ci/setup"]
fn python_hpc_sdk_installer_debian_and_pkg_config_layouts_are_found() {
    let (mut project, pip) = (Project::with_value("layouts", 3), toolkit("13.0"));
    let in_venv = project.path("venv/lib/python3.12/site-packages/nvidia/cu13");
    relocated(&pip, &in_venv, "none");
    assert_eq!(find(&[("VIRTUAL_ENV", &project.path("venv"))], None).unwrap().root(), in_venv);

    // The HPC SDK's toolkit has the installer's layout: lib64, and CUPTI under extras.
    let in_sdk = project.path("hpc sdk/25.9/cuda/13.0");
    relocated(&pip, &in_sdk, "include");
    std::fs::rename(in_sdk.join("lib"), in_sdk.join("lib64")).unwrap();
    mirror(&pip.root().join("include"), &in_sdk.join("include"), "cupti.h");
    mirror(&pip.root().join("include"), &in_sdk.join("extras/CUPTI/include"), "none");
    symlink(pip.root().join("lib"), in_sdk.join("extras/CUPTI/lib64")).unwrap();
    let found = find(&[("CUDA_PATH", &project.path("hpc sdk/25.9"))], None).unwrap();
    assert_eq!(
        Located::find(&Env::current().into(), &found, Library::Cupti).unwrap().include_dir,
        in_sdk.join("extras/CUPTI/include")
    );
    assert_eq!(project.set("CUDA_PATH", &in_sdk).output(), "3");

    project.file(
        "pc/cudart.pc",
        &format!("Name: cudart\nDescription: x\nVersion: 13.0\nCflags: -I{}/include\n", in_venv.display()),
    );
    let descriptions = project.path("pc");
    project.unset("CUDA_PATH").set("CUDA_BUILD_HOME", "/nowhere").set("PKG_CONFIG_PATH", descriptions);
    project.cargo_cuda("list").ok().says("from pkg-config");

    let debian = toolkit("11.8");
    assert!(debian.root().ends_with("usr") && debian.lib_dirs()[0].ends_with("usr/lib/x86_64-linux-gnu"));
}

#[test]
#[ignore = "needs .ci/setup"]
fn parts_of_different_releases_are_refused() {
    let (mut project, old, new) = (Project::with_value("mixed-parts", 1), toolkit("13.0"), toolkit(NEWEST));
    for (name, base, other, part) in
        [("headers", &old, &new, "include"), ("newer_cicc", &old, &new, "nvvm"), ("older_cicc", &new, &old, "nvvm")]
    {
        let root = project.path(name);
        relocated(base, &root, part);
        symlink(other.root().join(part), root.join(part)).unwrap();
        project.set("CUDA_PATH", &root);
        if name == "newer_cicc" {
            project.nvcc("-c -Iinclude cuda/a.cu").failed();
        }
        project.cargo("build").refused_with(&format!("mixed_{name}"));
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn a_toolkit_replaced_in_place_reaches_the_binary() {
    let mut project = Project::with_value("replaced-toolkit", 0);
    project.file("include/value.h", "#define VALUE __CUDACC_VER_MINOR__\n");
    let (link, folder) = (project.path("cuda-link"), project.path("cuda-folder"));
    for release in ["12.9", "12.1"] {
        let _ = std::fs::remove_file(&link);
        symlink(toolkit(release).root(), &link).unwrap();
        assert_eq!(project.set("CUDA_PATH", &link).output(), release[3..]);
    }
    for release in [NEWEST, "13.0"] {
        let _ = std::fs::remove_dir_all(&folder);
        relocated(&toolkit(release), &folder, "none");
        assert_eq!(project.set("CUDA_PATH", &folder).output(), release[3..]);
    }
}
