//! `lockstep runs` and `lockstep jobs`

use anyhow::Result;
use lockstep_protocol::{Conclusion, JobRow, JobSearch, RunId, RunQuery, RunSearch, RunSummary, Search};

use super::Ask;
use crate::Answer;
use crate::output::{Format, Limit, or_blank, row, seconds, time};
use crate::remote::Connection;

#[derive(clap::Args)]
pub struct Runs {
    /// Show this run's jobs and findings, and exit with 1 if it has ended and is not green
    #[arg(value_name = "RUN", conflicts_with = "Search", allow_negative_numbers = true)]
    number: Option<i64>,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Args)]
pub struct Jobs {
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    limit: Limit,
}

fn result(run: &RunSummary) -> String {
    match run.conclusion {
        None => "running".to_owned(),
        Some(Conclusion::Success) if run.excused => "excused".to_owned(),
        Some(conclusion) => conclusion.to_string(),
    }
}

impl Ask for Runs {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        if let Some(number) = self.number {
            return show(remote, format, RunId(number)).await;
        }
        let page =
            |cursor, limit| RunSearch(Search { repository: remote.repository(), cursor, limit, ..self.search.clone() });
        let runs = remote.gather(self.limit.get(), page).await?;
        let row = |run: &RunSummary| {
            let (started, took) = (time(run.created_at), seconds(Some(run.created_at), run.ended_at));
            row![
                run.id,
                result(run),
                run.event,
                run.branch,
                or_blank(run.pull),
                run.head.short(),
                run.author,
                started,
                took,
                run.title
            ]
        };
        let headings = ["run", "result", "event", "branch", "pr", "commit", "author", "started", "seconds", "title"];
        format.print(&runs, &headings, runs.iter().map(row))
    }
}

async fn show(remote: &Connection, format: Format, id: RunId) -> Result<Answer> {
    let run = remote.ask(&RunQuery { id }).await?;
    let summary = &run.summary;
    format.say(&format!("Run {id} of {}, at {}: {}", summary.repository, summary.head.short(), summary.title))?;
    [&run.headline].into_iter().chain(&run.advice).chain(&run.problems).try_for_each(|line| format.say(line))?;
    let jobs = run.jobs.iter().map(|job| {
        let state = job.conclusion.map_or(job.state.to_string(), |it| it.to_string());
        let (kind, state) = match (job.is_aside, state.as_str()) {
            (true, "success") => ("trial", "done"),
            (true, state) => ("trial", state),
            (false, state) => ("job", state),
        };
        row![kind, job.number, state, job.name, or_blank(job.message.as_ref())]
    });
    let findings = run.findings.iter().map(|detail| {
        let it = &detail.finding;
        let state = if detail.excused_by.is_some() {
            "excused"
        } else if it.blocking {
            "blocking"
        } else {
            "note"
        };
        row![it.kind, it.fingerprint, state, it.subject, it.message]
    });
    if !(format.is_for_people() && run.jobs.is_empty() && run.findings.is_empty()) {
        format.print(&run, &["kind", "id", "state", "name", "message"], jobs.chain(findings))?;
    }
    Ok(summary.conclusion.is_none_or(|conclusion| conclusion == Conclusion::Success).into())
}

impl Ask for Jobs {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let page =
            |cursor, limit| JobSearch(Search { repository: remote.repository(), cursor, limit, ..self.search.clone() });
        let jobs = remote.gather(self.limit.get(), page).await?;
        let row = |job: &JobRow| {
            let (run, result) = (&job.run, job.conclusion.map_or(job.state.to_string(), |it| it.to_string()));
            let (pool, worker, started) =
                (or_blank(job.pool.as_ref()), or_blank(job.worker.as_ref()), or_blank(job.started_at.map(time)));
            let (queued, took) = (seconds(job.queued_at, job.started_at), seconds(job.started_at, job.ended_at));
            row![
                job.number,
                result,
                run.id,
                or_blank(run.pull),
                run.head.short(),
                pool,
                worker,
                started,
                queued,
                took,
                job.name
            ]
        };
        let headings =
            ["job", "result", "run", "pr", "commit", "pool", "worker", "started", "queued", "seconds", "name"];
        format.print(&jobs, &headings, jobs.iter().map(row))
    }
}
