//! What a test step's features and results mean, beside its build stage, its baseline and the history.

mod blame;
pub mod catalogues;
mod failures;
mod features;
mod history;
pub mod series;
mod shards;
mod skips;
mod sources;
mod test_steps;

use anyhow::Result;
use axum::routing::post;
use lockstep_protocol::{Finding, FindingKind, Stage, TestReport};
use lockstep_results::TestResult;

pub use blame::{blames_of, find_blame, store_blame};
pub use history::{Lessons, key};
pub use shards::check_shards;
pub use test_steps::{NewTestStep, Step, load_step, record_of, results_of, retried_in, test_steps_of};

use crate::findings::job_finding;
use crate::findings::lineage::Lineage;
use crate::http::Routes;
use crate::queue::Job;
use crate::runs::Run;
use crate::{Policy, Service};
use history::History;
use sources::Sources;

pub fn routes() -> Routes {
    Routes::new().route("/lease/shard", post(shards::plan))
}

/// One test step, with all that it is judged by.
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub run: &'a Run,
    pub job: &'a Job,
    pub step: &'a Step<'a>,
    pub report: &'a TestReport,
    /// The build stages of the jobs that this one needs, and its own so far.
    pub builds: &'a [Step<'a>],
}

/// A failure, with its signature.
type Signed<'a> = (&'a TestResult, String);

impl Case<'_> {
    pub async fn judge(&self, service: &Service, lineage: &Lineage<'_>) -> Result<(Vec<Finding>, Lessons)> {
        let failures = self.signed_failures();
        let load_sources = async || Sources::load(service, self.run).await.unwrap_or_default();
        let for_failures = async { if failures.is_empty() { None } else { Some(load_sources().await) } };
        let (history, sources) = tokio::join!(History::load(service, lineage, self, &failures), for_failures);
        // History explains and excuses. Without it, green stays green and red stays red.
        let history = history
            .inspect_err(|error| tracing::warn!(run = %self.run.id, "the test history is unavailable: {error:#}"))
            .ok();
        let mut findings = self.incomplete();
        let lost = features::compare(self, history.as_ref());
        let skipped = history.as_ref().map(|history| skips::find(self, history, &lost)).unwrap_or_default();
        let mut sources = match sources {
            None if !skipped.is_empty() => load_sources().await,
            sources => sources.unwrap_or_default(),
        };
        if let Some(history) = history.as_ref().filter(|_| !skipped.is_empty()) {
            // With no edits known, nothing is excused by one.
            sources.load_edits(service, self.run, history).await.unwrap_or_default();
        }
        findings.extend(failures::judge(self, &failures, history.as_ref(), &lost, &sources));
        if let Some(history) = &history {
            findings.extend(skipped.into_iter().map(|test| skips::judge(self, history, test, &sources)));
            findings.extend(skips::idle_backends(self, history));
        }
        findings.extend(lost.findings);
        let lessons = Lessons::of(self, &failures, history.as_ref());
        // Freeing a large baseline need not hold up the answer.
        tokio::task::spawn_blocking(|| drop(history));
        Ok((findings, lessons))
    }

    pub fn signed_failures(&self) -> Vec<Signed<'_>> {
        let failures: Vec<_> = self.failures().collect();
        failures.iter().copied().zip(TestResult::signatures(&failures)).collect()
    }

    fn incomplete(&self) -> Vec<Finding> {
        let message = |cause| format!("The results in {} are not whole: {cause}", self.job.name);
        let causes = self.report.results.incomplete.iter();
        causes.map(|cause| self.finding(FindingKind::IncompleteTests, &self.step.suite, "", message(cause))).collect()
    }

    fn failures(&self) -> impl Iterator<Item = &TestResult> {
        self.step.tests.iter().filter(|test| test.code.is_failure())
    }

    /// Where a suite was built with several toolchains, those builds count that used the run stage's.
    fn build_stages(&self) -> Vec<&Step<'_>> {
        let builds =
            self.builds.iter().filter(|build| self.step.stage == Stage::RunOnly && build.suite == self.step.suite);
        let toolchains = &self.step.record.variables.toolchains;
        let (same, other): (Vec<_>, _) = builds.partition(|build| build.record.variables.toolchains == *toolchains);
        if same.is_empty() { other } else { same }
    }

    /// One about this step on this commit.
    fn finding(&self, kind: FindingKind, subject: &str, detail: &str, message: String) -> Finding {
        job_finding(
            kind,
            subject,
            self.run,
            self.job,
            &format!("{} {} {detail}", self.step.suite, self.step.stage),
            message,
        )
    }
}
