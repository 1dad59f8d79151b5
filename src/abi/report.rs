//! `lockstep abi report`

use std::io::Write;

use anyhow::Result;
use lockstep_abi::Verdict;
use lockstep_protocol::{AbiQuery, AbiReport, ReportedChange};

use crate::Answer;
use crate::output::printable;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Arguments {
    /// A tag, branch or commit
    from: String,
    /// A later one
    to: String,
    #[command(flatten)]
    remote: Remote,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(Arguments { from, to, remote, json }: Arguments) -> Result<Answer> {
    let remote = remote.connect()?;
    let report = remote.ask(&AbiQuery { repository: remote.repository(), from, to }).await?;
    let text = if json { serde_json::to_string_pretty(&report)? } else { render(&report) };
    writeln!(std::io::stdout(), "{text}")?;
    Ok((report.unchecked.is_empty() && !report.changes.iter().any(is_unaccepted_break)).into())
}

fn is_unaccepted_break(entry: &ReportedChange) -> bool {
    entry.change.verdict == Verdict::Breaking && entry.accepted.is_none()
}

fn render(report: &AbiReport) -> String {
    let mut lines = Vec::new();
    for of_commit in report.changes.chunk_by(|a, b| a.commit == b.commit) {
        let origin = of_commit[0].pull.map_or("pushed directly".to_owned(), |pull| format!("PR #{pull}"));
        lines.push(format!("{} ({origin})", of_commit[0].commit.short()));
        for entry @ ReportedChange { surface, change, accepted, .. } in of_commit {
            lines.push(format!("  {surface}: {}, {}: {}", change.verdict, change.surface, change.message));
            match accepted {
                Some(by) => {
                    lines.push(format!("    accepted by {} on {}: {}", by.actor, by.at.strftime("%Y-%m-%d"), by.reason))
                }
                None if is_unaccepted_break(entry) => lines.push("    accepted by nobody".to_owned()),
                None => {}
            }
        }
    }
    lines.extend(
        report
            .unchecked
            .iter()
            .map(|commit| format!("{} changes the headers, and no run has checked it", commit.short())),
    );
    let breaking = report.changes.iter().filter(|entry| entry.change.verdict == Verdict::Breaking).count();
    let (from, to, all) = (report.from.short(), report.to.short(), report.changes.len());
    lines.push(format!("{from}..{to}: commits {}, changes {all}, breaking {breaking}", report.commits));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
