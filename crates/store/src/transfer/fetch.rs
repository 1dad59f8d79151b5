use std::collections::HashSet;

use bytes::Bytes;

use super::{Assembly, Task};
use crate::error::{Error, Fault, Result};
use crate::tree::Piece;
use crate::{Digest, Remote, pack};

const ATTEMPTS: usize = 4;

/// How one attempt ended, short of an error that another attempt would not cure.
enum Arrival<T> {
    Whole(T),
    Damaged(String),
}

/// The manifest that has the digest `tree`.
pub(crate) fn fetch_manifest(task: &Task, tree: Digest, remote: &impl Remote) -> Result<Bytes> {
    until_whole(&format!("the manifest {tree}"), || {
        let manifest = task.call(remote.get_manifest(tree))?;
        Ok(match Digest::of(&manifest) == tree {
            true => Arrival::Whole(manifest),
            false => Arrival::Damaged("it does not match its digest".to_owned()),
        })
    })
}

/// Gives `assembly` every chunk that it wants, and returns how many bytes arrived.
pub(crate) fn fetch_chunks(task: &Task, assembly: &Assembly, remote: &impl Remote) -> Result<u64> {
    let wanted = assembly.wanted();
    task.progress.add_work(wanted.iter().map(|piece| piece.span.length).sum());
    let received = task.on_lanes(&pack::batches(&wanted, |piece| piece.span.length), |batch: &&[&Piece]| {
        let mut awaited: HashSet<Digest> = batch.iter().map(|piece| piece.chunk).collect();
        let mut received = 0;
        let outcome = until_whole("a pack", || {
            let chunks: Vec<Digest> =
                batch.iter().map(|piece| piece.chunk).filter(|chunk| awaited.contains(chunk)).collect();
            let pack = task.call(remote.get_pack(&chunks))?;
            received += pack.len() as u64;
            unpack(task, &pack, &mut awaited, assembly)
        });
        if outcome.as_ref().is_err_and(Error::is_damage) {
            task.call(remote.report_damage(&Vec::from_iter(awaited)))?;
        }
        outcome.map(|()| received)
    })?;
    Ok(received.iter().sum())
}

/// Places the pack's chunks up to the first damaged one, and strikes them from `awaited`.
fn unpack(task: &Task, pack: &[u8], awaited: &mut HashSet<Digest>, assembly: &Assembly) -> Result<Arrival<()>> {
    let damaged = |error: Error| Ok(Arrival::Damaged(error.to_string()));
    let mut reader = match pack::Reader::new(pack) {
        Ok(reader) => reader,
        Err(error) => return damaged(error),
    };
    while !awaited.is_empty() {
        match reader.next() {
            Ok(Some(record)) if awaited.remove(&record.digest) => {
                assembly.place(task, record.digest, record.content)?;
                task.progress.advance(record.content.len());
            }
            Ok(_) => return damaged(pack::invalid("it does not hold the chunks asked for")),
            Err(error) => return damaged(error),
        }
    }
    Ok(Arrival::Whole(()))
}

fn until_whole<T>(what: &str, mut attempt: impl FnMut() -> Result<Arrival<T>>) -> Result<T> {
    let mut cause = String::new();
    for _ in 0..ATTEMPTS {
        match attempt()? {
            Arrival::Whole(value) => return Ok(value),
            Arrival::Damaged(reason) => cause = reason,
        }
    }
    Err(Fault::Damaged { what: what.to_owned(), attempts: ATTEMPTS, cause }.into())
}
