//! The one way from a request to a repository's data. What a viewer may not see looks like what doesn't exist.
//!
//! Each method may wait for GitHub, so hold no connection to the database while calling one.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures_util::StreamExt;
use lockstep_protocol::{RepositoryId, RunId, Via};

use super::tokens::{self, Scope, Token};
use super::{Person, Role, Session, Submission, cookies, sessions};
use crate::Service;
use crate::http::{HttpError, HttpResult, bearer_token};
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};

const QUESTIONS_AT_ONCE: usize = 8;

#[derive(Clone)]
enum Proof {
    None,
    Session(Session),
    /// A session that has sent one of our own forms.
    Form(Session),
    Token(Token),
}

#[derive(Clone)]
pub struct Viewer {
    pub service: Arc<Service>,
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
        if let Proof::Session(session) | Proof::Form(session) = &self.proof { Some(session) } else { None }
    }

    pub fn person(&self) -> Option<&Person> {
        if let Proof::Token(token) = &self.proof { Some(&token.owner) } else { Some(&self.session()?.person) }
    }

    pub fn with_form(self, form: &Submission) -> Self {
        Self { proof: Proof::Form(form.session.clone()), ..self }
    }

    /// Whose rights count for reading the repository.
    fn reader(&self, repository: &Repository) -> Option<&Person> {
        match &self.proof {
            Proof::None => None,
            Proof::Session(session) | Proof::Form(session) => Some(&session.person),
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

    /// The repository of that name or, without one, all.
    pub async fn among(&self, name: Option<&str>) -> HttpResult<Vec<Repository>> {
        Ok(if name.is_some() { vec![self.choose(name).await?] } else { self.repositories().await? })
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

    /// Who acts, and the repositories that they may see and their token covers. It takes a token or a form: a browser
    /// would send its cookie alone for any site.
    pub async fn actor(&self, scope: Scope) -> HttpResult<(Actor, Vec<Repository>)> {
        let (person, token) = match &self.proof {
            Proof::Form(session) => (&session.person, None),
            Proof::Token(token) if token.scopes.contains(&scope) => (&token.owner, Some(token)),
            Proof::Token(_) => {
                return Err(HttpError::forbidden(format!(
                    "this token lacks the scope `{scope}`; make one that has it"
                )));
            }
            Proof::None | Proof::Session(_) => return Err(no_token(&self.service)),
        };
        let mut covered = Vec::new();
        for repository in self.all().await? {
            if token.is_none_or(|it| it.allows(scope, &repository)) && self.is_open_to(Some(person), &repository).await
            {
                covered.push(repository);
            }
        }
        Ok((Actor { person: person.clone(), via: token.map_or(Via::Dashboard, |_| Via::Api) }, covered))
    }

    /// Who starts jobs, and where.
    pub async fn dispatcher(&self, name: Option<&str>) -> HttpResult<(Actor, Repository)> {
        let (actor, covered) = self.actor(Scope::Dispatch).await?;
        let repository = repositories::choose(&covered, name, "the repositories in which you may start jobs")?;
        tokens::require_writer(&self.service, &actor.person, &repository).await?;
        Ok((actor, repository))
    }
}

pub struct Actor {
    pub person: Person,
    pub via: Via,
}

/// An error in place of a refusal would show that the repository exists.
fn or_anonymous(role: Result<Role>, repository: &Repository) -> Role {
    role.unwrap_or_else(|error| {
        tracing::warn!(repository = repository.name, "cannot learn someone's rights, so they have none: {error:#}");
        Role::Anonymous
    })
}
