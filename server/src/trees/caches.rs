//! Entries of `actions/cache`. A run writes only under its own ref, and reads that, then its base branch's, then the
//! default branch's. So nothing that a pull request or a side branch saves ever reaches trunk.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use lockstep_protocol::{CacheEntry, CacheQuery};

use crate::database::{Millis, Write, plain};
use crate::http::{HttpResult, Shared};
use crate::queue::Leased;
use crate::repositories;
use crate::runs::{self, Run};

pub(super) async fn find(
    State(service): Shared,
    Leased(caller): Leased,
    Json(query): Json<CacheQuery>,
) -> HttpResult<Json<Option<CacheEntry>>> {
    let mut write = service.database.write().await?;
    let run = runs::get(&mut write, caller.run_id).await?;
    let default_branch = repositories::get(&mut write, run.repository_id).await?.default_branch;
    let base = run.about.pull.map(|_| &run.about.branch);
    let branches = base.into_iter().chain([&default_branch]).map(|branch| format!("refs/heads/{branch}"));
    for scope in [run.about.git_ref.clone()].into_iter().chain(branches) {
        for key in &query.keys {
            // The key itself, or else the newest that starts with it. Using an entry is what keeps it.
            let touch = sqlx::query_as(
                "UPDATE caches SET used_at = $5 WHERE id = (
                     SELECT id FROM caches
                     WHERE repository_id = $1 AND scope = $2 AND paths = $3 AND substr(cache_key, 1, length($4)) = $4
                     ORDER BY cache_key = $4 DESC, id DESC LIMIT 1)
                 RETURNING cache_key, tree",
            );
            let touch = touch.bind(run.repository_id).bind(&scope).bind(query.paths.to_string()).bind(plain(key));
            let found: Option<(String, String)> = touch.bind(Millis::now()).fetch_all(&mut *write).await?.pop();
            if let Some((key, tree)) = found {
                write.commit().await?;
                return Ok(Json(Some(CacheEntry { paths: query.paths, key, tree: tree.parse()? })));
            }
        }
    }
    Ok(Json(None))
}

/// An entry never changes, so of two with one key the first stays.
pub async fn save_caches(write: &mut Write, run: &Run, entries: &[CacheEntry]) -> Result<()> {
    for entry in entries {
        sqlx::query(
            "INSERT INTO caches (repository_id, scope, paths, cache_key, tree, used_at) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT DO NOTHING",
        )
        .bind(run.repository_id)
        .bind(&run.about.git_ref)
        .bind(entry.paths.to_string())
        .bind(plain(&entry.key))
        .bind(entry.tree.to_string())
        .bind(Millis::now())
        .execute(&mut **write)
        .await?;
    }
    Ok(())
}
