//! Digests of preprocessed source that see through comments and blank lines.

use crate::digest::Digest;

#[derive(Clone, Debug, Default)]
pub struct Fingerprint {
    /// Changes with any byte.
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

    /// `system` holds the folders of headers that nobody edits; their text is taken as it is.
    pub fn of_preprocessed(bytes: &[u8], system: &[String]) -> Self {
        let Ok(text) = std::str::from_utf8(bytes) else { return Fingerprint::opaque(Digest::of(bytes), bytes.len()) };
        let mut print = Fingerprint { bytes: bytes.len(), ..Fingerprint::default() };
        let (mut code, mut layout) = (String::with_capacity(text.len()), String::new());
        for (piece, own) in regions(text, system) {
            if own {
                layout.push_str(piece);
                piece
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty() && marker(line).is_none())
                    .for_each(|line| code.extend([line, "\n"]));
            } else {
                code.push_str(piece);
            }
        }

        print.own_bytes = layout.len();
        print.loose = Digest::of(&code);
        print.exact = Digest::of(format!("{}{layout}", print.loose));
        // Blank lines count inside a raw string, and these built-ins turn positions into values.
        let positions =
            |rest: &str| ["LINE", "COLUMN", "FILE", "source_location"].iter().any(|name| rest.starts_with(name));
        let starts_raw_string = |(at, _): (usize, &str)| {
            let prefix = layout[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
            matches!(prefix, Some("" | "u8" | "u" | "U" | "L"))
        };
        if layout.match_indices("R\"").any(starts_raw_string) || code.split("__builtin_").skip(1).any(positions) {
            print.loose = print.exact;
        }
        print
    }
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
        Fingerprint::of_preprocessed(
            format!("# 1 \"/sys/s.h\" 1 3\nint s;\n# 1 \"a.cu\" 2\n{own}").as_bytes(),
            &["/sys/".into()],
        )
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
