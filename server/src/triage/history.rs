//! What earlier runs say of a test step's configuration, and what the step adds to that. An outsider's run adds
//! nothing, and is nobody's witness.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use lockstep_protocol::{Finding, RunId, Sha, TestStepId};
use lockstep_results::{Code, TestResult};
use sqlx::AssertSqlSafe;

use super::{Case, Signed, Step, load_step};
use crate::Service;
use crate::database::{Connection, Flag, Millis, ROWS_AT_ONCE, Write, placeholders, plain, rows};
use crate::findings::lineage::{self, Lineage, runs_for_commit};
use crate::runs::{self, LockedRun};

/// For all of a step's failures together, and for each. When thousands fail, their past matters little.
const SIGHTINGS_READ: usize = 5_000;
const SIGHTINGS_READ_AT_LEAST: usize = 2;

pub struct History {
    pub baseline: Option<Baseline>,
    /// Where the step's worker or machine is not its baseline's: the newest other change's step that had the same.
    pub witness: Option<Step<'static>>,
    /// Earlier steps on the very same commit and machine.
    pub twins: Vec<Step<'static>>,
    /// For each test that failed, its earlier failures in the same way, newest first.
    sightings: HashMap<String, Vec<Sighting>>,
    pub has_other_workers: bool,
}

/// The same configuration at the nearest ancestor that has it. There are several steps if it was sharded.
pub struct Baseline {
    pub commit: Sha,
    pub run: runs::Run,
    pub steps: Vec<Step<'static>>,
    /// What trunk has taken since.
    pub taken: Vec<Finding>,
}

#[derive(sqlx::FromRow)]
pub struct Sighting {
    test: String,
    signature: String,
    pub run_id: RunId,
    pub pull: Option<i64>,
    pub author: String,
    pub worker: String,
    /// It passed as well, on the same commit and machine.
    #[sqlx(try_from = "Flag")]
    pub flaky: bool,
}

/// The ids of other trusted runs' steps in a configuration: repository `$1`, run `$2`, place `$3` and selectors `$4`.
macro_rules! peers_where {
    ($condition:literal) => {
        concat!(
            "SELECT test_steps.id FROM test_steps JOIN runs ON runs.id = run_id
             WHERE repository_id = $1 AND run_id <> $2 AND place = $3 AND selectors = $4 AND trusted = 1 AND ",
            $condition
        )
    };
}

impl History {
    pub async fn load(
        service: &Service,
        lineage: &Lineage<'_>,
        case: &Case<'_>,
        failures: &[Signed<'_>],
    ) -> Result<Self> {
        let (run, step) = (case.run, case.step);
        let ancestors = lineage.ancestors().await?;
        let connection = &mut *service.database.read().await?;
        let baseline = baseline(connection, case, ancestors).await?;
        let peers = |select: &'static str| {
            sqlx::query_scalar::<_, TestStepId>(select)
                .bind(run.repository_id)
                .bind(run.id)
                .bind(step.place())
                .bind(step.selectors())
        };
        let (machine, worker) = (step.machine(), &step.record.worker);

        let mut witness = None;
        if let Some(old) = baseline
            .iter()
            .flat_map(|baseline| &baseline.steps)
            .find(|old| old.machine() != machine || old.record.worker != *worker)
        {
            let select = peers(peers_where!(
                "machine = $5 AND ($6 = '' OR worker = $6) AND COALESCE(pull, 0) <> $7 ORDER BY test_steps.id DESC LIMIT 1"
            ));
            let worker = if old.machine() == machine { worker.as_str() } else { "" };
            let found = select
                .bind(&machine)
                .bind(worker)
                .bind(run.about.pull.unwrap_or(-1))
                .fetch_optional(&mut *connection)
                .await?;
            if let Some(id) = found {
                witness = Some(load_step(connection, id).await?);
            }
        }
        let select = peers(peers_where!(
            "head_sha = $5 AND commit_sha = $6 AND machine = $7 ORDER BY test_steps.id DESC LIMIT 4"
        ));
        let mut twins = Vec::new();
        for id in select
            .bind(&run.about.head_sha)
            .bind(&run.about.commit_sha)
            .bind(&machine)
            .fetch_all(&mut *connection)
            .await?
        {
            twins.push(load_step(connection, id).await?);
        }

        let sightings = sightings(connection, case, failures).await?;
        let has_other_workers = !sightings.is_empty()
            && peers(peers_where!("worker <> $5 LIMIT 1"))
                .bind(worker)
                .fetch_optional(&mut *connection)
                .await?
                .is_some();
        Ok(Self { baseline, witness, twins, sightings, has_other_workers })
    }

