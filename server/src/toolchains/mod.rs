//! Finds a stored toolchain by the run, pull request, branch, tag or commit that it was built for.

mod loans;

use anyhow::Result;
use lockstep_protocol::{Publication, RepositoryId, RunId, Sha, StoredToolchain, ToolchainQuery};

pub use loans::{borrow_for, loans_of};

use crate::access::Viewer;
use crate::database::{Connection, Json, Millis, plain};
use crate::http::{Answer, HttpError, HttpResult, Routes};
use crate::{history, runs};

const MIN_COMMIT_DIGITS: usize = 7;

#[derive(sqlx::FromRow)]
struct Match {
    id: i64,
    run_id: RunId,
    head_sha: Sha,
    publication: Json<Publication>,
    expired_at: Option<Millis>,
}

/// Toolchains named `$2` of repository `$1` whose run fits a condition on `$3`, the best first.
macro_rules! matches_where {
    ($condition:literal, $order:literal) => {
        concat!(
            "SELECT publications.id, run_id, head_sha, publication, expired_at
             FROM publications JOIN runs ON runs.id = run_id
             WHERE repository_id = $1 AND name = $2 AND model IS NOT NULL AND ",
            $condition,
            " ORDER BY ",
            $order,
            " publications.run_id DESC, publications.id DESC LIMIT 20"
        )
    };
}

const BY_RUN: &str = matches_where!("runs.id = CAST($3 AS BIGINT)", "");
const BY_PULL: &str = matches_where!("pull = CAST($3 AS BIGINT)", "");
const BY_REF: &str = matches_where!("git_ref = $3", "");
const BY_PUSHED_COMMIT: &str = matches_where!("pull IS NULL AND head_sha LIKE $3", "expired_at IS NULL DESC,");
const BY_PULLS_COMMIT: &str = matches_where!("pull IS NOT NULL AND head_sha LIKE $3", "expired_at IS NULL DESC,");

/// Whose toolchains may be found.
#[derive(Clone, Copy, PartialEq)]
enum Builders {
    /// A workflow's `from:` never leads to what a pull request built.
    Pushes,
    Anyone,
}

pub fn routes() -> Routes {
    Routes::new().answer::<ToolchainQuery>()
}

impl Answer for ToolchainQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<StoredToolchain> {
        let repository = viewer.choose(self.repository.as_deref()).await?;
        let connection = &mut *viewer.service.database.read().await?;
        let found = find(connection, repository.id, &self.of, &self.name, Builders::Anyone).await?;
        let found = found.map_err(HttpError::not_found)?;
        let run = history::summary(&runs::get(connection, found.run_id).await?, &repository);
        Ok(StoredToolchain { repository: repository.id, run, publication: found.publication.0 })
    }
}

/// The toolchain, or why there is none.
async fn find(
    connection: &mut Connection,
    repository: RepositoryId,
    of: &str,
    name: &str,
    builders: Builders,
) -> Result<Result<Match, String>> {
    let mut search = async |select: &'static str, value: &str| {
        sqlx::query_as::<_, Match>(select)
            .bind(repository)
            .bind(plain(name))
            .bind(plain(value))
            .fetch_all(&mut *connection)
            .await
    };
    let mut matches = Vec::new();
    if builders == Builders::Anyone && of.parse::<u32>().is_ok() && of.len() < MIN_COMMIT_DIGITS {
        let (run, pull) = (search(BY_RUN, of).await?, search(BY_PULL, of).await?);
        if run.first().zip(pull.first()).is_some_and(|(run, pull)| run.id != pull.id) {
            return Ok(Err(format!("{of} is both a run and a pull request; write run:{of} or pr:{of}")));
        }
        matches = if run.is_empty() { pull } else { run };
    }
    for (select, value) in searches(of, builders) {
        if matches.is_empty() {
            matches = search(select, &value).await?;
            let is_by_commit = value.ends_with('%');
            if is_by_commit && matches.iter().any(|other| other.head_sha != matches[0].head_sha) {
                return Ok(Err(format!("more than one commit starts with {of}; give more digits")));
            }
        }
    }
    Ok(match matches.into_iter().next() {
        None if builders == Builders::Pushes => {
            Err(format!("no push of a branch, tag or commit {of:?} has published the toolchain {name:?}"))
        }
        None => Err(format!("no run, pull request, branch, tag or commit {of:?} has published the toolchain {name:?}")),
        Some(Match { expired_at: Some(time), .. }) => Err(expired(of, name, time)),
        Some(found) => Ok(found),
    })
}

fn expired(of: &str, name: &str, time: Millis) -> String {
    let day = jiff::Timestamp::from(time).strftime("%Y-%m-%d");
    format!(
        "the toolchain {name:?} of {of} expired on {day}; build that commit again, and pin it in the server's [retention]"
    )
}

/// What `of` may mean, in git's own order.
fn searches(of: &str, builders: Builders) -> Vec<(&'static str, String)> {
    let lower = of.to_lowercase();
    let numbered = |prefixes: &[&str]| {
        let number = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix)?.parse::<u32>().ok());
        number.filter(|_| builders == Builders::Anyone).map(|number| number.to_string())
    };
    let mut searches = Vec::new();
    searches.extend(numbered(&["run:"]).map(|number| (BY_RUN, number)));
    searches.extend(numbered(&["pr:", "#"]).map(|number| (BY_PULL, number)));
    // No branch may stand in for a whole SHA.
    if Sha::try_from(lower.clone()).is_err() {
        let refs = [format!("refs/tags/{of}"), format!("refs/heads/{of}"), of.to_owned()];
        searches.extend(refs.into_iter().filter(|name| !name.starts_with("refs/pull/")).map(|name| (BY_REF, name)));
    }
    if lower.len() >= MIN_COMMIT_DIGITS && lower.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        searches.push((BY_PUSHED_COMMIT, format!("{lower}%")));
        searches.extend((builders == Builders::Anyone).then(|| (BY_PULLS_COMMIT, format!("{lower}%"))));
    }
    searches
}
