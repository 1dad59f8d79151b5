//! Shows a run on standard error as it goes.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use lockstep_protocol::{AttemptId, Client, JobConclusion, JobDetail, JobId, JobState, RunDetail, RunId};
use lockstep_server::Server;

#[derive(Clone, Copy, PartialEq)]
pub enum Show {
    Nothing,
    Jobs,
    JobsAndLogs,
}

#[derive(Default)]
struct LogCursor {
    offset: u64,
    unfinished_line: Vec<u8>,
}

/// Returns the run when all of its jobs have ended.
pub async fn follow(server: &Server, client: &Client, id: RunId, show: Show) -> Result<RunDetail> {
    let mut changes = server.changes();
    let mut states = HashMap::<JobId, JobState>::new();
    let mut cursors = HashMap::<AttemptId, LogCursor>::new();
    loop {
        let run = client.run(id).await?;
        for job in &run.jobs {
            for attempt in job.attempts.iter().filter(|_| show == Show::JobsAndLogs) {
                let cursor = cursors.entry(attempt.id).or_default();
                if cursor.offset < attempt.log_bytes.unsigned_abs() {
                    cursor.print(&job.name, &client.log(attempt.id, cursor.offset).await?)?;
                }
                if job.state == JobState::Ended && !cursor.unfinished_line.is_empty() {
                    cursor.print(&job.name, b"\n")?;
                }
            }
            if states.insert(job.number, job.state) != Some(job.state)
                && show != Show::Nothing
                && let Some(news) = news(job, show)
            {
                writeln!(std::io::stderr(), "[{}] {news}", job.name)?;
            }
        }
        if run.summary.conclusion.is_some() && run.jobs.iter().all(|job| job.state == JobState::Ended) {
            return Ok(run);
        }
        changes.changed().await?;
    }
}

fn news(job: &JobDetail, show: Show) -> Option<String> {
    let last = job.attempts.last();
    match (job.conclusion, last.and_then(|attempt| Some(attempt.ended_at?.duration_since(attempt.started_at)))) {
        (Some(JobConclusion::Success), Some(took)) => Some(format!("success after {:.1} s", took.as_secs_f64())),
        (Some(conclusion), _) => Some(format!("{conclusion} {}", job.message.as_deref().unwrap_or_default())),
        (None, _) if job.state == JobState::Running && show == Show::Jobs => {
            Some(format!("running on {}", last?.worker))
        }
        (None, _) => None,
    }
}

impl LogCursor {
    /// Whole lines only, so that those of two jobs don't run into each other.
    fn print(&mut self, job: &str, text: &[u8]) -> std::io::Result<()> {
        self.offset += text.len() as u64;
        let mut out = std::io::BufWriter::new(std::io::stderr().lock());
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished_line.extend(line);
            if line.ends_with(b"\n") {
                write!(out, "[{job}] ")?;
                out.write_all(&self.unfinished_line)?;
                self.unfinished_line.clear();
            }
        }
        out.flush()
    }
}
