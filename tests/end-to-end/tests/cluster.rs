//! On a real sccache-dist cluster, a build gives a local build's bytes, whatever happens to the cluster.

use cuda_build::tool::files::matching;
use end_to_end::cluster::{Cluster, wait_until};
use end_to_end::*;
use std::process::Command;

/// Kernels that use the toolkit's maths library. Each level of `depth` doubles the optimiser's work.
fn kernels(count: usize, depth: usize) -> String {
    let loops: String =
        (0..depth).map(|i| format!("#pragma unroll\nfor (int i{i} = 0; i{i} < 2; i{i}++) {{\n")).collect();
    let body = |n| format!("{loops}x[0] = sinf(x[{n}]) + x[1] * x[2] + x[3] * x[4] + x[5] * x[6] + x[7] * x[8]; x++;");
    let kernel = |n| format!("__global__ void k{n}(float* x) {{\n{} {}}}\n", body(n), "}".repeat(depth));
    (0..count).map(kernel).collect::<String>() + "__global__ void warns() { int unused; }\n"
}

/// A laptop's project, with no cache.
fn project(name: &str, source: &str) -> Project {
    let mut project = Project::new(name);
    project.script(r#"let mut b = Build::new(); b.file("a.cu"); b.embed("k"); b.compile("a");"#);
    project.file("a.cu", source).file("src/main.rs", "fn main() {}");
    project.set("CARGO_BUILD_JOBS", "2").set("CUDA_BUILD_CACHE", "off").set("CUDAHOSTCXX", "g++-11");
    project
}

#[derive(PartialEq)]
struct Results {
    files: Vec<Vec<u8>>,
    compiler_messages: Vec<String>,
}

/// Builds anew. Also gives the lines that mention sccache.
fn build(project: &Project) -> (Results, Vec<String>) {
    let stderr =
        project.file("a.cu", &std::fs::read_to_string(project.path("a.cu")).unwrap()).cargo("build").ok().stderr;
    let warnings = stderr.lines().filter_map(|line| Some(line.split_once("@0.1.0: ")?.1.to_owned()));
    let (notes, compiler_messages) = warnings.partition(|line: &String| line.contains("sccache"));
    let out_dir = project.built("");
    let paths = ["k-images/*.fatbin", "**/liba.a"].iter().flat_map(|pattern| matching(&out_dir, pattern));
    let files: Vec<_> = paths.map(|path| std::fs::read(path).unwrap()).collect();
    assert!(!files.is_empty());
    (Results { files, compiler_messages }, notes)
}

#[track_caller]
fn equals(project: &Project, local: &Results) -> Vec<String> {
    let (results, notes) = build(project);
    assert_eq!(results.compiler_messages, local.compiler_messages);
    assert!(results.files == local.files, "the bytes differ");
    notes
}

#[track_caller]
fn equals_with_one_line(project: &Project, local: &Results, words: &str) {
    let notes = equals(project, local);
    assert!(
        notes.len() == 1 && notes[0].contains(words) && notes[0].ends_with("this machine did the work"),
        "{notes:?}"
    );
}

/// Waits for a `cicc` of this cluster's servers, and gives its folder in /proc.
fn remote_compiler(cluster: &Cluster) -> std::path::PathBuf {
    let parent = |id: &String| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:\t")).map(String::from)
    };
    let is_remote = |dir: &std::path::PathBuf| {
        let mut ancestors = std::iter::successors(Some(dir.file_name().unwrap().display().to_string()), parent);
        std::fs::read_to_string(dir.join("comm")).is_ok_and(|name| name == "cicc\n")
            && ancestors.any(|id| cluster.servers.iter().any(|server| server.0.id().to_string() == id))
    };
    let mut found = None;
    wait_until(|| {
        found = matching("/proc".as_ref(), "[0-9]*").into_iter().find(is_remote);
        found.is_some()
    });
    found.unwrap()
}

#[test]
#[ignore = "needs .ci/setup, and root"]
fn shards_and_ptxas_go_out_and_each_fault_ends_in_a_local_build_and_one_line() {
    let mut project = project("cluster", &kernels(3, 1));
    let (local, _) = build(project.set("CUDA_BUILD_BY_KERNEL", "always").set("A_PASSWORD", "private"));
    assert!(local.compiler_messages.iter().any(|line| line.contains("unused")));
    let mut cluster = Cluster::start(&tool("sccache/bin"), 16);
    cluster.serve(&mut project);

    std::thread::scope(|scope| {
        let variables =
            scope.spawn(|| String::from_utf8(std::fs::read(remote_compiler(&cluster).join("environ")).unwrap()));
        assert_eq!(equals(&project, &local), [""; 0]);
        let variables = variables.join().unwrap().unwrap();
        assert!(variables.contains("SCCACHE_CONF") && !variables.contains("A_PASSWORD"), "{variables}");
    });
    // For each of the two outputs: a scout, three shards and ptxas.
    let (done, undone) = cluster.take_counts();
    assert_eq!((done.iter().sum::<u64>(), undone), (10, 0));
    project.cargo_cuda("doctor").ok().says("2 servers, 32 cores, 0 jobs running");

    let error = project.file("a.cu", "__global__ void k() { typo; }").cargo("build").failed();
    assert!(!error.says("a.cu(1): error: identifier \"typo\"").stderr.contains("sccache:"));
    project
        .file("a.cu", &kernels(3, 1))
        .clone()
        .set("CUDA_BUILD_REMOTE_JOBS", "0")
        .cargo("build")
        .refused_with("bad_remote_jobs");

    project.unset("CUDA_BUILD_BY_KERNEL");
    let config = std::fs::read_to_string(cluster.client_config()).unwrap();
    let reconnect = |text: &str| {
        cluster.ask("--stop-server");
        std::fs::write(cluster.client_config(), text).unwrap();
    };
    reconnect(&config.replace("token = '", "token = 'wrong"));
    equals_with_one_line(&project, &local, "401");
    reconnect(&config);

    std::thread::scope(|scope| {
        scope.spawn(|| equals_with_one_line(&project, &local, "a server was lost"));
        remote_compiler(&cluster);
        cluster.servers.clear();
    });

    cluster.scheduler = None;
    equals_with_one_line(&project, &local, "does not answer");
    project.cargo_cuda("doctor").ok().says("does not answer, so builds will run on this machine");
}

