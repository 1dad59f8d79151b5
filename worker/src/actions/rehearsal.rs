//! The built-in actions in a dry run. They move nothing, but what they do to the environment and what they leave for
//! later jobs is worked out as ever.

use lockstep_protocol::{Content, Layout, Publication};
use lockstep_workflow::{BuiltIn, unknown};

use super::{Inputs, Kind, cache, checkout, layout, test, toolchain};
use crate::job::{Job, StepResult, Toolchain};

pub async fn run(job: &mut Job<'_>, action: BuiltIn, inputs: &Inputs) -> StepResult {
    let given = inputs.0.iter().filter(|(name, _)| action != BuiltIn::Test || *name != "run");
    let given = given.map(|(name, value)| format!("{name}: {}", value.trim().replace('\n', ", ")));
    job.log.say(format!("Built in: {action}  {}", Vec::from_iter(given).join("; ")).trim_end());
    match action {
        BuiltIn::Test => return test::rehearse(job, inputs).await,
        BuiltIn::UploadArtifact => {
            publish(job, inputs.get("name").unwrap_or("artifact"), Content::Artifact { overwrite: true });
        }
        BuiltIn::DownloadArtifact => {
            // An action that the dry run can't look into may upload it.
            if let Some(Err(error)) = inputs.get("name").map(|name| job.find(Kind::Artifact, name)) {
                job.log.say(&format!("Warning: as far as is known, {error}"));
            }
        }
        BuiltIn::PublishToolchain => {
            let layout = layout::layout(None, &job.space.resolve(inputs.required("path")?), inputs)?;
            job.log.say("Of the default directories, only those that the build makes will be on the lists.");
            publish(job, name(inputs)?, Content::Toolchain(layout.clone()));
            install(job, name(inputs)?, layout);
        }
        BuiltIn::InstallToolchain => {
            let name = name(inputs)?;
            let is_unseen = inputs.get("from").is_some() || unknown::is_in(name);
            let layout = match (!is_unseen).then(|| job.find(Kind::Toolchain, name)).transpose()? {
                Some(Publication { content: Content::Toolchain(layout), .. }) => layout,
                _ => Layout { bin: vec![unknown::value("bin")], lib: vec![unknown::value("lib")], ..Layout::default() },
            };
            install(job, name, layout);
        }
        _ if inputs.0.values().any(|value| unknown::is_in(value)) => {}
        BuiltIn::Checkout => _ = checkout::depth(inputs)?,
        BuiltIn::Cache | BuiltIn::RestoreCache | BuiltIn::SaveCache => _ = cache::identify(job, inputs)?,
    }
    job.has_files |=
        matches!(action, BuiltIn::Checkout | BuiltIn::DownloadArtifact | BuiltIn::Cache | BuiltIn::RestoreCache);
    Ok(())
}

fn name(inputs: &Inputs) -> StepResult<&str> {
    inputs.get("name").filter(|name| unknown::is_in(name)).map_or_else(|| toolchain::name(inputs), Ok)
}

/// Of no tree: only its name and layout are ever looked at.
fn publish(job: &mut Job<'_>, name: &str, content: Content) {
    job.report.publications.push(Publication {
        name: name.to_owned(),
        tree: lockstep_store::Digest::of(&[]),
        files: 0,
        bytes: 0,
        content,
    });
}

fn install(job: &mut Job<'_>, name: &str, layout: Layout) {
    let root = job.space.toolchain(name).1.display().to_string();
    job.step.outputs.insert("path".to_owned(), root.clone());
    job.environment.toolchains.shift_remove(name);
    job.environment.toolchains.insert(name.to_owned(), Toolchain { root, tree: None, layout });
}
