//! The C source that bindgen reads.

use crate::modules::Module;
use cuda_build::Library;
use cuda_build::tool::{Located, files};

pub const WRAPPER: &str = "cuda_sys.h";
/// The headers whose items are bound. Debian keeps them among the C library's.
pub const BOUND: &str =
    r".*[/\\](cu[dbpC]|nv[rpT]|generated_|(driver|vector|library|surface|texture|device)_types)[^/\\]*\.h";
/// Before the name of a `*_STRUCT_SIZE` macro, on the constant that has clang work out its value.
pub const SIZE_PREFIX: &str = "cuda_sys_size_";

/// The endings of CUPTI's headers that are C++, or have no guard and are included by cupti.h.
const LEFT_OUT: [&str; 3] = ["_checkpoint.h", "_pcsampling_util.h", "_cbid.h"];

/// The types that CUPTI's parameter structs take from other projects' headers.
const OTHER_PROJECTS: [(&str, &str); 3] = [
    // cupti_profiler_host.h includes this, though its interface is C.
    ("string", "#ifdef __cplusplus\n#include_next <string>\n#endif\n"),
    ("GL/gl.h", "#pragma once\ntypedef unsigned int GLuint;\ntypedef unsigned int GLenum;\n"),
    (
        "vdpau/vdpau.h",
        "#pragma once\ntypedef unsigned int VdpDevice;\ntypedef unsigned int VdpVideoSurface;\ntypedef unsigned int VdpOutputSurface;\n\
         typedef int VdpGetProcAddress(VdpDevice, unsigned int, void**);\n",
    ),
];

/// For toolkits without NVTX: its handles, and its attributes as opaque types.
const NVTX: &str = "#pragma once
#include <stddef.h>
#include <stdint.h>
typedef uint64_t nvtxRangeId_t;
typedef struct nvtxDomainRegistration_st* nvtxDomainHandle_t;
typedef struct nvtxStringRegistration_st* nvtxStringHandle_t;
typedef struct nvtxResourceHandle* nvtxResourceHandle_t;
typedef struct nvtxSyncUser* nvtxSyncUser_t;
typedef struct nvtxEventAttributes_v2 nvtxEventAttributes_t;
typedef struct nvtxResourceAttributes_v0 nvtxResourceAttributes_t;
typedef struct nvtxSyncUserAttributes_v0 nvtxSyncUserAttributes_t;
";

/// The wrapper, and the stand-ins that it needs beside it.
pub fn files(modules: &[&Module], located: &[Located]) -> Vec<(String, Vec<u8>)> {
    let mut wrapper =
        "#define NVTX_NO_IMPL\n#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n".to_owned();
    let mut stand_ins: Vec<(String, String)> = Vec::new();
    for (module, located) in modules.iter().zip(located) {
        let found = |pattern: &&str| files::matching(&located.include_dir, pattern);
        let headers: Vec<_> = module
            .headers
            .iter()
            .flat_map(found)
            .filter(|path| !LEFT_OUT.iter().any(|ending| path.to_string_lossy().ends_with(ending)))
            .collect();
        if module.library == Library::Cupti {
            stand_ins.extend(OTHER_PROJECTS.map(|(name, text)| (name.to_owned(), text.to_owned())));
            // Before CUDA 12, the generated header does not include them itself.
            wrapper += "#include <nvtx3/nvToolsExt.h>\n#include <nvtx3/nvToolsExtSync.h>\n";
            if !located.include_dir.join("nvtx3").is_dir() {
                stand_ins.push(("nvtx3/nvToolsExt.h".into(), NVTX.into()));
                stand_ins.extend(
                    ["Sync", "Cuda", "CudaRt"]
                        .map(|part| (format!("nvtx3/nvToolsExt{part}.h"), "#include \"nvToolsExt.h\"\n".into())),
                );
            }
        }
        for header in &headers {
            wrapper += &format!("#include <{}>\n", header.file_name().unwrap_or_default().display());
        }
        // bindgen cannot evaluate these macros, which use offsetof.
        for header in headers.iter().filter(|_| module.library == Library::Cupti) {
            let text = String::from_utf8_lossy(&std::fs::read(header).unwrap_or_default()).into_owned();
            let defined = text.split("#define").skip(1).filter_map(|rest| {
                let mut words = rest.split_whitespace().filter(|word| *word != "\\");
                words.next().filter(|name| {
                    !name.contains('(') && words.next().is_some_and(|value| value.contains("STRUCT_SIZE"))
                })
            });
            for name in defined {
                wrapper += &format!(
                    "#if defined({name}) && !defined(SEEN_{name})\n#define SEEN_{name}\nstatic const size_t {SIZE_PREFIX}{name} = {name};\n#endif\n"
                );
            }
        }
    }
    stand_ins.into_iter().chain([(WRAPPER.to_owned(), wrapper)]).map(|(name, text)| (name, text.into_bytes())).collect()
}
