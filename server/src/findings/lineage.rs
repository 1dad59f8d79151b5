//! The commits before a run's own, among which its baselines are looked for.

use anyhow::Result;
use lockstep_protocol::{Finding, Sha};
use tokio::sync::OnceCell;

use crate::database::{Connection, Json};
use crate::runs::Run;
use crate::{Service, planner};

/// How far back to look. Trunk is tested far more often than this.
const MAX_DISTANCE: usize = 1000;

/// The runs that count for commit `$2` of repository `$1`: its own, and the last run of the PR that it merged.
/// One that was started by hand does not, since its inputs may have had it build anything.
macro_rules! runs_for_commit {
    () => {
        "(SELECT id FROM runs WHERE repository_id = $1 AND head_sha = $2 AND event NOT IN ('pull_request', 'workflow_dispatch')
          UNION SELECT run_id FROM merges WHERE repository_id = $1 AND commit_sha = $2)"
    };
}
pub(crate) use runs_for_commit;

/// Asks git for a run's ancestors when they are first needed, and only then.
pub struct Lineage<'a> {
    service: &'a Service,
    run: &'a Run,
    ancestors: OnceCell<Vec<Sha>>,
}

impl<'a> Lineage<'a> {
    pub fn of(service: &'a Service, run: &'a Run) -> Self {
        Self { service, run, ancestors: OnceCell::new() }
    }

    /// Along first parents, nearest first: from a PR's base on, or from the parent of what was pushed.
    pub async fn ancestors(&self) -> Result<&[Sha]> {
        let list = async || {
            let about = &self.run.about;
            let mirror = self.service.mirror_of(self.run).await?;
            let start = about.base_sha.as_ref().unwrap_or(&about.head_sha);
            let commits = planner::first_parents(&mirror, start, MAX_DISTANCE).await?;
            anyhow::Ok(commits.into_iter().skip(usize::from(about.event.is_of_branch())).collect())
        };
        Ok(self.ancestors.get_or_try_init(list).await?)
    }
}

/// The commits that a baseline at `distance` doesn't have. A merged PR's run was built on that PR's base, which may
/// be older than the commit that it counts for.
pub fn since<'a>(ancestors: &'a [Sha], distance: usize, built_on: Option<&Sha>) -> &'a [Sha] {
    &ancestors[..ancestors.iter().position(|commit| Some(commit) == built_on).unwrap_or(distance)]
}

/// What was found in those commits, and is trunk's now, apart from failing tests.
pub async fn taken_in(connection: &mut Connection, run: &Run, commits: &[Sha]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for commit in commits {
        let select = sqlx::query_scalar(concat!(
            "SELECT finding FROM findings WHERE kind <> 'test-failure' AND run_id <> $3 AND run_id IN ",
            runs_for_commit!()
        ));
        let rows: Vec<Json<Finding>> =
            select.bind(run.repository_id).bind(commit).bind(run.id).fetch_all(&mut *connection).await?;
        findings.extend(rows.into_iter().map(|Json(finding)| finding));
    }
    Ok(findings)
}
