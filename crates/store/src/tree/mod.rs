//! What a tree holds. No I/O.

mod manifest;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) use manifest::encode;

use crate::Digest;
use crate::error::{Fault, Result, within};

/// Files are cut at fixed offsets. That costs no pass over the bytes, and suits a binary that is stamped in place.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;

/// The largest manifest. A file takes about 60 bytes, its name, and 32 bytes for each further MiB.
pub const MAX_MANIFEST_BYTES: usize = 32 << 20;
const MAX_ENTRIES: usize = 400_000;
const MAX_TREE_BYTES: u64 = 256 << 30;
const MAX_DEPTH: usize = 256;
/// Linux's own limit, for a path and for a link's target.
const MAX_PATH_BYTES: usize = 4095;

/// A valid manifest: at most 400,000 entries and 256 GiB, nested at most 256 deep.
#[derive(Debug)]
pub struct Tree {
    digest: Digest,
    /// Depth first, with siblings in byte order. The root has no entry.
    entries: Vec<Entry>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// The index of the directory that holds this, unless that is the root.
    pub parent: Option<usize>,
    pub name: OsString,
    pub modified: Option<Time>,
    pub kind: Kind,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Directory { mode: u16 },
    File(File),
    Link { target: OsString },
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    pub mode: u16,
    pub size: u64,
    pub chunks: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
}

/// The stretch of a file that one chunk fills.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub entry: usize,
    pub offset: u64,
    pub length: usize,
}

/// One use of a chunk.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub chunk: Digest,
    pub span: Span,
}

impl Tree {
    /// Reads a manifest, which may be hostile.
    pub fn decode(bytes: &[u8]) -> Result<Tree> {
        Ok(Tree { entries: manifest::decode(bytes)?, digest: Digest::of(bytes) })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Each chunk once, in the order of first use.
    pub fn chunks(&self) -> Vec<Digest> {
        distinct(self.pieces()).map(|piece| piece.chunk).collect()
    }

    /// How many regular files it has.
    pub fn files(&self) -> u64 {
        files_of(&self.entries).count() as u64
    }

    /// The sum of its files' sizes.
    pub fn bytes(&self) -> u64 {
        files_of(&self.entries).map(|(_, file)| file.size).sum()
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(crate) fn path(&self, entry: usize) -> PathBuf {
        path_of(&self.entries, entry)
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> {
        files_of(&self.entries).flat_map(|(entry, file)| file.pieces(entry))
    }
}

impl File {
    pub fn spans(&self, entry: usize) -> impl Iterator<Item = Span> {
        let span = move |offset| Span { entry, offset, length: (self.size - offset).min(CHUNK_BYTES as u64) as usize };
        (0..self.size).step_by(CHUNK_BYTES).map(span)
    }

    pub fn pieces(&self, entry: usize) -> impl Iterator<Item = Piece> {
        self.spans(entry).zip(&self.chunks).map(|(span, &chunk)| Piece { chunk, span })
    }
}

/// The regular files, with their indices.
pub(crate) fn files_of(entries: &[Entry]) -> impl Iterator<Item = (usize, &File)> {
    entries.iter().enumerate().filter_map(|(index, entry)| match &entry.kind {
        Kind::File(file) => Some((index, file)),
        _ => None,
    })
}

/// Paths are made on demand: kept whole, those of a small manifest could take gigabytes.
pub(crate) fn path_of(entries: &[Entry], entry: usize) -> PathBuf {
    let lineage: Vec<usize> = std::iter::successors(Some(entry), |&index| entries[index].parent).collect();
    lineage.iter().rev().map(|&index| &entries[index].name).collect()
}

/// The first use of each chunk.
pub(crate) fn distinct(pieces: impl Iterator<Item = Piece>) -> impl Iterator<Item = Piece> {
    let mut seen = HashSet::new();
    pieces.filter(move |piece| seen.insert(piece.chunk))
}

/// Holds a tree to its limits as it grows, whether from a manifest or from a directory.
#[derive(Default)]
pub(crate) struct Limits {
    bytes: u64,
}

impl Limits {
    pub fn check_count(entries: usize) -> Result<()> {
        within("the tree", entries, MAX_ENTRIES, "files, links and directories")
    }

    pub fn check_path(depth: usize, bytes: usize) -> Result<()> {
        within("the tree's nesting", depth, MAX_DEPTH, "directories")?;
        within("a path in the tree", bytes, MAX_PATH_BYTES, "bytes")
    }

    pub fn add_file(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_TREE_BYTES {
            return Err(Fault::Limit { what: "the tree".to_owned(), limit: MAX_TREE_BYTES >> 30, unit: "GiB" }.into());
        }
        Ok(())
    }
}
