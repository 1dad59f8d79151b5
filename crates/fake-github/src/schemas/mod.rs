//! Checking traffic against GitHub's published schemas.

mod document;

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use axum::Extension;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use document::Document;
use serde_json::Value;

use crate::rest::Refusal;
use crate::{FakeGithub, Webhook};

const JSON_SCHEMA: &str = "/content/application~1json/schema";

pub(crate) struct Schemas {
    rest: Document,
    webhooks: Document,
}

impl Schemas {
    pub fn published() -> Result<&'static Self> {
        static PUBLISHED: LazyLock<Result<Schemas>> = LazyLock::new(|| {
            let packages: PathBuf = std::env::var_os("GITHUB_SCHEMAS")
                .context("GITHUB_SCHEMAS is not set: run scripts/test, which installs GitHub's schemas and sets it")?
                .into();
            let read = |package| Document::read(&packages, package);
            Ok(Schemas { rest: read("@octokit/openapi")?, webhooks: read("@octokit/openapi-webhooks")? })
        });
        PUBLISHED.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    fn check_webhook(&self, webhook: &Webhook) -> Vec<String> {
        let action = webhook.body["action"].as_str().map(|action| format!("-{action}")).unwrap_or_default();
        let name = format!("{}{action}", webhook.event).replace('_', "-");
        let check = || {
            let described = self.webhooks.webhooks.get(&name).and_then(|methods| methods.get("post"));
            let operation: Value = serde_json::from_str(described.context("GitHub has no such webhook")?.get())?;
            let schema = operation["requestBody"].pointer(JSON_SCHEMA).context("GitHub describes no payload")?;
            self.webhooks.errors(schema, &webhook.body)
        };
        violations(&format!("webhook {name}"), check())
    }

    /// The operation that serves a request, and its path's template. Fixed segments win over parameters.
    fn operation(&self, request: &Parts) -> Result<(&str, Value)> {
        let (method, path) = (request.method.as_str().to_lowercase(), request.uri.path());
        let fits = |template: &str| {
            template.matches('/').count() == path.matches('/').count()
                && template
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
        };
        let (template, operation) = (self.rest.paths.iter().filter(|(template, _)| fits(template)))
            .filter_map(|(template, methods)| Some((template, methods.get(&method)?)))
            .min_by_key(|(template, _)| (template.matches('{').count(), *template))
            .context("GitHub has no such route")?;
        Ok((template, serde_json::from_str(operation.get())?))
    }

    fn check_parameters(&self, template: &str, operation: &Value, request: &Parts) -> Result<Vec<String>> {
        let described = operation["parameters"].as_array().into_iter().flatten();
        let described = described.map(|parameter| self.rest.follow(parameter)).collect::<Result<Vec<_>>>()?;
        let segments = template.split('/').zip(request.uri.path().split('/'));
        let in_path = segments.filter_map(|(wanted, given)| {
            Some(("path", (wanted.strip_prefix('{')?.strip_suffix('}')?.into(), given.into())))
        });
        let in_query =
            form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).map(|pair| ("query", pair));

        let mut errors = Vec::new();
        for (place, (name, text)) in in_path.chain(in_query) {
            let Some(parameter) = described.iter().find(|it| it["in"] == place && it["name"] == *name) else {
                errors.push(format!("GitHub has no parameter `{name}` here"));
                continue;
            };
            let schema = &parameter["schema"];
            // GitHub's docs give `created` the syntax of a search, and its schema only that of one time.
            let text = text.split_once("..").filter(|_| name == "created").map_or(&*text, |(from, _)| from);
            let typed =
                serde_json::from_str(text).ok().filter(|_| schema["type"] == "integer" || schema["type"] == "boolean");
            let found = self.rest.errors(schema, &typed.unwrap_or_else(|| text.into()))?;
            errors.extend(found.iter().map(|error| format!("`{name}` {error}")));
        }
        Ok(errors)
    }

    /// Checks the body of a request or a response, where GitHub describes one.
    fn check_body(&self, description: &Value, body: &[u8]) -> Result<Vec<String>> {
        match self.rest.follow(description)?.pointer(JSON_SCHEMA) {
            Some(schema) => self.rest.errors(schema, &serde_json::from_slice(body).context("it is not JSON")?),
            None => Ok(Vec::new()),
        }
    }

    fn check_request(&self, request: &Parts, body: &[u8]) -> Result<Vec<String>> {
        let (template, operation) = self.operation(request)?;
        let mut errors = self.check_parameters(template, &operation, request)?;
        if !body.is_empty() || operation["requestBody"]["required"] == true {
            errors.extend(self.check_body(operation.get("requestBody").context("GitHub takes no body here")?, body)?);
        }
        Ok(errors)
    }

    fn check_response(&self, request: &Parts, status: StatusCode, body: &[u8]) -> Result<Vec<String>> {
        // An unknown route is the request's violation.
        let Ok((_, operation)) = self.operation(request) else { return Ok(Vec::new()) };
        let description = &operation["responses"][status.as_str()];
        // GitHub lists every success, but only some of its errors.
        anyhow::ensure!(!status.is_success() || !description.is_null(), "GitHub never answers with this status");
        self.check_body(description, body)
    }
}

fn violations(subject: &str, checked: Result<Vec<String>>) -> Vec<String> {
    let errors = checked.unwrap_or_else(|error| vec![format!("{error:#}")]);
    errors.iter().map(|error| format!("{subject}: {error}")).collect()
}

impl FakeGithub {
    /// Adds a webhook's faults to the violations. This is done for each new one, but not for one that a test altered.
    pub fn validate_webhook(&self, webhook: &Webhook) {
        self.validate(|schemas| schemas.check_webhook(webhook));
    }

    fn validate(&self, check: impl FnOnce(&Schemas) -> Vec<String>) {
        let found = self.shared.schemas.map(check).unwrap_or_default();
        self.state().violations.extend(found);
    }
}

pub(crate) async fn watch_calls(
    Extension(github): Extension<FakeGithub>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let read = async |body| to_bytes(body, usize::MAX).await.map_err(anyhow::Error::from);
    let (request, body) = request.into_parts();
    let (call, body) = (format!("{} {}", request.method, request.uri.path()), read(body).await?);
    // Before the call takes effect, so that a test which waits for the effect finds the violation too.
    github.validate(|schemas| violations(&format!("{call}, request"), schemas.check_request(&request, &body)));

    let (response, body) = next.run(Request::from_parts(request.clone(), body.into())).await.into_parts();
    let (status, body) = (response.status, read(body).await?);
    let subject = format!("{call}, response {}", status.as_str());
    github.validate(|schemas| violations(&subject, schemas.check_response(&request, status, &body)));
    Ok(Response::from_parts(response, body.into()))
}
