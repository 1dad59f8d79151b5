//! The names under which jobs have stored toolchains and artifacts.

use anyhow::Result;
use lockstep_protocol::{Content, JobId, Publication, Published, Report, RunId};

use crate::database::{Connection, Json, Millis, Write, pack, plain};
use crate::queue::Job;

/// Names come only with a job's own report, so no job can give one to another run.
pub async fn publish(write: &mut Write, job: &Job, report: &Report) -> Result<()> {
    for publication in &report.publications {
        let model = match publication.content {
            Content::Toolchain(_) => Some(pack(&report.models.get(&publication.name).cloned().unwrap_or_default())?),
            Content::Artifact { .. } => None,
        };
        let insert = sqlx::query(
            "INSERT INTO publications (run_id, job_id, name, tree, publication, model) VALUES ($1, $2, $3, $4, $5, $6)",
        );
        let insert =
            insert.bind(job.run_id).bind(job.id).bind(plain(&publication.name)).bind(publication.tree.to_string());
        insert.bind(Json(publication)).bind(model).execute(&mut **write).await?;
    }
    Ok(())
}

/// Oldest first.
pub async fn publications_of(connection: &mut Connection, run: RunId) -> Result<Vec<(JobId, Published)>> {
    let select =
        sqlx::query_as("SELECT job_id, publication, expired_at FROM publications WHERE run_id = $1 ORDER BY id");
    let rows: Vec<(JobId, Json<Publication>, Option<Millis>)> = select.bind(run).fetch_all(connection).await?;
    let published = |(job, Json(publication), expired_at): (_, _, Option<Millis>)| {
        (job, Published { publication, expired_at: expired_at.map(Into::into) })
    };
    Ok(rows.into_iter().map(published).collect())
}
