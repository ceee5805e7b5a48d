//! Compiles the kernels that the cache lacks, and makes the module of them all.

use super::Stop;
use super::guard::{Dialect, Scan, Wanted};
use super::guess::{self, Bodies};
use super::merge::{self, Merge, Merged, Piece};
use super::part::{self, Names, Part};
use super::ptx::Module;
use super::stored::Stored;
use super::survey::Survey;
use crate::files;
use crate::tracking::fingerprint::IsSystem;
use engine::{Call, Digest, Reservation, Workers};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// With a smaller share of the cores, a file is not spread.
pub const LEAST_SHARE: f32 = 1.2;
/// A remote shard with less work would cost this machine more to send than it saves.
const LEAST_REMOTE_SECONDS: f32 = 0.5;
/// How often the kernels that turn out to belong together are compiled again.
const REGROUPINGS: usize = 3;

type Stopper<'a> = Option<&'a (dyn Fn() -> bool + Sync)>;

/// One execution of a `cicc` action.
pub struct Run<'a> {
    pub call: &'a Call<'a>,
    pub workers: &'a Workers<'a>,
    pub names: &'a Names,
    pub is_system: &'a (dyn Fn(&str) -> bool + Sync),
    pub dialect: Dialect,
    pub least_shards: usize,
    /// Whether the output can hold source positions, which the lowered code does not show in full.
    pub records_positions: bool,
}

/// The preprocessed source.
struct Source {
    text: Vec<u8>,
    scan: Scan,
    bodies: Bodies,
}

/// What a scout leaves.
pub struct Scouted {
    pub survey: Survey,
    /// The source's text is large, and so is read again if shards need it.
    scan: Scan,
    bodies: Bodies,
    /// The module with every kernel empty.
    frame: Module,
    stub: Vec<u8>,
    messages: String,
    /// The kernels and the module of a shard that ran beside it.
    guessed: Option<(Wanted, Module)>,
}

