//! What people do on GitHub in a story, and what they see there.

use lockstep_fake_github::{Change, CheckRun, Pull};
use lockstep_protocol::{EnvironmentQuery, EnvironmentRecord, ResultsQuery, RunDetail, TestStepId};
use lockstep_results::TestResult;

use super::{BRANCH, GATE, World, job, samples, soon};

impl World {
    pub async fn commit(&self, changes: &[Change]) -> String {
        self.repository.commit("main", "A change on trunk", changes).await.unwrap()
    }

    pub async fn open(&self, changes: &[Change]) -> Pull {
        self.repository.open_pull("author", "main", "A change", changes).await.unwrap()
    }

    /// Returns once its gate has asked for approval.
    pub async fn open_by_outsider(&self, changes: &[Change]) -> Pull {
        let pull = self.repository.open_pull("outsider", "main", "A change", changes).await.unwrap();
        self.gate(&pull, "action_required").await;
        pull
    }

    /// Returns once the gate no longer asks for it.
    pub async fn approve(&self, pull: &Pull) {
        self.command(pull, "gatekeeper", &format!("/lockstep approve {}", pull.head())).await;
        soon(self.repository.wait_for_check(&pull.head(), GATE, |gate| !gate.title.contains("approval"))).await;
    }

    /// A pull request by another person with write access.
    pub async fn open_by_member(&self, login: &str, changes: &[Change]) -> Pull {
        self.github.add_user(login);
        self.repository.grant_write_access(login);
        self.repository.open_pull(login, "main", "A change", changes).await.unwrap()
    }

    /// Puts the files on trunk, and opens a pull request that changes none of them.
    pub async fn try_out(&self, trunk: &[Change]) -> Pull {
        self.commit(trunk).await;
        self.open(&samples::note("a change")).await
    }

    /// The commit's newest check of that name, once it has a conclusion.
    pub async fn check(&self, commit: &str, name: &str) -> CheckRun {
        soon(self.repository.wait_for_check(commit, name, |check| check.conclusion.is_some())).await
    }

    /// The gate on the pull request's head, which has to end with `conclusion`.
    pub async fn gate(&self, pull: &Pull, conclusion: &str) -> CheckRun {
        let gate = self.check(&pull.head(), GATE).await;
        assert_eq!(gate.conclusion.as_deref(), Some(conclusion), "{}", gate.summary);
        gate
    }

    /// For a gate that has had another conclusion before.
    pub async fn gate_turns(&self, pull: &Pull, conclusion: &str) -> CheckRun {
        soon(self.repository.wait_for_check(&pull.head(), GATE, |gate| gate.conclusion.as_deref() == Some(conclusion)))
            .await
    }

    pub async fn trunk_passes(&self, commit: &str) {
        self.trunk_ends(commit, "success").await;
    }

    pub async fn trunk_ends(&self, commit: &str, conclusion: &str) -> CheckRun {
        let check = self.check(commit, BRANCH).await;
        assert_eq!(check.conclusion.as_deref(), Some(conclusion), "{}", check.summary);
        check
    }

    /// Sets something about the machines that a job can read, outside any commit.
    pub fn set_machine(&self, name: &str, value: &str) {
        std::fs::write(self.shared.join(name), value).unwrap();
    }

    /// Comments, and returns Lockstep's reply.
    pub async fn ask(&self, pull: &Pull, user: &str, comment: &str) -> String {
        soon(pull.wait_for_reply(pull.comment(user, comment).await.unwrap())).await.body
    }

    /// Comments what has to be granted.
    pub async fn command(&self, pull: &Pull, user: &str, comment: &str) {
        let reaction = soon(pull.wait_for_reaction(pull.comment(user, comment).await.unwrap())).await;
        assert_eq!(reaction, "+1", "{:?}", self.run(&pull.head()).await.decisions.last());
    }

    /// Returns when every webhook so far has been acted on: they are processed in order, and this one gets a reply.
    pub async fn catch_up(&self, pull: &Pull) {
        self.ask(pull, "author", "/lockstep hello").await;
    }

    /// The commit's newest run, as it is now.
    pub async fn run(&self, head: &str) -> RunDetail {
        let runs = self.client.runs().await.unwrap();
        self.client
            .run(runs.iter().find(|run| run.head.as_str() == head).expect("the commit has no run").id)
            .await
            .unwrap()
    }

    pub async fn results(&self, id: TestStepId) -> Vec<TestResult> {
        self.client.ask(&ResultsQuery { id, retried: false, name: None }).await.unwrap()
    }

    pub async fn environment(&self, id: TestStepId) -> EnvironmentRecord {
        self.client.ask(&EnvironmentQuery { id }).await.unwrap()
    }

    /// The log of a job's last attempt.
    pub async fn log(&self, head: &str, name: &str) -> String {
        let attempt = job(&self.run(head).await, name).attempts.last().unwrap().id;
        String::from_utf8_lossy(&self.client.log(attempt, 0).await.unwrap()).into_owned()
    }
}
