//! Reads the C to which `cicc` lowers device code, with its templates instantiated and its constants folded.
//!
//! The format is not documented, so little is assumed: the file is cut into top-level items, and any name in an item
//! counts as a use of all items that may declare that name. An item that seems to declare nothing counts for all kernels.

use super::arguments::{Call, Flow, Value};
use super::guard;
use super::names::{IS_WORD, Numbering, hash, literal_end, word};
use engine::Digest;
use std::collections::HashMap;
use std::io::BufRead;

/// Words that cannot be the name that a declaration declares. One that is missing only makes more items count.
const KEYWORDS: &str = "void char short int long float double signed unsigned const volatile static extern typedef struct \
    union enum __restrict__ __int128 __int128_t __uint128_t _Complex ___device__ __device__ __global__ __shared__ __constant__ \
    __managed__ __var_used__ __device_builtin__ __no_sc__ __inline__ __forceinline__ __attribute__ __launch_bounds__ __asm__ __asm";
/// The front end puts it before each member function.
const ALIGNMENT: &[u8] = b"__asm__(\".align 2\");\n";

const TYPICAL_UNROLLING: u64 = 3;

/// All that is known of one identifier.
#[derive(Default)]
pub struct Name {
    /// The items that may declare it.
    pub items: Vec<usize>,
    /// The item that is its body, if it is a function.
    pub body: Option<usize>,
    /// For a kernel with a guard, its id.
    pub guard_id: Option<u64>,
    pub is_kernel: bool,
    pub is_always_inlined: bool,
    pub is_never_inlined: bool,
    /// It is a variable that the compiler may rearrange for the kernels that use it.
    pub is_private_state: bool,
    pub is_extern: bool,
    /// It is a variable of the source, outside any function's frame.
    pub is_variable: bool,
    /// Its first use in a body or an initialiser, counted together with the literals.
    pub first_use: Option<usize>,
    /// Its text, if it is an array of the compiler's own, such as `__PRETTY_FUNCTION__`.
    pub string: Option<Vec<u8>>,
    is_keyword: bool,
    is_type: bool,
    is_enumerator: bool,
    is_function: bool,
    /// The last item that named it plus one, and its place among that item's uses.
    last_use: (usize, usize),
}

/// There can be 100,000 of them, so its lists have no room to spare.
pub struct Item {
    /// Of its text, without positions and with the compiler's own names numbered from zero.
    pub digest: Digest,
    /// The names in it, in order, each with its count.
    pub uses: Box<[(usize, u64)]>,
    /// Like those counts, this takes what is in an unrolled loop several times.
    pub words: u64,
    /// Its calls of functions, but for the compiler's intrinsics.
    pub calls: Box<[Call]>,
}

#[derive(Default)]
pub struct Lowered {
    pub names: Vec<Name>,
    pub items: Vec<Item>,
    /// The items that count for every kernel.
    pub general: Vec<usize>,
    /// For the bytes of each string literal, its first use.
    pub literals: HashMap<Vec<u8>, usize>,
    numbering: Numbering,
    uses: usize,
    flow: Flow,
}

/// The item that is being read.
#[derive(Default)]
struct Reader {
    text: Vec<u8>,
    uses: Vec<(usize, u64)>,
    words: u64,
    /// The depth of braces at each unrolled loop that is open.
    unrolled: Vec<usize>,
    /// How many more times than once a word counts here.
    repeats: u64,
    /// The compiler's numbered names in it.
    numbered: Vec<u64>,
    /// The names that it may declare, each with whether it follows `struct`, `union` or `enum`.
    candidates: Vec<(usize, bool)>,
    /// The text before its body or initialiser.
    head: Option<String>,
    braces: usize,
    /// The depth within a list of parameters or arguments in the head.
    parentheses: usize,
    /// The position in that list.
    parameter: usize,
    previous: u8,
    follows_tag_keyword: bool,
    is_function: bool,
    is_enum: bool,
    in_asm: bool,
    guard_id: Option<u64>,
    string: Option<Vec<u8>>,
    /// The pragmas so far between items, which may change all that follows.
    pragmas: Digest,
}

impl Reader {
    fn directive(&mut self, line: &[u8]) {
        self.text.extend_from_slice(line);
        if line.starts_with(b"#pragma unroll") && !line.ends_with(b" 1\n") {
            self.unrolled.push(self.braces);
            self.count_repeats();
        }
    }

    fn count_repeats(&mut self) {
        self.repeats = TYPICAL_UNROLLING.pow(self.unrolled.len().min(6) as u32) - 1;
    }
}

