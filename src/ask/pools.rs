//! `lockstep pools`

use anyhow::Result;
use lockstep_protocol::{Act, Hold, JobBrief, Operate, PoolsQuery, TrendsQuery, WorkerStatus};

use super::Ask;
use super::audit::recorded;
use crate::Answer;
use crate::output::{Format, or_blank, row, time};
use crate::remote::Connection;

#[derive(clap::Args)]
pub struct Pools {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// A pool's workers, with their devices and health
    Workers { pool: String },
    /// The jobs that wait for a pool, in order
    Queue { pool: String },
    /// Queue time, duration and pass rate over time
    Trends {
        /// A day in UTC, a time, or an age such as 12h, 7d or 2w [default: 30d]
        #[arg(long, value_name = "WHEN")]
        since: Option<String>,
        #[arg(long, value_name = "WHEN")]
        until: Option<String>,
    },
    /// Hand out no more jobs
    Pause(Target),
    /// Hand out no more jobs, and send the running ones back to the queue
    Drain(Target),
    /// End a pause, a drain or a worker's quarantine
    Release(Target),
}

#[derive(clap::Args)]
struct Target {
    pool: String,
    /// Only this one of its workers
    #[arg(long)]
    worker: Option<String>,
    /// It goes on record. A pause and a drain need one
    #[arg(long, short = 'm', default_value = "", hide_default_value = true)]
    reason: String,
}

fn hold(hold: &Option<Hold>) -> String {
    or_blank(hold.as_ref().map(|hold| format!("{} by {}: {}", hold.action, hold.actor, hold.reason)))
}

fn trouble(worker: &WorkerStatus) -> String {
    let sickness = worker.sickness.as_ref().map(|it| it.cause.clone());
    let quarantine = worker.quarantined_until.map(|end| format!("no job until {}", time(end)));
    let leaks = (worker.leaks > 0).then(|| format!("workspaces that it can't delete: {}", worker.leaks));
    Vec::from_iter([sickness, quarantine, leaks].into_iter().flatten()).join("; ")
}

impl Ask for Pools {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let operate = async |action, Target { pool, worker, reason }| {
            recorded(format, &remote.ask(&Operate { pool, worker, action, reason }).await?)
        };
        let number = |job: &Option<JobBrief>| or_blank(job.as_ref().map(|job| job.number));
        match self.command {
            None => {
                let pools = remote.ask(&PoolsQuery { pool: None }).await?;
                let rows = pools.iter().map(|it| {
                    let oldest = or_blank(it.queue.iter().map(|waiting| waiting.since).min().map(time));
                    row![it.name, it.worker_count, it.running, it.queued, oldest, it.labels.join(" "), hold(&it.hold)]
                });
                format.print(&pools, &["pool", "workers", "running", "queued", "waiting since", "labels", "hold"], rows)
            }
            Some(Command::Workers { pool }) => {
                let workers = Vec::from_iter(
                    remote.ask(&PoolsQuery { pool: Some(pool) }).await?.into_iter().flat_map(|it| it.workers),
                );
                let rows = workers.iter().map(|it| {
                    let devices =
                        it.devices.iter().map(|it| [&*it.selector, &it.name, &it.driver].join(" ").trim().to_owned());
                    row![
                        it.name,
                        it.state,
                        number(&it.job),
                        time(it.seen_at),
                        it.losses,
                        Vec::from_iter(devices).join("; "),
                        hold(&it.hold),
                        trouble(it)
                    ]
                });
                format.print(
                    &workers,
                    &["worker", "state", "job", "seen", "losses", "devices", "hold", "trouble"],
                    rows,
                )
            }
            Some(Command::Queue { pool }) => {
                let queue = Vec::from_iter(
                    remote.ask(&PoolsQuery { pool: Some(pool) }).await?.into_iter().flat_map(|it| it.queue),
                );
                let rows = queue.iter().map(|it| {
                    let (run, name) = it.job.as_ref().map(|job| (job.run.id, &job.name)).unzip();
                    row![
                        it.position,
                        time(it.since),
                        number(&it.job),
                        or_blank(run),
                        or_blank(name),
                        or_blank(it.is_urgent.then_some("yes")),
                        it.needs.join(" ")
                    ]
                });
                format.print(&queue, &["place", "since", "job", "run", "name", "urgent", "needs"], rows)
            }
            Some(Command::Trends { since, until }) => {
                let trends = remote.ask(&TrendsQuery { repository: remote.repository(), since, until }).await?;
                let rows = trends.pools.iter().flat_map(|pool| {
                    pool.points.iter().map(|it| {
                        row![
                            pool.pool,
                            time(it.start),
                            it.jobs,
                            it.passed,
                            it.mean_queue_seconds,
                            it.longest_queue_seconds,
                            it.mean_seconds
                        ]
                    })
                });
                format.print(
                    &trends,
                    &["pool", "start", "jobs", "passed", "mean queued", "longest queued", "mean seconds"],
                    rows,
                )
            }
            Some(Command::Pause(target)) => operate(Act::Pause, target).await,
            Some(Command::Drain(target)) => operate(Act::Drain, target).await,
            Some(Command::Release(target)) => operate(Act::Release, target).await,
        }
    }
}
