//! Tests that were skipped on every pool in the default branch's last runs, as when nothing sets a feature they need.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use lockstep_protocol::{NeverRan, NeverRanQuery, RunId, Stage};

use super::{results_of, test_steps_of};
use crate::Service;
use crate::access::Viewer;
use crate::http::{HttpError, HttpResult, Shared};

const DEFAULT_RUNS: u32 = 10;
const MAX_RUNS: u32 = 50;

pub async fn as_json(
    State(service): Shared,
    viewer: Viewer,
    Query(query): Query<NeverRanQuery>,
) -> HttpResult<Json<NeverRan>> {
    never_ran(&service, &viewer, &query).await.map(Json)
}

pub async fn never_ran(service: &Service, viewer: &Viewer, query: &NeverRanQuery) -> HttpResult<NeverRan> {
    let count = query.runs.unwrap_or(DEFAULT_RUNS);
    if !(1..=MAX_RUNS).contains(&count) {
        return Err(HttpError::bad_request(format!("`runs` has to be from 1 to {MAX_RUNS}")));
    }
    let repository = viewer.choose(query.repository.as_deref()).await?;
    let connection = &mut *service.database.read().await?;
    let select = sqlx::query_scalar(
        "SELECT id FROM runs WHERE repository_id = $1 AND git_ref = $2 AND conclusion IS NOT NULL
         AND EXISTS (SELECT 1 FROM test_steps WHERE run_id = runs.id AND stage <> 'build-only') ORDER BY id DESC LIMIT $3",
    );
    let select = select.bind(repository.id).bind(format!("refs/heads/{}", repository.default_branch));
    let runs: Vec<RunId> = select.bind(i64::from(count)).fetch_all(&mut *connection).await?;

    // The newest run's tests, each with why it was skipped, for as long as it always was.
    let mut tests = BTreeMap::<String, Option<String>>::new();
    for (age, run) in runs.iter().enumerate() {
        for step in test_steps_of(connection, *run).await?.into_iter().filter(|step| step.stage != Stage::BuildOnly) {
            for test in results_of(connection, step.id, false).await?.into_iter().flat_map(|(_, tests)| tests) {
                if test.code.was_executed() {
                    tests.insert(test.name, None);
                } else if age == 0 {
                    tests.entry(test.name).or_insert(Some(test.output));
                }
            }
        }
    }
    let tests = tests.into_iter().filter_map(|(name, reason)| Some((name, reason?))).collect();
    Ok(NeverRan { repository: repository.name, branch: repository.default_branch, runs, tests })
}
