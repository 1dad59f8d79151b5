//! A search's filters as conditions on runs and on their jobs, and the index that will give its candidates.

use lockstep_protocol::Search;

use super::{Cursor, Scan};
use crate::access::Viewer;
use crate::database::{Binds, list, unindexed};
use crate::http::{HttpError, HttpResult, page_size, time_range};
use crate::repositories::Repository;
use crate::triage::key;

const MIN_COMMIT_DIGITS: usize = 4;

pub struct Filter {
    pub binds: Binds,
    pub repositories: Vec<Repository>,
    pub cursor: Cursor,
    pub limit: usize,
    pub on_runs: Vec<String>,
    /// On the columns `pool` and `worker`, which attempts and test steps both have.
    pub on_machines: Vec<String>,
    pub on_steps: Vec<String>,
    /// Each with its rank: the lowest gives the fewest candidates.
    indexes: Vec<(u8, Index)>,
}

/// A condition for which a table has an index that ends in the run's id.
pub enum Index {
    OfRuns(String),
    /// The table, the condition, and about how many rows a run has there.
    Of(&'static str, String, usize),
}

impl Filter {
    pub async fn of(viewer: &Viewer, search: &Search) -> HttpResult<Self> {
        let (cursor, limit) = (Cursor::read(search.cursor.as_deref())?, page_size(search.limit, 50)?);
        let repositories = viewer.among(search.repository.as_deref()).await?;
        let (binds, on_runs, on_machines, on_steps, indexes) = Default::default();
        let mut filter = Self { binds, repositories, cursor, limit, on_runs, on_machines, on_steps, indexes };
        let visible = filter.visible();

        let mut few =
            Vec::from_iter(search.run.map(|run| format!("SELECT id AS n FROM runs WHERE id = {}", run.min(1 << 62))));
        few.extend(search.pull.map(|pull| format!("SELECT id AS n FROM runs WHERE {visible} AND pull = {pull}")));
        if let Some(digits) = search.commit.as_ref().map(|digits| digits.to_lowercase()) {
            if !(MIN_COMMIT_DIGITS..=40).contains(&digits.len())
                || !digits.bytes().all(|digit| digit.is_ascii_hexdigit())
            {
                return Err(HttpError::bad_parameter(
                    "commit",
                    format!("it takes {MIN_COMMIT_DIGITS} to 40 hexadecimal digits"),
                ));
            }
            let starts = format!("BETWEEN '{digits:0<40}' AND '{digits:f<40}'");
            few.push(format!(
                "SELECT id AS n FROM runs WHERE {visible} AND head_sha {starts}
                 UNION SELECT run_id FROM merges WHERE {visible} AND commit_sha {starts}"
            ));
        }
        for select in few {
            let runs = filter.binds.numbers(&mut *viewer.service.database.read().await?, &select).await?;
            filter.require(0, format!("runs.id IN ({})", list(runs)));
        }

        if let Some(worker) = &search.worker {
            filter.on_machine(1, "worker", worker);
        }
        if let Some(author) = &search.author {
            let author = filter.binds.text(author.trim_start_matches('@'));
            filter.require(2, format!("LOWER(author) = LOWER({author})"));
        }
        if let Some(kind) = search.finding {
            filter.on_runs.push(format!("EXISTS (SELECT 1 FROM findings WHERE kind = '{kind}' AND run_id = runs.id)"));
            filter.offer(3, Index::Of("findings", format!("kind = '{kind}'"), 1));
        }
        if let Some(feature) = &search.feature {
            let feature = filter.binds.text(key(feature));
            let has_it = format!("feature_set IN (SELECT feature_set FROM feature_sets WHERE feature = {feature})");
            let step = unindexed(std::slice::from_ref(&has_it));
            filter.on_runs.push(format!("EXISTS (SELECT 1 FROM test_steps WHERE run_id = runs.id AND {step})"));
            filter.on_steps.push(has_it.clone());
            filter.offer(5, Index::Of("test_steps", has_it, 2));
        }
        if let Some(event) = search.event {
            filter.require(6, format!("event = '{event}'"));
        }
        if let Some(pool) = &search.pool {
            let known = viewer.service.config.pools.keys().find(|name| name.eq_ignore_ascii_case(pool));
            filter.on_machine(8, "pool", known.unwrap_or(pool));
        }
        if let Some(branch) = search.branch.as_deref().map(|name| name.strip_prefix("refs/heads/").unwrap_or(name)) {
            let is_usual = filter.repositories.iter().any(|it| it.default_branch == branch);
            let branch = filter.binds.text(branch);
            filter.require(if is_usual { 9 } else { 2 }, format!("branch = {branch}"));
        }
        filter.on_runs.push(visible);
        Ok(filter)
    }

