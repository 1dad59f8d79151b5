//! A test step: where it ran, alone or beside another, and one of its tests' output.

use lockstep_protocol::{EnvironmentRecord, ResultsQuery, RunDetail, RunQuery, TestStepId};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::{Page, page};
use super::parts::*;
use crate::access::Viewer;
use crate::findings::{differences, facts};
use crate::history;
use crate::http::{Answer, Asked, HttpError, HttpResult};

struct Side {
    step: TestStepId,
    run: RunDetail,
    record: EnvironmentRecord,
}

impl Side {
    async fn load(viewer: &Viewer, step: TestStepId) -> HttpResult<Self> {
        let (id, record) = history::step_of(viewer, step).await?;
        Ok(Self { step, run: RunQuery { id }.answer(viewer).await?, record })
    }

    fn steps(&self) -> impl Iterator<Item = (TestStepId, String)> {
        let jobs = self.run.jobs.iter().chain(&self.run.replaced_jobs);
        jobs.flat_map(|job| {
            job.tests.iter().map(|step| (step.id, format!("{}: {}, {}", job.name, step.suite, step.stage)))
        })
    }

    fn name(&self) -> String {
        self.steps().find(|(id, _)| *id == self.step).map(|(_, name)| name).unwrap_or_default()
    }

    fn title(&self) -> Markup {
        html! { (self.name()) " in " a href={ "/runs/" (self.run.summary.id) } { "run " (self.run.summary.id) } }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    id: TestStepId,
    against: Option<TestStepId>,
}

pub async fn environment(viewer: Viewer, Asked(asked): Asked<Comparison>) -> HttpResult<Page> {
    let side = Side::load(&viewer, asked.id).await?;
    let other = if let Some(step) = asked.against { Some(Side::load(&viewer, step).await?) } else { None };
    let body = html! {
        h1 { "Environment" }
        p.lead { (side.title()) }
        p.quiet {
            "Compare with: "
            @for (id, name) in side.steps().filter(|(id, _)| *id != side.step) { a href={ "?against=" (id) } { (name) } " · " }
            "or any test step, by its number in " code { "?against=" } ". This is number " (side.step) "."
        }
        @if let Some(other) = &other {
            h2 { "Differences from " (other.title()) }
            @let rows = differences(&side.record, &other.record);
            @if rows.is_empty() { (empty("There are none.")) } @else {
                (table("", "Differences", &["What", &side.name(), &other.name()], html! {
                    @for row in &rows { tr { td { (row.what) } td { (value(&row.left, &row.right)) } td { (value(&row.right, &row.left)) } } }
                }))
            }
        }
        h2 { "On record" }
        dl { @for (what, fact) in facts(&side.record) { dt { (what) } dd { code { (fact) } } } }
    };
    Ok(page("Environment", body))
}

/// A list's elements each on a line, with those marked that the other side lacks.
fn value(own: &Option<String>, other: &Option<String>) -> Markup {
    let is_shared =
        |element: &str| other.as_ref().is_some_and(|other| other.split(':').any(|theirs| theirs == element));
    html! {
        @match own {
            None => span.quiet { "none" },
            Some(own) => @for element in own.split(':') {
                div { @if is_shared(element) { code { (element) } } @else { mark { code { (element) } } } }
            },
        }
    }
}

pub fn result_address(step: TestStepId, name: &str) -> String {
    address(&format!("/test-steps/{step}/result"), &[("name", name)])
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OneTest {
    id: TestStepId,
    name: String,
}

pub async fn result(viewer: Viewer, Asked(OneTest { id, name }): Asked<OneTest>) -> HttpResult<Page> {
    let side = Side::load(&viewer, id).await?;
    let ask = async |retried| ResultsQuery { id, retried, name: Some(name.clone()) }.answer(&viewer).await;
    let (results, earlier, run) = (ask(false).await?, ask(true).await?, &side.run.summary);
    if results.is_empty() {
        return Err(HttpError::not_found("that step has no test of this name"));
    }
    let mut jobs = side.run.jobs.iter().chain(&side.run.replaced_jobs);
    let attempt = jobs.find(|job| job.tests.iter().any(|step| step.id == id)).and_then(|job| job.attempts.last());
    let body = html! {
        h1.name { (name) }
        p.lead { (side.title()) ", on " code { (side.record.worker) } " at " (commit_link(&run.repository, &run.head)) }
        p.actions {
            a.button href=(address("/test", &[("repository", &run.repository), ("branch", &run.branch), ("name", &name)])) { "Its history" }
            a.button href={ "/test-steps/" (id) } { "Its environment" }
            @if let Some(attempt) = attempt { a.button href=(address(&format!("/attempts/{}", attempt.id), &[("text", &name)])) { "In the log" } }
        }
        @for (is_earlier, result) in results.iter().map(|it| (false, it)).chain(earlier.iter().map(|it| (true, it))) {
            section.card {
                h2 { (badge(result.code)) @if is_earlier { " An earlier try" } @if let Some(took) = result.seconds { " " span.quiet { (seconds(took)) } } }
                @if !result.output.is_empty() { pre.whole tabindex="0" { (result.output) } }
            }
        }
    };
    Ok(page(&name, body))
}
