//! A PTX module as a list of items, free of the numbers that count through the whole module.

use super::Whole;
use super::line_tables;
use super::names::{IS_WORD, Numbering, hash, word};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

/// Stands for the function's place in the module, in its labels.
const PLACE: char = '\u{1}';
/// Around a call's number within its function.
const CALL: char = '\u{2}';
/// Around the name of a constant that has only a number. The numbers count through the module.
const UNNAMED: char = '\u{3}';
const UNNAMED_PREFIX: &str = "__unnamed_";

/// The parts of a module, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Section {
    Declaration,
    Variable,
    Function,
}

pub const SECTIONS: [Section; 3] = [Section::Declaration, Section::Variable, Section::Function];

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub section: Section,
    pub name: String,
    pub text: String,
    /// The names of the other items that it mentions.
    pub uses: Vec<String>,
}

pub struct Module {
    pub header: String,
    /// The blank lines at the end.
    pub trailer: String,
    pub items: Vec<Item>,
}

impl Item {
    /// For a function, the text before its body.
    pub fn head(&self) -> &str {
        self.text.split_once("\n{\n").map_or(&self.text, |(head, _)| head)
    }

    pub fn is_kernel(&self) -> bool {
        self.section == Section::Function && self.head().contains(".entry ")
    }

    pub fn is_unnamed(&self) -> bool {
        self.name.starts_with(UNNAMED)
    }

    /// What [`unnamed`] was given for its name.
    pub fn label(&self) -> &str {
        self.name.trim_matches(UNNAMED)
    }

    /// The same item, with other names for the unnamed constants that it is or mentions.
    pub fn relabelled(&self, labels: &HashMap<&str, String>) -> Item {
        let relabel = |text: &String| {
            let part =
                |(at, part): (usize, &str)| labels.get(part).filter(|_| at % 2 == 1).map_or(part.to_owned(), unnamed);
            text.split(UNNAMED).enumerate().map(part).collect::<String>()
        };
        Item {
            section: self.section,
            name: relabel(&self.name),
            text: relabel(&self.text),
            uses: self.uses.iter().map(relabel).collect(),
        }
    }

    /// Whether it is a kernel with limits on its threads or registers.
    pub fn has_bounds(&self) -> bool {
        [".maxntid", ".reqntid", ".minnctapersm", ".maxnreg"].iter().any(|bound| self.head().contains(bound))
    }

    /// The bytes that a variable starts with, without the zeros at their end.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        let list = self.text.split_once(" = {").map_or("", |(_, rest)| rest.trim_end_matches(['}', ';', '\n']));
        let mut bytes: Vec<u8> =
            list.split_terminator(", ").map(|number| number.parse().ok()).collect::<Option<_>>()?;
        bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
        Some(bytes)
    }
}

/// The name of an unnamed constant, until the module is written.
pub fn unnamed(label: impl std::fmt::Display) -> String {
    format!("{UNNAMED}{label}{UNNAMED}")
}

impl Module {
    /// Refuses a module that [`write`] and [`line_tables::attach`] would not give back byte for byte.
    pub fn parse(text: &str) -> Result<Module, Whole> {
        let cut_whole = |text: Cow<str>| {
            Module::cut(&text)
                .filter(|module| write(&module.header, &Vec::from_iter(&module.items), &module.trailer) == text)
        };
        line_tables::detach(text).and_then(cut_whole).ok_or_else(|| "its PTX has a form that is not known".to_owned())
    }

    /// The positions of the items with each name.
    pub fn by_name(&self) -> HashMap<&str, Vec<usize>> {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        self.items.iter().enumerate().for_each(|(at, item)| by_name.entry(&item.name).or_default().push(at));
        by_name
    }

    /// The positions of all that the item at `root` needs, in rising order.
    pub fn needs(&self, by_name: &HashMap<&str, Vec<usize>>, root: usize) -> Vec<usize> {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(user) = pending.pop() {
            if !needed.insert(user) {
                continue;
            }
            for found in self.items[user].uses.iter().filter_map(|name| by_name.get(name.as_str())) {
                // A function is declared only for users that come before it, and every kernel is there anyway.
                let is_ahead = found.iter().all(|at| self.items[*at].section != Section::Function || *at > user);
                let is_wanted = |at: &&usize| {
                    !self.items[**at].is_kernel() && (is_ahead || self.items[**at].section != Section::Declaration)
                };
                pending.extend(found.iter().filter(is_wanted));
            }
        }
        Vec::from_iter(needed)
    }

