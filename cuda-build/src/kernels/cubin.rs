//! Takes the number of threads out of a cubin, whose note records the options of `ptxas`.

use std::collections::HashMap;

const OPTION: &[u8] = b"-split-compile ";
const NOTE: usize = 7;
const NO_BITS: usize = 8;

/// A field of an ELF header, by its offset and its width.
type Field = (usize, usize);
const SEGMENTS: Field = (0x20, 8);
const SECTIONS: Field = (0x28, 8);
const SEGMENT_COUNT: Field = (0x38, 2);
const SECTION_COUNT: Field = (0x3c, 2);
const KIND: Field = (4, 4);
const OFFSET: Field = (24, 8);
const SIZE: Field = (32, 8);
const ALIGNMENT: Field = (48, 8);
const SEGMENT_OFFSET: Field = (8, 8);
const SEGMENT_SIZES: [Field; 2] = [(32, 8), (40, 8)];
const NOTE_SIZE: Field = (4, 4);

fn get(header: &[u8], (at, width): Field) -> Option<usize> {
    Some(header.get(at..at + width)?.iter().rfold(0, |value, byte| value << 8 | *byte as usize))
}

fn set(header: &mut [u8], (at, width): Field, value: usize) {
    header[at..at + width].copy_from_slice(&(value as u64).to_le_bytes()[..width]);
}

/// The cubin as it would be without the option. Nothing, if its layout is not understood.
pub fn without_thread_count(cubin: &[u8]) -> Option<Vec<u8>> {
    lay_out(cubin, |_| None).filter(|same| same == cubin)?;
    lay_out(cubin, without_option)
}

fn without_option(note: &[u8]) -> Option<Vec<u8>> {
    let mut shorter = note[..note.windows(OPTION.len()).position(|text| text == OPTION)?].to_vec();
    shorter.resize((shorter.len() + 1).next_multiple_of(4), 0);
    let size = get(note, NOTE_SIZE)?.checked_sub(note.len() - shorter.len()).filter(|_| shorter.len() > 8)?;
    set(&mut shorter, NOTE_SIZE, size);
    Some(shorter)
}

/// Writes the sections one after another, as `ptxas` does, with the notes that `rewrite` gives.
fn lay_out(cubin: &[u8], rewrite: fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let table = |start, count, size: usize| cubin.get(get(cubin, start)?..)?.get(..get(cubin, count)? * size);
    let mut sections = table(SECTIONS, SECTION_COUNT, 64)?.to_vec();
    let mut segments = table(SEGMENTS, SEGMENT_COUNT, 56)?.to_vec();
    let (mut out, mut starts, mut ends) = (cubin.get(..64)?.to_vec(), HashMap::new(), HashMap::new());
    let (mut old_end, mut may_move) = (0, false);
    for section in sections.chunks_mut(64).skip(1) {
        let (kind, offset, size) = (get(section, KIND)?, get(section, OFFSET)?, get(section, SIZE)?);
        // Nothing moves before the first note. From sm_90 on, there are gaps between those sections.
        if !may_move && offset > out.len() {
            out.extend_from_slice(cubin.get(out.len()..offset)?);
        }
        may_move |= kind == NOTE;
        // Some sections are a second name for an earlier one.
        if offset >= old_end {
            let content = if kind == NO_BITS { &[] } else { cubin.get(offset..)?.get(..size)? };
            let aligned = out.len().next_multiple_of(get(section, ALIGNMENT)?.clamp(1, 1 << 16));
            out.resize(aligned, 0);
            starts.insert(offset, aligned);
            let rewritten = if kind == NOTE { rewrite(content) } else { None };
            rewritten.iter().for_each(|note| set(section, SIZE, note.len()));
            out.extend_from_slice(rewritten.as_deref().unwrap_or(content));
            old_end = offset + content.len();
            ends.insert(old_end, out.len());
        }
        set(section, OFFSET, *starts.get(&offset)?);
    }
    // CUDA 13.5 does not align the tables for its newest architectures.
    if get(cubin, SECTIONS)?.is_multiple_of(8) {
        out.resize(out.len().next_multiple_of(8), 0);
    }
    let (section_table, segment_table) = (out.len(), out.len() + sections.len());
    set(&mut out, SECTIONS, section_table);
    if !segments.is_empty() {
        set(&mut out, SEGMENTS, segment_table);
        starts.insert(get(cubin, SEGMENTS)?, segment_table);
        ends.insert(cubin.len(), segment_table + segments.len());
    }
    for segment in segments.chunks_mut(56) {
        let (offset, size) = (get(segment, SEGMENT_OFFSET)?, get(segment, SEGMENT_SIZES[0])?);
        let start = *starts.get(&offset)?;
        let length = if size == 0 { 0 } else { ends.get(&offset.checked_add(size)?)?.checked_sub(start)? };
        set(segment, SEGMENT_OFFSET, start);
        for field in SEGMENT_SIZES {
            set(segment, field, get(segment, field)?.checked_add(length)?.checked_sub(size)?);
        }
    }
    Some([out, sections, segments].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A gap, a note with these options, and some code in a segment.
    fn cubin(gap: usize, options: &str, code: usize) -> Vec<u8> {
        let mut note = [&[0; 12], options.as_bytes(), b"\0"].concat();
        let length = note.len().next_multiple_of(4);
        note.resize(length, 0);
        set(&mut note, NOTE_SIZE, length - 12);
        let (mut file, mut tables) = ([vec![0; 64 + gap], note].concat(), vec![0; 3 * 64 + 56]);
        let start = file.len().next_multiple_of(128);
        file.resize(start, 0);
        file.resize(start + code, 0xc0);
        for (at, values) in [(64, [NOTE, 64 + gap, length, 4]), (128, [1, start, code, 128])] {
            let fields = [KIND, OFFSET, SIZE, ALIGNMENT].into_iter().zip(values);
            fields.for_each(|(field, value)| set(&mut tables[at..], field, value));
        }
        set(&mut tables[192..], SEGMENT_OFFSET, start);
        SEGMENT_SIZES.into_iter().for_each(|field| set(&mut tables[192..], field, code));
        let header = [(SECTIONS, start + code), (SEGMENTS, start + code + 192), (SECTION_COUNT, 3), (SEGMENT_COUNT, 1)];
        header.into_iter().for_each(|(field, value)| set(&mut file, field, value));
        [file, tables].concat()
    }

    #[test]
    fn the_option_leaves_no_trace_and_damage_is_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (options, code) = ("-x ".repeat(random.usize(..70)), random.usize(1..300));
            let gap = random.usize(..20) * 4;
            let mut threaded = cubin(gap, &format!("{options}-split-compile {} ", random.u8(2..)), code);
            assert_eq!(without_thread_count(&threaded), Some(cubin(gap, &options, code)));
            let at = random.usize(..threaded.len());
            threaded[at] = random.u8(..);
            without_thread_count(&threaded);
        }
    }
}
