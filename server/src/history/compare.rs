//! Two commits compared. Results are compared place by place: the same suite and stage on the same pool.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use lockstep_protocol::{
    CompareQuery, Comparison, EventKind, FeatureDifference, Place, RunId, Sha, Stage, TestDifference,
};
use lockstep_results::{Code, Features, Verdicts};

use super::tests::worse;
use crate::access::Viewer;
use crate::commits::{self, Commits, Standing};
use crate::database::{Binds, Connection, Packed, list, unindexed};
use crate::http::{Answer, HttpResult};
use crate::triage::catalogues::Catalogues;
use crate::{abi, audit};

const MAX_TESTS: usize = 1000;

#[derive(sqlx::FromRow)]
struct Step {
    run_id: RunId,
    job: String,
    suite: String,
    stage: Stage,
    pool: String,
    verdicts: Vec<u8>,
    features: Packed<Option<Features>>,
}

impl Step {
    fn place(&self) -> Place {
        Place { job: self.job.clone(), suite: self.suite.clone(), stage: self.stage, pool: self.pool.clone() }
    }
}

impl Answer for CompareQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Comparison> {
        let repository = viewer.choose(self.repository.as_deref()).await?;
        let git = Commits::of(&viewer.service, &repository).await?;
        let range = git.range(&self.from, &self.to).await?;
        let abi = abi::report(&git, &range).await?;

        let connection = &mut *viewer.service.database.read().await?;
        let all = [std::slice::from_ref(&range.from), &range.commits].concat();
        let runs = commits::runs_for(connection, repository.id, &all).await?;
        let (old, new) =
            (steps_at(connection, &runs, &range.from).await?, steps_at(connection, &runs, &range.to).await?);
        let (mut catalogues, mut tests, mut features) = (Catalogues::default(), Vec::new(), Vec::new());
        for (before, after) in old.iter().filter_map(|(key, before)| Some((before, new.get(key)?))) {
            let (place, mut codes) = (after[0].place(), HashMap::<usize, [Option<Code>; 2]>::new());
            let catalogue = catalogues.get(connection, repository.id, &place.suite).await?;
            for (side, step) in
                [before, after].into_iter().enumerate().flat_map(|(side, it)| it.iter().map(move |step| (side, step)))
            {
                for (number, code) in Verdicts::read(&step.verdicts)?.rows(catalogue) {
                    worse(&mut codes.entry(number).or_default()[side], code);
                }
            }
            tests.extend(codes.into_iter().filter(|(_, [before, after])| before != after).map(
                |(number, [before, after])| TestDifference {
                    name: catalogue.name(number).to_owned(),
                    place: place.clone(),
                    before,
                    after,
                },
            ));
            let (had, has) = (features_of(before), features_of(after));
            features.extend(had.symmetric_difference(&has).map(|feature| FeatureDifference {
                feature: (*feature).to_owned(),
                place: place.clone(),
                appeared: has.contains(feature),
            }));
        }
        tests.sort_by(|a, b| (rank(a), &a.name).cmp(&(rank(b), &b.name)));
        let test_changes = tests.len();
        tests.truncate(MAX_TESTS);

        let pulls = list(runs.iter().filter(|run| run.commit != range.from).filter_map(|run| run.pull));
        let excuses = "action IN ('override', 'waive_job', 'waive_test', 'waive_pool', 'revoke')".to_owned();
        let rest = format!(
            "pull IN ({pulls}) AND {} ORDER BY id",
            unindexed(&[format!("repository_id = {}", repository.id), excuses])
        );
        let places = |of: &Steps, other: &Steps, is_shared| {
            of.iter()
                .filter(|(key, _)| other.contains_key(*key) == is_shared)
                .map(|(_, steps)| steps[0].place())
                .collect()
        };
        Ok(Comparison {
            decisions: audit::entries(connection, &Binds::default(), &rest).await?,
            compared: places(&new, &old, true),
            only_from: places(&old, &new, false),
            only_to: places(&new, &old, false),
            repository: repository.name.clone(),
            from: range.from,
            to: range.to,
            tests,
            test_changes,
            features,
            abi,
        })
    }
}

type Steps = BTreeMap<(String, Stage, String), Vec<Step>>;

/// For each place the steps of the best run that has it: a branch's own before a pull request's, and then the newest.
async fn steps_at(connection: &mut Connection, runs: &[Standing], commit: &Sha) -> Result<Steps> {
    let mut own =
        Vec::from_iter(runs.iter().filter(|run| run.commit == *commit && run.event != EventKind::WorkflowDispatch));
    own.sort_by_key(|run| std::cmp::Reverse((!run.is_merged_pull(), !run.is_cancelled, run.id)));
    let select = format!(
        "SELECT run_id, (SELECT name FROM jobs WHERE jobs.id = job_id) AS job, suite, stage, pool, verdicts, features
         FROM test_steps WHERE run_id IN ({}) AND {} ORDER BY id",
        list(own.iter().map(|run| run.id)),
        unindexed(&["place IS NOT NULL".to_owned()])
    );
    let mut found: Vec<Step> = Binds::default().rows(connection, select).await?;
    found.sort_by_key(|step| own.iter().position(|run| run.id == step.run_id));
    let mut steps = Steps::new();
    for step in found {
        let same = steps.entry((step.suite.clone(), step.stage, step.pool.clone())).or_default();
        if same.first().is_none_or(|first| first.run_id == step.run_id) {
            same.push(step);
        }
    }
    Ok(steps)
}

fn features_of(steps: &[Step]) -> BTreeSet<&str> {
    steps.iter().flat_map(|step| &step.features.0).flat_map(Features::all).collect()
}

/// New failures, then what no longer runs, then what was mended, then the rest.
fn rank(test: &TestDifference) -> u8 {
    let (fails, runs) = (
        |code: Option<Code>| code.is_some_and(Code::is_failure),
        |code: Option<Code>| code.is_some_and(Code::was_executed),
    );
    let classes = [fails(test.after), runs(test.before) && !runs(test.after), fails(test.before), true];
    classes.iter().take_while(|holds| !**holds).count() as u8
}
