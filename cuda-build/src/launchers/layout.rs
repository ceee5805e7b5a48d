//! C++ structs, unions and enums as Rust types with the same layout.

use super::model::{self, Type};
use super::ptx::Slot;
use crate::rust::{Names, doc_code};
use engine::Digest;

/// Stands for a type's alignment in its text, until all files have been heard.
pub const ALIGNMENT: &str = "\u{1}";

/// The names of the driver's description of a tensor, which cudarc has too.
pub const TENSOR_MAP: [&str; 2] = ["CUtensorMap_st", "CUtensorMap"];

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub type_: Type,
}

#[derive(Debug)]
pub enum Shape {
    Struct(Vec<Field>),
    Union(Vec<Field>),
    Enum { signed: bool, values: Vec<(String, i128)> },
}

pub struct Definition {
    pub name: String,
    pub identity: Digest,
    pub slot: Slot,
    shape: Shape,
    packed: bool,
}

type All = [Option<Definition>];

pub fn slot_of(type_: &Type, all: &All) -> Option<Slot> {
    match type_ {
        Type::Scalar(_, size) => Some(Slot { size: *size, align: *size }),
        Type::Pointer { .. } => Some(Slot { size: 8, align: 8 }),
        Type::Array(element, length) => slot_of(element, all).map(|slot| Slot { size: slot.size * length, ..slot }),
        Type::Defined(index) => all[*index].as_ref().map(|definition| definition.slot),
        Type::Unknown => None,
    }
}

/// Whether a field is itself a struct or union.
fn is_record(type_: &Type, all: &All) -> bool {
    match type_ {
        Type::Array(element, _) => is_record(element, all),
        Type::Defined(index) => {
            all[*index].as_ref().is_some_and(|definition| !matches!(definition.shape, Shape::Enum { .. }))
        }
        _ => false,
    }
}

/// CUDA aligns its vectors of two and four to their size, up to 16 bytes unless the name says 32.
fn vector_alignment(name: &str, size: u64) -> Option<u64> {
    let bare = name.trim_end_matches("_16a").trim_end_matches("_32a");
    let element = bare.strip_suffix(['2', '4'])?.trim_start_matches('u');
    let is_vector =
        ["char", "short", "int", "long", "longlong", "float", "double", "__half", "__nv_bfloat16"].contains(&element);
    is_vector.then_some(size.min(if name.ends_with("_32a") { 32 } else { 16 }))
}

impl Definition {
    /// Whether it is an enum in which that enumerator, if one is named, has this value.
    pub fn is_enum_with(&self, enumerator: Option<&str>, value: i128) -> bool {
        let Shape::Enum { values, .. } = &self.shape else { return false };
        enumerator.is_none_or(|name| values.iter().any(|known| known.0 == name && known.1 == value))
    }

    pub fn new(
        name: &str,
        size: u64,
        declared_align: Option<u64>,
        mut shape: Shape,
        all: &All,
    ) -> Result<Self, String> {
        if let Shape::Struct(fields) = &mut shape {
            fields.sort_by_key(|field| field.offset);
        }
        let (fields, description) = match &shape {
            Shape::Struct(fields) | Shape::Union(fields) => (
                &fields[..],
                fields
                    .iter()
                    .map(|field| format!("{} {} {}", field.name, field.offset, model::identity(&field.type_, all)))
                    .collect(),
            ),
            Shape::Enum { .. } => (&[][..], format!("{shape:?}")),
        };
        let slots = fields
            .iter()
            .map(|field| slot_of(&field.type_, all))
            .collect::<Option<Vec<_>>>()
            .ok_or("has a field of unknown size")?;
        let mut end = 0;
        for (field, slot) in fields.iter().zip(&slots) {
            if (field.offset < end && matches!(shape, Shape::Struct(_))) || field.offset + slot.size > size {
                return Err("has fields that overlap".into());
            }
            end = end.max(field.offset + slot.size);
        }
        let natural = slots.iter().map(|slot| slot.align).max().unwrap_or(if matches!(shape, Shape::Enum { .. }) {
            size
        } else {
            1
        });
        let packed = !size.is_multiple_of(natural)
            || fields.iter().zip(&slots).any(|(field, slot)| !field.offset.is_multiple_of(slot.align));
        if packed && fields.iter().any(|field| is_record(&field.type_, all)) {
            return Err("is packed and holds another struct, which Rust cannot express".into());
        }
        // Padding at the end shows an `alignas` of at least this much.
        let shown = (0..13)
            .map(|power| natural << power)
            .find(|align| end.max(1).next_multiple_of(*align) == size)
            .unwrap_or(natural);
        let identity = Digest::of_list([name.replace(' ', ""), size.to_string(), description]);
        let mut definition = Definition {
            name: name.to_owned(),
            identity,
            slot: Slot { size, align: if packed { 1 } else { shown } },
            shape,
            packed,
        };
        definition.raise_alignment(declared_align.or(vector_alignment(name, size)).unwrap_or(1));
        Ok(definition)
    }

    pub fn raise_alignment(&mut self, align: u64) {
        if !self.packed && align.is_power_of_two() && self.slot.size.is_multiple_of(align) {
            self.slot.align = self.slot.align.max(align);
        }
    }

