//! `lockstep/publish-toolchain` and `lockstep/install-toolchain`. The publisher installs the stored tree just as
//! every other job does, so the build stage has no environment of its own.

use std::path::Path;

use anyhow::Context;
use lockstep_protocol::{Assignment, Content, DEFAULT_TOOLCHAIN, Layout, Publication};
use lockstep_store::{Digest, Progress};
use lockstep_workflow::BuiltIn;

use super::layout::layout;
use super::{Inputs, Kind, fail, libraries, with_progress};
use crate::job::{Job, StepError, StepResult, Toolchain, remove_tree};
use crate::probe::Question;

const MAX_NAME_BYTES: usize = 64;

pub async fn publish(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let name = name(inputs)?;
    let path = job.space.resolve(inputs.required("path")?);
    let root = job.space.open_directory(&path).map_err(|error| StepError::of_file("open", &path, error))?;
    let layout = layout(Some(&root), &path, inputs)?;

    let (namespace, progress) = (job.assignment.repository.to_string(), &Progress::default());
    let publish = job.machine.common.cache.publish(&namespace, root, &job.lease.store, progress);
    let transfer = with_progress(|line| job.log.say(line), &format!("Published {name}"), progress, publish).await?;
    put_in_place(job, name, transfer.tree, layout.clone()).await?;

    // From the installed copy, which the job can't change, so these are the libraries that later jobs will get.
    let (installed, patterns, directories) =
        (job.space.toolchain(name).0, job.assignment.abi_libraries.clone(), layout.lib.clone());
    let read = tokio::task::spawn_blocking(move || libraries::model_of(&installed, &directories, &patterns));
    job.report.models.insert(name.to_owned(), read.await.context("reading the libraries crashed")??);
    job.add_publication(name, &transfer, Content::Toolchain(layout));
    Ok(())
}

pub async fn install(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let name = name(inputs)?;
    let publication = match inputs.get("from") {
        None => job.find(Kind::Toolchain, name)?,
        Some(from) => {
            let mut loans = job.assignment.inputs.iter().filter(|input| input.from.as_deref() == Some(from));
            let Some(loan) = loans.find(|input| input.publication.name == name) else {
                return fail(format!(
                    "the server keeps no toolchain {name:?} from {from:?}, or `from` depends on an earlier step: \
                     it has to be known when the job is created"
                ));
            };
            job.log.say(&format!("The toolchain of {from} is that of {}", loan.job));
            loan.publication.clone()
        }
    };
    let Publication { tree, content: Content::Toolchain(layout), .. } = publication else {
        return fail(format!("{name:?} is not a toolchain"));
    };
    let at = inputs.get("at").map(str::to_owned).or(layout.at);
    put_in_place(job, name, tree, Layout { at, ..layout }).await
}

/// The `at:` of each toolchain that the job can be seen to ask for, with that toolchain's name.
pub fn second_paths(assignment: &Assignment) -> Vec<(String, String)> {
    let steps = assignment.spec.foresee(&assignment.contexts, &[BuiltIn::PublishToolchain, BuiltIn::InstallToolchain]);
    let second_path = |inputs: Inputs| {
        let name = name(&inputs).ok()?;
        let mut offers = assignment
            .inputs
            .iter()
            .filter(|input| input.from.as_deref() == inputs.get("from") && input.publication.name == name);
        let published = offers.find_map(|input| match &input.publication.content {
            Content::Toolchain(layout) => layout.at.as_deref(),
            Content::Artifact { .. } => None,
        });
        Some((inputs.get("at").or(published)?.to_owned(), name.to_owned()))
    };
    steps.into_iter().map(|step| Inputs(step.inputs)).filter_map(second_path).collect()
}

async fn put_in_place(job: &mut Job<'_>, name: &str, tree: Digest, layout: Layout) -> StepResult {
    let (host, inside) = job.space.toolchain(name);
    if job.environment.toolchains.shift_remove(name).is_some() {
        remove_tree(&host).await?;
    }
    let (namespace, progress) = (job.assignment.repository.to_string(), &Progress::default());
    let install = job.machine.common.cache.install(&namespace, tree, &host, &job.lease.store, progress);
    let root = inside.display().to_string();
    with_progress(|line| job.log.say(line), &format!("Installed {name} at {root}"), progress, install).await?;
    job.machine.common.note_toolchain(tree).await;
    if let Some(at) = &layout.at {
        show_at(job, &job.space.resolve(at), &inside).await?;
    }

    let programs = layout.programs.iter().map(|program| inside.join(program)).collect::<Vec<_>>();
    job.step.outputs.extend([("path".to_owned(), root.clone()), ("digest".to_owned(), tree.to_string())]);
    job.environment.toolchains.insert(name.to_owned(), Toolchain { root, tree: Some(tree), layout });
    let variables = job.environment.for_step(&Default::default());
    let now = job.environment.record(&variables);
    job.log.say(&format!("PATH={}\nLD_LIBRARY_PATH={}", now.path, now.ld_library_path));

    let obstacles: Vec<String> =
        if programs.is_empty() { Vec::new() } else { job.ask(&Question::CanStart { programs, variables }).await? };
    if obstacles.is_empty() {
        return Ok(());
    }
    let cause = obstacles.into_iter().take(5).collect::<Vec<_>>().join("\n");
    Err(StepError::CannotStart { toolchain: name.to_owned(), cause })
}

async fn show_at(job: &mut Job<'_>, path: &Path, root: &Path) -> StepResult {
    // A container's own files can be changed, if its user may.
    if job.image.is_some() && !path.starts_with(job.space.root()) && !path.starts_with(job.space.tmp()) {
        let (path, root) = (path.display().to_string(), root.display().to_string());
        let script = r#"mkdir -p "$(dirname "$0")" && ln -sfT "$1" "$0""#;
        let linked = job.run_program(&["sh", "-c", script, &path, &root].map(str::to_owned)).await;
        return linked
            .or_else(|error| fail(format!("the container's user can't put the toolchain at {path}: {error}")));
    }
    job.space.link(path, root, &job.step_file("replaced")).or_else(|error| {
        fail(format!(
            "the toolchain can't be put at {}: {error}. `at` has to be inside the workspace, or else known when the \
             job starts and clear of all that the sandbox shows",
            path.display()
        ))
    })
}

pub fn name(inputs: &Inputs) -> StepResult<&str> {
    let name = inputs.get("name").unwrap_or(DEFAULT_TOOLCHAIN);
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c)) && !name.starts_with('.');
    if !is_plain || name.len() > MAX_NAME_BYTES {
        return fail(format!("{name:?} can't name a toolchain: use up to {MAX_NAME_BYTES} letters, digits and -_.+"));
    }
    Ok(name)
}
