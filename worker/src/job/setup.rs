//! Gets a job ready for its first step: its secrets, its directories, and its sandbox or container.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use lockstep_protocol::{Assignment, Lease, Report, Source};
use lockstep_workflow::{Action, Contexts, JobSpec, Scope, Status, Step, unknown};
use serde_json::json;

use super::agenda::{Agenda, Item, items};
use super::contexts::{describe_machine, fixed_variables, host_variables};
use super::environment::Environment;
use super::{Job, Log, Space, StepResult, fail, persistent};
use crate::actions;
use crate::sandbox::Sandbox;
use crate::sandbox::container::Prepared;
use crate::worker::Machine;

pub async fn set_up<'a>(
    machine: &'a Machine,
    lease: &'a Lease,
    mut assignment: Assignment,
    directory: &Path,
    (log, output): (Arc<Log>, OwnedFd),
) -> StepResult<Job<'a>> {
    let mut contexts = assignment.spec.all_contexts(&assignment.contexts);
    let is_dry_run = unknown::is_dry_run(&contexts);
    add_credentials(&mut contexts, &assignment.spec, lease, &log).await?;
    let open = async |source: Source| {
        machine.common.mirrors.open(&source.mirror(assignment.repository)).await.context("cannot open a mirror")
    };
    let mirrors = [open(Source::Own).await?, open(Source::Foreign).await?];

    let is_contained = assignment.spec.container(&Scope::new(&contexts))?.is_some();
    let paths = mirrors.each_ref().map(|mirror| mirror.path());
    let mut space = Space::create(machine, directory, &assignment.repository_name, paths, is_contained && !is_dry_run)?;
    describe_machine(&mut contexts, machine, &space)?;
    let mut environment = Environment {
        job: assignment.spec.env(&Scope::new(&contexts))?,
        fixed: fixed_variables(&contexts),
        dropped: assignment.drop_directories.clone(),
        ..Environment::default()
    };
    contexts.insert("env".to_owned(), json!(environment.job));
    let container = match assignment.spec.container(&Scope::new(&contexts))? {
        Some(wanted) => Some(Prepared::new(machine, lease, wanted, directory, (&log, &output), is_dry_run).await?),
        None => None,
    };

    if let Some(wanted) = &assignment.persistent {
        let (source, access) = persistent::prepare(machine, &assignment, wanted, directory, container.as_ref()).await?;
        space.add_persistent(source, access);
    }
    let sandbox = match container.as_ref().filter(|_| !is_dry_run) {
        Some(container) => {
            let (sandbox, user) = container.start(machine, &space.binds, directory, (&log, output)).await?;
            space.hand_over(user).context("cannot give the container's user its directories")?;
            sandbox
        }
        None => {
            for (path, toolchain) in actions::second_paths(&assignment) {
                space.reserve_link(machine, &path, &toolchain);
            }
            start_sandbox(machine, &space, &log, output).await?
        }
    };
    environment.host = host_variables(machine, &space, container.as_ref().map(|it| &it.image.variables));
    environment.container = container.as_ref().map(|container| container.variables.clone()).unwrap_or_default();

    let mut agenda = Agenda { own: items(std::mem::take(&mut assignment.spec.steps), &[]), ..Agenda::default() };
    if !is_dry_run
        && agenda.own.iter().any(|item| matches!(item.step.action, Action::Uses { is_in_workspace: false, .. }))
    {
        agenda.opening.push_back(Item {
            step: Step::new("Fetch the actions", Action::Own),
            slot: Vec::new(),
            script: None,
        });
    }
    let (image, status) = (container.map(|container| container.image.to_string()), Status::Success);
    let (report, step, devices, actions): (Report, _, _, _) = Default::default();
    Ok(Job {
        machine,
        lease,
        assignment,
        mirrors,
        space,
        sandbox,
        image,
        log,
        environment,
        report,
        step,
        devices,
        agenda,
        has_files: false,
        actions,
        contexts,
        status,
    })
}

async fn add_credentials(contexts: &mut Contexts, spec: &JobSpec, lease: &Lease, log: &Log) -> StepResult {
    if unknown::is_dry_run(contexts) {
        contexts.insert("secrets".to_owned(), unknown::open(json!({})));
        contexts["github"]["token"] = json!(unknown::value("github.token"));
    } else if spec.reads_secrets() || spec.needs_token() {
        let credentials = lease.credentials().await.context("cannot get the job's secrets")?.or_else(fail)?;
        credentials
            .secrets
            .values()
            .chain(&credentials.token)
            .chain(&credentials.parts)
            .for_each(|it| log.mask(it.expose()));
        credentials.notes.iter().for_each(|note| log.say(note));
        contexts.insert("secrets".to_owned(), json!(credentials.secrets));
        contexts["github"]["token"] = json!(credentials.token);
    }
    Ok(())
}

pub async fn start_sandbox(machine: &Machine, space: &Space, log: &Log, output: OwnedFd) -> anyhow::Result<Sandbox> {
    let start = log.mark();
    Sandbox::start(machine, &space.binds, output).await.map_err(|error| match log.since(start) {
        printed if printed.is_empty() => error,
        printed => anyhow!(printed).context(error),
    })
}
