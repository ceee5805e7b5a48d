//! Decides whether one architecture's `cicc` for one source runs whole or by kernel.

use super::Stop;
use super::part::Names;
use super::shards::{LEAST_SHARE, Run, Scouted};
use super::survey::Survey;
use engine::{Action, Arg, Driver, Exit, Report};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A file that is expected to take this long is scouted from the start, if a core is idle.
const WORTH_SCOUTING: Duration = Duration::from_secs(3);
/// About the weight that the optimiser gets through in a second, in heavy files. It is slower in light ones.
const WEIGHT_PER_SECOND: f32 = 150_000.0;

type IsSystem = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// With an `obstacle`, the driver only says why it compiles whole.
pub fn driver(action: &Action, is_system: IsSystem, is_forced: bool, obstacle: Option<String>) -> Driver {
    let is_old = action.args.iter().filter_map(Arg::text).any(|arg| ["--c++03", "--c++11", "--c++14"].contains(&arg));
    let names = match obstacle {
        Some(reason) => Err(reason),
        _ if is_old => Err("it is older C++ than C++17".to_owned()),
        _ => Names::of(action).ok_or("it has outputs beside PTX".to_owned()),
    };
    Arc::new(move |call, workers| match &names {
        Ok(names) => {
            let run = Run { call, workers, names, is_system: &*is_system, least_shards: if is_forced { 3 } else { 1 } };
            compile(&run, is_forced || run.stored().profile().is_some())
        }
        Err(reason) => {
            workers.note(&format!("compiled whole, as {reason}"));
            workers.run(call.action, None)
        }
    })
}

fn compile(run: &Run, is_known_to_pay: bool) -> engine::Result<Exit> {
    let scouted = match is_known_to_pay {
        true => run.scout(None, None),
        false => match whole_unless_heavy(run)? {
            Trial::Ended(exit) => return Ok(exit),
            Trial::Stopped(scouted) => Ok(*scouted),
        },
    };
    match scouted.and_then(|scouted| run.finish(scouted)) {
        Ok(messages) => Ok(Exit::Succeeded(Report { messages, read: Vec::new() })),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Whole(reason)) => {
            run.workers.note(&format!("compiled whole, as {reason}"));
            let exit = run.workers.run(run.call.action, None)?;
            // After an error in the source, the next edit is again worth a scout.
            if matches!(exit, Exit::Succeeded(_)) {
                run.stored().set_profile(None);
            }
            Ok(exit)
        }
    }
}

enum Trial {
    Ended(Exit),
    Stopped(Box<Scouted>),
}

/// The times of a plain run.
struct Clock {
    start: Instant,
    lowered: std::path::PathBuf,
    front_end: OnceLock<f32>,
}

impl Clock {
    /// The seconds of the front end and those since, once it has begun its last work, which is the lowered code.
    fn phases(&self) -> Option<(f32, f32)> {
        let elapsed = self.start.elapsed().as_secs_f32();
        let has_lowered = self.lowered.metadata().is_ok_and(|file| file.len() > 0);
        has_lowered.then(|| *self.front_end.get_or_init(|| elapsed)).map(|front_end| (front_end, elapsed - front_end))
    }

    /// A file that is not heavy is quicker whole than with a scout and one shard.
    fn is_heavy(&self) -> bool {
        self.phases().is_some_and(|(front_end, optimising)| optimising > front_end + 0.7)
    }

    /// Whether shards on this many cores would end before the plain run.
    fn favours_shards(&self, survey: &Survey, cores: f32) -> bool {
        let Some((front_end, optimising)) = self.phases() else { return false };
        let total = survey.weight(&survey.all()).max(1) as f32;
        let largest = survey.deal(&survey.all(), cores as usize).iter().map(|shard| survey.weight(shard)).max();
        // A run that has outlasted its estimate is taken to be half done.
        let seconds = (total / WEIGHT_PER_SECOND).max(optimising * 2.0);
        seconds - optimising > front_end + 0.5 + seconds * largest.unwrap_or(0) as f32 / total
    }
}

/// Starts a plain run. If the file seems heavy and a core is idle, a scout runs beside it, and may show that it pays
/// to stop. So a light file loses no time.
fn whole_unless_heavy(run: &Run) -> engine::Result<Trial> {
    let clock =
        Clock { start: Instant::now(), lowered: run.call.dir.join(&run.names.lowered), front_end: OnceLock::new() };
    let (scouted, has_scout, has_ended) = (OnceLock::new(), AtomicBool::new(false), AtomicBool::new(false));
    let next_look = std::sync::Mutex::new(Instant::now());
    let exit = std::thread::scope(|scope| {
        let should_stop = || {
            let (load, is_heavy) = (run.workers.load(), clock.is_heavy());
            if load.share < LEAST_SHARE {
                return false;
            }
            let may_be_heavy = is_heavy || load.expected >= WORTH_SCOUTING;
            if !has_scout.load(Ordering::Relaxed) && load.others_running + 1 < load.cores && may_be_heavy {
                let core = run.workers.reserve(1);
                if core.granted() == 1 {
                    has_scout.store(true, Ordering::Relaxed);
                    let (scouted, has_ended) = (&scouted, &has_ended);
                    scope.spawn(move || {
                        _ = scouted.set(run.scout(Some(&core), Some(&|| has_ended.load(Ordering::Relaxed))))
                    });
                }
            }
            let mut next_look = engine::lock(&next_look);
            let Some(Ok(Scouted { survey, .. })) = scouted.get().filter(|_| Instant::now() >= *next_look) else {
                return false;
            };
            *next_look = Instant::now() + Duration::from_millis(200);
            clock.favours_shards(survey, load.share.ceil())
        };
        let exit = run.workers.run(run.call.action, Some(&should_stop));
        has_ended.store(true, Ordering::Relaxed);
        exit
    })?;
    match (exit, scouted.into_inner()) {
        (Exit::Stopped, Some(Ok(scouted))) => Ok(Trial::Stopped(Box::new(scouted))),
        (Exit::Succeeded(report), _) if clock.is_heavy() => match run.keep_kernels(&report.messages) {
            Err(Stop::Failed(error)) => Err(error),
            kept => {
                let reason =
                    if let Err(Stop::Whole(reason)) = kept { reason } else { "spreading it would not pay".to_owned() };
                run.workers.note(&format!("compiled whole, as {reason}"));
                Ok(Trial::Ended(Exit::Succeeded(report)))
            }
        },
        (exit, _) => Ok(Trial::Ended(exit)),
    }
}
