//! The actions that are built into the worker.

mod artifact;
mod cache;
mod checkout;
mod hash_files;
mod headers;
mod layout;
mod libraries;
mod rehearsal;
mod selection;
pub mod test;
mod toolchain;

use std::time::Duration;

use bytesize::ByteSize;
use lockstep_protocol::{Content, Publication};
use lockstep_store::{Progress, Transfer};
use lockstep_workflow::BuiltIn;
use tokio::time::Instant;

pub use headers::compile_headers;
pub use layout::layout;
pub use libraries::model_of;
pub use toolchain::{name as toolchain_name, second_paths};

use crate::job::{Job, StepError, StepResult, Variables, fail};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// The inputs that the server keeps as they are, since later jobs go by them.
const ON_RECORD: [&str; 10] =
    ["name", "env", "bin", "lib", "at", "programs", "key", "restore-keys", "ref", "repository"];

pub async fn run(job: &mut Job<'_>, action: BuiltIn, inputs: Variables) -> StepResult {
    let inputs = &Inputs(inputs);
    if job.is_dry_run() {
        return rehearsal::run(job, action, inputs).await;
    }
    if let Some(name) = action.unsupported_flags().iter().find(|name| !matches!(inputs.flag(name), Ok(false))) {
        return fail(format!("Lockstep cannot run `{action}` with `{name}`"));
    }
    if let Some(name) = ON_RECORD.iter().find(|name| inputs.get(name).is_some_and(|value| job.log.has_secret(value))) {
        return fail(format!("`{name}` holds a secret, and would go on record; give later jobs the secret itself"));
    }
    match action {
        BuiltIn::Checkout => checkout::run(job, inputs).await,
        BuiltIn::UploadArtifact => artifact::upload(job, inputs).await,
        BuiltIn::DownloadArtifact => artifact::download(job, inputs).await,
        BuiltIn::Cache => cache::restore_and_save_later(job, inputs).await,
        BuiltIn::RestoreCache => cache::restore(job, inputs).await.map(drop),
        BuiltIn::SaveCache => cache::save(job, inputs).await,
        BuiltIn::PublishToolchain => toolchain::publish(job, inputs).await,
        BuiltIn::InstallToolchain => toolchain::install(job, inputs).await,
        BuiltIn::Test => test::run(job, inputs).await,
    }
}

/// A step's `with:`. An empty input counts as not given, as an expression with no value makes it.
pub struct Inputs(pub Variables);

impl Inputs {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> StepResult<&str> {
        self.get(name).ok_or_else(|| StepError::Failed(format!("the input `{name}` is empty")))
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str, expected: &str) -> StepResult<Option<T>> {
        let parse = |text: &str| {
            text.to_lowercase().parse().or_else(|_| fail(format!("`{name}` is {text:?}; give {expected}")))
        };
        self.get(name).map(parse).transpose()
    }

    fn flag(&self, name: &str) -> StepResult<bool> {
        Ok(self.parsed(name, "true or false")?.unwrap_or(false))
    }

    /// Separated by lines, commas or colons.
    fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.lines(name).flat_map(|line| line.split([',', ':'])).map(str::trim).filter(|text| !text.is_empty())
    }

    fn lines(&self, name: &str) -> impl Iterator<Item = &str> {
        let lines = self.get(name).unwrap_or_default().lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Toolchain,
    Artifact,
}

impl Kind {
    fn of(publication: &Publication) -> Self {
        match publication.content {
            Content::Toolchain(_) => Self::Toolchain,
            Content::Artifact { .. } => Self::Artifact,
        }
    }

    fn noun(self) -> &'static str {
        if self == Self::Toolchain { "toolchain" } else { "artifact" }
    }
}

impl Job<'_> {
    /// What this job and those that it needs have published, oldest first, each with its job's name.
    fn available(&self, kind: Kind) -> impl DoubleEndedIterator<Item = (&str, &Publication)> {
        let needed = self
            .assignment
            .inputs
            .iter()
            .filter(|input| input.from.is_none())
            .map(|input| (input.job.as_str(), &input.publication));
        let own = self.report.publications.iter().map(|publication| (self.assignment.name.as_str(), publication));
        needed.chain(own).filter(move |(_, publication)| Kind::of(publication) == kind)
    }

    fn find(&self, kind: Kind, name: &str) -> StepResult<Publication> {
        let noun = kind.noun();
        let mut newest_first = self.available(kind).filter(|(_, publication)| publication.name == name).rev();
        let Some((publisher, newest)) = newest_first.next() else {
            let names: Vec<_> =
                self.available(kind).map(|(_, publication)| format!("{:?}", publication.name)).collect();
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return fail(format!(
                "no job in this one's `needs` has published the {noun} {name:?}; they have published {known}"
            ));
        };
        let replaces = newest.content == Content::Artifact { overwrite: true };
        match newest_first.find(|(_, other)| !replaces && *other != newest) {
            // Taking either would depend on which job happened to end last.
            Some((other, _)) => {
                fail(format!("both {other} and {publisher} published the {noun} {name:?}; give each its own name"))
            }
            None => Ok(newest.clone()),
        }
    }

    fn add_publication(&mut self, name: &str, transfer: &Transfer, content: Content) {
        let Transfer { tree, files, bytes, .. } = *transfer;
        let publication = Publication { name: name.to_owned(), tree, files, bytes, content };
        self.report.publications.retain(|own| (Kind::of(own), &*own.name) != (Kind::of(&publication), name));
        self.report.publications.push(publication);
    }
}

/// Runs a transfer, and tells the log how far it is and what it took.
pub async fn with_progress<Work>(
    say: impl Fn(&str),
    done: &str,
    progress: &Progress,
    work: Work,
) -> StepResult<Transfer>
where
    Work: Future<Output = Result<Transfer, lockstep_store::Error>>,
{
    let started = Instant::now();
    let mut work = std::pin::pin!(work);
    loop {
        let Ok(ended) = tokio::time::timeout(PROGRESS_INTERVAL, &mut work).await else {
            say(&format!("  {} of {} so far", ByteSize(progress.done()), ByteSize(progress.total())));
            continue;
        };
        let transfer = ended?;
        let (size, moved, seconds) =
            (ByteSize(transfer.bytes), ByteSize(transfer.moved_bytes), started.elapsed().as_secs_f64());
        say(&format!("{done}: {} files, {size}; moved {moved} in {seconds:.2} s", transfer.files));
        return Ok(transfer);
    }
}
