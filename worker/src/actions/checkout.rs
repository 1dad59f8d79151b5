//! `actions/checkout`: the run's one commit, from the worker's mirror.

use anyhow::Context;

use super::Inputs;
use crate::job::{Job, StepResult};

/// It runs in the sandbox, since an earlier step may have left a `.git` that would make git run anything.
/// The new repository borrows the mirror's objects, which it sees read-only, so nothing is copied but the files.
const SCRIPT: &str = r#"
directory=$1 mirror=$2 commit=$3 depth=$4 sparse=$5
shift 5
git -c init.defaultBranch=main init --quiet --template= -- "$directory"
cd -- "$directory"
echo "$mirror/objects" > .git/objects/info/alternates
if [ -f "$mirror/shallow" ]; then cp -- "$mirror/shallow" .git/shallow; else rm -f .git/shallow; fi
case $depth in
    0) ;;
    1) echo "$commit" > .git/shallow ;;
    *) git fetch --quiet --no-tags --depth="$depth" . "$commit" ;;
esac
if [ -n "$sparse" ]; then
    printf '%s\n' "$@" | git sparse-checkout set "$sparse" --stdin
elif [ -f .git/info/sparse-checkout ]; then
    git sparse-checkout disable
fi
exec git -c advice.detachedHead=false -c checkout.workers=0 checkout --quiet --force --detach "$commit"
"#;

const FETCH_TRIES: usize = 3;

pub async fn run(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let depth: u32 = inputs.parsed("fetch-depth", "a number of commits, or 0 for all")?.unwrap_or(1);
    let directory = job.space.resolve(inputs.get("path").unwrap_or_default());
    let commit = job.assignment.commit.to_string();

    // The ref tells the next fetch what the mirror has. It also makes this one return at once if that is everything.
    fetch(job, &[format!("+{commit}:refs/tips/last")]).await?;

    let (directory, mirror) = (directory.display().to_string(), job.space.mirror().display().to_string());
    let sparse = match (inputs.get("sparse-checkout"), inputs.parsed("sparse-checkout-cone-mode", "true or false")?) {
        (None, _) => "",
        (Some(_), Some(false)) => "--no-cone",
        (Some(_), _) => "--cone",
    };
    let words = ["sh", "-ec", SCRIPT, "checkout", &directory, &mirror, &commit, &depth.to_string(), sparse];
    job.run_program(&words.into_iter().chain(inputs.lines("sparse-checkout")).map(str::to_owned).collect::<Vec<_>>())
        .await?;
    job.log.say(&format!("Checked out {commit} in {directory}"));
    job.step.outputs.insert("commit".to_owned(), commit);
    Ok(())
}

/// Brings objects from the server into the worker's mirror.
pub async fn fetch(job: &Job<'_>, refspecs: &[String]) -> StepResult {
    let (url, header) = job.lease.git_remote();
    for tries_left in (0..FETCH_TRIES).rev() {
        match job.mirror.fetch(&url, Some(header.expose()), refspecs).await.map(drop) {
            // The server may be restarting.
            Err(_) if tries_left > 0 => job.lease.reach_server().await.context("cannot reach the server")?,
            fetched => {
                fetched.context("cannot fetch from the server's git")?;
                break;
            }
        }
    }

    Ok(())
}
