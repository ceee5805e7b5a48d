//! The sccache-dist cluster that sccache is set up with: its state, and what went wrong on it.

use crate::json::{self, Json};
use crate::plan::launcher::is_sccache;
use crate::process::TEMP_VARIABLE;
use engine::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The most remote steps at once. Each holds two pipes, and a process may often have only 1,024 files open.
pub const MOST_JOBS: usize = 256;
/// How often the state is asked for. That also keeps sccache's server from ending for want of requests.
const REFRESH: Duration = Duration::from_secs(2);
/// After this many failures in a row, the cluster is left alone.
const MOST_FAILURES: usize = 3;

/// What sccache says of its cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    /// The scheduler's URL.
    pub scheduler: String,
    /// Whether sccache can reach the scheduler.
    pub is_connected: bool,
    /// The build servers that the scheduler knows.
    pub servers: usize,
    /// Their cores.
    pub cores: usize,
    /// The jobs that they are running, for anyone.
    pub running: usize,
}

impl Status {
    /// Starts sccache's server, unless it runs. Nothing, if it has no cluster or the launcher is another.
    ///
    /// # Errors
    ///
    /// What sccache printed, if that is no answer. It may then have a cluster, so nothing must be sent to it.
    pub fn ask(launcher: &[String]) -> Result<Option<Status>, String> {
        if !is_sccache(launcher) {
            return Ok(None);
        }
        let answer = ask(launcher, &["--dist-status"])?;
        match Status::parse(&answer) {
            None if json::field(&answer, "Disabled").is_null() => {
                Err(format!("sccache's answer is not known: {answer:?}"))
            }
            status => Ok(status),
        }
    }

    fn parse(answer: &Json) -> Option<Status> {
        let connected = json::items(answer, "SchedulerStatus");
        let [scheduler, counts] =
            Some(connected).filter(|items| !items.is_empty()).unwrap_or(json::items(answer, "NotConnected"))
        else {
            return None;
        };
        Some(Status {
            scheduler: scheduler.get::<String>().cloned().unwrap_or_default(),
            is_connected: !connected.is_empty(),
            servers: json::count(counts, "num_servers"),
            cores: json::count(counts, "num_cpus"),
            running: json::count(counts, "in_progress"),
        })
    }

    /// Why it can take no job.
    pub fn problem(&self) -> Option<String> {
        let what = if self.is_connected { "has no build server" } else { "does not answer" };
        (self.cores == 0).then(|| format!("the sccache-dist scheduler at {} {what}", self.scheduler))
    }

    /// The jobs that a build may have, of which `own` are running. The scheduler takes an eighth more jobs than it has
    /// cores, so that is left for a build that finds it busy.
    fn slots(&self, own: usize) -> usize {
        self.cores.saturating_sub(self.running.saturating_sub(own)).max(self.cores.div_ceil(8))
    }
}

fn ask(launcher: &[String], question: &[&str]) -> Result<Json, String> {
    // The server outlives this build's temporary folder.
    let command = Command::new(&launcher[0]).args(&launcher[1..]).args(question).env(TEMP_VARIABLE, "");
    let output = command.run().map_err(|error| error.to_string())?;
    output.stdout.parse().map_err(|_| format!("`sccache {}` failed\n{}", question.join(" "), output.text()))
}

/// How many jobs sccache's server has run itself, since the cluster did not. It tells its client nothing of them.
fn fallbacks(launcher: &[String]) -> usize {
    let stats = ask(launcher, &["--show-stats", "--stats-format=json"]);
    stats.map_or(0, |stats| json::count(json::field(&stats, "stats"), "dist_errors"))
}

/// One run's use of the cluster. Nothing is asked until a step needs it.
pub struct Cluster<'a> {
    launcher: &'a [String],
    most_jobs: usize,
    /// The count of [`fallbacks`] before the first step, if there is a cluster.
    first_fallbacks: OnceLock<Result<Option<usize>, String>>,
    last_asked: Mutex<Instant>,
    slots: AtomicUsize,
    in_flight: AtomicUsize,
    failures_in_a_row: AtomicUsize,
    /// The first thing that went wrong.
    problem: OnceLock<String>,
}

impl<'a> Cluster<'a> {
    pub fn new(launcher: &'a [String], most_jobs: usize) -> Self {
        Cluster {
            launcher,
            most_jobs,
            first_fallbacks: OnceLock::new(),
            last_asked: Mutex::new(Instant::now()),
            slots: AtomicUsize::new(0),
            in_flight: AtomicUsize::new(0),
            failures_in_a_row: AtomicUsize::new(0),
            problem: OnceLock::new(),
        }
    }

    fn first_answer(&self) -> &Result<Option<usize>, String> {
        self.first_fallbacks.get_or_init(|| Ok(self.update()?.then(|| fallbacks(self.launcher))))
    }

