//! Fills the history from past workflow runs. Each call lists a page and gives its runs a place; their jobs are read
//! in the background, as those of any watched commit are.

use anyhow::Result;
use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use lockstep_protocol::{Import, ImportProgress, ImportQuery, Listed, RepositoryId, Sha};

use super::Reader;
use crate::access::Viewer;
use crate::database::{Millis, Topic, Write};
use crate::github::GithubError;
use crate::http::{Answer, HttpError, HttpResult, time_range};

/// It is not due until the list is whole, since the oldest have to be read first.
pub async fn enqueue(write: &mut Write, repository: RepositoryId, head: &Sha, past: Millis) -> Result<()> {
    let insert = sqlx::query(
        "INSERT INTO watched_commits (repository_id, head_sha, past_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
    );
    insert.bind(repository).bind(head).bind(past).execute(&mut **write).await?;
    Ok(())
}

/// GitHub ends a search after 1,000 runs, so each page is the first of an earlier time, unless one second fills it.
fn read_cursor(text: &str) -> Option<(Timestamp, u32)> {
    let (second, page) = text.split_once('.')?;
    Some((
        Timestamp::from_second(second.parse().ok()?).ok()?,
        page.parse().ok().filter(|page| (1..1000).contains(page))?,
    ))
}

fn cursor(until: Timestamp, page: u32) -> Option<String> {
    Some(format!("{}.{page}", until.as_second()))
}

impl Answer for Import {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Listed> {
        let (service, (_, repository)) = (&*viewer.service, viewer.dispatcher(self.repository.as_deref()).await?);
        if !service.config.follows_actions(&repository.name) {
            let remedy = "name some in the policy's `actions.workflows`";
            let message = format!("the server follows no workflow of GitHub Actions in {}; {remedy}", repository.name);
            return Err(HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, message));
        }
        let since = time_range(Some(&self.since), None)?.0.unwrap_or_else(Millis::now).into();
        let start =
            self.cursor.as_deref().map_or(Some((Timestamp::now() + SignedDuration::from_secs(1), 1)), read_cursor);
        let (until, page) =
            start.ok_or_else(|| HttpError::bad_parameter("cursor", "it is not one that was given out"))?;
        let reader = Reader { service, repository: &repository, site: service.github()?.at(&repository)? };
        let mut listed = Listed { new_runs: 0, next: cursor(until, page), wait_seconds: 0 };
        let Err(error) = reader.list((since, until), page, &mut listed).await else { return Ok(listed) };
        match GithubError::of(&error) {
            Some(GithubError::Throttled(pause)) => Ok(Listed { wait_seconds: pause.as_secs().max(1), ..listed }),
            Some(GithubError::Refused { .. }) => {
                Err(HttpError::forbidden(format!("{error}; the App needs the permission actions: read")))
            }
            Some(GithubError::Unavailable { .. }) => {
                Err(HttpError::new(StatusCode::BAD_GATEWAY, format!("{error}; import again to go on")))
            }
            None => Err(error.into()),
        }
    }
}

impl Reader<'_> {
    async fn list(&self, (since, until): (Timestamp, Timestamp), page: u32, listed: &mut Listed) -> Result<()> {
        let (database, repository) = (&self.service.database, self.repository.id);
        if let Some(renewal) = self.site.is_short_until() {
            return Err(GithubError::Throttled(Millis::from(renewal).time_left()).into());
        }
        let (theirs, is_full) = self.site.workflow_runs_in(since, until, page).await?;
        for theirs in theirs.iter().filter(|theirs| theirs.has_ended()) {
            if self.adopt(theirs, true).await? {
                listed.new_runs += 1;
            } else if self.runs_of(&mut *database.read().await?, theirs).await?.iter().any(|run| !run.id.is_imported())
            {
                // Ours may be from before the policy followed it.
                let mut write = database.write().await?;
                enqueue(&mut write, repository, &theirs.head_sha, theirs.created_at.into()).await?;
                write.commit().await?;
            }
        }
        listed.next = match theirs.iter().map(|theirs| theirs.created_at).min().filter(|_| is_full) {
            Some(oldest) if oldest.as_second() < until.as_second() => cursor(oldest, 1),
            Some(_) => cursor(until, page + 1),
            None => None,
        };
        if listed.next.is_none() {
            let mut write = database.write().await?;
            let release = "UPDATE watched_commits SET due_at = past_at, tries = 0, error = NULL WHERE repository_id = $1 AND due_at IS NULL";
            sqlx::query(release).bind(repository).execute(&mut *write).await?;
            write.wake(Topic::Actions);
            write.commit().await?;
        }
        Ok(())
    }
}

impl Answer for ImportQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<ImportProgress> {
        let repository = viewer.choose(self.repository.as_deref()).await?;
        let select = sqlx::query_as(
            "SELECT COUNT(*), COUNT(CASE WHEN due_at IS NULL THEN error END), MAX(error) FROM watched_commits
             WHERE repository_id = $1 AND past_at IS NOT NULL",
        );
        let (all, failed, cause): (i64, i64, Option<String>) =
            select.bind(repository.id).fetch_one(&mut *viewer.service.database.read().await?).await?;
        // It may name the server's own files.
        let cause =
            cause.map(|it| if it.starts_with("GitHub") { it } else { "The server's log has the cause.".to_owned() });
        Ok(ImportProgress { left: all - failed, failed, cause })
    }
}
