//! The first build of a file, when it is not known whether it is heavy.

use super::Stop;
use super::shards::{LEAST_SHARE, Run, Scouted};
use super::survey::Survey;
use engine::{Exit, Report, Reservation};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// A file that is expected to take this long is scouted from the start, if a core is idle.
const WORTH_SCOUTING: Duration = Duration::from_secs(3);

pub enum Trial {
    Ended(Exit),
    Stopped(Box<Scouted>),
}

/// Starts a plain run. If the file seems heavy and a core is idle, a scout runs beside it, and may show that it pays
/// to stop. So a light file loses no time.
pub fn whole_unless_heavy(run: &Run) -> engine::Result<Trial> {
    let (start, lowered) = (Instant::now(), run.call.dir.join(&run.names.lowered));
    let watch = Watch {
        run,
        clock: Clock { start, lowered, front_end: OnceLock::new() },
        has_scout: AtomicBool::new(false),
        scouted: OnceLock::new(),
        next_look: Mutex::new(start),
    };
    let has_ended = AtomicBool::new(false);
    let scout = |core| _ = watch.scouted.set(run.scout(Some(&core), Some(&|| has_ended.load(Ordering::Relaxed))));
    let exit = std::thread::scope(|scope| {
        let should_stop = || {
            watch.core_for_scout().map(|core| scope.spawn(move || scout(core)));
            watch.favours_shards()
        };
        let exit = run.workers.run(run.call.action, Some(&should_stop));
        has_ended.store(true, Ordering::Relaxed);
        exit
    })?;
    match (exit, watch.scouted.into_inner()) {
        (Exit::Stopped, Some(Ok(scouted))) => Ok(Trial::Stopped(Box::new(scouted))),
        (Exit::Succeeded(report), _) if watch.clock.is_heavy() => keep_kernels(run, report).map(Trial::Ended),
        (exit, _) => Ok(Trial::Ended(exit)),
    }
}

/// A remote run can be neither watched nor stopped, so the size of the source has to decide.
pub fn is_worth_spreading(run: &Run) -> bool {
    let load = run.workers.load();
    load.expected >= WORTH_SCOUTING && load.share >= LEAST_SHARE
}

pub fn whole_remotely(run: &Run) -> engine::Result<Exit> {
    let start = Instant::now();
    match run.workers.run(run.call.action, None)? {
        Exit::Succeeded(report) if start.elapsed() >= WORTH_SCOUTING => keep_kernels(run, report),
        exit => Ok(exit),
    }
}

fn keep_kernels(run: &Run, report: Report) -> engine::Result<Exit> {
    let reason = match run.keep_kernels(&report.messages) {
        Ok(()) => "spreading it would not pay".to_owned(),
        Err(Stop::Whole(reason)) => reason,
        Err(Stop::Failed(error)) => return Err(error),
    };
    run.workers.note(&format!("compiled whole, as {reason}"));
    Ok(Exit::Succeeded(report))
}

/// What is asked, again and again, while the plain run goes on.
struct Watch<'a> {
    run: &'a Run<'a>,
    clock: Clock,
    has_scout: AtomicBool,
    scouted: OnceLock<Result<Scouted, Stop>>,
    next_look: Mutex<Instant>,
}

impl Watch<'_> {
    /// It is given once at most.
    fn core_for_scout(&self) -> Option<Reservation> {
        let load = self.run.workers.load();
        let may_be_heavy = self.clock.is_heavy() || load.expected >= WORTH_SCOUTING;
        let has_room = load.share >= LEAST_SHARE && load.others_running + 1 < load.cores;
        if !may_be_heavy || !has_room || self.has_scout.load(Ordering::Relaxed) {
            return None;
        }
        let core = Some(self.run.workers.reserve(1)).filter(|core| core.granted() == 1);
        self.has_scout.store(core.is_some(), Ordering::Relaxed);
        core
    }

    fn favours_shards(&self) -> bool {
        let mut next_look = engine::lock(&self.next_look);
        let Some(Ok(Scouted { survey, .. })) = self.scouted.get().filter(|_| Instant::now() >= *next_look) else {
            return false;
        };
        *next_look = Instant::now() + Duration::from_millis(200);
        let share = self.run.share_for(survey, &survey.all());
        share >= LEAST_SHARE && self.clock.favours_shards(survey, share.ceil())
    }
}

/// The times of a plain run.
struct Clock {
    start: Instant,
    lowered: PathBuf,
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
        let seconds = survey.seconds(&survey.all()).max(optimising * 2.0);
        seconds - optimising > front_end + 0.5 + seconds * largest.unwrap_or(0) as f32 / total
    }
}
