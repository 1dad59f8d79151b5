//! Where a run's time went: queueing, hand-off and work. Each has a height of its own as well as a colour.

use jiff::Timestamp;
use lockstep_protocol::{Attempt, JobDetail, RunDetail};
use maud::{Markup, html};

use crate::pages::parts::{badge, job_state, seconds, table};

/// Each one's class and name, and its bar's top and height.
const KINDS: [(&str, &str, u8, u8); 3] =
    [("queue", "Queued", 7, 4), ("hand-off", "Hand-off", 4, 10), ("work", "Work", 0, 18)];

/// An index into [`KINDS`], and seconds.
type Stretch = (usize, f64);

fn stretches(attempt: &Attempt) -> Vec<Stretch> {
    let queued = attempt.started_at.duration_since(attempt.queued_at).as_secs_f64();
    let lasted = attempt.ended_at.unwrap_or_else(Timestamp::now).duration_since(attempt.started_at).as_secs_f64();
    let steps = Vec::from_iter(attempt.steps.iter().map(|step| (if step.is_hand_off { 1 } else { 2 }, step.seconds)));
    // What no step accounts for is mostly the sandbox's set-up.
    let rest = (lasted - steps.iter().map(|(_, seconds)| seconds).sum::<f64>()).max(0.0);
    let all = [vec![(0, queued), (2, rest)], steps].concat();
    all.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|it| it.1).sum())).collect()
}

pub fn render(run: &RunDetail) -> Markup {
    let jobs = Vec::from_iter(run.jobs.iter().filter(|job| !job.is_aside));
    let attempts = || jobs.iter().flat_map(|job| &job.attempts);
    let Some(start) = attempts().map(|attempt| attempt.queued_at).min() else { return html! {} };
    let end = attempts().map(|attempt| attempt.ended_at.unwrap_or_else(Timestamp::now)).max().unwrap_or(start);
    let whole = end.duration_since(start).as_secs_f64().max(0.001);
    let headings = ["Result", "Job", "Queued", "Hand-off", "Work", &format!("Timeline, {}", seconds(whole)), "Log"];
    html! {
        (table("list timeline", "Timeline", &headings, html! { @for job in &jobs { (row(job, start, whole)) } }))
        p.legend { @for (class, name, y, height) in KINDS { span { svg width="24" height="18" aria-hidden="true" { rect class=(class) y=(y) width="24" height=(height) {} } " " (name) } } }
    }
}

fn row(job: &JobDetail, start: Timestamp, whole: f64) -> Markup {
    let (mut bars, mut totals) = (Vec::new(), [0.0; 3]);
    for attempt in &job.attempts {
        let mut at = attempt.queued_at.duration_since(start).as_secs_f64();
        for (kind, length) in stretches(attempt) {
            bars.push((KINDS[kind], at, length));
            (at, totals[kind]) = (at + length, totals[kind] + length);
        }
    }
    let share = |seconds: f64| format!("{:.2}%", 100.0 * seconds / whole);
    html! {
        tr {
            td { (badge(job_state(job.state, job.conclusion))) }
            td.main { a href={ "#job-" (job.number) } data-item { (job.name) } }
            @for total in totals { td.nowrap.extra { @if total > 0.0 { (seconds(total)) } } }
            td.bars {
                svg width="100%" height="18" aria-hidden="true" {
                    @for ((class, name, y, height), at, length) in bars {
                        rect class=(class) x=(share(at)) y=(y) width=(share(length)) height=(height) { title { (name) ": " (seconds(length)) } }
                    }
                }
            }
            td { @if let Some(attempt) = job.attempts.last() { a href={ "/attempts/" (attempt.id) } { "Log" } } }
        }
    }
}
