//! The repositories that the server has run something for.

use anyhow::Result;
use lockstep_protocol::RepositoryId;

use crate::database::{Connection, Database, Flag, Millis, Write};
use crate::http::{HttpError, HttpResult};

/// A repository as an event describes it.
#[derive(Clone, Debug)]
pub struct Origin {
    /// What stays the same when the repository is renamed.
    pub key: String,
    /// `owner/name`.
    pub name: String,
    /// Anything that git can fetch from.
    pub url: String,
    pub web_url: Option<String>,
    pub default_branch: String,
    pub private: bool,
    /// The App's installation. Without one, nothing is posted to GitHub.
    pub installation: Option<i64>,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Repository {
    pub id: RepositoryId,
    #[sqlx(rename = "origin")]
    key: String,
    pub name: String,
    pub url: String,
    pub web_url: Option<String>,
    pub default_branch: String,
    #[sqlx(try_from = "Flag")]
    pub private: bool,
    pub installation: Option<i64>,
    pub first_seen_at: Millis,
}

impl Repository {
    /// `time` is GitHub's, which it rounds down to the second.
    pub fn was_first_seen_after(&self, time: jiff::Timestamp) -> bool {
        Millis::from(time).plus(std::time::Duration::from_secs(1)) < self.first_seen_at
    }

    /// GitHub's own id for it, or else 0.
    pub fn github_id(&self) -> i64 {
        self.key.strip_prefix("github:").and_then(|id| id.parse().ok()).unwrap_or_default()
    }

    pub fn origin(&self) -> Origin {
        let Self { key, name, url, web_url, default_branch, private, installation, .. } = self.clone();
        Origin { key, name, url, web_url, default_branch, private, installation }
    }

    /// The web address of its GitHub.
    pub fn host(&self) -> &str {
        self.web_url.as_deref().and_then(|url| url.rsplitn(3, '/').nth(2)).unwrap_or("https://github.com")
    }

    pub fn owner(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(&self.name)
    }
}

/// Adds the repository, or brings its name, visibility and installation up to date.
pub async fn register(database: &Database, origin: &Origin) -> Result<Repository> {
    let known = find(&mut *database.read().await?, origin).await?;
    let is_current = |known: &Repository| {
        (&known.name, &known.default_branch, known.private, known.installation)
            == (&origin.name, &origin.default_branch, origin.private, origin.installation)
    };
    if let Some(repository) = known.filter(is_current) {
        return Ok(repository);
    }
    let mut write = database.write().await?;
    let repository = sqlx::query_as(
        "INSERT INTO repositories (origin, name, private, installation, default_branch, web_url, url, first_seen_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (origin) DO UPDATE SET name = $2, private = $3, installation = $4, default_branch = $5, web_url = $6, url = $7
         RETURNING *",
    )
    .bind(&origin.key)
    .bind(&origin.name)
    .bind(Flag::from(origin.private))
    .bind(origin.installation)
    .bind(&origin.default_branch)
    .bind(&origin.web_url)
    .bind(&origin.url)
    .bind(Millis::now())
    .fetch_one(&mut *write)
    .await?;
    write.commit().await?;
    Ok(repository)
}

pub async fn find(connection: &mut Connection, origin: &Origin) -> Result<Option<Repository>> {
    let select = sqlx::query_as("SELECT * FROM repositories WHERE origin = $1");
    Ok(select.bind(&origin.key).fetch_optional(connection).await?)
}

pub async fn get(connection: &mut Connection, id: RepositoryId) -> Result<Repository> {
    Ok(sqlx::query_as("SELECT * FROM repositories WHERE id = $1").bind(id).fetch_one(connection).await?)
}

pub async fn all(connection: &mut Connection) -> Result<Vec<Repository>> {
    Ok(sqlx::query_as("SELECT * FROM repositories ORDER BY name").fetch_all(connection).await?)
}

/// Those on which the App is installed now.
pub async fn attached(connection: &mut Connection) -> Result<Vec<Repository>> {
    Ok(sqlx::query_as("SELECT * FROM repositories WHERE detached = 0 ORDER BY name").fetch_all(connection).await?)
}

/// The repository of that name or, without one, the only one.
pub fn choose(among: &[Repository], name: Option<&str>, described: &str) -> HttpResult<Repository> {
    let mut named =
        among.iter().filter(|repository| name.is_none_or(|name| repository.name.eq_ignore_ascii_case(name)));
    if let (Some(repository), None) = (named.next(), named.next()) {
        return Ok(repository.clone());
    }
    let names: Vec<_> = among.iter().map(|repository| repository.name.as_str()).collect();
    Err(HttpError::not_found(format!("name one of {described}: [{}]", names.join(", "))))
}

/// Keeps two writes from each starting or retiring a run of the same PR. Take it before any run's lock.
pub async fn lock(write: &mut Write, id: RepositoryId) -> Result<()> {
    sqlx::query(write.locking("SELECT id FROM repositories WHERE id = $1")).bind(id).execute(&mut **write).await?;
    Ok(())
}
