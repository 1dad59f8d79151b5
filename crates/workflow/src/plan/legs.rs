//! Expands a job that is due: each leg becomes a job to run, or a called workflow's frame.

use std::time::Duration;

use super::frame::{Caller, Frame};
use super::{CallingLeg, Ended, Pass, Plan, Terms};
use crate::call::{Call, Secrets};
use crate::diagnostic::Problem;
use crate::job::{Job, Strategy, labels, optional};
use crate::secrets::Handover;
use crate::{Contexts, JobSpec, Permissions, Scope, Turn};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(360 * 60);
/// Every leg repeats the steps and variables, so a small file could otherwise plan gigabytes.
const MAX_PLANNED_MIB: usize = 64;
/// Calling matrices multiply with each level.
const MAX_CALLS: usize = 512;

impl<'a> Frame<'a> {
    pub(super) fn expand(
        &self,
        job: &'a Job,
        mut contexts: Contexts,
        doubt: Option<String>,
        pass: &mut Pass<'a>,
    ) -> Result<Option<Ended>, Problem> {
        if let Some(problem) = &job.unsupported {
            return Err(problem.clone());
        }
        let strategy = job.strategy(&Scope::new(&contexts))?;
        let (mut ended, mut under_way) = (Vec::new(), 0);
        for index in 0..strategy.legs.len() {
            strategy.enter(index, &mut contexts);
            let scope = &Scope::new(&contexts);
            let leg = Leg { frame: self, job, strategy: &strategy, index, scope, doubt: &doubt };
            match &job.call {
                None => leg.plan(pass)?,
                Some(call)
                    if strategy.max_parallel.is_none_or(|it| under_way < it) || pass.has_begun(&leg.prefix()) =>
                {
                    let result = leg.call(call, pass)?;
                    under_way += u32::from(result.is_none());
                    ended.extend(result);
                }
                Some(_) => {}
            }
        }
        Ok((ended.len() == strategy.legs.len()).then(|| Ended::combine(ended)))
    }
}

struct Leg<'l, 'a> {
    frame: &'l Frame<'a>,
    job: &'a Job,
    strategy: &'l Strategy,
    index: usize,
    scope: &'l Scope<'l>,
    doubt: &'l Option<String>,
}

