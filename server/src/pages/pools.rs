//! Pools, their workers and their queues.

use axum::response::Redirect;
use lockstep_protocol::{Act, Hold, JobBrief, Operate, PoolStatus, PoolsQuery, WorkerState, WorkerStatus};
use maud::{Markup, html};

use super::actions::{hidden, reason};
use super::frame::{Page, form, page};
use super::parts::*;
use crate::access::{Session, Submission, Viewer};
use crate::gate::{count, day_and_time};
use crate::http::{Answer, Asked, HttpResult};

pub async fn show(viewer: Viewer, Asked(asked): Asked<PoolsQuery>) -> HttpResult<Page> {
    let pools = asked.answer(&viewer).await?;
    let body = html! {
        h1 { "Pools" }
        @if pools.is_empty() { (empty("There are none to show. Pools come from the server's config, and are shown to those who may see one of its repositories.")) }
        @for status in &pools { (pool(status, viewer.session().filter(|_| status.may_operate))) }
    };
    Ok(page("Pools", body).live(true))
}

pub async fn operate(viewer: Viewer, form: Submission) -> HttpResult<Redirect> {
    let (pool, reason) = (form.one("pool").to_owned(), form.one("reason").to_owned());
    Operate { pool, worker: form.given("worker"), action: form.parse("action")?, reason }
        .answer(&viewer.with_form(&form))
        .await?;
    Ok(Redirect::to("/pools"))
}

fn pool(pool: &PoolStatus, operator: Option<&Session>) -> Markup {
    let is_cut = pool.worker_count > pool.workers.len() || pool.queued as usize > pool.queue.len();
    html! {
        section.card id={ "pool-" (pool.name) } {
            h2 { (pool.name) " " span.quiet { (count(pool.worker_count, "worker")) " · " (pool.running) " running · " (pool.queued) " queued" } }
            p.quiet { "Labels: " (pool.labels.join(", ")) " · " a href=(address("/jobs", &[("pool", &pool.name)])) { "Its jobs" } }
            @if let Some(hold) = &pool.hold { p.notice { (held(hold)) } }
            @if let Some(session) = operator { (controls(session, &pool.name, "", pool.hold.as_ref(), false)) }
            @if pool.workers.is_empty() {
                (empty("No worker has asked for a job lately. Start `lockstep worker` with this pool's token."))
            } @else {
                (table("list", &format!("Workers of {}", pool.name), &["State", "Worker", "Devices and drivers", "Health"], html! {
                    @for status in &pool.workers { (worker(&pool.name, status, operator)) }
                }))
            }
            @if !pool.queue.is_empty() {
                h3 { "Queue" }
                (table("list", &format!("Queue of {}", pool.name), &["Place", "Job", "Has waited"], html! {
                    @for waiting in &pool.queue { tr { td { (waiting.position) } td.main {
                        (job(waiting.job.as_ref())) @if waiting.is_urgent { " " (badge("urgent")) }
                        @if !waiting.needs.is_empty() { div.quiet { "Needs " (waiting.needs.join(", ")) } }
                    } td.nowrap { (duration(waiting.since, None)) } } }
                }))
            }
            (more("More of this pool", is_cut.then(|| address("/pools", &[("pool", &pool.name)]))))
        }
    }
}

fn worker(pool: &str, worker: &WorkerStatus, operator: Option<&Session>) -> Markup {
    html! {
            tr {
                td { (badge(worker.state)) }
                td.main {
                    a href=(address("/jobs", &[("worker", &worker.name)])) data-item { (worker.name) }
                    @if worker.state == WorkerState::Busy { div { (job(worker.job.as_ref())) } }
                    @let hold = worker.hold.as_ref().filter(|hold| hold.worker.is_some());
    @if let Some(hold) = hold { div { (held(hold)) } }
                    @if let Some(session) = operator { (controls(session, pool, &worker.name, hold, worker.state == WorkerState::Quarantined)) }
                }
                td {
                    @for device in &worker.devices {
                        div { code { (device.selector) } " " (device.name) @if !device.driver.is_empty() { ", driver " (device.driver) } }
                    }
                    @if !worker.features.is_empty() { details { summary { (count(worker.features.len(), "feature")) } (worker.features.join(", ")) } }
                div.quiet { (worker.image.as_deref().unwrap_or("Known after its first test step")) }
                }
                td {
                    @if let Some(sickness) = &worker.sickness {
                    div { "Takes no jobs: " (sickness.cause) }
                    @if !sickness.evidence.is_empty() { details { summary { "Evidence" } pre tabindex="0" { (sickness.evidence) } } }
                }
                @if let Some(end) = worker.quarantined_until { div { "Gets no job until " (day_and_time(end)) } }
                @if worker.leaks > 0 { div { "Can't delete " (count(worker.leaks, "old workspace")) "; its own log names them" } }
                @if let Some(attempt) = worker.last_loss {
                        a href={ "/attempts/" (attempt) } { "Has lost its last " (count(worker.losses as usize, "job")) }
                    } @else if worker.state == WorkerState::Silent { "Not answering" } @else if worker.sickness.is_none() { "Sound" }
                    @if worker.state != WorkerState::Busy { div.quiet { "Seen " (ago(worker.seen_at)) } }
                }
            }
        }
}

fn job(job: Option<&JobBrief>) -> Markup {
    html! {
        @match job {
            Some(job) => { a href={ "/runs/" (job.run.id) "#job-" (job.number) } { (job.name) } " " span.quiet { (cause(job.run.event, job.run.pull, &job.run.branch)) } },
            None => span.quiet { "A job of another repository" },
        }
    }
}

fn held(hold: &Hold) -> Markup {
    html! { (badge(if hold.action == Act::Drain { "drained" } else { "paused" })) " by " (hold.actor) " " (ago(hold.since)) ": " q { (hold.reason) } }
}

fn controls(session: &Session, pool: &str, worker: &str, hold: Option<&Hold>, is_quarantined: bool) -> Markup {
    let what = if worker.is_empty() { "the pool" } else { "this worker" };
    let held = hold.and_then(|hold| hold.worker.as_deref()).unwrap_or(worker);
    let with =
        |worker, fields| form(session, "/holds", html! { (hidden("pool", pool)) (hidden("worker", worker)) (fields) });
    html! {
        @if hold.is_some() || is_quarantined { (with(held, html! { button name="action" value="release" { "Release " (what) } })) }
        @if hold.is_none_or(|hold| hold.action != Act::Drain) {
            details.opens {
                summary { "Pause or drain " (what) }
                (with(worker, html! {
                    div.fields { (reason()) button name="action" value="pause" { "Pause" } button name="action" value="drain" { "Drain" } }
                    p.quiet { "Either hands out no more jobs. Draining also sends the running ones back to the queue." }
                }))
            }
        }
    }
}
