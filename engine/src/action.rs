//! An action: one run of a tool, described so that it can be scheduled and cached.

use crate::command::Command;
use crate::error::Result;
use crate::files;
use crate::slot::{Core, Slot};
use crate::workers::Driver;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An argument or a variable's value. Files are named within the job's folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Arg {
    /// Literal text.
    Text(String),
    /// Literal text that cannot change the outputs, and so is left out of keys.
    Unkeyed(String),
    /// A file that the job is given, or that another action writes.
    Input(String),
    /// A file that the action writes.
    Output(String),
    /// A file that the action writes, and nobody reads.
    Discarded(String),
    /// A file in which the action lists the files that it read from outside the job's folder.
    Depfile(String),
    /// The job's folder.
    WorkDir,
    /// The job's source, as the job spells it.
    Source,
    /// The job's source from the root. Keys hold only the job's spelling, so that checkouts share results.
    AbsoluteSource,
    /// The job's id.
    Id,
    /// Several parts in one word, such as `--file=` and an input.
    Joined(Vec<Arg>),
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        Arg::Text(text.to_owned())
    }
}

impl From<String> for Arg {
    fn from(text: String) -> Self {
        Arg::Text(text)
    }
}

impl From<&String> for Arg {
    fn from(text: &String) -> Self {
        Arg::Text(text.clone())
    }
}

impl Arg {
    /// This argument with `prefix` before it, in one word.
    pub fn after(self, prefix: &str) -> Arg {
        if prefix.is_empty() { self } else { Arg::Joined(vec![prefix.into(), self]) }
    }

    /// The text, if it is literal.
    pub fn text(&self) -> Option<&str> {
        if let Arg::Text(text) = self { Some(text) } else { None }
    }

    /// Its parts, or itself if it has none.
    pub fn parts(&self) -> &[Arg] {
        if let Arg::Joined(parts) = self { parts } else { std::slice::from_ref(self) }
    }
}

/// What a tool says of a run that succeeded.
#[derive(Debug, Default)]
pub struct Report {
    /// Its warnings and other messages.
    pub messages: String,
    /// The files that it read from outside the job's folder, beside those in its depfiles.
    pub read: Vec<String>,
}

type Function = Arc<dyn Fn(&Call) -> Result<Report, String> + Send + Sync>;

/// What does an action's work.
#[derive(Clone)]
pub enum Tool {
    /// A program.
    Program(PathBuf),
    /// A function in this process, which fails with its messages. The action's arguments and the recipe's facts must
    /// hold all that it depends on.
    Function(Function),
}

/// When an action's stored outputs may be used in place of running it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reuse {
    /// Never: its inputs are not all known, or its outputs are not worth storing.
    Never,
    /// When its inputs are the same.
    SameInputs,
    /// Also when its inputs differ in layout alone; see [`Fingerprint`](crate::Fingerprint).
    AnyLayout,
}

/// Looks at a finished action's outputs in the job's folder, and gives more actions for the job.
pub type Expand = Arc<dyn Fn(&Path) -> Result<Vec<Action>> + Send + Sync>;

/// One run of a tool. It starts once all its inputs exist.
#[derive(Clone)]
pub struct Action {
    /// For people: in errors, timelines and the record of durations.
    pub name: String,
    /// What runs.
    pub tool: Tool,
    /// The arguments.
    pub args: Vec<Arg>,
    /// Variables to set; an empty value removes one.
    pub env: Vec<(String, Arg)>,
    /// Whether the tool also sees this process's variables, which no key holds.
    pub inherits_env: bool,
    /// Whether it runs in the job's folder, and is given files by their bare names.
    pub in_work_dir: bool,
    /// What precedes the name of a file of arguments, if the tool takes one. Windows limits a command's length.
    pub response_option: Option<&'static str>,
    /// The files of the job's folder that it reads.
    pub inputs: Vec<String>,
    /// The files of the job's folder that it writes.
    pub outputs: Vec<String>,
    /// When it need not run.
    pub reuse: Reuse,
    /// Whether it needs only its program and its inputs, so that another machine could run it.
    pub is_portable: bool,
    /// Seconds for a small source.
    pub cost: f32,
    /// Whether its messages are dropped when it succeeds.
    pub quiet: bool,
    /// Adds actions once it has run or been restored.
    pub expand: Option<Expand>,
    /// Runs it in parts.
    pub driver: Option<Driver>,
}

impl Action {
    fn new(name: &str, tool: Tool) -> Self {
        Action {
            name: name.to_owned(),
            tool,
            args: Vec::new(),
            env: Vec::new(),
            inherits_env: false,
            in_work_dir: false,
            response_option: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            reuse: Reuse::SameInputs,
            is_portable: false,
            cost: 0.1,
            quiet: false,
            expand: None,
            driver: None,
        }
    }

    /// An action that runs a program.
    pub fn program(name: &str, program: &Path) -> Self {
        Action::new(name, Tool::Program(program.to_owned()))
    }

    /// An action that runs in this process.
    pub fn function(name: &str, function: impl Fn(&Call) -> Result<Report, String> + Send + Sync + 'static) -> Self {
        Action::new(name, Tool::Function(Arc::new(function)))
    }

    /// An action with the same tool and surroundings, but no arguments, files or driver.
    pub fn part(&self, name: &str) -> Self {
        let (args, inputs, outputs) = (Vec::new(), Vec::new(), Vec::new());
        Action { name: name.to_owned(), args, inputs, outputs, driver: None, ..self.clone() }
    }

