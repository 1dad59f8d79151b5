//! `actions/checkout`: the run's one commit or another that the run has pinned, from the worker's mirror.

use anyhow::Context;
use lockstep_protocol::{PinnedCommit, Source};
use lockstep_workflow::Revision;

use super::{Inputs, fail};
use crate::job::{Job, StepResult};

/// It runs in the sandbox, since an earlier step may have left a `.git` that would make git run anything.
/// The new repository borrows the mirror's objects, which it sees read-only, so nothing is copied but the files.
const SCRIPT: &str = r#"
directory=$1 mirror=$2 commit=$3 depth=$4 sparse=$5 ref=$6 base=$7 base_commit=$8
shift 8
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
[ -z "$base" ] || git update-ref "refs/remotes/origin/$base" "$base_commit"
how=--detach
case $ref in
    refs/heads/*)
        git update-ref "refs/remotes/origin/${ref#refs/heads/}" "$commit"
        how=-B${ref#refs/heads/} ;;
    refs/tags/*) git update-ref "$ref" "$commit" ;;
esac
exec git -c advice.detachedHead=false -c checkout.workers=0 checkout --quiet --force "$how" "$commit"
"#;

/// The commit pins them, so the job fetches them itself. Addresses are read as from a clone of the repository.
const SUBMODULES: &str = r#"
directory=$1 server=$2 repository=$3
shift 3
GIT_TERMINAL_PROMPT=0 exec git -C "$directory" -c "remote.origin.url=$server/$repository" \
    -c "url.$server/.insteadOf=git@${server#*://}:" submodule update --init --force --quiet "$@"
"#;

pub fn depth(inputs: &Inputs) -> StepResult<u32> {
    Ok(inputs.parsed("fetch-depth", "a number of commits, or 0 for all")?.unwrap_or(1))
}

pub async fn run(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let depth = depth(inputs)?;
    let directory = job.space.resolve(inputs.get("path").unwrap_or_default());
    let pinned = choose(job, inputs).await?;
    if pinned.source == Source::Foreign && depth != 1 {
        return fail("Lockstep fetches only one commit of another repository; leave out `fetch-depth`".to_owned());
    }
    job.fetch(&pinned).await?;

    let (place, mirror) = (directory.display().to_string(), job.space.mirror(pinned.source).display().to_string());
    let sparse = match (inputs.get("sparse-checkout"), inputs.parsed("sparse-checkout-cone-mode", "true or false")?) {
        (None, _) => "",
        (Some(_), Some(false)) => "--no-cone",
        (Some(_), _) => "--cone",
    };
    let commit = pinned.commit.to_string();
    if job.image.is_some() && !job.has_program("git").await? {
        job.log.say("The image has no git, so the checkout has all the files and no .git, as on GitHub.");
        job.export(&pinned, "", &directory).await?;
    } else {
        // Scripts ask git for the branch's name, and compare with `origin/<base>`.
        let is_own = pinned.commit == job.assignment.commit;
        let git_ref =
            Some(job.github("ref")).filter(|git_ref| is_own && *git_ref != "refs/heads/HEAD").unwrap_or_default();
        let base = if is_own && depth != 1 { job.github("base_ref") } else { "" };
        let (depth, first_parent) = (depth.to_string(), format!("{commit}^"));
        let words =
            ["sh", "-ec", SCRIPT, "checkout", &place, &mirror, &commit, &depth, sparse, git_ref, base, &first_parent];
        let words = Vec::from_iter(words.into_iter().chain(inputs.lines("sparse-checkout")).map(str::to_owned));
        job.run_program(&words).await?;
    }
    let is_recursive = inputs.get("submodules").is_some_and(|word| word.eq_ignore_ascii_case("recursive"));
    if is_recursive || inputs.flag("submodules")? {
        let repository = inputs.get("repository").unwrap_or(job.github("repository"));
        let words =
            ["sh", "-ec", SUBMODULES, "submodules", &place, job.github("server_url"), repository].map(str::to_owned);
        let options = [is_recursive.then(|| "--recursive".to_owned()), (depth > 0).then(|| format!("--depth={depth}"))];
        job.run_program(&Vec::from_iter(words.into_iter().chain(options.into_iter().flatten()))).await?;
    }
    job.log.say(&format!("Checked out {commit} in {place}"));
    let git_ref = inputs.get("ref").unwrap_or(job.github("ref")).to_owned();
    job.step.outputs.extend([("commit".to_owned(), commit), ("ref".to_owned(), git_ref)]);
    Ok(())
}

/// Any name of the run's own ref stands for the run's commit, however far that ref has moved since.
async fn choose(job: &Job<'_>, inputs: &Inputs) -> StepResult<PinnedCommit> {
    let repository = inputs.get("repository").unwrap_or(job.github("repository"));
    let is_own_ref = |name: &str| ["sha", "ref", "ref_name"].iter().any(|key| job.github(key) == name);
    if repository.eq_ignore_ascii_case(job.github("repository")) && inputs.get("ref").is_none_or(is_own_ref) {
        return Ok(job.own_commit());
    }
    let revision = Revision { repository: repository.to_owned(), name: inputs.get("ref").unwrap_or("HEAD").to_owned() };
    job.lease.pin_revision(&revision).await.context("cannot ask for a commit")?.or_else(fail)
}
