//! Keeps the headers of other toolkits out of a build.

use super::Toolkit;
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use std::collections::BTreeSet;
use std::path::Path;

/// Headers that come with a toolkit, though a minimal one may lack them.
const OPTIONAL_HEADERS: [&str; 9] =
    ["cublas", "cufft", "curand", "cusparse", "cusolver", "cupti", "nvrtc", "cuda_", "npp"];

/// The number after `#define name` in a header.
pub(crate) fn defined_number(header: &Path, name: &str) -> Option<u64> {
    let text = files::read_text(header).ok()?;
    text.match_indices(name).find_map(|(at, _)| {
        let defined = text[..at].trim_end().ends_with("define");
        text[at + name.len()..].strip_prefix([' ', '\t']).filter(|_| defined)?.split_whitespace().next()?.parse().ok()
    })
}

/// The release, such as `12.9`, of the CUDA headers in `dir`, if it has any.
pub fn header_release(dir: &Path) -> Option<String> {
    let number = defined_number(&dir.join("cuda_runtime_api.h"), "CUDART_VERSION")
        .or_else(|| defined_number(&dir.join("cuda.h"), "CUDA_VERSION"))?;
    Some(format!("{}.{}", number / 1000, number % 1000 / 10))
}

/// Refuses an include folder that would be searched before the toolkit's, and holds another's headers.
pub(crate) fn check_folder(toolkit: &Toolkit, dir: &Path) -> Result<()> {
    match header_release(dir) {
        Some(other) if other != toolkit.release() => Err(mixed(toolkit, dir, &other)),
        _ => Ok(()),
    }
}

/// Refuses a compilation that read another toolkit's headers, wherever it found them.
pub(crate) fn check_headers<'a>(toolkit: &Toolkit, headers: impl Iterator<Item = &'a str>) -> Result<()> {
    // Debian's toolkit shares /usr/include with the C library, so a name alone proves nothing.
    let from_toolkit = |name: &str| {
        matches!(name, "cuda.h" | "driver_types.h" | "library_types.h" | "vector_types.h")
            || OPTIONAL_HEADERS.iter().any(|start| name.starts_with(start))
    };
    let mut suspects = BTreeSet::new();
    for (dir, _) in headers.filter_map(|path| path.rsplit_once('/')).filter(|(_, name)| from_toolkit(name)) {
        if suspects.insert(dir.to_owned()) && files::real(dir.as_ref()) != toolkit.include_dir() {
            check_folder(toolkit, dir.as_ref())?;
        }
    }
    Ok(())
}

fn mixed(toolkit: &Toolkit, dir: &Path, other: &str) -> Error {
    let rows = [
        [
            format!("CUDA {}", toolkit.release()),
            files::text(toolkit.include_dir()),
            format!("the toolkit in use, from {}", toolkit.origin()),
        ],
        [format!("CUDA {other}"), files::text(dir), "also on the include path".to_owned()],
    ];
    Error::new(ErrorKind::BrokenToolkit, "the headers of two CUDA toolkits would be mixed")
        .evidence(crate::error::table(&rows))
        .help("take that folder off the include path; `link(Library::Cudnn)` and its kin make a library's own headers visible without it")
}
