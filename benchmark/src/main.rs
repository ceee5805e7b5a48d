//! Times builds beside the peers, and prints Markdown. It needs what `.ci/setup` installs.
//!
//! `cargo run -p benchmark -- [GROUP ...]`; with no group, all run.

mod case;
mod cluster;
mod contender;
mod heavy;
mod interfaces;
mod scenarios;
mod simulation;
mod timeline;

const GROUPS: [(&str, fn()); 19] = [
    ("crate", interfaces::the_crate_itself),
    ("kernel", scenarios::one_kernel),
    ("dfdx", scenarios::dfdx),
    ("candle-ptx", scenarios::candle_ptx),
    ("candle-lib", scenarios::candle_library),
    ("mistralrs", scenarios::mistralrs_library),
    ("architectures", scenarios::six_architectures),
    ("sources", || println!("The sources of the next five groups are in {}", case::sources().display())),
    ("heavy", heavy::cold),
    ("light", heavy::light),
    ("untuned", heavy::untuned),
    ("edits", heavy::edits),
    ("cutlass", heavy::cutlass),
    ("cluster", cluster::run),
    ("many", scenarios::many_files),
    ("headers", scenarios::many_headers),
    ("settings", interfaces::settings),
    ("bindings", interfaces::bindings),
    ("commands", interfaces::commands),
];

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).collect();
    if let [first, args @ ..] = &asked[..]
        && first == case::AS_SCRIPT
    {
        return case::script(args);
    }
    let names = GROUPS.map(|(name, _)| name);
    assert!(asked.iter().all(|name| names.contains(&name.as_str())), "the groups are {names:?}");
    println!("{} jobs", contender::jobs());
    GROUPS
        .iter()
        .filter(|(name, _)| asked.is_empty() || asked.iter().any(|asked| asked == name))
        .for_each(|(_, run)| run());
}

/// Starts a table.
fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n");
    row(columns);
    row(&vec!["---"; columns.len()]);
}

fn row(cells: &[impl AsRef<str>]) {
    println!("| {} |", cells.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" | "));
}
