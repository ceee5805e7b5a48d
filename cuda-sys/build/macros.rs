//! The macros that bindgen drops: other names for items, and casts of numbers.

use cuda_build::bindgen::callbacks::{ParseCallbacks, Token};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Each macro's tokens.
#[derive(Clone, Debug, Default)]
pub struct Macros(Arc<Mutex<BTreeMap<String, Vec<String>>>>);

pub enum Meaning {
    /// `#define cuMemAlloc cuMemAlloc_v2`
    Alias(String),
    /// `#define CU_STREAM_LEGACY ((CUstream)0x1)`: the type and the number.
    Cast(String, String),
}

impl ParseCallbacks for Macros {
    fn modify_macro(&self, name: &str, tokens: &mut Vec<Token>) {
        if name.to_lowercase().starts_with("cu") {
            let body = tokens.iter().skip(1).map(|token| String::from_utf8_lossy(&token.raw).into_owned()).collect();
            self.0.lock().expect("no holder of this lock panics").insert(name.to_owned(), body);
        }
    }
}

impl Macros {
    pub fn meanings(&self) -> Vec<(String, Meaning)> {
        let macros = self.0.lock().expect("no holder of this lock panics");
        let meaning = |body: &[String]| {
            let number = |text: &str| {
                text.starts_with(|c: char| c.is_ascii_digit())
                    .then(|| text.trim_end_matches(['u', 'U', 'l', 'L']).to_owned())
            };
            match body.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [target] => Some(Meaning::Alias(target.to_owned())),
                // These choose the default stream's variant, which is the plain one here.
                [wrapper, "(", target, ")"] if wrapper.contains("_API_PT") => Some(Meaning::Alias(target.to_owned())),
                ["(", "(", "void", "*", ")", value, ")"] if value.ends_with("_AS_INT") => {
                    Some(Meaning::Cast("*mut ::core::ffi::c_void".into(), format!("{value} as usize")))
                }
                ["(", "(", "int", ")", "-", value, ")"] => {
                    Some(Meaning::Cast("i32".into(), format!("-{}isize", number(value)?)))
                }
                ["(", "(", "void", "*", ")", value, ")"] => {
                    Some(Meaning::Cast("*mut ::core::ffi::c_void".into(), format!("{}usize", number(value)?)))
                }
                ["(", "(", type_, ")", value, ")"] => {
                    Some(Meaning::Cast(type_.into(), format!("{}usize", number(value)?)))
                }
                ["(", "(", type_, ")", "-", value, ")"] => {
                    Some(Meaning::Cast(type_.into(), format!("-{}isize", number(value)?)))
                }
                _ => None,
            }
        };
        macros.iter().filter_map(|(name, body)| Some((name.clone(), meaning(body)?))).collect()
    }
}
