//! `lockstep/publish-toolchain` and `lockstep/install-toolchain`. The publisher installs the stored tree just as
//! every other job does, so the build stage has no environment of its own.

use std::path::{Component, Path};

use anyhow::Context;
use cap_std::fs::Dir;
use lockstep_protocol::{Content, Layout, Publication};
use lockstep_store::Progress;
use path_clean::PathClean;

use super::{Inputs, Kind, fail, libraries, with_progress};
use crate::job::{Job, StepError, StepResult, Toolchain, remove_tree};

const MAX_NAME_BYTES: usize = 64;

pub async fn publish(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let name = name(inputs)?;
    let path = job.space.resolve(inputs.required("path")?);
    let root = job.space.open_directory(&path).map_err(|error| StepError::of_file("open", &path, error))?;
    let layout = layout(&root, &path, inputs)?;

    let (namespace, progress) = (job.assignment.repository.to_string(), &Progress::default());
    let publish = job.machine.cache.publish(&namespace, root, job.lease, progress);
    let transfer = with_progress(&job.log, &format!("Published {name}"), progress, publish).await?;
    let tree = transfer.tree;
    put_in_place(job, name, tree, layout.clone()).await?;

    // From the installed copy, which the job can't change, so these are the exports that later jobs will get.
    let (installed, patterns) = (job.space.toolchain(name).0, job.assignment.abi_libraries.clone());
    let read = tokio::task::spawn_blocking(move || libraries::read(&installed, &patterns));
    job.report.libraries.insert(name.to_owned(), read.await.context("reading the libraries crashed")??);
    job.add_publication(name, &transfer, Content::Toolchain(layout));
    Ok(())
}

pub async fn install(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let name = name(inputs)?;
    let Publication { tree, content: Content::Toolchain(layout), .. } = job.find(Kind::Toolchain, name)? else {
        return fail(format!("{name:?} is not a toolchain"));
    };
    put_in_place(job, name, tree, layout).await
}

async fn put_in_place(job: &mut Job<'_>, name: &str, tree: lockstep_store::Digest, layout: Layout) -> StepResult {
    let (host, inside) = job.space.toolchain(name);
    if job.environment.toolchains.shift_remove(name).is_some() {
        remove_tree(&host).await?;
    }
    let (namespace, progress) = (job.assignment.repository.to_string(), &Progress::default());
    let install = job.machine.cache.install(&namespace, tree, &host, job.lease, progress);
    let root = inside.display().to_string();
    with_progress(&job.log, &format!("Installed {name} at {root}"), progress, install).await?;

    job.step.outputs.extend([("path".to_owned(), root.clone()), ("digest".to_owned(), tree.to_string())]);
    job.environment.toolchains.insert(name.to_owned(), Toolchain { root, tree, layout });
    let now = job.environment.record(&job.environment.for_step(&Default::default()));
    job.log.say(&format!("PATH={}\nLD_LIBRARY_PATH={}", now.path, now.ld_library_path));
    Ok(())
}

fn name(inputs: &Inputs) -> StepResult<&str> {
    let name = inputs.get("name").unwrap_or("default");
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c)) && !name.starts_with('.');
    if !is_plain || name.len() > MAX_NAME_BYTES {
        return fail(format!("{name:?} can't name a toolchain: use up to {MAX_NAME_BYTES} letters, digits and -_.+"));
    }
    Ok(name)
}

fn layout(root: &Dir, path: &Path, inputs: &Inputs) -> StepResult<Layout> {
    let directories = |input: &str, defaults: &[&str]| -> StepResult<Vec<String>> {
        if inputs.get(input).is_none() {
            return Ok(defaults
                .iter()
                .filter(|default| root.is_dir(default))
                .map(|&default| default.to_owned())
                .collect());
        }
        let given =
            inputs.lines(input).flat_map(|line| line.split([',', ':'])).map(str::trim).filter(|text| !text.is_empty());
        let check = |text: &str| {
            let directory = Path::new(text).clean();
            let is_inside = directory.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            if is_inside && root.is_dir(&directory) {
                return Ok(directory.display().to_string());
            }
            fail(format!("`{input}` names {text:?}, which is not a directory inside {}", path.display()))
        };
        given.map(check).collect()
    };
    let variable = |line: &str| match line.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.trim().to_owned())),
        _ => fail(format!("`env` has the line {line:?}; write each as NAME=value")),
    };
    let layout = Layout {
        bin: directories("bin", &["bin"])?,
        lib: directories("lib", &["lib", "lib64"])?,
        env: inputs.lines("env").map(variable).collect::<StepResult<_>>()?,
    };
    // Otherwise the job would go on with the host's compiler, and nobody would be the wiser.
    if layout.bin.is_empty() && layout.lib.is_empty() {
        return fail(format!(
            "{} has no bin, lib or lib64 directory; correct `path`, or give `bin` or `lib`",
            path.display()
        ));
    }
    Ok(layout)
}
