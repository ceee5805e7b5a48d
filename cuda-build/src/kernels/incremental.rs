//! Reuses machine code by kernel: assembles a slice of the PTX for each kernel that the cache lacks, and links them all.

use super::part::read_ptx;
use super::ptx::{self, Item, Module, Section};
use super::stored::Stored;
use super::{Stop, Whole, line_tables};
use crate::files;
use engine::{Action, Arg, Call, Digest, Exit, Report, Workers};
use std::borrow::Cow;
use std::path::Path;

/// Does the work of a `ptxas` action, which has one input and one output.
pub fn assemble(call: &Call, workers: &Workers, nvlink: &Path) -> Result<Exit, Stop> {
    let (action, stored) = (call.action, Stored(workers));
    let slices = slices(&Module::parse(&read_ptx(&call.dir.join(&action.inputs[0]))?)?)?;
    let name = |slice: usize, ending: &str| format!("{}.{slice}.{ending}", action.outputs[0]);
    let keys: Vec<Digest> = slices.iter().map(|text| stored.key("slice", Digest::of(text))).collect();

    let (mut missing, mut parts) = (Vec::new(), Vec::new());
    for (slice, text) in slices.iter().enumerate() {
        match stored.bytes(keys[slice]) {
            Some(cubin) => files::write(&call.dir.join(name(slice, "cubin")), &cubin)?,
            None => {
                files::write(&call.dir.join(name(slice, "ptx")), text.as_bytes())?;
                missing.push(slice);
            }
        }
    }
    missing.sort_by_key(|slice| std::cmp::Reverse(slices[*slice].len()));
    for &slice in &missing {
        let rename = |arg: &Arg| match arg {
            Arg::Input(_) => Arg::Input(name(slice, "ptx")),
            Arg::Output(_) => Arg::Output(name(slice, "cubin")),
            other => other.clone(),
        };
        parts.push(
            action.part(&action.name.replace("ptxas", "slice")).args(action.args.iter().map(rename)).args(["-ewp"]),
        );
    }
    let cores = workers.reserve(parts.len().min(workers.load().cores).saturating_sub(1));
    let results = workers.run_parts(&parts, Some(cores), &|at, exit| {
        let Exit::Succeeded(Report { messages, .. }) = exit else { return Ok(None) };
        if messages.is_empty() {
            stored.put_bytes(keys[missing[at]], &files::read(&call.dir.join(name(missing[at], "cubin")))?);
        }
        Ok(Some(messages))
    })?;
    let messages: String = results.into_iter().collect::<Option<_>>().ok_or("a slice of it cannot be assembled")?;

    let target = action.args.iter().filter_map(Arg::text).filter(|arg| arg.starts_with("-arch=") || *arg == "-m64");
    let link = Action {
        tool: engine::Tool::Program(nvlink.to_owned()),
        in_work_dir: true,
        response_option: Some(crate::listing::OPTIONS_FILE),
        ..action.part("nvlink")
    }
    .args(target)
    .args((0..slices.len()).map(|slice| Arg::Input(name(slice, "cubin"))))
    .args(["-o".into(), Arg::Output(action.outputs[0].clone())]);
    let Exit::Succeeded(mut report) = workers.run(&link, None)? else {
        return Err("its slices cannot be linked".into());
    };
    workers.note(&format!("{} of {} slices assembled", missing.len(), slices.len()));
    report.messages.insert_str(0, &messages);
    Ok(Exit::Succeeded(report))
}

/// One module that defines the variables, and one for each kernel with its own copy of the functions that it calls.
fn slices(module: &Module) -> Result<Vec<String>, Whole> {
    let is_function =
        |name: &String| module.items.iter().any(|item| item.section == Section::Function && item.name == *name);
    for item in &module.items {
        if item.section == Section::Function && !item.is_kernel() && !item.head().trim_start().starts_with(".func") {
            return Err("it exports a device function".to_owned());
        }
        // Copies of a function have different addresses.
        let takes_address =
            |name: &String| item.section == Section::Variable || item.text.contains(&format!(", {name};"));
        if item.uses.iter().any(|name| is_function(name) && takes_address(name)) {
            return Err("it takes the address of a function".to_owned());
        }
    }
    let by_name = module.by_name();
    let write = |positions: Vec<usize>, defines: bool| {
        let items: Vec<Cow<Item>> = positions.into_iter().map(|at| linkable(&module.items[at], defines)).collect();
        let text = ptx::write(&module.header, &items.iter().map(|item| &**item).collect::<Vec<_>>(), &module.trailer);
        line_tables::attach(text).ok_or("its line tables have a form that is not known".to_owned())
    };
    let with = |test: fn(&Item) -> bool| (0..module.items.len()).filter(move |at| test(&module.items[*at]));
    let mut variables: Vec<usize> = with(is_shared_state).flat_map(|at| module.needs(&by_name, at)).collect();
    variables.sort_unstable();
    variables.dedup();
    let kernels = with(Item::is_kernel).map(|at| write(module.needs(&by_name, at), false));
    [write(variables, true)].into_iter().chain(kernels).collect()
}

/// Whether it is a variable of which all kernels must see one copy.
fn is_shared_state(item: &Item) -> bool {
    let mut words = item.text.split(' ').take_while(|word| word.starts_with('.'));
    let is_literal = item.is_unnamed() || item.name.starts_with("$str") || item.name.starts_with("__cudart_");
    let is_defined = item.section == Section::Variable && !item.text.starts_with(".extern");
    is_defined && !is_literal && words.any(|word| word == ".global" || word == ".const")
}

fn linkable(item: &Item, defines: bool) -> Cow<'_, Item> {
    if !is_shared_state(item) {
        return Cow::Borrowed(item);
    }
    let definition = item.text.trim_start_matches(".visible ").trim_start_matches(".weak ");
    let declaration = definition.split(" = ").next().unwrap_or_default().trim_end_matches([';', '\n']);
    let text = if defines { format!(".visible {definition}") } else { format!(".extern {declaration};\n") };
    Cow::Owned(Item { text, name: item.name.clone(), uses: Vec::new(), section: item.section })
}
