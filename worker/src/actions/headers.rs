//! Lockstep's own job: compiles each version of a surface's headers inside the sandbox, and reports their models.

use anyhow::anyhow;
use lockstep_abi::Headers;
use lockstep_protocol::{Source, Task, Version};

use super::fail;
use crate::job::{Job, StepResult};
use crate::probe::Question;

/// Not `git archive`, which leaves out or rewrites the files that the tree's own attributes tell it to.
const SCRIPT: &str = r#"
place=$1 mirror=$2 tree=$3 directory=$4
git init --quiet --template= -- "$place"
cd -- "$place"
echo "$mirror/objects" > .git/objects/info/alternates
git read-tree --prefix="$directory/" "$tree"
exec git checkout-index --all
"#;

pub async fn compile_headers(job: &mut Job<'_>) -> StepResult {
    let Some(Task::Headers(task)) = job.assignment.task.clone() else {
        return Err(anyhow!("the job has no headers").into());
    };
    if job.is_dry_run() {
        task.sources
            .iter()
            .for_each(|it| job.log.say(&format!("It would compile {} of the {}", it.headers.join(", "), it.version)));
        return Ok(());
    }
    // The trees alone, so that a worker which has never seen the repository needs none of its history.
    job.fetch_objects(Source::Own, &task.sources.iter().map(|source| source.tree.to_string()).collect::<Vec<_>>())
        .await?;
    for source in task.sources {
        let (place, mirror) = (source.version.to_string(), job.space.mirror(Source::Own).display().to_string());
        let words = ["sh", "-ec", SCRIPT, "headers", &place, &mirror, source.tree.as_str(), &source.directory];
        job.run_program(&words.map(str::to_owned)).await?;
        let directory = job.space.workspace.join(&place).join(&source.directory);
        let model: Result<Headers, String> = job.ask(&Question::Headers { directory, headers: source.headers }).await?;
        job.log.say(&match &model {
            Ok(_) => format!("Compiled {} of the {place}", source.directory),
            Err(cause) => format!("In {} of the {place}, {cause}", source.directory),
        });
        job.report.headers.insert(source.version, model);
    }
    match job.report.headers.get(&Version::Head) {
        Some(Err(cause)) => fail(cause.clone()),
        _ => Ok(()),
    }
}
