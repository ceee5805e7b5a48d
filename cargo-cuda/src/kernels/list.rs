//! The kernels of the last build, read from its files in the cache.

use super::{cubin, fatbin, spills};
use anyhow::{Context as _, Result, anyhow, bail};
use cuda_build::tool::{self, Context, DiskStore, Output, Product, Store};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub const MEASURES: [&str; 6] = ["registers", "spills", "stack", "shared", "constant", "code"];

/// All but the registers are bytes. Nothing is known of a kernel that is only PTX.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub registers: Option<u64>,
    pub spills: Option<u64>,
    pub stack: Option<u64>,
    pub shared: Option<u64>,
    pub constant: Option<u64>,
    pub code: Option<u64>,
}

impl Usage {
    /// In the order of [`MEASURES`].
    pub fn values(&self) -> [Option<u64>; 6] {
        [self.registers, self.spills, self.stack, self.shared, self.constant, self.code]
    }
}

/// One kernel for one architecture.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub symbol: String,
    pub source: String,
    pub arch: String,
    #[serde(flatten)]
    pub usage: Usage,
    /// The PTX of its file, if that is known.
    #[serde(skip)]
    pub ptx: Option<Rc<[u8]>>,
    /// The machine code of its file, and its index among the symbols there.
    #[serde(skip)]
    pub cubin: Option<(Rc<[u8]>, usize)>,
}

impl Kernel {
    /// What makes it the same kernel in another build.
    pub fn id(&self) -> (&str, &str, &str) {
        (&self.source, &self.symbol, &self.arch)
    }
}

pub struct LastBuild<'a> {
    cx: &'a Context,
    pub store: DiskStore,
    /// Labels are relative to it.
    root: PathBuf,
    /// Each with its folder and its name.
    pub outputs: Vec<(PathBuf, String, Output)>,
}

impl<'a> LastBuild<'a> {
    pub fn find(cx: &'a Context) -> Result<Self> {
        if tool::cache_dir(&cx.env)?.is_none() {
            bail!("builds are recorded in the cache, which is off\nhelp: unset CUDA_BUILD_CACHE, and build again");
        }
        let (store, here) = (tool::open_cache(&cx.env)?, std::env::current_dir()?);
        let outputs = tool::last_outputs(&store, &here);
        if outputs.is_empty() {
            bail!("no build of CUDA code is recorded for this folder\nhelp: {REBUILD}");
        }
        let root = crate::project::Project::find(&[]).ok().and_then(|project| project.root).unwrap_or(here);
        Ok(LastBuild { cx, store, root, outputs })
    }

    /// A source's label, from the workspace's root.
    pub fn label(&self, dir: &Path, label: &str) -> String {
        dir.join(label).strip_prefix(&self.root).map_or(label.to_owned(), |path| path.display().to_string())
    }

