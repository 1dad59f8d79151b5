//! Pools, their workers and queues, and how they have fared.

use jiff::Timestamp;
use lockstep_results::Device;

use super::{RunBrief, answered, asked};
use crate::{Act, AttemptId, JobId, Sickness, WorkerState};

asked! {
    pub struct PoolsQuery {
        /// Only this one, with more of its workers and its queue.
        pub pool: Option<String>,
    }

    pub struct Operate {
        pub pool: String,
        /// Without it, the whole pool is meant.
        pub worker: Option<String>,
        /// `pause` hands out no more jobs, `drain` also sends the running ones back to the queue, and `release` ends
        /// either, or a worker's quarantine.
        pub action: Act,
        #[serde(default)]
        pub reason: String,
    }

    #[derive(Default)]
    pub struct TrendsQuery {
        pub repository: Option<String>,
        /// A day in UTC, a time, or an age such as 12h, 7d or 2w; the last 30 days unless given.
        pub since: Option<String>,
        pub until: Option<String>,
    }
}

answered! {
    pub struct PoolStatus {
        pub name: String,
        pub labels: Vec<String>,
        pub hold: Option<Hold>,
        /// The first few of `worker_count`, those in trouble first.
        pub workers: Vec<WorkerStatus>,
        pub worker_count: usize,
        pub running: usize,
        /// The first few of `queued`.
        pub queue: Vec<Waiting>,
        pub queued: i64,
        /// Whether the caller may pause, drain and release it.
        pub may_operate: bool,
    }

    pub struct Hold {
        /// The worker or slot that it is on, unless it is on the pool.
        pub worker: Option<String>,
        pub action: Act,
        pub actor: String,
        pub reason: String,
        #[schemars(with = "crate::Time")]
        pub since: Timestamp,
    }

    pub struct WorkerStatus {
        pub name: String,
        pub state: WorkerState,
        #[schemars(with = "crate::Time")]
        pub seen_at: Timestamp,
        pub hold: Option<Hold>,
        /// There is none if it is of a repository that the caller may not see.
        pub job: Option<JobBrief>,
        /// These two are as its hook lists them, or its last test step found them.
        pub devices: Vec<Device>,
        pub image: Option<String>,
        /// How many jobs it has lost since the last that it reported, and the newest of those.
        pub losses: i64,
        pub last_loss: Option<AttemptId>,
        /// Only those who may operate the pool get its evidence.
        pub sickness: Option<Sickness>,
        /// When its quarantine for those losses ends.
        #[schemars(with = "Option<crate::Time>")]
        pub quarantined_until: Option<Timestamp>,
        /// What jobs can ask of it with `has:`.
        pub features: Vec<String>,
        pub version: String,
        /// How many workspaces of earlier jobs it can't delete.
        pub leaks: usize,
    }

    pub struct JobBrief {
        pub number: JobId,
        pub name: String,
        pub run: RunBrief,
    }

    pub struct Waiting {
        pub position: usize,
        pub is_urgent: bool,
        /// What it asks for with `has:`.
        pub needs: Vec<String>,
        #[schemars(with = "crate::Time")]
        pub since: Timestamp,
        /// There is none if it is of a repository that the caller may not see.
        pub job: Option<JobBrief>,
    }

    pub struct Trends {
        #[schemars(with = "crate::Time")]
        pub since: Timestamp,
        #[schemars(with = "crate::Time")]
        pub until: Timestamp,
        /// How long each point is: a day; an hour for under four days; or less, for under three hours.
        pub step_seconds: i64,
        pub pools: Vec<PoolTrend>,
    }

    pub struct PoolTrend {
        pub pool: String,
        pub points: Vec<TrendPoint>,
    }

    /// Of the jobs that ended in that time and were not cancelled.
    pub struct TrendPoint {
        #[schemars(with = "crate::Time")]
        pub start: Timestamp,
        pub jobs: i64,
        pub passed: i64,
        pub mean_queue_seconds: f64,
        pub longest_queue_seconds: f64,
        pub mean_seconds: f64,
    }
}
