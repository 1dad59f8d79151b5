//! What the dynamic loader reads of a program or a library.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};

/// Longer than any path, or any list of them in a real binary.
const MAX_STRING_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Elf {
    pub machine: u16,
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// Searched before LD_LIBRARY_PATH, for its own needs and those of all that it loads.
    pub rpath: Option<String>,
    /// It then ignores every RPATH.
    pub has_runpath: bool,
}

impl Elf {
    /// There is none for any other kind of file.
    pub fn read(path: &Path) -> Option<Self> {
        // A job can leave a FIFO on its library path.
        let file = File::options()
            .read(true)
            .custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed())
            .open(path)
            .ok()?;
        let data = &ReadCache::new(file);
        match FileKind::parse(data).ok()? {
            FileKind::Elf64 => Self::parse::<FileHeader64<Endianness>>(data),
            FileKind::Elf32 => Self::parse::<FileHeader32<Endianness>>(data),
            _ => None,
        }
    }

    fn parse<Header: FileHeader>(data: &ReadCache<File>) -> Option<Self> {
        let header = Header::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, data).ok()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let interpreter = segments.iter().find_map(|segment| segment.interpreter(endian, data).ok()?).map(text);
        let mut parsed = Self { machine: header.e_machine(endian).0, interpreter, ..Self::default() };

        let entries = segments.iter().find_map(|segment| segment.dynamic(endian, data).ok()?).unwrap_or_default();
        let values = |tag| {
            entries.iter().filter(move |entry| entry.d_tag(endian) == tag).map(move |entry| entry.d_val(endian).into())
        };
        let in_file = |address: u64| {
            segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD).find_map(|segment| {
                let (offset, size) = segment.file_range(endian);
                address.checked_sub(segment.p_vaddr(endian).into()).filter(|within| *within < size)?.checked_add(offset)
            })
        };
        let Some(table) = values(elf::DT_STRTAB).next().and_then(in_file) else { return Some(parsed) };
        let string = |offset: u64| {
            let start = table.checked_add(offset)?;
            let end = start.checked_add(MAX_STRING_BYTES)?.min(data.len().ok()?);
            data.read_bytes_at_until(start..end, 0).ok().map(text)
        };
        parsed.soname = values(elf::DT_SONAME).find_map(string);
        parsed.needed = values(elf::DT_NEEDED).filter_map(string).collect();
        parsed.has_runpath = values(elf::DT_RUNPATH).next().is_some();
        parsed.rpath = values(elf::DT_RPATH).find_map(string).filter(|_| !parsed.has_runpath);
        Some(parsed)
    }
}
