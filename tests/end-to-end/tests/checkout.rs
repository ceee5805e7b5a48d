//! `checkout`, with local repositories.

use end_to_end::*;

const GIT: &str = "git -c user.name=test -c user.email=test@localhost -c protocol.file.allow=always";

/// A project that takes `VALUE` from a submodule of the older of two commits. Gives that commit too.
fn project(name: &str) -> (Project, String) {
    let mut project = Project::new(name);
    let home = project.path("home");
    project.set("CUDA_BUILD_HOME", home).file("a.cu", &format!("#include <top.h>\n{VALUE_SOURCE}"));
    project.shell(&format!(
        "git init -q inner; echo '#define VALUE 5' > inner/value.h; cd inner; git add .; {GIT} commit -qm one; cd ..
         git init -q 'the $repo'; cd 'the $repo'; {GIT} submodule -q add ../inner sub; echo '#include \"sub/value.h\"' > top.h
         git add .; {GIT} commit -qm one; git rev-parse HEAD > ../commit
         echo '#error later' > top.h; {GIT} commit -qam two; cd ../inner; echo '#error later' > value.h; {GIT} commit -qam two"
    ));
    project.script(
        r#"let read = |name| { println!("cargo:rerun-if-changed={name}"); std::fs::read_to_string(name).unwrap() };
        let dir = checkout("my-lib", &read("url"), &read("commit"));
        if std::env::var_os("TARGET").is_some() { Build::new().file("a.cu").include(dir).compile("a") }"#,
    );
    let commit = std::fs::read_to_string(project.file("url", "the $repo").path("commit")).unwrap();
    (project, commit.trim().to_owned())
}

#[test]
fn a_commit_is_fetched_once_with_its_submodules_and_each_failure_has_a_remedy() {
    let (mut project, commit) = project("checkout");
    project.cargo("build --offline").refused_with("checkout_offline");
    project.file("commit", "v1.0").cargo("build").refused_with("checkout_of_a_tag");
    project.file("commit", &"1".repeat(40)).cargo("build").refused_with("checkout_of_another_commit");
    project.file("commit", &commit.to_uppercase()).file("url", "--upload-pack=touch planted");
    project.cargo("build").failed().says("cannot fetch my-lib").says("check the URL and the network");
    assert!(cuda_build::tool::files::matching(&project.dir, "**/planted").is_empty());

    // A filter that fails leaves files unwritten.
    let attributes = project.file("url", "the $repo").file("attributes", "*.h filter=x").path("attributes");
    let settings =
        format!("[core]\nattributesFile = {}\n[filter \"x\"]\nsmudge = false\nrequired = true", attributes.display());
    let settings = project.file("settings", &settings).path("settings");
    project
        .clone()
        .set("GIT_CONFIG_GLOBAL", settings)
        .cargo("build")
        .failed()
        .says("cannot write all the files of my-lib");

    assert_eq!(project.output(), "5");
    assert!(project.is_fresh());

    // Several at once, after one that was cut short.
    let (script, store) = (project.build_script(), project.path("home/checkouts"));
    project.shell(&format!("cd home/checkouts; mv my-lib-{commit} my-lib-{commit}.partial-1"));
    project.by_hand(&script, "out").env("PATH", "/nowhere").outcome().refused_with("checkout_without_git");
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| project.by_hand(&script, "out").outcome().ok())));
    assert_eq!(cuda_build::tool::files::matching(&store, "*/top.h"), [store.join(format!("my-lib-{commit}/top.h"))]);

    assert_eq!(project.shell("rm -rf inner the*").clean().cargo("run --offline -q").ok().stdout, "5\n");
    let own = project.file("own/top.h", "#define VALUE 6").path("own");
    assert_eq!(project.set("CUDA_BUILD_CHECKOUT_MY_LIB", own).output(), "6");
}
