//! Where a test step ran, alone or beside another.

use lockstep_protocol::{EnvironmentRecord, RunDetail, TestStepId};
use maud::{Markup, html};

use crate::findings::{differences, facts};

pub struct Side {
    pub step: TestStepId,
    pub run: RunDetail,
    pub record: EnvironmentRecord,
}

impl Side {
    fn steps(&self) -> impl Iterator<Item = (TestStepId, String)> {
        let jobs = self.run.jobs.iter();
        jobs.flat_map(|job| {
            job.tests.iter().map(|step| (step.id, format!("{}: {}, {}", job.name, step.suite, step.stage)))
        })
    }

    fn title(&self) -> Markup {
        let name = self.steps().find(|(id, _)| *id == self.step).map(|(_, name)| name).unwrap_or_default();
        html! { (name) " in " a href={ "/runs/" (self.run.summary.id) } { "run " (self.run.summary.id) } }
    }
}

pub fn render(side: &Side, other: Option<&Side>) -> Markup {
    html! {
        h1 { "Environment" }
        p { (side.title()) }
        p.quiet {
            "Compare with: "
            @for (id, name) in side.steps().filter(|(id, _)| *id != side.step) { a href={ "?against=" (id) } { (name) } " · " }
            "or any test step, by its number in " code { "?against=" } ". This is number " (side.step) "."
        }
        @if let Some(other) = other {
            h2 { "Differences" }
            @let rows = differences(&side.record, &other.record);
            @if rows.is_empty() { p { "There are none." } } @else {
                table {
                    thead { tr { th { "What" } th { (side.title()) } th { (other.title()) } } }
                    tbody { @for row in &rows { tr { td { (row.what) } td { (value(&row.left, &row.right)) } td { (value(&row.right, &row.left)) } } } }
                }
            }
        }
        h2 { "On record" }
        table { tbody { @for (what, fact) in facts(&side.record) { tr { td { (what) } td { code { (fact) } } } } } }
    }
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
