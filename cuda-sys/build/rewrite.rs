//! From bindgen's output to ours: one enum type everywhere, the names that macros give, and
//! functions that are looked up when first called.

use crate::headers::SIZE_PREFIX;
use crate::macros::{Macros, Meaning};
use crate::modules::{self, Module};
use quote::{ToTokens, format_ident, quote};
use std::collections::{BTreeMap, BTreeSet};
use syn::{FnArg, ForeignItem, ForeignItemFn, Item, ReturnType, parse_quote};

/// What a function that cannot be found returns, by its type.
const NOT_LOADED: [(&str, &str); 7] = [
    ("CUresult", "CUDA_ERROR_SHARED_OBJECT_INIT_FAILED"),
    ("cudaError_t", "cudaErrorSharedObjectInitFailed"),
    ("nvrtcResult", "NVRTC_ERROR_INTERNAL_ERROR"),
    ("CUptiResult", "CUPTI_ERROR_NOT_INITIALIZED"),
    ("NVPA_Status", "NVPA_STATUS_NOT_LOADED"),
    ("cublasStatus_t", "CUBLAS_STATUS_NOT_INITIALIZED"),
    ("cudnnStatus_t", "CUDNN_STATUS_NOT_INITIALIZED"),
];

fn text(tokens: impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

/// `loaded` lists the modules whose functions are looked up, with the files to look in.
pub fn rewrite(
    source: &str,
    macros: &Macros,
    enabled: &[&Module],
    loaded: &[(&Module, Vec<String>)],
) -> Result<String, String> {
    let mut items = syn::parse_file(source).map_err(|cause| format!("bindgen's output cannot be read: {cause}"))?.items;
    unsign_enums(&mut items);

    let mut homes: BTreeMap<String, &[&str]> = BTreeMap::new();
    let mut lines = Vec::new();
    for mut item in items {
        let (name, home) = match &mut item {
            Item::Const(constant) => {
                constant.ident = format_ident!("{}", text(&constant.ident).trim_start_matches(SIZE_PREFIX));
                // An enum's values go with it.
                let owner = Some(text(&constant.ty))
                    .filter(|owner| owner.to_lowercase().starts_with("cu") || owner.starts_with("library"));
                (text(&constant.ident), owner)
            }
            Item::Type(alias) => (text(&alias.ident), None),
            Item::Struct(record) => (text(&record.ident), None),
            Item::Union(record) => (text(&record.ident), None),
            Item::Use(rename) => (text(&rename.tree).rsplit(' ').next().unwrap_or_default().to_owned(), None),
            Item::ForeignMod(block) => match &block.items[..] {
                [ForeignItem::Fn(function)] => {
                    let name = text(&function.sig.ident);
                    if let Some((module, _)) =
                        loaded.iter().find(|(module, _)| modules::homes(&name).contains(&module.name))
                    {
                        item = looked_up(function, module);
                    }
                    (name, None)
                }
                _ => continue,
            },
            _ => ("_".to_owned(), None),
        };
        if name != "_" {
            homes.insert(name.clone(), modules::homes(&home.unwrap_or(name)));
        }
        lines.push(text(item));
    }
    for (name, meaning) in macros.meanings() {
        match meaning {
            _ if homes.contains_key(&name) => continue,
            Meaning::Alias(target) if homes.contains_key(&target) => {
                lines.push(format!("pub use self::{target} as {name};"))
            }
            Meaning::Cast(type_, value) if type_.starts_with('*') || type_ == "i32" || homes.contains_key(&type_) => {
                lines.push(format!("pub const {name}: {type_} = {value} as _;"))
            }
            _ => continue,
        }
        homes.insert(name.clone(), modules::homes(&name));
    }
    for (module, files) in loaded {
        lines.push(format!(
            "pub(crate) static {}: crate::loader::Libraries = crate::loader::Libraries::new(&{files:?});",
            module.name.to_uppercase()
        ));
    }
    let libraries: Vec<_> = loaded.iter().map(|(module, _)| format!("&{}", module.name.to_uppercase())).collect();
    lines.push(format!(
        "#[cfg(feature = \"dynamic-loading\")] pub(crate) static LOADED: &[&crate::loader::Libraries] = &[{}];",
        libraries.join(", ")
    ));
    let lints = "non_snake_case, non_camel_case_types, non_upper_case_globals, dead_code, unused_imports, missing_docs, improper_ctypes, unnecessary_transmutes, unsafe_op_in_unsafe_fn, clippy::all";
    Ok(format!(
        "#[allow({lints})]\nmod all {{\n{}\n}}\n{}",
        lines.join("\n"),
        modules::declare(enabled, &homes.into_iter().collect::<Vec<_>>())
    ))
}

/// MSVC makes every enum signed, and GCC only those with a negative value. Here all are `u32`.
fn unsign_enums(items: &mut [Item]) {
    let of_constants: BTreeSet<String> = items
        .iter()
        .filter_map(|item| if let Item::Const(constant) = item { Some(text(&constant.ty)) } else { None })
        .collect();
    let mut changed = BTreeSet::new();
    for item in items.iter_mut() {
        if let Item::Type(alias) = item
            && text(&alias.ty) == "i32"
            && of_constants.contains(&text(&alias.ident))
        {
            alias.ty = parse_quote!(u32);
            changed.insert(text(&alias.ident));
        }
    }
    for item in items {
        if let Item::Const(constant) = item
            && changed.contains(&text(&constant.ty))
        {
            let value = &constant.expr;
            constant.expr = parse_quote!((#value) as i32 as u32);
        }
    }
}

fn looked_up(function: &ForeignItemFn, module: &Module) -> Item {
    let (name, inputs, output) = (&function.sig.ident, &function.sig.inputs, &function.sig.output);
    let typed = || inputs.iter().filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None });
    let (arguments, types) = (typed().map(|typed| &typed.pat), typed().map(|typed| &typed.ty));
    let returned = if let ReturnType::Type(_, type_) = output { text(type_) } else { String::new() };
    let fallback = match NOT_LOADED.iter().find(|(type_, _)| *type_ == returned) {
        Some((_, value)) => format_ident!("{value}").to_token_stream(),
        None if returned.starts_with("* const") && returned.ends_with("c_char") => {
            quote!(c"the CUDA library could not be loaded".as_ptr())
        }
        None => quote!(::core::mem::zeroed()),
    };
    let (libraries, symbol) = (format_ident!("{}", module.name.to_uppercase()), text(name));
    Item::Verbatim(quote! {
        #[inline]
        pub unsafe extern "C" fn #name(#inputs) #output {
            static FUNCTION: ::std::sync::OnceLock<usize> = ::std::sync::OnceLock::new();
            match #libraries.address(&FUNCTION, #symbol) {
                0 => #fallback,
                address => ::core::mem::transmute::<usize, unsafe extern "C" fn(#(#types),*) #output>(address)(#(#arguments),*),
            }
        }
    })
}
