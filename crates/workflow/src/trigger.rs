//! Which events start a workflow.

use crate::Workflow;
use crate::filter::Filter;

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
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Triggers {
    pub pull_request: Option<Trigger>,
    pub merge_group: Option<Trigger>,
    pub push: Option<Trigger>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Trigger {
    pub types: Vec<String>,
    pub branches: Option<Filter>,
    pub tags: Option<Filter>,
    pub paths: Option<Filter>,
}

impl Workflow {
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
        }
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
