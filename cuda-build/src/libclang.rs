//! Loads libclang: the one in `LIBCLANG_PATH`, else the machine's, else the one that `cargo cuda` installed.

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::toolkit::store;
use clang_sys::SharedLibrary;
use std::path::PathBuf;
use std::sync::Arc;

/// Loads it for this thread, where bindgen would panic on a failure.
pub fn load(cx: &Context) -> Result<Arc<SharedLibrary>> {
    let is_named = cx.env.get("LIBCLANG_PATH").is_some();
    if let Some(loaded) = clang_sys::get_library() {
        return Ok(loaded);
    }
    let found =
        clang_sys::load_manually().or_else(|cause| if is_named { Err(cause) } else { installed(cx).ok_or(cause) });
    let library = Arc::new(found.map_err(|cause| {
        Error::new(ErrorKind::Tool, "bindings need libclang, and none could be loaded")
            .evidence(cause.chars().take(300).collect::<String>())
            .help("install it (Debian and Ubuntu: libclang-dev; Fedora: clang-libs), set LIBCLANG_PATH, or run `cargo cuda install libclang`")
    })?);
    clang_sys::set_library(Some(library.clone()));
    Ok(library)
}

/// The file behind a library that [`load`] gave.
pub fn file_of(cx: &Context, library: &SharedLibrary) -> PathBuf {
    Some(library.path().to_owned()).filter(|path| path.exists()).or_else(|| installed_file(cx)).unwrap_or_default()
}

fn installed_file(cx: &Context) -> Option<PathBuf> {
    let dir = store::installed_libclang(cx)?;
    ["libclang.so*", "libclang.dll"].iter().find_map(|name| files::matching(&dir, name).pop())
}

/// clang-sys takes a path only from the environment, and setting a variable is unsound beside the caller's threads.
/// But it searches the loader's path, on which cargo puts its folder for programs. So a link is put there for a moment.
fn installed(cx: &Context) -> Option<SharedLibrary> {
    let file = installed_file(cx)?;
    let programs = cx.env.host_programs_dir()?;
    files::create_dir(&programs).ok()?;
    // Other build scripts use the same link.
    let _turn = std::fs::File::open(&programs).and_then(|dir| dir.lock().map(|()| dir));
    // SAFETY: it is the library that bindgen is about to load. Opened by its own path, it finds its dependencies.
    let _opened = unsafe { libloading::Library::new(&file) }.ok()?;
    let link = programs.join(if cfg!(windows) { "libclang.dll" } else { "libclang.so" });
    files::link(&file, &link).ok()?;
    let loaded = clang_sys::load_manually().ok();
    let _ = std::fs::remove_file(link);
    loaded
}
