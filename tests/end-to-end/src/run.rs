//! Running commands, and checking what they print.

use std::path::Path;
use std::process::Command;

pub struct Outcome {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn outcome(&mut self) -> Outcome;
}

impl Run for Command {
    fn outcome(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|cause| panic!("cannot run {:?}: {cause}", self.get_program()));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { success: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.success, "it failed:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert!(!self.success, "it succeeded:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Checks that it failed, and that its message is the one in `snapshots/{name}.txt`.
    ///
    /// In a snapshot, `[..]` stands for any text within a line, and a line of `[...]` for any lines.
    /// `UPDATE_SNAPSHOTS=1` writes those that are missing.
    #[track_caller]
    pub fn refused_with(self, name: &str) {
        let stderr = self.failed().stderr;
        assert!(!stderr.contains("panicked"), "{stderr}");
        let own = stderr
            .split_once("--- stderr\n")
            .map(|(_, own)| own.lines().map_while(|line| line.strip_prefix("  ")).collect::<Vec<_>>());
        let found = own.unwrap_or_else(|| stderr.lines().skip_while(|line| !line.starts_with("error")).collect());
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("snapshots/{name}.txt"));
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() && !file.exists() {
            std::fs::write(&file, found.join("\n") + "\n").unwrap();
        }
        let expected = std::fs::read_to_string(&file).unwrap();
        assert!(lines_match(&expected.lines().collect::<Vec<_>>(), &found), "expected:\n{expected}\nfound:\n{stderr}");
    }
}

fn lines_match(expected: &[&str], found: &[&str]) -> bool {
    match (expected, found) {
        ([], found) => found.is_empty(),
        (["[...]", rest @ ..], _) => (0..=found.len()).any(|skipped| lines_match(rest, &found[skipped..])),
        ([pattern, expected @ ..], [line, found @ ..]) => line_matches(pattern, line) && lines_match(expected, found),
        _ => false,
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("[..]") else { return pattern == line };
    line.strip_prefix(start)
        .is_some_and(|tail| (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| line_matches(rest, tail)))
}
