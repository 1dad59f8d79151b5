//! API tokens. One narrows what its owner may do at the time of each request, and never adds to it.

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{RepositoryId, Secret};
use serde::{Deserialize, Serialize};

use super::{Person, Role, digest};
use crate::Service;
use crate::database::{Json, Millis};
use crate::http::{HttpError, HttpResult};
use crate::repositories::Repository;

pub const MAX_DAYS: u64 = 366;
pub const MAX_NAME_LENGTH: usize = 100;
const MAX_TOKENS: i64 = 100;
/// Lets a scanner for leaked secrets know one.
const PREFIX: &str = "lockstep_";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Read,
    Dispatch,
    Decide,
}

#[derive(Clone, sqlx::FromRow)]
pub struct Token {
    #[sqlx(rename = "token_id")]
    pub id: i64,
    #[sqlx(flatten)]
    pub owner: Person,
    pub name: String,
    pub scopes: Json<Vec<Scope>>,
    pub repositories: Json<Vec<RepositoryId>>,
    pub expires_at: Millis,
}

impl Token {
    pub(super) fn allows(&self, scope: Scope, repository: &Repository) -> bool {
        self.scopes.contains(&scope) && self.repositories.contains(&repository.id)
    }
}

macro_rules! live_tokens_where {
    ($condition:literal) => {
        concat!(
            "SELECT api_tokens.id AS token_id, people.id, login, name, scopes, repositories, expires_at
             FROM api_tokens JOIN people ON people.id = person_id WHERE expires_at > $1 AND ",
            $condition
        )
    };
}

fn hash(secret: &str) -> String {
    digest("token", secret)
}

pub(super) async fn find(service: &Service, secret: &str) -> Result<Option<Token>> {
    let select = sqlx::query_as(live_tokens_where!("hash = $2")).bind(Millis::now()).bind(hash(secret));
    Ok(select.fetch_optional(&mut *service.database.read().await?).await?)
}

pub async fn of(service: &Service, owner: &Person) -> Result<Vec<Token>> {
    let select = sqlx::query_as(live_tokens_where!("person_id = $2 ORDER BY api_tokens.id"));
    Ok(select.bind(Millis::now()).bind(owner.id).fetch_all(&mut *service.database.read().await?).await?)
}

pub struct Wish<'a> {
    pub name: &'a str,
    pub scopes: Vec<Scope>,
    pub repositories: Vec<Repository>,
    pub days: u64,
}

impl Wish<'_> {
    fn flaw(&self) -> Option<String> {
        if !(1..=MAX_NAME_LENGTH).contains(&self.name.chars().count()) || self.name.contains(char::is_control) {
            Some(format!("a token needs a name of one line, with {MAX_NAME_LENGTH} characters at most"))
        } else if self.scopes.is_empty() || self.repositories.is_empty() {
            Some("a token needs at least one scope and one repository".to_owned())
        } else {
            (!(1..=MAX_DAYS).contains(&self.days)).then(|| format!("a token lasts from 1 to {MAX_DAYS} days"))
        }
    }
}

/// Returns the token, of which the database keeps only a hash.
pub async fn create(service: &Service, owner: &Person, wish: &Wish<'_>) -> HttpResult<Secret> {
    if let Some(flaw) = wish.flaw() {
        return Err(HttpError::bad_request(flaw));
    }
    if wish.scopes.contains(&Scope::Dispatch) {
        for repository in &wish.repositories {
            require_writer(service, owner, repository).await?;
        }
    }
    let (secret, now) = (format!("{PREFIX}{}", Secret::random().expose()), Millis::now());
    let mut write = service.database.write().await?;
    sqlx::query("DELETE FROM api_tokens WHERE expires_at <= $1").bind(now).execute(&mut *write).await?;
    let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM api_tokens WHERE person_id = $1").bind(owner.id);
    if count.fetch_one(&mut *write).await? >= MAX_TOKENS {
        return Err(HttpError::bad_request(format!("you have {MAX_TOKENS} tokens already; revoke one first")));
    }
    sqlx::query(
        "INSERT INTO api_tokens (hash, person_id, name, scopes, repositories, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6)",
    )
    .bind(hash(&secret))
    .bind(owner.id)
    .bind(wish.name)
    .bind(Json(&wish.scopes))
    .bind(Json(wish.repositories.iter().map(|repository| repository.id).collect::<Vec<_>>()))
    .bind(now.plus(Duration::from_hours(24 * wish.days)))
    .execute(&mut *write)
    .await?;
    write.commit().await?;
    tracing::info!(login = owner.login, name = wish.name, "someone made an API token");
    Ok(secret.into())
}

pub(super) async fn require_writer(service: &Service, person: &Person, repository: &Repository) -> HttpResult<()> {
    let (login, name) = (&person.login, &repository.name);
    match service.permission(person, repository).await {
        Ok(role) if role >= Role::Writer => Ok(()),
        Ok(_) => Err(HttpError::forbidden(format!(
            "starting jobs (`dispatch`) needs write access to {name}, which {login} lacks"
        ))),
        Err(error) => {
            tracing::warn!(login, repository = name, "cannot learn someone's rights: {error:#}");
            let message = format!("GitHub did not say whether {login} may write to {name}; try again");
            Err(HttpError::new(axum::http::StatusCode::BAD_GATEWAY, message))
        }
    }
}

pub async fn revoke(service: &Service, owner: &Person, id: i64) -> HttpResult<()> {
    let mut write = service.database.write().await?;
    let delete = sqlx::query("DELETE FROM api_tokens WHERE id = $1 AND person_id = $2").bind(id).bind(owner.id);
    if delete.execute(&mut *write).await?.rows_affected() == 0 {
        return Err(HttpError::not_found("you have no such token"));
    }
    Ok(write.commit().await?)
}
