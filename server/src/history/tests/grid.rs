//! One job's tests by commits.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use lockstep_protocol::{RunId, Stage, TestColumn, TestGrid, TestGridQuery, TestGridRow};
use lockstep_results::{Code, Verdicts};

use super::{Names, worse};
use crate::access::Viewer;
use crate::commits::{self, Commits};
use crate::database::{Binds, list};
use crate::history::branch_of;
use crate::http::{Answer, HttpError, HttpResult};
use crate::triage::{catalogues, series};

const COLUMNS: usize = 30;
/// A nightly job has run on few of them.
const COMMITS_READ: usize = 200;
const MAX_ROWS: usize = 200;

impl Answer for TestGridQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<TestGrid> {
        let (repository, branch) = branch_of(viewer, &self.repository, &self.branch).await?;
        let git = Commits::of(&viewer.service, &repository).await?;
        let (commits, mut next) = git.page(&branch, self.cursor, COMMITS_READ).await?;
        let connection = &mut *viewer.service.database.read().await?;
        let mut all = series::active(connection, repository.id, &branch).await?;
        all.sort_by_key(|series| series.stage == Stage::BuildOnly);
        let jobs = IndexSet::<_>::from_iter(all.iter().map(|series| series.job.clone()));
        // A check's name is "workflow / job (event)".
        let check_of = |name: &str| {
            jobs.iter().find(|check| *check == name).or_else(|| {
                jobs.iter().find(|check| {
                    check.rsplit_once(" (").is_some_and(|(stem, _)| stem.ends_with(&format!(" / {name}")))
                })
            })
        };
        let job = self.job.map(|name| check_of(&name).cloned().unwrap_or(name)).or_else(|| jobs.first().cloned());
        if job.as_ref().is_some_and(|job| !jobs.contains(job)) {
            return Err(HttpError::bad_parameter(
                "job",
                format!("those of {branch} that have tests are: {}", Vec::from_iter(jobs).join("; ")),
            ));
        }
        all.retain(|series| Some(&series.job) == job.as_ref());

        let runs =
            commits::runs_for(connection, repository.id, &Vec::from_iter(commits.iter().map(|it| it.sha.clone())))
                .await?;
        let own =
            format!("FROM test_steps WHERE series_id IN ({}) AND run_id IN", list(all.iter().map(|series| series.id)));
        let select = format!("SELECT run_id AS n {own} ({})", list(runs.iter().map(|run| run.id)));
        let with_tests = Binds::default().numbers(connection, &select).await?;
        let mut columns = Vec::from_iter(commits.into_iter().filter_map(|commit| {
            let run = runs.iter().rev().find(|run| run.commit == commit.sha && with_tests.contains(&run.id.0))?;
            Some(TestColumn { commit, run: run.id })
        }));
        if columns.len() > COLUMNS {
            next = columns.drain(COLUMNS..).next().map(|column| column.commit.sha);
        }

        let select =
            format!("SELECT series_id, run_id, verdicts {own} ({})", list(columns.iter().map(|column| column.run)));
        let mut sheets = BTreeMap::<(&str, Stage), Vec<(usize, Vec<u8>)>>::new();
        for (series, run, verdicts) in Binds::default().rows::<(i64, RunId, Vec<u8>)>(connection, select).await? {
            let place = all.iter().find(|it| it.id == series).zip(columns.iter().position(|column| column.run == run));
            let Some((series, column)) = place else { continue };
            sheets.entry((&series.suite, series.stage)).or_default().push((column, verdicts));
        }
        let (mut rows, mut total, width) = (Vec::new(), 0, columns.len());
        for ((suite, stage), sheets) in sheets {
            let (mut catalogue, mut cells) = (catalogues::load(connection, repository.id, suite).await?, Vec::new());
            for (column, verdicts) in sheets {
                let results = Verdicts::read(&verdicts)?.rows(&mut catalogue);
                cells.resize(catalogue.len() * width, None);
                for (number, code) in results {
                    cells.get_mut(number * width + column).into_iter().for_each(|cell| worse(cell, code));
                }
            }
            let mut names = Names::with(self.name.as_deref());
            for ((codes, name), matches) in cells.chunks(width).zip(catalogue.names()).zip(names.matches(&catalogue)) {
                let is_there = codes.iter().any(Option::is_some);
                total += usize::from(is_there);
                if is_there
                    && *matches
                    && (self.name.is_some() || codes.iter().any(|code| is_trouble(*code) || *code != codes[0]))
                {
                    rows.push(TestGridRow {
                        name: name.to_owned(),
                        suite: suite.to_owned(),
                        stage,
                        codes: codes.to_vec(),
                    });
                }
            }
        }
        rows.sort_by_cached_key(|row| {
            (row.codes.iter().position(|code| is_trouble(*code)).unwrap_or(width), row.name.clone())
        });
        let matching = rows.len();
        rows.truncate(MAX_ROWS);
        Ok(TestGrid {
            repository: repository.name.clone(),
            branch,
            jobs: jobs.into_iter().collect(),
            job,
            columns,
            rows,
            matching,
            total,
            next,
        })
    }
}

fn is_trouble(code: Option<Code>) -> bool {
    code.is_some_and(|code| code.is_failure() || code == Code::FlakyPass)
}