impl Lowered {
    pub fn read(source: &mut dyn BufRead) -> std::io::Result<Lowered> {
        let (mut lowered, mut reader, mut line) = (Lowered::default(), Reader::default(), Vec::new());
        for keyword in KEYWORDS.split(' ') {
            let name = lowered.add(hash(keyword));
            lowered.names[name].is_keyword = true;
        }
        while source.read_until(b'\n', &mut line)? > 0 {
            if let [.., b'\r', b'\n'] = line[..] {
                line.swap_remove(line.len() - 2);
            }
            match &line[..] {
                [b'#', b' ', b'0'..=b'9', ..] | [b'#', b'l', b'i', b'n', b'e', ..] | [b'\n'] => {}
                ALIGNMENT if reader.text.is_empty() => {}
                [b'#', ..] if !reader.text.is_empty() => reader.directive(&line),
                [b'#', b'p', ..] => reader.pragmas = Digest::of([&reader.pragmas.to_bytes()[..], &line].concat()),
                // Conditions around the declarations of built-ins, and the toolkit's own headers.
                [b'#', ..] => {}
                [b' ', b'l', b'o', b'n', b'g', ..] if is_guard(&line) => skip_guard(&mut reader, source)?,
                _ => lowered.line(&mut reader, &line),
            }
            line.clear();
        }
        lowered.flow = Flow::default();
        if reader.text.iter().all(u8::is_ascii_whitespace) { Ok(lowered) } else { Err(not_understood()) }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.numbering.get(hash(name)).filter(|name| !self.names[*name].items.is_empty())
    }

    /// Stands for the order of the string literals, which decides their names in PTX.
    pub fn literal_order(&self) -> Digest {
        let mut order = vec![None; self.uses];
        self.literals.iter().for_each(|(text, at)| order[*at] = Some(text));
        Digest::of(order.into_iter().flatten().flat_map(|text| Digest::of(text).to_bytes()).collect::<Vec<u8>>())
    }

    /// Stands for the order in which functions of the toolkit are declared and first used.
    pub fn library_order(&self) -> Digest {
        let (mut declared, mut used) = (Vec::new(), vec![None; self.uses]);
        for name in self.names.iter().filter(|name| name.is_extern && name.body.is_none()) {
            if let (Some(at), Some(item)) = (name.first_use, name.items.first()) {
                declared.extend(self.items[*item].digest.to_bytes());
                used[at] = Some(self.items[*item].digest);
            }
        }
        declared.extend(used.into_iter().flatten().flat_map(Digest::to_bytes));
        Digest::of(declared)
    }

    fn add(&mut self, hash: u64) -> usize {
        let name = self.numbering.add(hash);
        if name == self.names.len() {
            self.names.push(Name::default());
        }
        name
    }

