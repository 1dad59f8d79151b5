//! What a job on GitHub's runners may do with its pass: store toolchains and records for its own workflow run.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use lockstep_protocol::{Facts, Pass, Publication, Record, RecordId, RepositoryId, Secret, Stage};
use lockstep_store::Digest;
use serde::Deserialize;

use super::identity::identify;
use crate::database::{Millis, Packed, pack};
use crate::http::{HttpError, HttpResult, Shared, bearer_token};
use crate::{Service, repositories, triage};

const PREFIX: &str = "pass_";
/// The store frees no space that was in use while a pass holds.
const LIFE: Duration = Duration::from_hours(2);

#[derive(sqlx::FromRow)]
pub struct Holder {
    pub repository_id: RepositoryId,
    workflow_run: i64,
    branch: String,
}

pub fn is_pass(token: &str) -> bool {
    token.starts_with(PREFIX)
}

pub async fn holder_of(service: &Service, token: &str) -> HttpResult<Holder> {
    let select = sqlx::query_as("SELECT * FROM passes WHERE hash = $1 AND expires_at > $2");
    let select = select.bind(Digest::of(token.as_bytes()).to_string()).bind(Millis::now());
    let holder = select.fetch_optional(&mut *service.database.read().await?).await?;
    holder.ok_or_else(|| HttpError::new(StatusCode::UNAUTHORIZED, "the job's pass is unknown, or has run out"))
}

impl FromRequestParts<Arc<Service>> for Holder {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        holder_of(service, bearer_token(&parts.headers)?).await
    }
}

pub async fn grant(State(service): Shared, headers: HeaderMap) -> HttpResult<Json<Pass>> {
    let job = identify(&service, bearer_token(&headers)?).await?;
    let (token, now) = (format!("{PREFIX}{}", Secret::random().expose()), Millis::now());
    let mut write = service.database.write().await?;
    let insert = sqlx::query(
        "INSERT INTO passes (hash, repository_id, workflow_run, branch, started_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6)",
    );
    let insert = insert
        .bind(Digest::of(token.as_bytes()).to_string())
        .bind(job.repository.id)
        .bind(job.run)
        .bind(triage::key(&job.branch));
    insert.bind(now).bind(now.plus(LIFE)).execute(&mut *write).await?;
    write.commit().await?;
    let (abi_libraries, drop_directories) = (job.policy.abi_libraries(), job.policy.drop_directories.clone());
    Ok(Json(Pass { token: token.into(), abi_libraries, drop_directories }))
}

pub async fn record(
    State(service): Shared,
    holder: Holder,
    Json(record): Json<Record>,
) -> HttpResult<Json<Option<Vec<String>>>> {
    store_record(&service, holder.repository_id, holder.workflow_run, &record).await?;
    if let Facts::Tests { report, .. } = &record.facts
        && let (Stage::RunOnly, Some(own)) = (report.stage, &report.results.features)
        && let Some(Facts::Tests { report: build, .. }) = holder.newest(&service, &build_of(&report.suite)).await?
    {
        let repository = repositories::get(&mut *service.database.read().await?, holder.repository_id).await?;
        let built = build.results.features.unwrap_or_default();
        return Ok(Json(Some(service.policy_for(&repository, &holder.branch).lost_features(&built, own))));
    }
    Ok(Json(None))
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

pub async fn toolchain(
    State(service): Shared,
    holder: Holder,
    Query(Named { name }): Query<Named>,
) -> HttpResult<Json<Publication>> {
    match holder.newest(&service, &toolchain_of(&name)).await? {
        Some(Facts::Toolchain { publication, .. }) => Ok(Json(publication)),
        _ => Err(HttpError::not_found(format!(
            "no job of this workflow run has published the toolchain {name:?}; check this job's `needs`"
        ))),
    }
}

fn build_of(suite: &str) -> String {
    triage::key(&format!("build {suite}"))
}

fn toolchain_of(name: &str) -> String {
    triage::key(&format!("toolchain {name}"))
}

impl Holder {
    async fn newest(&self, service: &Service, subject: &str) -> Result<Option<Facts>> {
        let select = sqlx::query_scalar(
            "SELECT record FROM records WHERE repository_id = $1 AND workflow_run = $2 AND subject = $3 ORDER BY created_at DESC LIMIT 1",
        );
        let select = select.bind(self.repository_id).bind(self.workflow_run).bind(subject);
        Ok(select.fetch_optional(&mut *service.database.read().await?).await?.map(|Packed(Record { facts, .. })| facts))
    }
}

pub async fn store_record(service: &Service, repository: RepositoryId, run: i64, record: &Record) -> Result<()> {
    let (subject, tree) = match &record.facts {
        Facts::Toolchain { publication, .. } => (toolchain_of(&publication.name), Some(publication.tree.to_string())),
        Facts::Tests { report, .. } if report.stage == Stage::BuildOnly => (build_of(&report.suite), None),
        Facts::Tests { .. } => (String::new(), None),
    };
    let insert = sqlx::query(
        "INSERT INTO records (repository_id, workflow_run, name, subject, tree, record, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
    );
    let insert =
        insert.bind(repository).bind(run).bind(record.id.as_str()).bind(subject).bind(tree).bind(pack(record)?);
    let mut write = service.database.write().await?;
    insert.bind(Millis::now()).execute(&mut *write).await?;
    write.commit().await
}

pub async fn find_record(
    service: &Service,
    repository: RepositoryId,
    run: i64,
    id: &RecordId,
) -> Result<Option<Record>> {
    let select =
        sqlx::query_scalar("SELECT record FROM records WHERE repository_id = $1 AND workflow_run = $2 AND name = $3");
    let select = select.bind(repository).bind(run).bind(id.as_str());
    Ok(select.fetch_optional(&mut *service.database.read().await?).await?.map(|Packed(record)| record))
}
