//! Identifiers, scanned and numbered quickly. Build scripts run unoptimised, where the standard maps are slow.

/// Whether a byte can be part of a name or a number, in C or in PTX.
pub const IS_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = (byte as u8).is_ascii_alphanumeric() || byte as u8 == b'_' || byte as u8 == b'$' || byte > 127;
        byte += 1;
    }
    table
};

/// The end of the word that starts at `at`, and its hash. The scanners take equal hashes for one name, which can only
/// make them find more.
pub fn word(text: &[u8], mut at: usize) -> (usize, u64) {
    let (mut hash, length, is_word) = (0xcbf2_9ce4_8422_2325_u64, text.len(), &IS_WORD);
    while at < length && is_word[text[at] as usize] {
        hash = (hash ^ text[at] as u64).wrapping_mul(0x0100_0000_01b3);
        at += 1;
    }
    (at, hash)
}

pub fn hash(name: &str) -> u64 {
    word(name.as_bytes(), 0).1
}

/// The position after the string or character literal that starts at `at`.
pub fn literal_end(text: &[u8], at: usize) -> usize {
    let (quote, length, mut at) = (text[at], text.len(), at + 1);
    while at < length && text[at] != quote && text[at] != b'\n' {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    length.min(at + 1)
}

/// Numbers hashes from zero, in the order in which they are first seen.
pub struct Numbering {
    /// A hash and its number plus one, at or after the position that the hash gives. The length is a power of two.
    slots: Box<[(u64, usize)]>,
    count: usize,
}

impl Default for Numbering {
    fn default() -> Self {
        Numbering { slots: vec![(0, 0); 1024].into(), count: 0 }
    }
}

impl Numbering {
    fn position(&self, hash: u64) -> usize {
        let (slots, mask) = (&*self.slots, self.slots.len() - 1);
        let mut at = (hash ^ hash >> 32) as usize & mask;
        while slots[at].1 != 0 && slots[at].0 != hash {
            at = (at + 1) & mask;
        }
        at
    }

    pub fn get(&self, hash: u64) -> Option<usize> {
        self.slots[self.position(hash)].1.checked_sub(1)
    }

    pub fn add(&mut self, hash: u64) -> usize {
        let at = self.position(hash);
        if self.slots[at].1 != 0 {
            return self.slots[at].1 - 1;
        }
        self.count += 1;
        self.slots[at] = (hash, self.count);
        if self.count * 2 > self.slots.len() {
            let larger = vec![(0, 0); self.slots.len() * 4].into();
            for slot in std::mem::replace(&mut self.slots, larger).iter().filter(|slot| slot.1 != 0) {
                self.slots[self.position(slot.0)] = *slot;
            }
        }
        self.count - 1
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_those_of_a_standard_map() {
        let (mut random, mut ours, mut standard) =
            (fastrand::Rng::with_seed(1), super::Numbering::default(), std::collections::HashMap::new());
        for _ in 0..20_000 {
            let (hash, next) = (random.u64(..5000) << random.u32(..50), standard.len());
            assert_eq!(ours.get(hash), standard.get(&hash).copied());
            assert_eq!(ours.add(hash), *standard.entry(hash).or_insert(next));
        }
    }
}