    fn line(&mut self, reader: &mut Reader, line: &[u8]) {
        let (mut at, mut copied, length, is_word) = (0, 0, line.len(), &IS_WORD);
        while at < length {
            let (byte, start) = (line[at], at);
            at += 1;
            if reader.is_function && byte > b' ' && !is_word[byte as usize] {
                self.flow.punctuation(byte);
            }
            match byte {
                b' ' | b'\n' => continue,
                _ if is_word[byte as usize] => {
                    let (end, hash) = word(line, start);
                    if byte == b'_'
                        && let Some(plain) = without_position(&line[start..end], hash, &mut reader.numbered)
                    {
                        reader.text.extend_from_slice(&line[copied..start]);
                        reader.text.extend_from_slice(&plain);
                        copied = end;
                    }
                    self.word(reader, line, start, end, hash);
                    at = end;
                }
                b'"' => {
                    at = literal_end(line, start);
                    let mut bytes = unescaped(&line[start..at]);
                    // A long literal is written in parts.
                    while line[at..].starts_with(b" \"") {
                        let part = at + 1;
                        at = literal_end(line, part);
                        bytes.extend(unescaped(&line[part..at]));
                    }
                    bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
                    self.string(reader, bytes);
                }
                b'\'' => at = literal_end(line, start),
                // A declarator in brackets starts with a star. Any other bracket holds no declared name.
                b'(' if reader.head.is_none() && (reader.parentheses > 0 || line.get(at) != Some(&b'*')) => {
                    reader.parameter *= usize::from(reader.parentheses > 0);
                    reader.parentheses += 1
                }
                b',' if reader.parentheses == 1 => reader.parameter += 1,
                b')' if reader.parentheses > 0 => reader.parentheses -= 1,
                b'{' | b'}' | b'=' | b';' => {
                    if reader.head.is_none() && reader.parentheses == 0 {
                        let head = String::from_utf8_lossy(&[&reader.text, &line[copied..start]].concat()).into_owned();
                        reader.is_function =
                            byte == b'{' && (head.contains("___device__") || head.contains("__global__"));
                        self.flow.start_body();
                        reader.is_enum = byte == b'{' && !reader.is_function && head.contains("enum");
                        reader.head = Some(head + if byte == b'{' { "{" } else { "" });
                    }
                    reader.braces =
                        (reader.braces + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
                    if byte == b'}' && reader.unrolled.last() >= Some(&reader.braces) {
                        reader.unrolled.retain(|depth| *depth < reader.braces);
                        reader.count_repeats();
                    }
                    reader.in_asm &= byte != b';';
                    if reader.braces == 0
                        && reader.head.is_some()
                        && (byte == b';' || (byte == b'}' && reader.is_function))
                    {
                        reader.text.extend_from_slice(&line[copied..at]);
                        self.finish(reader);
                        copied = at;
                    }
                }
                _ => {}
            }
            reader.previous = if byte == b'>' && reader.previous == b'-' { b'.' } else { byte };
        }
        if !reader.text.is_empty() || !line[copied..].trim_ascii().is_empty() {
            reader.text.extend_from_slice(&line[copied..]);
        }
    }

    fn word(&mut self, reader: &mut Reader, line: &[u8], start: usize, end: usize, hash: u64) {
        reader.words += 1 + reader.repeats;
        let before = if start > 0 { line[start - 1] } else { b' ' };
        // A number, or a member. After `--`, a `>` is no arrow, but then a space follows it.
        if line[start].is_ascii_digit() || (reader.previous == b'.' && before != b' ') {
            return self.flow.add(Value::constant(hash));
        }
        let index = self.add(hash);
        if self.names[index].is_keyword {
            let text = &line[start..end];
            reader.follows_tag_keyword = matches!(text, b"struct" | b"union" | b"enum");
            reader.in_asm |= matches!(text, b"__asm" | b"__asm__");
            return;
        }
        let is_tag = std::mem::take(&mut reader.follows_tag_keyword);
        let name = &self.names[index];
        if reader.head.is_none() && reader.parentheses == 1 {
            self.flow.in_parameter(reader.parameter, index);
        } else if name.is_enumerator || name.is_variable {
            self.flow.add(Value::constant(hash));
        } else if reader.is_function && !is_tag && !name.is_type {
            self.flow.name(index, name.is_function, before, &line[end..]);
        }
        if (reader.head.is_none() && reader.parentheses == 0) || reader.is_enum {
            reader.candidates.push((index, is_tag));
        } else if reader.head.is_some() && self.names[index].first_use.is_none() {
            self.names[index].first_use = Some(self.uses);
            self.uses += 1;
        }
        self.count_use(reader, index);
    }

    fn count_use(&mut self, reader: &mut Reader, index: usize) {
        let (item, name) = (self.items.len() + 1, &mut self.names[index]);
        if name.last_use.0 != item {
            name.last_use = (item, reader.uses.len());
            reader.uses.push((index, 0));
        }
        reader.uses[name.last_use.1].1 += 1 + reader.repeats;
    }

    fn string(&mut self, reader: &mut Reader, bytes: Vec<u8>) {
        if reader.in_asm {
            // Assembly can name a function or a variable.
            for name in bytes.split(|byte| !IS_WORD[*byte as usize]).filter(|name| !name.is_empty()) {
                let index = self.add(word(name, 0).1);
                self.count_use(reader, index);
            }
        } else if reader.previous == b'=' && reader.braces == 0 {
            reader.string = Some(bytes);
        } else if reader.head.is_some() && !self.literals.contains_key(&bytes) {
            self.literals.insert(bytes, self.uses);
            self.uses += 1;
        }
    }

    fn finish(&mut self, reader: &mut Reader) {
        let mut item = std::mem::take(reader);
        reader.pragmas = item.pragmas;
        let (index, head) = (self.items.len(), item.head.unwrap_or_default());
        let has = |keyword: &str| head.matches(keyword).next().is_some();
        let is_typedef = has("typedef ");
        let defines_tag =
            !item.is_function && (head.ends_with('{') || item.candidates.iter().all(|(_, is_tag)| *is_tag));
        item.candidates
            .retain(|(name, is_tag)| if *is_tag { defines_tag } else { defines_tag || !self.names[*name].is_type });
        // After the braces of a type, the same item may declare more than its head shows.
        if item.candidates.is_empty()
            || (defines_tag && is_typedef)
            || (defines_tag && head.ends_with('{') && !ends_a_type(&item.text))
        {
            self.general.push(index);
        }
        for (candidate, _) in &item.candidates {
            let name = &mut self.names[*candidate];
            name.items.push(index);
            name.is_type |= is_typedef;
            name.is_enumerator |= item.is_enum;
            if is_typedef || defines_tag {
                continue;
            }
            name.body = name.body.or(item.is_function.then_some(index));
            name.guard_id = name.guard_id.or(item.guard_id);
            name.is_kernel |= has("__global__");
            name.is_extern |= has("extern ");
            name.is_always_inlined |= has("__forceinline__") || has("always_inline");
            name.is_never_inlined |= has("noinline");
            let is_variable = !has("___device__") && !has("__global__");
            let is_local_static = has(" _ZZ") || has("*_ZZ");
            name.is_variable |= is_variable && !has("__device_builtin__") && item.numbered.is_empty();
            name.is_function |= has("___device__") && !has(" __nvvm_") && !has(" __builtin_");
            name.is_private_state |= is_variable
                && !has("extern ")
                && (has("__shared__") || (is_local_static && (has("*") || !has(" const "))));
            name.string = item.string.take().filter(|_| !item.numbered.is_empty());
        }
        item.text.extend(item.pragmas.to_bytes());
        let digest = Digest::of(item.text.trim_ascii_start());
        self.items.push(Item { digest, uses: item.uses[..].into(), words: item.words, calls: self.flow.end_body() });
    }
}

fn not_understood() -> std::io::Error {
    std::io::ErrorKind::InvalidData.into()
}

/// Whether only attributes follow the last brace.
fn ends_a_type(text: &[u8]) -> bool {
    let rest = text.rsplit(|byte| *byte == b'}').next().unwrap_or_default().trim_ascii();
    rest == b";" || (rest.starts_with(b"__attribute__((") && rest.ends_with(b"));"))
}

fn is_guard(line: &[u8]) -> bool {
    line.strip_suffix(b";\n").is_some_and(|line| line.ends_with(guard::VARIABLE.as_bytes()))
}

/// Leaves out a guard, whose opening has been read, so that the item is the same as in a plain run.
fn skip_guard(reader: &mut Reader, source: &mut dyn BufRead) -> std::io::Result<()> {
    const OPENING: &[u8] = b"{\n";
    let mut text = String::new();
    while !text.ends_with("}}") {
        let mut line = String::new();
        if source.read_line(&mut line)? == 0 {
            return Err(not_understood());
        }
        text += if line.starts_with('#') { "" } else { line.trim() };
    }
    let id = text.split_once(" = ").and_then(|(_, rest)| rest.split_once("LL;")?.0.parse().ok());
    if id.is_none()
        || !text.ends_with(") {return; }}")
        || text.matches(';').count() != 2
        || !reader.text.ends_with(OPENING)
    {
        return Err(not_understood());
    }
    reader.text.truncate(reader.text.len() - OPENING.len());
    (reader.guard_id, reader.braces) = (id, reader.braces.saturating_sub(1));
    Ok(())
}

/// The compiler numbers its temporaries through the whole file, and names locals for their positions.
/// Each gets its place among those of its item.
fn without_position(name: &[u8], hash: u64, numbered: &mut Vec<u64>) -> Option<Vec<u8>> {
    let rest = match name {
        [b'_', b'_', b'A'..=b'Z', b'0'..=b'9', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => &name[..3],
        [b'_', b'_', b'c', b'u', b'd', b'a', b'_', b'l', ..] => {
            name.strip_prefix(b"__cuda_local_var_")?.splitn(3, |byte| *byte == b'_').last()?
        }
        _ => return None,
    };
    let mut place = numbered.len();
    while place > 0 && numbered[place - 1] != hash {
        place -= 1;
    }
    if place == 0 {
        numbered.push(hash);
        place = numbered.len();
    }
    Some([b"\0", &place.to_le_bytes()[..], rest].concat())
}

/// The bytes of a C string literal.
fn unescaped(literal: &[u8]) -> Vec<u8> {
    let text = literal.get(1..literal.len() - 1).unwrap_or_default();
    let (mut bytes, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let escape = text.get(at + 1).filter(|_| text[at] == b'\\');
        let octal = text[at + 1..].iter().take(3).take_while(|digit| escape.is_some() && matches!(digit, b'0'..=b'7'));
        let (count, value) =
            octal.fold((0, 0u8), |(count, value), digit| (count + 1, value.wrapping_mul(8) + (digit - b'0')));
        bytes.push(match escape {
            None => text[at],
            Some(_) if count > 0 => value,
            Some(letter) => b"abtnvfr".iter().position(|known| known == letter).map_or(*letter, |at| at as u8 + 7),
        });
        at += 1 + count.max(usize::from(escape.is_some()));
    }
    bytes
}
