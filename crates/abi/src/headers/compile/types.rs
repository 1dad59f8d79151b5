//! Turns debug information into the model.

use foldhash::HashMap;
use gimli::constants as dw;

use super::declarations::{PROBE, Symbols};
use super::dwarf::{Entries, Entry, Id};
use super::source::Source;
use super::spelling::{Speller, is_tagged};
use super::{HeaderError, tokens};
use crate::headers::{Declared, Headers, Layout, Member, Name, Place, Record, Symbol};

type Members = Vec<(Name, Declared<Member>)>;

pub fn model(entries: &Entries, source: &Source, symbols: &Symbols) -> Result<Headers, HeaderError> {
    let mut builder = Builder { entries, source, speller: Speller::new(entries), mentions: mentions(entries, source) };
    let mut model = Headers::default();
    for (id, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.is_at_file_scope || is_tagged(entry)) {
        let name = entry.name.as_deref().unwrap_or_default();
        if let Some((name, declaration)) = name.strip_prefix(PROBE).and_then(|name| symbols.get_key_value(name)) {
            let is_function = builder.speller.resolve(entry.of).is_some_and(|of| of.tag == dw::DW_TAG_subroutine_type);
            let is = Symbol {
                is_function,
                link_name: declaration.link_name.clone(),
                of: builder.speller.resolved(entry.of)?,
            };
            let declared = Declared { text: declaration.text.clone(), place: declaration.place.clone(), is };
            model.symbols.insert(name.to_string().try_into()?, declared);
        } else if let Some(place) = builder.place(entry.line, name) {
            if entry.tag == dw::DW_TAG_typedef {
                let text = ["typedef ", &builder.speller.declaration(entry.of, name)?].concat();
                let is = builder.speller.resolved(entry.of)?;
                model.typedefs.insert(name.to_owned().try_into()?, Declared { text, place, is });
            } else if let Some((name, is)) = builder.layout(id, entry, &place)? {
                let text = builder.speller.declaration(Some(id), "")?;
                match (model.types.get_mut(&name).map(|known| &mut known.is), is) {
                    // All enums without a name are one.
                    (Some(Layout::Enum { enumerators, .. }), Layout::Enum { enumerators: more, .. }) => {
                        enumerators.extend(more)
                    }
                    (_, is) => drop(model.types.insert(name, Declared { text, place, is })),
                }
            }
        }
    }
    Ok(model)
}

/// The compiler gives no line for an enumerator or an opaque type. These are the lines that have each such name.
fn mentions<'a>(entries: &'a Entries, source: &Source) -> HashMap<&'a str, Vec<u64>> {
    let may_lack_line = |entry: &&Entry| entry.line == 0 || entry.tag == dw::DW_TAG_enumerator;
    let names = entries.iter().filter(may_lack_line).filter_map(|entry| entry.name.as_deref());
    let mut mentions: HashMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    for (line, number) in source.lines.iter().zip(1..) {
        for word in tokens::split(line.text).filter(|token| tokens::is_identifier(token)) {
            if let Some(lines) = mentions.get_mut(word) {
                lines.push(number);
            }
        }
    }
    mentions
}

struct Builder<'a> {
    entries: &'a Entries,
    source: &'a Source<'a>,
    speller: Speller<'a>,
    mentions: HashMap<&'a str, Vec<u64>>,
}

impl Builder<'_> {
    fn place(&self, line: u64, name: &str) -> Option<Place> {
        if line == 0 { self.mention(name, 0) } else { self.source.line(line)?.place() }
    }

    fn mention(&self, name: &str, from_line: u64) -> Option<Place> {
        let lines = self.mentions.get(name)?;
        self.source.line(*lines.get(lines.partition_point(|line| *line < from_line))?)?.place()
    }

    fn layout(&mut self, id: Id, entry: &Entry, place: &Place) -> Result<Option<(Name, Layout)>, HeaderError> {
        let name = self.speller.name(id).to_owned();
        let is_enum = entry.tag == dw::DW_TAG_enumeration_type;
        let layout = match entry.bytes {
            _ if !is_tagged(entry) || (name.is_empty() && !is_enum) => return Ok(None),
            None => Layout::Opaque,
            Some(bytes) if is_enum => {
                let enumerators = entry.children.iter().map(|child| &self.entries[*child]).map(|enumerator| {
                    let (name, value) = (enumerator.name.clone().unwrap_or_default(), enumerator.value.unwrap_or(0));
                    let place = self.mention(&name, entry.line).unwrap_or_else(|| place.clone());
                    let value = value.to_string();
                    let declared = Declared { text: [&name, " = ", &value].concat(), place, is: value };
                    Ok((name.try_into()?, declared))
                });
                let bytes = if name.is_empty() { 0 } else { bytes };
                Layout::Enum { bytes, enumerators: enumerators.collect::<Result<_, HeaderError>>()? }
            }
            Some(bytes) => {
                let (is_union, members) = (entry.tag == dw::DW_TAG_union_type, self.members(entry, place)?);
                Layout::Record(Record { is_union, bytes, alignment: entry.alignment, members })
            }
        };
        Ok(Some((name.try_into()?, layout)))
    }

    fn members(&mut self, record: &Entry, place: &Place) -> Result<Members, HeaderError> {
        let mut members = Members::new();
        let mut pending: Vec<_> = record.children.iter().rev().map(|child| (child, 0u64)).collect();
        while let Some((id, start)) = pending.pop() {
            let entry = Some(&self.entries[*id]).filter(|entry| entry.tag == dw::DW_TAG_member);
            let Some(entry) = entry else { continue };
            let bit_offset = start.saturating_add(entry.bit_offset);
            let Some(name) = &entry.name else {
                let inner = self.speller.resolve(entry.of).into_iter().flat_map(|inner| inner.children.iter().rev());
                pending.extend(inner.map(|child| (child, bit_offset)));
                continue;
            };
            let (mut text, mut of) = (self.speller.declaration(entry.of, name)?, self.speller.resolved(entry.of)?);
            if let Some(bits) = entry.bits {
                for text in [&mut text, &mut of.bare].into_iter().chain(&mut of.qualified) {
                    *text += &format!(" : {bits}");
                }
            }
            let is = Member { bit_offset, bits: entry.bits.unwrap_or_else(|| self.speller.bits(entry.of)), of };
            let place = self.place(entry.line, name).unwrap_or_else(|| place.clone());
            members.push((name.clone().try_into()?, Declared { text, place, is }));
        }
        Ok(members)
    }
}
