//! The one way from a request to a repository's data. What a viewer may not see looks like what doesn't exist.
//!
//! Each method may wait for GitHub, so hold no connection to the database while calling one.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures_util::StreamExt;
use lockstep_protocol::{RepositoryId, RunId};

use super::tokens::{self, Scope, Token};
use super::{Person, Role, Session, cookies, sessions};
use crate::Service;
use crate::http::{HttpError, HttpResult, bearer_token};
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};

const QUESTIONS_AT_ONCE: usize = 8;

#[derive(Clone)]
enum Proof {
    None,
    Session(Session),
    Token(Token),
}

#[derive(Clone)]
pub struct Viewer {
    service: Arc<Service>,
    proof: Proof,
}

impl FromRequestParts<Arc<Service>> for Viewer {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let proof = if let Ok(secret) = bearer_token(&parts.headers) {
            Proof::Token(tokens::find(service, secret).await?.ok_or_else(|| no_token(service))?)
        } else if let Some(secret) = cookies::SESSION.get(service, &parts.headers) {
            sessions::find(service, secret).await?.map_or(Proof::None, Proof::Session)
        } else {
            Proof::None
        };
        let viewer = Self { service: service.clone(), proof };
        parts.extensions.insert(viewer.clone());
        Ok(viewer)
    }
}

fn no_token(service: &Service) -> HttpError {
    let remedy = format!("make one at {}/account", service.public_url);
    HttpError::new(StatusCode::UNAUTHORIZED, format!("the API token is missing, unknown, expired or revoked; {remedy}"))
}

impl Viewer {
    pub fn session(&self) -> Option<&Session> {
        if let Proof::Session(session) = &self.proof { Some(session) } else { None }
    }

    /// Whose rights count for reading the repository.
    fn reader(&self, repository: &Repository) -> Option<&Person> {
        match &self.proof {
            Proof::None => None,
            Proof::Session(session) => Some(&session.person),
            Proof::Token(token) => token.allows(Scope::Read, repository).then_some(&token.owner),
        }
    }

    pub async fn role(&self, repository: &Repository) -> Role {
        let Some(person) = self.reader(repository) else { return Role::Anonymous };
        or_anonymous(self.service.role(person, repository).await, repository)
    }

    async fn is_open_to(&self, person: Option<&Person>, repository: &Repository) -> bool {
        match person {
            Some(person) if repository.private => {
                or_anonymous(self.service.permission(person, repository).await, repository) >= Role::Reader
            }
            _ => !repository.private,
        }
    }

    async fn may_read(&self, repository: &Repository) -> bool {
        self.is_open_to(self.reader(repository), repository).await
    }

    async fn all(&self) -> Result<Vec<Repository>> {
        repositories::all(&mut *self.service.database.read().await?).await
    }

    /// All that the viewer may read.
    pub async fn repositories(&self) -> Result<Vec<Repository>> {
        let keep = |repository| async move { self.may_read(&repository).await.then_some(repository) };
        let asked = futures_util::stream::iter(self.all().await?).map(keep).buffered(QUESTIONS_AT_ONCE);
        Ok(asked.filter_map(std::future::ready).collect().await)
    }

    pub async fn repository(&self, id: RepositoryId) -> HttpResult<Repository> {
        match self.all().await?.into_iter().find(|repository| repository.id == id) {
            Some(repository) if self.may_read(&repository).await => Ok(repository),
            _ => Err(HttpError::not_found("there is no such repository, or you may not see it")),
        }
    }

    /// The repository of that name or, without one, the only one.
    pub async fn choose(&self, name: Option<&str>) -> HttpResult<Repository> {
        repositories::choose(&self.repositories().await?, name, "the repositories that you may see")
    }

    /// `None` stands for the run of something that doesn't exist.
    pub async fn run(&self, id: Option<RunId>) -> HttpResult<(Run, Repository)> {
        let mut connection = self.service.database.read().await?;
        if let Some(id) = id
            && let Some(run) = runs::find(&mut connection, id).await?
        {
            let repository = repositories::get(&mut connection, run.repository_id).await?;
            drop(connection);
            if self.may_read(&repository).await {
                return Ok((run, repository));
            }
        }
        Err(HttpError::not_found("there is no such run, or you may not see it"))
    }

    /// Who starts a workflow, and where. It takes a token: a browser would send its cookie for any site.
    pub async fn dispatcher(&self, name: Option<&str>) -> HttpResult<(&Person, Repository)> {
        let Proof::Token(token) = &self.proof else { return Err(no_token(&self.service)) };
        if !token.scopes.contains(&Scope::Dispatch) {
            return Err(HttpError::forbidden("this token lacks the scope `dispatch`; make one that has it"));
        }
        let mut covered = Vec::new();
        for repository in self.all().await? {
            if token.allows(Scope::Dispatch, &repository) && self.is_open_to(Some(&token.owner), &repository).await {
                covered.push(repository);
            }
        }
        let repository = repositories::choose(&covered, name, "the repositories that this token may start")?;
        tokens::require_writer(&self.service, &token.owner, &repository).await?;
        Ok((&token.owner, repository))
    }
}

/// An error in place of a refusal would show that the repository exists.
fn or_anonymous(role: Result<Role>, repository: &Repository) -> Role {
    role.unwrap_or_else(|error| {
        tracing::warn!(repository = repository.name, "cannot learn someone's rights, so they have none: {error:#}");
        Role::Anonymous
    })
}
