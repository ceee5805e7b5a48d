//! The setters that concern only some files of a [`Build`].

use super::Build;
use crate::files;
use crate::settings::{self, Own};
use std::path::Path;

#[derive(Clone, Debug)]
pub enum Addition {
    Flag(String),
    Define(String),
    Include(String),
    Instance(String),
    /// Its name and its defines.
    Variant(String, Vec<String>),
}

impl Addition {
    pub fn setter(&self) -> &'static str {
        match self {
            Addition::Flag(_) => "flag_for",
            Addition::Define(_) => "define_for",
            Addition::Include(_) => "include_for",
            Addition::Instance(_) => "instantiate",
            Addition::Variant(..) => "variant",
        }
    }

    /// Whether naming a file also makes it a source.
    pub fn adds_its_file(&self) -> bool {
        matches!(self, Addition::Instance(_) | Addition::Variant(..))
    }

    /// A variant changes nothing here, as it is a source of its own.
    pub fn apply(&self, own: &mut Own) {
        match self {
            Addition::Flag(flag) => own.flags.push(flag.clone()),
            Addition::Define(define) => own.defines.push(define.clone()),
            Addition::Include(dir) => own.includes.push(dir.clone()),
            Addition::Instance(name) if !own.instances.contains(name) => own.instances.push(name.clone()),
            Addition::Instance(_) | Addition::Variant(..) => {}
        }
    }
}

impl Build {
    /// As [`flag`](Self::flag), for the sources whose path or file name matches a pattern. It must match some.
    ///
    /// ```
    /// cuda_build::Build::new().glob("cuda/*.cu").flag_for("attn*.cu", "--use_fast_math");
    /// ```
    pub fn flag_for(&mut self, pattern: impl AsRef<Path>, flag: impl AsRef<str>) -> &mut Self {
        self.add(pattern.as_ref(), Addition::Flag(flag.as_ref().to_owned()))
    }

    /// As [`define`](Self::define), for some sources. It replaces the build's own macro of that name.
    pub fn define_for<'a>(
        &mut self,
        pattern: impl AsRef<Path>,
        name: &str,
        value: impl Into<Option<&'a str>>,
    ) -> &mut Self {
        self.add(pattern.as_ref(), Addition::Define(settings::definition(name, value.into())))
    }

    /// As [`include`](Self::include), for some sources. The folder is searched before the build's own.
    pub fn include_for(&mut self, pattern: impl AsRef<Path>, dir: impl AsRef<Path>) -> &mut Self {
        self.add(pattern.as_ref(), Addition::Include(files::text(dir.as_ref())))
    }

    /// Builds a source once more, with these macros. A source that has variants is built only as those.
    ///
    /// ```
    /// // `embed` then gives the modules attn_d64 and attn_d128.
    /// cuda_build::Build::new().variant("attn.cu", "d64", [("HEAD", "64")]).variant("attn.cu", "d128", [("HEAD", "128")]);
    /// ```
    pub fn variant<N: AsRef<str>, V: AsRef<str>>(
        &mut self,
        pattern: impl AsRef<Path>,
        name: &str,
        defines: impl IntoIterator<Item = (N, V)>,
    ) -> &mut Self {
        let defines =
            defines.into_iter().map(|(name, value)| settings::definition(name.as_ref(), Some(value.as_ref())));
        self.add(pattern.as_ref(), Addition::Variant(name.to_owned(), defines.collect()))
    }

    /// Builds an instance of a kernel template that the source defines. It is spelled as at the end of that source.
    ///
    /// ```
    /// let mut build = cuda_build::Build::new();
    /// for element in ["float", "__half"] {
    ///     build.instantiate("scale.cu", format!("scale<{element}, 4>"));
    /// }
    /// ```
    pub fn instantiate(&mut self, pattern: impl AsRef<Path>, kernel: impl AsRef<str>) -> &mut Self {
        self.add(pattern.as_ref(), Addition::Instance(kernel.as_ref().trim().to_owned()))
    }

    fn add(&mut self, pattern: &Path, addition: Addition) -> &mut Self {
        self.additions.push((files::text(pattern), addition));
        self
    }
}
