//! A job's directory, hashed into a tree.

use std::io;
use std::path::Path;

use bytes::Bytes;
use cap_std::fs::{Dir, File, FileExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::scan::{Stamp, scan, unchanged};
use super::{Pick, Task};
use crate::error::{Fault, Result};
use crate::tree::{self, Kind, Piece, Span};
use crate::{Digest, Tree, pack};

/// Whether modification times are part of a tree, and so of its digest.
#[derive(PartialEq)]
pub(crate) enum Times {
    Keep,
    Drop,
}

pub(crate) struct Source {
    pub tree: Tree,
    pub manifest: Bytes,
    root: Dir,
    stamps: Vec<Stamp>,
}

impl Source {
    pub fn hash(task: &Task, root: Dir, pick: &dyn Fn(&Path, bool) -> Pick, times: Times) -> Result<Source> {
        let (mut entries, stamps) = scan(task, &root, pick)?;
        let spans: Vec<Span> = tree::files_of(&entries).flat_map(|(entry, file)| file.spans(entry)).collect();
        task.progress.add_work(spans.iter().map(|span| span.length).sum());
        let digests = task.on_cores(&pack::batches(&spans, |span| span.length), |batch| {
            let mut buffer = Vec::new();
            let hash = |span: &Span| {
                let content =
                    read(&root, &tree::path_of(&entries, span.entry), stamps[span.entry], *span, &mut buffer)?;
                task.progress.advance(span.length);
                Ok(Digest::of(content))
            };
            batch.iter().map(hash).collect::<Result<Vec<_>>>()
        })?;
        for (span, digest) in spans.into_iter().zip(digests.into_iter().flatten()) {
            if let Kind::File(file) = &mut entries[span.entry].kind {
                file.chunks.push(digest);
            }
        }
        if times == Times::Keep {
            entries.iter_mut().zip(&stamps).for_each(|(entry, stamp)| entry.modified = Some(stamp.modified));
        }
        let manifest = tree::encode(&entries)?;
        drop(entries);
        // What the server would refuse is refused here, before anything is sent.
        Ok(Source { tree: Tree::decode(&manifest)?, manifest, root, stamps })
    }

    /// Reads a chunk again. It is also hashed again, since a job can change a file and put its time back.
    pub fn reread<'a>(&self, piece: &Piece, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let path = self.tree.path(piece.span.entry);
        let content = read(&self.root, &path, self.stamps[piece.span.entry], piece.span, buffer)?;
        if Digest::of(content) == piece.chunk { Ok(content) } else { Err(Fault::Changed(path).into()) }
    }
}

fn read<'a>(root: &Dir, path: &Path, stamp: Stamp, span: Span, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if buffer.len() < span.length {
        *buffer = vec![0; span.length];
    }
    let content = &mut buffer[..span.length];
    let file = unchanged(open_unfollowed(root, path, OFlags::empty()), path)?;
    let outcome = file.read_exact_at(content, span.offset);
    // Compared after the read, so that the chunks of a file all come from one version of it.
    if Stamp::of(&unchanged(file.metadata(), path)?) != stamp {
        return Err(Fault::Changed(path.to_owned()).into());
    }
    unchanged(outcome, path)?;
    Ok(content)
}

/// Opens for reading a path that a job may have turned into a link or a FIFO.
pub(crate) fn open_unfollowed(root: &Dir, path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    root.open_with(path, OpenOptions::new().read(true).custom_flags(flags.bits() as i32))
}
