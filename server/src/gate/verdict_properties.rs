//! Whatever the jobs, findings and overrides, the gate is green only when it may be.

use lockstep_protocol::{DecisionId, EventKind, FindingKind, Grant, JobId, JobState, RepositoryId, Ruling, RunId, Sha};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::database::{Json, Millis};
use crate::runs::{About, Run};

fn head() -> Sha {
    "a".repeat(40).try_into().unwrap()
}

fn run() -> Run {
    let about = About {
        event: EventKind::PullRequest,
        pull: Some(1),
        git_ref: "refs/pull/1/merge".into(),
        branch: "main".into(),
        title: "A change".into(),
        author: "author".into(),
        head_sha: head(),
        base_sha: None,
        commit_sha: None,
        release: Json::default(),
        trusted: true,
        unapproved: Json::default(),
        pairing: Json::default(),
        problems: Json::default(),
        warnings: Json::default(),
    };
    let (id, repository_id, created_at) = (RunId(1), RepositoryId(1), Millis::now());
    Run {
        id,
        repository_id,
        about,
        retired_at: None,
        cancelled: None,
        conclusion: None,
        excused: false,
        waits_for: None,
        waiting_since: None,
        urgent_until: None,
        created_at,
        ended_at: None,
    }
}

fn job(id: i64, conclusion: Option<JobConclusion>, explained: bool) -> Job {
    Job {
        id: JobId(id),
        run_id: RunId(1),
        workflow: "ci.yml".into(),
        key: id.to_string(),
        name: id.to_string(),
        check_name: id.to_string(),
        terms: Json::default(),
        pools: Json::default(),
        state: if conclusion.is_some() { JobState::Ended } else { JobState::Running },
        conclusion,
        message: None,
        explained,
        outputs: Json::default(),
    }
}

fn finding(number: usize, kind: FindingKind, job: i64) -> Finding {
    let (subject, message, evidence) = Default::default();
    let (fingerprint, job) = (number.to_string(), Some(JobId(job)));
    Finding {
        kind,
        subject,
        blocking: true,
        message,
        evidence,
        fingerprint,
        caused_by: None,
        job,
        owners: None,
        abi: None,
        triage: None,
    }
}

fn overriding(fingerprints: Vec<String>) -> Decision {
    let (actor, reason, created_at) = ("gatekeeper".into(), "agreed".into(), jiff::Timestamp::UNIX_EPOCH);
    let grants = fingerprints.into_iter().map(|fingerprint| Grant { fingerprint, owners: None, until: None }).collect();
    Decision {
        id: DecisionId(1),
        pull: 1,
        run: None,
        actor,
        reason,
        head: head(),
        ruling: Ruling::Override { grants },
        created_at,
    }
}

prop_compose! {
    fn facts()(
        jobs in prop::collection::vec((prop::option::weighted(0.9, select(vec![
            JobConclusion::Success, JobConclusion::Success, JobConclusion::Skipped, JobConclusion::Failure,
            JobConclusion::Failure, JobConclusion::TimedOut, JobConclusion::Cancelled, JobConclusion::Blocked,
        ])), any::<bool>()), 0..3),
        findings in prop::collection::vec(
            (select(vec![FindingKind::AbiBreak, FindingKind::TestFailure]), 0..3_i64, any::<bool>()), 0..4),
    ) -> Facts {
        let overridden = findings.iter().enumerate().filter(|(_, (_, _, is_overridden))| *is_overridden);
        Facts {
            run: run(),
            now: jiff::Timestamp::UNIX_EPOCH,
            jobs: (0..).zip(jobs).map(|(id, (conclusion, explained))| job(id, conclusion, explained)).collect(),
            decisions: vec![overriding(overridden.map(|(number, _)| number.to_string()).collect())],
            findings: findings.iter().enumerate().map(|(number, (kind, job, _))| finding(number, *kind, *job)).collect(),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn green_means_that_every_job_passed_or_was_excused_by_name(facts in facts()) {
        if facts.verdict().conclusion == Some(Conclusion::Success) {
            for finding in &facts.findings {
                let Ruling::Override { grants } = &facts.decisions[0].ruling else { unreachable!() };
                prop_assert!(grants.iter().any(|grant| grant.fingerprint == finding.fingerprint));
            }
            for job in &facts.jobs {
                let passed = matches!(job.conclusion, Some(JobConclusion::Success | JobConclusion::Skipped));
                prop_assert!(passed || (job.has_failed() && job.explained));
            }
        }
    }

    #[test]
    fn a_gate_that_asks_for_a_decision_is_green_once_it_has_one(mut facts in facts()) {
        let verdict = facts.verdict();
        if verdict.conclusion == Some(Conclusion::ActionRequired) {
            let decision = overriding(verdict.blocking.iter().map(|finding| finding.fingerprint.clone()).collect());
            facts.decisions.push(decision);
            prop_assert_eq!(facts.verdict().conclusion, Some(Conclusion::Success));
        }
    }

    #[test]
    fn revoking_a_decision_is_as_if_it_had_never_been_made(mut facts in facts()) {
        let ruling = Ruling::Revocation { of: vec![DecisionId(1)] };
        facts.decisions.push(Decision { id: DecisionId(2), ruling, ..overriding(Vec::new()) });
        let revoked = facts.verdict().conclusion;
        facts.decisions.clear();
        prop_assert_eq!(revoked, facts.verdict().conclusion);
    }

    #[test]
    fn a_gatekeepers_override_never_covers_what_has_owners(mut facts in facts()) {
        facts.findings.iter_mut().for_each(|finding| finding.owners = Some("example/owners".into()));
        prop_assert_eq!(facts.verdict().blocking.len(), facts.findings.len());
    }

    #[test]
    fn a_new_finding_always_blocks_whatever_was_overridden_before(mut facts in facts()) {
        facts.findings.push(finding(99, FindingKind::AbiBreak, 9));
        prop_assert_ne!(facts.verdict().conclusion, Some(Conclusion::Success));
    }
}
