//! The data that planning gives to running.

use super::marker;
use crate::digest::Digest;
use crate::error::Result;
use crate::files;
use crate::process::Command;
use crate::run::depfile;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A step that runs in this process. It takes the arguments, and gives its messages either way.
pub type Function = Arc<dyn Fn(&[String]) -> Result<String, String> + Send + Sync>;

pub struct Translation {
    pub text: String,
    /// The source and its headers.
    pub read: Vec<String>,
    pub messages: String,
}

/// One command. Files are named within the job's folder.
#[derive(Clone)]
pub struct Step {
    pub name: String,
    pub command: Command,
    /// Runs in place of the command's program, which then only identifies it.
    pub function: Option<Function>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Where a step that reads sources lists them.
    pub depfile: Option<String>,
    /// Its output holds the line numbers of its input.
    pub keeps_lines: bool,
    /// It is GCC's preprocessor, with one header forced into the source.
    pub has_preamble: bool,
    /// Its program passes paths on to a shell.
    pub uses_shell: bool,
    /// Its warnings only repeat another step's.
    pub quiet: bool,
    /// Seconds for a small file.
    pub cost: f32,
}

impl Step {
    pub fn new(name: impl Into<String>, command: Command, cost: f32) -> Self {
        Step {
            name: name.into(),
            command,
            function: None,
            reads: Vec::new(),
            writes: Vec::new(),
            depfile: None,
            keeps_lines: false,
            has_preamble: false,
            quiet: false,
            uses_shell: false,
            cost,
        }
    }

    /// A step that reads the source in this process, and makes one text file of it.
    ///
    /// `command` identifies it; `function` takes the source and the command's arguments.
    pub fn translating(
        name: String,
        command: Command,
        output: &str,
        function: impl Fn(&str, &[String]) -> Result<Translation, String> + Send + Sync + 'static,
    ) -> Self {
        let listed = format!("{output}.d");
        let command = command.args([marker::SOURCE, &marker::file(output), &marker::file(&listed)]);
        let function = move |args: &[String]| {
            let [args @ .., source, output, listed] = args else { unreachable!("they were added above") };
            let Translation { text, read, messages } = function(source, args)?;
            let rule = depfile::write("unit", read.iter().map(String::as_str));
            let written = files::write(output.as_ref(), text.as_bytes());
            written.and(files::write(listed.as_ref(), rule.as_bytes())).map_err(|error| error.to_string())?;
            Ok(messages)
        };
        Step {
            function: Some(Arc::new(function)),
            depfile: Some(listed),
            ..Step::new(name, command, 0.1).writing([output])
        }
    }

    pub fn reading<S: AsRef<str>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.reads.extend(names.into_iter().map(|name| name.as_ref().to_owned()));
        self
    }

    pub fn writing<S: AsRef<str>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.writes.extend(names.into_iter().map(|name| name.as_ref().to_owned()));
        self
    }

    /// Has the compiler list the files that it reads, beside the step's first output.
    pub fn listing_sources(mut self) -> Self {
        let name = format!("{}.d", self.writes[0]);
        self.command = self.command.args(["-MD", "-MT", "unit", "-MF", &marker::file(&name)]);
        self.depfile = Some(name);
        self
    }
}

