//! `concurrency`, of a workflow or a job.

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Located, Problem, quote, shorten};
use crate::job::optional;
use crate::{Scope, Template};

const MAX_NAME_CHARS: usize = 400;

#[derive(Clone, Debug)]
pub(crate) struct Concurrency {
    pub group: Located<Template>,
    pub cancel_in_progress: Option<Located<Template>>,
    pub queue: Option<Located<Template>>,
}

/// A place in a group, which one holder has at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// In lower case.
    pub group: String,
    /// Within one run of a workflow, the jobs with the same holder share the turn.
    pub holder: String,
    pub manner: Manner,
}

/// What a newcomer does to those that are in its group already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manner {
    ReplacesWaiter,
    CancelsAll,
    Queues,
}

impl Concurrency {
    /// Adds its turn to those that the same jobs hold further out. An empty name is no group.
    pub fn join(&self, turns: &mut Vec<Turn>, holder: String, scope: &Scope) -> Result<(), Problem> {
        let group = shorten(&self.group.try_with(|it| it.render(scope))?.trim().to_lowercase(), MAX_NAME_CHARS);
        let cancels = optional(&self.cancel_in_progress, |it| it.flag(scope))?.unwrap_or(false);
        let queue = optional(&self.queue, |it| it.render(scope))?;
        let manner = match (cancels, queue.as_deref() == Some("max")) {
            (false, false) => Manner::ReplacesWaiter,
            (true, false) => Manner::CancelsAll,
            (false, true) => Manner::Queues,
            (true, true) => return Err(Problem::new(self.group.at, "`queue: max` rules out `cancel-in-progress`")),
        };
        if turns.iter().any(|outer| outer.group == group) {
            let cause = "is held by the workflow around it, which would wait for itself; rename one";
            return Err(Problem::new(self.group.at, format!("the concurrency group {} {cause}", quote(&group))));
        }
        turns.extend((!group.is_empty()).then_some(Turn { group, holder, manner }));
        Ok(())
    }
}
