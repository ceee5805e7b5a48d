//! Typed cudarc launchers, from the debug information that the compiler writes into PTX.
//!
//! A cached step turns each file's PTX into Rust; `attach` then joins the files of one build.

mod dependencies;
mod dwarf;
mod generate;
mod layout;
mod model;
mod ptx;

use crate::arch::Arch;
use crate::digest::Digest;
use crate::emit::embed::Module;
use crate::env::Env;
use crate::error::Result;
use crate::files;
use crate::plan::{Step, marker};
use crate::process::Command;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

const OUTPUT: &str = "unit.launchers";
const SUPPORT: &str = include_str!("support.rs.in");
/// Part of the step's key, so that a change here is never hidden by the cache.
const GENERATOR: [&str; 6] = [
    include_str!("mod.rs"),
    include_str!("dwarf.rs"),
    include_str!("generate.rs"),
    include_str!("layout.rs"),
    include_str!("model.rs"),
    include_str!("ptx.rs"),
];

/// A small float: our name, its bits, and the crate and type that cudarc knows it by.
const SMALL_FLOATS: [(&str, &str, &str, &str); 4] = [
    ("Half", "u16", "half", "f16"),
    ("Bfloat16", "u16", "half", "bf16"),
    ("Fp8E4M3", "u8", "float8", "F8E4M3"),
    ("Fp8E5M2", "u8", "float8", "F8E5M2"),
];

/// The step that reads each architecture's PTX and debug PTX.
pub(crate) fn step(archs: &[Arch], ptx: &[String], debug_ptx: &[String]) -> Step {
    let per_arch = archs
        .iter()
        .zip(ptx)
        .zip(debug_ptx)
        .flat_map(|((arch, ptx), debug)| [format!("sm_{}", arch.id()), marker::file(ptx), marker::file(debug)]);
    let command =
        Command::new(format!("launchers-{}", Digest::of_list(GENERATOR))).args([marker::file(OUTPUT)]).args(per_arch);
    let function = |args: &[String]| {
        let read = |path: &String| files::read_text(path.as_ref()).map_err(|error| error.to_string());
        let mut model = model::Model::default();
        for arch in args[1..].chunks(3) {
            model.add(&arch[0], &read(&arch[1])?, &read(&arch[2])?);
        }
        let (fields, warnings) = generate::file(&model, args.len() / 3);
        files::write(args[0].as_ref(), fields.join("\0").as_bytes()).map_err(|error| error.to_string())?;
        Ok(warnings)
    };
    Step {
        function: Some(Arc::new(function)),
        ..Step::new("launchers", command, 0.02).reading(ptx).reading(debug_ptx).writing([OUTPUT])
    }
}

/// Fills in each module from its step's output, and gives the code that they share.
pub(crate) fn attach(env: &Env, modules: &mut [Module], outputs: &[PathBuf]) -> Result<String> {
    let mut texts = outputs.iter().map(|path| files::read_text(path)).collect::<Result<Vec<_>>>()?;
    // With no toolkit, for docs alone, a module has no kernels.
    texts.resize(modules.len(), generate::file(&model::Model::default(), 0).0.join("\0"));
    let outputs: Vec<Vec<&str>> = texts.iter().map(|text| text.split('\0').collect()).collect();

    // A type is defined by the first file that has it, so that one buffer suits every module.
    // Each file may know only a lower bound of its alignment.
    let mut alignments: HashMap<&str, u64> = HashMap::new();
    for definition in outputs.iter().flat_map(|fields| fields[1..].chunks(4)) {
        let known = alignments.entry(definition[1]).or_default();
        *known = definition[2].parse().unwrap_or(1).max(*known);
    }
    let mut homes: HashMap<&str, String> = HashMap::new();
    for (module, fields) in modules.iter_mut().zip(&outputs) {
        for definition in fields[1..].chunks(4) {
            let &[name, identity, _, text] = definition else { continue };
            module.launchers += &match homes.get(identity) {
                Some(home) => format!("    pub use super::{home} as {name};\n"),
                None => text.replace(layout::ALIGNMENT, &alignments[identity].to_string()),
            };
            homes.entry(identity).or_insert_with(|| format!("{}::{name}", module.name));
        }
        module.launchers += fields[0];
    }

    let used = |name: &str| texts.iter().any(|text| text.matches(&format!("types::{name}")).next().is_some());
    let floats: Vec<_> = SMALL_FLOATS.iter().filter(|(name, ..)| used(name)).collect();
    let dependencies = if floats.is_empty() { HashMap::new() } else { dependencies::names(env)? };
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
        "{SUPPORT}\n/// The small floats that these kernels use.\n#[allow(dead_code, unused_imports)]\npub mod types {{\n{types}}}\n"
    ))
}