    pub fn sightings_of(&self, test: &TestResult) -> &[Sighting] {
        self.sightings.get(&key(&test.name)).map_or(&[], Vec::as_slice)
    }

    pub fn baseline_steps(&self) -> &[Step<'static>] {
        self.baseline.as_ref().map_or(&[], |baseline| &baseline.steps)
    }

    /// A run that passed the test on the very same commit and machine.
    pub fn twin_that_passed(&self, test: &str) -> Option<RunId> {
        self.twins.iter().find(|twin| twin.results(test).iter().any(has_passed)).map(|twin| twin.run)
    }
}

pub fn has_passed(test: &TestResult) -> bool {
    test.code.was_executed() && !test.code.is_failure()
}

async fn baseline(connection: &mut Connection, case: &Case<'_>, ancestors: &[Sha]) -> Result<Option<Baseline>> {
    let (run, step) = (case.run, case.step);
    // A step with no feature notes can't name its devices, and must not thereby lose the baseline that had notes.
    let selectors = if step.features.is_some() { step.selectors() } else { String::new() };
    for (distance, commit) in ancestors.iter().enumerate() {
        let select = sqlx::query_as(concat!(
            "SELECT run_id, test_steps.id FROM test_steps JOIN runs ON runs.id = run_id
             WHERE place = $3 AND ($4 = '' OR selectors = $4) AND run_id IN ",
            runs_for_commit!(),
            "ORDER BY pull IS NULL DESC, run_id DESC, selectors = $5 DESC"
        ));
        let select =
            select.bind(run.repository_id).bind(commit).bind(step.place()).bind(&selectors).bind(step.selectors());
        let found: Vec<(RunId, TestStepId)> = select.fetch_all(&mut *connection).await?;
        let Some(&(best, _)) = found.first() else { continue };
        let mut steps: Vec<Step> = Vec::new();
        for (_, id) in found.iter().filter(|(run, _)| *run == best) {
            steps.push(load_step(connection, *id).await?);
        }
        let first = steps[0].selectors();
        steps.retain(|step| step.selectors() == first);

        let old = runs::get(connection, best).await?;
        let mut since = lineage::since(ancestors, distance, old.about.base_sha.as_ref()).to_vec();
        // What the PR that a push merged was allowed to do is no surprise in that push.
        since.extend((run.about.event.is_of_branch()).then(|| run.about.head_sha.clone()));
        let taken = lineage::taken_in(connection, run, &since).await?;
        return Ok(Some(Baseline { commit: commit.clone(), run: old, steps, taken }));
    }
    Ok(None)
}

/// PostgreSQL can't index a long text.
pub fn key(test: &str) -> String {
    plain(&test[..test.floor_char_boundary(1000)])
}

fn configuration(step: &Step) -> String {
    step.place() + &step.selectors()
}

