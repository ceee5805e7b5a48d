//! The header that is forced into every source, preprocessed once for all of them.
//!
//! It is most of a small file's text. GCC gets only the macros that it leaves behind, and its text
//! is put back afterwards: so the compilers read the same code as without this.

use super::attempt::Attempt;
use super::depfile;
use super::fingerprint::marker;
use crate::files;
use crate::process::Command;
use std::path::Path;

/// With fewer, it would cost more than it saves.
pub const FEWEST_SOURCES: usize = 4;
/// The end of the line with which GCC returns from a forced header.
const RETURN: &str = "\"<command-line>\" 2\n";

pub struct Preamble {
    text: String,
    /// The header that only defines the macros.
    macros: String,
    read: Vec<String>,
}

impl Preamble {
    /// From the command that preprocesses `source`, with its files in `dir`. Nothing, if the header
    /// leaves more behind than macros.
    pub fn new(attempt: &Attempt, command: &Command, source: &str, dir: &Path) -> Option<Preamble> {
        let [probe, output, listed, macros] =
            ["probe.cu", "probe.ii", "probe.d", "macros.h"].map(|name| files::text(&dir.join(name)));
        files::replace(probe.as_ref(), b"__COUNTER__\n").ok()?;
        let mut command = command.clone().args(["-dD"]);
        *command.args.iter_mut().rfind(|arg| *arg == source)? = probe.clone();
        *command.value_of("-o")? = output.clone();
        *command.value_of("-MF")? = listed.clone();
        let whole = silently(attempt, &command, &output)?;

        let mut read = depfile::parse(&files::read_text(listed.as_ref()).ok()?);
        read.retain(|path| *path != probe);
        let is_plain = |path: &String| attempt.files.look(path).is_some_and(|file| !file.scan.hidden_state);
        if !whole.ends_with("\n0\n") || !read.iter().all(is_plain) {
            return None;
        }
        let before_return = &whole[..whole[..whole.rfind(RETURN)?].rfind('\n')?];
        let (_, header) = before_return.rsplit_once("\"<command-line>\"")?.1.split_once('\n')?;
        let (text, definitions) = separate(header);
        files::write(macros.as_ref(), definitions.as_bytes()).ok()?;
        Some(Preamble { text, macros, read })
    }

    /// Does what `command` would, and gives the headers that its depfile lacks.
    /// Nothing, if the command itself must run.
    pub fn preprocess(&self, attempt: &Attempt, command: &Command) -> Option<&[String]> {
        let mut command = command.clone();
        *command.value_of("-include")? = self.macros.clone();
        let output = command.value_of("-o")?.clone();
        let short = silently(attempt, &command, &output)?;
        let start = short[..short.find("/macros.h\" 1")?].rfind('\n')? + 1;
        let end = short[..start + short[start..].find(RETURN)?].rfind('\n')? + 1;
        files::write(output.as_ref(), [&short[..start], &self.text, &short[end..]].concat().as_bytes()).ok()?;
        Some(&self.read)
    }
}

/// The output, if there was no message. Messages come from the real command, so that they name the real headers.
fn silently(attempt: &Attempt, command: &Command, output: &str) -> Option<String> {
    attempt.supervisor.run(command).ok().filter(|answer| answer.status.success() && answer.text().is_empty())?;
    std::fs::read_to_string(output).ok()
}

/// Parts the output of `-dD` into the text and the definitions.
fn separate(header: &str) -> (String, String) {
    let (mut text, mut definitions) = (String::with_capacity(header.len()), String::new());
    for line in header.split('\n') {
        match line.as_bytes() {
            [b'#', b'd', b'e', b'f', b'i', b'n', b'e', b' ', ..] | [b'#', b'u', b'n', b'd', b'e', b'f', b' ', ..] => {
                definitions.extend([line, "\n"]);
                text.push('\n');
                continue;
            }
            // A system header's macros stay so, as compilers do not warn about their text.
            [b'#', b' ', .., b'1'..=b'4'] if marker(line).is_some() => {
                let flags = line.rsplit('"').next().unwrap_or_default();
                if let Some(system) = flags.strip_prefix(" 1").or(flags.strip_prefix(" 2")) {
                    definitions.extend(["# 1 \"macros\"", system, "\n"]);
                }
            }
            _ => {}
        }
        text.push_str(line);
        text.push('\n');
    }
    (text, definitions)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_line_is_lost_or_gained() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let header = crate::noise(&mut random, &["#define ", "#undef ", "# 1 ", "\"", " 1", " 2", "é", "\n"]);
            let (text, definitions) = super::separate(&header);
            let mut moved = definitions.lines().filter(|line| !line.starts_with("# 1 \"macros"));
            for (was, is) in header.split('\n').zip(text.split('\n')) {
                assert!(was == is || (is.is_empty() && moved.next() == Some(was)), "{header:?}");
            }
            assert_eq!((text.matches('\n').count(), moved.next()), (header.split('\n').count(), None));
        }
    }

    #[test]
    fn the_text_keeps_its_lines_and_each_macro_its_kind_of_header() {
        let header = "# 1 \"a.h\" 1\n#define A 1\n# 1 \"/s.h\" 1 3 4\n#undef A\nint s;\n# 3 \"a.h\" 2\nf(\n# 3 \"a.h\" 3 4\n0\n#define B";
        let (text, definitions) = super::separate(header);
        assert_eq!(text, "# 1 \"a.h\" 1\n\n# 1 \"/s.h\" 1 3 4\n\nint s;\n# 3 \"a.h\" 2\nf(\n# 3 \"a.h\" 3 4\n0\n\n");
        assert_eq!(
            definitions,
            "# 1 \"macros\"\n#define A 1\n# 1 \"macros\" 3 4\n#undef A\n# 1 \"macros\"\n#define B\n"
        );
    }
}
