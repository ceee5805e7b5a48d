//! One method for all instances of a kernel template.
//!
//! Its type arguments are generics, bounded by a trait that only the built ones have. That trait's function gives the
//! kernel for the value arguments.

use super::generate::Writer;
use super::instance::{self, Argument};
use super::layout;
use super::method::{Method, Passing, VALUES, in_angles};
use super::model::{Kernel, Parameter, demangled, short_name};
use crate::rust::{Names, doc_code};
use engine::Digest;
use std::collections::{BTreeMap, BTreeSet};

struct Instance<'a> {
    /// Its place in the module.
    index: usize,
    name: String,
    parameters: &'a [Parameter],
    /// Its type arguments, as Rust types.
    types: Vec<String>,
    /// Its value arguments, each as a Rust type and a pattern.
    values: Vec<(String, String)>,
}

/// A type that is only a template's argument.
pub struct ArgumentType {
    /// Its names in C++ and in Rust.
    name: String,
    pub own: String,
    /// For an enum, the enumerators that instances use.
    enumerators: Option<BTreeSet<(String, i128)>>,
}

impl ArgumentType {
    /// Modules share a type that has the same identity. Two files can mean different enums by one name.
    pub fn identity(&self) -> Digest {
        Digest::of(format!("{} {:?}", self.name, self.enumerators))
    }

    pub fn text(&self) -> String {
        let (name, own) = (doc_code(&self.name), &self.own);
        let Some(enumerators) = &self.enumerators else {
            return format!(
                "    /// Stands for {name} as a template argument.\n    #[derive(Clone, Copy, Debug)]\n    pub enum {own} {{}}\n"
            );
        };
        let mut names = Names::reserving(&[]);
        let constant = |(name, value): &(String, i128)| {
            format!("        /// {}\n        pub const {}: Self = Self({value});\n", doc_code(name), names.claim(name))
        };
        let constants: String = enumerators.iter().map(constant).collect();
        let definition = layout::newtype(own, "i64", &format!("C++'s {name}, as a template argument."));
        format!("{definition}    impl {own} {{\n{constants}    }}\n")
    }
}

/// The text for one template.
pub struct Dispatch {
    /// A method of `Module`, one of its `Functions`, and the trait with its implementations.
    pub method: String,
    pub function: String,
    pub items: String,
}

/// The instances of each template, with their places in the module.
pub fn group(kernels: &BTreeMap<String, Kernel>) -> BTreeMap<String, Vec<(usize, String, &Kernel)>> {
    let mut templates = BTreeMap::<_, Vec<_>>::new();
    for (index, (symbol, kernel)) in kernels.iter().enumerate() {
        let name = demangled(symbol);
        if let Some(template) = instance::split(&name).map(|(template, _)| template.to_owned()) {
            templates.entry(template).or_default().push((index, name, kernel));
        }
    }
    templates
}