    /// The type of its elements, if it is one of CUDA's vectors, such as `float4` or `half2`.
    pub fn vector_element(&self) -> Option<&Type> {
        let Shape::Struct(fields) = &self.shape else { return None };
        let is_vector =
            vector_alignment(&self.name.replace('3', "4").replace("_42a", "_32a"), self.slot.size).is_some();
        let element = &fields.first()?.type_;
        (is_vector && matches!(element, Type::Scalar(..)) && fields.iter().all(|field| field.type_ == *element))
            .then_some(element)
    }

    /// What lets a launcher take other types for it.
    fn conversions(&self, name: &str, spell: impl Fn(&Type) -> String) -> String {
        match self.vector_element() {
            Some(element) => format!("    super::args::vector!({name}, {});\n", spell(element)),
            None if TENSOR_MAP.contains(&self.name.as_str()) && self.slot.size == 128 => format!(
                "    impl ::core::convert::From<::cudarc::driver::sys::CUtensorMap> for {name} {{
        fn from(map: ::cudarc::driver::sys::CUtensorMap) -> Self {{ Self {{ opaque: map.opaque }} }}\n    }}\n"
            ),
            None => String::new(),
        }
    }

    /// The Rust item `name`, with assertions of its layout. `spell` gives a type's Rust path.
    pub fn text(&self, name: &str, all: &All, spell: impl Fn(&Type) -> String) -> String {
        let (doc, size) = (format!("C++'s {}.", doc_code(&self.name)), self.slot.size);
        let mut names = Names::reserving(&[]);
        let (keyword, fields) = match &self.shape {
            Shape::Struct(fields) => ("struct", fields),
            Shape::Union(fields) => ("union", fields),
            Shape::Enum { signed, values } => {
                let integer = format!("{}{}", if *signed { 'i' } else { 'u' }, size * 8);
                let constant = |(item, value): &(String, i128)| {
                    format!(
                        "        /// {}\n        pub const {}: Self = Self({value}i128 as {integer});\n",
                        doc_code(item),
                        names.claim(item)
                    )
                };
                return format!(
                    "{}    impl {name} {{\n{}    }}\n",
                    newtype(name, &integer, &doc),
                    values.iter().map(constant).collect::<String>()
                );
            }
        };
        let (mut body, mut checks, mut end) = (String::new(), String::new(), 0u64);
        let padding = |name: String, bytes: u64| format!("        /// Unused.\n        pub {name}: [u8; {bytes}],\n");
        for field in fields {
            let slot = slot_of(&field.type_, all).unwrap_or(self.slot);
            if keyword == "struct" && field.offset > if self.packed { end } else { end.next_multiple_of(slot.align) } {
                body += &padding(names.claim("_padding"), field.offset - end);
            }
            let field_name = names.claim(&field.name);
            body +=
                &format!("        /// At byte {}.\n        pub {field_name}: {},\n", field.offset, spell(&field.type_));
            checks += &format!("        assert!(::core::mem::offset_of!({name}, {field_name}) == {});\n", field.offset);
            end = end.max(field.offset + slot.size);
        }
        if end.next_multiple_of(self.slot.align) < size {
            body += &padding(names.claim("_padding"), if keyword == "union" { size } else { size - end });
        }
        let repr = if self.packed { "packed".to_owned() } else { format!("align({ALIGNMENT})") };
        // A union cannot tell which of its fields is in use, so it is shown and compared by neither.
        let (derives, debug) = match keyword {
            "union" => (
                "",
                format!(
                    "    impl ::core::fmt::Debug for {name} {{\n        fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {{ f.write_str({name:?}) }}\n    }}\n"
                ),
            ),
            _ if self.holds_union(all) => (", Debug", String::new()),
            _ => (", Debug, PartialEq", String::new()),
        };
        format!(
            "    /// {doc}
    #[repr(C, {repr})]
    #[derive(Clone, Copy{derives})]
    pub {keyword} {name} {{\n{body}    }}
    #[allow(clippy::all)]
    const _: () = {{
        assert!(::core::mem::size_of::<{name}>() == {size});
        assert!(::core::mem::align_of::<{name}>() & ({ALIGNMENT} - 1) == 0);\n{checks}    }};
    impl ::core::default::Default for {name} {{
        // SAFETY: zero is a value of every field.
        fn default() -> Self {{ unsafe {{ ::core::mem::zeroed() }} }}
    }}\n{debug}{}{}",
            device_traits(name),
            self.conversions(name, spell)
        )
    }

    fn holds_union(&self, all: &All) -> bool {
        fn holds(type_: &Type, all: &All) -> bool {
            match type_ {
                Type::Array(element, _) => holds(element, all),
                Type::Defined(index) => all[*index].as_ref().is_some_and(|definition| definition.holds_union(all)),
                _ => false,
            }
        }
        match &self.shape {
            Shape::Struct(fields) => fields.iter().any(|field| holds(&field.type_, all)),
            shape => matches!(shape, Shape::Union(_)),
        }
    }
}

/// A wrapper of an integer, any value of which is allowed.
pub fn newtype(name: &str, integer: &str, doc: &str) -> String {
    let derives = "Clone, Copy, Debug, Default, PartialEq, Eq, Hash";
    format!(
        "    /// {doc}\n    #[repr(transparent)]\n    #[derive({derives})]\n    pub struct {name}(pub {integer});\n{}",
        device_traits(name)
    )
}

fn device_traits(name: &str) -> String {
    ["DeviceRepr", "ValidAsZeroBits"]
        .map(|name_of_trait| {
            format!(
                "    // SAFETY: it is plain data.\n    unsafe impl ::cudarc::driver::{name_of_trait} for {name} {{}}\n"
            )
        })
        .concat()
}
