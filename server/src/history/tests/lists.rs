//! The flakiest tests, the slowest, and those that never run.

use std::collections::{BTreeMap, HashMap};

use lockstep_protocol::{FlakyQuery, FlakyTest, NeverRan, NeverRanQuery, RunId, SlowQuery, SlowTest, TestStepId};
use lockstep_results::{Durations, Verdicts};

use crate::access::Viewer;
use crate::database::{Binds, Millis, list};
use crate::history::branch_of;
use crate::http::{Answer, HttpError, HttpResult, page_size, time_range};
use crate::triage::catalogues::Catalogues;
use crate::triage::{self, series};

const FLAKES_READ: usize = 20_000;
const DEFAULT_RUNS: u32 = 10;
const MAX_RUNS: u32 = 50;

impl Answer for FlakyQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Vec<FlakyTest>> {
        let (repository, limit) = (viewer.choose(self.repository.as_deref()).await?.id, page_size(self.limit, 50)?);
        let since = time_range(self.since.as_deref().or(Some("14d")), None)?.0.map_or(0, |since| since.0);
        let select = format!(
            "SELECT test, COUNT(*) AS flakes, MAX(run_id) AS last, MAX(created_at) FROM (
               SELECT test, run_id, created_at FROM failures
               WHERE repository_id = {repository} AND flaky = 1 AND created_at >= {since}
               ORDER BY created_at DESC LIMIT {FLAKES_READ}) AS newest
             GROUP BY test ORDER BY flakes DESC, last DESC, test LIMIT {limit}"
        );
        let test =
            |(name, flakes, last_run, at): (_, _, _, Millis)| FlakyTest { name, flakes, last_run, last_at: at.into() };
        Ok(Binds::default()
            .rows(&mut *viewer.service.database.read().await?, select)
            .await?
            .into_iter()
            .map(test)
            .collect())
    }
}

impl Answer for SlowQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Vec<SlowTest>> {
        let (repository, branch) = branch_of(viewer, &self.repository, &self.branch).await?;
        let (limit, connection) = (page_size(self.limit, 50)?, &mut *viewer.service.database.read().await?);
        let mut read = Vec::new();
        for series in series::active(connection, repository.id, &branch).await? {
            let select = sqlx::query_as(
                "SELECT verdicts, durations FROM test_steps WHERE series_id = $1 ORDER BY run_id DESC LIMIT 3",
            );
            read.push((select.bind(series.id).fetch_all(&mut *connection).await? as Vec<(Vec<u8>, Vec<u8>)>, series));
        }
        let (mut catalogues, mut slowest) = (Catalogues::default(), Vec::new());
        for (steps, series) in read {
            let (catalogue, mut times) = (catalogues.get(connection, repository.id, &series.suite).await?, Vec::new());
            for (age, (verdicts, durations)) in steps.iter().enumerate() {
                let (rows, durations) = (Verdicts::read(verdicts)?.rows(catalogue), Durations::read(durations)?);
                times.resize(catalogue.len(), [None; 3]);
                for (row, (number, _)) in rows.into_iter().enumerate().filter(|(_, (_, code))| code.was_executed()) {
                    times.get_mut(number).into_iter().for_each(|times| times[age] = durations.seconds(row));
                }
            }
            let mut medians =
                Vec::from_iter(times.into_iter().map(median).zip(0..).filter_map(|(it, number)| Some((it?, number))));
            medians.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            slowest.extend(medians.into_iter().take(limit).map(|(seconds, number)| SlowTest {
                name: catalogue.name(number).to_owned(),
                place: series.place(),
                seconds,
            }));
        }
        slowest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        slowest.truncate(limit);
        Ok(slowest)
    }
}

/// There is none for a test that the newest step did not run.
fn median([newest, older, oldest]: [Option<f64>; 3]) -> Option<f64> {
    let newest = newest?;
    let (older, oldest) = (older.unwrap_or(newest), oldest.unwrap_or(newest));
    Some(newest.clamp(older.min(oldest), older.max(oldest)))
}

/// Those that were skipped on every pool in the default branch's last runs, as when nothing sets a feature they need.
impl Answer for NeverRanQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<NeverRan> {
        let count = self.runs.unwrap_or(DEFAULT_RUNS);
        if !(1..=MAX_RUNS).contains(&count) {
            return Err(HttpError::bad_parameter("runs", format!("it has to be from 1 to {MAX_RUNS}")));
        }
        let (repository, branch) = branch_of(viewer, &self.repository, &None).await?;
        let (connection, mut binds) = (&mut *viewer.service.database.read().await?, Binds::default());
        const RUNS_TESTS: &str = "CASE WHEN stage <> 'build-only' AND place IS NOT NULL THEN 1 END = 1";
        let select = format!(
            "SELECT id AS n FROM runs WHERE repository_id = {} AND git_ref = {} AND CASE WHEN conclusion IS NOT NULL
               AND EXISTS (SELECT 1 FROM test_steps WHERE run_id = runs.id AND {RUNS_TESTS}) THEN 1 END = 1
             ORDER BY id DESC LIMIT {count}",
            repository.id,
            binds.text(format!("refs/heads/{branch}"))
        );
        let runs = Vec::from_iter(binds.numbers(connection, &select).await?.into_iter().map(RunId));
        let select = format!(
            "SELECT id, run_id, suite, verdicts FROM test_steps WHERE run_id IN ({}) AND {RUNS_TESTS}",
            list(runs.clone())
        );
        let steps: Vec<(TestStepId, RunId, String, Vec<u8>)> = Binds::default().rows(connection, select).await?;

        let (mut catalogues, mut ran, mut skipped) =
            (Catalogues::default(), HashMap::<&str, Vec<bool>>::new(), Vec::new());
        for (step, run, suite, verdicts) in &steps {
            let (catalogue, ran) =
                (catalogues.get(connection, repository.id, suite).await?, ran.entry(suite).or_default());
            let rows = Verdicts::read(verdicts)?.rows(catalogue);
            ran.resize(catalogue.len(), false);
            for (number, code) in rows {
                match ran.get_mut(number) {
                    Some(ran) if code.was_executed() => *ran = true,
                    Some(false) if runs.first() == Some(run) => skipped.push((*step, suite, number)),
                    _ => {}
                }
            }
        }
        skipped.retain(|(_, suite, number)| !std::mem::replace(&mut ran.entry(suite).or_default()[*number], true));
        let mut tests = BTreeMap::new();
        for of_step in skipped.chunk_by(|a, b| a.0 == b.0) {
            let results = triage::results_of(connection, of_step[0].0).await?;
            let catalogue = catalogues.get(connection, repository.id, of_step[0].1).await?;
            for name in of_step.iter().map(|(.., number)| catalogue.name(*number)) {
                let found = results.get(results.partition_point(|test| test.name.as_str() < name));
                tests.insert(name.to_owned(), found.map(|test| test.output.clone()).unwrap_or_default());
            }
        }
        Ok(NeverRan { repository: repository.name, branch, runs, tests })
    }
}
