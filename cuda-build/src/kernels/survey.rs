//! What the front end showed of a source: its kernels, and which of them belong together.

use super::Whole;
use super::guard::Wanted;
use super::keys::{self, Header, Kernel};
use super::lowered::Lowered;
use super::merge;
use super::ptx::Module;
use engine::Digest;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// About the weight that the optimiser gets through in a second, in heavy files. It is slower in light ones.
const WEIGHT_PER_SECOND: f32 = 150_000.0;

pub struct Survey {
    pub lowered: Lowered,
    /// The functions that are known to stay calls.
    pub calls: BTreeSet<String>,
    pub kernels: Vec<Kernel>,
    /// Stands for the tools, the command, and what the lowered code hides.
    base: Digest,
}

impl Survey {
    /// `lowered` and `module` are the outputs of one run.
    pub fn new(lowered: &Path, module: &Module, mut calls: BTreeSet<String>, base: Digest) -> Result<Survey, Whole> {
        let lowered = std::fs::File::open(lowered).and_then(|file| Lowered::read(&mut std::io::BufReader::new(file)));
        let lowered = lowered.map_err(|_| "its lowered code has a form that is not known")?;
        calls.extend(merge::calls(module, &lowered));
        let mut survey = Survey { lowered, calls, kernels: Vec::new(), base };
        survey.make_keys(module).map(|()| survey)
    }

    pub fn make_keys(&mut self, module: &Module) -> Result<(), Whole> {
        let kernels = module.items.iter().filter(|item| item.is_kernel());
        let headers: Vec<Header> = kernels
            .map(|item| Header { symbol: &item.name, text: item.head(), has_bounds: item.has_bounds() })
            .collect();
        let shares_addresses = !super::is_of_older_optimiser(&module.header);
        self.kernels = keys::kernels(&self.lowered, &headers, &self.calls, shares_addresses, self.base)?;
        // Instances whose names print the same are wanted together.
        let mut first_with_id = HashMap::new();
        for kernel in 0..self.kernels.len() {
            if let Some(id) = self.kernels[kernel].guard_id {
                keys::join(&mut self.kernels, *first_with_id.entry(id).or_insert(kernel), kernel);
            }
        }
        Ok(())
    }

    /// What the next build starts from, if the kernels can be compiled apart at all.
    pub fn profile(&self) -> Option<&BTreeSet<String>> {
        self.kernels.iter().any(|kernel| kernel.group > 0).then_some(&self.calls)
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.kernels.len()).collect()
    }

    /// These kernels, with the others of their groups.
    pub fn with_groups(&self, kernels: &[usize]) -> Vec<usize> {
        let mut is_wanted = vec![false; self.kernels.len()];
        kernels.iter().for_each(|kernel| is_wanted[self.kernels[*kernel].group] = true);
        (0..self.kernels.len()).filter(|kernel| is_wanted[self.kernels[*kernel].group]).collect()
    }

    /// All that a run must compile for these kernels to come out right.
    pub fn with_context(&self, kernels: &[usize]) -> Vec<usize> {
        let context = kernels.iter().flat_map(|kernel| &self.kernels[*kernel].context);
        let mut more: BTreeSet<usize> = context.chain(kernels).copied().collect();
        for need in kernels.iter().flat_map(|kernel| &self.kernels[*kernel].needs) {
            if !need.witnesses.iter().any(|witness| more.contains(witness)) {
                more.extend(self.lightest(&need.witnesses));
            }
        }
        let more = self.with_groups(&Vec::from_iter(more));
        if more == kernels { more } else { self.with_context(&more) }
    }

    /// Kernels that would do as the context of this one, but without their own.
    pub fn beside(&self, kernel: usize) -> impl Iterator<Item = usize> {
        let kernel = &self.kernels[kernel];
        let witnesses = kernel.needs.iter().filter_map(|need| self.lightest(&need.witnesses));
        kernel.context.iter().copied().chain([kernel.group]).chain(witnesses)
    }

    fn lightest(&self, kernels: &[usize]) -> Option<usize> {
        kernels.iter().copied().min_by_key(|kernel| self.kernels[*kernel].weight)
    }

    pub fn weight(&self, kernels: &[usize]) -> u64 {
        kernels.iter().fold(0, |sum, kernel| sum.saturating_add(self.kernels[*kernel].weight))
    }

    /// A rough guess of the optimiser's time for these kernels.
    pub fn seconds(&self, kernels: &[usize]) -> f32 {
        (self.weight(kernels) as f32 / WEIGHT_PER_SECOND).min(1e5)
    }

    /// What the guards test, to let these kernels through.
    pub fn wanted(&self, kernels: &[usize]) -> Wanted {
        Wanted {
            ids: kernels.iter().filter_map(|kernel| self.kernels[*kernel].guard_id).collect(),
            ..Wanted::default()
        }
    }

    /// Whether a run that lets the `wanted` kernels through compiles all of these.
    pub fn covers(&self, wanted: &Wanted, kernels: &[usize]) -> bool {
        kernels.iter().all(|kernel| self.kernels[*kernel].guard_id.is_some_and(|id| wanted.has(id)))
    }

    /// Deals whole groups into at most `count` shards, the heaviest first and each to the lightest shard.
    pub fn deal(&self, kernels: &[usize], count: usize) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.kernels.len()];
        kernels.iter().for_each(|kernel| groups[self.kernels[*kernel].group].push(*kernel));
        groups.retain(|group| !group.is_empty());
        groups.sort_by_cached_key(|group| std::cmp::Reverse(self.weight(group)));
        let mut shards = vec![(0u64, Vec::new()); count.min(groups.len())];
        for group in groups {
            if let Some((weight, shard)) = shards.iter_mut().min_by_key(|(weight, _)| *weight) {
                *weight = weight.saturating_add(self.weight(&group));
                shard.extend(group);
            }
        }
        let shards: Vec<Vec<usize>> = shards.iter().map(|(_, shard)| self.with_context(shard)).collect();
        // What they need beside them can make each shard nearly the whole.
        let whole = self.with_context(kernels);
        let is_all = |shard: &Vec<usize>| self.weight(shard) >= self.weight(&whole) / 10 * 9;
        if shards.iter().any(is_all) { vec![whole] } else { shards }
    }
}
