//! A person's roles, and their API tokens.

use axum::extract::State;
use axum::response::Redirect;
use axum::routing::{get, post};
use lockstep_protocol::RepositoryId;
use maud::{Markup, html};

use super::frame::{Page, form, page};
use super::parts::{empty, table, time};
use crate::access::tokens::{self, MAX_DAYS, MAX_NAME_LENGTH, Scope, Token, Wish};
use crate::access::{Role, Session, Submission, Viewer};
use crate::http::{HttpError, HttpResult, Path, Routes, Shared};
use crate::repositories::Repository;

pub fn routes() -> Routes {
    Routes::new()
        .route("/account", get(show))
        .route("/account/tokens", post(create))
        .route("/account/tokens/{id}/revoke", post(revoke))
}

async fn show(State(service): Shared, viewer: Viewer, session: Session) -> HttpResult<Page> {
    let mut roles = Vec::new();
    for repository in viewer.repositories().await? {
        roles.push((viewer.role(&repository).await, repository));
    }
    let tokens = tokens::of(&service, &session.person).await?;
    let body = html! {
        h1 { (session.person.login) }
        (table("", "Roles", &["Repository", "Your role"], html! {
            @for (role, repository) in &roles { tr { td { (repository.name) } td { (role) } } }
        }))
        h2 { "API tokens" }
        @if tokens.is_empty() { (empty("You have none.")) } @else {
            (table("list", "API tokens", &["Name", "Scopes", "Repositories", "Expires", "Revoke"], html! {
                @for token in &tokens { (row(&session, token, &roles)) }
            }))
        }
        h2 #new-token { "A new token" }
        div.card.stack { (form(&session, "/account/tokens", fields(&roles))) }
    };
    Ok(page("Account", body))
}

fn row(session: &Session, token: &Token, roles: &[(Role, Repository)]) -> Markup {
    html! {
        tr {
            td.main { (token.name) }
            td { @for scope in token.scopes.iter() { div { (scope) } } }
            td { @for (_, repository) in roles { @if token.repositories.contains(&repository.id) { div { (repository.name) } } } }
            td.nowrap { (time(token.expires_at.into())) }
            td { (form(session, &format!("/account/tokens/{}/revoke", token.id), html! { button { "Revoke" } })) }
        }
    }
}

fn fields(roles: &[(Role, Repository)]) -> Markup {
    html! {
        label { "Name " input name="name" maxlength=(MAX_NAME_LENGTH) required; }
        label { "Days that it lasts" input name="days" type="number" min="1" max=(MAX_DAYS) value="30" required; }
        fieldset {
            legend { "Scopes" }
            label.tick { input type="checkbox" name="scope" value=(Scope::Read) checked; " read: runs, logs and toolchains" }
            label.tick { input type="checkbox" name="scope" value=(Scope::Dispatch); " dispatch: start workflows and bisections, with write access" }
            label.tick { input type="checkbox" name="scope" value=(Scope::Decide); " decide: approve, override, waive, retry, cancel and hold pools, as far as you may" }
        }
        fieldset {
            legend { "Repositories" }
            @for (_, repository) in roles {
                label.tick { input type="checkbox" name="repository" value=(repository.id) checked[roles.len() == 1]; " " (repository.name) }
            }
        }
        button.primary { "Make the token" }
    }
}

async fn create(State(service): Shared, viewer: Viewer, form: Submission) -> HttpResult<Page> {
    let mut wish = Wish {
        name: form.one("name"),
        days: form.one("days").parse().unwrap_or_default(),
        scopes: Vec::new(),
        repositories: viewer.repositories().await?,
    };
    for scope in form.all("scope") {
        let scope = scope.parse().map_err(|_| HttpError::bad_request("a scope is `read`, `dispatch` or `decide`"))?;
        wish.scopes.extend(Some(scope).filter(|scope| !wish.scopes.contains(scope)));
    }
    let asked: Vec<_> = form.all("repository").map(|id| id.parse().ok().map(RepositoryId)).collect();
    wish.repositories.retain(|repository| asked.contains(&Some(repository.id)));
    if wish.repositories.len() < asked.len() {
        return Err(HttpError::not_found("one of those repositories doesn't exist, or you may not see it"));
    }

    let token = tokens::create(&service, &form.session.person, &wish).await?;
    let body = html! {
        h1 { "The token “" (wish.name) "”" }
        p { "Copy it now: it can't be shown again. Paste it into " code { "lockstep login" } ", or set it for a program:" }
        pre tabindex="0" { "export LOCKSTEP_API_TOKEN=" (token.expose()) }
        p { a href="/account" { "Back to your tokens" } }
    };
    Ok(page("A new token", body))
}

async fn revoke(State(service): Shared, Path(id): Path<i64>, form: Submission) -> HttpResult<Redirect> {
    tokens::revoke(&service, &form.session.person, id).await?;
    Ok(Redirect::to("/account"))
}
