//! The Rust text for one file's launchers.

use super::model::{Kernel, Model, Parameter, Type, demangled};
use crate::rust::{Names, doc_code, sanitize};
use engine::Record;
use std::collections::HashMap;

/// What a type must not be called, because the generated code means something else by it.
const TAKEN_TYPES: &str = "Module Aligned IMAGE ARCHS PTX CUDA_VERSION Sized bool str usize isize f32 f64 u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 Ok Err Some None";

struct Writer<'a> {
    model: &'a Model,
    type_names: Vec<String>,
}

/// A row with the `Module`, then a row for each type: its name, identity, alignment and text. With them, the warnings.
pub fn file(model: &Model, arch_count: usize) -> (Record, String) {
    let mut names = Names::reserving(&TAKEN_TYPES.split(' ').collect::<Vec<_>>());
    let type_names = model
        .definitions
        .iter()
        .map(|definition| definition.as_ref().map(|definition| names.claim(&definition.name)).unwrap_or_default())
        .collect();
    let writer = Writer { model, type_names };

    let mut names = Names::reserving(&["load", "function", "raw"]);
    let (mut methods, mut table, mut warnings) = (String::new(), String::new(), String::new());
    for (index, ((symbol, kernel), wanted)) in model.kernels.iter().zip(writer.kernel_names()).enumerate() {
        let name = names.claim(&wanted);
        let layout: Vec<_> = kernel.slots.iter().map(|slot| (slot.size, slot.align)).collect();
        table += &format!(
            "            super::args::Kernel {{ name: {name:?}, symbol: {symbol:?}, parameters: &{layout:?} }},\n"
        );
        let only = if kernel.archs.len() < arch_count {
            format!("\n        ///\n        /// It exists only for {}.", kernel.archs.join(", "))
        } else {
            String::new()
        };
        methods += &match &kernel.parameters {
            Ok(parameters) => writer.launcher(&name, index, symbol, parameters, &only),
            Err(reason) => {
                warnings += &format!("kernel {} has an untyped launcher: {reason}\n", demangled(symbol));
                untyped_launcher(&name, index, symbol, reason, &only)
            }
        };
    }
    for (symbol, type_) in &model.variables {
        methods += &writer.variable(&names.claim(&demangled(symbol)), symbol, type_);
    }

    let mut record = Record::of(&[&format!(
        "    /// This file's kernels, loaded onto a GPU.
    #[derive(Clone, Debug)]
    pub struct Module(super::args::Loaded);
    impl Module {{
        /// Every kernel, as the compiled code has it.
        pub const KERNELS: &'static [super::args::Kernel] = &[\n{table}        ];
        /// Loads [`IMAGE`] into a context.
        pub fn load(context: &::std::sync::Arc<::cudarc::driver::CudaContext>) -> super::args::Result<Self> {{
            super::args::Loaded::new(context, IMAGE, ARCHS, CUDA_VERSION, Self::KERNELS).map(Self)
        }}
        /// The kernel that the method `name` launches, for setting its attributes.
        pub fn function(&self, name: &str) -> super::args::Result<&::cudarc::driver::CudaFunction> {{
            self.0.named(name)
        }}
        /// cudarc's module.
        pub fn raw(&self) -> &::std::sync::Arc<::cudarc::driver::CudaModule> {{
            &self.0.module
        }}\n{methods}    }}\n"
    )]);
    for (definition, name) in model
        .definitions
        .iter()
        .zip(&writer.type_names)
        .filter_map(|(definition, name)| Some((definition.as_ref()?, name)))
    {
        let text = definition.text(name, &model.definitions, |type_| writer.spell(type_));
        record.push(&[name, &definition.identity.to_string(), &definition.slot.align.to_string(), &text]);
    }
    (record, warnings)
}

