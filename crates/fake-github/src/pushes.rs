//! Turning changed refs into events, whether a handle or `git push` changed them.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::git::{Commit, Refs};
use crate::{Repository, Webhook};

const MOST_TAGS: usize = 3;
const MOST_BRANCHES: usize = 5000;

/// One ref's change. A missing side is a creation or a deletion.
pub(crate) struct Push<'a> {
    pub name: &'a str,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
    pub forced: bool,
    pub commits: Vec<Commit>,
    pub head_commit: Option<Commit>,
}

impl Repository {
    /// Runs `change`, then announces what it did to the branches and tags.
    pub(crate) async fn push<T>(&self, change: impl Future<Output = Result<T>>) -> Result<T> {
        self.act(async {
            let before = self.git().branches_and_tags().await?;
            let result = change.await?;
            let after = self.git().branches_and_tags().await?;
            Ok((self.events_between(&before, &after).await?, result))
        })
        .await
    }

    async fn events_between(&self, before: &Refs, after: &Refs) -> Result<Vec<Webhook>> {
        let changed = before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
        let (tags, branches): (BTreeSet<_>, BTreeSet<_>) = changed.partition(|name| name.starts_with("refs/tags/"));
        let mut events = Vec::new();
        for (names, most) in [(&branches, MOST_BRANCHES), (&tags, MOST_TAGS)] {
            if names.len() <= most {
                for name in names {
                    events.push(self.push_event(&self.describe(name, before, after).await?));
                }
            }
        }
        for pull in self.pulls() {
            events.extend(pull.follow_branches(after).await?);
        }
        Ok(events)
    }

    async fn describe<'a>(&self, name: &'a str, old: &'a Refs, new: &'a Refs) -> Result<Push<'a>> {
        let [before, after] = [old, new].map(|refs| refs.get(name).map(String::as_str));
        let mut push = Push { name, before, after, forced: false, commits: Vec::new(), head_commit: None };
        let Some(after) = after else { return Ok(push) };
        push.head_commit = self.git().commit_at(after).await?;
        let known = match before {
            Some(before) => {
                push.forced = !self.git().is_ancestor(before, after).await?;
                vec![before]
            }
            None => old.values().map(String::as_str).collect(),
        };
        push.commits = self.git().commits_since(after, &known).await?;
        Ok(push)
    }
}
