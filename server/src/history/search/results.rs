//! Searches test results: the database finds the steps, and their sheets are read here.

use std::collections::HashMap;

use lockstep_protocol::{Paged, Place, RepositoryId, RunId, Stage, TestRow, TestSearch, TestStepId};
use lockstep_results::{Code, Durations, Verdicts};
use strum::VariantArray;

use super::Cursor;
use super::filter::Filter;
use crate::access::Viewer;
use crate::database::unindexed;
use crate::history::briefs;
use crate::history::tests::Names;
use crate::http::{Answer, HttpError, HttpResult};
use crate::triage::catalogues::Catalogues;

/// For one page.
const MAX_STEPS_READ: usize = 120;

#[derive(sqlx::FromRow)]
struct Step {
    id: TestStepId,
    run_id: RunId,
    repository_id: RepositoryId,
    job: String,
    suite: String,
    stage: Stage,
    pool: String,
    worker: String,
    verdicts: Vec<u8>,
    durations: Vec<u8>,
}

impl Answer for TestSearch {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<TestRow>> {
        let (search, mut filter) = (&self.0, Filter::of(viewer, &self.0).await?);
        let (codes, Cursor { id: run, item: step, row: first_row }) = (codes(search.result.as_deref())?, filter.cursor);
        let counted = Vec::from_iter(codes.iter().map(|code| format!("counts LIKE '%\"{code}\"%'"))).join(" OR ");
        // A bisection's results are of other commits' toolchains.
        let is_own = "NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = job_id AND aside = 1)".to_owned();
        let own = vec![format!("({counted})"), is_own, format!("(run_id <> {run} OR id >= {step})")];
        let conditions = unindexed(&[own, filter.on_machines.clone(), filter.on_steps.clone()].concat());

        let (mut scan, mut steps) = (filter.scan(viewer, search, 1).await?, Vec::<Step>::new());
        let connection = &mut *viewer.service.database.read().await?;
        // With no name to look for, each of these steps has a result to show.
        let most = if search.name.is_some() { MAX_STEPS_READ } else { filter.limit.min(MAX_STEPS_READ) };
        while steps.len() <= most
            && let Some(candidates) = scan.next(connection, &filter.binds).await?
        {
            let (runs, limit) = (filter.runs(&candidates), most + 1 - steps.len());
            let select = format!(
                "SELECT id, run_id, suite, stage, pool, worker, verdicts, durations,
                   (SELECT repository_id FROM runs WHERE runs.id = run_id) AS repository_id,
                   (SELECT name FROM jobs WHERE jobs.id = job_id) AS job
                 FROM test_steps WHERE id IN (
                   SELECT id FROM test_steps WHERE run_id IN ({runs}) AND {conditions} ORDER BY run_id DESC, id LIMIT {limit})
                 ORDER BY run_id DESC, id"
            );
            steps.extend(filter.binds.rows(connection, select).await?);
        }
        let Paged { items: steps, mut next } =
            scan.page(steps, most, |step| Cursor { id: step.run_id.0, item: step.id.0 + 1, row: 0 });

        let runs = briefs(connection, steps.iter().map(|step| step.run_id).collect()).await?;
        let (mut catalogues, mut names, mut items) = (Catalogues::default(), HashMap::new(), Vec::new());
        'steps: for found in &steps {
            let (catalogue, Some(run)) =
                (catalogues.get(connection, found.repository_id, &found.suite).await?, runs.get(&found.run_id))
            else {
                continue;
            };
            let names =
                names.entry((found.repository_id, &found.suite)).or_insert_with(|| Names::with(search.name.as_deref()));
            let (rows, mut durations) = (Verdicts::read(&found.verdicts)?.rows(catalogue), None);
            let (has_it, skipped) = (names.matches(catalogue), if found.id.0 == step { first_row as usize } else { 0 });
            for (row, (number, code)) in rows.into_iter().enumerate().skip(skipped) {
                if has_it.get(number) != Some(&true) || !codes.contains(&code) {
                    continue;
                } else if items.len() == filter.limit {
                    next = Some(Cursor { id: run.id.0, item: found.id.0, row: row as i64 }.to_string());
                    break 'steps;
                } else if durations.is_none() {
                    durations = Some(Durations::read(&found.durations)?);
                }
                let Step { job, suite, stage, pool, worker, .. } = found;
                items.push(TestRow {
                    name: catalogue.name(number).to_owned(),
                    code,
                    seconds: durations.as_ref().and_then(|durations| durations.seconds(row)),
                    step: found.id,
                    place: Place { job: job.clone(), suite: suite.clone(), stage: *stage, pool: pool.clone() },
                    worker: worker.clone(),
                    run: run.clone(),
                });
            }
        }
        Ok(Paged { items, next })
    }
}

fn codes(word: Option<&str>) -> HttpResult<Vec<Code>> {
    let word = word.map(str::to_uppercase);
    let is_meant = |code: &Code| match word.as_deref() {
        None => true,
        Some("FAILURE") => code.is_failure(),
        Some("SUCCESS") => code.was_executed() && !code.is_failure(),
        Some(word) => word == <&str>::from(code),
    };
    let codes = Vec::from_iter(Code::VARIANTS.iter().copied().filter(is_meant));
    if codes.is_empty() {
        let known = Vec::from_iter(Code::VARIANTS.iter().map(Code::to_string)).join(", ");
        return Err(HttpError::bad_parameter("result", format!("a test's is success, failure, or one of {known}")));
    }
    Ok(codes)
}
