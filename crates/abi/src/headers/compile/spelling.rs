//! Writes types in C's syntax.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use gimli::constants as dw;

use super::HeaderError;
use super::declarations::PROBE;
use super::dwarf::{Entries, Entry, Id};
use crate::headers::{MAX_NAME_BYTES, Type};

const MAX_DEPTH: usize = 100;
/// Typedefs of function pointers can double a type's length at each step.
const MAX_TEXT_MIB: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Style {
    AsWritten,
    Qualified,
    Bare,
}

pub struct Speller<'a> {
    entries: &'a Entries,
    /// A type without a tag takes the name of the typedef, variable or member that declares it.
    names: HashMap<Id, String>,
    /// Most parameters and members have one of a few types.
    spelled: HashMap<(Option<Id>, Style), Rc<str>>,
    bytes_written: usize,
}

pub fn is_tagged(entry: &Entry) -> bool {
    [dw::DW_TAG_structure_type, dw::DW_TAG_union_type, dw::DW_TAG_enumeration_type].contains(&entry.tag)
}

fn qualifier(entry: &Entry) -> Option<&'static str> {
    match entry.tag {
        dw::DW_TAG_const_type => Some("const"),
        dw::DW_TAG_volatile_type => Some("volatile"),
        dw::DW_TAG_restrict_type => Some("restrict"),
        dw::DW_TAG_atomic_type => Some("_Atomic"),
        _ => None,
    }
}

impl<'a> Speller<'a> {
    pub fn new(entries: &'a Entries) -> Self {
        let tags = entries.iter().enumerate().filter(|(_, entry)| is_tagged(entry));
        let names: HashMap<_, _> = tags.filter_map(|(id, entry)| Some((id, entry.name.clone()?))).collect();
        let mut taken: HashSet<_> = names.values().cloned().collect();
        let mut pending: Vec<_> = names.iter().map(|(id, name)| (*id, name.clone())).collect();
        pending.sort();
        let mut speller = Self { entries, names, spelled: HashMap::default(), bytes_written: 0 };
        let mut adopt = |speller: &mut Self, user: &Entry, name: &[&str], pending: &mut Vec<_>| {
            let found = speller.chain(user.of).find(|(_, entry)| is_tagged(entry) || entry.tag == dw::DW_TAG_typedef);
            if let Some((id, _)) = found.filter(|(id, entry)| is_tagged(entry) && !speller.names.contains_key(id)) {
                let name = name.concat();
                // Tags and typedefs have a namespace each.
                let name = if taken.insert(name.clone()) { name } else { name + ".type" };
                speller.names.insert(id, name.clone());
                pending.push((id, name));
            }
        };
        let mut typedefs: Vec<_> = entries.iter().filter(|entry| entry.tag == dw::DW_TAG_typedef).collect();
        typedefs.sort_by_key(|typedef| (typedef.line, !typedef.of.is_some_and(|of| is_tagged(&entries[of]))));
        for typedef in typedefs {
            let name = typedef.name.as_deref().unwrap_or_default().trim_start_matches(PROBE);
            adopt(&mut speller, typedef, &[name], &mut pending);
        }
        while let Some((id, holder)) = pending.pop() {
            let members = entries[id].children.iter().map(|child| &entries[*child]);
            for member in members.filter(|member| member.tag == dw::DW_TAG_member && holder.len() <= MAX_NAME_BYTES) {
                match &member.name {
                    Some(name) => adopt(&mut speller, member, &[&holder, ".", name], &mut pending),
                    None => pending.extend(
                        speller.chain(member.of).find(|(_, of)| is_tagged(of)).map(|(id, _)| (id, holder.clone())),
                    ),
                }
            }
        }
        speller
    }

    pub fn name(&self, id: Id) -> &str {
        self.names.get(&id).map_or("", String::as_str)
    }

    /// A type, the one it is made from, and so on.
    fn chain(&self, of: Option<Id>) -> impl Iterator<Item = (Id, &'a Entry)> + use<'a> {
        let entries = self.entries;
        let get = move |id: Option<Id>| id.map(|id| (id, &entries[id]));
        std::iter::successors(get(of), move |(_, entry)| get(entry.of)).take(MAX_DEPTH)
    }

    /// The type behind typedefs and qualifiers.
    pub fn resolve(&self, of: Option<Id>) -> Option<&'a Entry> {
        self.chain(of)
            .map(|(_, entry)| entry)
            .find(|entry| entry.tag != dw::DW_TAG_typedef && qualifier(entry).is_none())
    }

