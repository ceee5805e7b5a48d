//! A real sccache-dist cluster on loopback: a scheduler and two build servers. It needs root.

use crate::{Project, Run};
use serde_json::Value;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Makes a build server report `CORES` cores, so that a small machine can stand in for a cluster.
const MORE_CORES: &str = r#"
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
__attribute__((constructor)) static void spare_the_compilers(void) { unsetenv("LD_PRELOAD"); }
int sched_getaffinity(pid_t process, size_t size, cpu_set_t* set) {
    CPU_ZERO_S(size, set);
    for (int core = 0; core < CORES; core++) CPU_SET_S(core, size, set);
    return 0;
}
"#;

/// A process that ends with its owner.
pub struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Cluster {
    /// Taking one away kills it.
    pub scheduler: Option<Daemon>,
    pub servers: Vec<Daemon>,
    sccache: PathBuf,
    dir: tempfile::TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it did not happen");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Cluster {
    /// `bin` holds `sccache` and `sccache-dist`.
    pub fn start(bin: &Path, cores_of_each: usize) -> Cluster {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        let write = |name: &str, text: &str| std::fs::write(path(name), text).unwrap();
        let dist = || Command::new(bin.join("sccache-dist"));
        let auth = |args: &str| dist().arg("auth").args(args.split(' ')).outcome().ok().stdout.trim().to_owned();
        let start = |role: &str, config: &str, preload: &Path| {
            let mut command = dist();
            command.args([role, "--config"]).arg(path(config)).env("SCCACHE_NO_DAEMON", "1").env("LD_PRELOAD", preload);
            Daemon(command.stdout(Stdio::null()).spawn().unwrap())
        };

        let (key, token) = (auth("generate-jwt-hs256-key"), auth("generate-shared-token"));
        let address = format!("127.0.0.1:{}", free_port());
        let client_auth = format!("{{ type = 'token', token = '{token}' }}");
        let server_auth = format!("{{ type = 'jwt_hs256', secret_key = '{key}' }}");
        write(
            "scheduler",
            &format!("public_addr = '{address}'\nclient_auth = {client_auth}\nserver_auth = {server_auth}"),
        );
        let scheduler = start("scheduler", "scheduler", "".as_ref());
        wait_until(|| std::net::TcpStream::connect(&address).is_ok());

        write("cores.c", MORE_CORES);
        let mut compile = Command::new("cc");
        compile.args(["-shared", "cores.c", "-o", "cores.so", &format!("-DCORES={cores_of_each}")]);
        compile.current_dir(&dir).outcome().ok();
        let url = format!("scheduler_url = 'http://{address}'");
        let servers = ["one", "two"].map(|name| {
            let own = format!("127.0.0.1:{}", free_port());
            let token = auth(&format!("generate-jwt-hs256-server-token --secret-key={key} --server {own}"));
            let [cache, builds] = ["cache", "builds"].map(|kind| path(&format!("{name}-{kind}")));
            let config = format!(
                "public_addr = '{own}'\n{url}\ncache_dir = {cache:?}\n\
                 scheduler_auth = {{ type = 'jwt_token', token = '{token}' }}\n\
                 builder = {{ type = 'overlay', build_dir = {builds:?}, bwrap_path = '/usr/bin/bwrap' }}"
            );
            write(name, &config);
            start("server", name, &path("cores.so"))
        });

        write("client", &format!("[dist]\n{url}\ncache_dir = {:?}\nauth = {client_auth}", path("toolchains")));
        let cluster =
            Cluster { scheduler: Some(scheduler), servers: servers.into(), sccache: bin.join("sccache"), dir };
        wait_until(|| cluster.status()["num_servers"] == 2);
        cluster
    }

    /// sccache's own settings, in TOML.
    pub fn client_config(&self) -> PathBuf {
        self.dir.path().join("client")
    }

    /// What a build needs to use it. sccache's own cache is not read, so every step goes out.
    pub fn variables(&self) -> [(&'static str, PathBuf); 5] {
        [
            ("CUDA_BUILD_LAUNCHER", self.sccache.clone()),
            ("SCCACHE_CONF", self.client_config()),
            ("SCCACHE_DIR", self.dir.path().join("results")),
            ("SCCACHE_SERVER_UDS", self.dir.path().join("socket")),
            ("SCCACHE_RECACHE", "1".into()),
        ]
    }

    pub fn serve(&self, project: &mut Project) {
        self.variables().into_iter().for_each(|(name, value)| _ = project.set(name, value));
    }

    /// Runs `sccache`, and gives the JSON that it printed, if any.
    pub fn ask(&self, args: &str) -> Value {
        let answer = Command::new(&self.sccache).args(args.split(' ')).envs(self.variables()).outcome();
        serde_json::from_str(&answer.stdout).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        self.ask("--dist-status")["SchedulerStatus"][1].take()
    }

    /// The jobs that each server has done since the last call, and those that sccache then had to do itself.
    pub fn take_counts(&self) -> (Vec<u64>, u64) {
        let stats = self.ask("--show-stats --stats-format=json")["stats"].take();
        self.ask("--zero-stats");
        let done = stats["dist_compiles"].as_object().unwrap().values().filter_map(Value::as_u64);
        (done.collect(), stats["dist_errors"].as_u64().unwrap())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.ask("--stop-server");
    }
}
