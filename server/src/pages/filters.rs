//! A page's filters: a form whose fields are those of its question, so that the view's state is its URL.

use axum::http::StatusCode;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::Value;

use super::frame::{Page, alert, page};
use super::parts::empty;
use crate::access::Viewer;
use crate::http::HttpResult;

pub struct Filters {
    values: Value,
    repositories: Vec<String>,
    pub repository: Option<String>,
    pub default_branch: String,
    is_of_one: bool,
}

impl Filters {
    /// For a view of all the viewer's repositories, or of the one that is named.
    pub async fn of_any(viewer: &Viewer, repository: &Option<String>, question: &impl Serialize) -> HttpResult<Self> {
        let chosen = if repository.is_some() { Some(viewer.choose(repository.as_deref()).await?) } else { None };
        let repositories = viewer.repositories().await?.into_iter().map(|it| it.name).collect();
        let (repository, default_branch) = chosen.map(|it| (it.name, it.default_branch)).unzip();
        let (values, default_branch) = (serde_json::to_value(question)?, default_branch.unwrap_or_default());
        Ok(Self { values, repositories, repository, default_branch, is_of_one: false })
    }

    /// For a view of one repository: the first, unless one is named.
    pub async fn of_one(viewer: &Viewer, repository: &Option<String>, question: &impl Serialize) -> HttpResult<Self> {
        let first = viewer.repositories().await?.into_iter().next().map(|it| it.name);
        Ok(Self { is_of_one: true, ..Self::of_any(viewer, &repository.clone().or(first), question).await? })
    }

    pub fn repository(&self) -> &str {
        self.repository.as_deref().unwrap_or_default()
    }

    pub fn value(&self, name: &str) -> String {
        match &self.values[name] {
            Value::String(text) => text.clone(),
            Value::Null | Value::Bool(false) => String::new(),
            other => other.to_string(),
        }
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| !self.value(name).is_empty())
    }

    pub fn text(&self, name: &str, label: &str, hint: &str) -> Markup {
        html! {
            label class=[matches!(name, "name" | "text").then_some("wide")] {
                (label) input name=(name) value=(self.value(name)) placeholder=(hint) autocapitalize="off" spellcheck="false";
            }
        }
    }

    pub fn branch(&self) -> Markup {
        self.text("branch", "Branch", &self.default_branch)
    }

    pub fn choice(&self, name: &str, label: &str, options: impl IntoIterator<Item = impl ToString>) -> Markup {
        let (chosen, mut options) = (self.value(name), Vec::from_iter(options.into_iter().map(|it| it.to_string())));
        if !chosen.is_empty() && !options.iter().any(|option| option.eq_ignore_ascii_case(&chosen)) {
            options.push(chosen.clone());
        }
        html! {
            label {
                (label)
                select name=(name) {
                    option value="" { "Any" }
                    @for option in &options { option value=(option) selected[option.eq_ignore_ascii_case(&chosen)] { (option.replace('_', " ")) } }
                }
            }
        }
    }

    pub fn form(&self, fields: Markup) -> Markup {
        self.form_with(fields, html! {})
    }

    /// `after` follows the button.
    pub fn form_with(&self, fields: Markup, after: Markup) -> Markup {
        html! {
            form.filters role="search" {
                @if self.repositories.len() > 1 {
                    label {
                        "Repository"
                        select name="repository" {
                            @if !self.is_of_one { option value="" { "All" } }
                            @for name in &self.repositories { option selected[name == self.repository()] { (name) } }
                        }
                    }
                }
                (fields)
                button { "Show" }
                (after)
            }
        }
    }

    /// A wrong filter gets its 400 on the page itself, where it can be put right.
    pub async fn page(
        &self,
        title: &str,
        top: Markup,
        body: impl Future<Output = HttpResult<Markup>>,
    ) -> HttpResult<Page> {
        let (status, body) = if self.repositories.is_empty() {
            let text = "There is nothing to show yet. A repository appears here after its first push or pull request, \
                        and a private one only to those who have logged in and may read it.";
            return Ok(page(title, html! { h1 { (title) } (empty(text)) }));
        } else {
            match body.await {
                Ok(body) => (StatusCode::OK, body),
                Err(error) if error.status.is_client_error() => (error.status, alert(&error)),
                Err(error) => return Err(error),
            }
        };
        let mut page = page(title, html! { h1 { (title) } (top) div #view { (body) } });
        page.status = status;
        Ok(page.of(self.repository.as_deref().filter(|_| self.repositories.len() > 1)))
    }
}
