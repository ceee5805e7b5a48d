//! Joins kernels from several runs into the module that one run would have written.
//!
//! The order of a module's constants decides their offsets, and so reaches the machine code. What the source declares
//! is in the order of the lowered code. The order of the toolkit's own items is taken from a run that has them all.

use super::Whole;
use super::keys::Kernel;
use super::line_tables;
use super::lowered::Lowered;
use super::ptx::{self, Item, Module, SECTIONS, Section};
use engine::{Digest, Record};
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

type Id<'a> = (Section, &'a str);

fn id(item: &Item) -> Id<'_> {
    (item.section, &item.name)
}

/// One kernel's code, with all the items that it needs, in the order of the run that made it.
pub struct Piece {
    items: Vec<Item>,
    /// For each function that was optimised for its callers: its name, and the digest of their keys.
    callers: Vec<(String, Digest)>,
    /// If it has string literals, the order from which their names come.
    literal_order: Option<Digest>,
}

pub enum Merged {
    Done(String),
    /// These kernels must be compiled in one run first.
    Together(Vec<usize>),
}

/// Whether the optimiser knew all of a function's callers.
fn is_private_function(item: &Item) -> bool {
    item.section == Section::Function && !item.is_kernel() && !item.head().contains(".visible")
}

fn digest_of_keys(kernels: &[Kernel], users: &[usize]) -> Digest {
    Digest::of(users.iter().flat_map(|user| kernels[*user].key.to_bytes()).collect::<Vec<u8>>())
}

/// Cuts out the pieces of the kernels that a run compiled. Also gives the items that none of them needs.
pub fn split(
    module: &Module,
    kernels: &[Kernel],
    compiled: &[usize],
    lowered: &Lowered,
) -> Result<(Vec<Piece>, Vec<Item>), Whole> {
    let by_name = module.by_name();
    let (mut needed, mut users) = (Vec::new(), vec![Vec::new(); module.items.len()]);
    for &kernel in compiled {
        let root = by_name.get(kernels[kernel].name.as_str()).and_then(|found| found.last());
        needed.push(module.needs(&by_name, *root.ok_or_else(|| format!("a run left out {}", kernels[kernel].name))?));
        needed[needed.len() - 1].iter().for_each(|at| users[*at].push(kernel));
    }
    // Nothing tells which kernel such a function was made for.
    let is_used = |item: &Item| module.items.iter().any(|user| user.uses.contains(&item.name));
    if module.items.iter().any(|item| is_private_function(item) && !is_used(item)) {
        return Err("its PTX has a function that nothing calls".to_owned());
    }
    let order = lowered.literal_order();
    let piece = |positions: &Vec<usize>| {
        let private = positions.iter().filter(|at| is_private_function(&module.items[**at]));
        let items: Vec<Item> = positions.iter().map(|at| module.items[*at].clone()).collect();
        Piece {
            callers: private.map(|at| (module.items[*at].name.clone(), digest_of_keys(kernels, &users[*at]))).collect(),
            literal_order: items.iter().any(|item| item.name.starts_with("$str")).then_some(order),
            items,
        }
    };
    let rest = module.items.iter().zip(&users).filter(|(_, users)| users.is_empty()).map(|(item, _)| item.clone());
    Ok((needed.iter().map(piece).collect(), rest.collect()))
}

/// The functions of the source that are calls in this module.
pub fn calls<'a>(module: &'a Module, lowered: &'a Lowered) -> impl Iterator<Item = String> + 'a {
    module
        .items
        .iter()
        .filter(|item| is_private_function(item) && lowered.find(&item.name).is_some())
        .map(|item| item.name.clone())
}

/// The names of a run's items whose order the lowered code does not give, as a row for each section.
pub fn library_items(module: &Module, lowered: &Lowered) -> Vec<Vec<String>> {
    let of = |section| {
        module
            .items
            .iter()
            .filter(move |item| item.section == section && !item.is_unnamed() && rank(item, lowered).is_none())
    };
    SECTIONS.iter().map(|section| of(*section).map(|item| item.name.clone()).collect()).collect()
}

