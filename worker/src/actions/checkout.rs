//! `actions/checkout`: the run's one commit, from the worker's mirror.

use anyhow::Context;

use super::Inputs;
use crate::job::{Job, StepResult};

/// It runs in the sandbox, since an earlier step may have left a `.git` that would make git run anything.
/// The new repository borrows the mirror's objects, which it sees read-only, so nothing is copied but the files.
const SCRIPT: &str = r#"
directory=$1 mirror=$2 commit=$3 depth=$4
git -c init.defaultBranch=main init --quiet --template= -- "$directory"
cd -- "$directory"
echo "$mirror/objects" > .git/objects/info/alternates
if [ -f "$mirror/shallow" ]; then cp -- "$mirror/shallow" .git/shallow; else rm -f .git/shallow; fi
case $depth in
    0) ;;
    1) echo "$commit" > .git/shallow ;;
    *) git fetch --quiet --no-tags --depth="$depth" . "$commit" ;;
esac
exec git -c advice.detachedHead=false -c checkout.workers=0 checkout --quiet --force --detach "$commit"
"#;

pub async fn run(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let depth: u32 = inputs.parsed("fetch-depth", "a number of commits, or 0 for all")?.unwrap_or(1);
    let directory = job.space.resolve(inputs.get("path").unwrap_or_default());
    let commit = job.assignment.commit.to_string();

    let (url, header) = job.lease.git_remote();
    // The ref tells the next fetch what the mirror has. It also makes this one return at once if that is everything.
    let refspecs = [format!("+{commit}:refs/tips/last")];
    drop(job.mirror.fetch(&url, Some(header.expose()), &refspecs).await.context("cannot fetch the run's commit")?);

    let (directory, mirror) = (directory.display().to_string(), job.space.mirror().display().to_string());
    job.run_program(
        &["sh", "-ec", SCRIPT, "checkout", &directory, &mirror, &commit, &depth.to_string()].map(str::to_owned),
    )
    .await?;
    job.log.say(&format!("Checked out {commit} in {directory}"));
    job.step.outputs.insert("commit".to_owned(), commit);
    Ok(())
}
