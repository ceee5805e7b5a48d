//! DWARF as a plain tree, with only the attributes that signatures need.

use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, constants::*};
use std::collections::HashMap;

/// An entry's offset.
pub type Id = usize;

pub struct Entry {
    pub tag: DwTag,
    pub name: String,
    pub symbol: String,
    pub type_: Option<Id>,
    /// The declaration or abstract instance that holds the rest of its description.
    pub origin: Option<Id>,
    pub size: Option<u64>,
    pub align: Option<u64>,
    pub encoding: Option<DwAte>,
    /// Of a member.
    pub offset: Option<u64>,
    /// An enumerator's value, or an array's length.
    pub value: Option<i128>,
    pub is_bit_field: bool,
    pub is_declaration: bool,
    pub children: Vec<Id>,
}

#[derive(Default)]
pub struct Tree {
    pub entries: HashMap<Id, Entry>,
    /// The functions and variables.
    pub symbols: HashMap<String, Id>,
}

pub fn read(sections: &HashMap<&str, Vec<u8>>) -> gimli::Result<Tree> {
    let section = |id: gimli::SectionId| {
        Ok::<_, gimli::Error>(EndianSlice::new(sections.get(id.name()).map_or(&[], Vec::as_slice), LittleEndian))
    };
    let dwarf = gimli::Dwarf::load(section)?;
    let mut tree = Tree::default();
    let Some(unit) = dwarf.units().next()? else { return Ok(tree) };
    let abbreviations = dwarf.abbreviations(&unit)?;
    let mut cursor = unit.entries(&abbreviations);
    // The enclosing entries; nothing in place of those that are skipped.
    let mut parents: Vec<Option<Id>> = Vec::new();
    while let Some(found) = cursor.next_dfs()? {
        parents.truncate(found.depth().max(0) as usize);
        let (id, tag, parent) = (found.offset().0, found.tag(), parents.last().copied().flatten());
        let is_local = |parent: &Id| tag == DW_TAG_variable && tree.entries[parent].tag == DW_TAG_subprogram;
        if tag == DW_TAG_lexical_block
            || tag == DW_TAG_inlined_subroutine
            || (tag == DW_TAG_variable && parent.as_ref().is_none_or(is_local))
        {
            parents.push(None);
            continue;
        }
        let (name, symbol) = (String::new(), String::new());
        let mut entry = Entry {
            tag,
            name,
            symbol,
            type_: None,
            origin: None,
            size: None,
            align: None,
            encoding: None,
            offset: None,
            value: None,
            is_bit_field: false,
            is_declaration: false,
            children: Vec::new(),
        };
        for attribute in found.attrs() {
            let value = attribute.value();
            let text = || {
                value
                    .string_value(&dwarf.debug_str)
                    .map(|text| String::from_utf8_lossy(text.slice()).into_owned())
                    .unwrap_or_default()
            };
            let reference = || match value {
                AttributeValue::UnitRef(offset) => Some(offset.0),
                AttributeValue::DebugInfoRef(offset) => Some(offset.0),
                _ => None,
            };
            let number = || value.udata_value().map(i128::from).or(value.sdata_value().map(i128::from));
            #[allow(non_upper_case_globals)]
            match (attribute.name(), value) {
                (DW_AT_name, _) => entry.name = text(),
                (DW_AT_linkage_name | DW_AT_MIPS_linkage_name, _) => entry.symbol = text(),
                (DW_AT_type, _) => entry.type_ = reference(),
                (DW_AT_specification | DW_AT_abstract_origin, _) => entry.origin = reference(),
                (DW_AT_byte_size, _) => entry.size = value.udata_value(),
                (DW_AT_alignment, _) => entry.align = value.udata_value(),
                (DW_AT_encoding, AttributeValue::Encoding(encoding)) => entry.encoding = Some(encoding),
                (DW_AT_data_member_location, AttributeValue::Exprloc(expression)) => {
                    if let Ok(Some(gimli::Operation::PlusConstant { value })) =
                        expression.operations(unit.encoding()).next()
                    {
                        entry.offset = Some(value);
                    }
                }
                (DW_AT_data_member_location, _) => entry.offset = value.udata_value(),
                (DW_AT_const_value | DW_AT_count, _) => entry.value = number(),
                (DW_AT_upper_bound, _) => entry.value = number().map(|last| last + 1),
                (DW_AT_bit_size, _) => entry.is_bit_field = true,
                (DW_AT_declaration, _) => entry.is_declaration = true,
                _ => {}
            }
        }
        if (tag == DW_TAG_subprogram && !entry.is_declaration) || tag == DW_TAG_variable {
            let declared = entry.origin.and_then(|origin| tree.entries.get(&origin)).unwrap_or(&entry);
            let symbol =
                [&entry.symbol, &declared.symbol, &declared.name].into_iter().find(|symbol| !symbol.is_empty());
            tree.symbols.extend(symbol.map(|symbol| (symbol.clone(), id)));
        }
        parent.and_then(|parent| tree.entries.get_mut(&parent)).into_iter().for_each(|parent| parent.children.push(id));
        tree.entries.insert(id, entry);
        parents.push(Some(id));
    }
    Ok(tree)
}