    fn cut(text: &str) -> Option<Module> {
        let start = text.find(".address_size 64\n\n")? + ".address_size 64\n\n".len();
        let (mut items, mut at, mut comment) = (Vec::new(), start, "");
        let end = text.trim_end_matches('\n').len() + 1;
        while at < end.min(text.len()) {
            let line = &text[at..at + text[at..].find('\n')? + 1];
            let (section, length) = match line.as_bytes() {
                [b'\t', b'/', b'/', ..] if comment.is_empty() => {
                    (comment, at) = (line, at + line.len());
                    continue;
                }
                [b'\n'] => {
                    at += 1;
                    continue;
                }
                [b'/', b'/', ..] if line.ends_with(" has been demoted\n") => (Section::Variable, line.len()),
                [b'.', .., b';', b'\n'] => (Section::Variable, line.len()),
                [b'.', ..] => function_length(&text[at..])?,
                _ => return None,
            };
            let before = if section == Section::Function { std::mem::take(&mut comment) } else { "" };
            items.push(Item {
                section,
                name: name_in(line)?.to_owned(),
                text: [before, &text[at..at + length]].concat(),
                uses: Vec::new(),
            });
            at += length;
        }

        let (mut numbering, mut names) = (Numbering::default(), Vec::<String>::new());
        for item in &items {
            if numbering.add(hash(&item.name)) == names.len() {
                names.push(item.name.strip_prefix(UNNAMED_PREFIX).map_or(item.name.clone(), unnamed));
            }
        }
        let mut place = 0;
        for item in &mut items {
            item.name = names[numbering.get(hash(&item.name))?].clone();
            generalise(item, place, &numbering, &names)?;
            place += usize::from(item.section == Section::Function);
        }
        Some(Module { header: text[..start].to_owned(), trailer: text.get(at.max(start)..)?.to_owned(), items })
    }
}

/// A declaration ends in a line with a semicolon, and a definition in one with a brace that is not inline assembly.
fn function_length(text: &str) -> Option<(Section, usize)> {
    let (bytes, length, mut at, mut in_asm, mut in_body) = (text.as_bytes(), text.len(), 0, false, false);
    while at < length {
        let start = at;
        while at < length && bytes[at] != b'\n' {
            at += 1;
        }
        at += 1;
        match bytes.get(start..at)? {
            [b'\t', b'/', b'/', b' ', b'b' | b'e', ..] if text[start..at].ends_with(" inline asm\n") => {
                in_asm = bytes[start + 4] == b'b'
            }
            [b'{', b'\n'] => in_body = true,
            [b'}', b'\n'] if !in_asm => return Some((Section::Function, at)),
            [.., b';', b'\n'] if !in_body && bytes[start] != b'\t' => return Some((Section::Declaration, at)),
            _ => {}
        }
    }
    None
}

/// The name that an item's first line declares: the first word that is no directive, number or return value.
fn name_in(line: &str) -> Option<&str> {
    let line = line.split(" = ").next()?;
    let words = line.split([' ', '\t', '[', ';', '\n']).map(|word| word.trim_end_matches(['(', ')']));
    words.into_iter().find(|word| {
        word.bytes().next().is_some_and(|first| IS_WORD[first as usize] && !first.is_ascii_digit())
            && *word != "func_retval0"
    })
}

/// Replaces the numbers that depend on the rest of the module, and finds the items that this one mentions.
fn generalise(item: &mut Item, place: usize, numbering: &Numbering, names: &[String]) -> Option<()> {
    let (text, is_word) = (item.text.as_str(), &IS_WORD);
    let (label, depot) = (format!("$L__BB{place}_"), format!("__local_depot{place}"));
    let (bytes, length, mut general, mut copied, mut at) =
        (text.as_bytes(), text.len(), String::with_capacity(text.len()), 0, 0);
    let (mut first_call, mut is_used) = (None, vec![false; names.len()]);
    while at < length {
        if !is_word[bytes[at] as usize] {
            if bytes[at] <= UNNAMED as u8 {
                return None;
            }
            at += 1;
            continue;
        }
        let (start, (end, hash)) = (at, word(bytes, at));
        at = end;
        // A register, a directive or a part of an instruction.
        if (start > 0 && matches!(bytes[start - 1], b'%' | b'.'))
            || bytes[start].is_ascii_digit()
            || (end < length && bytes[end] == b'.')
        {
            continue;
        }
        let name = &text[start..end];
        let mut call = |number: &str| {
            let number: usize = number.parse().ok()?;
            Some(format!("{CALL}{}{CALL}", number as isize - *first_call.get_or_insert(number) as isize))
        };
        let replacement = match bytes[start] {
            b'$' if name.starts_with(&label) => format!("$L__BB{PLACE}{}", &name[label.len() - 1..]),
            b'_' if name == depot => format!("__local_depot{PLACE}"),
            b'p' if name.starts_with("prototype_") && numbering.get(hash).is_none() => {
                format!("prototype_{}", call(&name["prototype_".len()..])?)
            }
            b'c' if name == "callseq" && text[..start].ends_with("// ") => {
                at = word(bytes, end + 1).0;
                format!("callseq {}", call(text.get(end + 1..at)?)?)
            }
            _ => {
                let Some(used) = numbering.get(hash) else { continue };
                if !std::mem::replace(&mut is_used[used], true) && names[used] != item.name {
                    item.uses.push(names[used].clone());
                }
                if !names[used].starts_with(UNNAMED) {
                    continue;
                }
                names[used].clone()
            }
        };
        general.push_str(&text[copied..start]);
        general.push_str(&replacement);
        copied = at;
    }
    general.push_str(&text[copied..]);
    item.text = general;
    Some(())
}