fn rank(item: &Item, lowered: &Lowered) -> Option<(u8, usize)> {
    let declared = |name: usize| Some((0, lowered.names[name].items[0]));
    match item.section {
        Section::Declaration => None,
        Section::Function => body_rank(item, lowered),
        Section::Variable if item.is_unnamed() => declared(item.label().parse().ok()?),
        // These are made when they are first used.
        Section::Variable if item.name.starts_with("$str") => Some((1, *lowered.literals.get(&item.bytes()?)?)),
        Section::Variable if item.text.starts_with(".extern") => {
            Some((1, lowered.names[lowered.find(&item.name)?].first_use?))
        }
        Section::Variable => declared(lowered.find(&item.name)?),
    }
}

fn body_rank(item: &Item, lowered: &Lowered) -> Option<(u8, usize)> {
    let name = &lowered.names[lowered.find(&item.name)?];
    name.body.map(|_| (0, name.items[0]))
}

/// The items with each unnamed constant labelled by its name in the lowered code, which is the same in every run.
/// `strings` are the names that they can reach, in the order of their declarations.
fn identified<'a>(items: &'a [Item], strings: &[usize], lowered: &Lowered) -> Result<Cow<'a, [Item]>, Whole> {
    let constants: Vec<(&Item, _)> =
        items.iter().filter(|item| item.is_unnamed()).map(|item| (item, item.bytes())).collect();
    let mut labels = HashMap::new();
    for (_, text) in &constants {
        let twins: Vec<&str> = constants.iter().filter(|other| other.1 == *text).map(|other| other.0.label()).collect();
        let names: Vec<&usize> = strings.iter().filter(|name| lowered.names[**name].string == *text).collect();
        if twins.len() != names.len() {
            return Err("two of its constants cannot be told apart".to_owned());
        }
        labels.extend(twins.into_iter().zip(names.iter().map(|name| name.to_string())));
    }
    Ok(if labels.is_empty() { items.into() } else { items.iter().map(|item| item.relabelled(&labels)).collect() })
}

pub struct Merge<'a> {
    pub lowered: &'a Lowered,
    pub kernels: &'a [Kernel],
    /// Each kernel's piece.
    pub pieces: &'a [&'a Piece],
    /// A module with all that is there whichever kernels are. Its own kernels are left out.
    pub frame: &'a Module,
    /// What [`library_items`] gave for some runs.
    pub orders: &'a [Vec<String>],
}

impl Merge<'_> {
    pub fn run(&self) -> Result<Merged, Whole> {
        let strings: Vec<usize> =
            (0..self.lowered.names.len()).filter(|name| self.lowered.names[*name].string.is_some()).collect();
        let frame = identified(&self.frame.items, &strings, self.lowered)?;
        let pieces = self
            .pieces
            .iter()
            .zip(self.kernels)
            .map(|(piece, kernel)| identified(&piece.items, &kernel.strings, self.lowered));
        let pieces = pieces.collect::<Result<Vec<_>, Whole>>()?;
        let (mut items, mut users) = (Vec::<&Item>::new(), HashMap::<Id, (usize, Vec<usize>)>::new());
        let framed = frame.iter().filter(|item| !item.is_kernel()).map(|item| (item, None));
        let of_kernels =
            pieces.iter().enumerate().flat_map(|(kernel, piece)| piece.iter().map(move |item| (item, Some(kernel))));
        let mut disputed = Vec::new();
        for (item, kernel) in framed.chain(of_kernels) {
            let (at, known) = users.entry(id(item)).or_insert((items.len(), Vec::new()));
            match items.get(*at) {
                Some(first) if first.text != item.text => disputed.push(id(item)),
                Some(_) => {}
                None => items.push(item),
            }
            known.extend(kernel);
        }

        let mut together = Vec::new();
        for (name, callers) in self.pieces.iter().flat_map(|piece| &piece.callers) {
            let now = &users[&(Section::Function, name.as_str())].1;
            together.extend(now.iter().filter(|_| *callers != digest_of_keys(self.kernels, now)));
        }
        together.extend(disputed.iter().flat_map(|item| &users[item].1));
        let mut ordered = Vec::new();
        for section in SECTIONS {
            let members = || items.iter().filter(|item| item.section == section);
            // Prototypes are in the order of their bodies, but only a run can show where the toolkit's come between.
            let are_own =
                section == Section::Declaration && members().all(|item| body_rank(item, self.lowered).is_some());
            let all = members().map(|item| ((if are_own { body_rank } else { rank })(item, self.lowered), *item));
            let (mut ranked, unranked): (Vec<_>, Vec<_>) = all.partition(|(rank, _)| rank.is_some());
            let has_all = |order: &&Vec<String>| unranked.iter().all(|(_, item)| order.contains(&item.name));
            match self.orders.iter().find(has_all) {
                _ if unranked.len() < 2 => ranked.extend(unranked.iter().map(|(_, item)| (Some((2, 0)), *item))),
                Some(order) => ranked.extend(
                    unranked
                        .iter()
                        .map(|(_, item)| (order.iter().position(|name| *name == item.name).map(|at| (2, at)), *item)),
                ),
                None => {
                    let cheapest =
                        |users: &[usize]| users.iter().copied().min_by_key(|user| self.kernels[*user].weight);
                    together.extend(unranked.iter().filter_map(|(_, item)| cheapest(&users[&id(item)].1)));
                }
            }
            ranked.sort_by_key(|(rank, _)| *rank);
            ordered.extend(ranked.into_iter().map(|(_, item)| item));
        }
        if !together.is_empty() {
            return Ok(Merged::Together(together));
        }
        let ordered = with_needs_first(&ordered);
        let places: HashMap<Id, usize> = ordered.iter().enumerate().map(|(at, item)| (id(item), at)).collect();
        let agrees = |run: &Cow<[Item]>| run.iter().map(|item| places.get(&id(item))).is_sorted();
        if !disputed.is_empty() || ordered.len() != items.len() || !agrees(&frame) || !pieces.iter().all(agrees) {
            return Err("the order of its PTX cannot be told from its parts".to_owned());
        }
        let text = line_tables::attach(ptx::write(&self.frame.header, &ordered, &self.frame.trailer));
        Ok(Merged::Done(text.ok_or("its line tables have a form that is not known")?))
    }
}

