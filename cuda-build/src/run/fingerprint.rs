//! Digests of preprocessed source that see through comments and blank lines.

use crate::digest::Digest;
use std::collections::VecDeque;
use std::sync::Mutex;

/// How much of the system's text is kept, to know it again.
const KNOWN_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Fingerprint {
    /// Changes when the user's code changes or moves.
    pub exact: Digest,
    /// Stays the same when the user's code only moves to other lines or folders.
    pub loose: Digest,
    /// How much of it is the user's code: a guess at the work it will be.
    pub own_bytes: usize,
    pub bytes: usize,
}

impl Fingerprint {
    pub fn opaque(digest: Digest, bytes: usize) -> Self {
        Fingerprint { exact: digest, loose: digest, bytes, ..Fingerprint::default() }
    }
}

/// Remembers the system's text, which files have in common: comparing is quick even when unoptimised.
#[derive(Default)]
pub struct Fingerprints(Mutex<VecDeque<(String, Option<String>)>>);

impl Fingerprints {
    /// `system` holds the folders of headers that nobody edits.
    pub fn of_preprocessed(&self, bytes: &[u8], system: &[String], keeps_lines: bool) -> Fingerprint {
        let opaque = || Fingerprint::opaque(Digest::of(bytes), bytes.len());
        let Ok(text) = std::str::from_utf8(bytes) else { return opaque() };
        let (mut code, mut layout, mut movable) = (String::new(), String::new(), !keeps_lines);
        for (piece, own) in regions(text, system) {
            if own {
                layout.push_str(piece);
            }
            let own_code = || code_of(piece).filter(|code| !has_raw_string(code));
            let found = movable.then(|| if own { own_code() } else { self.summary_of(piece) }).flatten();
            movable = found.is_some();
            code.extend(found);
        }
        if !movable {
            return Fingerprint { own_bytes: layout.len(), ..opaque() };
        }
        let loose = Digest::of(code);
        Fingerprint {
            exact: Digest::of(format!("{loose}{layout}")),
            loose,
            own_bytes: layout.len(),
            bytes: bytes.len(),
        }
    }

    /// As [`code_of`], with a digest in place of the code.
    fn summary_of(&self, piece: &str) -> Option<String> {
        let known = || self.0.lock().expect("no holder of this lock panics");
        if let Some((_, summary)) = known().iter().find(|(text, _)| text == piece) {
            return summary.clone();
        }
        let summary = code_of(piece).map(|code| match code.as_str() {
            "" => code,
            code => format!("{}\n", Digest::of(if has_raw_string(code) { piece } else { code })),
        });
        let mut known = known();
        known.push_back((piece.to_owned(), summary.clone()));
        while known.len() > 1000 || known.iter().map(|(text, _)| text.len()).sum::<usize>() > KNOWN_BYTES {
            known.pop_front();
        }
        summary
    }
}

/// The lines of code alone. Nothing, if a built-in turns their positions into values.
fn code_of(piece: &str) -> Option<String> {
    let mut code = String::with_capacity(piece.len());
    for line in piece.split('\n') {
        let line = line.trim_ascii();
        // Not `marker`, which would also parse each of them.
        if !matches!(line.as_bytes(), [] | [b'#', b' ', b'0'..=b'9', ..] | [b'#', b'l', b'i', b'n', b'e', b' ', ..]) {
            code.push_str(line);
            code.push('\n');
        }
    }
    let is_position =
        |rest: &str| ["LINE", "COLUMN", "FILE", "source_location"].iter().any(|name| rest.starts_with(name));
    (!code.split("__builtin_").skip(1).any(is_position)).then_some(code)
}

/// Blank lines count inside one.
fn has_raw_string(code: &str) -> bool {
    let mut prefixes = code.match_indices('"').filter_map(|(at, _)| code[..at].strip_suffix('R'));
    prefixes.any(|before| {
        matches!(
            before.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next(),
            Some("" | "u8" | "u" | "U" | "L")
        )
    })
}

/// Cuts preprocessed text into the user's parts and the system's, which are most of it.
/// It looks only at the markers, since going through every line is slow when unoptimised.
pub fn regions<'a>(text: &'a str, system: &[String]) -> Vec<(&'a str, bool)> {
    let (mut regions, mut own, mut start, mut current) = (Vec::new(), true, 0, "");
    for (at, _) in text.match_indices('#').filter(|(at, _)| *at == 0 || text.as_bytes()[at - 1] == b'\n') {
        let Some(Some(file)) = marker(&text[at..]).filter(|file| *file != Some(current)) else { continue };
        current = file;
        if own == system.iter().any(|dir| file.starts_with(dir.as_str())) {
            regions.push((&text[start..at], own));
            (own, start) = (!own, at);
        }
    }
    regions.push((&text[start..], own));
    regions
}

/// If `text` starts with a line marker (`# 12 "file" 3`), the file that it names, if any.
pub fn marker(text: &str) -> Option<Option<&str>> {
    let line = text.strip_prefix("# ").or_else(|| text.strip_prefix("#line "))?.split('\n').next()?;
    line.as_bytes().first().filter(|first| first.is_ascii_digit())?;
    Some(line.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"')).map(|(file, _)| file))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn print(own: &str) -> Fingerprint {
        with_system("int s;\n", own, false)
    }

    fn with_system(system: &str, own: &str, keeps_lines: bool) -> Fingerprint {
        let text = format!("# 1 \"/sys/s.h\" 1 3\n{system}# 1 \"a.cu\" 2\n{own}");
        Fingerprints::default().of_preprocessed(text.as_bytes(), &["/sys/".into()], keeps_lines)
    }

    #[test]
    fn a_system_header_counts_by_its_code_unless_lines_are_kept() {
        let reopened = "int a;\n# 1 \"/sys/s.h\" 1 3\n# 2 \"a.cu\" 2\nint b;\n";
        assert_eq!(print("int a;\nint b;\n").loose, with_system("\nint s;\n", reopened, false).loose);
        assert_ne!(print("").loose, with_system("int t;\n", "", false).loose);
        assert_ne!(with_system("int s;\n", "", true).loose, with_system("\nint s;\n", "", true).loose);
    }

    #[test]
    fn moving_code_changes_only_the_exact_digest() {
        let (before, after) = (print("f(\"ERROR\");\nint b;\n"), print("\n\nf(\"ERROR\");\n# 40 \"a.cu\"\n  int b;\n"));
        assert_eq!(before.loose, after.loose);
        assert_ne!(before.exact, after.exact);
    }

    #[test]
    fn whatever_can_reach_the_binary_changes_both() {
        for (before, after) in [
            ("int a;\n", "int b;\n"),
            ("int\na;\n", "inta;\n"),
            ("#pragma unroll 2\n", "#pragma unroll 4\n"),
            ("auto s = R\"(a\nb)\";\n", "auto s = R\"(a\n\nb)\";\n"),
            ("int a = __builtin_LINE();\n", "\nint a = __builtin_LINE();\n"),
        ] {
            assert_ne!(print(before).loose, print(after).loose, "{after}");
        }
    }
}
