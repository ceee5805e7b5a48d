//! The kernels that a run needs beside a wanted one, for the optimiser to treat their shared functions as in a whole file.
//!
//! Between its two rounds of inlining, it specialises a function for a constant that all callers pass. In the first it
//! inlines a costly function only if that has one caller. So where a kernel's own calls agree and the file's do not,
//! the run must also have a *witness*: any kernel whose calls differ.

use super::arguments::{Call, Value, combine};
use super::lowered::Lowered;
use super::ties::Ties;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Stands for a parameter to which each call passes its own place.
const PLACE: usize = 64;

/// What one kernel needs.
#[derive(Clone)]
pub struct Need {
    /// The function's position among the names that the kernel reaches, and the parameter.
    pub about: (usize, usize),
    /// Any of these kernels will do.
    pub witnesses: Arc<[usize]>,
}

/// What some calls pass for one parameter: a constant, or nothing if it varies.
type Passed = Option<u64>;

/// `reached` holds the names that each kernel reaches, starting with its own.
pub fn needs(lowered: &Lowered, ties: &Ties, reached: &[Vec<usize>]) -> Vec<Vec<Need>> {
    let mut users = vec![0; lowered.names.len()];
    reached.iter().flatten().for_each(|name| users[*name] += 1);
    let is_shared = |name: usize| users[name] > 1 && !lowered.names[name].is_always_inlined && !ties.is_tie(name);
    let mut parameters = vec![0; users.len()];
    for call in lowered.items.iter().flat_map(|item| &item.calls) {
        parameters[call.callee] = parameters[call.callee].max(call.arguments.len().min(PLACE));
    }

    let mut view = View { callers: vec![Vec::new(); users.len()], known: vec![Vec::new(); users.len()] };
    // For each function and parameter: each kernel, the function's position among its names, and what it passes.
    let mut passed = BTreeMap::<_, Vec<_>>::new();
    for (kernel, names) in reached.iter().enumerate() {
        for &caller in names {
            for call in lowered.names[caller].body.iter().flat_map(|body| &lowered.items[*body].calls) {
                view.callers[call.callee].push((caller, call));
            }
        }
        for (position, &name) in names.iter().enumerate().filter(|(_, name)| is_shared(**name)) {
            for parameter in (0..parameters[name]).chain(ties.is_costly(name).then_some(PLACE)) {
                passed.entry((name, parameter)).or_default().push((kernel, position, view.passed(name, parameter)));
            }
        }
        for &name in names {
            view.callers[name].clear();
            view.known[name].clear();
        }
    }

    let mut needs = vec![Vec::new(); reached.len()];
    for ((_, parameter), kernels) in passed {
        let mut others: BTreeMap<Passed, Arc<[usize]>> = BTreeMap::new();
        for &(kernel, position, constant) in kernels.iter().filter(|(_, _, constant)| constant.is_some()) {
            let differing = || kernels.iter().filter(|other| other.2 != constant).map(|other| other.0).collect();
            let witnesses = others.entry(constant).or_insert_with(differing).clone();
            needs[kernel].extend((!witnesses.is_empty()).then_some(Need { about: (position, parameter), witnesses }));
        }
    }
    needs.iter_mut().for_each(|needs| needs.sort_by_key(|need: &Need| need.about));
    needs
}

/// The calls that one kernel reaches.
struct View<'a> {
    /// For each function, its calls and the functions that they are in.
    callers: Vec<Vec<(usize, &'a Call)>>,
    /// For each function, the parameters that were asked about.
    known: Vec<Vec<(usize, Passed)>>,
}

impl View<'_> {
    fn passed(&mut self, function: usize, parameter: usize) -> Passed {
        if let Some((_, passed)) = self.known[function].iter().find(|(known, _)| *known == parameter) {
            return *passed;
        }
        // It varies for a function that recurses.
        let slot = self.known[function].len();
        self.known[function].push((parameter, None));
        let mut common = None;
        for at in 0..self.callers[function].len() {
            let (caller, call) = self.callers[function][at];
            let constant = match parameter {
                PLACE => std::ptr::from_ref(call).addr() as u64,
                _ => self.constant(*call.arguments.get(parameter)?, caller)?,
            };
            if *common.get_or_insert(constant) != constant {
                return None;
            }
        }
        self.known[function][slot].1 = common;
        common
    }

    fn constant(&mut self, value: Value, within: usize) -> Passed {
        let Value::Fixed { mut text, mut parameters } = value else { return None };
        while parameters != 0 {
            text = combine(text, self.passed(within, parameters.trailing_zeros() as usize)?);
            parameters &= parameters - 1;
        }
        Some(text)
    }
}
