//! Comments that nobody is waiting for in a check: a repeated test's failure rate, and a branch that has turned red.

use anyhow::{Context, Result};
use lockstep_protocol::{Blame, JobId, RunId, Task};

use super::markdown::{Document, block, code, text};
use super::reply::Reply;
use crate::gate::count;
use crate::{Service, queue, runs, triage};

pub async fn of_repeat(service: &Service, job: JobId) -> Result<Reply> {
    let connection = &mut *service.database.read().await?;
    let job = queue::get_job(connection, job).await?;
    let run = runs::get(connection, job.run_id).await?;
    let Some(Task::Repeat { test, times, .. }) = &job.terms.task else {
        anyhow::bail!("job {} repeats nothing", job.id)
    };
    let mut results = Vec::new();
    for step in triage::test_steps_of(connection, run.id).await?.iter().filter(|step| step.job == job.id) {
        results.extend(triage::results_of(connection, step.id).await?);
    }
    results.retain(|result| result.name == *test && result.code.was_executed());

    let (test, pool, head) = (code(test), code(&job.pools.join(", ")), run.about.head_sha.short());
    let failures: Vec<_> = results.iter().filter(|result| result.code.is_failure()).collect();
    let mut document = Document::new(&service.public_url);
    document.paragraph(&match results.len() {
        0 => format!(
            "{test} did not run on {pool}. {}",
            text(job.message.as_deref().unwrap_or("It is unsupported there."))
        ),
        ran => {
            let (failed, rate) = (failures.len(), 100 * failures.len() / ran);
            let short = if ran < *times as usize { format!(" It was asked for {times} times.") } else { String::new() };
            format!(
                "{test} **failed {failed} of {ran} times ({rate}%)** on {pool}, with the toolchain of `{head}`.{short}"
            )
        }
    });
    document.section("Its first failure", failures.first().map(|failure| block(&failure.output)));
    let body = document.finish("The job and its log", &format!("{}#job-{}", service.run_url(run.id), job.id));
    Ok(Reply::new(
        run.about.pull.context("a repeat has no PR")?,
        body,
        &format!("repeat {}", job.id),
        run.created_at.into(),
    ))
}

pub async fn of_blame(service: &Service, run: RunId, pull: i64) -> Result<Reply> {
    let connection = &mut *service.database.read().await?;
    let blames = triage::blames_of(connection, run).await?;
    let run = runs::get(connection, run).await?;
    let own: Vec<_> =
        blames.iter().filter(|blame| blame.pulls.contains(&pull) && blame.first_bad == run.about.head_sha).collect();
    let role =
        if own.iter().any(|blame| blame.suspects == 1) { "is the first bad commit" } else { "is among the suspects" };
    let mut document = Document::new(&service.public_url);
    document
        .paragraph(&format!("**{} has turned red**, and this pull request's merge {role}.", code(&run.about.branch)));
    document.section("What fails", own.into_iter().map(|blame| text(&describe_blame(blame))));
    let body = document.finish("The run", &service.run_url(run.id));
    Ok(Reply::new(pull, body, &format!("blame {}", run.id), run.created_at.into()))
}

/// As plain text.
pub fn describe_blame(blame: &Blame) -> String {
    let (good, bad, job) = (blame.last_good.short(), blame.first_bad.short(), &blame.job);
    let what = match blame.test_count {
        0 => format!("The job {job}"),
        number => format!("{} in {job} ({})", count(number, "test"), blame.tests.join(", ")),
    };
    let since = match blame.suspects {
        1 => format!("the first bad commit is {bad}"),
        number => format!("the first bad commit is one of the {number} in {good}..{bad}"),
    };
    let pulls: Vec<_> = blame.pulls.iter().map(|pull| format!("PR {pull}")).collect();
    format!(
        "{what}: {since}{}.",
        if pulls.is_empty() { String::new() } else { format!(", from {}", pulls.join(" or ")) }
    )
}
