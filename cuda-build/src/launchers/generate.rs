//! The Rust text for one file's launchers.

use super::layout::{Definition, TENSOR_MAP};
use super::method::{Method, Passing};
use super::model::{Kernel, Model, Parameter, Type, demangled, short_name};
use super::templates;
use crate::rust::{Names, doc_code, sanitize};
use engine::Record;
use std::collections::HashMap;

/// What a type must not be called, because the generated code means something else by it.
const TAKEN_TYPES: &str = "Module Aligned IMAGE ARCHS PTX CUDA_VERSION Sized bool str usize isize f32 f64 u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 Ok Err Some None";

pub struct Writer<'a> {
    model: &'a Model,
    /// The name of each of the model's definitions.
    definitions: Vec<String>,
    pub type_names: Names,
    pub argument_types: Vec<templates::ArgumentType>,
}

/// A row with the `Module`, then a row for each type that modules can share: its name, identity,
/// alignment and text. With them, the warnings.
pub fn file(model: &Model, arch_count: usize) -> (Record, String) {
    let mut type_names = Names::reserving(&TAKEN_TYPES.split(' ').collect::<Vec<_>>());
    let name =
        |definition: &Option<Definition>| definition.as_ref().map(|definition| type_names.claim(&definition.name));
    let definitions = model.definitions.iter().map(name).map(Option::unwrap_or_default).collect();
    let mut writer = Writer { model, definitions, type_names, argument_types: Vec::new() };
    let (module, warnings) = writer.module(arch_count);

    let mut record = Record::of(&[&module]);
    for (definition, name) in model.definitions.iter().zip(&writer.definitions) {
        let Some(definition) = definition else { continue };
        let text = definition.text(name, &model.definitions, |type_| writer.spell(type_));
        record.push(&[name, &definition.identity.to_string(), &definition.slot.align.to_string(), &text]);
    }
    for type_ in &writer.argument_types {
        record.push(&[&type_.own, &type_.identity().to_string(), "1", &type_.text()]);
    }
    (record, warnings)
}

