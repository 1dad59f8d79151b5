//! Every human decision, and the exceptions that are still open.

use jiff::Timestamp;
use lockstep_protocol::{Act, AuditEntry, AuditQuery, Exceptions, ExceptionsQuery};
use maud::{Markup, html};
use strum::VariantArray;

use super::actions::Forms;
use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use crate::access::{Role, Viewer};
use crate::gate::describe_decision;
use crate::http::{Answer, Asked, HttpResult};

const SUBJECTS_SHOWN: usize = 5;

pub async fn show(viewer: Viewer, Asked(asked): Asked<AuditQuery>) -> HttpResult<Page> {
    let filters = Filters::of_any(&viewer, &asked.repository, &asked).await?;
    let open = ExceptionsQuery { repository: asked.repository.clone() }.answer(&viewer).await?;
    let top = html! {
        section #open { h2 { "Still open" } (exceptions(&viewer, &open).await?) }
        h2 { "The record" }
        (filters.form(html! {
            (filters.text("text", "Text", "in its reason or subject"))
            (filters.choice("action", "Action", Act::VARIANTS))
            (filters.text("actor", "Who", ""))
            (filters.text("pull", "Pull request", "number"))
            (filters.text("since", "Since", "7d, 2027-01-31"))
            (filters.text("until", "Until", ""))
        }))
    };
    let body = async {
        let found = asked.clone().answer(&viewer).await?;
        Ok(html! {
            @if found.items.is_empty() { (empty("No decision matches.")) } @else { (entries(&found.items)) }
            (more("Older", found.next.map(|cursor| address_of("/audit", &AuditQuery { cursor: Some(cursor), ..asked.clone() }))))
        })
    };
    Ok(filters.page("Audit", top, body).await?.live(asked.cursor.is_none()))
}

async fn exceptions(viewer: &Viewer, open: &Exceptions) -> HttpResult<Markup> {
    let mut revocations = Vec::new();
    for waiver in &open.waivers {
        let is_gatekeeper = viewer.role(&viewer.choose(Some(&waiver.repository)).await?).await == Role::Gatekeeper;
        let forms = viewer.session().zip(waiver.decision.run).filter(|_| is_gatekeeper);
        let forms = forms.map(|(session, run)| Forms { session, run, seen_at: Timestamp::now(), back: "/audit" });
        revocations.push(forms.map(|forms| forms.revoke(waiver.decision.id)).unwrap_or_default());
    }
    Ok(html! {
        @if open.waivers.is_empty() && open.windows.is_empty() { (empty("No test or pool is waived, and no ABI window is open.")) } @else {
            ul.record {
                @for (waiver, revocation) in open.waivers.iter().zip(revocations) {
                    @let decision = &waiver.decision;
                    li {
                        div {
                            strong { (decision.actor) } " " (describe_decision(decision)) ": " q { (decision.reason) }
                            div.quiet { (waiver.repository) " · " code { (waiver.branch) } " · decision " (decision.id) ", on PR #" (decision.pull) }
                        }
                        (revocation)
                    }
                }
                @for window in &open.windows {
                    li { div {
                        "A gatekeeper may accept breaks of " strong { (window.surface) } " until " (time(window.until))
                        div.quiet { (window.repository) " · " code { (window.branches.join(", ")) } " · from the server's policy" }
                    } }
                }
            }
        }
    })
}

pub fn entries(entries: &[AuditEntry]) -> Markup {
    let row = |entry: &AuditEntry| {
        html! {
            tr id={ "entry-" (entry.id) } {
                td.nowrap { (time(entry.at)) div.quiet { "by " (entry.via) } }
                td.main {
                    strong { (entry.actor) } " " (entry.summary)
                    @if !entry.reason.is_empty() { ": " q { (entry.reason) } }
                    @for subject in entry.subjects.iter().take(SUBJECTS_SHOWN) { div.quiet { (prose(subject)) } }
                    @if entry.subjects.len() > SUBJECTS_SHOWN { div.quiet { "and " (entry.subjects.len() - SUBJECTS_SHOWN) " more" } }
                }
                td.nowrap {
                    @if let Some(run) = entry.run {
                        a href={ "/runs/" (run) } data-item { @match entry.pull { Some(pull) => { "PR #" (pull) }, None => { "Run " (run) } } }
                    } @else if let Some(pull) = entry.pull { "PR #" (pull) }
                    @if let Some(commit) = &entry.commit { " at " span.sha { (commit.short()) } }
                    div.quiet { (entry.repository.as_deref().unwrap_or("All repositories")) }
                }
            }
        }
    };
    table("list", "Decisions", &["When", "What", "On"], html! { @for entry in entries { (row(entry)) } })
}