impl<'a> Leg<'_, 'a> {
    fn plan(&self, pass: &mut Pass) -> Result<(), Problem> {
        let Self { frame, job, scope, .. } = *self;
        let terms = Terms {
            labels: optional(&job.runs_on, |runs_on| labels(runs_on, scope))?.unwrap_or_default(),
            fail_fast: self.strategy.fail_fast,
            max_parallel: self.strategy.max_parallel,
            continue_on_error: optional(&job.continue_on_error, |it| it.flag(scope))?.unwrap_or(false),
            turns: self.turns()?,
            calling_legs: frame.caller.legs.clone(),
        };
        let env = Vec::from_iter([&frame.workflow.env, &job.env].into_iter().flatten());
        // The worker renders them, since only it has the secrets. A mistake is better found here, with its position.
        for variables in env.iter().filter(|variables| !variables.value.0.reads("secrets")) {
            variables.try_with(|it| it.render(scope))?;
        }
        let spec = JobSpec {
            github: ["job", "workflow", "workflow_ref"]
                .map(|key| (key.to_owned(), scope.contexts["github"][key].clone()))
                .into_iter()
                .collect(),
            contexts: self.own_contexts(),
            env: env.into_iter().map(|variables| variables.value.clone()).collect(),
            container: job.container.clone(),
            steps: job.steps.clone(),
            outputs: job.outputs.clone(),
            timeout: optional(&job.timeout_minutes, |it| it.minutes(scope))?.unwrap_or(DEFAULT_TIMEOUT),
            permissions: self.permissions(),
            handovers: frame.caller.handovers.clone(),
            doubt: self.doubt.clone(),
        };
        pass.planned_bytes += crate::json_size(&(&terms.labels, &spec));
        if pass.planned_bytes > MAX_PLANNED_MIB << 20 {
            let message = format!("with this job, the jobs ready to start take more than {MAX_PLANNED_MIB} MiB");
            return Err(Problem::new(job.at, message));
        }
        pass.planned.push(frame.planned(job, &self.name()?, Plan::Run { terms, spec }));
        Ok(())
    }

    fn call(&self, call: &Call, pass: &mut Pass<'a>) -> Result<Option<Ended>, Problem> {
        let (outer, problem) = (&self.frame.caller, |message: String| Problem::new(call.target.at, message));
        let called = pass.root.called.get(&call.target.value);
        let found = called.and_then(|workflow| Some((workflow, workflow.triggers.call.as_ref()?)));
        let (workflow, interface) = found.ok_or_else(|| problem("the called workflow has not been read".to_owned()))?;
        pass.calls += 1;
        if pass.calls > MAX_CALLS {
            return Err(problem(format!("with this job, workflows are called more than {MAX_CALLS} times")));
        }
        let mut caller = Caller {
            key_prefix: self.prefix(),
            name_prefix: format!("{}{} / ", outer.name_prefix, self.name()?),
            ancestors: self.frame.ancestor_keys(self.job),
            turns: self.turns()?,
            permissions: self.permissions(),
            doubt: self.doubt.clone(),
            ..outer.clone()
        };
        if self.strategy.fail_fast && self.strategy.legs.len() > 1 {
            caller.legs.push(CallingLeg { matrix: self.frame.key(self.job), index: self.index });
        }
        if let Secrets::Named { values, .. } = &call.secrets {
            caller.handovers.push(Handover { contexts: self.own_contexts(), secrets: values.clone() });
        }
        let mut contexts = self.frame.contexts.clone();
        contexts.insert("inputs".into(), call.inputs(interface, self.scope)?);

        let mut frame = Frame::new(workflow, contexts, caller);
        let Some(result) = frame.advance(pass) else { return Ok(None) };
        let jobs = frame.results(0..workflow.jobs.len());
        frame.contexts.insert("jobs".into(), jobs);
        let outputs = interface.outputs.render(&Scope::new(&frame.contexts));
        Ok(Some(Ended { result, outputs: outputs.map_err(|error| problem(format!("in its outputs, {error}")))? }))
    }

    /// What the keys of a called workflow's jobs start with.
    fn prefix(&self) -> String {
        match self.strategy.legs.len() {
            1 => format!("{}/", self.frame.key(self.job)),
            _ => format!("{}[{}]/", self.frame.key(self.job), self.index + 1),
        }
    }

    fn name(&self) -> Result<String, Problem> {
        self.job.leg_name(self.scope, &self.strategy.legs[self.index].label)
    }

    fn own_contexts(&self) -> Contexts {
        let is_own = |name: &str| matches!(name, "needs" | "matrix" | "strategy" | "inputs");
        let own = self.scope.contexts.iter().filter(|(name, _)| is_own(name));
        own.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn turns(&self) -> Result<Vec<Turn>, Problem> {
        let (frame, mut turns) = (self.frame, self.frame.caller.turns.clone());
        if let Some(concurrency) = &frame.workflow.concurrency {
            concurrency.join(&mut turns, frame.caller.key_prefix.clone(), &Scope::new(&frame.contexts))?;
        }
        if let Some(concurrency) = &self.job.concurrency {
            concurrency.join(&mut turns, format!("{}#{}", frame.key(self.job), self.index + 1), self.scope)?;
        }
        Ok(turns)
    }

    /// A called workflow can only give up what its caller has asked for.
    fn permissions(&self) -> Option<Permissions> {
        match (
            self.job.permissions.as_ref().or(self.frame.workflow.permissions.as_ref()),
            &self.frame.caller.permissions,
        ) {
            (Some(own), Some(outer)) => Some(own.within(outer)),
            (own, outer) => own.or(outer.as_ref()).cloned(),
        }
    }
}