    pub fn exists(&self) -> bool {
        matches!(self.first_answer(), Ok(Some(_)))
    }

    pub fn startup_failure(&self) -> Option<&String> {
        self.first_answer().as_ref().err()
    }

    /// Whether a step has found that there is none.
    pub fn is_known_absent(&self) -> bool {
        self.first_fallbacks.get() == Some(&Ok(None))
    }

    pub fn keeps_failing(&self) -> bool {
        self.failures_in_a_row.load(Ordering::Relaxed) >= MOST_FAILURES
    }

    pub fn slots(&self) -> usize {
        if self.exists() && !self.keeps_failing() { self.slots.load(Ordering::Relaxed) } else { 0 }
    }

    /// Gives whether there is a cluster.
    fn update(&self) -> Result<bool, String> {
        let before = self.in_flight.load(Ordering::Relaxed);
        let Some(status) = Status::ask(self.launcher)? else { return Ok(false) };
        let own = before.max(self.in_flight.load(Ordering::Relaxed));
        self.slots.store(status.slots(own).min(self.most_jobs), Ordering::Relaxed);
        status.problem().map(|problem| self.problem.set(problem));
        Ok(true)
    }

    /// Asks for the state, unless that is recent or another thread is asking.
    pub fn refresh(&self) {
        if let Some(mut last) = self.last_asked.try_lock().ok().filter(|last| last.elapsed() >= REFRESH) {
            // A step that needs sccache will report its failure.
            let _ = self.update();
            *last = Instant::now();
        }
    }

    /// Counts a job as this build's while `send` runs.
    pub fn count<T>(&self, send: impl FnOnce() -> T) -> T {
        self.in_flight.fetch_add(1, Ordering::Relaxed);
        let result = send();
        self.in_flight.fetch_sub(1, Ordering::Relaxed);
        result
    }

    pub fn note_success(&self) {
        if !self.keeps_failing() {
            self.failures_in_a_row.store(0, Ordering::Relaxed);
        }
    }

    /// For a step that sccache could not have done there, and that then worked here.
    pub fn note_failure(&self, step: &str, messages: &str) {
        self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        let mut lines = messages.lines().map(str::trim).filter(|line| !line.is_empty());
        let last: String = lines.next_back().unwrap_or_default().chars().take(200).collect();
        let _ = self.problem.set(format!("{step} failed on the sccache-dist cluster ({last})"));
    }

    /// Why some steps ran on this machine, if any did.
    pub fn problem(&self) -> Option<String> {
        let first = self.first_fallbacks.get()?.clone().ok()??;
        self.problem.get().cloned().or_else(|| {
            let causes = "a server was lost or full, or a step took over 20 minutes";
            let count = fallbacks(self.launcher).saturating_sub(first);
            (count > 0).then(|| {
                format!("the sccache-dist cluster left {count} of its jobs undone during this build ({causes})")
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(answer: &str) -> Option<Status> {
        Status::parse(&answer.parse().ok()?)
    }

    fn connected(servers: usize, cores: usize, running: usize) -> String {
        let counts = format!(r#"{{"num_servers":{servers},"num_cpus":{cores},"in_progress":{running}}}"#);
        format!(r#"{{"SchedulerStatus":["http://s:1/",{counts}]}}"#)
    }

    #[test]
    fn each_answer_is_understood() {
        assert_eq!(parse(r#"{"Disabled":"disabled"}"#), None);
        let away = parse(r#"{"NotConnected":["http://s:1/","could not communicate with scheduler"]}"#).unwrap();
        assert_eq!(away.problem().unwrap(), "the sccache-dist scheduler at http://s:1/ does not answer");
        assert!(parse(&connected(0, 0, 0)).unwrap().problem().unwrap().ends_with("has no build server"));
        assert_eq!(away.slots(0), 0);
    }

    #[test]
    fn a_build_gets_the_cores_that_others_leave_and_never_none() {
        let slots = |running, own| parse(&connected(2, 32, running)).unwrap().slots(own);
        assert_eq!([slots(0, 0), slots(32, 32), slots(20, 8), slots(36, 0), slots(3, 9)], [32, 32, 20, 4, 32]);
    }

    #[test]
    fn any_counts_are_read_and_a_cut_answer_is_no_cluster() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [servers, cores, running] = [(); 3].map(|()| random.usize(..5000));
            let answer = connected(servers, cores, running);
            let status = parse(&answer).unwrap();
            assert_eq!((status.servers, status.cores, status.running), (servers, cores, running));
            assert!(status.slots(random.usize(..5000)) <= cores);
            assert_eq!(parse(&answer[..random.usize(..answer.len())]), None);
        }
    }
}
