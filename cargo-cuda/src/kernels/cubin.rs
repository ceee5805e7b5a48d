//! What a cubin records of its kernels.

use super::fatbin::number;
use anyhow::Result;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use std::collections::HashMap;

/// The mark of a kernel among the symbols.
const ENTRY: u8 = 0x10;
/// Attributes in `.nv.info`, each with a symbol's index and a number.
const FRAME: u8 = 0x11;
const STACK: u8 = 0x12;
const REGISTERS: u8 = 0x2f;
/// The form of an attribute whose length follows.
const SIZED: u8 = 4;
/// From sm_90 on, the size of a kernel's shared memory includes this much that the driver keeps.
const RESERVED_SHARED: u64 = 1024;

pub struct Function {
    pub symbol: String,
    pub index: usize,
    pub registers: u64,
    /// Its own stack frame, and the stack with those of the functions that it calls.
    pub frame: u64,
    pub stack: u64,
    pub shared: u64,
    pub constant: u64,
    pub code: u64,
}

pub fn kernels(cubin: &[u8], arch: u64) -> Result<Vec<Function>> {
    let elf = ElfFile64::<Endianness>::parse(cubin)?;
    let sizes: HashMap<&str, u64> =
        elf.sections().filter_map(|section| Some((section.name().ok()?, section.size()))).collect();
    let size = |name: String| sizes.get(name.as_str()).copied().unwrap_or(0);
    let attributes = attributes(elf.section_by_name(".nv.info").map_or(Ok(&[][..]), |section| section.data())?);
    let reserves = arch >= 90 && elf.kind() == object::ObjectKind::Executable;
    let mut kernels = Vec::new();
    for found in elf.symbols().filter(|symbol| {
        symbol.elf_symbol().st_other.0 & ENTRY != 0
            && symbol.kind() == object::SymbolKind::Text
            && !symbol.is_undefined()
    }) {
        let (symbol, index) = (found.name()?, found.index().0);
        let attribute = |kind: u8| attributes.get(&(kind, index)).copied();
        let frame = attribute(FRAME).unwrap_or(0);
        kernels.push(Function {
            symbol: symbol.to_owned(),
            index,
            registers: attribute(REGISTERS).unwrap_or(0),
            frame,
            // With recursion, it is not known.
            stack: attribute(STACK).filter(|stack| *stack < u32::MAX.into()).unwrap_or(0).max(frame),
            shared: size(format!(".nv.shared.{symbol}")).saturating_sub(if reserves { RESERVED_SHARED } else { 0 }),
            constant: size(format!(".nv.constant0.{symbol}"))
                + size(format!(".nv.constant2.{symbol}"))
                + size(".nv.constant3".into()),
            code: size(format!(".text.{symbol}")),
        });
    }
    Ok(kernels)
}

fn attributes(mut info: &[u8]) -> HashMap<(u8, usize), u64> {
    let mut found = HashMap::new();
    while let [form, kind, low, high, rest @ ..] = info {
        let length = if *form == SIZED { u16::from_le_bytes([*low, *high]).into() } else { 0 };
        let Some((value, after)) = rest.split_at_checked(length) else { break };
        found.extend(number(value, 0, 4).zip(number(value, 4, 4)).map(|(index, value)| ((*kind, index), value as u64)));
        info = after;
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn attributes_are_found_among_others_and_before_a_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (index, value, other) = (random.u8(..), random.u8(..), random.u8(..));
            let info = [3, other, other, other, 4, 0x2f, 8, 0, index, 0, 0, 0, value, 0, 0, 0, 4, 1, other, 9];
            let length = random.usize(..=info.len());
            let expected = (length >= 16).then_some(value.into());
            assert_eq!(super::attributes(&info[..length]).get(&(0x2f, index.into())).copied(), expected);
        }
    }
}
