//! Reads the entries of an object file's debug information.

use gimli::{AttributeValue, DwTag, DwarfSections, EndianSlice, Endianity, RunTimeEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

use super::HeaderError;

/// An index into [`Entries`].
pub type Id = usize;
pub type Entries = Vec<Entry>;

pub struct Entry {
    pub tag: DwTag,
    pub name: Option<String>,
    /// `None` is `void`.
    pub of: Option<Id>,
    pub line: u64,
    pub bytes: Option<u64>,
    pub alignment: Option<u64>,
    pub bit_offset: u64,
    /// A bit-field's width.
    pub bits: Option<u64>,
    /// An enumerator's value, or an array's length.
    pub value: Option<i128>,
    pub is_vector: bool,
    pub is_at_file_scope: bool,
    pub children: Vec<Id>,
}

pub fn entries(object: &[u8]) -> Result<Entries, HeaderError> {
    read(object).map_err(|error| HeaderError::DebugInformation(error.to_string()))
}

fn read(object: &[u8]) -> Result<Entries, Box<dyn std::error::Error>> {
    let file = object::File::parse(object)?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections = DwarfSections::load(|id| relocated(&file, id, endian))?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, endian));
    let mut entries = Entries::new();
    let Some(header) = dwarf.units().next()? else { return Ok(entries) };
    let unit = dwarf.unit(header)?;
    let (mut cursor, mut parents, mut offsets) = (unit.entries(), Vec::<Id>::new(), Vec::new());
    while let Some(raw) = cursor.next_dfs()? {
        let number = |name| raw.attr(name).and_then(|attribute| attribute.udata_value());
        let name = raw.attr_value(gimli::DW_AT_name).map(|name| dwarf.attr_string(&unit, name)).transpose()?;
        let (bytes, bits) = (number(gimli::DW_AT_byte_size), number(gimli::DW_AT_bit_size));
        let start = number(gimli::DW_AT_data_member_location).unwrap_or(0).wrapping_mul(8);
        // The older form of a bit-field's place counts from the most significant bit of its storage.
        let from_top = raw
            .attr(gimli::DW_AT_bit_offset)
            .and_then(|at| at.udata_value().or(at.sdata_value().map(i64::cast_unsigned)));
        let within = match from_top {
            Some(top) if file.is_little_endian() => {
                (bytes.unwrap_or(0) * 8).wrapping_sub(top).wrapping_sub(bits.unwrap_or(0))
            }
            top => top.unwrap_or(0),
        };
        let value = match raw.attr_value(gimli::DW_AT_const_value) {
            Some(AttributeValue::Sdata(value)) => Some(value.into()),
            Some(value) => value.udata_value().map(i128::from),
            None => number(gimli::DW_AT_count)
                .or(number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1)))
                .map(i128::from),
        };
        let entry = Entry {
            tag: raw.tag(),
            name: name.map(|name| name.to_string_lossy().into_owned()),
            of: match raw.attr_value(gimli::DW_AT_type) {
                Some(AttributeValue::UnitRef(offset)) => Some(offset.0),
                _ => None,
            },
            line: number(gimli::DW_AT_decl_line).unwrap_or(0),
            bytes,
            alignment: number(gimli::DW_AT_alignment),
            bit_offset: number(gimli::DW_AT_data_bit_offset).unwrap_or(start.wrapping_add(within)),
            bits,
            value,
            is_vector: raw.has_attr(gimli::DW_AT_GNU_vector),
            is_at_file_scope: raw.depth() == 1,
            children: Vec::new(),
        };
        parents.truncate(raw.depth().unsigned_abs());
        let id = entries.len();
        if let Some(parent) = parents.last() {
            entries[*parent].children.push(id);
        }
        parents.push(id);
        offsets.push(raw.offset().0);
        entries.push(entry);
    }
    // An entry may refer to a later one, so references were offsets until now.
    for entry in &mut entries {
        entry.of = entry.of.and_then(|offset| offsets.binary_search(&offset).ok());
    }
    Ok(entries)
}

/// Until it is linked, an object file has zeros in place of the offsets of its names.
fn relocated(file: &object::File, id: SectionId, endian: RunTimeEndian) -> object::Result<Vec<u8>> {
    let section = file.section_by_name(id.name()).filter(|_| id != SectionId::DebugAranges);
    let Some(section) = section else { return Ok(Vec::new()) };
    let mut bytes = section.data()?.to_vec();
    for (offset, relocation) in section.relocations() {
        if let RelocationTarget::Symbol(symbol) = relocation.target()
            && (relocation.kind(), relocation.size()) == (RelocationKind::Absolute, 32)
            && let Some(field) = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..4))
        {
            let target = file.symbol_by_index(symbol)?.address().wrapping_add_signed(relocation.addend());
            let implicit = if relocation.has_implicit_addend() { endian.read_u32(field) } else { 0 };
            endian.write_u32(field, implicit.wrapping_add(target as u32));
        }
    }
    Ok(bytes)
}
