//! The comment that answers a command.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use lockstep_protocol::DecisionId;

use super::markdown::{Document, code, describe};
use crate::gate::{self, Facts, count};
use crate::{Service, runs};

pub struct Reply {
    pub pull: i64,
    pub body: String,
    /// The body's hidden last line, by which an earlier try is recognised.
    pub marker: String,
    /// No earlier try is older than this, even by a clock that is well off ours.
    pub since: Timestamp,
}

pub async fn load(service: &Service, decision: DecisionId) -> Result<Reply> {
    let connection = &mut *service.database.read().await?;
    let (decision, pull, run) = gate::get_decision(connection, decision).await?;
    let actor = code(&decision.actor);
    let mut document = Document::default();
    if let Some(refusal) = &decision.refusal {
        document.paragraph(&format!("**Refused**, {actor}. {refusal}"));
    } else if let Some(run) = run {
        let (number, head) = (count(decision.fingerprints.len(), "finding"), decision.head.short());
        document.paragraph(&format!(
            "**Override recorded.** {actor} accepts {number} of `{head}`: {}",
            code(&decision.reason)
        ));
        document.paragraph(
            "An ABI break or a pipeline change stays accepted over later pushes for as long as it is the same. \
             Test results are accepted for this commit only. Anything new blocks again.",
        );
        let run = runs::get(connection, run).await?;
        let facts = Facts::load(connection, run).await?;
        document.paragraph(&format!("The gate now says: **{}**", facts.verdict().headline()));
        let mut covered = facts.findings;
        let named: std::collections::HashSet<_> = decision.fingerprints.iter().collect();
        covered.retain(|finding| named.contains(&finding.fingerprint));
        document.section("It covers", covered.iter().map(describe));
    }
    let url = run.map_or_else(|| service.public_url.clone(), |run| service.run_url(run));
    let marker = format!("<!-- lockstep decision {} of {} -->", decision.id, decision.created_at.as_millisecond());
    let since = decision.created_at - SignedDuration::from_hours(1);
    Ok(Reply { pull, body: format!("{}\n\n{marker}", document.finish("The run and its record", &url)), marker, since })
}
