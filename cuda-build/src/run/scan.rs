//! What a source file's text says that a depfile cannot: the names it asks for, found or not.

#[derive(Debug, Default, PartialEq)]
pub struct Scan {
    /// Names in `#include "..."`, which are looked for beside the file first.
    pub quoted: Vec<String>,
    /// Names in `#include <...>`.
    pub angled: Vec<String>,
    /// Names in `__has_include`.
    pub probed: Vec<String>,
    /// Whether a macro gives the name of some header.
    pub computed: bool,
    /// Whether it uses the time of compilation.
    pub clock: bool,
    /// Whether the preprocessor remembers more of it than the macros that it defines.
    pub hidden_state: bool,
}

impl Scan {
    pub fn of(text: &str) -> Scan {
        let mut scan = Scan::default();
        for directive in text.split('#').skip(1) {
            let directive = directive.trim_ascii_start();
            if let Some(pragma) = directive.strip_prefix("pragma").map(str::trim_ascii_start) {
                scan.hidden_state |= pragma.starts_with("once") || pragma.starts_with("push_macro");
            }
            let Some(rest) = directive.strip_prefix("include") else { continue };
            let rest = rest.strip_prefix("_next").unwrap_or(rest).trim_start_matches([' ', '\t']);
            match header_name(rest) {
                Some(name) if rest.starts_with('"') => scan.quoted.push(name),
                Some(name) => scan.angled.push(name),
                None => scan.computed = true,
            }
        }
        // Library headers probe through macros of their own, such as _CCCL_HAS_INCLUDE.
        for rest in ["__has_include", "HAS_INCLUDE"].iter().flat_map(|word| text.split(word).skip(1)) {
            if let Some(argument) = rest.strip_prefix("_next").unwrap_or(rest).trim_start().strip_prefix('(') {
                scan.probed.extend(header_name(argument.trim_start()));
            }
        }
        scan.clock = uses_clock(text);
        scan
    }
}

pub fn uses_clock(text: &str) -> bool {
    // `matches` is several times faster than `contains` when unoptimised.
    ["__DATE__", "__TIME__", "__TIMESTAMP__"].iter().any(|word| text.matches(word).next().is_some())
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
    fn every_form_of_include_is_seen() {
        let scan = Scan::of(
            "\u{feff}#include \"a.h\"\r\n #  include<b/c>\n#if __has_include( <d.h> )\n#include NAME\nauto t = __TIME__;\n# pragma once",
        );
        let expected = Scan {
            quoted: vec!["a.h".into()],
            angled: vec!["b/c".into()],
            probed: vec!["d.h".into()],
            computed: true,
            clock: true,
            hidden_state: true,
        };
        assert_eq!(scan, expected);
    }

    #[test]
    fn an_include_is_found_after_any_text() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let before = crate::noise(&mut random, &["#", "include", "\"", "<", "é", "__has_include", "(", "\n"]);
            assert!(Scan::of(&format!("{before}\n#include \"last.h\"\n")).quoted.contains(&"last.h".to_owned()));
        }
    }
}