/// How to build any one source of a group that shares its settings.
#[derive(Default)]
pub struct Recipe {
    /// Each after those that it waits for.
    pub steps: Vec<Step>,
    pub results: Vec<String>,
    /// The files that hold preprocessed source.
    pub preprocessed: Vec<String>,
    /// Every folder searched for headers, with its final slash; the current one is empty.
    pub search: Vec<String>,
    /// Those of them that belong to the compiler and the toolkit.
    pub system: Vec<String>,
    /// Headers included from the command line, which are looked for in the current folder first.
    pub forced: Vec<String>,
    /// Links to make in the job's folder, by their names there.
    pub links: Vec<(&'static str, PathBuf)>,
    /// The results hold source positions.
    pub keeps_lines: bool,
    /// The results depend on the time.
    pub volatile: bool,
    /// What the recipe depends on, in words, to explain a rebuild.
    pub facts: Vec<(&'static str, String)>,
    /// All that a step depends on besides its command and its input files.
    pub tools: Digest,
    key: Digest,
    earlier: Vec<Vec<usize>>,
}

impl Recipe {
    pub(super) fn new(steps: Vec<Step>, results: Vec<String>, preprocessed: Vec<String>) -> Self {
        let feeds = |earlier: &Step, later: &Step| later.reads.iter().any(|name| earlier.writes.contains(name));
        let earlier = (0..steps.len()).map(|i| (0..i).filter(|&j| feeds(&steps[j], &steps[i])).collect()).collect();
        Recipe { steps, results, preprocessed, earlier, ..Recipe::default() }
    }

    /// The steps that `step` waits for.
    pub fn earlier(&self, step: usize) -> impl Iterator<Item = usize> {
        self.earlier[step].iter().copied()
    }

    pub fn is_system(&self, path: &str) -> bool {
        self.system.iter().any(|dir| path.starts_with(dir.as_str()))
    }

    /// The search folders that the user gave.
    pub fn own_search(&self) -> impl Iterator<Item = &Path> {
        self.search.iter().filter(|dir| !self.is_system(dir)).map(Path::new)
    }

    /// Reads the search folders from the commands themselves, so that none can be missed.
    pub(super) fn set_search(&mut self, extra: impl Iterator<Item = String>, system: impl Iterator<Item = String>) {
        let mut dirs: Vec<String> = extra.collect();
        for step in self.steps.iter().filter(|step| step.depfile.is_some()) {
            // nvcc takes lists, and hands on what follows -Xcompiler.
            let args = || step.command.args.iter().map(|arg| arg.strip_prefix("-Xcompiler=").unwrap_or(arg));
            let folders =
                values(args(), &["-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include"]);
            dirs.extend(folders.iter().map(|dir| dir.trim_matches('"').to_owned()));
            self.forced.extend(values(args(), &["-include", "--pre-include"]));
        }
        let system: Vec<String> = system.collect();
        let real_system: Vec<_> = system.iter().map(|dir| files::real(dir.as_ref())).collect();
        for dir in dirs.iter().chain(&system) {
            // Compilers report a system header by its real path where that is shorter.
            let real = files::real(dir.as_ref());
            let is_system = real_system.contains(&real);
            for form in [
                Some(dir.clone()),
                real.is_absolute().then(|| files::text(&real)).filter(|_| is_system || dir.starts_with('/')),
            ]
            .into_iter()
            .flatten()
            {
                let form = format!("{}/", form.trim_end_matches('/'));
                let form = if dir.is_empty() { "" } else { form.trim_start_matches("./") }.to_owned();
                if !self.search.contains(&form) {
                    self.system.extend(is_system.then(|| form.clone()));
                    self.search.push(form);
                }
            }
        }
    }

    /// `surroundings` reach every step; `settings` are in the commands, and only put them in words.
    pub(super) fn set_facts(
        &mut self,
        surroundings: impl Into<Vec<(&'static str, String)>>,
        settings: impl IntoIterator<Item = (&'static str, String)>,
    ) {
        self.facts = surroundings.into();
        self.tools = Digest::of_list(self.facts.iter().map(|(_, value)| value));
        let describe = |step: &Step| {
            Digest::of_list([&files::text(&step.command.program)].into_iter().chain(&step.command.args)).to_string()
        };
        let commands = Digest::of_list(self.steps.iter().map(describe).chain(self.results.iter().cloned()));
        self.key = Digest::of(format!("{}{commands}", self.tools));
        self.facts.extend(settings);
        self.facts.push(("the kind of output", commands.short()));
    }
}

/// The values of options written `-Ivalue`, `-I value` or `-I=value`.
pub(super) fn values<'a>(mut args: impl Iterator<Item = &'a str>, options: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    while let Some(arg) = args.next() {
        match options.iter().find_map(|option| arg.strip_prefix(option)) {
            Some("") => found.extend(args.next().map(String::from)),
            Some(value) => found.push(value.trim_start_matches(['=', ' ']).to_owned()),
            None => {}
        }
    }
    found
}

/// A recipe applied to one source.
#[derive(Clone)]
pub struct Job {
    pub recipe: Arc<Recipe>,
    pub source: String,
    pub id: String,
    /// Files put into the job's folder, by their names there. They count by content alone.
    pub given: Vec<(String, PathBuf)>,
    /// Where each of the recipe's results goes.
    pub destinations: Vec<PathBuf>,
    /// It tests the tools for the other jobs: so it goes first, is not cached, and gives no warnings.
    pub is_check: bool,
}

impl Job {
    /// `scope` tells this job from any other in one program.
    pub fn new(recipe: Arc<Recipe>, source: &str, scope: &str, destinations: Vec<PathBuf>) -> Self {
        // nvcc's own form; it names what is private to the file, such as its anonymous namespace.
        let name: String =
            files::name(source.as_ref()).chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let hash = Digest::of(scope).short();
        let id = format!("_{}_{}_{name}_{}", &hash[..8], name.len(), &hash[8..]);
        Job { recipe, source: source.to_owned(), id, given: Vec::new(), destinations, is_check: false }
    }

    /// All that decides the results, but for the files that the compiler will read.
    pub fn key(&self) -> Result<Digest> {
        // With the source's content, versions of one file do not compete for a place.
        let source = std::fs::read(&self.source).unwrap_or_default();
        let mut parts =
            vec![self.recipe.key.to_string(), self.source.clone(), self.id.clone(), Digest::of(source).to_string()];
        for (name, path) in &self.given {
            parts.push(format!("{name} {}", Digest::of(files::read(path)?)));
        }
        Ok(Digest::of_list(parts))
    }
}
