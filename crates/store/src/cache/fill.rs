//! Brings the files of one tree into the cache.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{Permissions, PermissionsExt};

use super::forebears::forebears;
use super::index::{Item, Key, disk_bytes, installed_mode};
use super::shelf::Shelf;
use crate::error::{Doing, Result};
use crate::namespace::Namespace;
use crate::transfer::{Assembly, Staging, Stamp, Task};
use crate::tree::{File, Piece, files_of};
use crate::{Digest, Tree};

/// The entries of a tree that are one file in the cache.
struct Copies<'a> {
    key: Key,
    file: &'a File,
    entries: Vec<usize>,
}

/// A cached file, held against eviction, and the entries that it stands for.
pub(super) struct Held<'a> {
    pub item: Arc<Item>,
    pub entries: &'a [usize],
}

/// Where the cache already has a chunk of a given length: the file and the offset.
type Donors = HashMap<(Digest, usize), (Arc<Item>, u64)>;

pub(super) struct Fill<'a> {
    pub staging: Staging<'a>,
    shelf: &'a Shelf,
    namespace: &'a Namespace,
    started: SystemTime,
    present: Vec<(Copies<'a>, Arc<Item>)>,
    /// Each is put together at the path of its first entry.
    absent: Vec<Copies<'a>>,
}

impl<'a> Fill<'a> {
    /// Finds which of the tree's files the cache has, and holds on to them.
    pub fn begin(task: &Task, shelf: &'a Shelf, namespace: &'a Namespace, tree: &'a Tree) -> Result<Fill<'a>> {
        let started = SystemTime::now();
        shelf.content.create_dir_all(namespace.as_str()).doing("create", namespace.as_str())?;
        let files = group_copies(namespace, tree);
        let sound = task.on_cores(&files, |copies| {
            let item = shelf.index().touch(&copies.key, started);
            Ok(match item {
                Some(item) if shelf.verify(task, &item)? => Some(item),
                _ => None,
            })
        })?;
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for (copies, item) in files.into_iter().zip(sound) {
            match item {
                Some(item) => present.push((copies, item)),
                None => absent.push(copies),
            }
        }
        Ok(Fill { staging: Staging::new(task, &shelf.staging, tree)?, shelf, namespace, started, present, absent })
    }

    /// Makes room for the absent files and gives them the chunks that cached files have. The caller adds the rest.
    pub fn assembly(&self, task: &Task) -> Result<Assembly<'_>> {
        let forebears = forebears(self.shelf, self.namespace, self.absent.iter().map(|copies| copies.file));
        let (heirs, others): (Vec<_>, Vec<_>) = self.absent.iter().zip(forebears).partition(|(_, old)| old.is_some());
        // These go first, since an older version that is about to be overwritten may be their donor.
        let donors = self.donors(task, others.iter().flat_map(|(copies, _)| &copies.file.chunks).collect())?;
        self.shelf.make_room(others.iter().map(|(copies, _)| disk_bytes(copies.file.size)).sum())?;
        // A thread for each file, since writes to one file wait for one another.
        let mut lacking = task.on_cores(&others, |(copies, _)| {
            self.copy_from(task, copies, |piece| {
                donors.get(&(piece.chunk, piece.span.length)).map(|(item, at)| (&**item, *at))
            })
        })?;
        drop(donors);
        let heirs: Vec<_> = heirs.into_iter().filter_map(|(copies, old)| Some((copies, old?))).collect();
        lacking.extend(task.on_cores(&heirs, |(copies, old)| self.inherit(task, copies, old))?);
        Ok(Assembly::new(&self.staging, lacking.concat()))
    }

    /// Copies each piece that has a source, and returns the others.
    fn copy_from<'s>(
        &self,
        task: &Task,
        copies: &Copies,
        source: impl Fn(&Piece) -> Option<(&'s Item, u64)>,
    ) -> Result<Vec<Piece>> {
        let mut lacking = Vec::new();
        for piece in copies.pieces() {
            task.check()?;
            match source(&piece) {
                Some((donor, offset)) => self.copy(donor, offset, piece)?,
                None => lacking.push(piece),
            }
        }
        Ok(lacking)
    }

