use cap_std::fs::FileExt;

use super::{Staging, Task};
use crate::Digest;
use crate::error::{Doing, Fault, Result};
use crate::tree::Piece;

/// Staged files that wait for chunks, which may come in any order and from any thread.
pub(crate) struct Assembly<'a> {
    staging: &'a Staging<'a>,
    /// Sorted by chunk.
    pieces: Vec<Piece>,
}

impl<'a> Assembly<'a> {
    pub fn new(staging: &'a Staging<'a>, mut pieces: Vec<Piece>) -> Assembly<'a> {
        pieces.sort_unstable_by_key(|piece| (piece.chunk, piece.span.entry, piece.span.offset));
        Assembly { staging, pieces }
    }

    /// The first use of each chunk, in the tree's order, which is also the order of the server's packs.
    pub fn wanted(&self) -> Vec<&Piece> {
        let mut wanted: Vec<_> = self.pieces.chunk_by(|a, b| a.chunk == b.chunk).map(|uses| &uses[0]).collect();
        wanted.sort_unstable_by_key(|piece| (piece.span.entry, piece.span.offset));
        wanted
    }

    pub fn wants(&self, chunk: Digest) -> bool {
        self.uses(chunk).next().is_some()
    }

    /// Writes a verified chunk wherever it is used.
    pub fn place(&self, task: &Task, chunk: Digest, content: &[u8]) -> Result<()> {
        for Piece { span, .. } in self.uses(chunk) {
            task.check()?;
            let path = self.staging.tree.path(span.entry);
            if span.length != content.len() {
                return Err(Fault::BadManifest(format!("the size of {path:?} disagrees with its chunks")).into());
            }
            self.staging.open(&path)?.write_all_at(content, span.offset).doing("write", &path)?;
        }
        Ok(())
    }

    fn uses(&self, chunk: Digest) -> impl Iterator<Item = &Piece> {
        let first = self.pieces.partition_point(|piece| piece.chunk < chunk);
        self.pieces[first..].iter().take_while(move |piece| piece.chunk == chunk)
    }
}