impl Writer<'_> {
    /// The type `Module` with all that belongs to it, and the warnings.
    fn module(&mut self, arch_count: usize) -> (String, String) {
        let (model, mut names) = (self.model, Names::reserving(&["load", "function", "raw"]));
        // Kernels and variables have the first choice of names.
        let kernel_names: Vec<String> = self.kernel_names().iter().map(|wanted| names.claim(wanted)).collect();
        let variable = |(symbol, type_): (&String, _)| self.variable(&names.claim(&demangled(symbol)), symbol, type_);
        let mut methods: String = model.variables.iter().map(variable).collect();

        let (mut functions, mut items, mut notes) =
            (String::new(), String::new(), vec![String::new(); kernel_names.len()]);
        for (template, kernels) in templates::group(&model.kernels) {
            match self.dispatch(&names.claim(&template), &template, &kernels) {
                Ok(dispatch) => {
                    methods += &dispatch.method;
                    functions += &dispatch.function;
                    items += &dispatch.items;
                }
                Err(reason) => kernels
                    .iter()
                    .for_each(|(index, ..)| notes[*index] = format!(" Its template has no method, as {reason}.")),
            }
        }

        let (mut table, mut warnings) = (String::new(), String::new());
        for (index, (((symbol, kernel), name), mut note)) in
            model.kernels.iter().zip(&kernel_names).zip(notes).enumerate()
        {
            let layout: Vec<_> = kernel.slots.iter().map(|slot| (slot.size, slot.align)).collect();
            table += &format!(
                "            super::args::Kernel {{ name: {name:?}, symbol: {symbol:?}, parameters: &{layout:?} }},\n"
            );
            functions += &format!(
                "        /// {}\n        pub fn {name}(&self) -> super::args::Result<&'a ::cudarc::driver::CudaFunction> {{ self.0.function({index}) }}\n",
                doc_code(&demangled(symbol))
            );
            if kernel.archs.len() < arch_count {
                note += &format!(" It exists only for {}.", kernel.archs.join(", "));
            }
            methods += &match &kernel.parameters {
                Ok(parameters) => self.launcher(name, index, symbol, parameters, &note),
                Err(reason) => {
                    warnings += &format!("kernel {} has an untyped launcher: {reason}\n", demangled(symbol));
                    untyped_launcher(name, index, symbol, reason, &note)
                }
            };
        }

        let (accessor, functions_type) = (names.claim("functions"), self.type_names.claim("Functions"));
        let module = format!(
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
        /// Each kernel as cudarc's function, for its attributes and occupancy.
        pub fn {accessor}(&self) -> {functions_type}<'_> {{
            {functions_type}(&self.0)
        }}
        /// The kernel that the method `name` launches.
        pub fn function(&self, name: &str) -> super::args::Result<&::cudarc::driver::CudaFunction> {{
            self.0.named(name)
        }}
        /// cudarc's module.
        pub fn raw(&self) -> &::std::sync::Arc<::cudarc::driver::CudaModule> {{
            &self.0.module
        }}\n{methods}    }}
    /// The kernels of a [`Module`], by the names of its methods.
    #[derive(Clone, Copy, Debug)]
    pub struct {functions_type}<'a>(&'a super::args::Loaded);
    #[allow(clippy::all)]
    impl<'a> {functions_type}<'a> {{\n{functions}    }}\n{items}"
        );
        (module, warnings)
    }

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

    pub fn spell(&self, type_: &Type) -> String {
        match type_ {
            Type::Scalar(path, _) => path.clone(),
            Type::Array(element, length) => format!("[{}; {length}]", self.spell(element)),
            Type::Pointer { target, .. } => format!("super::args::Raw<{}>", self.spell(target)),
            Type::Defined(index) if self.model.definitions[*index].is_some() => self.definitions[*index].clone(),
            Type::Defined(_) | Type::Unknown => "()".to_owned(),
        }
    }

    /// The Rust name of the struct or enum that C++ calls so, if a parameter has it.
    pub fn defined(&self, name: &str, fits: impl Fn(&Definition) -> bool) -> Option<String> {
        let wanted = short_name(name).replace(' ', "");
        let is_it = |definition: &Option<Definition>| {
            definition.as_ref().is_some_and(|definition| definition.name.replace(' ', "") == wanted && fits(definition))
        };
        Some(self.definitions[self.model.definitions.iter().position(is_it)?].clone())
    }

    /// The names within a method. A parameter cannot have that of a constant or a tuple struct.
    pub fn local_names(&self) -> Names {
        let taken = TAKEN_TYPES.split(' ').filter(|name| name.starts_with(char::is_uppercase));
        let types = self.definitions.iter().chain(self.argument_types.iter().map(|type_| &type_.own));
        Names::reserving(&taken.chain(types.map(String::as_str)).collect::<Vec<_>>())
    }

    pub fn passing(&self, type_: &Type) -> Passing {
        let definition = |type_: &Type| {
            if let Type::Defined(index) = type_ { self.model.definitions[*index].as_ref() } else { None }
        };
        match type_ {
            Type::Pointer { target, constant } => Passing::Pointer {
                element: (**target != Type::Unknown).then(|| self.spell(target)),
                is_constant: *constant,
                is_vector: definition(target).is_some_and(|definition| definition.vector_element().is_some()),
            },
            _ if definition(type_).is_some_and(|definition| TENSOR_MAP.contains(&definition.name.as_str())) => {
                Passing::Converted(self.spell(type_))
            }
            _ => Passing::Value(self.spell(type_)),
        }
    }

    fn launcher(&self, name: &str, index: usize, symbol: &str, parameters: &[Parameter], note: &str) -> String {
        let declared =
            |parameter: &Parameter| format!("{} {}", parameter.spelling, parameter.name).trim_end().to_owned();
        let declared: Vec<_> = parameters.iter().map(declared).collect();
        let signature = doc_code(&format!("__global__ void {}({})", demangled(symbol), declared.join(", ")));
        let parameters =
            parameters.iter().map(|parameter| (parameter.name.as_str(), self.passing(&parameter.type_))).collect();
        let doc = format!("Launches {signature}.{note}");
        Method { name, doc, generics: Vec::new(), values: None, kernel: index.to_string(), parameters }
            .text(self.local_names())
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

fn untyped_launcher(name: &str, index: usize, symbol: &str, reason: &str, note: &str) -> String {
    format!(
        "        /// cudarc's launch builder for {}, whose arguments are not checked: {}.{note}
        pub fn {name}<'a>(&'a self, stream: &'a ::cudarc::driver::CudaStream) -> super::args::Result<::cudarc::driver::LaunchArgs<'a>> {{
            self.0.function({index}).map(|function| stream.launch_builder(function))
        }}\n",
        doc_code(&demangled(symbol)),
        doc_code(reason)
    )
}