    pub fn bits(&self, of: Option<Id>) -> u64 {
        let mut bits = 8u64;
        for (_, entry) in self.chain(of) {
            if let Some(bytes) =
                entry.bytes.or((entry.tag == dw::DW_TAG_pointer_type).then_some(size_of::<usize>() as u64))
            {
                return bits.saturating_mul(bytes);
            }
            let lengths = entry.children.iter().map(|range| self.entries[*range].value.unwrap_or(0) as u64);
            bits = lengths.fold(bits, u64::saturating_mul);
        }
        0
    }

    pub fn declaration(&mut self, of: Option<Id>, name: &str) -> Result<String, HeaderError> {
        self.spell(of, name.to_owned(), Style::AsWritten, 0)
    }

    pub fn resolved(&mut self, of: Option<Id>) -> Result<Type, HeaderError> {
        let (bare, qualified) = (self.unnamed(of, Style::Bare, 0)?, self.unnamed(of, Style::Qualified, 0)?);
        Ok(Type { bare: (*bare).to_owned(), qualified: (qualified != bare).then(|| (*qualified).to_owned()) })
    }

    /// The type `of` with no declarator.
    fn unnamed(&mut self, of: Option<Id>, style: Style, depth: usize) -> Result<Rc<str>, HeaderError> {
        if let Some(known) = self.spelled.get(&(of, style)).cloned() {
            self.spend(known.len(), depth)?;
            return Ok(known);
        }
        let text: Rc<str> = self.spell(of, String::new(), style, depth)?.into();
        self.spelled.insert((of, style), Rc::clone(&text));
        Ok(text)
    }

    /// Wraps `inner`, a declarator, in the type `of`.
    fn spell(
        &mut self,
        mut of: Option<Id>,
        mut inner: String,
        style: Style,
        mut depth: usize,
    ) -> Result<String, HeaderError> {
        let entries = self.entries;
        let mut qualifiers = Vec::new();
        let prefix = |qualifiers: &mut Vec<&str>| {
            qualifiers.sort_unstable();
            qualifiers.dedup();
            qualifiers.drain(..).flat_map(|qualifier| [qualifier, " "]).collect::<String>()
        };
        let (keyword, base) = loop {
            depth += 1;
            self.spend(inner.len() + 1, depth)?;
            let Some((id, entry)) = self.chain(of).next() else { break ("", "void") };
            let children = entry.children.iter().map(|child| &entries[*child]);
            if [dw::DW_TAG_array_type, dw::DW_TAG_subroutine_type].contains(&entry.tag) && inner.starts_with('*') {
                inner = ["(", inner.trim_end(), ")"].concat();
            }
            match entry.tag {
                dw::DW_TAG_pointer_type => inner = ["*", &prefix(&mut qualifiers), &inner].concat(),
                dw::DW_TAG_array_type => {
                    let kind = if entry.is_vector { "vector " } else { "" };
                    inner.extend(
                        children.map(|range| range.value.map_or("[]".to_owned(), |length| format!("[{kind}{length}]"))),
                    );
                }
                dw::DW_TAG_subroutine_type => {
                    let parameters = children.map(|parameter| match parameter.tag {
                        dw::DW_TAG_formal_parameter => self.unnamed(parameter.of, style, depth),
                        _ => Ok("...".into()),
                    });
                    let parameters = parameters.collect::<Result<Vec<_>, _>>()?.join(", ");
                    // `f()` is called just as `f(void)` is.
                    let parameters = if ["", "..."].contains(&&*parameters) { "void" } else { &parameters };
                    inner = [&inner, "(", parameters, ")"].concat();
                }
                dw::DW_TAG_typedef if style != Style::AsWritten => {}
                dw::DW_TAG_structure_type => break ("struct ", self.name(id)),
                dw::DW_TAG_union_type => break ("union ", self.name(id)),
                dw::DW_TAG_enumeration_type => break ("enum ", self.name(id)),
                _ => match qualifier(entry) {
                    Some(qualifier) => qualifiers.extend((style != Style::Bare).then_some(qualifier)),
                    None => break ("", entry.name.as_deref().unwrap_or_default()),
                },
            }
            of = entry.of;
        };
        let mut text = [&prefix(&mut qualifiers), keyword, base, " ", &inner].concat();
        text.truncate(text.trim_end().len());
        self.spend(text.len(), depth)?;
        Ok(text)
    }

    fn spend(&mut self, bytes: usize, depth: usize) -> Result<(), HeaderError> {
        self.bytes_written += bytes;
        if depth > MAX_DEPTH {
            Err(HeaderError::Limit(format!("{MAX_DEPTH} levels in one type")))
        } else if self.bytes_written > MAX_TEXT_MIB << 20 {
            Err(HeaderError::Limit(format!("{MAX_TEXT_MIB} MiB of spelled-out types")))
        } else {
            Ok(())
        }
    }
}
