//! `from:` borrows another run's toolchain. It is looked up once for a run, when the first job that asks is created:
//! all jobs then get the same one, it is kept while they wait, and a job that can't have it takes no worker.

use anyhow::Result;
use lockstep_protocol::{DEFAULT_TOOLCHAIN, Input, Publication, RunId};
use lockstep_workflow::{BuiltIn, Contexts, JobSpec};

use super::{Builders, expired, find};
use crate::database::{Connection, Json, Millis, Write, plain};
use crate::runs::LockedRun;

/// Returns why the job can't run, if it surely needs a toolchain that can't be had.
pub async fn borrow_for(
    write: &mut Write,
    run: &LockedRun,
    spec: &JobSpec,
    contexts: &Contexts,
) -> Result<Option<String>> {
    for step in spec.foresee(contexts, &[BuiltIn::InstallToolchain]) {
        let input = |name: &str| step.inputs.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let Some(from) = input("from") else { continue };
        if let Err(cause) = borrow(write, run, from, input("name").unwrap_or(DEFAULT_TOOLCHAIN)).await?
            && step.is_certain
        {
            return Ok(Some(format!("It took no worker, because {cause}.")));
        }
    }
    Ok(None)
}

async fn borrow(write: &mut Write, run: &LockedRun, from: &str, name: &str) -> Result<Result<(), String>> {
    let loans = loans_of(write, run.id).await?;
    if loans.iter().any(|loan| loan.from.as_deref() == Some(from) && loan.publication.name == name) {
        return Ok(Ok(()));
    }
    let found = match find(write, run.repository_id, from, name, Builders::Pushes).await? {
        Ok(found) => found,
        Err(cause) => return Ok(Err(cause)),
    };
    // The collector may be marking it at this moment.
    let select = sqlx::query_scalar(write.locking("SELECT expired_at FROM publications WHERE id = $1")).bind(found.id);
    let expired_at: Option<Millis> = select.fetch_one(&mut **write).await?;
    if let Some(time) = expired_at {
        return Ok(Err(expired(from, name, time)));
    }
    let insert = sqlx::query("INSERT INTO loans (run_id, asked_for, publication_id) VALUES ($1, $2, $3)");
    insert.bind(run.id).bind(plain(from)).bind(found.id).execute(&mut **write).await?;
    Ok(Ok(()))
}

pub async fn loans_of(connection: &mut Connection, run: RunId) -> Result<Vec<Input>> {
    let select = sqlx::query_as(
        "SELECT asked_for, publications.run_id, publication FROM loans JOIN publications ON id = publication_id
         WHERE loans.run_id = $1",
    );
    let loans: Vec<(String, RunId, Json<Publication>)> = select.bind(run).fetch_all(connection).await?;
    let input =
        |(from, lender, Json(publication))| Input { job: format!("run {lender}"), from: Some(from), publication };
    Ok(loans.into_iter().map(input).collect())
}
