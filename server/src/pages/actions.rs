//! The forms with which people decide on a run.

use std::fmt::Display;

use axum::response::Redirect;
use jiff::Timestamp;
use lockstep_protocol::{Act, Decide, RunId};
use maud::{Markup, html};

use super::frame::form;
use crate::access::{Session, Submission, Viewer};
use crate::http::{Answer, HttpResult};

/// The pages to which a decision may return, besides its run's.
const RETURNS: [&str; 2] = ["/inbox", "/audit"];

/// Each form carries the run and the time that its page showed, so it decides nothing that came later.
#[derive(Clone, Copy)]
pub struct Forms<'a> {
    pub session: &'a Session,
    pub run: RunId,
    /// From before the page's data was read.
    pub seen_at: Timestamp,
    pub back: &'a str,
}

impl Forms<'_> {
    pub fn with(&self, action: Act, fields: Markup) -> Markup {
        let all = html! {
            (hidden("run", self.run)) (hidden("action", action)) (hidden("seen_at", self.seen_at)) (hidden("back", self.back))
            (fields)
        };
        form(self.session, "/decisions", all)
    }

    pub fn button(&self, action: Act, label: &str) -> Markup {
        self.with(action, html! { button { (label) } })
    }

    pub fn revoke(&self, decision: impl Display) -> Markup {
        self.with(Act::Revoke, html! { (hidden("subject", decision)) button { "Revoke" } })
    }

    /// A form that opens on request. A waiver of a test or a pool asks how long it is to last.
    pub fn waiver(&self, action: Act, subject: impl Display, label: &str) -> Markup {
        let until = html! { @if action != Act::WaiveJob { label { "Until" input name="until" value="7d" required; } } };
        let fields = html! { (hidden("subject", subject)) div.fields { (reason()) (until) button { "Waive" } } };
        html! { details.opens { summary { (label) } (self.with(action, fields)) } }
    }
}

pub fn hidden(name: &str, value: impl Display) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn reason() -> Markup {
    html! { label.wide { "Reason" input name="reason" maxlength="1000" placeholder="It goes on record" required; } }
}

pub async fn decide(viewer: Viewer, form: Submission) -> HttpResult<Redirect> {
    let (run, chosen) = (RunId(form.parse("run")?), form.all("finding").map(str::to_owned).collect());
    let decide = Decide {
        run,
        action: form.parse("action")?,
        reason: form.one("reason").to_owned(),
        subject: form.given("subject"),
        until: form.given("until"),
        findings: form.given("chosen").map(|_| chosen),
        seen_at: Some(form.parse("seen_at")?),
    };
    decide.answer(&viewer.with_form(&form)).await?;
    let back = RETURNS.iter().find(|path| **path == form.one("back"));
    Ok(Redirect::to(&back.map_or_else(|| format!("/runs/{run}"), ToString::to_string)))
}