    /// `wanted` chooses by name and source. Finding the spills can take as long as assembling those kernels did.
    pub fn kernels(
        &self,
        products: fn(&Output) -> &[Product],
        wanted: &dyn Fn(&Kernel) -> bool,
        with_spills: bool,
    ) -> Result<Vec<Kernel>> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for (dir, _, output) in &self.outputs {
            let (mut own, mut linked) = (Vec::new(), Vec::new());
            for product in products(output).iter().filter(|product| seen.insert((product.blob, product.label.clone())))
            {
                let source = self.label(dir, &product.label);
                let bytes = self
                    .store
                    .blob(product.blob)
                    .ok_or_else(|| anyhow!("the cache no longer has the code of {source}\nhelp: {REBUILD}"))?;
                let kernels = match product.is_linked {
                    true => self.read(&bytes, &source, &|_| true, false).map(|kernels| linked.extend(kernels)),
                    false => self.read(&bytes, &source, wanted, with_spills).map(|kernels| own.extend(kernels)),
                };
                kernels.with_context(|| format!("cannot read the code of {source}"))?;
            }
            all.extend(after_linking(own, linked, wanted));
        }
        all.sort_by(|a, b| {
            (&a.source, &a.name, &a.symbol, tool::files::numbers(&a.arch)).cmp(&(
                &b.source,
                &b.name,
                &b.symbol,
                tool::files::numbers(&b.arch),
            ))
        });
        Ok(all)
    }

    fn read(
        &self,
        file: &[u8],
        source: &str,
        wanted: &dyn Fn(&Kernel) -> bool,
        with_spills: bool,
    ) -> Result<Vec<Kernel>> {
        let (entries, mut kernels) = (fatbin::entries(file)?, Vec::new());
        let kernel = |symbol: &str, arch: String| Kernel {
            name: tool::demangled(symbol),
            symbol: symbol.to_owned(),
            source: source.to_owned(),
            arch,
            usage: Usage::default(),
            ptx: None,
            cubin: None,
        };
        for entry in &entries {
            let twin = entries.iter().find(|other| other.arch == entry.arch && other.is_ptx != entry.is_ptx);
            let bytes: Rc<[u8]> = entry.bytes[..].into();
            if entry.is_ptx {
                let text = String::from_utf8_lossy(if twin.is_none() { &bytes } else { &[] });
                let symbols = text.split(".entry ").skip(1).filter_map(|rest| rest.split('(').next());
                kernels.extend(
                    symbols
                        .map(|symbol| Kernel {
                            ptx: Some(bytes.clone()),
                            ..kernel(symbol.trim(), format!("compute_{}", entry.arch))
                        })
                        .filter(wanted),
                );
                continue;
            }
            let arch = format!("sm_{}", entry.arch);
            let mut functions = cubin::kernels(&bytes, tool::files::numbers(&arch)[0])?;
            functions.retain(|function| wanted(&kernel(&function.symbol, arch.clone())));
            let origin = tool::origin_of_cubin(&self.store, &bytes)
                .or_else(|| Some((without_padding(&twin?.bytes), self.plain_ptxas(&arch))));
            let may_spill = with_spills && functions.iter().any(|function| function.stack > 0);
            let spills = origin
                .as_ref()
                .filter(|_| may_spill)
                .map(|(ptx, command)| spills::measure(&self.store, ptx, command, &functions));
            let ptx: Option<Rc<[u8]>> = origin.map(|(ptx, _)| ptx.into());
            for function in functions {
                let usage = Usage {
                    registers: Some(function.registers),
                    spills: if function.stack == 0 {
                        Some(0)
                    } else {
                        spills.as_ref().and_then(|spills| spills.get(&function.symbol).copied())
                    },
                    stack: Some(function.stack),
                    shared: Some(function.shared),
                    constant: Some(function.constant),
                    code: Some(function.code),
                };
                kernels.push(Kernel {
                    usage,
                    ptx: ptx.clone(),
                    cubin: Some((bytes.clone(), function.index)),
                    ..kernel(&function.symbol, arch.clone())
                });
            }
        }
        Ok(kernels)
    }

    fn plain_ptxas(&self, arch: &str) -> Vec<String> {
        let ptxas = tool::find_toolkit(self.cx, None).ok().and_then(|toolkit| tool::toolkit_program(&toolkit, "ptxas"));
        ptxas.map(|ptxas| vec![ptxas.display().to_string(), format!("-arch={arch}")]).unwrap_or_default()
    }
}

const REBUILD: &str = "touch build.rs, and run `cargo build`";

fn without_padding(ptx: &[u8]) -> Vec<u8> {
    ptx.split(|byte| *byte == 0).next().unwrap_or_default().to_vec()
}

/// The device link has the final numbers, and each source its own label, PTX and spills. With LTO, only the link has code.
fn after_linking(mut own: Vec<Kernel>, linked: Vec<Kernel>, wanted: &dyn Fn(&Kernel) -> bool) -> Vec<Kernel> {
    if own.iter().all(|kernel| kernel.cubin.is_none()) && !linked.is_empty() {
        return linked.into_iter().filter(wanted).collect();
    }
    let linked: HashMap<_, _> = linked.iter().map(|kernel| ((&kernel.symbol, &kernel.arch), kernel)).collect();
    for kernel in &mut own {
        if let Some(found) = linked.get(&(&kernel.symbol, &kernel.arch)).map(|found| (found.usage, found.cubin.clone()))
        {
            (kernel.usage, kernel.cubin) = (Usage { spills: kernel.usage.spills, ..found.0 }, found.1);
        }
    }
    own
}
