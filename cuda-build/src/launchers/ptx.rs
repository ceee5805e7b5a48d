//! The declarations and the debug sections of PTX text.

use crate::files;
use std::collections::HashMap;

/// The size and alignment of a parameter or variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub size: u64,
    pub align: u64,
}

/// Each kernel's symbol and parameters.
pub fn kernels(ptx: &str) -> Vec<(&str, Vec<Slot>)> {
    let definitions = ptx.match_indices(".entry ").filter_map(|(at, word)| {
        let line_start = ptx[..at].rsplit('\n').next()?;
        let (symbol, rest) = ptx[at + word.len()..].split_once('(')?;
        let parameters = rest.split_once(')')?.0.split(',').filter_map(|parameter| Some(declaration(parameter)?.1));
        (!line_start.contains("//") && !line_start.contains(".extern")).then(|| (symbol.trim(), parameters.collect()))
    });
    definitions.collect()
}

/// Each `__device__` and `__constant__` variable's symbol and storage.
pub fn variables(ptx: &str) -> Vec<(&str, Slot)> {
    let is_variable = |line: &&str| {
        line.split(' ').take(2).any(|word| word == "global" || word == ".global" || word == "const" || word == ".const")
    };
    let lines =
        ptx.split("\n.").skip(1).filter_map(|rest| rest.split('\n').next()).filter(|line| !line.starts_with("extern"));
    lines.filter(is_variable).filter_map(|line| declaration(line.split(['=', ';']).next()?)).collect()
}

/// Reads `.param .align 8 .b8 name[24]`. An alignment after the type is a pointer's target's.
fn declaration(text: &str) -> Option<(&str, Slot)> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let bits = |word: &str| word.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u64>().ok();
    let (position, bytes) = words.iter().enumerate().find_map(|(i, word)| Some((i, bits(word)? / 8)))?;
    let align = words[..position].windows(2).find(|pair| pair[0] == ".align").and_then(|pair| pair[1].parse().ok());
    let (name, counts) = words.last()?.split_once('[').unwrap_or((words.last()?, ""));
    Some((
        name,
        Slot {
            size: files::numbers(counts).iter().fold(bytes, |size, count| size.saturating_mul(*count)),
            align: align.unwrap_or(bytes),
        },
    ))
}

/// The bytes of `.debug_info`, `.debug_abbrev` and `.debug_str`. Addresses are left as zero.
pub fn debug_sections(ptx: &str) -> HashMap<&'static str, Vec<u8>> {
    let mut labels: HashMap<&str, u64> = HashMap::new();
    let mut sections = HashMap::new();
    // Strings first, because the others refer to their labels.
    for name in [".debug_str", ".debug_abbrev", ".debug_info"] {
        let bodies = ptx
            .split(".section")
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix(name)?.trim_start().strip_prefix('{')?.split('}').next());
        let mut bytes = Vec::new();
        for line in bodies.flat_map(|body| body.split('\n')) {
            let line = line.trim_ascii();
            let Some((width, values)) = line.strip_prefix(".b").and_then(|rest| rest.split_once(' ')) else {
                labels.extend(line.strip_suffix(':').map(|label| (label, bytes.len() as u64)));
                continue;
            };
            let width = width.parse::<usize>().map_or(1, |bits| bits.min(64) / 8);
            for value in values.split(',') {
                let number = value.parse::<u64>().unwrap_or_else(|_| {
                    let term = |term: &str| {
                        term.parse::<i64>().map(|n| n as u64).ok().or_else(|| labels.get(term).copied()).unwrap_or(0)
                    };
                    value.split_whitespace().next().unwrap_or_default().split('+').map(term).fold(0, u64::wrapping_add)
                });
                bytes.extend_from_slice(&number.to_le_bytes()[..width]);
            }
        }
        sections.insert(name, bytes);
    }
    sections
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointers_alignment_is_not_its_targets() {
        let ptx = "\n.visible .const .align 4 .b8 t[12] = {1, 2};\n.visible .entry k(\n.param .u64 .ptr .align 1 a,\n.param .align 32 .b8 b[64]\n)\n{}\n.entry none()\n{}";
        assert_eq!(
            kernels(ptx),
            [("k", vec![Slot { size: 8, align: 8 }, Slot { size: 64, align: 32 }]), ("none", vec![])]
        );
        assert_eq!(variables(ptx), [("t", Slot { size: 12, align: 4 })]);
    }

    #[test]
    fn any_bytes_come_back_from_a_section() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let (a, b, c) = (random.u8(..), random.u8(..), random.u32(..));
            let noise = crate::noise(&mut random, &[".entry ", "(", ")", ".b8", "[", "\n.", "global ", "é", " ", "9"]);
            let ptx = format!("{noise}\n.section .debug_info\n{{\n.b8 {a},{b}\n.b32 {c}\n.b16 somewhere\n}}");
            assert_eq!(debug_sections(&ptx)[".debug_info"], [&[a, b][..], &c.to_le_bytes(), &[0, 0]].concat());
            assert!(kernels(&noise).len() + variables(&noise).len() <= noise.len());
        }
    }
}
