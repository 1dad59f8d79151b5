//! A pool's directory that outlives jobs, for ccache and the like. Every job reads it, but only a trusted branch's
//! writes reach it: any other job's go to a layer or a copy of its own, which is deleted with its workspace.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lockstep_protocol::{Assignment, Persistent};
use lockstep_store::Digest;

use crate::sandbox::Access;
use crate::sandbox::container::Prepared;
use crate::worker::Machine;

/// Returns the host's directory to show the job, and how.
pub async fn prepare(
    machine: &Machine,
    assignment: &Assignment,
    wanted: &Persistent,
    job: &Path,
    container: Option<&Prepared>,
) -> Result<(PathBuf, Access)> {
    // A container's user could not write to another's files, so each has a directory of its own.
    let owner = container.map_or(wanted.pool.clone(), |container| format!("{}\n{}", wanted.pool, container.user()));
    let (name, is_contained) = (Digest::of(owner.as_bytes()).to_string(), container.is_some());
    let all = machine.config.data.join("persistent").join(assignment.repository.to_string());
    let shared = create(machine, all.join(&name[..16]), is_contained)?;
    if wanted.keeps_writes {
        return Ok((shared, Access::Writable));
    }
    if container.map_or(machine.has_overlays, |container| container.engine.is_podman) {
        return Ok((shared, layer(machine, job, is_contained)?));
    }
    let own = create(machine, job.join("persistent"), is_contained)?;
    let mut copy = tokio::process::Command::new("cp");
    if let Some(account) = machine.account.filter(|_| !is_contained) {
        // A trusted job may be changing it meanwhile, so this gets no more rights than that job has.
        copy.uid(account.uid).gid(account.gid);
    }
    let copied =
        copy.args(["-a", "--reflink=auto", "--"]).arg(shared.join(".")).arg(&own).kill_on_drop(true).output().await;
    let complaints = String::from_utf8_lossy(&copied.context("cannot start cp")?.stderr).into_owned();
    // Files that vanish on the way are only cache misses.
    ensure!(!complaints.contains("No space left"), "cannot copy the pool's persistent directory: {complaints}");
    Ok((own, Access::Writable))
}

pub fn layer(machine: &Machine, job: &Path, is_contained: bool) -> Result<Access> {
    Ok(Access::Layered {
        writes: create(machine, job.join("layer"), is_contained)?,
        scratch: create(machine, job.join("layer-scratch"), is_contained)?,
    })
}

fn create(machine: &Machine, directory: PathBuf, is_contained: bool) -> Result<PathBuf> {
    let (uid, gid) = machine.account.map(|account| (account.uid, account.gid)).unzip();
    let created = std::fs::create_dir_all(&directory).and_then(|()| match is_contained {
        // Its user's number is not known until it has started. Nobody else gets past the data directory.
        true => std::fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o777)),
        false => std::os::unix::fs::chown(&directory, uid, gid),
    });
    created.with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}
