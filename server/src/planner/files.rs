//! Reads a commit's workflows from git, with the workflows and local actions that they use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_git::{Mirror, text};
use lockstep_protocol::{Pin, PinKind, PinnedCommit, Sha, Source};
use lockstep_workflow::{Library, Reference, Revision};

use crate::pins::Fetcher;

const MAX_WORKFLOW_FILES: usize = 256;
/// With all that they use.
const MAX_FILES: usize = 1024;
const MAX_FILE_BYTES: usize = 1 << 20;

pub(super) struct Files<'a> {
    pub library: Library,
    /// The workflows that events can start.
    pub roots: Vec<Reference>,
    pub texts: BTreeMap<Reference, String>,
    fetcher: Fetcher<'a>,
    own: PinnedCommit,
    pub others: BTreeMap<Revision, Result<PinnedCommit, String>>,
}

/// A file's path, and its blob or why it can't be read.
type Listed = (String, Result<String, String>);

impl<'a> Files<'a> {
    /// `only` is the path of one workflow, or its file's name with or without the ending.
    pub async fn read(fetcher: Fetcher<'a>, commit: &Sha, only: Option<&str>) -> Result<Self> {
        let directory = fetcher.policy.workflow_directory();
        Self::read_in(fetcher, directory, commit, only).await
    }

    pub async fn read_in(fetcher: Fetcher<'a>, directory: &str, commit: &Sha, only: Option<&str>) -> Result<Self> {
        let directory = format!("{directory}/");
        let own = PinnedCommit { commit: commit.clone(), source: Source::Own };
        let (library, roots, texts, others) = Default::default();
        let mut files = Self { library, roots, texts, fetcher, own: own.clone(), others };

        let place = only.filter(|name| name.contains('/')).unwrap_or(&directory);
        let mirror = files.mirror(&own).await?;
        let mut listed = list(&mirror, commit, &[place]).await?;
        listed.retain(|(path, _)| {
            let is_named =
                |name: &str| [Path::new(path).file_name(), Path::new(path).file_stem()].contains(&Some(name.as_ref()));
            [".yml", ".yaml"].iter().any(|ending| path.to_lowercase().ends_with(ending))
                && only.is_none_or(|name| name == path || is_named(name))
        });
        if listed.len() > MAX_WORKFLOW_FILES {
            listed = vec![(
                place.to_owned(),
                Err(format!("there are {} workflows; the limit is {MAX_WORKFLOW_FILES}", listed.len())),
            )];
        }
        files.roots = listed.iter().map(|(path, _)| Reference::local(path)).collect();
        files.add(&mirror, None, listed).await?;
        Ok(files)
    }

    /// Reads all that `roots` use, and returns those files with the roots.
    pub async fn complete(&mut self, roots: &[Reference]) -> Result<BTreeSet<Reference>> {
        loop {
            let (mut found, mut wanted) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
            for uses in roots.iter().map(|root| self.library.uses(root)) {
                found.extend(uses.found);
                uses.wanted.into_iter().for_each(|file| _ = wanted.entry(file.revision).or_default().insert(file.path));
            }
            if wanted.is_empty() {
                return Ok(found);
            }
            for (revision, paths) in wanted {
                let pinned = match self.texts.len() + self.others.len() + paths.len() > MAX_FILES {
                    true => Err(format!("a run's workflows can use {MAX_FILES} files at most")),
                    false => self.pin(revision.as_ref()).await?,
                };
                let absent = pinned.as_ref().err().map_or("there is no such file in the commit", String::as_str);
                for path in &paths {
                    self.library
                        .add(&Reference { revision: revision.clone(), path: path.clone() }, Err(absent.to_owned()));
                }
                if let Ok(pinned) = &pinned {
                    let mirror = self.mirror(pinned).await?;
                    let listed =
                        list(&mirror, &pinned.commit, &Vec::from_iter(paths.iter().map(String::as_str))).await?;
                    self.add(&mirror, revision, listed).await?;
                }
            }
        }
    }

    pub fn pins(&self) -> Vec<Pin> {
        let pin = |(revision, pinned): (&Revision, &Result<PinnedCommit, String>)| {
            Some(Pin {
                kind: PinKind::Revision,
                name: revision.to_string(),
                value: pinned.as_ref().ok()?.commit.to_string(),
            })
        };
        self.others.iter().filter_map(pin).collect()
    }

    async fn pin(&mut self, revision: Option<&Revision>) -> Result<Result<PinnedCommit, String>> {
        let Some(revision) = revision else { return Ok(Ok(self.own.clone())) };
        if !self.others.contains_key(revision) {
            self.others.insert(revision.clone(), self.fetcher.fetch(revision).await?);
        }
        Ok(self.others[revision].clone())
    }

    async fn mirror(&self, pinned: &PinnedCommit) -> Result<std::sync::Arc<Mirror>> {
        Ok(self.fetcher.service.mirrors.open(&pinned.source.mirror(self.fetcher.repository.id)).await?)
    }

    async fn add(&mut self, mirror: &Mirror, revision: Option<Revision>, listed: Vec<Listed>) -> Result<()> {
        let blobs = Vec::from_iter(listed.iter().filter_map(|(_, blob)| Some(blob.as_ref().ok()?.as_str())));
        let contents = mirror.blobs(&blobs).await?;
        let mut contents = contents.iter();
        for (path, blob) in listed {
            let file = Reference { revision: revision.clone(), path };
            let bytes = match blob {
                Ok(_) => Ok(contents.next().context("git left out a file")?.as_slice()),
                Err(cause) => Err(cause),
            };
            self.texts.extend(bytes.iter().map(|bytes| (file.clone(), String::from_utf8_lossy(bytes).into_owned())));
            self.library.add(&file, bytes);
        }
        Ok(())
    }
}

/// Each of `places` is a file, or a directory with a slash at its end.
async fn list(mirror: &Mirror, commit: &Sha, places: &[&str]) -> Result<Vec<Listed>> {
    let is_inside = |place: &&&str| {
        !place.is_empty()
            && !place.starts_with('/')
            && !place.contains('\0')
            && place.split('/').all(|part| part != "..")
    };
    let places = Vec::from_iter(places.iter().filter(is_inside));
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let mut git = mirror.git();
    git.env("GIT_LITERAL_PATHSPECS", "1").args(["ls-tree", "-z", "--long", commit.as_str(), "--"]).args(places);
    let listing = text(&mut git).await?;
    let entry = |(details, path): (&str, &str)| {
        let blob = match details.split_whitespace().collect::<Vec<_>>()[..] {
            ["100644" | "100755", _, blob, size] if size.parse::<usize>()? <= MAX_FILE_BYTES => Ok(blob.to_owned()),
            ["100644" | "100755", ..] => Err("the file is larger than 1 MiB; split it".to_owned()),
            _ => Err("this is a link or a directory, and has to be a regular file".to_owned()),
        };
        Ok((path.to_owned(), blob))
    };
    listing.split('\0').filter_map(|entry| entry.split_once('\t')).map(entry).collect()
}
