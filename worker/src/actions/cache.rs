//! `actions/cache`, and its two halves. A cache only saves time, so trouble with one is a warning and a miss.

use std::path::Path;

use anyhow::Context;
use lockstep_protocol::{CacheEntry, CacheQuery};
use lockstep_store::{Digest, Progress};
use lockstep_workflow::{Action, BuiltIn, Step, Variables};

use super::selection::Selection;
use super::{Inputs, fail, with_progress};
use crate::job::{Job, StepError, StepResult};

const MAX_KEY_BYTES: usize = 512;
const MAX_KEYS: usize = 10;

/// Restores now and, unless that was the key's own entry, saves when the job has succeeded.
pub async fn restore_and_save_later(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    if !restore(job, inputs).await? {
        let save = Action::BuiltIn { action: BuiltIn::SaveCache, with: Variables::literal(&inputs.0) };
        job.agenda.add_closing(Step::new(&format!("Save the cache {}", inputs.required("key")?), save));
    }
    Ok(())
}

/// Says whether the key itself has an entry.
pub async fn restore(job: &mut Job<'_>, inputs: &Inputs) -> StepResult<bool> {
    let (key, paths) = identify(job, inputs)?;
    let keys: Vec<_> = [key].into_iter().chain(inputs.lines("restore-keys")).map(str::to_owned).collect();
    if keys.len() > MAX_KEYS {
        return fail(format!("there are {} keys, and the limit is {MAX_KEYS}", keys.len()));
    }
    let only_looks = inputs.flag("lookup-only")?;
    let fetch = async {
        let found = job.lease.find_cache(&CacheQuery { paths, keys }).await.context("cannot look the cache up")?;
        if let Some(entry) = found.as_ref().filter(|_| !only_looks) {
            let (root, progress) = (job.space.root(), &Progress::default());
            let into = job.space.open_directory(root).map_err(|error| StepError::of_file("open", root, error))?;
            let download = lockstep_store::download(entry.tree, into, job.space.account, &job.lease.store, progress);
            with_progress(|line| job.log.say(line), &format!("Restored {}", entry.key), progress, download).await?;
        }
        Ok(found)
    };
    let found = forgive(job, "restored", fetch.await).flatten();

    let is_exact = found.as_ref().is_some_and(|entry| entry.key == key);
    job.step.outputs.insert("cache-primary-key".to_owned(), key.to_owned());
    match found {
        Some(entry) => job
            .step
            .outputs
            .extend([("cache-hit".to_owned(), is_exact.to_string()), ("cache-matched-key".to_owned(), entry.key)]),
        None if inputs.flag("fail-on-cache-miss")? => return fail(format!("there is no cache for the key {key:?}")),
        None => job.log.say(&format!("There is no cache for the key {key:?}")),
    }
    Ok(is_exact)
}

pub async fn save(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let (key, paths) = identify(job, inputs)?;
    let (root, progress) = (job.space.root(), &Progress::default());
    let selection = Selection::new(&job.space, inputs.lines("path"), true)?.rooted_at(root);
    let directory = job.space.open_directory(root).map_err(|error| StepError::of_file("open", root, error))?;
    let pick = move |path: &Path, is_directory| selection.pick(path, is_directory);
    let upload = lockstep_store::upload(directory, pick, &job.lease.store, progress);
    match forgive(
        job,
        "saved",
        with_progress(|line| job.log.say(line), &format!("Saved {key}"), progress, upload).await,
    ) {
        Some(transfer) if transfer.files > 0 => {
            job.report.caches.push(CacheEntry { paths, key: key.to_owned(), tree: transfer.tree })
        }
        Some(_) => job.log.say("Warning: no file matches the cache's paths, so it is not kept"),
        None => {}
    }
    Ok(())
}

/// The key, and a digest of the paths.
pub fn identify<'a>(job: &Job<'_>, inputs: &'a Inputs) -> StepResult<(&'a str, Digest)> {
    let key = inputs.required("key")?;
    if key.len() > MAX_KEY_BYTES {
        return fail(format!("the key has {} bytes, and the limit is {MAX_KEY_BYTES}", key.len()));
    }
    let root = job.space.root();
    if let Some(path) =
        inputs.lines("path").find(|path| !path.starts_with('!') && !job.space.resolve(path).starts_with(root))
    {
        return fail(format!("{path} can't be cached: it is outside the workspace, $HOME and $RUNNER_TEMP"));
    }
    Ok((key, Digest::of(inputs.lines("path").collect::<Vec<_>>().join("\n").as_bytes())))
}

fn forgive<T>(job: &Job<'_>, done: &str, outcome: StepResult<T>) -> Option<T> {
    outcome.map_err(|error| job.log.say(&format!("Warning: the cache could not be {done}: {error}"))).ok()
}
