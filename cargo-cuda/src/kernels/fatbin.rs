//! The device code in an image or an object file.

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use std::io::Read;

const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const PTX: usize = 1;
const CUBIN: usize = 2;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;
const SUFFIXES: [(usize, &str); 2] = [(0x10_0000, "a"), (0x20_0000, "f")];
/// No real entry is larger.
const LARGEST: usize = 1 << 31;

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Such as `90a`.
    pub arch: String,
    pub is_ptx: bool,
    pub bytes: Vec<u8>,
}

pub fn entries(file: &[u8]) -> Result<Vec<Entry>> {
    let mut fatbins = if file.starts_with(&MAGIC) {
        file
    } else {
        let object = object::File::parse(file)?;
        let names = [".nv_fatbin", "__nv_relfatbin", ".nv_fatb"];
        names.iter().find_map(|name| object.section_by_name(name)).map_or(Ok(&[][..]), |section| section.data())?
    };
    let mut entries = Vec::new();
    while fatbins.starts_with(&MAGIC) {
        fatbins = read(fatbins, &mut entries).context("its fatbin has a form that is not known")?;
    }
    Ok(entries)
}

pub fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..at + width)?.iter().rfold(0, |value, byte| value << 8 | usize::from(*byte)))
}

/// Reads one fatbin, and gives what follows it.
fn read<'a>(fatbin: &'a [u8], entries: &mut Vec<Entry>) -> Option<&'a [u8]> {
    let (mut rest, after) = fatbin.get(number(fatbin, 6, 2)?.max(16)..)?.split_at_checked(number(fatbin, 8, 8)?)?;
    while !rest.is_empty() {
        let (header, body) = rest.split_at_checked(number(rest, 4, 4)?)?;
        let (kind, flags) = (number(header, 0, 2)?, number(header, 40, 8)?);
        let payload;
        (payload, rest) = body.split_at_checked(number(header, 8, 8)?)?;
        if kind != PTX && kind != CUBIN {
            continue;
        }
        let compressed =
            || Some((payload.get(..number(header, 16, 4)?)?, number(header, 56, 8).filter(|size| *size < LARGEST)?));
        let mut bytes = Vec::new();
        match flags & (LZ4 | ZSTD) {
            0 => bytes.extend(payload),
            LZ4 => bytes = compressed().and_then(|(packed, size)| lz4_flex::block::decompress(packed, size).ok())?,
            _ => _ = ruzstd::decoding::StreamingDecoder::new(compressed()?.0).ok()?.read_to_end(&mut bytes).ok()?,
        }
        let suffix = SUFFIXES.iter().find(|(flag, _)| flags & flag != 0).map_or("", |(_, suffix)| suffix);
        entries.push(Entry { arch: format!("{}{suffix}", number(header, 28, 4)?), is_ptx: kind == PTX, bytes });
    }
    Some(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entries_are_read_back_and_damage_is_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (mut body, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(..4) {
                let (is_ptx, arch, bytes) = (random.bool(), random.u8(50..), vec![random.u8(..); random.usize(..40)]);
                let mut header = [0; 64];
                [header[0], header[4], header[8], header[28], header[42]] =
                    [2 - u8::from(is_ptx), 64, bytes.len() as u8, arch, 0x10];
                body.extend(header.iter().chain(&bytes));
                expected.push(Entry { arch: format!("{arch}a"), is_ptx, bytes });
            }
            let mut file = [&MAGIC[..], &[1, 0, 16, 0], &(body.len() as u64).to_le_bytes(), &body].concat();
            assert_eq!(entries(&file).unwrap(), expected);
            let at = random.usize(..file.len());
            file[at] = random.u8(..);
            let _ = entries(&file);
        }
    }
}