/// Moves each variable that another's initialiser names before that one.
fn with_needs_first<'a>(items: &[&'a Item]) -> Vec<&'a Item> {
    fn visit<'a>(item: &'a Item, all: &[&'a Item], seen: &mut HashSet<Id<'a>>, ordered: &mut Vec<&'a Item>) {
        if seen.insert(id(item)) {
            for name in item.uses.iter().filter(|_| item.section == Section::Variable) {
                all.iter()
                    .filter(|other| id(other) == (Section::Variable, name))
                    .for_each(|other| visit(other, all, seen, ordered));
            }
            ordered.push(item);
        }
    }
    let (mut seen, mut ordered) = (HashSet::new(), Vec::new());
    items.iter().for_each(|item| visit(item, items, &mut seen, &mut ordered));
    ordered
}

impl Piece {
    /// The stored form: a record, and after a NUL each the texts, which are too long to escape.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut record = Record::default();
        self.literal_order.iter().for_each(|order| record.push(&["literals", &order.to_string()]));
        self.callers.iter().for_each(|(name, callers)| record.push(&["callers", name, &callers.to_string()]));
        for item in &self.items {
            let section = (item.section as usize).to_string();
            record.push(
                &[["item", &section, &item.name].as_slice(), &item.uses.iter().map(String::as_str).collect::<Vec<_>>()]
                    .concat(),
            );
        }
        let texts: Vec<&str> =
            [record.text()].into_iter().chain(self.items.iter().map(|item| item.text.as_str())).collect();
        texts.join("\0").into_bytes()
    }

    /// Nothing, if its literals have other names now.
    pub fn from_bytes(bytes: Vec<u8>, literal_order: Digest) -> Option<Piece> {
        let text = String::from_utf8(bytes).ok()?;
        let (mut texts, mut piece) =
            (text.split('\0'), Piece { items: Vec::new(), callers: Vec::new(), literal_order: None });
        for row in Record::parse(texts.next()?).rows() {
            match (row[0].as_str(), &row[1..]) {
                ("literals", [order]) if *order == literal_order.to_string() => {
                    piece.literal_order = Some(literal_order)
                }
                ("callers", [name, callers]) => piece.callers.push((name.clone(), Digest::parse(callers)?)),
                ("item", [section, name, uses @ ..]) => {
                    let section = *SECTIONS.get(section.parse::<usize>().ok()?)?;
                    piece.items.push(Item {
                        section,
                        name: name.clone(),
                        text: texts.next()?.to_owned(),
                        uses: uses.to_vec(),
                    });
                }
                _ => return None,
            }
        }
        Some(piece)
    }
}
