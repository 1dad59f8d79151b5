//! `actions/upload-artifact` and `actions/download-artifact`.

use std::collections::BTreeSet;
use std::path::Path;

use globset::Glob;
use lockstep_protocol::Content;
use lockstep_store::Progress;

use super::selection::Selection;
use super::{Inputs, Kind, fail, with_progress};
use crate::job::{Job, StepError, StepResult};

const MAX_NAME_BYTES: usize = 255;

pub async fn upload(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let name = inputs.get("name").unwrap_or("artifact");
    // A download of all artifacts makes a directory of each name.
    if name.len() > MAX_NAME_BYTES || matches!(name, "." | "..") || name.contains(|c: char| c == '/' || c.is_control())
    {
        return fail(format!("{name:?} can't name an artifact: it has to be fit for a file's name"));
    }
    let overwrite = inputs.flag("overwrite")?;
    if let Some((publisher, _)) = job.available(Kind::Artifact).find(|(_, other)| other.name == name && !overwrite) {
        return fail(format!(
            "{publisher} has uploaded the artifact {name:?} already; rename this one, or set `overwrite: true`"
        ));
    }
    let if_empty = inputs.get("if-no-files-found").unwrap_or("warn").to_lowercase();
    if !["warn", "error", "ignore"].contains(&if_empty.as_str()) {
        return fail(format!("`if-no-files-found` is {if_empty:?}; give warn, error or ignore"));
    }

    let paths = inputs.required("path")?;
    let selection = Selection::new(&job.space, inputs.lines("path"), inputs.flag("include-hidden-files")?)?;
    let transfer = match job.space.open_directory(&selection.root) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(error) => return Err(StepError::of_file("open", &selection.root, error)),
        Ok(root) => {
            let progress = &Progress::default();
            let pick = move |path: &Path, is_directory| selection.pick(path, is_directory);
            let upload = lockstep_store::upload(root, pick, &job.lease.store, progress);
            Some(with_progress(|line| job.log.say(line), &format!("Uploaded {name}"), progress, upload).await?)
        }
    };
    match (transfer.filter(|transfer| transfer.files > 0), if_empty.as_str()) {
        (Some(transfer), _) => job.add_publication(name, &transfer, Content::Artifact { overwrite }),
        (None, "error") => return fail(format!("no file matches {paths:?}")),
        (None, "warn") => job.log.say(&format!("Warning: no file matches {paths:?}, so there is no artifact {name:?}")),
        (None, _) => {}
    }
    Ok(())
}

pub async fn download(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let directory = job.space.resolve(inputs.get("path").unwrap_or_default());
    let wanted = match inputs.get("name") {
        Some(name) => vec![(name, directory.clone())],
        None => {
            let pattern = Glob::new(inputs.get("pattern").unwrap_or("*"));
            let pattern = pattern.or_else(|error| fail(format!("`pattern` is invalid: {error}")))?.compile_matcher();
            let all = job.available(Kind::Artifact).map(|(_, artifact)| artifact.name.as_str());
            let (names, merges) =
                (BTreeSet::from_iter(all.filter(|name| pattern.is_match(name))), inputs.flag("merge-multiple")?);
            names
                .into_iter()
                .map(|name| (name, if merges { directory.clone() } else { directory.join(name) }))
                .collect()
        }
    };
    for (name, directory) in wanted {
        let artifact = job.find(Kind::Artifact, name)?;
        let into =
            job.space.create_directory(&directory).map_err(|error| StepError::of_file("create", &directory, error))?;
        let progress = &Progress::default();
        let download = lockstep_store::download(artifact.tree, into, job.space.account, &job.lease.store, progress);
        with_progress(|line| job.log.say(line), &format!("Downloaded {name}"), progress, download).await?;
    }
    job.step.outputs.insert("download-path".to_owned(), directory.display().to_string());
    Ok(())
}
