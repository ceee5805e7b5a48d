//! What a job on sccache-dist costs, and from that a simulation of a laptop with a large cluster.

use crate::case::{Case, ELEVEN, SMALL};
use crate::simulation::{Pool, Simulation};
use crate::timeline::Timeline;
use crate::{heading, row};
use cuda_build::tool::files::matching;
use end_to_end::cluster::Cluster;
use std::path::PathBuf;

const LAPTOP_CORES: usize = 2;
/// One gigabit.
const LINK_BYTES_PER_SECOND: f64 = 125e6;
/// As in the build, a shard has at least this much of the optimiser's work.
const LEAST_SHARD_SECONDS: f64 = 0.5;

/// What it adds to send one job out.
struct Cost {
    seconds: f64,
    /// The processor time of sccache's local server, which hashes, compresses and stores.
    laptop_seconds: f64,
    bytes: f64,
}

/// The seconds of one file's steps, each on a core of its own.
struct File {
    local: f64,
    front_end: f64,
    optimiser: f64,
    /// Reading the scout's output, and merging the shards.
    driver: f64,
    ptxas: f64,
}

impl File {
    fn whole(&self) -> f64 {
        self.front_end + self.optimiser + self.ptxas
    }
}

/// With one job, so that no step slows another.
fn record(case: Case) -> Timeline {
    let case = case.with("NUM_JOBS", "1");
    case.ours();
    Timeline::read(&case.dir.path().join("out/images.trace.json"))
}

fn loopback_bytes() -> f64 {
    std::fs::read_to_string("/sys/class/net/lo/statistics/tx_bytes").unwrap().trim().parse().unwrap()
}

fn sccache_seconds(cluster: &Cluster) -> f64 {
    let config = cluster.client_config().display().to_string();
    let seconds = |process: &PathBuf| {
        std::fs::read_to_string(process.join("environ")).ok().filter(|variables| variables.contains(&config))?;
        let status = std::fs::read_to_string(process.join("stat")).ok()?;
        Some(status.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum::<f64>())
    };
    matching("/proc".as_ref(), "[0-9]*").iter().filter_map(seconds).sum()
}

/// Each row is the fastest of three, taken in turns.
fn measure() -> Cost {
    heading("A remote job on loopback: six small files of candle", &["", "Seconds", "Of them in sccache here", "MB"]);
    let cluster = Cluster::start(&end_to_end::tool("sccache/bin"), 1);
    let local = || Case::new(&[("embed", &SMALL)], &[]).with("CUDA_BUILD_BY_KERNEL", "0");
    let remote = || {
        let case = cluster.variables().into_iter().fold(local(), |case, (name, value)| case.with(name, value));
        case.with("CUDA_BUILD_REMOTE_JOBS", "1")
    };
    let total = |case: Case| {
        let (bytes, laptop_seconds, timeline) = (loopback_bytes(), sccache_seconds(&cluster), record(case));
        let of = |source| [timeline.seconds(source, "cicc"), timeline.seconds(source, "ptxas")].concat();
        let jobs: Vec<f64> = timeline.sources().into_iter().flat_map(of).collect();
        ([jobs.iter().sum(), sccache_seconds(&cluster) - laptop_seconds, loopback_bytes() - bytes], jobs.len() as f64)
    };
    let (first, jobs) = total(remote());
    let (mut here, mut there) = ([f64::MAX; 3], first);
    for _ in 0..3 {
        for (best, case) in [(&mut here, local()), (&mut there, remote())] {
            *best = Some(total(case).0).filter(|next| next[0] < best[0]).unwrap_or(*best);
        }
    }
    assert_eq!(cluster.take_counts().1, 0);
    let cost = |name: &str, all: [f64; 3], less: [f64; 3], jobs: f64| {
        let [seconds, laptop_seconds, bytes] = [0, 1, 2].map(|at| (all[at] - less[at]).max(0.0) / jobs);
        let cells = [seconds, laptop_seconds, bytes / 1e6].map(|number| format!("{number:.2}"));
        row(&[&[name.to_owned()], &cells[..]].concat());
        Cost { seconds, laptop_seconds, bytes }
    };
    cost("A local `cicc` or `ptxas`, on average", here, [0.0; 3], jobs);
    let added = cost("What it adds to send that job out", there, here, jobs);
    cost("Once, to send the compilers", first, there, 1.0);
    added
}

fn recorded_files() -> Vec<File> {
    let timeline = record(Case::new(&[("embed", &ELEVEN)], &[]).with("CUDA_BUILD_BY_KERNEL", "always"));
    let file = |source| {
        let sum = |step| timeline.seconds(source, step).iter().sum::<f64>();
        let (front_end, shards) = (sum("scout"), timeline.seconds(source, "shard").len() as f64);
        File {
            local: sum("preprocess") + sum("fatbinary"),
            front_end,
            optimiser: (sum("shard") - shards * front_end).max(0.0),
            driver: sum("cicc") - front_end - sum("shard"),
            ptxas: sum("ptxas"),
        }
    };
    timeline.sources().into_iter().map(file).collect()
}

/// A file's shards are taken to be equal, and `ptxas` to have one thread.
fn on_cluster(files: &[&File], cost: &Cost, cores: usize) -> f64 {
    let (mut build, work) = (Simulation::default(), files.iter().map(|file| file.whole()).sum::<f64>());
    let remote = |build: &mut Simulation, seconds: f64, after: usize| {
        let packed = build.add(Pool::Laptop, cost.laptop_seconds, &[after]);
        let sent = build.add(Pool::Link, cost.bytes / LINK_BYTES_PER_SECOND, &[packed]);
        build.add(Pool::Cluster, seconds + (cost.seconds - cost.laptop_seconds).max(0.0), &[sent])
    };
    for file in files {
        let share = cores as f64 * file.whole() / work;
        let shards = share.min(file.optimiser / LEAST_SHARD_SECONDS).ceil();
        let source = build.add(Pool::Laptop, file.local, &[]);
        let ptx = if share < 1.2 || shards < 3.0 {
            remote(&mut build, file.front_end + file.optimiser, source)
        } else {
            let (scout, seconds) =
                (remote(&mut build, file.front_end, source), file.front_end + file.optimiser / shards);
            let parts: Vec<usize> = (0..shards as usize).map(|_| remote(&mut build, seconds, scout)).collect();
            build.add(Pool::Laptop, file.driver, &parts)
        };
        remote(&mut build, file.ptxas, ptx);
    }
    build.run([LAPTOP_CORES, 1, cores])
}

fn on_laptop(files: &[&File]) -> f64 {
    let mut build = Simulation::default();
    files.iter().for_each(|file| _ = build.add(Pool::Laptop, file.local + file.whole(), &[]));
    build.run([LAPTOP_CORES, 0, 0])
}

pub fn run() {
    let (cost, files) = (measure(), recorded_files());
    heading("Simulated: candle's eleven files from a laptop", &["Build", "2 cores", "64 remote", "256 remote"]);
    for (name, copies) in [("One architecture", 1), ("Six architectures", 6), ("Twenty such crates, for six", 120)] {
        let files: Vec<&File> = files.iter().cycle().take(files.len() * copies).collect();
        let alone = on_laptop(&files);
        let cell = |cores| {
            let seconds = on_cluster(&files, &cost, cores);
            format!("{seconds:.0} ({:.1}x)", alone / seconds)
        };
        row(&[name.to_owned(), format!("{alone:.0}"), cell(64), cell(256)]);
    }
}
