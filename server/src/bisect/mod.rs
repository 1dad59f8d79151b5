//! Runs one test over the stored toolchains between two commits. Every probe is the same job of the same run, with
//! another commit's toolchain and artifacts in place of that run's own, so nothing is built.

mod search;
mod start;

use anyhow::Result;
use lockstep_protocol::{
    Bisect, Bisection, BisectionId, BisectionQuery, BisectionState, Input, JobConclusion, Outcome, RunId, Sha,
};
use serde::{Deserialize, Serialize};

use crate::access::Viewer;
use crate::commits::Commits;
use crate::database::{Connection, Packed, Write};
use crate::gate::count;
use crate::http::{Answer, HttpError, HttpResult, Routes};
use crate::queue::{self, Job, Model, Trial};
use crate::repositories::Repository;
use crate::runs::LockedRun;
use crate::{Config, Service, trees, triage};
use search::Next;

const SUSPECTS_SHOWN: usize = 200;

pub fn routes() -> Routes {
    Routes::new().answer::<Bisect>().answer::<BisectionQuery>()
}

#[derive(Serialize, Deserialize)]
struct Plan {
    model: Model,
    times: u32,
    /// Oldest first.
    candidates: Vec<Candidate>,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    commit: Sha,
    run: RunId,
    /// How many commits it comes after the range's good one.
    distance: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    bisection: BisectionId,
    place: usize,
    /// Whose toolchain it gets.
    lender: RunId,
}

/// Call it whenever the run moves on: a probe may have ended.
pub async fn advance(write: &mut Write, config: &Config, run: &LockedRun, jobs: &[Job]) -> Result<()> {
    let ids =
        std::collections::BTreeSet::from_iter(jobs.iter().filter_map(|job| Some(job.terms.probe.as_ref()?.bisection)));
    for id in ids {
        let Some((_, plan)) = load(write, id).await? else { continue };
        if let Some(Next::Try(place)) = next(&plan, &probes(write, id, &plan, jobs).await?) {
            start_probe(write, config, run, id, &plan, place).await?;
        }
    }
    Ok(())
}

async fn load(connection: &mut Connection, id: BisectionId) -> Result<Option<(RunId, Plan)>> {
    let select = sqlx::query_as("SELECT run_id, plan FROM bisections WHERE id = $1").bind(id);
    Ok(select.fetch_optional(connection).await?.map(|(run, Packed(plan))| (run, plan)))
}

type Tried<'a> = (&'a Job, usize, Option<Outcome>);

async fn probes<'a>(
    connection: &mut Connection,
    id: BisectionId,
    plan: &Plan,
    jobs: &'a [Job],
) -> Result<Vec<Tried<'a>>> {
    let (mut tried, steps) =
        (Vec::new(), triage::test_steps_of(connection, jobs.first().map_or(RunId(0), |it| it.run_id)).await?);
    for job in jobs {
        let Some(probe) = job.terms.probe.as_ref().filter(|probe| probe.bisection == id) else { continue };
        let mut results = Vec::new();
        for step in steps.iter().filter(|step| step.job == job.id) {
            results.extend(triage::results_of(connection, step.id).await?);
        }
        // A test whose binary that commit's run never built says nothing of its toolchain.
        results.retain(|result| result.name == plan.model.test && result.code.was_executed() && !result.lacks_binary());
        let outcome = match results.iter().any(|result| result.code.is_failure()) {
            true => Outcome::Bad,
            false if results.is_empty() => Outcome::Untestable,
            false => Outcome::Good,
        };
        tried.push((job, probe.place, job.conclusion.map(|_| outcome)));
    }
    Ok(tried)
}

/// There is none while a probe runs, or once one has been cancelled.
fn next(plan: &Plan, tried: &[Tried]) -> Option<Next> {
    let ended = |(job, place, outcome): &Tried| Some((*place, outcome.filter(|_| !is_cancelled(job))?));
    Some(search::next(plan.candidates.len(), &tried.iter().map(ended).collect::<Option<Vec<_>>>()?))
}

fn is_cancelled(job: &Job) -> bool {
    matches!(job.conclusion, Some(JobConclusion::Cancelled | JobConclusion::Waived))
}

