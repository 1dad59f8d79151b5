//! Names that move, such as an image's tag or an action's version. A run resolves each once, and says if it has moved.

mod revisions;

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::routing::post;
use lockstep_protocol::{Finding, FindingKind, ImageQuery, Pin, PinKind, PinnedCommit, RunId, Sha};
use lockstep_workflow::Revision;

pub use revisions::Fetcher;

use crate::database::{Connection, Write, plain};
use crate::findings::{self, finding, lineage::Lineage};
use crate::http::{HttpError, HttpResult, Routes, Shared};
use crate::queue::Leased;
use crate::runs::{self, Run};
use crate::{Service, gate, repositories};

const MAX_PINS: usize = 200;
const MAX_BYTES: usize = 1000;
/// How many of a name's earlier pins are searched for the baseline's.
const EARLIER_PINS: i64 = 2000;

pub fn routes() -> Routes {
    Routes::new().route("/lease/image", post(image)).route("/lease/revision", post(revision))
}

async fn image(
    State(service): Shared,
    Leased(caller): Leased,
    Json(query): Json<ImageQuery>,
) -> HttpResult<Json<Option<String>>> {
    if query.name.len().max(query.digest.as_ref().map_or(0, String::len)) > MAX_BYTES {
        return Err(HttpError::bad_request(format!("an image's name and digest have {MAX_BYTES} bytes at most")));
    }
    let run = runs::get(&mut *service.database.read().await?, caller.run_id).await?;
    let known = value_of(&mut *service.database.read().await?, run.id, PinKind::Image, &query.name).await?;
    Ok(Json(match (known, query.digest) {
        (None, Some(value)) => {
            Some(settle(&service, &run, Pin { kind: PinKind::Image, name: query.name, value }).await?)
        }
        (known, _) => known,
    }))
}

/// Answers with the commit, which the server then has, or with why it can't be had.
async fn revision(
    State(service): Shared,
    Leased(caller): Leased,
    Json(revision): Json<Revision>,
) -> HttpResult<Json<Result<PinnedCommit, String>>> {
    let mut connection = service.database.read().await?;
    let run = runs::get(&mut connection, caller.run_id).await?;
    let repository = repositories::get(&mut connection, run.repository_id).await?;
    let (pins, name) = (pins_of(&mut connection, run.id).await?, revision.to_string());
    drop(connection);
    service.mirror_dependencies(&run).await?;
    let known = pins.iter().find(|pin| pin.kind == PinKind::Revision && pin.name.eq_ignore_ascii_case(&name));
    if known.is_none() && pins.len() >= MAX_PINS {
        return Ok(Json(Err(format!("a run can use {MAX_PINS} images and revisions at most"))));
    }
    let fetcher = Fetcher { service: &service, repository: &repository, policy: service.policy_of(&repository, &run) };
    let wanted = Revision { name: known.map_or(revision.name, |pin| pin.value.clone()), ..revision };
    let mut fetched = fetcher.fetch(&wanted).await?;
    if let (Ok(pinned), None) = (&mut fetched, known) {
        let pin = Pin { kind: PinKind::Revision, name, value: pinned.commit.to_string() };
        pinned.commit = settle(&service, &run, pin).await?.try_into()?;
    }
    Ok(Json(fetched))
}

/// Records the pin unless another job has been quicker, and returns the value that holds.
async fn settle(service: &Service, run: &Run, pin: Pin) -> Result<String> {
    let moved = drift(service, run, &pin).await?;
    let mut write = service.database.write().await?;
    let run = runs::lock(&mut write, run.id).await?;
    if let Some(value) = value_of(&mut write, run.id, pin.kind, &pin.name).await? {
        return Ok(value);
    }
    insert(&mut write, run.id, &pin).await?;
    if let Some(moved) = moved {
        findings::insert(&mut write, &run, &[moved]).await?;
        gate::settle(&mut write, &run).await?;
    }
    write.commit().await?;
    Ok(pin.value)
}

/// A note, if the name stood for something else in the last run of this commit, or else of its nearest ancestor.
async fn drift(service: &Service, run: &Run, pin: &Pin) -> Result<Option<Finding>> {
    let select = sqlx::query_as(
        "SELECT runs.id, head_sha, merges.commit_sha, value
         FROM pins JOIN runs ON runs.id = pins.run_id LEFT JOIN merges ON merges.run_id = runs.id
         WHERE kind = $1 AND name = $2 AND runs.repository_id = $3 AND runs.id < $4 ORDER BY runs.id DESC LIMIT $5",
    );
    let select = select.bind(pin.kind).bind(plain(&pin.name)).bind(run.repository_id).bind(run.id).bind(EARLIER_PINS);
    let earlier: Vec<(RunId, Sha, Option<Sha>, String)> =
        select.fetch_all(&mut *service.database.read().await?).await?;
    if earlier.iter().all(|(.., value)| *value == pin.value) {
        return Ok(None);
    }
    let own = run.about.event.is_of_branch().then(|| run.about.head_sha.clone());
    let lineage = Lineage::of(service, run);
    let nearest = own.into_iter().chain(lineage.ancestors().await?.iter().cloned()).find_map(|commit| {
        earlier.iter().find(|(_, head, merged_as, _)| *head == commit || merged_as.as_ref() == Some(&commit))
    });
    Ok(nearest.filter(|(.., value)| *value != pin.value).map(|(then, commit, _, value)| {
        let (kind, now, commit) = (pin.kind, &pin.value, commit.short());
        let message = format!("This {kind} has moved. It was {value} in run {then} of {commit}, and is {now} here.");
        Finding { blocking: false, ..finding(FindingKind::Environment, &pin.name, &[now], message) }
    }))
}

pub async fn insert(write: &mut Write, run: RunId, pin: &Pin) -> Result<()> {
    let insert = sqlx::query("INSERT INTO pins (run_id, kind, name, value) VALUES ($1, $2, $3, $4)");
    insert.bind(run).bind(pin.kind).bind(plain(&pin.name)).bind(plain(&pin.value)).execute(&mut **write).await?;
    Ok(())
}

pub async fn pins_of(connection: &mut Connection, run: RunId) -> Result<Vec<Pin>> {
    let select = sqlx::query_as("SELECT kind, name, value FROM pins WHERE run_id = $1 ORDER BY kind, name").bind(run);
    Ok(select.fetch_all(connection).await?.into_iter().map(|(kind, name, value)| Pin { kind, name, value }).collect())
}

async fn value_of(connection: &mut Connection, run: RunId, kind: PinKind, name: &str) -> Result<Option<String>> {
    let select = sqlx::query_scalar("SELECT value FROM pins WHERE run_id = $1 AND kind = $2 AND name = $3");
    Ok(select.bind(run).bind(kind).bind(plain(name)).fetch_optional(connection).await?)
}
