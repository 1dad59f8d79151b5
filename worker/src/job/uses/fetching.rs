//! Finds an action's files, and reads its definition.

use std::path::{Path, PathBuf};

use anyhow::Context;
use lockstep_protocol::{PinnedCommit, Source};
use lockstep_workflow::{Action, Reference, Severity, Step, parse_action};

use super::{Home, Loaded};
use crate::job::{Job, StepError, StepResult, fail};

impl Job<'_> {
    /// There is nothing if this is a dry run, which can't get at the action.
    pub(super) async fn load(&mut self, step: &Step, outer: Option<&Home>) -> StepResult<Option<Loaded>> {
        let Action::Uses { action, is_in_workspace, .. } = &step.action else { return Ok(None) };
        let inherited = outer.and_then(|outer| outer.revision.clone()).filter(|_| !is_in_workspace);
        let action = Reference { revision: action.revision.clone().or(inherited), path: action.path.clone() };
        let name = if action.revision.is_some() { action.to_string() } else { format!("./{action}") };
        if self.is_dry_run() && action.revision.is_some() {
            self.log.say(&format!("It would fetch and run {name}. What that starts is unknown."));
            return Ok(None);
        }
        let root = if *is_in_workspace { self.space.workspace.clone() } else { self.unpack(&action).await? };

        let is_out_of_reach =
            self.is_dry_run() && *is_in_workspace && !self.environment.has_unknown_exports && !self.has_files;
        for file in action.action_files().into_iter().filter(|_| !is_out_of_reach) {
            let Some(text) = self.read_definition(&root, &file.path).await? else { continue };
            let definition = parse_action(&file.to_string(), text.as_bytes()).or_else(|errors| {
                fail(
                    Vec::from_iter(
                        errors
                            .iter()
                            .filter(|it| it.severity == Severity::Error)
                            .map(|error| format!("{error}\n{}", error.excerpt())),
                    )
                    .join("\n"),
                )
            })?;
            let directory = path_clean::clean(root.join(&action.path));
            return Ok(Some(Loaded { home: Home { directory, revision: action.revision }, definition, name }));
        }
        if self.is_dry_run() && !is_out_of_reach {
            self.log.say(&format!("The commit has no {name}. If an earlier step makes it, what it starts is unknown."));
            return Ok(None);
        }
        let hint = if *is_in_workspace { "; check the repository out first" } else { "" };
        fail(format!("{name} has no action.yml{hint}"))
    }

    async fn read_definition(&mut self, root: &Path, path: &str) -> StepResult<Option<String>> {
        if self.is_dry_run() {
            let commit = self.own_commit();
            self.fetch(&commit).await?;
            let mut git = self.mirror(Source::Own).git();
            return Ok(lockstep_git::text(git.args(["cat-file", "blob", &format!("{}:{path}", commit.commit)]))
                .await
                .ok());
        }
        let file = path_clean::clean(root.join(path));
        match self.space.read_text(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|error| StepError::of_file("read", &file, error)),
        }
    }

    /// Returns the root of the action's repository.
    async fn unpack(&mut self, action: &Reference) -> StepResult<PathBuf> {
        // All of a compiler's sources would take minutes.
        let top = action.path.split('/').next().filter(|_| action.revision.is_none()).unwrap_or_default();
        let wanted = Reference { revision: action.revision.clone(), path: top.to_owned() };
        if !self.actions.unpacked.contains_key(&wanted) {
            let into = self.space.root().join("_actions").join(self.actions.unpacked.len().to_string());
            let unpacked = match self.unpack_into(&wanted, &into).await {
                Err(StepError::Failed(cause)) => Err(cause),
                other => Ok(other.map(|()| into)?),
            };
            self.actions.unpacked.insert(wanted.clone(), unpacked);
        }
        self.actions.unpacked[&wanted].clone().or_else(fail)
    }

    async fn unpack_into(&mut self, wanted: &Reference, into: &Path) -> StepResult {
        let pinned = match &wanted.revision {
            None if self.is_dry_run() => return Ok(()),
            None => self.own_commit(),
            Some(revision) => {
                let pinned =
                    self.lease.pin_revision(revision).await.context("cannot ask for an action")?.or_else(fail)?;
                self.log.say(&format!("{revision} is {}", pinned.commit));
                pinned
            }
        };
        self.fetch(&pinned).await?;
        self.export(&pinned, &wanted.path, into).await
    }

    pub fn own_commit(&self) -> PinnedCommit {
        PinnedCommit { commit: self.assignment.commit.clone(), source: Source::Own }
    }
}
