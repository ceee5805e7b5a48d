//! What a file's text says that a depfile cannot: the headers that it asks for, found or not.
//!
//! Conditions are not evaluated, so a scan may find too much. Where it cannot tell a name, it says so.

#[derive(Debug, Default, PartialEq)]
pub struct Scan {
    /// Names between double quotes, which are looked for beside the file first.
    pub quoted: Vec<String>,
    /// Names between angle brackets.
    pub angled: Vec<String>,
    /// What looks like a header's name in a macro's definition.
    pub in_macros: Vec<String>,
    /// Whether a macro gives the name of some header, so that the lists may lack it.
    pub has_computed_name: bool,
    /// Whether it has `#pragma once`, which makes GCC skip a file with the same content and time.
    pub is_once: bool,
    /// Whether it uses the time of compilation.
    pub uses_clock: bool,
}

impl Scan {
    pub fn of(text: &str) -> Scan {
        let joined = text.replace("\\\r\n", "").replace("\\\n", "");
        let text = if has(&joined, "%:") { joined.replace("%:", "#") } else { joined };
        let mut scan = Scan { uses_clock: uses_clock(&text), ..Scan::default() };
        // Trigraphs count under some standards only.
        scan.has_computed_name = has(&text, "??=") || has(&text, "??/");
        scan.is_once = has(&text, "pragma once") || has(&text, "\"once\"");
        for (at, _) in text.match_indices('#') {
            let before = text[..at].trim_end_matches([' ', '\t', '\x0b', '\x0c', '\u{feff}']);
            if before.is_empty() || before.ends_with(['\n', '\r']) || before.ends_with("*/") {
                scan.directive(without_comments(&text[at + 1..]).trim_ascii_start());
            }
        }
        scan
    }

    fn directive(&mut self, line: &str) {
        let (word, rest) =
            line.split_at(line.find(|c: char| !c.is_ascii_alphabetic() && c != '_').unwrap_or(line.len()));
        match word {
            "include" | "include_next" | "import" | "embed" => self.lookup(rest),
            "pragma" => self.is_once |= rest.trim_ascii() == "once",
            "if" | "elif" | "define" => {
                // Libraries probe through macros of their own, so any name in brackets counts.
                for (at, _) in rest.match_indices('(') {
                    let callee =
                        rest[..at].trim_ascii_end().rsplit(|c: char| !is_in_name(c)).next().unwrap_or_default();
                    let argument = rest[at + 1..].trim_ascii_start();
                    if is_probe(callee) || (word != "define" && argument.starts_with(['"', '<'])) {
                        self.lookup(argument);
                    }
                }
                if word == "define" {
                    // Another name for the operator itself hides its uses.
                    self.has_computed_name |= rest.split_ascii_whitespace().skip(1).last().is_some_and(is_probe);
                    self.in_macros.extend(names_in(rest));
                }
            }
            _ => {}
        }
    }

    fn lookup(&mut self, argument: &str) {
        let argument = argument.trim_ascii_start();
        match header_name(argument) {
            Some(name) if argument.starts_with('"') => self.quoted.push(name),
            Some(name) => self.angled.push(name),
            None => self.has_computed_name = true,
        }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// `__has_include`, `__has_embed`, and wrappers such as `_CCCL_HAS_INCLUDE`.
fn is_probe(name: &str) -> bool {
    name.len() >= 11
        && ["has_include", "has_include_next", "has_embed"].iter().any(|end| name.to_lowercase().ends_with(end))
}

/// `matches` is several times faster than `contains` when unoptimised.
fn has(text: &str, word: &str) -> bool {
    text.matches(word).next().is_some()
}

/// The rest of a directive's line. A block comment may carry it over several lines.
fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    loop {
        let line = text.split('\n').next().unwrap_or_default().split('\r').next().unwrap_or_default();
        let is_outside_quotes = |at: &usize| line[..*at].matches('"').count().is_multiple_of(2);
        let mut slashes = line.match_indices('/').map(|(at, _)| at);
        let Some(at) = slashes.find(|at| line[*at..].starts_with("/*") && is_outside_quotes(at)) else {
            return code + line;
        };
        code.extend([&line[..at], " "]);
        text = text[at + 2..].split_once("*/").map_or("", |(_, after)| after);
    }
}

/// What stands between double quotes or angle brackets, anywhere in the text.
pub fn names_in(text: &str) -> impl Iterator<Item = String> {
    text.match_indices('"').chain(text.match_indices('<')).filter_map(|(at, _)| header_name(&text[at..]))
}

pub fn uses_clock(text: &str) -> bool {
    has(text, "__DATE__") || has(text, "__TIME")
}

/// Whether the text may have the assembler read a file.
pub fn mentions_assembler_input(text: &str) -> bool {
    has(text, "incbin") || has(text, "INCBIN") || has(text, ".include ") || has(text, ".include\\")
}

fn header_name(text: &str) -> Option<String> {
    let (rest, close) =
        text.strip_prefix('"').map(|rest| (rest, '"')).or_else(|| Some((text.strip_prefix('<')?, '>')))?;
    Some(rest.split_once(close)?.0)
        .filter(|name| !name.is_empty() && name.len() < 4096 && !name.contains(['\n', '\0']))
        .map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_include_is_seen() {
        for text in [
            "\u{feff}#include \"a.h\"\r\n",
            "int x;\r %: include\"a.h\"",
            "/* a\n b */ # /* c\n */ include /**/ \"a.h\" // d",
            "#inc\\\nlude \"a\\\r\n.h\"",
            "#if defined(__has_include) && __has_include ( \"a.h\" )",
            "#if MY_PROBE(\"a.h\")",
            "#define FOUND __has_include(\"a.h\")",
        ] {
            assert_eq!(
                (Scan::of(text).quoted, Scan::of(text).has_computed_name),
                (vec!["a.h".into()], false),
                "{text}"
            );
        }
        assert_eq!(
            Scan::of("#include_next <b/c>\n// #include NAME\n"),
            Scan { angled: vec!["b/c".into()], ..Scan::default() }
        );
    }

    #[test]
    fn a_name_that_is_not_spelled_out_is_noticed() {
        for text in ["#include NAME", "#if __has_include(NAME)", "#define HAS __has_include", "??=include \"a.h\""] {
            assert!(Scan::of(text).has_computed_name, "{text}");
        }
        assert!(Scan::of("#define H \"local.h\"").in_macros.contains(&"local.h".to_owned()));
    }

    #[test]
    fn an_include_is_found_after_any_text() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let pieces = ["#", "include", "if ", "define ", "\"", "<", "é", "__has_include", "(", "/*", "*/", "\n"];
            let before = crate::noise(&mut random, &pieces);
            assert!(Scan::of(&format!("{before}\n#include \"last.h\"\n")).quoted.contains(&"last.h".to_owned()));
        }
    }
}
