//! A pool's directory that outlives jobs, for ccache and the like. Every job reads it, but only a trusted branch's
//! writes reach it: any other job's go to a layer or a copy of its own, which is deleted with its workspace.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lockstep_protocol::Persistent;
use lockstep_store::Digest;

use crate::sandbox::Access;
use crate::worker::Machine;

/// Returns the host's directory to show the job, and how.
pub async fn prepare(
    machine: &Machine,
    repository: &str,
    wanted: &Persistent,
    job: &Path,
) -> Result<(PathBuf, Access)> {
    let pool = Digest::of(wanted.pool.as_bytes()).to_string();
    let shared = create(machine, machine.config.data.join("persistent").join(repository).join(&pool[..16]))?;
    if wanted.keeps_writes {
        return Ok((shared, Access::Writable));
    }
    if machine.has_overlays {
        return Ok((shared, layer(machine, job)?));
    }
    let own = create(machine, job.join("persistent"))?;
    let mut copy = tokio::process::Command::new("cp");
    if let Some(account) = machine.account {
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

pub fn layer(machine: &Machine, job: &Path) -> Result<Access> {
    Ok(Access::Layered {
        writes: create(machine, job.join("layer"))?,
        scratch: create(machine, job.join("layer-scratch"))?,
    })
}

fn create(machine: &Machine, directory: PathBuf) -> Result<PathBuf> {
    let (uid, gid) = machine.account.map(|account| (account.uid, account.gid)).unzip();
    let created = std::fs::create_dir_all(&directory).and_then(|()| std::os::unix::fs::chown(&directory, uid, gid));
    created.with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}
