use std::collections::HashSet;

use super::{Assembly, Source, Task};
use crate::error::Result;
use crate::tree::{Piece, distinct};
use crate::{Digest, MAX_DIGESTS_PER_CALL, Remote, Transfer, pack};

/// Sends the chunks that the server lacks, then the manifest. The same reads give `copy` the chunks that it wants.
pub(crate) fn send(task: &Task, source: &Source, copy: Option<&Assembly>, remote: &impl Remote) -> Result<Transfer> {
    let missing = missing(task, &source.tree.chunks(), remote)?;
    let needed = |piece: &Piece| missing.contains(&piece.chunk) || copy.is_some_and(|copy| copy.wants(piece.chunk));
    let pieces: Vec<Piece> = distinct(source.tree.pieces().filter(needed)).collect();
    task.progress.add_work(pieces.iter().map(|piece| piece.span.length).sum());

    let sent = task.on_lanes(&pack::batches(&pieces, |piece| piece.span.length), |batch| {
        let count = batch.iter().filter(|piece| missing.contains(&piece.chunk)).count();
        let mut writer = pack::Writer::new(count)?;
        let mut buffer = Vec::new();
        for piece in *batch {
            task.check()?;
            let content = source.reread(piece, &mut buffer)?;
            if let Some(copy) = copy {
                copy.place(task, piece.chunk, content)?;
            }
            if missing.contains(&piece.chunk) {
                writer.add(piece.chunk, content)?;
            }
            task.progress.advance(content.len());
        }
        if count == 0 {
            return Ok(0);
        }
        let pack = writer.finish();
        task.call(remote.put_pack(pack.clone()))?;
        Ok(pack.len())
    })?;
    task.call(remote.put_manifest(source.manifest.clone()))?;
    Ok(Transfer::of(&source.tree, (sent.iter().sum::<usize>() + source.manifest.len()) as u64))
}

fn missing(task: &Task, chunks: &[Digest], remote: &impl Remote) -> Result<HashSet<Digest>> {
    let questions: Vec<_> = chunks.chunks(MAX_DIGESTS_PER_CALL).collect();
    Ok(task.on_lanes(&questions, |chunks| task.call(remote.missing(chunks)))?.into_iter().flatten().collect())
}
