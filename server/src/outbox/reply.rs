//! The comment that answers a command.

use std::collections::HashMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use lockstep_protocol::{DecisionId, Finding, Ruling};

use super::markdown::{Document, code, describe, text};
use crate::gate::{self, Facts, day_and_time, describe_decision};
use crate::{Service, repositories, runs};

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
    let decision = gate::get_decision(connection, decision).await?;
    let (actor, pull) = (code(&decision.actor), decision.pull);
    let mut document = Document::new(&service.public_url);
    match (&decision.ruling, decision.run) {
        (Ruling::Refusal { cause }, _) => document.paragraph(&format!("**Refused**, {actor}. {cause}")),
        (Ruling::Help, _) => document.paragraph(gate::HELP),
        (Ruling::Repeat { .. }, _) => {
            document.paragraph(&format!("**Queued**, {actor}. The failure rate will follow in a comment."))
        }
        (ruling, Some(run)) => {
            let (id, deed, head) = (decision.id, text(&describe_decision(&decision)), decision.head.short());
            let reason =
                if decision.reason.is_empty() { String::new() } else { format!(": {}", code(&decision.reason)) };
            document.paragraph(&format!("**Recorded as decision {id}.** On `{head}`, {actor} {deed}{reason}"));
            let run = runs::get(connection, run).await?;
            let policy = service.policy_of(&repositories::get(connection, run.repository_id).await?, &run);
            let facts = Facts::load(connection, run).await?;
            let verdict = facts.verdict();
            document.paragraph(&format!(
                "The gate now says: **{}**. {}",
                verdict.headline(),
                verdict.advice(policy).unwrap_or_default()
            ));
            if let Ruling::Override { grants } = ruling {
                let named: HashMap<_, _> = grants.iter().map(|grant| (&grant.fingerprint, grant.until)).collect();
                let covered = |finding: &Finding| {
                    let end = named
                        .get(&finding.fingerprint)?
                        .map(|end| format!(" Only until the window ends, at {}.", day_and_time(end)));
                    Some(describe(finding) + &end.unwrap_or_default())
                };
                document.section("It covers", facts.findings.iter().filter_map(covered));
                document.paragraph(
                    "An ABI break or a pipeline change stays accepted over later pushes for as long as it is the same. \
                     Test results are accepted for this commit only. Anything new blocks again.",
                );
            }
            if !matches!(ruling, Ruling::Revocation { .. }) {
                document.paragraph(&format!("`/lockstep revoke {id}` takes it back."));
            }
        }
        (_, None) => {}
    }
    let url = decision.run.map_or_else(|| service.public_url.clone(), |run| service.run_url(run));
    Ok(Reply::new(
        pull,
        document.finish("The run and its record", &url),
        &format!("decision {}", decision.id),
        decision.created_at,
    ))
}

impl Reply {
    /// `subject` arose at `time`.
    pub fn new(pull: i64, body: String, subject: &str, time: Timestamp) -> Self {
        let marker = format!("<!-- lockstep {subject} of {} -->", time.as_millisecond());
        Self { pull, body: format!("{body}\n\n{marker}"), marker, since: time - SignedDuration::from_hours(1) }
    }
}
