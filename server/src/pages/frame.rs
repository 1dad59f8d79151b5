//! What surrounds every page: the head, and who is logged in.

use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, RequestExt};
use maud::{DOCTYPE, Markup, html};

use crate::access::{CSRF_FIELD, Session};
use crate::http::{HttpError, Shared};

/// Where programs call. Their errors stay JSON.
const FOR_PROGRAMS: [&str; 4] = ["/api/", "/webhooks/", "/healthz", "/metrics"];

#[derive(Clone)]
pub struct Page {
    title: String,
    is_changing: bool,
    body: Markup,
}

pub fn page(title: &str, is_changing: bool, body: Markup) -> Page {
    Page { title: title.to_owned(), is_changing, body }
}

/// [`frame`] gives it its body.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// Renders what a route answered with, if that is a [`Page`] or an error that a person will read.
pub async fn frame(State(service): Shared, mut request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    if FOR_PROGRAMS.iter().any(|prefix| uri.path().starts_with(prefix)) {
        return next.run(request).await;
    }
    let can_return = request.method() == Method::GET && !uri.path().starts_with("/login");
    let here = uri.path_and_query().filter(|_| can_return).map_or("/", |here| here.as_str());
    let session: Option<Session> = request.extract_parts_with_state(&service).await.ok();

    let (mut parts, body) = next.run(request).await.into_parts();
    let Some(page) = parts.extensions.remove().or_else(|| parts.extensions.remove().map(error_page)) else {
        return Response::from_parts(parts, body);
    };
    let corner = html! {
        @if let Some(session) = &session {
            a href="/account" { (session.person.login) }
            (form(session, "/logout", html! { button { "Log out" } }))
        } @else if service.github().is_ok_and(|github| github.login.is_some()) {
            a href={ "/login?next=" (String::from_iter(form_urlencoded::byte_serialize(here.as_bytes()))) } { "Log in" }
        }
    };
    parts.headers.remove(CONTENT_TYPE);
    parts.headers.remove(CONTENT_LENGTH);
    (parts, render(&page, &corner)).into_response()
}

pub fn form(session: &Session, action: &str, fields: Markup) -> Markup {
    html! { form method="post" action=(action) { input type="hidden" name=(CSRF_FIELD) value=(session.csrf()); (fields) } }
}

fn error_page(error: HttpError) -> Page {
    page("Not shown", false, html! { h1 { "This page can't be shown" } p { "The cause: " (error.message) "." } })
}

fn render(page: &Page, corner: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if page.is_changing { meta http-equiv="refresh" content="10"; }
                title { (page.title) " · Lockstep" }
                link rel="stylesheet" href="/style.css";
            }
            body {
                header { a href="/" { "Lockstep" } nav { (corner) } }
                main { (page.body) }
            }
        }
    }
}
