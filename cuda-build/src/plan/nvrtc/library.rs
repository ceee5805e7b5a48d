//! libnvrtc, loaded when the first file needs it.

use crate::error::{Error, Result};
use crate::toolkit::library::Located;
use crate::{Toolkit, files};
use libloading::Library;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Program = *mut c_void;

pub struct Nvrtc {
    /// The built-ins first: NVRTC opens them by name, which finds them only if they are loaded.
    files: Vec<PathBuf>,
    loaded: OnceLock<Result<&'static Library, String>>,
}

impl Nvrtc {
    pub fn new(located: &Located, toolkit: &Toolkit) -> Result<Self> {
        let dlls = ["nvrtc-builtins64_*.dll", "nvrtc64_*_0.dll"]
            .iter()
            .flat_map(|name| files::matching(toolkit.root(), &format!("bin/**/{name}")));
        let shared =
            ["nvrtc-builtins", "nvrtc"].iter().filter_map(|name| located.shared_files(name).into_iter().next());
        let files: Vec<_> = if cfg!(windows) { dlls.collect() } else { shared.collect() };
        if files.is_empty() {
            return Err(
                Error::new(format!("{toolkit} has no shared libnvrtc")).help("install it, or use Compiler::Nvcc")
            );
        }
        Ok(Nvrtc { files, loaded: OnceLock::new() })
    }

    fn library(&self) -> Result<&'static Library, String> {
        let load = || {
            // SAFETY: these are the toolkit's own libraries. They stay loaded, as they register exit handlers.
            let open = |file: &PathBuf| {
                unsafe { Library::new(file) }
                    .map(|library| &*Box::leak(Box::new(library)))
                    .map_err(|cause| format!("cannot load {}: {cause:?}", file.display()))
            };
            self.files.iter().map(open).reduce(Result::and).unwrap_or_else(|| Err("no library".into()))
        };
        self.loaded.get_or_init(load).clone()
    }

    /// The PTX and the warnings, or the errors.
    pub fn compile(&self, source: &str, options: &[String]) -> Result<(String, String), String> {
        let library = self.library()?;
        let c_text =
            |bytes: &[u8]| CString::new(bytes).map_err(|_| format!("{source} holds a NUL byte; save it as UTF-8"));
        let content = files::read(source.as_ref()).map_err(|error| error.to_string())?;
        let (content, name) =
            (c_text(content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&content))?, c_text(source.as_bytes())?);
        let options = options.iter().map(|option| c_text(option.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();

        // SAFETY: each function has the type that nvrtc.h gives it, every pointer outlives its call,
        // and each buffer has the size that NVRTC asked for.
        unsafe {
            unsafe fn get<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
                unsafe { library.get::<T>(name) }.map(|symbol| *symbol).map_err(|_| format!("libnvrtc has no {name}"))
            }
            type Create = unsafe extern "C" fn(
                *mut Program,
                *const c_char,
                *const c_char,
                c_int,
                *const *const c_char,
                *const *const c_char,
            ) -> c_int;
            let mut program = null_mut();
            if get::<Create>(library, "nvrtcCreateProgram")?(
                &mut program,
                content.as_ptr(),
                name.as_ptr(),
                0,
                null(),
                null(),
            ) != 0
            {
                return Err("NVRTC cannot create a program".into());
            }
            let compile = get::<unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int>(
                library,
                "nvrtcCompileProgram",
            )?;
            let status = compile(program, pointers.len() as c_int, pointers.as_ptr());
            let fetch = |what: &str| -> Result<String, String> {
                let mut size = 0;
                get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(library, &format!("nvrtcGet{what}Size"))?(
                    program, &mut size,
                );
                let mut buffer = vec![0u8; size.max(1)];
                get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(library, &format!("nvrtcGet{what}"))?(
                    program,
                    buffer.as_mut_ptr(),
                );
                Ok(String::from_utf8_lossy(&buffer).trim_end_matches('\0').to_owned())
            };
            let result = fetch("ProgramLog").and_then(|log| {
                if status == 0 {
                    Ok((fetch("PTX")?, log))
                } else {
                    Err(if log.is_empty() { format!("NVRTC's status was {status}") } else { log })
                }
            });
            get::<unsafe extern "C" fn(*mut Program) -> c_int>(library, "nvrtcDestroyProgram")?(&mut program);
            result
        }
    }
}
