//! Users' names as Rust identifiers.

use std::collections::BTreeSet;

const KEYWORDS: &str = "as async await break const continue crate dyn else enum extern false fn for gen if impl in let loop match mod move mut pub ref \
                        return self Self static struct super trait true type unsafe use where while abstract become box do final macro override priv \
                        try typeof unsized virtual yield _";

/// Hands out identifiers that are valid and differ from each other.
pub struct Names(BTreeSet<String>);

impl Names {
    pub fn reserving(taken: &[&str]) -> Self {
        Names(KEYWORDS.split_whitespace().chain(taken.iter().copied()).map(String::from).collect())
    }

    /// `wanted` with what Rust does not allow replaced, and `_` added until it is free.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = sanitize(wanted);
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

/// Each run of other characters than letters, digits and `_` becomes one `_`.
pub fn sanitize(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    match words.join("_") {
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("_{name}"),
        name if name.is_empty() => "unnamed".to_owned(),
        name => name,
    }
}

/// Text for a code span in a doc comment.
pub fn doc_code(text: &str) -> String {
    format!("`{}`", text.replace(|c: char| c == '`' || c.is_control(), " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_a_new_identifier() {
        let mut names = Names::reserving(&["load"]);
        assert_eq!(
            ["type", "load", "a-b", "a.b", "2d", "é"].map(|name| names.claim(name)),
            ["type_", "load_", "a_b", "a_b_", "_2d", "unnamed"]
        );
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..1000 {
            let name = names.claim(&crate::noise(&mut random, &["a", "1", "_", "\"", "*/", "\n", "é", "fn", "::"]));
            assert!(
                name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                    && !name.starts_with(|c: char| c.is_ascii_digit()),
                "{name}"
            );
        }
    }
}
