//! The text of one method that launches a kernel.

use crate::rust::Names;

/// How a parameter is passed. Types are Rust's, as text.
#[derive(Clone, PartialEq)]
pub enum Passing {
    Value(String),
    /// Also anything that converts into this type.
    Converted(String),
    /// With no element type, any buffer will do.
    Pointer {
        element: Option<String>,
        is_constant: bool,
        is_vector: bool,
    },
}

pub struct Method<'a> {
    pub name: &'a str,
    pub doc: String,
    /// Generic parameters with their bounds.
    pub generics: Vec<String>,
    /// The type of a template's value arguments, if it has any.
    pub values: Option<&'a str>,
    /// An expression for the kernel's index, in which [`VALUES`] stands for those arguments.
    pub kernel: String,
    /// Each with its name in C++, which may be empty.
    pub parameters: Vec<(&'a str, Passing)>,
}

pub const VALUES: &str = "\u{1}";

impl Method<'_> {
    /// `names` has those that a parameter cannot have, such as those of constants and tuple structs.
    pub fn text(self, mut names: Names) -> String {
        let Method { name, doc, mut generics, values, kernel, parameters } = self;
        let own = |(position, (name, _)): (usize, &(&str, _))| {
            names.claim(&if name.is_empty() { format!("arg{position}") } else { name.to_string() })
        };
        let own: Vec<String> = parameters.iter().enumerate().map(own).collect();
        let [stream, config, chosen, index, order] =
            ["stream", "config", "values", "kernel", "order"].map(|name| names.claim(name));
        let mut arguments = values.map(|type_| format!(", {chosen}: {type_}")).unwrap_or_default();
        let mut steps = vec![format!("let {index} = {};", kernel.replace(VALUES, &chosen))];
        if parameters.iter().any(|(_, passing)| matches!(passing, Passing::Pointer { .. })) {
            steps.push(format!("let {order} = super::args::Order::on({stream});"));
        }
        let mut addresses = Vec::new();
        for ((_, passing), own) in parameters.into_iter().zip(&own) {
            addresses.push(format!(
                "super::args::address(&{own}{})",
                if matches!(passing, Passing::Pointer { .. }) { ".0" } else { "" }
            ));
            match passing {
                Passing::Value(type_) => arguments += &format!(", {own}: {type_}"),
                Passing::Converted(type_) => {
                    arguments += &format!(", {own}: impl ::core::convert::Into<{type_}>");
                    steps.push(format!("let {own}: {type_} = {own}.into();"));
                }
                Passing::Pointer { element, is_constant, is_vector } => {
                    let element = element.unwrap_or_else(|| {
                        generics.push(names.claim(&format!("Any{}", generics.len())));
                        generics[generics.len() - 1].clone()
                    });
                    let access =
                        [if is_vector { "Vector" } else { "" }, if is_constant { "In" } else { "Out" }].concat();
                    arguments += &format!(", mut {own}: impl super::args::{access}<{element}>");
                    // The guard beside the address records the buffer's use once the launch is queued.
                    steps.push(format!("let {own} = super::args::{access}::prepare(&mut {own}, {order}.stream());"));
                    steps.extend(
                        is_vector.then(|| format!("self.0.check_alignment::<{element}>({index}, {own:?}, {own}.0)?;")),
                    );
                }
            }
        }
        format!(
            "        /// {doc}
        ///
        /// # Safety
        ///
        /// With this configuration and these arguments, the kernel must stay within its buffers and have no data race.
        pub unsafe fn {name}{}(&self, {stream}: &::cudarc::driver::CudaStream, {config}: impl ::core::convert::Into<super::args::Launch>{arguments}) -> super::args::Result<()> {{
            {}
            // SAFETY: the arguments have the kernel's types, and the rest is the caller's duty.
            unsafe {{ self.0.launch({index}, {stream}, {config}.into(), &mut [{}]) }}
        }}\n",
            in_angles(&generics),
            steps.join("\n            "),
            addresses.join(", ")
        )
    }
}

/// A list of generics, or nothing for an empty one.
pub fn in_angles(list: &[String]) -> String {
    if list.is_empty() { String::new() } else { format!("<{}>", list.join(", ")) }
}