/// lit keeps no output of a test that it retried by itself, so such a flake has no signature and matches any.
async fn sightings(
    connection: &mut Connection,
    case: &Case<'_>,
    failures: &[Signed<'_>],
) -> Result<HashMap<String, Vec<Sighting>>> {
    // In the order of the index, so that a batch's rows are on few pages.
    let mut signatures = BTreeMap::<String, Vec<&String>>::new();
    failures.iter().for_each(|(test, signature)| signatures.entry(key(&test.name)).or_default().push(signature));
    let mut found = HashMap::<String, Vec<Sighting>>::new();
    for batch in Vec::from_iter(signatures.keys()).chunks(ROWS_AT_ONCE) {
        let sql = format!(
            "SELECT test, signature, test_steps.run_id, pull, author, worker, flaky
             FROM failures JOIN test_steps ON test_steps.id = step_id JOIN runs ON runs.id = test_steps.run_id
             WHERE failures.id IN (SELECT id FROM failures WHERE repository_id = $1 AND configuration = $2
                                   AND test IN ({}) ORDER BY id DESC LIMIT $3)
             ORDER BY failures.id DESC",
            placeholders(4, batch.len())
        );
        let limit = i64::try_from((SIGHTINGS_READ / signatures.len()).max(SIGHTINGS_READ_AT_LEAST) * batch.len())?;
        let select = sqlx::query_as(AssertSqlSafe(sql)).bind(case.run.repository_id).bind(configuration(case.step));
        let select = batch.iter().fold(select.bind(limit), |select, test| select.bind(test.as_str()));
        let rows: Vec<Sighting> = select.fetch_all(&mut *connection).await?;
        for seen in rows {
            if seen.signature.is_empty() || signatures.get(&seen.test).is_some_and(|own| own.contains(&&seen.signature))
            {
                found.entry(seen.test.clone()).or_default().push(seen);
            }
        }
    }
    Ok(found)
}

/// A step's rows in the history: each a test, the signature of a failure of it, and whether that was a flake.
#[derive(Default)]
pub struct Lessons(BTreeSet<(String, String, bool)>);

impl Lessons {
    pub fn of(case: &Case, failures: &[Signed], history: Option<&History>) -> Self {
        let passed_here = |test: &TestResult| case.step.results(&test.name).iter().any(has_passed);
        let passed_before =
            |test: &TestResult| history.is_some_and(|history| history.twin_that_passed(&test.name).is_some());
        let is_flake = |test: &TestResult| (case.job.is_aside() && passed_here(test)) || passed_before(test);
        let own = failures.iter().map(|(test, signature)| (test.name.clone(), signature.clone(), is_flake(test)));
        let twins = history.iter().flat_map(|history| &history.twins).flat_map(|twin| twin.tests.iter());
        let earlier =
            case.report.retried.iter().chain(twins).filter(|test| test.code.is_failure() && passed_here(test));
        let mut rows: BTreeSet<_> =
            own.chain(earlier.map(|test| (test.name.clone(), test.signature(), true))).collect();
        let named: BTreeSet<_> = rows.iter().map(|(name, ..)| name.clone()).collect();
        let by_lit = case.step.tests.iter().filter(|test| test.code == Code::FlakyPass && !named.contains(&test.name));
        rows.extend(by_lit.map(|test| (test.name.clone(), String::new(), true)));
        Self(rows)
    }

    pub(super) async fn store(self, write: &mut Write, run: &LockedRun, id: TestStepId, step: &Step<'_>) -> Result<()> {
        let lessons = Vec::from_iter(self.0.into_iter().filter(|_| run.about.trusted));
        for batch in lessons.chunks(ROWS_AT_ONCE) {
            let sql = format!(
                "INSERT INTO failures (repository_id, configuration, step_id, run_id, created_at, test, signature, flaky)
                 VALUES {}",
                rows(batch.len(), 5, 3)
            );
            let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(run.repository_id).bind(configuration(step));
            insert =
                insert.bind(id).bind(run.id).bind(if run.id.is_imported() { run.created_at } else { Millis::now() });
            for (test, signature, flaky) in batch {
                insert = insert.bind(key(test)).bind(signature).bind(Flag::from(*flaky));
            }
            insert.execute(&mut **write).await?;
        }
        Ok(())
    }
}
