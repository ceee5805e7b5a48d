//! Every option in `nvcc --help` takes effect, or is refused with a remedy.
//!
//! An option's effect is the words that it adds to plain nvcc's commands. Each must be in ours, or in a link line.

use end_to_end::*;
use std::collections::BTreeSet;

/// For options whose help lists no values.
const VALUES: &str = "pre-include=forced.h library=m define-macro=A=1 undefine-macro=A include-path=folder system-include=folder \
    library-path=folder compiler-bindir=g++-11 compiler-options=-fwrapv linker-options=--as-needed ptxas-options=-O1 \
    nvlink-options=-w options-file=options keep-dir=kept entries=k maxrregcount=32 diag-error=177 diag-suppress=177 diag-warn=177 \
    ftemplate-depth=500 ftemplate-backtrace-limit=5 frandom-seed=7 machine=64 x=cu std=c++17";

/// Each option, with a value other than its default.
fn options(help: &str) -> Vec<String> {
    let spell = |section: &str| {
        let usage: Vec<&str> = section.lines().next().unwrap().split("(-").next().unwrap().split_whitespace().collect();
        let text = section.split_whitespace().collect::<Vec<_>>().join(" ");
        let quoted = |heading: &str| {
            text.split(heading).nth(1).unwrap_or_default().split(". ").next().unwrap().split('\'').skip(1).step_by(2)
        };
        let allowed = quoted("Allowed values for this option:")
            .filter(|value| quoted("Default value:").all(|default| default != *value))
            .last();
        let listed = VALUES.split_whitespace().find_map(|pair| pair.strip_prefix(&format!("{}=", usage[0])));
        match usage.get(1).filter(|word| !word.starts_with('-')) {
            Some(form) => format!(
                "--{}={}",
                usage[0],
                listed.or(allowed).unwrap_or(if form.contains("true") { "true" } else { "2" })
            ),
            None => format!("--{}", usage[0]),
        }
    };
    help.split("\n--").skip(1).filter(|section| section.starts_with(char::is_alphabetic)).map(spell).collect()
}

/// The words of the commands in a listing, but for those that name files.
fn words(listing: &str) -> BTreeSet<String> {
    let commands = listing.lines().filter_map(|line| line.split_once("#$ ")).map(|(_, command)| command);
    let all =
        commands.filter(|command| !command.split(' ').next().unwrap().contains('=') && !command.starts_with("rm "));
    let is_file = |word: &String| {
        word.contains('/')
            || word.contains("tmpxft")
            || word.starts_with("a.")
            || word.contains("=a.")
            || word.contains("plain")
    };
    all.flat_map(str::split_whitespace)
        .map(|word| word.replace(['"', '\\'], ""))
        .filter(|word| !is_file(word))
        .collect()
}

