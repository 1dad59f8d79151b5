//! The test as a worker that speaks the protocol itself, and what operators see of real ones.

use lockstep_protocol::{Assignment, Claim, Lease, Report};
use serde_json::Value;

use super::{World, pool_token, soon};

impl World {
    pub async fn take(&self, pool: &str, claim: &Claim) -> (Assignment, Lease) {
        let assignment = soon(async {
            loop {
                if let Some(assignment) = self.client.claim(&pool_token(pool), claim).await.unwrap() {
                    return assignment;
                }
            }
        });
        (assignment.await, self.client.lease(claim.lease.clone()))
    }

    /// Passes that many jobs, and returns their names in the order in which they came.
    pub async fn work_off(&self, pool: &str, count: usize) -> Vec<String> {
        let mut names = Vec::new();
        for _ in 0..count {
            let (assignment, lease) = self.take(pool, &Claim::new("by-hand")).await;
            lease.report(&Report::default()).await.unwrap();
            names.push(assignment.name);
        }
        names
    }

    /// The pool's status, once it is so.
    pub async fn pool_when(&self, pool: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        soon(async {
            loop {
                let status = self.api(&format!("/pools?pool={pool}")).await[0].take();
                if is_so(&status) {
                    return status;
                }
            }
        })
        .await
    }

    /// The worker's status, once it is in that state.
    pub async fn worker_is(&self, pool: &str, name: &str, state: &str) -> Value {
        let find = |pool: &Value| {
            pool["workers"].as_array()?.iter().find(|it| it["name"] == name && it["state"] == state).cloned()
        };
        find(&self.pool_when(pool, |pool| find(pool).is_some()).await).unwrap()
    }

    /// The workers that a job's attempts were on.
    pub async fn workers_of(&self, head: &str, name: &str) -> Vec<String> {
        super::job(&self.run(head).await, name).attempts.iter().map(|attempt| attempt.worker.clone()).collect()
    }
}
