//! `cargo cuda new`: the template, filled in as cargo-generate would.

use crate::ui;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

macro_rules! template {
    ($($name:literal),*) => { [$(($name, include_str!(concat!(env!("TEMPLATE_DIR"), "/", $name)))),*] };
}

const FILES: [(&str, &str); 7] = template!(
    "Cargo.toml.liquid",
    "README.md",
    "build.rs",
    "kernels/saxpy.cu",
    "src/main.rs",
    ".gitignore.liquid",
    ".github/workflows/ci.yml"
);

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to create; its name is the package's
    name: PathBuf,
    /// Take cuda-build from this git repository, and not from where cargo-cuda came
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// Take cuda-build from this checkout
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let dir = &arguments.name;
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let is_taken = ["cuda-build", "cudarc", "test", "std", "core", "build", "deps", "examples"].contains(&&*name);
    if is_taken
        || !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        bail!("`{name}` cannot name this package\nhelp: start with a letter, and use letters, digits, `-` and `_`");
    }
    if dir.exists() && dir.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
        bail!("{} already exists\nhelp: choose another name", dir.display());
    }
    let dependency = dependency(arguments)?;
    // Inside another workspace's folder, cargo refuses a package that is neither a member nor its own root.
    let is_root =
        |dir: &Path| std::fs::read_to_string(dir.join("Cargo.toml")).is_ok_and(|text| text.contains("[workspace"));
    let parent = dir.parent().filter(|parent| *parent != Path::new("")).unwrap_or(".".as_ref());
    let own_root =
        if parent.canonicalize().is_ok_and(|parent| parent.ancestors().any(is_root)) { "\n[workspace]\n" } else { "" };
    for (file, text) in FILES {
        let path = dir.join(file.trim_end_matches(".liquid"));
        let text = text.replace("{{project-name}}", &name).replace("{{cuda_build}}", &dependency)
            + if file.starts_with("Cargo.toml") { own_root } else { "" };
        std::fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| std::fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ui::status("Created", &format!("{}; `cargo cuda run` in it builds and runs the kernel", dir.display()));
    Ok(())
}

/// The source part of the dependency on cuda-build. A JSON string is also a TOML string.
fn dependency(arguments: &Arguments) -> Result<String> {
    let member = |key: &str, value: &str| format!("{key} = {}", serde_json::Value::from(value));
    let in_checkout = |dir: &Path| {
        [dir.join("cuda-build"), dir.to_owned()]
            .into_iter()
            .find(|dir| dir.join("Cargo.toml").is_file())?
            .canonicalize()
            .ok()
    };
    if let Some(dir) = &arguments.path {
        return Ok(member(
            "path",
            &in_checkout(dir)
                .with_context(|| format!("{} is no checkout of cuda-build", dir.display()))?
                .to_string_lossy(),
        ));
    }
    if let Some(url) = &arguments.git {
        return Ok(member("git", url));
    }
    if let Some(source) = installed_from_git() {
        let (url, reference) = source.split_once('?').unwrap_or((&source, ""));
        let reference =
            reference.split_once('=').map(|(key, value)| format!(", {}", member(key, &value.replace("%2F", "/"))));
        return Ok(member("git", url) + &reference.unwrap_or_default());
    }
    let sibling = Path::new(env!("CARGO_MANIFEST_DIR")).parent().and_then(in_checkout);
    Ok(sibling.map_or(member("version", env!("CARGO_PKG_VERSION")), |dir| member("path", &dir.to_string_lossy())))
}

/// `cargo install` records the source beside its `bin` folder.
fn installed_from_git() -> Option<String> {
    let record =
        std::fs::read_to_string(std::env::current_exe().ok()?.parent()?.with_file_name(".crates.toml")).ok()?;
    let line = record.lines().find(|line| line.starts_with("\"cuda-build-cli "))?;
    Some(line.split_once("(git+")?.1.split_once('#')?.0.to_owned())
}