fn walk(release: &str, mode: &str) {
    let mut project = Project::new(&format!("walk-{}-{mode}", release.replace('.', "-")));
    let (setters, phases): (_, &[&str]) = match mode {
        "embed" => (r#".embed("a")"#, &["-fatbin -gencode=arch=compute_80,code=sm_80 a.cu"]),
        "compile" => (r#".compile("a")"#, &["-c -gencode=arch=compute_80,code=sm_80 a.cu"]),
        "rdc" => {
            (r#".rdc(true).compile("a")"#, &["-dc -gencode=arch=compute_80,code=sm_80 a.cu", "-dlink -arch=sm_80 a.o"])
        }
        _ => (
            r#".lto(true).compile("a")"#,
            &["-dc -gencode=arch=compute_80,code=lto_80 a.cu", "-dlink -dlto -arch=sm_80 a.o"],
        ),
    };
    project.toolkit(release).script(&format!(r#"Build::new().file("a.cu").flag("-ccbin=g++-11"){setters};"#));
    project
        .file("a.cu", "extern \"C\" __global__ void k(float* x) { *x = *x / 3; }\n")
        .file("src/main.rs", "fn main() {}");
    project.file("forced.h", "").file("options", "-DFROM_FILE").file("folder/file", "").file("kept/file", "");
    let (script, toolkit) = (project.build_script(), toolkit(release));
    let nvcc = |args: &str| {
        project.command(toolkit.nvcc()).args(["-ccbin=g++-11", "-std=c++17"]).args(args.split_whitespace()).outcome()
    };
    let plain = |phase: &str, option: &str| words(&nvcc(&format!("--dryrun {phase} {option} -o plain")).stderr);
    nvcc("-dc -arch=sm_80 a.cu").ok();
    let usual: Vec<_> = phases.iter().map(|phase| plain(phase, "")).collect();

    let (options, mut taken, mut faults) = (options(&nvcc("--help").stdout), 0, Vec::new());
    for option in &options {
        let ours = project
            .by_hand(&script, "out")
            .env("CUDAFLAGS", format!("--verbose {option}"))
            .env("CUDA_BUILD_CACHE", "off")
            .outcome();
        if !ours.success {
            let plain_fails = || {
                phases.iter().any(|phase| {
                    !nvcc(&format!("{phase} {option} -o {}", if phase.contains("-dc") { "a.o" } else { "plain" }))
                        .success
                })
            };
            let is_refused = ours.stderr.contains("(from CUDAFLAGS)") && ours.stderr.contains("\nhelp: ");
            faults.extend((!is_refused && !plain_fails()).then(|| format!("{option} fails: {}", ours.stderr)));
            nvcc("-dc -arch=sm_80 a.cu").ok();
            continue;
        }
        taken += 1;
        let (run, name) = (words(&ours.stdout), option.split('=').next().unwrap());
        // Where nvcc itself is called, it is given the option.
        let whole_calls: Vec<&str> = ours.stdout.lines().filter(|line| line.contains("/nvcc ")).collect();
        for (phase, usual) in phases.iter().zip(&usual) {
            let is_passed = whole_calls
                .iter()
                .any(|call| call.contains("-dlink") == phase.contains("-dlink") && call.contains(name));
            let lost: Vec<_> =
                plain(phase, option).into_iter().filter(|word| !usual.contains(word) && !run.contains(word)).collect();
            if !is_passed && !lost.is_empty() && !is_excused(name, phase, &ours.stdout) {
                faults.push(format!("{option} loses {lost:?} of {phase}"));
            }
        }
    }
    assert!(
        options.len() > 100 && taken > 50 && faults.is_empty(),
        "{release} {mode}: {taken} taken\n{}",
        faults.join("\n")
    );
}

/// Options that take effect in another way than through the same words.
fn is_excused(name: &str, phase: &str, directives: &str) -> bool {
    match name {
        "--library" => directives.contains("rustc-link-lib=m\n"),
        "--library-path" => directives.contains("/folder"),
        "--compiler-options" => directives.contains("-Xcompiler=-fwrapv"),
        "--options-file" | "--pre-include" | "--define-macro" | "--undefine-macro" | "--include-path"
        | "--system-include" => phase.contains("-dlink"),
        // They choose what the build makes, and turn on its device link.
        "--compile" | "--device-c" | "--device-w" | "--dlink-time-opt" | "--lto" | "--x" => true,
        // The scheduler runs the steps side by side itself.
        "--threads" | "--jobserver" => true,
        _ => false,
    }
}

#[test]
#[ignore = "needs .ci/setup"]
fn slow_the_newest_toolkits_options_in_embed() {
    walk(NEWEST, "embed");
}

#[test]
#[ignore = "needs .ci/setup, and takes minutes"]
fn slow_the_newest_toolkits_options_in_libraries() {
    ["compile", "rdc", "lto"].iter().for_each(|mode| walk(NEWEST, mode));
}

#[test]
#[ignore = "needs .ci/setup, and takes minutes"]
fn slow_the_oldest_toolkits_options() {
    ["embed", "compile", "rdc", "lto"].iter().for_each(|mode| walk("11.8", mode));
}