impl Writer<'_> {
    /// An error is the reason why the template has no method.
    pub fn dispatch(
        &mut self,
        method: &str,
        template: &str,
        kernels: &[(usize, String, &Kernel)],
    ) -> Result<Dispatch, &'static str> {
        let instances: Vec<Instance> = kernels.iter().map(|kernel| self.instance(kernel)).collect::<Result<_, _>>()?;
        let first = &instances[0];
        let shape = |instance: &Instance| {
            (
                instance.types.len(),
                instance.parameters.len(),
                Vec::from_iter(instance.values.iter().map(|value| value.0.clone())),
            )
        };
        let mut by_types = BTreeMap::<&[String], Vec<&Instance>>::new();
        for instance in &instances {
            let siblings = by_types.entry(&instance.types).or_default();
            if shape(instance) != shape(first) || siblings.iter().any(|other| other.values == instance.values) {
                return Err("its instances differ in their kinds of arguments, or are the same in Rust");
            }
            siblings.push(instance);
        }

        let mut local = self.local_names();
        let generics: Vec<String> =
            (0..first.types.len()).map(|position| local.claim(&format!("T{position}"))).collect();
        let bound = self.type_names.claim(&format!("{}Types", upper_camel(method)));
        let (subject, others) = generics.split_first().map_or(("()", &[][..]), |(subject, others)| (subject, others));
        let as_bound = format!("<{subject} as {bound}{}>", in_angles(others));
        let (parameters, associated) = self.parameters(&instances, &by_types, &generics, &as_bound)?;
        let values = tuple(first.values.iter().map(|value| value.0.as_str()));
        let built = instances.iter().map(|instance| instance.name.as_str()).collect::<Vec<_>>().join(", ");

        let note = format!("these were built: {built}").replace('{', "{{").replace('}', "}}");
        let message = format!(
            "`{method}` was not built for `{}`",
            ["{Self}".to_owned()]
                .into_iter()
                .chain(others.iter().map(|name| format!("{{{name}}}")))
                .collect::<Vec<_>>()
                .join(", ")
        );
        let declared = |(name, position): &(String, usize)| {
            format!("        /// The type in parameter {}.\n        type {name};\n", position + 1)
        };
        let mut items = format!(
            "    /// The type arguments that {} was built for. It is implemented for the first, and takes the others.
    #[diagnostic::on_unimplemented(message = {message:?}, note = {note:?})]
    pub trait {bound}{} {{\n{}        #[doc(hidden)]\n        fn kernel(values: {values}) -> ::core::option::Option<usize>;\n    }}\n",
            doc_code(template),
            in_angles(others),
            associated.iter().map(declared).collect::<String>()
        );
        for (types, siblings) in &by_types {
            let (subject, others) = types.split_first().map_or(("()", &[][..]), |(subject, others)| (subject, others));
            let defined = |(name, position): &(String, usize)| {
                format!("type {name} = {}; ", self.column(&instances, *position, siblings[0]))
            };
            let arm = |instance: &&Instance| {
                format!("{} => Some({}), ", tuple(instance.values.iter().map(|value| value.1.as_str())), instance.index)
            };
            items += &format!(
                "    #[allow(unreachable_patterns, clippy::all)]\n    impl {bound}{} for {subject} {{ {}fn kernel(values: {values}) -> ::core::option::Option<usize> {{ match values {{ {}_ => None }} }} }}\n",
                in_angles(others),
                associated.iter().map(defined).collect::<String>(),
                siblings.iter().map(arm).collect::<String>()
            );
        }

        let count = first.values.len();
        let given = if count == 0 { "()" } else { VALUES };
        let shown =
            (0..count).map(|position| if count == 1 { format!("&{VALUES}") } else { format!("&{VALUES}.{position}") });
        let kernel = format!(
            "{as_bound}::kernel({given}).ok_or_else(|| super::args::not_built({method:?}, &[{}], &[{}], {built:?}))?",
            generics.iter().map(|name| format!("::core::any::type_name::<{name}>()")).collect::<Vec<_>>().join(", "),
            shown.collect::<Vec<_>>().join(", ")
        );
        let bounded = |(position, name): (usize, &String)| {
            if position == 0 { format!("{name}: {bound}{}", in_angles(others)) } else { name.clone() }
        };
        let (generics, values) =
            (Vec::from_iter(generics.iter().enumerate().map(bounded)), (count > 0).then_some(values.as_str()));
        let function = format!(
            "        /// An instance of {}.\n        pub fn {method}{}(&self{}) -> super::args::Result<&'a ::cudarc::driver::CudaFunction> {{\n            self.0.function({})\n        }}\n",
            doc_code(template),
            in_angles(&generics),
            values.map(|type_| format!(", values: {type_}")).unwrap_or_default(),
            kernel.replace(VALUES, "values")
        );
        let doc = format!("Launches an instance of the template {}: one of {}.", doc_code(template), doc_code(&built));
        let method = Method { name: method, doc, generics, values, kernel, parameters }.text(local);
        Ok(Dispatch { method, function, items })
    }

    fn instance<'k>(
        &mut self,
        (index, name, kernel): &(usize, String, &'k Kernel),
    ) -> Result<Instance<'k>, &'static str> {
        let parameters = kernel.parameters.as_deref().map_err(|_| "one of its instances is untyped")?;
        let arguments = instance::split(name).map(|(_, arguments)| arguments).unwrap_or_default();
        // Only the debug information spells enumerators by name.
        let recorded =
            instance::split(&kernel.recorded_name).map(|(_, list)| list).filter(|list| list.len() == arguments.len());
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (position, argument) in arguments.into_iter().enumerate() {
            match Argument::of(argument) {
                Argument::Scalar(path) => types.push(path.to_owned()),
                Argument::Named(name) => types.push(self.defined(name, |_| true).unwrap_or_else(|| self.marker(name))),
                Argument::Number(type_, literal) => values.push((type_.to_owned(), literal.to_owned())),
                Argument::Enumerator { type_, value } => {
                    let spelling = recorded.as_ref().map(|list| list[position]).filter(|text| !text.contains('('));
                    let enumerator = spelling.and_then(|text| text.rsplit("::").next());
                    // Another namespace may have a type of the same name.
                    let defined = self.defined(type_, |definition| definition.is_enum_with(enumerator, value));
                    let type_ = defined.unwrap_or_else(|| self.enumeration(type_, enumerator, value));
                    values.push((type_.clone(), format!("{type_}({value})")));
                }
            }
        }
        Ok(Instance { index: *index, name: name.clone(), parameters, types, values })
    }

    /// A type that only names an argument.
    fn marker(&mut self, name: &str) -> String {
        self.argument_type(name).own.clone()
    }

    /// An enum that no parameter has.
    fn enumeration(&mut self, name: &str, enumerator: Option<&str>, value: i128) -> String {
        let type_ = self.argument_type(name);
        type_.enumerators.get_or_insert_default().extend(enumerator.map(|name| (name.to_owned(), value)));
        type_.own.clone()
    }

    fn argument_type(&mut self, name: &str) -> &mut ArgumentType {
        let at = self.argument_types.iter().position(|type_| type_.name == name).unwrap_or_else(|| {
            let own = self.type_names.claim(&short_name(name).replace('*', " ptr"));
            self.argument_types.push(ArgumentType { name: name.to_owned(), own, enumerators: None });
            self.argument_types.len() - 1
        });
        &mut self.argument_types[at]
    }

    /// What a parameter's type is in one instance: its element, if it is a pointer in all of them.
    fn column(&self, all: &[Instance], position: usize, instance: &Instance) -> String {
        match self.passing(&instance.parameters[position].type_) {
            Passing::Pointer { element, .. } if self.is_pointer(all, position) => element.unwrap_or("()".to_owned()),
            _ => self.spell(&instance.parameters[position].type_),
        }
    }

    fn is_pointer(&self, all: &[Instance], position: usize) -> bool {
        all.iter().all(|instance| matches!(self.passing(&instance.parameters[position].type_), Passing::Pointer { .. }))
    }

    /// The method's parameters, and the associated types that they need, each with its parameter's position.
    #[expect(clippy::type_complexity)]
    fn parameters<'k>(
        &self,
        all: &[Instance<'k>],
        by_types: &BTreeMap<&[String], Vec<&Instance>>,
        generics: &[String],
        as_bound: &str,
    ) -> Result<(Vec<(&'k str, Passing)>, Vec<(String, usize)>), &'static str> {
        let (mut parameters, mut associated, mut names) = (Vec::new(), Vec::new(), Names::reserving(&[]));
        for (position, parameter) in all[0].parameters.iter().enumerate() {
            let (own, passing) = (
                |instance: &Instance| self.column(all, position, instance),
                |instance: &Instance| self.passing(&instance.parameters[position].type_),
            );
            let generic =
                (0..generics.len()).find(|at| all.iter().all(|instance| instance.types[*at] == own(instance)));
            if generic.is_none() && all.iter().all(|instance| passing(instance) == passing(&all[0])) {
                parameters.push((parameter.name.as_str(), passing(&all[0])));
                continue;
            }
            let follows_types = by_types
                .values()
                .all(|siblings| siblings.iter().all(|other| own(other) == own(siblings[0]) && own(other) != "()"));
            let type_ = generic.map(|at| generics[at].clone()).or_else(|| {
                follows_types.then(|| {
                    associated.push((names.claim(&upper_camel(&parameter.name)), position));
                    format!("{as_bound}::{}", associated[associated.len() - 1].0)
                })
            });
            let is_constant =
                all.iter().all(|instance| matches!(passing(instance), Passing::Pointer { is_constant: true, .. }));
            parameters.push((
                parameter.name.as_str(),
                match self.is_pointer(all, position) {
                    true => Passing::Pointer { is_vector: false, element: type_, is_constant },
                    false => Passing::Value(type_.ok_or("the type of a parameter depends on a value argument")?),
                },
            ));
        }
        Ok((parameters, associated))
    }
}

/// One item stands alone.
fn tuple<'a>(items: impl Iterator<Item = &'a str>) -> String {
    match &items.collect::<Vec<_>>()[..] {
        [item] => item.to_string(),
        items => format!("({})", items.join(", ")),
    }
}

fn upper_camel(name: &str) -> String {
    let capitalised = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    name.split('_').filter_map(capitalised).collect()
}