    /// Starts a file as its older version, and returns the pieces in which they differ.
    fn inherit(&self, task: &Task, copies: &Copies, old: &Arc<Item>) -> Result<Vec<Piece>> {
        if !self.shelf.verify(task, old)? {
            return Ok(copies.pieces().collect());
        }
        let path = self.staging.tree.path(copies.entries[0]);
        let in_place: HashSet<_> =
            old.file.pieces(0).map(|piece| (piece.chunk, piece.span.offset, piece.span.length)).collect();
        let is_in_place = |piece: &Piece| in_place.contains(&(piece.chunk, piece.span.offset, piece.span.length));
        if self.shelf.give_up(old, &self.staging.dir, &path)? {
            self.staging.open(&path)?.set_len(copies.file.size).doing("write", &path)?;
            return Ok(copies.pieces().filter(|piece| !is_in_place(piece)).collect());
        }
        self.copy_from(task, copies, |piece| is_in_place(piece).then_some((&**old, piece.span.offset)))
    }

    fn donors(&self, task: &Task, mut wanted: HashSet<&Digest>) -> Result<Donors> {
        if wanted.is_empty() {
            return Ok(Donors::new());
        }
        let mut candidates = Vec::new();
        for item in self.shelf.index().items().filter(|item| item.key.namespace == *self.namespace) {
            let pieces: Vec<Piece> = item.file.pieces(0).filter(|piece| wanted.remove(&piece.chunk)).collect();
            if !pieces.is_empty() {
                candidates.push((item.clone(), pieces));
            }
        }
        let sound = task.on_cores(&candidates, |(item, _)| self.shelf.verify(task, item))?;
        let mut donors = Donors::new();
        for ((item, pieces), _) in candidates.iter().zip(sound).filter(|&(_, sound)| sound) {
            donors.extend(
                pieces.iter().map(|piece| ((piece.chunk, piece.span.length), (item.clone(), piece.span.offset))),
            );
        }
        Ok(donors)
    }

    /// The kernel does the copying, or shares the blocks where the file system can. The donor needs no hashing.
    fn copy(&self, donor: &Item, offset: u64, piece: Piece) -> Result<()> {
        let path = self.staging.tree.path(piece.span.entry);
        let mut to = self.staging.open(&path)?.into_std();
        let mut copy = || {
            let mut from = self.shelf.content.open(donor.key.path())?.into_std();
            from.seek(SeekFrom::Start(offset))?;
            to.seek(SeekFrom::Start(piece.span.offset))?;
            let length = piece.span.length as u64;
            let copied = io::copy(&mut from.take(length), &mut to)?;
            if copied == length { Ok(()) } else { Err(io::Error::from(io::ErrorKind::UnexpectedEof)) }
        };
        copy().doing("copy cached content to", &path)
    }

    /// Moves the files, now complete, into the cache. That leaves only directories in the staging area.
    pub fn finish(&self, task: &Task, manifest: &[u8]) -> Result<Vec<Held<'_>>> {
        let tree = self.staging.tree;
        let _manifest = self.shelf.keep_manifest(Key::tree(self.namespace, tree.digest()), manifest, self.started)?;
        let mut held: Vec<_> =
            self.present.iter().map(|(copies, item)| Held { item: item.clone(), entries: &copies.entries }).collect();
        for Copies { key, file, entries } in &self.absent {
            task.check()?;
            let path = tree.path(entries[0]);
            let staged = self.staging.open(&path)?;
            staged.set_permissions(Permissions::from_mode(installed_mode(file))).doing("write", &path)?;
            let stamp = Stamp::of(&staged.metadata().doing("read", &path)?);
            let item = Item::new(key.clone(), (*file).clone(), Some(stamp));
            held.push(Held { item: self.shelf.keep_file(item, &self.staging.dir, &path, self.started)?, entries });
        }
        self.shelf.make_room(0)?;
        Ok(held)
    }
}

impl Copies<'_> {
    fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.file.pieces(self.entries[0])
    }
}

fn group_copies<'a>(namespace: &Namespace, tree: &'a Tree) -> Vec<Copies<'a>> {
    let mut groups: Vec<Copies> = Vec::new();
    let mut positions = HashMap::new();
    for (entry, file) in files_of(tree.entries()) {
        let key = Key::file(namespace, file);
        let position = *positions.entry(key.name).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.entries.push(entry),
            None => groups.push(Copies { key, file, entries: vec![entry] }),
        }
    }
    groups
}
