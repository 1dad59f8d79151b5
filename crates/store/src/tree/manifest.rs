//! The bytes of a tree. Numbers are little-endian.
//!
//! ```text
//! manifest = "LST1" timed:u8 count:u32 entry*
//! entry    = depth:u16 length:u8 name [seconds:i64 nanoseconds:u32, if timed] kind
//! kind     = 'd' mode:u16 | 'f' mode:u16 size:u64 digest* | 'l' length:u16 target
//! ```
//!
//! Entries come depth first, siblings in byte order, and a file has one digest for each MiB begun. So a tree has one
//! encoding, and a path can only be spelled through directories of the same tree.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use bytes::{BufMut, Bytes};

use super::{CHUNK_BYTES, Entry, File, Kind, Limits, MAX_MANIFEST_BYTES, MAX_PATH_BYTES, Time, files_of, path_of};
use crate::Digest;
use crate::error::{Error, Fault, Result, within};

const MAGIC: &[u8] = b"LST1";

/// Either every entry has a time or none has.
pub(crate) fn encode(entries: &[Entry]) -> Result<Bytes> {
    let mut out = MAGIC.to_vec();
    out.put_u8(entries.iter().any(|entry| entry.modified.is_some()).into());
    out.put_u32_le(entries.len() as u32);
    let mut depths: Vec<u16> = Vec::with_capacity(entries.len());
    for entry in entries {
        let depth = entry.parent.map_or(0, |parent| depths[parent] + 1);
        depths.push(depth);
        out.put_u16_le(depth);
        within("a file's name", entry.name.len(), u8::MAX.into(), "bytes")?;
        out.put_u8(entry.name.len() as u8);
        out.put_slice(entry.name.as_bytes());
        if let Some(time) = entry.modified {
            out.put_i64_le(time.seconds);
            out.put_u32_le(time.nanoseconds);
        }
        match &entry.kind {
            Kind::Directory { mode } => {
                out.put_u8(b'd');
                out.put_u16_le(*mode);
            }
            Kind::File(file) => {
                out.put_u8(b'f');
                out.put_u16_le(file.mode);
                out.put_u64_le(file.size);
                file.chunks.iter().for_each(|chunk| out.put_slice(chunk.as_bytes()));
            }
            Kind::Link { target } => {
                out.put_u8(b'l');
                out.put_u16_le(target.len() as u16);
                out.put_slice(target.as_bytes());
            }
        }
    }
    Ok(out.into())
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Entry>> {
    within("the tree's manifest", bytes.len(), MAX_MANIFEST_BYTES, "bytes")?;
    let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| invalid("it is not in a format that this version reads"))?;
    let mut input = Input { rest, limits: Limits::default() };
    let [timed] = input.array()?;
    let count = u32::from_le_bytes(input.array()?) as usize;
    Limits::check_count(count)?;
    if timed > u8::from(count > 0) {
        return Err(invalid("its flags are unknown"));
    }

    let mut entries: Vec<Entry> = Vec::new();
    // The latest entry and its ancestors, each with the length of its path.
    let mut lineage: Vec<(usize, usize)> = Vec::new();
    for index in 0..count {
        let depth = usize::from(input.u16()?);
        let name = input.name()?;
        if depth > lineage.len() {
            return Err(invalid(format!("{name:?} has no parent")));
        }
        if lineage.get(depth).is_some_and(|&(sibling, _)| entries[sibling].name >= name) {
            return Err(invalid(format!("{name:?} is listed twice or out of order")));
        }
        lineage.truncate(depth);
        let parent = lineage.last().map(|&(parent, _)| parent);
        if parent.is_some_and(|parent| !matches!(entries[parent].kind, Kind::Directory { .. })) {
            return Err(invalid(format!("{name:?} lies beneath a link or a file")));
        }
        let path_bytes = lineage.last().map_or(0, |&(_, bytes)| bytes + 1) + name.len();
        Limits::check_path(depth, path_bytes)?;
        lineage.push((index, path_bytes));
        let modified = (timed == 1).then(|| input.time()).transpose()?;
        entries.push(Entry { parent, name, modified, kind: input.kind()? });
    }
    if !input.rest.is_empty() {
        return Err(invalid("it goes on after its last entry"));
    }
    check_chunk_lengths(&entries)?;
    Ok(entries)
}

fn check_chunk_lengths(entries: &[Entry]) -> Result<()> {
    let mut lengths = HashMap::new();
    for (entry, file) in files_of(entries) {
        for (span, chunk) in file.spans(entry).zip(&file.chunks) {
            if *lengths.entry(chunk).or_insert(span.length) != span.length {
                return Err(invalid(format!("the size of {:?} disagrees with its chunks", path_of(entries, entry))));
            }
        }
    }
    Ok(())
}

struct Input<'a> {
    rest: &'a [u8],
    limits: Limits,
}

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| invalid("it is cut short"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    fn name(&mut self) -> Result<OsString> {
        let [length] = self.array()?;
        let bytes = self.take(length.into())?;
        let name = OsStr::from_bytes(bytes);
        if matches!(bytes, b"" | b"." | b"..") || bytes.contains(&b'/') || bytes.contains(&0) {
            return Err(invalid(format!("{name:?} is not a file name")));
        }
        Ok(name.to_owned())
    }

    fn time(&mut self) -> Result<Time> {
        let time = Time { seconds: i64::from_le_bytes(self.array()?), nanoseconds: u32::from_le_bytes(self.array()?) };
        if time.nanoseconds >= 1_000_000_000 { Err(invalid("a time is out of range")) } else { Ok(time) }
    }

    fn mode(&mut self) -> Result<u16> {
        let mode = self.u16()?;
        if mode > 0o777 { Err(invalid(format!("mode {mode:o} has bits beyond 777"))) } else { Ok(mode) }
    }

    fn kind(&mut self) -> Result<Kind> {
        match &self.array()? {
            b"d" => Ok(Kind::Directory { mode: self.mode()? }),
            b"f" => {
                let mode = self.mode()?;
                let size = u64::from_le_bytes(self.array()?);
                self.limits.add_file(size)?;
                let (digests, _) = self.take(size.div_ceil(CHUNK_BYTES as u64) as usize * 32)?.as_chunks();
                Ok(Kind::File(File { mode, size, chunks: digests.iter().copied().map(Digest::from_bytes).collect() }))
            }
            b"l" => {
                let length = usize::from(self.u16()?);
                let target = self.take(length)?;
                if !(1..=MAX_PATH_BYTES).contains(&length) || target.contains(&0) {
                    return Err(invalid("a link's target is not a path"));
                }
                Ok(Kind::Link { target: OsStr::from_bytes(target).to_owned() })
            }
            _ => Err(invalid("an entry is of an unknown kind")),
        }
    }
}

fn invalid(reason: impl Into<String>) -> Error {
    Fault::BadManifest(reason.into()).into()
}
