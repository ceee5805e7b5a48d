//! What `nvcc --dryrun` prints: variables and commands, as shell text.

use crate::env::Target;
use crate::files;
use std::path::PathBuf;

/// What precedes the name of a file of options, for nvcc and its tools.
pub const OPTIONS_FILE: &str = "--options-file=";

/// Whose rules a command line follows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shell {
    #[default]
    Posix,
    Windows,
}

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    pub shell: Shell,
    variables: Vec<(String, String)>,
    pub commands: Vec<Vec<String>>,
    /// What nvcc said besides, such as warnings about its options.
    pub messages: String,
    /// Some command was more than a program with its arguments.
    pub has_shell_syntax: bool,
}

impl Listing {
    pub fn parse(text: &str, shell: Shell) -> Listing {
        let mut listing = Listing { shell, ..Listing::default() };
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
                    match shell
                        .command(line)
                        .filter(|words| !words.is_empty() && !words.iter().any(|word| is_operator(word)))
                    {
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
        let options = variables.iter().filter_map(|name| self.shell.words(self.variable(name)?)).flatten();
        let dirs = options
            .map(|word| PathBuf::from(word.strip_prefix(option).or(word.strip_prefix("/LIBPATH:")).unwrap_or(&word)));
        dirs.filter(|dir| dir.is_absolute() && dir.is_dir()).map(|dir| files::real(&dir)).collect()
    }
}

impl Shell {
    /// That of the compilers for a target.
    pub fn of(target: &Target) -> Shell {
        if target.is_msvc() { Shell::Windows } else { Shell::Posix }
    }

    /// Splits a command line.
    pub fn words(self, line: &str) -> Option<Vec<String>> {
        match self {
            Shell::Posix => shlex::split(line),
            Shell::Windows => windows_words(line),
        }
    }

    /// What stands between the folders of `PATH`.
    pub fn separator(self) -> &'static str {
        if self == Shell::Windows { ";" } else { ":" }
    }

    /// The words of one of nvcc's commands, such that they need no shell where that is possible.
    fn command(self, line: &str) -> Option<Vec<String>> {
        if self == Shell::Posix {
            return self.words(line);
        }
        // cmd.exe takes off the quotes around a whole line.
        let inner = line.trim_end().strip_suffix('"').and_then(|line| line.strip_prefix('"'));
        let mut words = self.words(inner.filter(|inner| inner.starts_with('"')).unwrap_or(line))?;
        *words.first_mut()? = words[0].replace("%CICC_PATH%\\", "$CICC_PATH/");
        // MSVC's -P preprocesses as -E does, but into a file.
        let position = |word: &str| words.iter().position(|known| known == word);
        if let (Some(arrow), Some(mode)) = (position(">"), position("-E")) {
            words[mode] = "-P".to_owned();
            words[arrow] = format!("-Fi{}", words.get(arrow + 1)?);
            words.remove(arrow + 1);
        }
        Some(words)
    }
}

/// Backslashes count only before a quote: there two stand for one, and one more makes the quote plain text.
fn windows_words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut is_quoted, mut backslashes) = (Vec::new(), None::<String>, false, 0);
    for c in line.chars() {
        if c.is_ascii_whitespace() && !is_quoted {
            words.extend(word.take());
        } else if c == '"' {
            let word = word.get_or_insert_default();
            word.truncate(word.len() - backslashes + backslashes / 2);
            if backslashes % 2 == 1 { word.push(c) } else { is_quoted = !is_quoted }
        } else {
            word.get_or_insert_default().push(c);
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
    }
    words.extend(word);
    (!is_quoted).then_some(words)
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
            Shell::Posix,
        );
        assert_eq!(listing.variable("A"), Some("\"-I/x y\""));
        assert_eq!(listing.commands, [["/a b/g++", "-D", "X=\"s\"", "-o=f"]]);
        assert_eq!((listing.messages.as_str(), listing.has_shell_syntax), ("nvcc warning : old\n", false));
    }

    #[test]
    fn anything_more_than_a_command_is_noticed() {
        for line in ["gcc -E a > b", "a | b", "a && b", "a; b", "gcc \"open"] {
            assert!(Listing::parse(&format!("#$ {line}\n"), Shell::Posix).has_shell_syntax, "{line}");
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
            assert_eq!(Listing::parse(&format!("#$ {}\r\n", line.join(" ")), Shell::Posix).commands, [words.clone()]);
            words.extend(["", &crate::noise(&mut random, &["\\", "\"", " ", "a"])].map(String::from));
            let line: Vec<_> = words.iter().map(|word| engine::quote_for_windows(word)).collect();
            assert_eq!(Shell::Windows.words(&line.join(" ")), Some(words));
        }
    }
}
