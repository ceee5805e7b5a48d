//! What `nvcc --dryrun` prints: variables and commands, as shell text.

use crate::files;
use std::path::PathBuf;

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    variables: Vec<(String, String)>,
    pub commands: Vec<Vec<String>>,
    /// What nvcc said besides, such as warnings about its options.
    pub messages: String,
    /// Some command was more than a program with its arguments.
    pub has_shell_syntax: bool,
}

impl Listing {
    pub fn parse(text: &str) -> Listing {
        let mut listing = Listing::default();
        for line in text.lines() {
            let Some(line) = line.strip_prefix("#$ ") else {
                listing.messages.extend([line, "\n"]);
                continue;
            };
            match line
                .split_once('=')
                .filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-'))
            {
                Some((name, value)) => listing.variables.push((name.to_owned(), value.trim().to_owned())),
                None => {
                    match words(line).filter(|words| !words.is_empty() && !words.iter().any(|word| is_operator(word))) {
                        Some(words) => listing.commands.push(words),
                        None => listing.has_shell_syntax = true,
                    }
                }
            }
        }
        listing
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The existing folders in variables that hold options such as `-Idir`.
    pub fn folders(&self, variables: &[&str], option: &str) -> Vec<PathBuf> {
        let options = variables.iter().filter_map(|name| words(self.variable(name)?)).flatten();
        let dirs = options
            .map(|word| PathBuf::from(word.strip_prefix(option).or(word.strip_prefix("/LIBPATH:")).unwrap_or(&word)));
        dirs.filter(|dir| dir.is_absolute() && dir.is_dir()).map(|dir| files::real(&dir)).collect()
    }
}

/// Splits a command line as its platform would.
pub fn words(line: &str) -> Option<Vec<String>> {
    if cfg!(windows) { shlex::split(&line.replace('\\', "/")) } else { shlex::split(line) }
}

fn is_operator(word: &str) -> bool {
    word.starts_with(['>', '<', '|', '&', ';']) || word.starts_with("2>") || word.ends_with(';')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_commands_and_messages_are_told_apart() {
        let listing = Listing::parse(
            "#$ A=1\n#$ A= \"-I/x y\"  \nnvcc warning : old\n#$ \"/a b\"/g++ -D \"X=\\\"s\\\"\" -o=\"f\" \n",
        );
        assert_eq!(listing.variable("A"), Some("\"-I/x y\""));
        assert_eq!(listing.commands, [["/a b/g++", "-D", "X=\"s\"", "-o=f"]]);
        assert_eq!((listing.messages.as_str(), listing.has_shell_syntax), ("nvcc warning : old\n", false));
    }

    #[test]
    fn anything_more_than_a_command_is_noticed() {
        for line in ["gcc -E a > b", "a | b", "a && b", "a; b", "gcc \"open"] {
            assert!(Listing::parse(&format!("#$ {line}\n")).has_shell_syntax, "{line}");
        }
    }

    #[test]
    fn quoted_words_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..1000 {
            let mut words = vec!["tool".to_owned()];
            words.extend(
                (0..random.usize(..5))
                    .map(|_| crate::noise(&mut random, &["a", " ", "\"", "$", "=", "é", ",", "'", "#"])),
            );
            let line: Vec<_> = words.iter().map(|word| format!("\"{}\"", word.replace('"', "\\\""))).collect();
            assert_eq!(Listing::parse(&format!("#$ {}\r\n", line.join(" "))).commands, [words]);
        }
    }
}
