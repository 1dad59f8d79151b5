//! Starts a workflow on a branch or tag, with its inputs.

use axum::response::Redirect;
use lockstep_protocol::{Dispatch, InputField, Startable, Workflows, WorkflowsQuery};
use maud::{Markup, html};

use super::actions::hidden;
use super::filters::Filters;
use super::frame::{Page, form};
use super::parts::empty;
use crate::access::{Role, Session, Submission, Viewer};
use crate::http::{Answer, Asked, HttpResult};

/// Keeps an input's field apart from the form's own.
const PREFIX: &str = "input.";

pub async fn show(viewer: Viewer, Asked(asked): Asked<WorkflowsQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let top = filters.form(filters.text("ref", "Branch or tag", &filters.default_branch));
    let body = async {
        let found = WorkflowsQuery { repository: filters.repository.clone(), ..asked }.answer(&viewer).await?;
        let may_start = viewer.role(&viewer.choose(Some(&found.repository)).await?).await >= Role::Writer;
        Ok(html! {
            @if found.workflows.is_empty() { (empty("No workflow here has `workflow_dispatch` in its `on`.")) }
            @for it in &found.workflows { (workflow(&found, it, viewer.session().filter(|_| may_start))) }
        })
    };
    filters.page("Start a workflow", top, body).await
}

fn workflow(found: &Workflows, workflow: &Startable, session: Option<&Session>) -> Markup {
    let fields = html! {
        (hidden("repository", &found.repository)) (hidden("ref", &found.git_ref)) (hidden("workflow", &workflow.path))
        @for input in &workflow.inputs { (field(input)) }
    };
    html! {
        section.card.stack {
            h2 { (workflow.name) " " span.quiet { (workflow.path) } }
            @match session {
                Some(session) => (form(session, "/start", html! { (fields) button.primary { "Start on " (found.git_ref) } })),
                None => { (fields) p.quiet { "Log in with write access to start it." } },
            }
        }
    }
}

fn field(input: &InputField) -> Markup {
    let (name, default) = (format!("{PREFIX}{}", input.name), input.default.as_deref().unwrap_or_default());
    html! {
        label {
            span { span.name { (input.name) } @if !input.description.is_empty() { " · " (input.description) } }
            @if input.options.is_empty() { input name=(name) value=(default) required[input.required]; } @else {
                select name=(name) { @for option in &input.options { option selected[option.eq_ignore_ascii_case(default)] { (option) } } }
            }
        }
    }
}

pub async fn dispatch(viewer: Viewer, form: Submission) -> HttpResult<Redirect> {
    let given = form.fields.iter().filter(|(_, value)| !value.is_empty());
    let inputs =
        given.filter_map(|(name, value)| Some((name.strip_prefix(PREFIX)?.to_owned(), value.clone()))).collect();
    let dispatch = Dispatch {
        repository: form.given("repository"),
        workflow: form.parse("workflow")?,
        git_ref: form.parse("ref")?,
        inputs,
    };
    Ok(Redirect::to(&format!("/runs/{}", dispatch.answer(&viewer.with_form(&form)).await?.run)))
}