impl Writer<'_> {
    /// The qualified name with its template arguments; for overloads, then the types that differ.
    fn kernel_names(&self) -> Vec<String> {
        let plain: Vec<String> = self
            .model
            .kernels
            .keys()
            .map(|symbol| sanitize(&demangled(symbol).replace('*', " ptr ").replace('-', "neg")))
            .collect();
        let types = |kernel: &Kernel| {
            kernel
                .parameters
                .iter()
                .flatten()
                .map(|parameter| sanitize(&parameter.spelling.replace('*', " ptr")))
                .collect::<Vec<_>>()
        };
        let mut overloads: HashMap<&str, Vec<Vec<String>>> = HashMap::new();
        plain
            .iter()
            .zip(self.model.kernels.values())
            .for_each(|(name, kernel)| overloads.entry(name).or_default().push(types(kernel)));
        let name = |(name, kernel): (&String, &Kernel)| {
            let differs = |(position, own): &(usize, String)| {
                overloads[name.as_str()].iter().any(|other| other.get(*position) != Some(own))
            };
            types(kernel)
                .into_iter()
                .enumerate()
                .filter(differs)
                .fold(name.clone(), |name, (_, type_)| format!("{name}_{type_}"))
        };
        plain.iter().zip(self.model.kernels.values()).map(name).collect()
    }

    fn spell(&self, type_: &Type) -> String {
        match type_ {
            Type::Scalar(path, _) => path.clone(),
            Type::Array(element, length) => format!("[{}; {length}]", self.spell(element)),
            Type::Pointer { target, .. } => format!("super::args::Raw<{}>", self.spell(target)),
            Type::Defined(index) if self.model.definitions[*index].is_some() => self.type_names[*index].clone(),
            Type::Defined(_) | Type::Unknown => "()".to_owned(),
        }
    }

    fn launcher(&self, name: &str, index: usize, symbol: &str, parameters: &[Parameter], only: &str) -> String {
        // A parameter cannot have the name of a constant, a tuple struct or another parameter.
        let taken = TAKEN_TYPES
            .split(' ')
            .filter(|name| name.starts_with(char::is_uppercase))
            .chain(self.type_names.iter().map(String::as_str));
        let mut names = Names::reserving(&taken.collect::<Vec<_>>());
        let own = |(position, parameter): (usize, &Parameter)| {
            names.claim(&if parameter.name.is_empty() { format!("arg{position}") } else { parameter.name.clone() })
        };
        let own: Vec<String> = parameters.iter().enumerate().map(own).collect();
        let (stream, config) = (names.claim("stream"), names.claim("config"));
        let (mut generics, mut arguments, mut lookups, mut addresses) =
            (Vec::new(), String::new(), String::new(), Vec::new());
        for (parameter, own) in parameters.iter().zip(&own) {
            let Type::Pointer { target, constant } = &parameter.type_ else {
                arguments += &format!(", {own}: {}", self.spell(&parameter.type_));
                addresses.push(format!("super::args::address(&{own})"));
                continue;
            };
            let element = match **target {
                Type::Unknown => {
                    generics.push(names.claim(&format!("Any{}", generics.len())));
                    generics[generics.len() - 1].clone()
                }
                ref known => self.spell(known),
            };
            let access = if *constant { "In" } else { "Out" };
            arguments += &format!(", mut {own}: impl super::args::{access}<{element}>");
            // The guard beside the address records the buffer's use once the launch is queued.
            lookups += &format!("            let {own} = super::args::{access}::prepare(&mut {own}, {stream});\n");
            addresses.push(format!("super::args::address(&{own}.0)"));
        }
        let declared: Vec<_> = parameters
            .iter()
            .map(|parameter| format!("{} {}", parameter.spelling, parameter.name).trim_end().to_owned())
            .collect();
        let signature = doc_code(&format!("__global__ void {}({})", demangled(symbol), declared.join(", ")));
        let generics = if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) };
        format!(
            "        /// Launches {signature}.{only}
        ///
        /// # Safety
        ///
        /// With this configuration and these arguments, the kernel must stay within its buffers and have no data race.
        pub unsafe fn {name}{generics}(&self, {stream}: &::cudarc::driver::CudaStream, {config}: ::cudarc::driver::LaunchConfig{arguments}) -> super::args::Result<()> {{
{lookups}            // SAFETY: the arguments have the kernel's types, and the rest is the caller's duty.
            unsafe {{ self.0.launch({index}, {stream}, {config}, &mut [{}]) }}
        }}\n",
            addresses.join(", ")
        )
    }

    fn variable(&self, name: &str, symbol: &str, type_: &Result<Type, String>) -> String {
        let (element, note) = match type_ {
            Ok(Type::Array(element, _)) => (self.spell(element), String::new()),
            Ok(other) => (self.spell(other), String::new()),
            Err(reason) => ("u8".to_owned(), format!(", as bytes: {}", doc_code(reason))),
        };
        format!(
            "        /// The variable {}{note}. cudarc does not order its uses across streams.
        pub fn {name}<'a>(&'a self, stream: &'a ::std::sync::Arc<::cudarc::driver::CudaStream>) -> super::args::Result<::cudarc::driver::CudaViewMut<'a, {element}>> {{
            // SAFETY: this is the variable's own type.
            unsafe {{ self.0.variable({symbol:?}, stream) }}
        }}\n",
            doc_code(&demangled(symbol))
        )
    }
}

fn untyped_launcher(name: &str, index: usize, symbol: &str, reason: &str, only: &str) -> String {
    format!(
        "        /// cudarc's launch builder for {}, whose arguments are not checked: {}.{only}
        pub fn {name}<'a>(&'a self, stream: &'a ::cudarc::driver::CudaStream) -> super::args::Result<::cudarc::driver::LaunchArgs<'a>> {{
            self.0.function({index}).map(|function| stream.launch_builder(function))
        }}\n",
        doc_code(&demangled(symbol)),
        doc_code(reason)
    )
}
