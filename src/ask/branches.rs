//! `lockstep commits`, `lockstep green` and `lockstep compare`

use std::io::Write;

use anyhow::Result;
use lockstep_protocol::{CommitRow, CommitsQuery, CompareQuery, GreenQuery, JobConclusion};

use super::Ask;
use crate::Answer;
use crate::output::{Format, Limit, or_blank, printable, row, time};
use crate::remote::Connection;

/// Of a hundred commits each.
const MAX_PAGES: usize = 20;

#[derive(clap::Args)]
pub struct Branch {
    /// [default: the repository's default branch]
    #[arg(long)]
    pub branch: Option<String>,
}

#[derive(clap::Args)]
pub struct Commits {
    #[command(flatten)]
    branch: Branch,
    #[command(flatten)]
    limit: Limit,
}

impl Ask for Commits {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let (branch, limit) = (self.branch.branch, Some(self.limit.get() as u32));
        let grid = remote.ask(&CommitsQuery { repository: remote.repository(), branch, cursor: None, limit }).await?;
        let row = |CommitRow { commit, cells, .. }: &CommitRow| {
            let own = grid.columns.iter().zip(cells).filter(|(column, _)| column.event.is_of_branch());
            let jobs =
                Vec::from_iter(own.filter_map(|(column, cell)| Some((&*column.name, cell.as_ref()?.conclusion))));
            let having = |is_so: fn(Option<JobConclusion>) -> bool| {
                Vec::from_iter(jobs.iter().filter(|it| is_so(it.1)).map(|it| it.0))
            };
            let (passed, running) =
                (having(|it| it == Some(JobConclusion::Success)).len(), having(|it| it.is_none()).len());
            let others =
                having(|it| it.is_some_and(|it| !matches!(it, JobConclusion::Success | JobConclusion::Skipped)));
            row![
                commit.sha.short(),
                or_blank(commit.pull),
                time(commit.time),
                passed,
                running,
                others.join("; "),
                commit.title
            ]
        };
        format.print(
            &grid,
            &["commit", "pr", "time", "passed", "running", "did not pass", "title"],
            grid.rows.iter().map(row),
        )
    }
}

#[derive(clap::Args)]
pub struct Green {
    /// The pools that count, with commas between [default: all]
    #[arg(long)]
    pools: Option<String>,
    #[command(flatten)]
    branch: Branch,
}

impl Ask for Green {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let mut asked =
            GreenQuery { repository: remote.repository(), branch: self.branch.branch, pools: self.pools, cursor: None };
        let mut green = remote.ask(&asked).await?;
        for _ in 1..MAX_PAGES {
            asked.cursor = green.next.clone();
            if asked.cursor.is_some() {
                let older = remote.ask(&asked).await?;
                green =
                    lockstep_protocol::Green { passed_over: [green.passed_over, older.passed_over].concat(), ..older };
            }
        }
        match (&green.commit, format.is_for_people()) {
            (Some(commit), true) => writeln!(std::io::stdout(), "{}", commit.sha)?,
            (None, true) => {
                let newest = green.passed_over.first().map(|(_, why)| printable(&format!(" Of the newest, {why}.")));
                eprintln!(
                    "None of the last {} commits of {} is green.{}",
                    green.passed_over.len(),
                    green.branch,
                    or_blank(newest)
                );
            }
            (commit, false) => {
                _ = format.print(
                    &green,
                    &["commit", "time", "title"],
                    commit.iter().map(|it| row![it.sha, time(it.time), it.title]),
                )?
            }
        }
        Ok(green.commit.is_some().into())
    }
}

#[derive(clap::Args)]
pub struct Compare {
    /// A tag, branch or commit
    from: String,
    /// A later one
    to: String,
}

impl Ask for Compare {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let it = remote.ask(&CompareQuery { repository: remote.repository(), from: self.from, to: self.to }).await?;
        let (from, to, commits, places) = (it.from.short(), it.to.short(), it.abi.commits, it.compared.len());
        format.say(&format!(
            "{from}..{to}: commits {commits}, places compared {places}, changed results {}",
            it.test_changes
        ))?;
        let place = |it: &lockstep_protocol::Place| format!("{} {} on {}", it.suite, it.stage, it.pool);
        let code = |code: Option<_>| if code.is_some() { or_blank(code) } else { "absent".to_owned() };
        let mut rows =
            Vec::from_iter(it.tests.iter().map(|it| {
                row!["test", it.name, place(&it.place), format!("{} to {}", code(it.before), code(it.after))]
            }));
        rows.extend(it.features.iter().map(|it| {
            row!["feature", it.feature, place(&it.place), if it.appeared { "appeared" } else { "vanished" }]
        }));
        rows.extend(it.abi.changes.iter().map(|it| {
            row!["abi", it.change.subject, it.commit.short(), format!("{}: {}", it.change.verdict, it.change.message)]
        }));
        rows.extend(
            it.abi.unchecked.iter().map(|commit| row!["abi", "", commit.short(), "no run has checked its headers"]),
        );
        rows.extend(it.decisions.iter().map(|it| {
            row!["decision", it.actor, format!("PR {}", or_blank(it.pull)), format!("{}: {}", it.summary, it.reason)]
        }));
        for (places, commit) in [(&it.only_from, from), (&it.only_to, to)] {
            rows.extend(places.iter().map(|it| row!["place", it.job, place(it), format!("tested only at {commit}")]));
        }
        format.print(&it, &["kind", "subject", "where", "change"], rows)
    }
}
