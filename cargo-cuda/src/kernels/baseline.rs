//! The JSON of `cargo cuda kernels`, which is also the baseline for `--check`.

use super::list::{Kernel, MEASURES, Usage};
use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;

const FORMAT: u64 = 1;

/// `before` gives a kernel's usage in the build before, where that differs.
pub fn to_json(kernels: &[Kernel], before: &dyn Fn(&Kernel) -> Option<Usage>) -> String {
    let line = |kernel: &Kernel| {
        let mut entry = json!(kernel);
        before(kernel).iter().for_each(|usage| entry["before"] = json!(usage));
        format!("    {entry}")
    };
    format!(
        "{{\n  \"format\": {FORMAT},\n  \"kernels\": [\n{}\n  ]\n}}\n",
        kernels.iter().map(line).collect::<Vec<_>>().join(",\n")
    )
}

fn read(file: &Path) -> Result<Vec<Kernel>> {
    let text = std::fs::read_to_string(file)?;
    let mut json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    match json["format"].as_u64().context("it has no `format`")? {
        FORMAT => Ok(serde_json::from_value(json["kernels"].take())?),
        format => bail!("it has format {format}, and this cargo-cuda reads only format {FORMAT}"),
    }
}

/// Fails if a kernel needs more of anything than in the baseline, or is new and spills.
pub fn check(file: &Path, kernels: &[Kernel]) -> Result<()> {
    let renew = format!("`cargo cuda kernels --json > {}`", file.display());
    let baseline = read(file).map_err(|cause| {
        anyhow!("cannot read the baseline {}: {cause}\nhelp: write it with {renew}", file.display())
    })?;
    let limits: HashMap<_, _> = baseline.iter().map(|kernel| (kernel.id(), kernel.usage)).collect();
    if !kernels.iter().any(|kernel| limits.contains_key(&kernel.id()) && kernel.cubin.is_some()) {
        bail!(
            "the baseline {} has none of the machine code that was built\nhelp: build for the same architectures, or write it again with {renew}",
            file.display()
        );
    }
    let mut faults = Vec::new();
    for kernel in kernels {
        let limit = limits.get(&kernel.id()).copied().unwrap_or(Usage { spills: Some(0), ..Usage::default() });
        for ((measure, now), most) in MEASURES.iter().zip(kernel.usage.values()).zip(limit.values()) {
            if let Some((now, most)) = now.zip(most).filter(|(now, most)| now > most) {
                faults.push(format!(
                    "  {} ({}, {}): {measure} grew from {most} to {now}\n",
                    kernel.name, kernel.source, kernel.arch
                ));
            }
        }
    }
    if !faults.is_empty() {
        bail!(
            "kernels have grown past the baseline {}\n{}help: if that is intended, write it again with {renew}",
            file.display(),
            faults.concat()
        );
    }
    crate::ui::status("Checked", &format!("{} kernels against {}", kernels.len(), file.display()));
    Ok(())
}
