//! What each output of a recent build was made of, for `cargo cuda kernels` and `cargo cuda timings`.
//!
//! It is kept in the cache, which also holds the files themselves. So it outlives `cargo clean`.

use crate::env::Env;
use crate::{files, package};
use engine::{Digest, DiskStore, Record, Store};
use std::sync::LazyLock;

const LOG: &str = "outputs";

/// An object file or an image.
#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    /// Its source, for people.
    pub label: String,
    /// Its bytes in the cache.
    pub blob: Digest,
    /// Whether it is the device link of the others.
    pub is_linked: bool,
}

/// One call of `compile`, `embed`, CMake or the launcher.
#[derive(Default)]
pub struct Output {
    /// Its files.
    pub products: Vec<Product>,
    /// Those of the last build that made others.
    pub before: Vec<Product>,
    /// The timeline of the last build that compiled something.
    pub timeline: Option<Digest>,
}

/// A library and embedded kernels may have one name.
fn key(dir: &str, name: &str, kind: &str) -> Digest {
    Digest::of_list(["last output", dir, name, kind])
}

impl Output {
    fn read(store: &DiskStore, key: Digest) -> Output {
        let mut output = Output::default();
        for row in store.record(key).unwrap_or_default().rows() {
            let [kind, blob, label, is_linked] = &row[..] else { continue };
            let Some(blob) = Digest::parse(blob) else { continue };
            let product = Product { label: label.clone(), blob, is_linked: is_linked == "true" };
            match kind.as_str() {
                "product" => output.products.push(product),
                "before" => output.before.push(product),
                _ => output.timeline = Some(blob),
            }
        }
        output
    }
}

/// The products that the last build recorded for an output of this package.
#[cfg(feature = "cmake")]
pub(crate) fn products(store: &DiskStore, name: &str) -> Vec<Product> {
    Output::read(store, key(&files::text(&files::absolute(".".as_ref())), name, "")).products
}

pub(crate) fn record(
    env: &Env,
    store: &DiskStore,
    name: &str,
    is_image: bool,
    products: Vec<Product>,
    timeline: Option<Digest>,
) {
    static SCRIPT_RUN: LazyLock<String> = LazyLock::new(files::unique_name);
    let here = files::absolute(".".as_ref());
    if package::is_dependency(&here) {
        return;
    }
    let (dir, mut record) = (files::text(&here), Record::default());
    let kind = if is_image { "image" } else { "" };
    let last = Output::read(store, key(&dir, name, kind));
    let before = if last.products == products { &last.before } else { &last.products };
    for (kind, list) in [("product", &products), ("before", before)] {
        list.iter()
            .for_each(|file| record.push(&[kind, &file.blob.to_string(), &file.label, &file.is_linked.to_string()]));
    }
    timeline.or(last.timeline).iter().for_each(|blob| record.push(&["timeline", &blob.to_string(), "", ""]));
    store.put_record(key(&dir, name, kind), &record);
    store.append_to_log(LOG, &Record::of(&[&dir, name, kind, if env.in_build_script() { &SCRIPT_RUN } else { "" }]));
}

/// The outputs of the last builds in, below or around a folder, each with its own folder and its name.
#[cfg(feature = "tool")]
pub fn around(store: &DiskStore, here: &std::path::Path) -> Vec<(std::path::PathBuf, String, Output)> {
    use std::collections::{BTreeMap, BTreeSet};
    use std::path::Path;

    // A script's run replaces all the outputs of the one before. The launcher's runs stand side by side.
    let mut latest = BTreeMap::<(String, bool), (String, BTreeSet<(String, String)>)>::new();
    for row in store.log(LOG).rows() {
        let Ok([dir, name, kind, run]) = <[String; 4]>::try_from(row) else { continue };
        let (known_run, names) = latest.entry((dir, run.is_empty())).or_default();
        if std::mem::replace(known_run, run.clone()) != run {
            names.clear();
        }
        names.insert((name, kind));
    }
    let mut outputs = Vec::new();
    for ((dir, is_launcher), (_, names)) in latest {
        let folder = Path::new(&dir);
        let is_near = folder.starts_with(here) || here.starts_with(folder);
        for (name, kind) in
            names.into_iter().filter(|(name, _)| if is_launcher { folder.join(name).exists() } else { is_near })
        {
            let output = Output::read(store, key(&dir, &name, &kind));
            if is_near || output.products.iter().any(|product| Path::new(&product.label).starts_with(here)) {
                outputs.push((folder.to_owned(), name, output));
            }
        }
    }
    outputs
}
