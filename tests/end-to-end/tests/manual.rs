//! The manual's code compiles, and its links and messages are real.

use cuda_build::tool::files::matching;
use end_to_end::*;

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let paths = matching(repository(), "docs/*.md").into_iter().chain(matching(repository(), "*.md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    pages()
        .iter()
        .flat_map(|(_, text)| {
            text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect::<Vec<_>>()
        })
        .collect()
}

/// Each block is the body of a function that is given what the pages take for granted.
#[test]
#[ignore = "too long for the quick run"]
fn every_rust_block_compiles() {
    let project = Project::new("manual");
    let cudarc = r#"cudarc = { version = "0.19", default-features = false, features = ["std", "driver", "nvrtc", "dynamic-loading", "cuda-12000"] }"#;
    let ours = "cuda-build = { path = \"$ROOT/cuda-build\", features = [\"launchers\", \"cmake\", \"bindgen\"] }\ncuda-toolkit-sys = { path = \"$ROOT/cuda-sys\" }";
    project
        .manifest("launchers", &format!("[dependencies]\n{cudarc}\n{ours}"))
        .script(r#"Build::new().file("saxpy.cu").launchers(true).embed("kernels");"#);
    project
        .file("saxpy.cu", &std::fs::read_to_string(repository().join("examples/template/kernels/saxpy.cu")).unwrap());
    let given = "build: &mut cuda_build::Build, context: std::sync::Arc<CudaContext>, stream: &CudaStream, config: LaunchConfig, x: CudaSlice<f32>, mut y: CudaSlice<f32>, n: u32";
    let wrap = |(number, block): (usize, &String)| {
        format!("fn block_{number}({given}) -> Result<(), Box<dyn std::error::Error>> {{\n{block}\nOk(())\n}}\n")
    };
    let blocks = blocks("rust");
    assert!(blocks.len() > 8);
    let functions: String = blocks.iter().enumerate().map(wrap).collect();
    project
        .file("src/main.rs", &format!("#![allow(unused)]\nuse cudarc::driver::*;\n{functions}fn main() {{}}\n"))
        .cargo("check")
        .ok();
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let is_there = file.exists() && (heading.is_empty() || has_heading(std::fs::read_to_string(file).unwrap()));
            assert!(is_there, "{}: {target}", page.display());
        }
    }
}

#[test]
fn every_setter_is_documented() {
    let page = std::fs::read_to_string(repository().join("docs/configuration.md")).unwrap();
    for file in matching(repository(), "cuda-build/src/build/*.rs") {
        let source = std::fs::read_to_string(file).unwrap();
        let heads = source.split("    pub fn ").skip(1).filter_map(|rest| rest.split('{').next());
        for name in
            heads.filter(|head| head.ends_with("-> &mut Self ")).filter_map(|head| head.split(['(', '<']).next())
        {
            assert!(page.contains(&format!("`{name}`")), "{name}");
        }
    }
}

#[test]
fn every_variable_of_ours_is_documented() {
    let page = std::fs::read_to_string(repository().join("docs/configuration.md")).unwrap();
    for source in
        matching(repository(), "cuda-build/src/**/*.rs").iter().map(|path| std::fs::read_to_string(path).unwrap())
    {
        let names = [".get(\"", ".words(\"", ".peek(\"CUDA"]
            .into_iter()
            .flat_map(|call| source.split(call).skip(1))
            .filter_map(|rest| rest.split('"').next());
        for name in names.filter(|name| name.len() > 1 && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')) {
            assert!(page.contains(name), "{name}");
        }
    }
}