async fn start_probe(
    write: &mut Write,
    config: &Config,
    run: &LockedRun,
    id: BisectionId,
    plan: &Plan,
    place: usize,
) -> Result<()> {
    let Candidate { commit, run: lender, .. } = &plan.candidates[place];
    // On loan they outlast their period. No `from:` can have this name, with its space.
    let lend = sqlx::query(
        "INSERT INTO loans (run_id, asked_for, publication_id) SELECT $1, ' bisection', id FROM publications
         WHERE run_id = $2 AND expired_at IS NULL ON CONFLICT DO NOTHING",
    );
    lend.bind(run.id).bind(*lender).execute(&mut **write).await?;
    let (model, probe) = (&plan.model, Some(Probe { bisection: id, place, lender: *lender }));
    let name = format!("Bisection {id}: {} with the toolchain of {}", model.test, commit.short());
    queue::start_trial(write, config, run, Trial { model, name, times: plan.times, pool: &model.pool, probe })
        .await
        .map(drop)
}

/// Gives a probe what its lender published under the same names. Of namesakes it takes the same job's.
pub async fn substitute(connection: &mut Connection, probe: &Probe, inputs: &mut [Input]) -> Result<()> {
    let (jobs, published) =
        (queue::jobs_of(connection, probe.lender).await?, trees::publications_of(connection, probe.lender).await?);
    for input in inputs.iter_mut().filter(|input| input.from.is_none()) {
        let own = &input.publication;
        let is_alike = |it: &lockstep_protocol::Publication| {
            it.name == own.name && std::mem::discriminant(&it.content) == std::mem::discriminant(&own.content)
        };
        let offers = published.iter().filter(|(_, it)| is_alike(&it.publication));
        let is_same_job = |publisher| jobs.iter().any(|job| job.id == publisher && job.name == input.job);
        if let Some((_, theirs)) = offers.max_by_key(|(publisher, _)| is_same_job(*publisher)) {
            input.publication = theirs.publication.clone();
        }
    }
    Ok(())
}

impl Answer for BisectionQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Bisection> {
        let absent = || HttpError::not_found("there is no such bisection, or you may not see it");
        let (run, plan) = load(&mut *viewer.service.database.read().await?, self.id).await?.ok_or_else(absent)?;
        let (_, repository) = viewer.run(Some(run)).await.map_err(|_| absent())?;
        Ok(describe(&viewer.service, &repository, self.id, run, &plan).await?)
    }
}

async fn describe(
    service: &Service,
    repository: &Repository,
    id: BisectionId,
    run: RunId,
    plan: &Plan,
) -> Result<Bisection> {
    let jobs = queue::jobs_of(&mut *service.database.read().await?, run).await?;
    let tried = probes(&mut *service.database.read().await?, id, plan, &jobs).await?;
    let commit = |place: usize| plan.candidates[place].commit.clone();
    let (mut last_good, mut first_bad, mut suspects) = (None, None, Vec::new());
    let (state, message) = match next(plan, &tried) {
        None if tried.iter().any(|(job, ..)| is_cancelled(job)) => {
            (BisectionState::Inconclusive, "A probe was cancelled.".to_owned())
        }
        None | Some(Next::Try(_)) => (
            BisectionState::Running,
            format!("It is at probe {}, of about {}.", tried.len(), 3 + (plan.candidates.len() - 1).ilog2()),
        ),
        Some(Next::Contradicted(place, outcome)) => {
            let cause = match outcome {
                Outcome::Good => {
                    "passes there. It may be flaky, so try more `times`; or the cause is not in the toolchain"
                }
                Outcome::Bad => "fails there too. The cause is older, or is in the test itself or its machine",
                Outcome::Untestable => "did not run there. The probe's log says why",
            };
            let end = if place == 0 { "oldest" } else { "newest" };
            (
                BisectionState::Inconclusive,
                format!("The {end} toolchain is that of {}, and the test {cause}.", commit(place).short()),
            )
        }
        Some(Next::Found { good, bad }) => {
            let number = plan.candidates[bad].distance - plan.candidates[good].distance;
            suspects = Commits::of(service, repository).await?.log(&commit(bad), number.min(SUSPECTS_SHOWN)).await?;
            (last_good, first_bad) = (Some(commit(good)), Some(commit(bad)));
            let (good, bad) = (commit(good), commit(bad));
            let culprit = match number {
                1 => format!("the first bad one is {}", bad.short()),
                _ => format!(
                    "the first bad one is {} or among the {} before it, which could not be tested",
                    bad.short(),
                    count(number - 1, "commit")
                ),
            };
            (BisectionState::Found, format!("The last good commit is {}, and {culprit}.", good.short()))
        }
    };
    let probe =
        |&(job, place, outcome): &Tried| lockstep_protocol::Probe { commit: commit(place), job: job.id, outcome };
    Ok(Bisection {
        id,
        repository: repository.name.clone(),
        test: plan.model.test.clone(),
        pool: plan.model.pool.clone(),
        run,
        state,
        message,
        toolchains: plan.candidates.len(),
        probes: tried.iter().map(probe).collect(),
        last_good,
        first_bad,
        suspects,
    })
}
