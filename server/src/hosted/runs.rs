//! Which of our runs a workflow run belongs to. Ours covers all the workflows of an event.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use lockstep_protocol::{EventKind, Sha};

use super::Reader;
use crate::database::{Connection, Json, Millis};
use crate::github::WorkflowRun;
use crate::github::events::login;
use crate::planner::Pipeline;
use crate::queue;
use crate::repositories;
use crate::runs::{self, About, Run};

impl Reader<'_> {
    /// Says whether anything of the commit is still to come.
    pub async fn commit(&self, head: &Sha, is_news: bool) -> Result<bool> {
        let mut groups = BTreeMap::<_, (Run, BTreeMap<String, Vec<WorkflowRun>>)>::new();
        let mut listed = self.site.workflow_runs_of(head).await?;
        listed.sort_by_key(|theirs| theirs.id);
        for theirs in listed {
            // No other event tells of these.
            if is_news && is_unannounced(&theirs) {
                self.adopt(&theirs, false).await?;
            }
            for run in self.runs_of(&mut *self.service.database.read().await?, &theirs).await? {
                if self.service.policy_of(self.repository, &run).actions.follows(theirs.file()) {
                    let (_, files) = groups.entry(run.id).or_insert_with(|| (run, BTreeMap::new()));
                    files.entry(theirs.file().to_owned()).or_default().push(theirs.clone());
                }
            }
        }
        let mut connection = self.service.database.read().await?;
        for run in runs::newest_of_each_ref(&mut connection, self.repository.id, head).await? {
            groups.entry(run.id).or_insert_with(|| (run, BTreeMap::new()));
        }
        drop(connection);
        let mut is_unfinished = false;
        // One that waits for approval will make way for another.
        for (run, mut files) in groups.into_values().filter(|(run, _)| run.about.unapproved.is_empty()) {
            let jobs = queue::jobs_of(&mut *self.service.database.read().await?, run.id).await?;
            for awaited in jobs.into_iter().filter(queue::Job::is_hosted_workflow) {
                files.entry(awaited.name).or_default();
            }
            for (file, theirs) in &files {
                is_unfinished |= self.workflow(&run, file, theirs).await?;
            }
        }
        Ok(is_unfinished)
    }

    /// As with GitHub's own checks, all pull requests with the same head share its workflow runs.
    pub async fn runs_of(&self, connection: &mut Connection, theirs: &WorkflowRun) -> Result<Vec<Run>> {
        let Some(event) = theirs.event() else { return Ok(Vec::new()) };
        if is_unannounced(theirs) {
            let Some(id) = runs::for_request(connection, &self.key(theirs)).await? else { return Ok(Vec::new()) };
            return Ok(vec![runs::get(connection, id).await?]);
        }
        let (mut all, mut refs) =
            (runs::of_head(connection, self.repository.id, &theirs.head_sha, event).await?, HashSet::new());
        all.retain(|run| event != EventKind::Push || Some(&run.about.branch) == theirs.head_branch.as_ref());
        all.retain(|run| refs.insert(run.about.git_ref.clone()));
        Ok(all)
    }

    fn key(&self, theirs: &WorkflowRun) -> String {
        format!("actions:{}:{}", self.repository.id, theirs.id)
    }

    /// Gives a workflow run one of ours, if it has none and a policy follows it. Says whether it did.
    pub async fn adopt(&self, theirs: &WorkflowRun, is_past: bool) -> Result<bool> {
        let (service, repository) = (self.service, self.repository);
        let is_followed =
            |policy: &crate::Policy| policy.covers(&repository.name) && policy.actions.follows(theirs.file());
        if !service.config.policy.iter().any(is_followed)
            || !self.runs_of(&mut *service.database.read().await?, theirs).await?.is_empty()
        {
            return Ok(false);
        }
        let Some(about) = self.describe(theirs).await? else { return Ok(false) };
        if !service.config.policy_for(&repository.name, &about.branch).is_some_and(is_followed) {
            return Ok(false);
        }
        let mut write = service.database.write().await?;
        repositories::lock(&mut write, repository.id).await?;
        if !self.runs_of(&mut write, theirs).await?.is_empty() {
            return Ok(false);
        }
        let past = is_past.then(|| Millis::from(theirs.created_at));
        let run = runs::insert(&mut write, repository.id, &self.key(theirs), &about, past).await?;
        Pipeline::default().insert(&mut write, run.id).await?;
        if let Some(time) = past {
            super::import::enqueue(&mut write, repository.id, &theirs.head_sha, time).await?;
        }
        write.commit().await.map(|()| true)
    }

    /// There is nothing for a merge group, which is gone, or for a pull request that can't be found.
    async fn describe(&self, theirs: &WorkflowRun) -> Result<Option<About>> {
        let (Some(event), Some(branch)) = (theirs.event(), theirs.head_branch.clone()) else { return Ok(None) };
        let is_own = theirs.head_repository.as_ref().is_some_and(|head| head.id == self.repository.github_id());
        let about = About {
            event,
            pull: None,
            git_ref: format!("refs/heads/{branch}"),
            branch,
            title: theirs.display_title.chars().take(256).collect(),
            author: login(theirs.actor.as_ref()).to_owned(),
            head_sha: theirs.head_sha.clone(),
            base_sha: None,
            commit_sha: None,
            release: Json::default(),
            trusted: is_own,
            unapproved: Json::default(),
            pairing: Json::default(),
            problems: Json::default(),
            warnings: Json::default(),
        };
        match (event, &theirs.head_repository) {
            (EventKind::PullRequest, Some(head)) => {
                let pulls =
                    self.site.pulls_from(head.full_name.split('/').next().unwrap_or_default(), &about.branch).await?;
                let pull = pulls
                    .into_iter()
                    .filter(|pull| pull.created_at <= theirs.created_at)
                    .max_by_key(|pull| pull.number);
                Ok(pull.map(|pull| About {
                    pull: Some(pull.number),
                    git_ref: format!("refs/pull/{}/merge", pull.number),
                    branch: pull.base.branch,
                    author: login(pull.user.as_ref()).to_owned(),
                    base_sha: Some(pull.base.sha),
                    ..about
                }))
            }
            (EventKind::PullRequest | EventKind::MergeGroup, _) => Ok(None),
            _ => {
                let tag = format!("refs/tags/{}", about.branch);
                let git_ref = if about.branch != self.repository.default_branch && self.has_ref(&tag).await? {
                    tag
                } else {
                    about.git_ref
                };
                Ok(Some(About { git_ref, commit_sha: Some(theirs.head_sha.clone()), ..about }))
            }
        }
    }

    async fn has_ref(&self, tag: &str) -> Result<bool> {
        let (mirror, header) =
            (self.service.mirrors.open(&self.repository.id.to_string()).await?, self.site.git_header().await?);
        Ok(mirror.remote_refs(&self.repository.url, Some(header.expose()), &["--tags"]).await?.contains_key(tag))
    }
}

fn is_unannounced(theirs: &WorkflowRun) -> bool {
    matches!(theirs.event(), Some(EventKind::Schedule | EventKind::WorkflowDispatch))
}