impl Run<'_> {
    pub fn stored(&self) -> Stored<'_> {
        Stored(self.workers)
    }

    fn read_text(&self) -> engine::Result<Vec<u8>> {
        files::read(&self.call.dir.join(&self.names.source))
    }

    fn read_source(&self) -> engine::Result<Source> {
        let _core = self.call.local_core();
        let text = self.read_text()?;
        let scan = Scan::of(&text, self.is_system as IsSystem, self.dialect, self.records_positions);
        Ok(Source { bodies: Bodies::of(&scan, &text), scan, text })
    }

    /// This file's share of the cores, if these kernels are to be compiled.
    pub fn share_for(&self, survey: &Survey, kernels: &[usize]) -> f32 {
        // Their machine code takes about half as long again.
        self.workers.expect(Duration::from_secs_f32(1.0 + survey.seconds(kernels) * 1.5));
        self.workers.load().share
    }

    /// Scouts. An idle core meanwhile compiles the kernels whose own text has changed, or else those of the last edit.
    pub fn scout_and_guess(&self) -> Result<Scouted, Stop> {
        let source = self.read_source()?;
        let edited = source.bodies.edited_since(&self.stored().bodies());
        let guess = edited.unwrap_or_else(|| Wanted { ids: self.stored().last_edited(), ..Wanted::default() });
        let core = self.workers.reserve(usize::from(!guess.ids.is_empty() || !guess.bodies.is_empty()));
        if core.granted() == 0 {
            return self.scout_source(source, None, None);
        }
        let shard = Part::new(self.call, self.names, "guess", (&source.scan, &source.text), &guess)?;
        let is_useless = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let stop = || is_useless.load(Ordering::Relaxed);
            let run =
                scope.spawn(move || shard.result(self.workers.run_part(&shard.action, Some(&core), Some(&stop))?));
            let scouted = self.scout_source(source, None, None);
            let is_wanted = |Scouted { survey, .. }: &Scouted| {
                let missing: Vec<usize> =
                    survey.all().into_iter().filter(|at| !self.stored().has(&survey.kernels[*at])).collect();
                !missing.is_empty() && survey.covers(&guess, &survey.with_context(&missing))
            };
            is_useless.store(!scouted.as_ref().is_ok_and(is_wanted), Ordering::Relaxed);
            let module = run.join().ok().and_then(Result::ok);
            Ok(Scouted { guessed: module.map(|(_, module)| (guess, module)), ..scouted? })
        })
    }

    pub fn scout(&self, core: Option<&Reservation>, stop: Stopper) -> Result<Scouted, Stop> {
        self.scout_source(self.read_source()?, core, stop)
    }

    fn scout_source(&self, source: Source, core: Option<&Reservation>, stop: Stopper) -> Result<Scouted, Stop> {
        let Source { scan, text, bodies } = source;
        let scout = Part::new(self.call, self.names, "scout", (&scan, &text), &Wanted::default())?;
        let splits_lines = self.records_positions && scan.splits_lines(&text);
        drop(text);
        let (messages, frame) = scout.result(self.workers.run_part(&scout.action, core, stop)?)?;
        let _core = self.call.local_core();
        let (calls, base) = (self.stored().profile().unwrap_or_default(), self.stored().key("kernel", scan.hidden));
        let survey = Survey::new(&scout.path(&self.names.lowered), &frame, calls, base)?;
        if let Some(kernel) = survey.kernels.iter().find(|kernel| kernel.guard_id.is_none()) {
            return Err(format!("the body of {} was not found", kernel.name).into());
        }
        // Such a function would be taken from the scout, in which the kernel that it depends on is empty.
        let mut after_bounds = frame.items.iter().skip_while(|item| !item.has_bounds());
        if after_bounds.any(|item| !item.is_kernel() && item.head().contains(".visible")) {
            return Err("an exported device function follows a kernel with launch bounds".into());
        }
        if splits_lines && !messages.is_empty() {
            return Err("its messages might quote half a line".into());
        }
        let stub = files::read(&scout.path(&self.names.stub))?;
        Ok(Scouted { survey, scan, bodies, frame, stub, messages, guessed: None })
    }

    /// Leaves the action's outputs, and gives its messages.
    pub fn finish(&self, mut scouted: Scouted) -> Result<String, Stop> {
        let (stored, lowered) = (self.stored(), &scouted.survey.lowered);
        let mut orders = [stored.orders(lowered), merge::library_items(&scouted.frame, lowered)].concat();
        let literal_order = lowered.literal_order();
        let mut pieces: Vec<_> =
            scouted.survey.kernels.iter().map(|kernel| stored.piece(kernel, literal_order)).collect();
        let (mut together, mut compiled) = (Vec::new(), BTreeSet::new());
        for _ in 0..=REGROUPINGS {
            let missing: Vec<usize> = (0..pieces.len()).filter(|kernel| pieces[*kernel].is_none()).collect();
            let needed = scouted.survey.with_context(&missing);
            let results = match scouted.guessed.take() {
                Some((guess, module)) if scouted.survey.covers(&guess, &needed) => vec![(needed, module)],
                _ => self.run_shards(&scouted, &missing, &std::mem::take(&mut together))?,
            };
            let _core = self.call.local_core();
            let (survey, frame) = (&mut scouted.survey, &scouted.frame);
            let known_calls = survey.calls.len();
            for (shard, module) in results {
                survey.calls.extend(merge::calls(&module, &survey.lowered));
                orders.extend(merge::library_items(&module, &survey.lowered));
                let (new, _) = merge::split(&module, &survey.kernels, &shard, &survey.lowered)?;
                shard.iter().zip(new).for_each(|(kernel, piece)| pieces[*kernel] = Some(piece));
                compiled.extend(shard);
            }
            // A function that stayed a call ties all its callers together, which gives them other keys.
            if survey.calls.len() > known_calls {
                let before: Vec<Digest> = survey.kernels.iter().map(|kernel| kernel.key).collect();
                survey.make_keys(frame)?;
                (0..pieces.len()).filter(|at| survey.kernels[*at].key != before[*at]).for_each(|at| pieces[at] = None);
            }
            let Some(all) = pieces.iter().map(Option::as_ref).collect::<Option<Vec<&Piece>>>() else { continue };
            let (lowered, kernels) = (&survey.lowered, &survey.kernels);
            match (Merge { lowered, kernels, pieces: &all, frame, orders: &orders }).run()? {
                Merged::Together(kernels) => together = kernels,
                Merged::Done(text) => {
                    compiled.iter().for_each(|&kernel| stored.put_piece(&kernels[kernel], all[kernel]));
                    stored.put_orders(lowered, &orders);
                    let compiled = Vec::from_iter(compiled);
                    let is_small_edit = !compiled.is_empty()
                        && compiled.len() < all.len()
                        && survey.seconds(&compiled) < guess::MOST_SECONDS;
                    if is_small_edit {
                        stored.set_last_edited(&survey.wanted(&compiled).ids);
                    }
                    stored.set_profile(survey.profile());
                    stored.set_bodies(&scouted.bodies.to_record(survey));
                    let unknown = match scouted.scan.unknown {
                        _ if self.records_positions => Some(", as its code records source positions".to_owned()),
                        name => name.map(|name| format!(", as any edit may change the effect of `{name}`")),
                    };
                    self.workers.note(&format!(
                        "{} of {} kernels optimised{}",
                        compiled.len(),
                        all.len(),
                        unknown.unwrap_or_default()
                    ));
                    let text =
                        if self.dialect.line_end == "\n" { text } else { text.replace('\n', self.dialect.line_end) };
                    files::write(&self.call.dir.join(&self.names.ptx), text.as_bytes())?;
                    files::write(&self.call.dir.join(&self.names.stub), &scouted.stub)?;
                    return Ok(scouted.messages);
                }
            }
        }
        Err("its kernels depend on each other".into())
    }

    /// Spreads the `missing` kernels over this file's share of the cores, and compiles those that belong `together` in
    /// one more run. Gives each run's kernels and module.
    fn run_shards(
        &self,
        scouted: &Scouted,
        missing: &[usize],
        together: &[usize],
    ) -> Result<Vec<(Vec<usize>, Module)>, Stop> {
        let (survey, missing) = (&scouted.survey, scouted.survey.with_groups(missing));
        let share = self.share_for(survey, &missing);
        let groups = missing.iter().filter(|kernel| survey.kernels[**kernel].group == **kernel).count();
        let mut wanted = groups.min(if share < LEAST_SHARE { 1 } else { share.ceil() as usize });
        if self.call.is_remote() {
            wanted = wanted.min((survey.seconds(&missing) / LEAST_REMOTE_SECONDS).ceil() as usize);
        }
        let cores = self.workers.reserve(wanted.saturating_sub(1));
        let mut shards = survey.deal(&missing, cores.parts.max(self.least_shards));
        shards.extend((!together.is_empty()).then(|| survey.with_context(together)));

        let mut parts = Vec::new();
        let text = if shards.is_empty() { Vec::new() } else { self.read_text()? };
        for (number, kernels) in shards.iter().enumerate() {
            let (title, source) = (format!("shard {}", number + 1), (&scouted.scan, &text[..]));
            parts.push(Part::new(self.call, self.names, &title, source, &survey.wanted(kernels))?);
        }
        drop(text);
        let actions: Vec<_> = parts.iter().map(|part| part.action.clone()).collect();
        let results = self.workers.run_parts(&actions, Some(cores), &|at, exit| Ok(parts[at].result(exit)))?;
        shards.into_iter().zip(results).map(|(shard, result)| Ok((shard, result?.1))).collect()
    }

    /// Stores the kernels of a plain run, if they merge into its output again.
    pub fn keep_kernels(&self, messages: &str) -> Result<(), Stop> {
        part::check_messages(messages)?;
        let Source { scan, bodies, .. } = self.read_source()?;
        let _core = self.call.local_core();
        let (stored, text) = (self.stored(), part::read_ptx(&self.call.dir.join(&self.names.ptx))?);
        let (module, base) = (Module::parse(&text)?, stored.key("kernel", scan.hidden));
        let survey = Survey::new(&self.call.dir.join(&self.names.lowered), &module, BTreeSet::new(), base)?;
        let (lowered, kernels) = (&survey.lowered, &survey.kernels);
        let (pieces, rest) = merge::split(&module, kernels, &survey.all(), lowered)?;
        let orders = merge::library_items(&module, lowered);
        let frame = Module { items: rest, ..module };
        match (Merge { lowered, kernels, pieces: &Vec::from_iter(&pieces), frame: &frame, orders: &orders }).run()? {
            Merged::Done(merged) if merged == text => {}
            _ => return Err("its kernels do not merge into the same PTX".into()),
        }
        kernels.iter().zip(&pieces).for_each(|(kernel, piece)| stored.put_piece(kernel, piece));
        stored.put_orders(lowered, &orders);
        stored.set_bodies(&bodies.to_record(&survey));
        stored.set_profile(survey.profile());
        Ok(())
    }
}
