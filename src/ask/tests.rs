//! `lockstep tests`

use anyhow::Result;
use lockstep_protocol::{
    FlakyQuery, NeverRanQuery, Search, SlowQuery, TestGridQuery, TestHistoryQuery, TestRow, TestSearch,
};

use super::Ask;
use super::branches::Branch;
use crate::Answer;
use crate::output::{Format, Limit, or_blank, row, time};
use crate::remote::Connection;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Tests {
    #[command(subcommand)]
    view: Option<View>,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Subcommand)]
enum View {
    /// One test's results on a branch, with its flake rate
    History {
        /// Its whole name, or the path after its suite's
        name: String,
        #[command(flatten)]
        branch: Branch,
    },
    /// One job's tests by commits: those that have failed, flaked or changed
    Grid {
        /// Its name, or that of its check [default: the first]
        #[arg(long)]
        job: Option<String>,
        /// Instead, the tests with this in their name
        #[arg(long, value_name = "TEXT")]
        name: Option<String>,
        #[command(flatten)]
        branch: Branch,
    },
    /// The tests that have flaked most often
    Flaky {
        /// A day in UTC, a time, or an age such as 12h, 7d or 2w [default: 14d]
        #[arg(long, value_name = "WHEN")]
        since: Option<String>,
    },
    /// The tests that take longest
    Slow(Branch),
    /// The tests that every pool has skipped in the default branch's last runs
    NeverRan {
        /// How many runs [default: 10]
        #[arg(long)]
        runs: Option<u32>,
    },
}

impl Ask for Tests {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let (repository, limit) = (remote.repository(), Some(self.limit.get() as u32));
        match self.view {
            None => {
                let page = |cursor, limit| {
                    TestSearch(Search { repository: remote.repository(), cursor, limit, ..self.search.clone() })
                };
                let tests = remote.gather(self.limit.get(), page).await?;
                let row = |TestRow { name, code, seconds, place, run, .. }: &TestRow| {
                    row![
                        code,
                        or_blank(*seconds),
                        run.id,
                        or_blank(run.pull),
                        run.head.short(),
                        place.pool,
                        place.stage,
                        name
                    ]
                };
                format.print(
                    &tests,
                    &["result", "seconds", "run", "pr", "commit", "pool", "stage", "test"],
                    tests.iter().map(row),
                )
            }
            Some(View::History { name, branch: Branch { branch } }) => {
                let it = remote.ask(&TestHistoryQuery { repository, branch, name, cursor: None }).await?;
                if it.places.is_empty() && format.is_for_people() {
                    eprintln!(
                        "{} has no results of that test. `lockstep tests --name TEXT` searches for its name.",
                        it.branch
                    );
                    return Ok(Answer::Bad);
                }
                let (ran, failed, flaked, rate) = (it.executed, it.failed, it.flaked, 100.0 * it.flake_rate);
                format.say(&format!(
                    "{} on {}: ran {ran}, failed {failed}, flaked {flaked} ({rate:.1}%)",
                    it.name, it.branch
                ))?;
                let mut all = Vec::from_iter(
                    it.places.iter().flat_map(|series| series.results.iter().map(|it| (&series.place, it))),
                );
                all.sort_by_key(|(_, sample)| std::cmp::Reverse(sample.run));
                let rows = all.into_iter().take(self.limit.get()).map(|(place, it)| {
                    row![
                        it.code,
                        it.flaked,
                        or_blank(it.seconds),
                        it.run,
                        it.commit.short(),
                        time(it.at),
                        place.pool,
                        place.stage
                    ]
                });
                format.print(&it, &["result", "flaked", "seconds", "run", "commit", "started", "pool", "stage"], rows)
            }
            Some(View::Grid { job, name, branch: Branch { branch } }) => {
                let grid = remote.ask(&TestGridQuery { repository, branch, job, name, cursor: None }).await?;
                format.say(&format!("{}: {} of {} tests", or_blank(grid.job.as_ref()), grid.matching, grid.total))?;
                let headings =
                    Vec::from_iter(["test"].into_iter().chain(grid.columns.iter().map(|it| it.commit.sha.short())));
                let rows = grid
                    .rows
                    .iter()
                    .map(|it| [it.name.clone()].into_iter().chain(it.codes.iter().copied().map(or_blank)).collect());
                format.print(&grid, &headings, rows)
            }
            Some(View::Flaky { since }) => {
                let tests = remote.ask(&FlakyQuery { repository, since, limit }).await?;
                let rows = tests.iter().map(|it| row![it.flakes, it.last_run, time(it.last_at), it.name]);
                format.print(&tests, &["flakes", "last run", "last", "test"], rows)
            }
            Some(View::Slow(Branch { branch })) => {
                let tests = remote.ask(&SlowQuery { repository, branch, limit }).await?;
                let rows = tests.iter().map(|it| row![it.seconds, it.place.pool, it.place.stage, it.name]);
                format.print(&tests, &["seconds", "pool", "stage", "test"], rows)
            }
            Some(View::NeverRan { runs }) => {
                let list = remote.ask(&NeverRanQuery { repository, runs }).await?;
                format.print(&list, &["test", "why"], list.tests.iter().map(|(test, why)| row![test, why]))
            }
        }
    }
}
