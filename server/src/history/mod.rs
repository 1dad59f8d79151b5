//! The answers to the API's questions about runs and branches. The pages show the same answers.

mod compare;
mod features;
mod green;
mod grid;
mod retention;
mod run;
mod search;
mod tests;

use std::collections::HashMap;

use anyhow::Result;
use lockstep_protocol::{
    CommitsQuery, CompareQuery, EnvironmentQuery, FeatureChangesQuery, FeaturesQuery, FlakyQuery, GreenQuery, Identity,
    JobQuery, JobSearch, NeverRanQuery, ResultsQuery, RunBrief, RunFeatures, RunId, RunQuery, RunSearch, RunSummary,
    SlowQuery, TestGridQuery, TestHistoryQuery, TestSearch, WhoAmI,
};

pub use retention::prune;
pub use run::step_of;
pub use search::{Cursor, Scan, job_row};

use crate::access::Viewer;
use crate::database::{Binds, Connection, Millis, list};
use crate::http::{Answer, HttpResult, Routes};
use crate::repositories::Repository;
use crate::runs::Run;

pub fn routes() -> Routes {
    Routes::new()
        .answer::<WhoAmI>()
        .answer::<RunSearch>()
        .answer::<RunQuery>()
        .answer::<RunFeatures>()
        .answer::<JobSearch>()
        .answer::<JobQuery>()
        .answer::<TestSearch>()
        .answer::<ResultsQuery>()
        .answer::<EnvironmentQuery>()
        .answer::<CommitsQuery>()
        .answer::<GreenQuery>()
        .answer::<TestGridQuery>()
        .answer::<TestHistoryQuery>()
        .answer::<FlakyQuery>()
        .answer::<SlowQuery>()
        .answer::<NeverRanQuery>()
        .answer::<FeaturesQuery>()
        .answer::<FeatureChangesQuery>()
        .answer::<CompareQuery>()
}

impl Answer for WhoAmI {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Identity> {
        let repositories = viewer.repositories().await?.into_iter().map(|repository| repository.name).collect();
        Ok(Identity { login: viewer.person().map(|person| person.login.clone()), repositories })
    }
}

/// The repository and the branch that a question names, or else the only one and its default.
async fn branch_of(
    viewer: &Viewer,
    repository: &Option<String>,
    branch: &Option<String>,
) -> HttpResult<(Repository, String)> {
    let repository = viewer.choose(repository.as_deref()).await?;
    let branch = branch.as_deref().unwrap_or(&repository.default_branch).trim_start_matches("refs/heads/").to_owned();
    Ok((repository, branch))
}

pub fn summary(run: &Run, repository: &Repository) -> RunSummary {
    let about = run.about.clone();
    RunSummary {
        id: run.id,
        repository: repository.name.clone(),
        excused: run.excused,
        unapproved: about.unapproved.0.clone(),
        link: repository.web_url.as_ref().map(|url| match about.pull {
            Some(pull) => format!("{url}/pull/{pull}"),
            None => format!("{url}/commit/{}", about.head_sha),
        }),
        event: about.event,
        pull: about.pull,
        branch: about.branch,
        title: about.title,
        author: about.author,
        head: about.head_sha,
        base: about.base_sha,
        commit: about.commit_sha,
        conclusion: run.conclusion,
        created_at: run.created_at.into(),
        ended_at: run.ended_at.map(Into::into),
        is_retired: run.retired_at.is_some(),
    }
}

/// The caller has made sure that the viewer may see them.
pub async fn briefs(connection: &mut Connection, runs: Vec<RunId>) -> Result<HashMap<RunId, RunBrief>> {
    let select = format!(
        "SELECT runs.id, name, event, branch, pull, head_sha, created_at
         FROM runs JOIN repositories ON repositories.id = repository_id WHERE runs.id IN ({})",
        list(runs)
    );
    let brief = |(id, repository, event, branch, pull, head, created_at): (_, _, _, _, _, _, Millis)| {
        (id, RunBrief { id, repository, event, branch, pull, head, created_at: created_at.into() })
    };
    Ok(Binds::default().rows(connection, select).await?.into_iter().map(brief).collect())
}
