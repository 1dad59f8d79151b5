//! Which events start a workflow.

use serde_json::{Map, Value as Json};

use crate::call::Interface;
use crate::diagnostic::Problem;
use crate::filter::Filter;
use crate::inputs::{self, Input};
use crate::{Contexts, Cron, Diagnostic, Scope, Severity, Workflow};

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    PullRequest {
        action: &'a str,
        base_branch: &'a str,
        changed: &'a [String],
    },
    MergeGroup {
        base_branch: &'a str,
    },
    Push {
        /// `refs/heads/<branch>` or `refs/tags/<tag>`.
        git_ref: &'a str,
        /// `None` if unknown; path filters then pass.
        changed: Option<&'a [String]>,
    },
    /// With no time, any of the workflow's.
    Schedule(Option<&'a Cron>),
    Dispatch,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Triggers {
    pub pull_request: Option<Trigger>,
    pub merge_group: Option<Trigger>,
    pub push: Option<Trigger>,
    pub schedule: Vec<Cron>,
    pub dispatch: Option<Vec<Input>>,
    pub call: Option<Interface>,
    /// The events that a pull request would have led to on GitHub, and that Lockstep never has.
    pub missed: Vec<Problem>,
}

impl Triggers {
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.dispatch.iter().chain(self.call.as_ref().map(|call| &call.inputs)).flatten()
    }

    /// Whether it tests commits, and is not only called or started by hand.
    pub fn starts_by_itself(&self) -> bool {
        [&self.pull_request, &self.merge_group, &self.push].iter().any(|it| it.is_some()) || !self.schedule.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Trigger {
    pub types: Vec<String>,
    pub branches: Option<Filter>,
    pub tags: Option<Filter>,
    pub paths: Option<Filter>,
}

impl Workflow {
    /// Whether that action on a pull request can start it.
    pub fn listens_to(&self, action: &str) -> bool {
        self.triggers.pull_request.as_ref().is_some_and(|trigger| trigger.admits_action(action))
    }

    pub fn is_triggered_by(&self, event: &Event) -> bool {
        match *event {
            Event::PullRequest { action, base_branch, changed } => {
                self.triggers.pull_request.as_ref().is_some_and(|trigger| {
                    trigger.admits_action(action) && trigger.admits_branch(base_branch) && trigger.admits_paths(changed)
                })
            }
            Event::MergeGroup { base_branch } => {
                self.triggers.merge_group.as_ref().is_some_and(|trigger| trigger.admits_branch(base_branch))
            }
            Event::Push { git_ref, changed } => self.triggers.push.as_ref().is_some_and(|trigger| {
                match git_ref.strip_prefix("refs/heads/") {
                    Some(branch) => trigger.admits_branch(branch) && changed.is_none_or(|it| trigger.admits_paths(it)),
                    // Path filters don't apply to tags.
                    None => git_ref.strip_prefix("refs/tags/").is_some_and(|tag| trigger.admits_tag(tag)),
                }
            }),
            Event::Schedule(due) => self.triggers.schedule.iter().any(|cron| due.is_none_or(|due| due == cron)),
            Event::Dispatch => self.triggers.dispatch.is_some(),
        }
    }

    pub fn schedule(&self) -> &[Cron] {
        &self.triggers.schedule
    }

    /// What it asks of someone who starts it by hand, if it can be started so.
    pub fn form(&self) -> Option<&[Input]> {
        self.triggers.dispatch.as_deref()
    }

    /// The `inputs` context of a run that is started by hand with these.
    pub fn dispatch_inputs(&self, given: &Map<String, Json>) -> Result<Json, String> {
        inputs::resolve(self.triggers.dispatch.as_deref().unwrap_or_default(), given, &Scope::new(&Contexts::new()))
    }

    /// What a pull request has to be told of a workflow that it doesn't start.
    pub fn missed_events(&self) -> Vec<Diagnostic> {
        self.outline.describe(Severity::Warning, &self.triggers.missed)
    }
}

impl Trigger {
    fn admits_action(&self, action: &str) -> bool {
        match self.types.as_slice() {
            [] => matches!(action, "opened" | "synchronize" | "reopened"),
            types => types.iter().any(|kind| kind == action),
        }
    }

    /// A trigger that filters only tags takes no branches, and the reverse.
    fn admits_branch(&self, branch: &str) -> bool {
        self.branches.as_ref().map_or(self.tags.is_none(), |filter| filter.admits(branch))
    }

    fn admits_tag(&self, tag: &str) -> bool {
        self.tags.as_ref().map_or(self.branches.is_none(), |filter| filter.admits(tag))
    }

    fn admits_paths(&self, changed: &[String]) -> bool {
        self.paths.as_ref().is_none_or(|filter| changed.iter().any(|path| filter.admits(path)))
    }
}
