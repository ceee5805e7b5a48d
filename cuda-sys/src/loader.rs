//! Opens libraries when they are first called.

use libloading::Library;
use std::sync::OnceLock;

/// The files that hold one module's functions.
pub(crate) struct Libraries {
    names: &'static [&'static str],
    opened: OnceLock<Vec<Result<Library, String>>>,
}

impl Libraries {
    pub const fn new(names: &'static [&'static str]) -> Self {
        Libraries { names, opened: OnceLock::new() }
    }

    fn opened(&self) -> &[Result<Library, String>] {
        // SAFETY: these are the libraries that the program would otherwise have linked.
        let open = |name: &&str| {
            unsafe { Library::new(*name) }.map_err(|cause| {
                std::error::Error::source(&cause).map_or(format!("{name}: {cause}"), ToString::to_string)
            })
        };
        self.opened.get_or_init(|| self.names.iter().map(open).collect())
    }

    /// A function's address, remembered in `known`; zero if it cannot be found.
    pub fn address(&self, known: &OnceLock<usize>, symbol: &str) -> usize {
        // SAFETY: the address is only read here.
        let find =
            |library: &Library| unsafe { library.get::<*const ()>(symbol) }.ok().map(|address| *address as usize);
        *known.get_or_init(|| self.opened().iter().flatten().find_map(find).unwrap_or(0))
    }
}

/// Opens every enabled module's library, and says why for each that cannot be opened.
pub fn load_errors() -> Vec<String> {
    crate::all::LOADED.iter().filter_map(|libraries| libraries.opened().first()?.as_ref().err().cloned()).collect()
}