#[test]
#[ignore = "needs .ci/setup, and root"]
fn slow_two_local_jobs_keep_32_in_flight() {
    let mut project = project("cluster-wide", &(kernels(96, 6) + &"typedef int Padding;\n".repeat(6000)));
    project.script(r#"Build::new().file("a.cu").embed("k");"#);
    let (local, _) = build(&project);
    let cluster = Cluster::start(&tool("sccache/bin"), 16);
    cluster.serve(&mut project);
    let mut most = 0;
    std::thread::scope(|scope| {
        let notes = scope.spawn(|| equals(&project, &local));
        while !notes.is_finished() {
            most = most.max(cluster.status()["in_progress"].as_u64().unwrap());
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        assert_eq!(notes.join().unwrap(), [""; 0]);
    });
    let (done, undone) = cluster.take_counts();
    assert_eq!((most, done.len(), undone), (32, 2, 0));
}

#[test]
#[ignore = "needs .ci/setup, and root"]
fn slow_each_kind_of_code_goes_out_or_says_why_not() {
    let cluster = Cluster::start(&tool("sccache/bin"), 4);
    for (flags, goes_out) in [("-g -Xcompiler=-g", true), ("-rdc=true -maxrregcount 32", true), ("-lineinfo", false)] {
        let mut project = project("cluster-kinds", &kernels(3, 1));
        if flags.starts_with("-g") {
            // A library's debug information names a temporary file, so no two builds of it are the same.
            project.script(r#"Build::new().file("a.cu").embed("k");"#);
        }
        let (local, _) = build(project.set("CUDAFLAGS", flags));
        cluster.serve(&mut project);
        // The machine code of `-lineinfo` holds the source's time.
        let notes = if goes_out { equals(&project, &local) } else { build(&project).1 };
        assert_eq!((notes.is_empty(), !cluster.take_counts().0.is_empty()), (goes_out, goes_out), "{flags}: {notes:?}");
    }
    let mut project = project("cluster-kinds", &kernels(3, 1));
    let (local, _) = build(project.script(r#"Build::new().file("a.cu").lto(true).ptx(true).embed("k");"#));
    cluster.serve(&mut project);
    equals(&project, &local);

    cluster.ask("--stop-server");
    std::fs::write(cluster.client_config(), "[dist").unwrap();
    project
        .script(r#"Build::new().file("a.cu").embed("k");"#)
        .cargo("build")
        .failed()
        .says("Failed to load config file");
    project.cargo_cuda("doctor").failed().says("mend sccache's settings");
}

fn every_toolkit_works_on(package: &str) {
    let cluster = Cluster::start(&tool(package).join("bin"), 4);
    for release in RELEASES {
        let mut project = project(&format!("cluster-{package}"), &kernels(3, 1));
        let archs =
            if ["11.8", "12.1", "12.4"].contains(&release) { "80-real;90-virtual" } else { "90-virtual;120-real" };
        let (local, _) = build(project.toolkit(release).set("CUDAARCHS", archs));
        cluster.serve(project.set("CUDA_BUILD_BY_KERNEL", "always"));
        assert_eq!(equals(&project, &local), [""; 0], "{release}");
        let (done, undone) = cluster.take_counts();
        assert!(done.iter().sum::<u64>() >= 18 && undone == 0, "{release}: {done:?} {undone}");
    }
}

#[test]
#[ignore = "needs .ci/setup --slow, and root"]
fn slow_every_toolkit_works_on_it() {
    every_toolkit_works_on("sccache");
}

#[test]
#[ignore = "needs .ci/setup --slow, and root"]
fn slow_and_on_the_newest_sccache() {
    every_toolkit_works_on("sccache-newest");
}

#[test]
#[ignore = "needs .ci/setup and root, and waits for 20 minutes"]
fn slow_a_job_past_sccaches_time_limit_is_done_here() {
    let mut project = project("cluster-late", &kernels(3, 5));
    let (local, _) = build(&project);
    // Cargo would keep every other test from the shared target folder meanwhile.
    let script = project.path("script");
    std::fs::copy(project.build_script(), &script).unwrap();
    let cluster = Cluster::start(&tool("sccache/bin"), 4);
    cluster.serve(&mut project);
    let printed = std::thread::scope(|scope| {
        let run = scope.spawn(|| project.by_hand(&script, "out").env("CARGO_PKG_NAME", &project.name).outcome());
        Command::new("sh").args(["-c", "kill -STOP ${0#/proc/}"]).arg(remote_compiler(&cluster)).outcome().ok();
        run.join().unwrap().ok().says("left 1 of its jobs undone").stdout
    });
    assert_eq!(printed.lines().filter(|line| line.starts_with("cargo:warning") && line.contains("sccache")).count(), 1);
    assert!(std::fs::read(&matching(&project.path("out"), "k-images/*.fatbin")[0]).unwrap() == local.files[0]);
}
