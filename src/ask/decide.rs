//! A gatekeeper's commands: `inbox`, `approve`, `override`, `waive`, `revoke`, `retry` and `cancel`.
//! Each decision names a run and not a pull request, so that it can't cover a push that nobody has looked at.

use anyhow::Result;
use lockstep_protocol::{Act, Decide, InboxQuery, RunId, Wait};

use super::Ask;
use super::audit::recorded;
use crate::Answer;
use crate::output::{Format, Limit, or_blank, row, time};
use crate::remote::Connection;

#[derive(clap::Args)]
pub struct Inbox {
    /// approval, decision or unrelated
    #[arg(long)]
    kind: Option<Wait>,
    /// Also what you can't decide yourself
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    limit: Limit,
}

impl Ask for Inbox {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let page = |cursor, _| InboxQuery { repository: remote.repository(), kind: self.kind, all: self.all, cursor };
        let items = remote.gather(self.limit.get(), page).await?;
        let rows = items.iter().map(|it| {
            row![
                it.run.id,
                it.waits_for,
                time(it.since),
                or_blank(it.run.pull),
                it.run.head.short(),
                it.run.author,
                it.headline,
                it.run.title
            ]
        });
        format.print(&items, &["run", "waits for", "since", "pr", "commit", "author", "gate", "title"], rows)
    }
}

#[derive(clap::Args)]
pub struct Subject {
    /// The run that you have looked at. It is refused if its pull request has a newer one
    run: i64,
    /// It goes on record. An override and a waiver need one
    #[arg(long, short = 'm', default_value = "", hide_default_value = true)]
    reason: String,
}

impl Subject {
    fn to(self, action: Act) -> Decide {
        Decide {
            run: RunId(self.run),
            action,
            reason: self.reason,
            subject: None,
            until: None,
            findings: None,
            seen_at: None,
        }
    }
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    on: Subject,
}

#[derive(clap::Args)]
pub struct Override {
    #[command(flatten)]
    on: Subject,
    /// Only this finding, by the id that `lockstep runs RUN` shows; repeatable [default: all that block]
    #[arg(long, value_name = "ID")]
    finding: Vec<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Waive {
    #[command(flatten)]
    on: Subject,
    /// A job's number. It is waived for this commit
    #[arg(long, group = "what", conflicts_with = "until")]
    job: Option<String>,
    /// A test, for all pull requests of the branch
    #[arg(long, group = "what", requires = "until")]
    test: Option<String>,
    /// A pool, for all pull requests of the branch
    #[arg(long, group = "what", requires = "until")]
    pool: Option<String>,
    /// Its last day, or a length such as 7d
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

#[derive(clap::Args)]
pub struct Revoke {
    #[command(flatten)]
    on: Subject,
    /// Its number [default: all that stand for this pull request alone]
    #[arg(long, value_name = "NUMBER")]
    decision: Option<String>,
}

#[derive(clap::Args)]
pub struct Retry {
    #[command(flatten)]
    on: Subject,
    /// All of its jobs, and not only those that failed
    #[arg(long, conflicts_with = "refresh")]
    all: bool,
    /// Start a new run of the pull request, on today's base
    #[arg(long)]
    refresh: bool,
}

#[derive(clap::Args)]
pub struct Cancel {
    #[command(flatten)]
    on: Subject,
}

#[derive(clap::Args)]
pub struct Urgent {
    #[command(flatten)]
    on: Subject,
}

macro_rules! decisions {
    ($($command:ty: $decide:expr;)*) => {$(
        impl Ask for $command {
            async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
                let decide: fn(Self) -> Decide = $decide;
                recorded(format, &remote.ask(&decide(self)).await?)
            }
        }
    )*};
}

decisions! {
    Approve: |it| it.on.to(Act::Approve);
    Override: |it| Decide { findings: Some(it.finding).filter(|ids| !ids.is_empty()), ..it.on.to(Act::Override) };
    Waive: |Waive { on, job, test, pool, until }| {
        let action = if job.is_some() { Act::WaiveJob } else if test.is_some() { Act::WaiveTest } else { Act::WaivePool };
        Decide { subject: job.or(test).or(pool), until, ..on.to(action) }
    };
    Revoke: |it| Decide { subject: it.decision, ..it.on.to(Act::Revoke) };
    Retry: |it| it.on.to(if it.refresh { Act::Refresh } else if it.all { Act::Rerun } else { Act::Retry });
    Urgent: |it| it.on.to(Act::Urgent);
    Cancel: |it| it.on.to(Act::Cancel);
}
