//! A browser's login, and the forms that it sends.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Form, RequestExt};
use lockstep_protocol::Secret;

use super::{Person, Viewer, digest, is_same_secret};
use crate::Service;
use crate::database::{Millis, Write, plain};
use crate::http::{HttpError, HttpResult};

/// The field in which every form carries [`Session::csrf`].
pub const CSRF_FIELD: &str = "csrf";

#[derive(Clone)]
pub struct Session {
    pub person: Person,
    secret: Secret,
}

fn hash(secret: &str) -> String {
    digest("session", secret)
}

/// Returns the cookie's value, of which the database keeps only a hash.
pub async fn start(service: &Service, person: &Person, replaced: Option<&str>) -> Result<Secret> {
    let (secret, now) = (Secret::random(), Millis::now());
    let mut write = service.database.write().await?;
    let upsert =
        sqlx::query("INSERT INTO people (id, login) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET login = $2");
    upsert.bind(person.id).bind(plain(&person.login)).execute(&mut *write).await?;
    remove(&mut write, replaced.unwrap_or_default()).await?;
    let insert = sqlx::query("INSERT INTO sessions (hash, person_id, expires_at) VALUES ($1, $2, $3)");
    let insert = insert.bind(hash(secret.expose())).bind(person.id).bind(now.plus(service.config.timing.session));
    insert.execute(&mut *write).await?;
    write.commit().await?;
    Ok(secret)
}

/// Those that have expired go with it.
async fn remove(write: &mut Write, secret: &str) -> Result<()> {
    let delete = sqlx::query("DELETE FROM sessions WHERE hash = $1 OR expires_at <= $2");
    delete.bind(hash(secret)).bind(Millis::now()).execute(&mut **write).await?;
    Ok(())
}

pub async fn find(service: &Service, secret: String) -> Result<Option<Session>> {
    let select = sqlx::query_as(
        "SELECT people.* FROM sessions JOIN people ON people.id = person_id WHERE hash = $1 AND expires_at > $2",
    );
    let select = select.bind(hash(&secret)).bind(Millis::now());
    let person = select.fetch_optional(&mut *service.database.read().await?).await?;
    Ok(person.map(|person| Session { person, secret: secret.into() }))
}

/// Logs someone out of every browser.
pub async fn end_sessions_of(service: &Service, login: &str) -> Result<()> {
    let mut write = service.database.write().await?;
    let delete =
        sqlx::query("DELETE FROM sessions WHERE person_id IN (SELECT id FROM people WHERE LOWER(login) = LOWER($1))");
    delete.bind(plain(login)).execute(&mut *write).await?;
    write.commit().await
}

impl Session {
    /// What shows that a form came from one of this session's own pages.
    pub fn csrf(&self) -> String {
        digest("form", self.secret.expose())
    }

    pub async fn end(&self, service: &Service) -> Result<()> {
        let mut write = service.database.write().await?;
        remove(&mut write, self.secret.expose()).await?;
        write.commit().await
    }
}

/// An API token is no session: it must not be able to make others.
impl FromRequestParts<Arc<Service>> for Session {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        let session = Viewer::from_request_parts(parts, service).await?.session().cloned();
        session.ok_or_else(|| HttpError::new(StatusCode::UNAUTHORIZED, "you have to log in first"))
    }
}

/// A form that a logged-in person sent from one of our pages. Every form is read through this.
pub struct Submission {
    pub session: Session,
    pub fields: Vec<(String, String)>,
}

impl Submission {
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn one(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default().trim()
    }

    pub fn given(&self, name: &str) -> Option<String> {
        Some(self.one(name)).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(&self, name: &str) -> HttpResult<T> {
        let text = self.given(name).ok_or_else(|| HttpError::bad_parameter(name, "it has to be filled in"))?;
        text.parse().map_err(|cause| HttpError::bad_parameter(name, cause))
    }
}

impl FromRequest<Arc<Service>> for Submission {
    type Rejection = HttpError;

    async fn from_request(mut request: Request, service: &Arc<Service>) -> HttpResult<Self> {
        let session: Session = request.extract_parts_with_state(service).await?;
        let fields = Form::from_request(request, service).await.map(|form| form.0).unwrap_or_default();
        let form = Self { session, fields };
        if !is_same_secret(&form.session.csrf(), form.one(CSRF_FIELD)) {
            return Err(HttpError::forbidden("this form is not from your session's pages; reload it and try again"));
        }
        Ok(form)
    }
}
