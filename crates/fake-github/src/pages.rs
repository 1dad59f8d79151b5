//! The pages that a person sees in the demo. Nobody logs in: each form asks whom to act as.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::Deserialize;

use crate::git::DEFAULT_BRANCH;
use crate::pull::PullState;
use crate::{CheckRun, FakeGithub, Pull, Repository};

const STYLE: &str = "\
    :root { color-scheme: light dark; font-family: system-ui, sans-serif; line-height: 1.5 }\
    body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }\
    article { border: 1px solid #8886; border-radius: 6px; margin: .75rem 0; padding: .5rem 1rem }\
    pre { white-space: pre-wrap; overflow-wrap: anywhere }\
    label { display: block; margin: .5rem 0 }\
    textarea { display: block; width: 100%; box-sizing: border-box }";

pub(crate) type Answer<T> = Result<T, (StatusCode, String)>;
type RepositoryPath = Path<(String, String)>;
type PullPath = Path<(String, String, u64)>;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{owner}/{name}", get(repository_page))
        .route("/{owner}/{name}/pulls", post(open_pull))
        .route("/{owner}/{name}/pull/{number}", get(pull_page))
        .route("/{owner}/{name}/pull/{number}/comments", post(comment))
}

async fn repository_page(Extension(github): Extension<FakeGithub>, path: RepositoryPath) -> Answer<Markup> {
    let repository = find_repository(&github, path)?;
    let content = html! {
        h2 { "Pull requests" }
        ul {
            @for pull in repository.pulls() {
                @let record = pull.record();
                li { a href=(pull.html_url()) { "#" (record.number) " " (record.title) } " · " (state_name(&record.state)) }
            }
        }
        h2 { "Try a change" }
        p { "Clone " code { (repository.clone_url()) } ", push a branch, and open a pull request from it." }
        form method="post" action={ (repository.html_url()) "/pulls" } {
            (user_field(&github))
            label { "Branch " input name="branch" required; }
            label { "Title " input name="title" required; }
            button { "Open a pull request" }
        }
    };
    Ok(page(&repository.full_name(), content))
}

async fn pull_page(Extension(github): Extension<FakeGithub>, path: PullPath) -> Answer<Markup> {
    let pull = find_pull(&github, path)?;
    let (record, repository) = (pull.record(), &pull.repository);
    let checks = repository.latest_check_runs(&record.head);
    let content = html! {
        p {
            strong { (state_name(&record.state)) } " · " (record.author.login) " proposes " code { (record.head) }
            " for " code { (record.base) } " in " a href=(repository.html_url()) { (repository.full_name()) }
        }
        h2 { "Checks" }
        @if checks.is_empty() { p { "None yet. Reload the page to see new ones." } }
        @for run in &checks { (check(run)) }
        h2 { "Comments" }
        @for comment in &record.comments {
            article id={ "issuecomment-" (comment.id) } { strong { (comment.user) } (markdown(&comment.body)) }
        }
        form method="post" action={ (pull.html_url()) "/comments" } {
            (user_field(&github))
            label { "Comment" textarea name="body" rows="4" required {} }
            button { "Comment" }
        }
    };
    Ok(page(&format!("{} #{}", record.title, record.number), content))
}

#[derive(Deserialize)]
struct NewComment {
    user: String,
    body: String,
}

async fn comment(
    Extension(github): Extension<FakeGithub>,
    path: PullPath,
    Form(form): Form<NewComment>,
) -> Answer<Redirect> {
    let pull = find_pull(&github, path)?;
    require_user(&github, &form.user)?;
    let id = pull.comment(&form.user, &form.body).await.map_err(refused)?;
    Ok(Redirect::to(&format!("{}#issuecomment-{id}", pull.html_url())))
}

#[derive(Deserialize)]
struct NewPull {
    user: String,
    branch: String,
    title: String,
}

async fn open_pull(
    Extension(github): Extension<FakeGithub>,
    path: RepositoryPath,
    Form(form): Form<NewPull>,
) -> Answer<Redirect> {
    let repository = find_repository(&github, path)?;
    require_user(&github, &form.user)?;
    let pull = repository.open_pull_from(&form.user, DEFAULT_BRANCH, &form.title, form.branch.trim()).await;
    Ok(Redirect::to(&pull.map_err(refused)?.html_url()))
}

fn find_repository(github: &FakeGithub, Path((owner, name)): RepositoryPath) -> Answer<Repository> {
    github.repository(&owner, &name).ok_or((StatusCode::NOT_FOUND, format!("There is no repository {owner}/{name}\n")))
}

fn find_pull(github: &FakeGithub, Path((owner, name, number)): PullPath) -> Answer<Pull> {
    let pull = find_repository(github, Path((owner, name)))?.pull(number);
    pull.ok_or((StatusCode::NOT_FOUND, format!("There is no pull request {number}\n")))
}

pub(crate) fn require_user(github: &FakeGithub, login: &str) -> Answer<()> {
    let known: Vec<_> = github.users().into_iter().map(|user| user.login).collect();
    if known.iter().any(|known| known.eq_ignore_ascii_case(login)) {
        return Ok(());
    }
    Err(refused(format!("There is no user `{login}`: choose one of {}", known.join(", "))))
}

pub(crate) fn refused(reason: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::UNPROCESSABLE_ENTITY, format!("{reason}\n"))
}

fn state_name(state: &PullState) -> &'static str {
    match state {
        PullState::Open => "Open",
        PullState::Closed { merge_commit: None, .. } => "Closed",
        PullState::Closed { merge_commit: Some(_), .. } => "Merged",
    }
}

fn check(run: &CheckRun) -> Markup {
    let link = run.details_url.as_ref().filter(|url| is_web_address(url));
    html! {
        article {
            strong { (run.name) } " · " (run.conclusion.as_ref().unwrap_or(&run.status))
            @if let Some(link) = link { " · " a href=(link) { "Details" } }
            @if !run.title.is_empty() { details open[run.conclusion.as_deref() != Some("success")] { summary { (run.title) } (markdown(&run.summary)) } }
        }
    }
}

/// Another scheme, such as `javascript:`, would run as code.
fn is_web_address(url: &str) -> bool {
    url.starts_with("http://") || url.starts_with("https://")
}

/// HTML in it is shown as text, but for comments, which GitHub hides too.
fn markdown(text: &str) -> Markup {
    let harmless = Parser::new_ext(text, Options::ENABLE_TABLES).map(|event| match event {
        Event::Html(html) if html.starts_with("<!--") => Event::SoftBreak,
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id }) => {
            let dest_url = if is_web_address(&dest_url) { dest_url } else { "#".into() };
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, harmless);
    PreEscaped(html)
}

pub(crate) fn user_field(github: &FakeGithub) -> Markup {
    html! { label { "As " select name="user" { @for user in github.users() { option { (user.login) } } } } }
}

pub(crate) fn page(title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (STYLE) }
            }
            body { small { "A local stand-in for GitHub" } h1 { (title) } (content) }
        }
    }
}
