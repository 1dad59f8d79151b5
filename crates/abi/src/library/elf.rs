use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek};

use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};
use object::{Endianness, FileKind, ReadCache, ReadRef, StringTable, elf};

use super::{Export, ExportKind, Library};

/// The limit on each table that is read, and on all names together. libLLVM has about 5 MiB of names.
const MAX_TABLE_MIB: u64 = 128;
const MAX_TABLE_BYTES: u64 = MAX_TABLE_MIB << 20;

#[derive(Debug, thiserror::Error)]
pub enum ElfError {
    #[error("reading it failed ({0})")]
    Unreadable(#[from] io::Error),
    #[error("it is not an ELF file; name the shared library itself, not a linker script or an archive")]
    NotElf,
    #[error("it is an ELF file without dynamic symbols; name a shared library, not an object or a debug file")]
    NotShared,
    #[error("it is a truncated or damaged ELF file ({0}); build or copy it again")]
    Damaged(String),
    #[error("its dynamic symbols exceed the limit of {MAX_TABLE_MIB} MiB; check that it is not damaged")]
    TooLarge,
}

impl From<object::Error> for ElfError {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Whether a file that starts with `prefix` is ELF. Four bytes are enough.
pub fn is_elf(prefix: &[u8]) -> bool {
    prefix.starts_with(&elf::ELFMAG)
}

impl Library {
    /// Reads an ELF shared library of any word size and byte order. Only its headers and dynamic tables are loaded.
    pub fn read(mut file: impl Read + Seek) -> Result<Library, ElfError> {
        let mut prefix = Vec::new();
        file.rewind()?;
        file.by_ref().take(elf::ELFMAG.len() as u64).read_to_end(&mut prefix)?;
        if !is_elf(&prefix) {
            return Err(ElfError::NotElf);
        }
        let data = &ReadCache::new(file);
        match FileKind::parse(data)? {
            FileKind::Elf32 => read_tables::<elf::FileHeader32<Endianness>, _>(data),
            _ => read_tables::<elf::FileHeader64<Endianness>, _>(data),
        }
    }
}

fn read_tables<'data, Elf: FileHeader, R: ReadRef<'data>>(data: R) -> Result<Library, ElfError> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    refuse_huge_tables(&sections, endian)?;
    let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
    if symbols.is_empty() {
        return Err(ElfError::NotShared);
    }
    let mut names = Names::new(sections.section(symbols.string_section())?.data(endian, data)?);

    let dynamic = sections.dynamic(endian, data)?.map_or(&[][..], |(entries, _)| entries);
    let soname = dynamic.iter().find(|entry| entry.tag(endian) == elf::DT_SONAME).and_then(|entry| entry.val32(endian));
    let soname = soname.map(|offset| names.at(offset)).transpose()?;

    let mut node_names = BTreeMap::new();
    if let Some((mut definitions, _)) = sections.gnu_verdef(endian, data)? {
        while let Some((definition, mut aliases)) = definitions.next()? {
            // The base definition names the file, not a node.
            if !definition.vd_flags.get(endian).contains(elf::VER_FLG_BASE)
                && let Some(alias) = aliases.next()?
            {
                node_names.insert(definition.vd_ndx.get(endian).0, alias.vda_name.get(endian));
            }
        }
    }
    let versions = node_names.values().map(|offset| names.at(*offset)).collect::<Result<_, _>>()?;
    let symbol_nodes = sections.gnu_versym(endian, data)?.map_or(&[][..], |(nodes, _)| nodes);

    let mut exports = BTreeSet::new();
    for (index, symbol) in symbols.enumerate() {
        let is_hidden = [elf::STV_HIDDEN, elf::STV_INTERNAL].contains(&symbol.st_visibility());
        if symbol.is_undefined(endian) || symbol.is_local() || is_hidden {
            continue;
        }
        let name = names.at(symbol.st_name(endian))?;
        let node = symbol_nodes.get(index.0).and_then(|node| node_names.get(&node.0.get(endian).index().0));
        let version = node.map(|offset| names.at(*offset)).transpose()?;
        let marks_its_node = symbol.is_absolute(endian) && version.as_ref() == Some(&name);
        if !marks_its_node {
            let is_function = [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&symbol.st_type());
            let kind = if is_function { ExportKind::Function } else { ExportKind::Data };
            let size = (!is_function).then(|| symbol.st_size(endian).into());
            exports.insert(Export { name, version, kind, size });
        }
    }
    Ok(Library { soname, versions, exports })
}

fn refuse_huge_tables<'data, Elf: FileHeader, R: ReadRef<'data>>(
    sections: &SectionTable<'data, Elf, R>,
    endian: Elf::Endian,
) -> Result<(), ElfError> {
    let tables = [elf::SHT_DYNSYM, elf::SHT_DYNAMIC, elf::SHT_GNU_VERDEF, elf::SHT_GNU_VERSYM];
    for section in sections.iter().filter(|section| tables.contains(&section.sh_type(endian))) {
        let linked = sections.section(section.link(endian))?;
        if section.sh_size(endian).into().max(linked.sh_size(endian).into()) > MAX_TABLE_BYTES {
            return Err(ElfError::TooLarge);
        }
    }
    Ok(())
}

/// The dynamic string table, loaded whole: `ReadCache` refuses names as long as those of C++ templates.
struct Names<'data> {
    table: StringTable<'data>,
    /// Names may overlap in the table, so its size is no bound on their sum.
    bytes_copied: u64,
}

impl<'data> Names<'data> {
    fn new(table: &'data [u8]) -> Self {
        Self { table: StringTable::new(table), bytes_copied: 0 }
    }

    fn at(&mut self, offset: u32) -> Result<String, ElfError> {
        let name = self.table.get(offset).map_err(|()| ElfError::Damaged("a name is outside its table".to_owned()))?;
        self.bytes_copied += name.len() as u64;
        if self.bytes_copied > MAX_TABLE_BYTES {
            return Err(ElfError::TooLarge);
        }
        Ok(String::from_utf8_lossy(name).into_owned())
    }
}
