//! A file's kernels, variables and types, gathered from all of its architectures.
//!
//! An error here is the reason why something cannot be typed.
#![allow(non_upper_case_globals)]

use super::dwarf::{self, Entry, Id, Tree};
use super::layout::{self, Definition, Field, Shape};
use super::ptx::{self, Slot};
use engine::Digest;
use gimli::constants::*;
use std::collections::{BTreeMap, HashMap};

/// It leaves out a `__grid_constant__` parameter on an architecture that does not use it.
const UNRECORDED: &str = "the compiler did not record all of its parameters";

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// A Rust type as wide as it is aligned, by its path.
    Scalar(String, u64),
    /// `void`, or a type of which the compiler needed only the name.
    Unknown,
    Pointer {
        target: Box<Type>,
        constant: bool,
    },
    Array(Box<Type>, u64),
    /// One of the model's definitions.
    Defined(usize),
}

#[derive(Clone, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub type_: Type,
    /// As C++ spells it.
    pub spelling: String,
}

pub struct Kernel {
    pub parameters: Result<Vec<Parameter>, String>,
    pub slots: Vec<Slot>,
    pub archs: Vec<String>,
    /// Its name in the debug information.
    pub recorded_name: String,
}

#[derive(Default)]
pub struct Model {
    /// By symbol.
    pub kernels: BTreeMap<String, Kernel>,
    pub variables: BTreeMap<String, Result<Type, String>>,
    /// A definition that failed stays empty, so that the others keep their numbers.
    pub definitions: Vec<Option<Definition>>,
}

impl Model {
    pub fn add(&mut self, arch: &str, ptx: &str, debug_ptx: &str) {
        let tree = dwarf::read(&ptx::debug_sections(debug_ptx)).unwrap_or_default();
        let mut reader = Reader { tree: &tree, definitions: &mut self.definitions, known: HashMap::new() };
        for (symbol, slots) in ptx::kernels(ptx) {
            let parameters = reader.parameters(symbol, &slots);
            let kernel = self.kernels.entry(symbol.to_owned()).or_insert_with(|| Kernel {
                parameters: parameters.clone(),
                slots: slots.clone(),
                archs: Vec::new(),
                recorded_name: reader.symbol(symbol).map(|entry| reader.named(entry).name.clone()).unwrap_or_default(),
            });
            let types = |parameters: &[Parameter]| {
                parameters.iter().map(|parameter| parameter.type_.clone()).collect::<Vec<_>>()
            };
            let is_unrecorded = |found: &Result<_, String>| found.as_ref().is_err_and(|reason| reason == UNRECORDED);
            if kernel.slots == slots && is_unrecorded(&kernel.parameters) {
                kernel.parameters = parameters;
            } else if (kernel.slots != slots || !is_unrecorded(&parameters))
                && kernel.parameters.as_deref().is_ok_and(|known| parameters.as_deref().map(types) != Ok(types(known)))
            {
                kernel.parameters = Err("its parameters differ between architectures".into());
            }
            kernel.archs.push(arch.to_owned());
        }
        for (symbol, slot) in ptx::variables(ptx) {
            let name = demangled(symbol);
            let is_the_toolkits = ["__", "cuda::", "thrust::", "cub::"].iter().any(|start| name.starts_with(start));
            let Some(entry) = reader.symbol(symbol).filter(|_| !is_the_toolkits && !symbol.starts_with("_ZZ")) else {
                continue;
            };
            let found = reader.stored(reader.described(entry).type_, slot);
            let known = self.variables.entry(symbol.to_owned()).or_insert_with(|| found.clone());
            if *known != found {
                *known = Err("its type differs between architectures".into());
            }
        }
    }
}

/// A symbol's qualified name, with its template arguments.
pub fn demangled(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let name = cpp_demangle::Symbol::new(unprefixed(symbol))
        .ok()
        .filter(|_| symbol.contains("_Z"))
        .and_then(|parsed| parsed.demangle_with_options(&options).ok());
    let name = name.unwrap_or_else(|| symbol.to_owned()).replace("(anonymous namespace)::", "");
    name.strip_prefix("_INTERNAL_")
        .and_then(|rest| rest.split_once("::"))
        .map_or(name.clone(), |(_, rest)| rest.to_owned())
}