    fn visible(&self) -> String {
        format!("repository_id IN ({})", list(self.repositories.iter().map(|repository| repository.id)))
    }

    pub fn require(&mut self, rank: u8, on_runs: String) {
        self.on_runs.push(on_runs.clone());
        self.offer(rank, Index::OfRuns(on_runs));
    }

    pub fn offer(&mut self, rank: u8, index: Index) {
        self.indexes.push((rank, index));
    }

    fn on_machine(&mut self, rank: u8, column: &str, name: &str) {
        let condition = format!("{column} = {}", self.binds.text(name));
        self.on_machines.push(condition.clone());
        self.offer(rank, Index::Of("attempts", condition, 1));
    }

    /// `weight` is how many times cheaper than usual a run is to try.
    pub async fn scan(&mut self, viewer: &Viewer, search: &Search, weight: usize) -> HttpResult<Scan> {
        // A cursor must not tell of runs that the viewer may not see, so those are not even candidates.
        let visible = unindexed(&[self.visible()]);
        let (column, source, rows) = match self.indexes.iter().min_by_key(|(rank, _)| *rank).map(|(_, index)| index) {
            Some(Index::OfRuns(condition)) => ("id", format!("runs WHERE {condition} AND {visible}"), 1),
            Some(Index::Of(table, condition, rows)) => {
                let may_see = format!("EXISTS (SELECT 1 FROM runs WHERE runs.id = run_id AND {visible})");
                ("run_id", format!("{table} WHERE {condition} AND {}", unindexed(&[may_see])), *rows)
            }
            None if self.repositories.len() <= 1 => ("id", format!("runs WHERE {}", self.visible()), 1),
            None => ("id", format!("runs WHERE {visible}"), 1),
        };
        let highest = self.cursor.id - i64::from(self.cursor.item == i64::MAX);
        let times = time_range(search.since.as_deref(), search.until.as_deref())?;
        let (scan, connection) =
            (Scan::new(column, source, highest, weight * rows), &mut *viewer.service.database.read().await?);
        Ok(scan.within(connection, "runs", times, &mut self.on_runs).await?)
    }

    /// Selects those of the candidates that pass the conditions on runs.
    pub fn runs(&self, candidates: &str) -> String {
        format!("SELECT id FROM runs WHERE id IN ({candidates}) AND {}", unindexed(&self.on_runs))
    }

    /// The conditions on the jobs of those candidates.
    pub fn on_jobs(&self, candidates: &str) -> Vec<String> {
        let mut conditions = Vec::new();
        if !self.on_machines.is_empty() {
            let machine = unindexed(&self.on_machines);
            conditions.push(format!("EXISTS (SELECT 1 FROM attempts WHERE job_id = jobs.id AND {machine})"));
        }
        if !self.on_steps.is_empty() {
            let step = unindexed(&self.on_steps);
            conditions
                .push(format!("jobs.id IN (SELECT job_id FROM test_steps WHERE run_id IN ({candidates}) AND {step})"));
        }
        conditions
    }
}
