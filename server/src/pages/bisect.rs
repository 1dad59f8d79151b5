//! Starts a bisection, and shows how far it has come.

use axum::response::Redirect;
use lockstep_protocol::{Bisect, BisectionQuery, BisectionState};
use maud::html;
use serde::{Deserialize, Serialize};

use super::actions::hidden;
use super::filters::Filters;
use super::frame::{self, Page, page};
use super::parts::*;
use super::{commits, test_lists};
use crate::access::{Role, Submission, Viewer};
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    repository: Option<String>,
    test: Option<String>,
    good: Option<String>,
    bad: Option<String>,
    pool: Option<String>,
}

pub async fn form(viewer: Viewer, Asked(draft): Asked<Draft>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &draft.repository, &draft).await?;
    let fields = html! {
        (hidden("repository", filters.repository()))
        (filters.text("test", "Test", "its name, or the path after its suite's"))
        (filters.text("good", "A tag or commit with whose toolchain it passes", ""))
        (filters.text("bad", "A later one with whose toolchain it fails", ""))
        (filters.choice("pool", "Pool", viewer.service.config.pools.keys()))
        label { "Times to run it with each toolchain" input name="times" type="number" min="1" max="500" value="1" required; }
        button.primary { "Bisect" }
    };
    let may_start = match viewer.choose(filters.repository.as_deref()).await {
        Ok(it) => viewer.role(&it).await >= Role::Writer,
        Err(_) => false,
    };
    let body = html! {
        p.quiet { "Runs one test of " (filters.repository()) " over the toolchains that are stored between two commits. Nothing is built." }
        @match viewer.session().filter(|_| may_start) {
            Some(session) => section.card.stack { (frame::form(session, "/bisect", fields)) },
            None => (empty("Log in with write access to start a bisection, or use `lockstep bisect`.")),
        }
    };
    filters.page("Bisect a test", test_lists::views("/bisect", &filters), async { Ok(body) }).await
}

pub async fn start(viewer: Viewer, form: Submission) -> HttpResult<Redirect> {
    let (test, good, bad, times) =
        (form.parse("test")?, form.parse("good")?, form.parse("bad")?, Some(form.parse("times")?));
    let bisect = Bisect { repository: form.given("repository"), test, good, bad, pool: form.given("pool"), times };
    Ok(Redirect::to(&format!("/bisections/{}", bisect.answer(&viewer.with_form(&form)).await?.id)))
}

pub async fn show(viewer: Viewer, Asked(asked): Asked<BisectionQuery>) -> HttpResult<Page> {
    let it = asked.answer(&viewer).await?;
    let title = format!("Bisection {}", it.id);
    let body = html! {
        h1 { (title) }
        p.quiet {
            (test_link(&it.repository, "", &it.test)) " on " (it.pool) ", as " a href={ "/runs/" (it.run) } { "run " (it.run) }
            " has it, over " (count(it.toolchains, "stored toolchain"))
        }
        section.card.verdict {
            h2 { (badge(it.state)) " " (prose(&it.message)) }
            @for commit in &it.suspects { div.finding { (commit.title) (commits::about(commit)) } }
        }
        h2 { "Probes" }
        (table("list", "Probes", &["Outcome", "Toolchain of", "Job"], html! {
            @for probe in &it.probes {
                tr {
                    td { (probe.outcome.map_or_else(|| badge("running"), badge)) }
                    td.main { (commit_link(&it.repository, &probe.commit)) }
                    td { a href={ "/runs/" (it.run) "#job-" (probe.job) } data-item { "Job " (probe.job) } }
                }
            }
        }))
    };
    Ok(page(&title, body).live(it.state == BisectionState::Running))
}