/// The module with these items, which are in their final order.
pub fn write(header: &str, items: &[&Item], trailer: &str) -> String {
    let unnamed: HashMap<&str, usize> =
        items.iter().filter(|item| item.is_unnamed()).map(|item| item.label()).zip(0..).collect();
    let of = |section| items.iter().filter(move |item| item.section == section);
    // The comment before the first function is written before all else.
    let first = of(Section::Function).next().map_or("", |item| &item.text);
    let comment = first.split_inclusive('\n').next().filter(|line| line.starts_with("\t//")).unwrap_or_default();
    let mut text = [header, comment].concat();
    let mut append = |general: &str, place: usize, calls: &mut isize| {
        // Calls are numbered as they are generated, which need not be their order in the text.
        let numbers = || general.split(CALL).skip(1).step_by(2).filter_map(|number| number.parse::<isize>().ok());
        let offset = *calls - numbers().min().unwrap_or(0);
        *calls = numbers().max().map_or(*calls, |last| offset + last + 1);
        let place = place.to_string();
        for (index, piece) in general.split(CALL).enumerate() {
            if index % 2 == 1 {
                text += &(offset + piece.parse::<isize>().unwrap_or(0)).to_string();
                continue;
            }
            for (index, piece) in piece.split(UNNAMED).enumerate() {
                match unnamed.get(piece).filter(|_| index % 2 == 1) {
                    Some(number) => text += &format!("{UNNAMED_PREFIX}{}", number + 1),
                    None => piece
                        .split(PLACE)
                        .enumerate()
                        .for_each(|(index, part)| text.extend([if index > 0 { &place } else { "" }, part])),
                }
            }
        }
    };
    let mut calls = 0;
    of(Section::Declaration).chain(of(Section::Variable)).for_each(|item| append(&item.text, 0, &mut calls));
    append("\n", 0, &mut calls);
    for (place, item) in of(Section::Function).enumerate() {
        append(&item.text[if place == 0 { comment.len() } else { 0 }..], place, &mut calls);
    }
    text + trailer
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A module of some of four kernels, numbered as `cicc` numbers them.
    fn module(kernels: &[usize]) -> String {
        let mut text = format!(
            "//\n.version 9.0\n.address_size 64\n\n\t// .globl\tk{}\n.extern .func f\n(\n\t.param .b64 f_param_0\n)\n;\n",
            kernels[0]
        );
        for (place, kernel) in kernels.iter().enumerate() {
            text += &format!(".global .align 1 .b8 __unnamed_{}[2] = {{{}}};\n", place + 1, 65 + kernel);
        }
        for (place, kernel) in kernels.iter().enumerate() {
            text += &if place == 0 { "\n".to_owned() } else { format!("\t// .globl\tk{kernel}\n") };
            text += &format!(
                ".visible .entry k{kernel}(\n)\n.maxntid 1, 1, 1\n{{\n\t.local .b8 \t__local_depot{place}[8];\n$L__BB{place}_1:\n\tmov.u64 \t%rd1, __unnamed_{};\n\
                 \t// begin inline asm\n{{\n}}\n\t// end inline asm\n\t{{ // callseq {place}, 0\n\tcall f, prototype_{place};\n\t}} // callseq {place}\n}}\n",
                place + 1
            );
        }
        text + "\n"
    }

    #[test]
    fn items_of_one_module_make_any_other() {
        let (mut random, all) = (fastrand::Rng::with_seed(1), Module::parse(&module(&[0, 1, 2, 3])).unwrap());
        assert_eq!(
            (all.items[1].bytes(), &all.items[5].uses),
            (Some(vec![65]), &vec![all.items[1].name.clone(), "f".into()])
        );
        for _ in 0..100 {
            let mut kernels = vec![0, 1, 2, 3];
            random.shuffle(&mut kernels);
            kernels.truncate(random.usize(1..5));
            let chosen = [1, 5].iter().flat_map(|first| kernels.iter().map(move |kernel| first + kernel));
            let items: Vec<&Item> = [0].into_iter().chain(chosen).map(|at| &all.items[at]).collect();
            assert_eq!(write(&all.header, &items, &all.trailer), module(&kernels));
        }
    }

    #[test]
    fn damaged_text_is_refused_or_comes_back_whole() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let mut text = module(&[0, 1]);
            let (at, length) = (random.usize(..text.len() - 9), random.usize(..9));
            text.replace_range(
                at..at + length,
                &crate::noise(&mut random, &["", "\n", "}", ";", ".", "é", "\u{1}", "7", "\t//"]),
            );
            if let Ok(module) = Module::parse(&text) {
                assert_eq!(write(&module.header, &module.items.iter().collect::<Vec<_>>(), &module.trailer), text);
            }
        }
    }
}
