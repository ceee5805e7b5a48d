//! A team shares results through sccache's remote storage.

use end_to_end::cluster::{Daemon, free_port, wait_until};
use end_to_end::*;
use std::process::{Command, Stdio};

#[test]
#[ignore = "needs .ci/setup"]
fn a_second_checkout_with_empty_local_caches_is_served_by_redis() {
    let port = free_port();
    let _redis = Daemon(
        Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()])
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let (sccache, sockets) = (tool("sccache/bin/sccache"), tempfile::tempdir().unwrap());
    // Behind `env` it is a launcher like any other, and is given whole calls of nvcc.
    let counts = [("one", ""), ("two", ""), ("three", "env ")].map(|(checkout, before)| {
        let mut project = Project::at("team", repository().join("target/end-to-end/projects/team").join(checkout));
        project
            .script(r#"let mut b = Build::new(); b.file("a.cu").define("VALUE", "5"); b.compile("a"); b.embed("k");"#)
            .file("a.cu", VALUE_SOURCE);
        project.toolkit("13.0").unset("CUDAARCHS").set("CUDA_BUILD_LAUNCHER", format!("{before}{sccache:?}"));
        project
            .set("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{port}"))
            .set("SCCACHE_SERVER_UDS", sockets.path().join(checkout))
            .set("SCCACHE_IDLE_TIMEOUT", "60");
        assert_eq!(project.output(), "5");
        let report: serde_json::Value = serde_json::from_str(
            &project.command(&sccache).args(["--show-stats", "--stats-format=json"]).outcome().ok().stdout,
        )
        .unwrap();
        project.command(&sccache).arg("--stop-server").outcome().ok();

        ["cache_hits", "cache_misses"].map(|kind| {
            report["stats"][kind]["counts"]
                .as_object()
                .unwrap()
                .values()
                .map(|count| count.as_u64().unwrap())
                .sum::<u64>()
        })
    });
    assert!(counts[0][1] >= 12 && counts[1][0] >= 12 && counts[1][1] == 0 && counts[2][0] > 0, "{counts:?}");
}

fn gives_the_bytes_of_a_plain_build(package: &str, releases: &[&str]) {
    let (sccache, home) = (tool(package).join("bin/sccache"), tempfile::tempdir().unwrap());
    for release in releases {
        let mut project = Project::new(&format!("{package}-{}", release.replace('.', "-")));
        project.script(r#"Build::new().file("a.cu").define("VALUE", "5").embed("k");"#).file("a.cu", VALUE_SOURCE);
        project.toolkit(release).set("CUDAARCHS", "80-real;90-virtual").file("src/main.rs", "fn main() {}");
        let plain = project.set("CUDAHOSTCXX", "g++-11").set("CUDA_BUILD_CACHE", "off").product("k-images/*.fatbin");
        project.set("CUDA_BUILD_LAUNCHER", &sccache).set("SCCACHE_DIR", home.path().join(release));
        project.set("SCCACHE_SERVER_UDS", home.path().join("socket")).set("SCCACHE_IDLE_TIMEOUT", "60");
        let (steps, shared) = (project.steps_run("k", ""), project.product("k-images/*.fatbin"));
        let stats = project.command(&sccache).arg("--stop-server").outcome().ok().stdout;
        assert!(shared == plain && steps.contains(&"cicc compute_90".to_owned()), "{release}: {steps:?}");
        assert!(stats.contains("Cache misses (PTX)") && stats.contains("Cache misses (CUBIN)"), "{release}: {stats}");
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn the_newest_toolkits_steps_go_through_it() {
    gives_the_bytes_of_a_plain_build("sccache", &[NEWEST]);
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_so_do_those_of_the_others() {
    gives_the_bytes_of_a_plain_build("sccache", &["11.8", "12.1", "12.4", "12.9", "13.0"]);
}

#[test]
#[ignore = "needs .ci/setup --slow"]
fn slow_and_through_the_newest_sccache() {
    gives_the_bytes_of_a_plain_build("sccache-newest", &RELEASES);
}