    /// Adds an argument, and the input or output that it names.
    pub fn arg(mut self, arg: Arg) -> Self {
        for part in arg.parts() {
            match part {
                Arg::Input(name) if !self.inputs.contains(name) => self.inputs.push(name.clone()),
                Arg::Output(name) if !self.outputs.contains(name) => self.outputs.push(name.clone()),
                _ => {}
            }
        }
        self.args.push(arg);
        self
    }

    /// Adds arguments.
    pub fn args<A: Into<Arg>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        for arg in args {
            self = self.arg(arg.into());
        }
        self
    }

    /// Adds inputs that no argument names.
    pub fn reading<S: AsRef<str>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        for name in names {
            self.inputs.push(name.as_ref().to_owned());
        }
        self
    }

    /// Adds outputs that no argument names.
    pub fn writing<S: AsRef<str>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        for name in names {
            self.outputs.push(name.as_ref().to_owned());
        }
        self
    }

    /// The names of its depfiles.
    pub fn depfiles(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for arg in &self.args {
            for part in arg.parts() {
                if let Arg::Depfile(name) = part {
                    names.push(name.as_str());
                }
            }
        }
        names
    }

    /// The tool, arguments and variables as text for a key. Files count by their position, since a plan renames them
    /// when it gains an action.
    pub(crate) fn describe(&self, source: &str, id: &str) -> String {
        let mut text = match &self.tool {
            Tool::Program(path) => files::text(path),
            Tool::Function(_) => self.name.clone(),
        };
        text += &format!("\0{} {} {}", self.inherits_env, self.in_work_dir, self.outputs.len());
        let position = |list: &[String], name| format!("{:?}", list.iter().position(|known| known == name));
        let variables = self.env.iter().filter(|(_, value)| !matches!(value, Arg::Unkeyed(_)));
        for (name, arg) in self.args.iter().map(|arg| ("", arg)).chain(variables.map(|(name, arg)| (&**name, arg))) {
            text.extend(["\0\n", name]);
            for part in arg.parts() {
                match part {
                    Arg::Text(literal) => text.extend(["\0t", literal]),
                    Arg::Input(name) => text.extend(["\0i", &position(&self.inputs, name)]),
                    Arg::Output(name) => text.extend(["\0o", &position(&self.outputs, name)]),
                    Arg::Source => text.extend(["\0s", source]),
                    Arg::AbsoluteSource => text.extend(["\0a", source]),
                    Arg::Id => text.extend(["\0d", id]),
                    Arg::Joined(parts) => text += &format!("\0j{parts:?}"),
                    Arg::Unkeyed(_) | Arg::Discarded(_) | Arg::Depfile(_) | Arg::WorkDir => text += "\0-",
                }
            }
        }
        text
    }
}

/// An action of one job, ready to run.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The action.
    pub action: &'a Action,
    /// The job's source.
    pub source: &'a str,
    /// The job's id.
    pub id: &'a str,
    /// The job's folder.
    pub dir: &'a Path,
    /// A folder for what jobs share. A job whose inputs changed after it was made is run again with a new one.
    pub shared_dir: &'a Path,
    /// Asked now and then whether the program should be stopped.
    pub stop: Option<&'a (dyn Fn() -> bool + Sync)>,
    pub(crate) slot: &'a Slot<'a>,
}

impl<'a> Call<'a> {
    /// The same job's call of another action.
    pub fn with(&self, action: &'a Action, stop: Option<&'a (dyn Fn() -> bool + Sync)>) -> Self {
        Call { action, stop, ..*self }
    }

    /// Whether it holds one of [`Executor::remote_slots`](crate::Executor::remote_slots), and no core of this machine.
    pub fn is_remote(&self) -> bool {
        self.slot.is_remote()
    }

    /// If it is remote, waits for a core of this machine, with its token and memory.
    pub fn local_core(&self) -> Option<Core> {
        self.is_remote().then(|| self.slot.local_core())?
    }

    /// The arguments, with real paths.
    pub fn args(&self) -> Vec<String> {
        self.action.args.iter().map(|arg| self.spell(arg)).collect()
    }

    /// The process to start for it.
    pub fn command(&self, program: &Path) -> Command {
        Command {
            program: program.to_owned(),
            args: self.args(),
            env: self.action.env.iter().map(|(name, value)| (name.clone(), self.spell(value))).collect(),
            clears_env: !self.action.inherits_env,
            cwd: self.action.in_work_dir.then(|| self.dir.to_owned()),
        }
    }

    fn spell(&self, arg: &Arg) -> String {
        match arg {
            Arg::Text(text) | Arg::Unkeyed(text) => text.clone(),
            Arg::Input(name) | Arg::Output(name) | Arg::Discarded(name) | Arg::Depfile(name) => {
                if self.action.in_work_dir { name.clone() } else { format!("{}/{name}", files::for_tools(self.dir)) }
            }
            Arg::WorkDir if self.action.in_work_dir => ".".to_owned(),
            Arg::WorkDir => files::for_tools(self.dir),
            Arg::Source => self.source.to_owned(),
            Arg::AbsoluteSource => files::for_tools(&files::absolute(&files::path(self.source))),
            Arg::Id => self.id.to_owned(),
            Arg::Joined(parts) => parts.iter().map(|part| self.spell(part)).collect(),
        }
    }
}
