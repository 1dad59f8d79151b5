//! What surrounds every page: the head, the navigation, and who is logged in.

use std::sync::LazyLock;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, RequestExt};
use lockstep_store::Digest;
use maud::{DOCTYPE, Markup, html};

use super::parts::{address, prose};
use crate::access::{CSRF_FIELD, Session};
use crate::http::{HttpError, Routes, Shared};

/// Where programs call. Their errors stay JSON.
const FOR_PROGRAMS: [&str; 5] = ["/api/", "/webhooks/", "/healthz", "/readyz", "/metrics"];

const ASSETS: [(&str, &str, &str); 3] = [
    ("/style.css", "text/css", include_str!("assets/style.css")),
    ("/script.js", "text/javascript", include_str!("assets/script.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Its name, the key that follows `g`, and the paths that belong to it. The first is its own.
const SECTIONS: [(&str, char, &[&str]); 9] = [
    ("Inbox", 'i', &["/inbox"]),
    ("Runs", 'r', &["/", "/runs", "/jobs", "/results", "/attempts", "/test-steps"]),
    ("Commits", 'c', &["/commits", "/start"]),
    ("Tests", 't', &["/tests", "/test", "/flaky", "/slow", "/never-ran", "/bisect", "/bisections"]),
    ("Features", 'f', &["/features"]),
    ("Compare", 'd', &["/compare"]),
    ("Pools", 'p', &["/pools"]),
    ("Trends", 'n', &["/trends"]),
    ("Audit", 'a', &["/audit"]),
];

/// An asset's address changes with its content, so a browser may keep it for good.
pub fn assets() -> Routes {
    ASSETS.into_iter().fold(Routes::new(), |routes, (path, kind, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000")], text)))
    })
}

#[derive(Clone)]
pub struct Page {
    title: String,
    body: Markup,
    pub status: StatusCode,
    is_live: bool,
    /// The navigation's links stay in it.
    repository: Option<String>,
}

pub fn page(title: &str, body: Markup) -> Page {
    Page { title: title.to_owned(), body, status: StatusCode::OK, is_live: false, repository: None }
}

impl Page {
    /// The script keeps such a page up to date.
    pub fn live(self, is_live: bool) -> Self {
        Self { is_live: is_live && self.status.is_success(), ..self }
    }

    pub fn of(self, repository: Option<&str>) -> Self {
        Self { repository: repository.map(str::to_owned), ..self }
    }
}

/// [`frame`] gives it its body.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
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
            (form(session, "/logout", html! { button.plain { "Log out" } }))
        } @else if service.github().is_ok_and(|github| github.login.is_some()) {
            a href=(address("/login", &[("next", here)])) { "Log in" }
        }
    };
    parts.headers.remove(CONTENT_TYPE);
    parts.headers.remove(CONTENT_LENGTH);
    let section = format!("/{}", uri.path().split('/').nth(1).unwrap_or_default());
    (parts, render(&page, &section, &corner)).into_response()
}

pub fn form(session: &Session, action: &str, fields: Markup) -> Markup {
    html! { form method="post" action=(action) { input type="hidden" name=(CSRF_FIELD) value=(session.csrf()); (fields) } }
}

pub fn alert(error: &HttpError) -> Markup {
    let (mut letters, stop) = (error.message.chars(), if error.message.ends_with('.') { "" } else { "." });
    let sentence = format!(
        "{}{}{stop}",
        String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase)),
        letters.as_str()
    );
    html! { p.alert role="alert" { (prose(&sentence)) } }
}

fn error_page(error: HttpError) -> Page {
    let title = match error.status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "Not allowed",
        status if status.is_client_error() => "Refused",
        _ => "Something went wrong",
    };
    page(title, html! { h1 { (title) } (alert(&error)) })
}

fn render(page: &Page, section: &str, corner: &Markup) -> Markup {
    static VERSION: LazyLock<Digest> = LazyLock::new(|| Digest::of(ASSETS.map(|(.., text)| text).concat().as_bytes()));
    let asset = |path: &str| format!("{path}?{:.8}", *VERSION);
    let repository = [("repository", page.repository.as_deref().unwrap_or_default())];
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · Lockstep" }
                link rel="icon" href=(asset("/icon.svg"));
                link rel="stylesheet" href=(asset("/style.css"));
                script src=(asset("/script.js")) {}
            }
            body {
                header {
                    a.skip href="#main" { "Skip to the content" }
                    a.brand href="/" { img src=(asset("/icon.svg")) alt="" width="20" height="20"; "Lockstep" }
                    nav aria-label="Sections" {
                        @for (name, key, paths) in SECTIONS {
                            a href=(address(paths[0], &repository)) data-go=(key) aria-current=[paths.contains(&section).then_some("page")] { (name) }
                        }
                    }
                    div.corner {
                        span #status role="status" {}
                        button.plain.scripted #theme type="button" title="Switch between light and dark" aria-label="Switch between light and dark" { "◐" }
                        button.plain.scripted #help type="button" title="Keyboard shortcuts" aria-label="Keyboard shortcuts" { "?" }
                        (corner)
                    }
                }
                main #main data-live[page.is_live] { (page.body) }
                (shortcuts())
            }
        }
    }
}

fn shortcuts() -> Markup {
    html! {
        dialog #shortcuts aria-label="Keyboard shortcuts" {
            h2 { "Keyboard shortcuts" }
            dl {
                dt { kbd { "j" } " " kbd { "k" } } dd { "Next and previous item" }
                dt { kbd { "/" } } dd { "Search or filter" }
                dt { kbd { "e" } } dd { "A log's first error" }
                @for (name, key, _) in SECTIONS { dt { kbd { "g" } " " kbd { (key) } } dd { (name) } }
            }
            form method="dialog" { label.tick { input #keys type="checkbox"; "Use these keys" } button { "Close" } }
        }
    }
}
