//! What waits for a gatekeeper: each item with its evidence and its button.

use jiff::Timestamp;
use lockstep_protocol::{Act, InboxItem, InboxQuery, Wait};
use maud::{Markup, html};
use strum::VariantArray;

use super::actions::{Forms, reason};
use super::filters::Filters;
use super::findings::finding;
use super::frame::Page;
use super::parts::*;
use super::search::title;
use crate::access::{Role, Viewer};
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

pub async fn show(viewer: Viewer, Asked(asked): Asked<InboxQuery>) -> HttpResult<Page> {
    let (seen_at, filters) = (Timestamp::now(), Filters::of_any(&viewer, &asked.repository, &asked).await?);
    let mut kept = Vec::new();
    for repository in viewer.repositories().await? {
        kept.extend((viewer.role(&repository).await == Role::Gatekeeper).then_some(repository.name));
    }
    let top = html! {
        p.lead {
            @if kept.is_empty() { "What waits for a gatekeeper, oldest first. A gatekeeper who logs in can decide it here." }
            @else { "What waits for you, oldest first." }
        }
        (filters.form(html! {
            (filters.choice("kind", "Kind", Wait::VARIANTS))
            @if !kept.is_empty() { label.tick { input type="checkbox" name="all" value="true" checked[asked.all]; "Also what I can't decide" } }
        }))
    };
    let body = async {
        let found = asked.clone().answer(&viewer).await?;
        let forms = |item: &InboxItem| {
            let is_owned = item.findings.iter().any(|finding| finding.owners.is_some());
            let session = viewer.session().filter(|_| is_owned || kept.contains(&item.run.repository))?;
            Some(Forms { session, run: item.run.id, seen_at, back: "/inbox" })
        };
        Ok(html! {
            @if found.items.is_empty() { (empty("Nothing waits. ABI breaks, changed pipelines, outsiders' commits and pull requests that are red through no fault of their own will appear here.")) }
            @for waiting in &found.items { (item(waiting, forms(waiting))) }
            (more("Newer", found.next.map(|cursor| address_of("/inbox", &InboxQuery { cursor: Some(cursor), ..asked.clone() }))))
        })
    };
    Ok(filters.page("Inbox", top, body).await?.live(true))
}

fn item(item: &InboxItem, forms: Option<Forms>) -> Markup {
    let run = &item.run;
    html! {
        article.card id={ "run-" (run.id) } {
            h2 { (badge(item.waits_for)) " " a href={ "/runs/" (run.id) } data-item { (title(run)) } }
            p.quiet {
                (run.repository) " · " (cause(run.event, run.pull, &run.branch)) " · by " (run.author)
                " · has waited " (duration(item.since, None))
                @if let Some(link) = &run.link { " · " a href=(link) { "On GitHub" } }
            }
            @match item.waits_for {
                Wait::Approval => p {
                    "Nothing runs until a gatekeeper has read "
                    @for (index, commit) in run.unapproved.iter().enumerate() {
                        @if index > 0 { " and " }
                        @match run.link.as_ref().filter(|_| *commit == run.head) {
                            Some(link) => a href={ (link) "/files/" (commit) } { "the changes up to " span.sha { (commit.short()) } },
                            None => span.sha { (commit.short()) },
                        }
                    }
                    ". An approval covers no later push."
                },
                Wait::Decision => p { (item.headline) "." },
                Wait::Unrelated => p { (item.headline) ". The history points away from this change." },
            }
            @for (index, found) in item.findings.iter().enumerate() { div.finding { (finding(found, run, index == 0)) } }
            @if item.blocking > item.findings.len() {
                p { a href={ "/runs/" (run.id) "#findings" } { "And " (item.blocking - item.findings.len()) " more" } }
            }
            @if let Some(forms) = forms {
                div.actions {
                    @if item.waits_for == Wait::Approval {
                        (forms.with(Act::Approve, html! { button.primary { "Approve " (run.head.short()) } }))
                    } @else {
                        (forms.with(Act::Override, html! { div.fields { (reason()) button.primary { "Override " (count(item.blocking, "finding")) } } }))
                    }
                    @if item.waits_for == Wait::Unrelated { (forms.button(Act::Retry, "Retry the failed jobs")) }
                }
            }
        }
    }
}
