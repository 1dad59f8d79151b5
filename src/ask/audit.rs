//! `lockstep audit`

use anyhow::Result;
use lockstep_protocol::{AuditEntry, AuditQuery, ExceptionsQuery, Ruling, Waived};

use super::Ask;
use crate::Answer;
use crate::output::{Format, Limit, or_blank, row, time};
use crate::remote::Connection;

const HEADINGS: [&str; 9] = ["time", "actor", "action", "pr", "run", "decision", "what", "reason", "covers"];

#[derive(clap::Args)]
pub struct Audit {
    /// List the waivers and ABI windows that are still open
    #[arg(long, conflicts_with = "AuditQuery")]
    open: bool,
    #[command(flatten)]
    filters: AuditQuery,
    #[command(flatten)]
    limit: Limit,
}

fn row(it: &AuditEntry) -> Vec<String> {
    let (pull, run, decision) = (or_blank(it.pull), or_blank(it.run), or_blank(it.decision));
    row![time(it.at), it.actor, it.action, pull, run, decision, it.summary, it.reason, it.subjects.join("; ")]
}

/// Prints what a command has just done.
pub fn recorded(format: Format, entry: &AuditEntry) -> Result<Answer> {
    if !format.is_for_people() {
        return format.print(entry, &HEADINGS, [row(entry)]);
    }
    let number = entry.decision.map(|number| format!(" as decision {number}"));
    format.say(&format!("On record{}: {} {}.", or_blank(number), entry.actor, entry.summary))?;
    entry.subjects.iter().try_for_each(|subject| format.say(&format!("  {subject}")))?;
    Ok(Answer::Good)
}

impl Ask for Audit {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        if !self.open {
            let page =
                |cursor, limit| AuditQuery { repository: remote.repository(), cursor, limit, ..self.filters.clone() };
            let entries = remote.gather(self.limit.get(), page).await?;
            return format.print(&entries, &HEADINGS, entries.iter().map(row));
        }
        let open = remote.ask(&ExceptionsQuery { repository: remote.repository() }).await?;
        let waivers = open.waivers.iter().filter_map(|waiver| {
            let (it, Ruling::Waiver { of, until }) = (&waiver.decision, &waiver.decision.ruling) else { return None };
            let (kind, name) = match of {
                Waived::Job(name) => ("job", name),
                Waived::Test(name) => ("test", name),
                Waived::Pool(name) => ("pool", name),
            };
            Some(row![
                kind,
                name,
                waiver.branch,
                or_blank(until.map(time)),
                or_blank(it.run),
                it.id,
                it.actor,
                it.reason
            ])
        });
        let windows = open
            .windows
            .iter()
            .map(|it| row!["window", it.surface, it.branches.join(" "), time(it.until), "", "", "", ""]);
        format.print(
            &open,
            &["kind", "name", "branch", "until", "run", "decision", "actor", "reason"],
            waivers.chain(windows),
        )
    }
}
