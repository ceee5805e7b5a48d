//! Typed cudarc launchers, from the debug information that the compiler writes into PTX.
//!
//! A cached action turns each file's PTX into Rust; [`join`] then joins the files of one build.

mod dependencies;
mod dwarf;
mod generate;
mod instance;
mod layout;
mod method;
mod model;
mod ptx;
mod templates;

#[cfg(feature = "tool")]
pub use model::demangled;

use crate::arch::Arch;
use crate::context::Context;
use crate::error::Result;
use crate::files;
use engine::{Action, Arg, Record, Report};
use std::collections::HashMap;
use std::path::PathBuf;

/// The code that all modules share.
pub(crate) const SUPPORT: &str = include_str!("support.rs.in");

/// A small float: our name, its bits, and the crate and type that cudarc knows it by.
const SMALL_FLOATS: [(&str, &str, &str, &str); 4] = [
    ("Half", "u16", "half", "f16"),
    ("Bfloat16", "u16", "half", "bf16"),
    ("Fp8E4M3", "u8", "float8", "F8E4M3"),
    ("Fp8E5M2", "u8", "float8", "F8E5M2"),
];

/// The action that reads each architecture's PTX and debug PTX.
pub(crate) fn action(archs: &[Arch], ptx: &[String], debug_ptx: &[String], output: &str) -> Action {
    let mut action = Action::function("launchers", |call| {
        let read = |path: &String| files::read_text(&files::path(path)).map_err(|error| error.to_string());
        let (args, mut model) = (call.args(), model::Model::default());
        for arch in args[1..].chunks(3) {
            model.add(&arch[0], &read(&arch[1])?, &read(&arch[2])?);
        }
        let (record, messages) = generate::file(&model, args.len() / 3);
        files::write(&files::path(&args[0]), record.text().as_bytes()).map_err(|error| error.to_string())?;
        Ok(Report { messages, read: Vec::new() })
    });
    action = action.arg(Arg::Output(output.to_owned()));
    for ((arch, ptx), debug) in archs.iter().zip(ptx).zip(debug_ptx) {
        action = action.args([format!("sm_{}", arch.id()).into(), Arg::Input(ptx.clone()), Arg::Input(debug.clone())]);
    }
    Action { cost: 0.02, ..action }
}

/// Takes each module's name and its action's output. Gives the items of each module.
pub(crate) fn join(modules: &[(&str, Option<&PathBuf>)]) -> Result<Vec<String>> {
    let mut records = Vec::new();
    for (_, output) in modules {
        records.push(match output {
            Some(path) => Record::parse(&files::read_text(path)?),
            // With no toolkit, for docs alone, a module has no kernels.
            None => generate::file(&model::Model::default(), 0).0,
        });
    }
    let outputs: Vec<Vec<Vec<String>>> = records.iter().map(Record::rows).collect();

    // A type is defined by the first file that has it, so that one buffer suits every module.
    // Each file may know only a lower bound of its alignment.
    let mut alignments: HashMap<&str, u64> = HashMap::new();
    for row in outputs.iter().flatten() {
        if let [_, identity, alignment, _] = &row[..] {
            let known = alignments.entry(identity).or_default();
            *known = alignment.parse().unwrap_or(1).max(*known);
        }
    }
    let (mut homes, mut items) = (HashMap::<&str, String>::new(), Vec::new());
    for ((module, _), rows) in modules.iter().zip(&outputs) {
        let mut code = String::new();
        for row in rows {
            let [name, identity, _, text] = &row[..] else { continue };
            code += &match homes.get(identity.as_str()) {
                Some(home) => format!("    pub use super::{home} as {name};\n"),
                None => text.replace(layout::ALIGNMENT, &alignments[identity.as_str()].to_string()),
            };
            homes.entry(identity).or_insert_with(|| format!("{module}::{name}"));
        }
        items.push(code + &rows[0][0]);
    }
    Ok(items)
}

/// Adds the module `types`, which depends on the crates that this one has.
pub(crate) fn with_small_floats(cx: &Context, code: String) -> Result<String> {
    let used = |name: &str| code.matches(&format!("types::{name}")).next().is_some();
    let floats: Vec<_> = SMALL_FLOATS.iter().filter(|(name, ..)| used(name)).collect();
    let dependencies = if floats.is_empty() { HashMap::new() } else { dependencies::names(cx)? };
    let define = |&&(name, bits, package, item): &&(&str, &str, &str, &str)| match dependencies.get(package) {
        Some(krate) => format!("    pub use ::{krate}::{item} as {name};\n"),
        None => layout::newtype(
            name,
            bits,
            &format!("The bits of a small float. Depend on the `{package}` crate to get its `{item}` instead."),
        ),
    };
    let types: String = floats.iter().map(define).collect();
    Ok(format!(
        "{code}\n/// The small floats that these kernels use.\n#[allow(dead_code, unused_imports)]\npub mod types {{\n{types}}}\n"
    ))
}