/// With relocatable code, nvcc puts the module's id before a private symbol.
fn unprefixed(symbol: &str) -> &str {
    symbol.strip_prefix("__nv_static_").and_then(|rest| rest.find("__Z").map(|at| &rest[at + 1..])).unwrap_or(symbol)
}

/// Without namespaces, which some toolkits record and others do not.
pub fn short_name(name: &str) -> String {
    let name = if name.starts_with("_Z") { demangled(name) } else { name.to_owned() };
    name.split_inclusive(['<', ',', ' ']).map(|part| part.rsplit("::").next().unwrap_or(part)).collect()
}

struct Reader<'a> {
    tree: &'a Tree,
    definitions: &'a mut Vec<Option<Definition>>,
    known: HashMap<Id, Result<Type, String>>,
}

impl<'a> Reader<'a> {
    fn symbol(&self, symbol: &str) -> Option<&'a Entry> {
        self.tree.entries.get(self.tree.symbols.get(symbol).or_else(|| self.tree.symbols.get(unprefixed(symbol)))?)
    }

    fn described(&self, entry: &'a Entry) -> &'a Entry {
        entry
            .origin
            .filter(|_| entry.type_.is_none())
            .and_then(|origin| self.tree.entries.get(&origin))
            .unwrap_or(entry)
    }

    fn named(&self, entry: &'a Entry) -> &'a Entry {
        entry
            .origin
            .filter(|_| entry.name.is_empty())
            .and_then(|origin| self.tree.entries.get(&origin))
            .unwrap_or(entry)
    }

    fn children(&self, entry: &'a Entry, tags: &'a [DwTag]) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let tree = self.tree;
        entry.children.iter().map(move |id| &tree.entries[id]).filter(move |child| tags.contains(&child.tag))
    }

    fn parameters(&mut self, symbol: &str, slots: &[Slot]) -> Result<Vec<Parameter>, String> {
        let kernel = self.symbol(symbol).ok_or("the compiler recorded no signature for it")?;
        let entries: Vec<_> =
            self.children(kernel, &[DW_TAG_formal_parameter]).map(|entry| self.described(entry)).collect();
        if entries.len() != slots.len() {
            return Err(UNRECORDED.to_owned());
        }
        let parameter = |(index, (entry, slot)): (usize, (&Entry, &Slot))| {
            let type_ =
                self.stored(entry.type_, *slot).map_err(|reason| format!("parameter {}: {reason}", index + 1))?;
            // The only source of `alignas`. A variable's alignment may be its own, and not its type's.
            if let Type::Defined(index) = type_
                && let Some(definition) = &mut self.definitions[index]
            {
                definition.raise_alignment(slot.align);
            }
            Ok(Parameter { name: entry.name.clone(), type_, spelling: self.spelling(entry.type_) })
        };
        entries.into_iter().zip(slots).enumerate().map(parameter).collect()
    }

    /// A type, checked against the size that the PTX gives it.
    fn stored(&mut self, id: Option<Id>, slot: Slot) -> Result<Type, String> {
        let type_ = self.type_(id, "")?;
        let size = layout::slot_of(&type_, self.definitions).map(|slot| slot.size);
        if size != Some(slot.size) {
            return Err(format!(
                "{} has {} bytes in the compiled code, but {} by its description",
                self.spelling(id),
                slot.size,
                size.unwrap_or(0)
            ));
        }
        Ok(type_)
    }

    fn spelling(&self, id: Option<Id>) -> String {
        let Some(entry) = id.and_then(|id| self.tree.entries.get(&id)) else { return "void".into() };
        let inner = || self.spelling(entry.type_);
        match entry.tag {
            DW_TAG_const_type if inner().ends_with('*') => inner() + " const",
            DW_TAG_const_type => format!("const {}", inner()),
            DW_TAG_volatile_type => format!("volatile {}", inner()),
            DW_TAG_restrict_type => inner(),
            DW_TAG_pointer_type => inner() + "*",
            DW_TAG_reference_type | DW_TAG_rvalue_reference_type => inner() + "&",
            DW_TAG_array_type => inner() + "[]",
            _ => short_name(&entry.name),
        }
    }

    fn is_const(&self, id: Option<Id>) -> bool {
        let Some(entry) = id.and_then(|id| self.tree.entries.get(&id)) else { return false };
        matches!(entry.tag, DW_TAG_const_type)
            || (matches!(entry.tag, DW_TAG_typedef | DW_TAG_volatile_type | DW_TAG_array_type)
                && self.is_const(entry.type_))
    }

    /// `hint` names the type if it has no name of its own.
    fn type_(&mut self, id: Option<Id>, hint: &str) -> Result<Type, String> {
        let Some((id, entry)) = id.and_then(|id| Some((id, self.tree.entries.get(&id)?))) else {
            return Ok(Type::Unknown);
        };
        match entry.tag {
            DW_TAG_typedef => match short_name(&entry.name).as_str() {
                name @ ("size_t" | "uintptr_t" | "ptrdiff_t" | "intptr_t" | "ssize_t") => {
                    Ok(match self.type_(entry.type_, name)? {
                        Type::Scalar(path, 8) if path != "f64" => Type::Scalar(format!("{}size", &path[..1]), 8),
                        other => other,
                    })
                }
                name => self.type_(entry.type_, name),
            },
            DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type => self.type_(entry.type_, hint),
            DW_TAG_unspecified_type => Ok(Type::Unknown),
            DW_TAG_base_type => scalar(entry),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => Ok(Type::Pointer {
                target: Box::new(self.type_(entry.type_, "")?),
                constant: self.is_const(entry.type_),
            }),
            DW_TAG_array_type => {
                let lengths: Vec<u64> = self
                    .children(entry, &[DW_TAG_subrange_type])
                    .map(|range| range.value.unwrap_or(0) as u64)
                    .collect();
                Ok(lengths
                    .into_iter()
                    .rfold(self.type_(entry.type_, hint)?, |element, length| Type::Array(Box::new(element), length)))
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type | DW_TAG_enumeration_type => {
                self.defined(id, entry, hint)
            }
            DW_TAG_subroutine_type => Err("it is a pointer to a function".into()),
            tag => Err(format!("its type is a {tag}")),
        }
    }

    fn defined(&mut self, id: Id, entry: &'a Entry, hint: &str) -> Result<Type, String> {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        // Compilers number the types that have no name, and the numbers are not stable.
        let is_real = |name: &String| {
            !name.is_empty()
                && !name.contains('{')
                && name.strip_prefix("__C").is_none_or(|rest| rest.parse::<u32>().is_err())
        };
        let name = Some(short_name(&entry.name)).filter(is_real).unwrap_or_else(|| hint.to_owned());
        let size = entry.size.unwrap_or(0);
        match (name.as_str(), size) {
            (_, 0) => return Ok(Type::Unknown),
            ("__half", 2) => return Ok(Type::Scalar("super::types::Half".into(), 2)),
            ("__nv_bfloat16", 2) => return Ok(Type::Scalar("super::types::Bfloat16".into(), 2)),
            ("__nv_fp8_e4m3", 1) => return Ok(Type::Scalar("super::types::Fp8E4M3".into(), 1)),
            ("__nv_fp8_e5m2", 1) => return Ok(Type::Scalar("super::types::Fp8E5M2".into(), 1)),
            _ => {}
        }
        // Its place is taken first, since it may point to itself.
        let index = self.definitions.len();
        self.definitions.push(None);
        self.known.insert(id, Ok(Type::Defined(index)));
        let shape = match entry.tag {
            DW_TAG_enumeration_type => self.enumeration(entry, size),
            DW_TAG_union_type => self.fields(entry, &name, 0).map(Shape::Union),
            _ => self.fields(entry, &name, 0).map(Shape::Struct),
        };
        let definition = shape.and_then(|shape| Definition::new(&name, size, entry.align, shape, self.definitions));
        let result = definition.map_err(|reason| format!("{name} {reason}")).map(|definition| {
            let same =
                |other: &Option<Definition>| other.as_ref().is_some_and(|other| other.identity == definition.identity);
            let earlier = self.definitions[..index].iter().position(same);
            self.definitions[index] = earlier.is_none().then_some(definition);
            Type::Defined(earlier.unwrap_or(index))
        });
        self.known.insert(id, result.clone());
        result
    }

    /// With the fields of base classes in place, since a derived class may use their padding.
    fn fields(&mut self, entry: &'a Entry, owner: &str, base_offset: u64) -> Result<Vec<Field>, String> {
        let mut fields = Vec::new();
        for member in self.children(entry, &[DW_TAG_member, DW_TAG_inheritance]).filter(|member| !member.is_declaration)
        {
            if member.is_bit_field {
                return Err("has a bit-field".into());
            }
            if member.name.contains("_vptr") || (member.tag == DW_TAG_inheritance && member.offset.is_none()) {
                return Err("has virtual functions or bases".into());
            }
            let offset = base_offset + member.offset.unwrap_or(0);
            // Older toolkits describe a base as a field.
            if member.tag == DW_TAG_inheritance || member.name.starts_with("__b_") {
                let mut base = member;
                while let Some(next) = base.type_.and_then(|id| self.tree.entries.get(&id)) {
                    base = next;
                }
                fields.extend(self.fields(base, owner, offset)?);
            } else {
                let name =
                    if member.name.is_empty() || member.name.starts_with("__T") { "anonymous" } else { &member.name };
                let type_ = self
                    .type_(member.type_, &format!("{owner}_{name}"))
                    .map_err(|reason| format!("has a field {name}: {reason}"))?;
                fields.push(Field { name: name.to_owned(), offset, type_ });
            }
        }
        Ok(fields)
    }

    fn enumeration(&mut self, entry: &'a Entry, size: u64) -> Result<Shape, String> {
        let values: Vec<(String, i128)> = self
            .children(entry, &[DW_TAG_enumerator])
            .map(|item| (short_name(&item.name), item.value.unwrap_or(0)))
            .collect();
        // nvcc records only the size. `int` is C++'s default, and other sizes are mostly unsigned.
        let fits_signed = values.iter().all(|(_, value)| *value < 1 << (size * 8 - 1).min(126));
        let signed = values.iter().any(|(_, value)| *value < 0) || (size == 4 && fits_signed);
        Ok(Shape::Enum { signed, values })
    }
}

fn scalar(entry: &Entry) -> Result<Type, String> {
    let size = entry.size.unwrap_or(0);
    let letter = match (entry.encoding, size) {
        (Some(DW_ATE_boolean), 1) => return Ok(Type::Scalar("bool".into(), 1)),
        (Some(DW_ATE_float), 4 | 8) => 'f',
        (Some(DW_ATE_signed | DW_ATE_signed_char), 1 | 2 | 4 | 8 | 16) => 'i',
        (Some(DW_ATE_unsigned | DW_ATE_unsigned_char | DW_ATE_UTF), 1 | 2 | 4 | 8 | 16) => 'u',
        _ => return Err(format!("Rust has no type for {}", entry.name)),
    };
    Ok(Type::Scalar(format!("{letter}{}", size * 8), size))
}

/// Tells equal types of different architectures and files. Behind a pointer, only the kind counts.
pub fn identity(type_: &Type, definitions: &[Option<Definition>]) -> Digest {
    Digest::of(match type_ {
        Type::Defined(index) => {
            return definitions[*index].as_ref().map(|definition| definition.identity).unwrap_or_default();
        }
        Type::Array(element, length) => format!("{} {length}", identity(element, definitions)),
        Type::Pointer { target, .. } if !matches!(**target, Type::Scalar(..)) => "pointer".to_owned(),
        other => format!("{other:?}"),
    })
}
