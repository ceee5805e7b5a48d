//! No module imports one above it.

use cuda_build::tool::files::matching;
use end_to_end::*;

/// From the bottom up. docs/architecture.md says what each is for.
const CUDA_BUILD: &str = "json rust error files revision env diagnostics listing scratch cache cargo context process package \
    flags tracking arch toolkit libclang settings options host kernels launchers plan run decision emit checkout pack build bindings cmake tool";
const CARGO_CUDA: &str = "ui progress release component clients home libclang project install libraries disassembler kernels timings select cell bundle matrix dist pack doctor \
    environment cache launch new pin";

/// The top-level modules that a file's paths name. Documentation may link anywhere.
fn imports(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_name =
        |path: &str| path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>();
    let names = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split("};").next().unwrap().split(',').map(first_name).collect(),
        None => vec![first_name(rest)],
    });
    names.filter(|name| !name.is_empty() && name != "noise").collect()
}

#[test]
fn imports_run_downward() {
    let mut upward = Vec::new();
    for (package, layers) in [("cuda-build", CUDA_BUILD), ("cargo-cuda", CARGO_CUDA)] {
        let root = repository().join(package).join("src");
        let height = |name: &str| layers.split_whitespace().position(|layer| layer == name);
        for file in
            matching(&root, "**/*.rs").iter().filter(|file| !file.ends_with("lib.rs") && !file.ends_with("main.rs"))
        {
            let module = file
                .strip_prefix(&root)
                .unwrap()
                .with_extension("")
                .iter()
                .next()
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned();
            let own = height(&module).unwrap_or_else(|| panic!("give {module} a place in the list"));
            // A name that the crate's root re-exports would hide its module.
            let found = imports(&std::fs::read_to_string(file).unwrap())
                .into_iter()
                .filter(|name| height(name).is_none_or(|other| other > own));
            upward.extend(found.map(|name| format!("{}: {name}", file.display())));
        }
    }
    assert_eq!(upward, [""; 0]);
}
