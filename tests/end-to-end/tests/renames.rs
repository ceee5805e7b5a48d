//! Cargo goes by times, and still sees an older file, a link or a whole project move.

use end_to_end::*;

/// Reaches the shared target folder through a link in the package. No other test may have made that folder yet.
fn with_linked_target(project: &mut Project) -> &Project {
    project.shell(r#"mkdir -p "$CARGO_TARGET_DIR"; ln -s "$CARGO_TARGET_DIR" target"#);
    project.unset("CARGO_TARGET_DIR")
}

#[test]
fn an_older_file_that_takes_an_inputs_place() {
    let project = Project::with_value("older-file", 1);
    project.old_file("k.bak", &format!("#define VALUE 2\n{VALUE_SOURCE}"));
    assert_eq!(project.output(), "1");
    assert_eq!(project.shell("mv k.bak cuda/a.cu").output(), "2");
    assert!(project.is_fresh());
}

#[test]
#[ignore = "too long for the quick run"]
fn a_link_or_a_folder_that_leads_to_older_headers() {
    let project = Project::with_value("retargeted-link", 0);
    (1..5).for_each(|value| _ = project.old_file(&format!("v{value}/value.h"), &format!("#define VALUE {value}\n")));
    assert_eq!(project.shell("touch -d 2001-01-01 v?; rm -r include; ln -s v1 include").output(), "1");
    assert_eq!(project.shell("ln -sfn v2 include").output(), "2");
    assert_eq!(project.shell("rm v2/value.h; ln -s ../v3/value.h v2").output(), "3");
    assert_eq!(project.shell("mv v4/value.h v3").output(), "4");
    assert!(project.is_fresh());
}

#[test]
#[ignore = "too long for the quick run"]
fn another_compiler_behind_a_wrapper() {
    let mut project = Project::with_value("wrapper-target", 0);
    (1..3).for_each(|value| _ = project.program(&format!("real/{value}"), &format!("exec g++ -DVALUE={value} \"$@\"")));
    let wrapper = project.program("bin/g++", &format!("exec {:?} \"$@\"", project.path("real/current")));
    project.set("CUDAHOSTCXX", wrapper).file("include/value.h", "");
    assert_eq!(project.shell("ln -s 1 real/current").output(), "1");
    assert_eq!(project.shell("ln -sfn 2 real/current").lasting_output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn a_project_that_moves_with_its_target_folder() {
    let mut project = Project::with_value("moving", 1);
    project.set("CARGO_TARGET_DIR", "target").shell("rm -rf ../moved");
    assert_eq!(project.output(), "1");
    project.shell("mv ../moving ../moved");
    project.dir.set_file_name("moved");
    assert_eq!(project.output(), "1");
    assert_eq!(project.file("first/value.h", "#define VALUE 2\n").output(), "2");
}

#[test]
#[ignore = "too long for the quick run"]
fn two_worktrees_that_share_a_target_folder() {
    let first = Project::with_value("worktree", 1);
    let mut second = first.shell("rm -rf ../other-worktree; cp -a . ../other-worktree").clone();
    second.dir.set_file_name("other-worktree");
    second.value(2);
    assert_eq!([&first, &second, &first, &second].map(Project::output), ["1", "2", "1", "2"]);
}

#[test]
#[ignore = "too long for the quick run"]
fn a_target_folder_that_is_a_link_causes_no_reruns() {
    let mut project = Project::with_value("linked-target", 0);
    project.script(
        r##"let out = std::fs::canonicalize(std::env::var("OUT_DIR").unwrap()).unwrap();
        std::fs::write(out.join("value.h"), "#define VALUE 4").unwrap();
        Build::new().file("cuda/a.cu").include(out).compile("a");"##,
    );
    assert_eq!(with_linked_target(&mut project).output(), "4");
    assert!(project.is_fresh());
}

#[test]
fn a_glob_beside_the_target_folder_causes_no_reruns() {
    let mut project = Project::new("glob-at-root");
    project.script(r#"Build::new().glob("*.cu").define("VALUE", "1").compile("a");"#).file("a.cu", VALUE_SOURCE);
    assert_eq!(with_linked_target(&mut project).output(), "1");
    assert!(project.is_fresh());
    project.old_file("b.cu", "#error seen\n").cargo("build").failed().says("#error seen");
}

#[test]
#[ignore = "too long for the quick run"]
fn the_scripts_own_watch_of_a_folder_that_we_watch_too_stays_whole() {
    let project = Project::with_value("own-watch", 1);
    project.file("include/notes/a", "").script(
        r#"Build::new().file("cuda/a.cu").include("include").compile("a"); println!("cargo:rerun-if-changed=include");"#,
    );
    project.built("");
    assert!(!project.file("include/notes/a", "edited").is_fresh());
}

#[test]
#[ignore = "too long for the quick run"]
fn an_older_folder_that_takes_the_place_of_one_on_the_way_to_the_headers() {
    // The folder around the package is this test's own, since it is watched.
    let around = scratch().join("projects/swapped-folder");
    _ = std::fs::remove_dir_all(&around);
    let project = Project::at("swapped-folder", around.join("app"));
    sees_a_swap_in(&project, &[".", "..", around.join("vendor").to_str().unwrap()]);
}

#[test]
#[ignore = "too long for the quick run"]
fn so_it_does_in_a_package_that_is_in_a_hidden_folder_of_the_home_folder() {
    let home = scratch().join("projects/swapped-in-home");
    let project = Project::at("swapped-in-home", home.join(".worktrees/app"));
    // Only the script gets this home, since cargo and rustup need their own.
    project.file(".cargo/config.toml", &format!("[env]\nHOME = {{ value = {home:?}, force = true }}"));
    sees_a_swap_in(&project, &["."]);
}

fn sees_a_swap_in(project: &Project, parents: &[&str]) {
    project.file("cuda/a.cu", &format!("#include <value.h>\n{VALUE_SOURCE}"));
    for parent in parents {
        for (name, value) in [("sdk", 1), ("next", 2)] {
            project.old_file(&format!("{parent}/{name}/include/value.h"), &format!("#define VALUE {value}\n"));
        }
        project.script(&format!(r#"Build::new().file("cuda/a.cu").include("{parent}/sdk/include").compile("a");"#));
        assert_eq!(project.output(), "1");
        assert!(project.is_fresh());
        assert_eq!(project.shell(&format!("cd {parent:?}; mv sdk earlier; mv next sdk")).output(), "2", "{parent}");
    }
}

#[test]
#[ignore = "too long for the quick run"]
fn a_folder_of_sources_that_is_unpacked_anew_with_old_times() {
    let project = Project::with_value("unpacked-folder", 2);
    project.shell("tar -cf old.tar --mtime=2001-01-01 include").value(1);
    assert_eq!(project.output(), "1");
    assert!(project.file("../beside-unpacked-folder", "").shell("rm ../beside-unpacked-folder").is_fresh());
    assert_eq!(project.shell("rm -r include; tar -xf old.tar").output(), "2");
}
