//! The repositories that the server has run something for.

use anyhow::Result;
use lockstep_protocol::RepositoryId;

use crate::database::{Connection, Database, Flag, Write};

/// A repository as an event describes it.
#[derive(Clone, Debug)]
pub struct Origin {
    /// What stays the same when the repository is renamed.
    pub key: String,
    /// `owner/name`.
    pub name: String,
    /// Anything that git can fetch from.
    pub url: String,
    pub private: bool,
    /// The App's installation. Without one, nothing is posted to GitHub.
    pub installation: Option<i64>,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Repository {
    pub id: RepositoryId,
    pub name: String,
    #[sqlx(try_from = "Flag")]
    pub private: bool,
    pub installation: Option<i64>,
}

impl Repository {
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or(&self.name)
    }
}

/// Adds the repository, or brings its name, visibility and installation up to date.
pub async fn register(database: &Database, origin: &Origin) -> Result<Repository> {
    let known: Option<Repository> = sqlx::query_as("SELECT * FROM repositories WHERE origin = $1")
        .bind(&origin.key)
        .fetch_optional(&mut *database.read().await?)
        .await?;
    let is_current = |known: &Repository| {
        (&known.name, known.private, known.installation) == (&origin.name, origin.private, origin.installation)
    };
    if let Some(repository) = known.filter(is_current) {
        return Ok(repository);
    }
    let mut write = database.write().await?;
    let repository = sqlx::query_as(
        "INSERT INTO repositories (origin, name, private, installation) VALUES ($1, $2, $3, $4)
         ON CONFLICT (origin) DO UPDATE SET name = $2, private = $3, installation = $4 RETURNING *",
    )
    .bind(&origin.key)
    .bind(&origin.name)
    .bind(Flag::from(origin.private))
    .bind(origin.installation)
    .fetch_one(&mut *write)
    .await?;
    write.commit().await?;
    Ok(repository)
}

pub async fn get(connection: &mut Connection, id: RepositoryId) -> Result<Repository> {
    Ok(sqlx::query_as("SELECT * FROM repositories WHERE id = $1").bind(id).fetch_one(connection).await?)
}

/// Keeps two writes from each starting or retiring a run of the same PR. Take it before any run's lock.
pub async fn lock(write: &mut Write, id: RepositoryId) -> Result<()> {
    sqlx::query(write.locking("SELECT id FROM repositories WHERE id = $1")).bind(id).execute(&mut **write).await?;
    Ok(())
}
