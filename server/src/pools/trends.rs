//! Queue time, duration and pass rate by pool, from sums that are kept as jobs end.

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{PoolTrend, TrendPoint, Trends, TrendsQuery};

use crate::access::Viewer;
use crate::database::{Binds, Flag, Millis, Write, list};
use crate::http::{Answer, HttpError, HttpResult, time_range};
use crate::queue::Attempt;
use crate::runs::Run;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const MAX_DAYS: i64 = 800;
const MAX_LENGTH: i64 = (MAX_DAYS + 1) * DAY;

/// A shorter time is cut into about sixty points.
const FINE: i64 = 3 * HOUR;

pub const HOURS_KEPT: Duration = Duration::from_hours(14 * 24);

pub(super) async fn add(write: &mut Write, run: &Run, attempt: &Attempt, has_passed: bool) -> Result<()> {
    let now = attempt.ended_at.unwrap_or_else(Millis::now).0;
    let upsert = sqlx::query(
        "INSERT INTO pool_totals AS t (repository_id, pool, passed, queued, longest_queue, worked, jobs, span, start)
         VALUES ($1, $2, $3, $4, $4, $5, 1, $6, $7), ($1, $2, $3, $4, $4, $5, 1, $8, $9)
         ON CONFLICT (repository_id, span, start, pool) DO UPDATE SET
           jobs = t.jobs + 1, passed = t.passed + $3, queued = t.queued + $4, worked = t.worked + $5,
           longest_queue = CASE WHEN t.longest_queue < $4 THEN $4 ELSE t.longest_queue END",
    );
    let upsert = upsert.bind(run.repository_id).bind(&attempt.pool).bind(Flag::from(has_passed));
    let upsert = upsert.bind(attempt.started_at.0 - attempt.queued_at.0).bind(now - attempt.started_at.0);
    upsert.bind(HOUR).bind(now - now % HOUR).bind(DAY).bind(now - now % DAY).execute(&mut **write).await?;
    Ok(())
}

impl Answer for TrendsQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Trends> {
        let (since, until) = time_range(self.since.as_deref(), self.until.as_deref())?;
        let repositories = viewer.among(self.repository.as_deref()).await?;
        let until = until.filter(|until| *until < Millis::now()).unwrap_or_else(Millis::now).0;
        let ids = list(repositories.iter().map(|it| it.id));
        let imported = format!(
            "SELECT created_at AS n FROM runs WHERE id < 0 AND repository_id + 0 IN ({ids}) ORDER BY id LIMIT 1"
        );
        let imported = Binds::default().numbers(&mut *viewer.service.database.read().await?, &imported).await?;
        let oldest =
            repositories.iter().map(|it| it.first_seen_at.0).chain(imported).min().filter(|oldest| *oldest < until);
        let since = since.map_or(oldest.unwrap_or(0).max(until - 30 * DAY), |since| since.0);
        let length = until - since;
        let (span, source) = match length {
            ..0 | MAX_LENGTH.. => {
                return Err(HttpError::bad_parameter(
                    "since",
                    format!("it has to be within {MAX_DAYS} days before the end"),
                ));
            }
            _ if Millis(since) < Millis::now().minus(HOURS_KEPT) || length >= 4 * DAY => (DAY, None),
            ..FINE => {
                let span = (length / 60_000).max(1) * 1000;
                (span, Some(from_attempts(&ids, since - since % span, until, span)))
            }
            _ => (HOUR, None),
        };
        let since = since - since.rem_euclid(span);
        let totals = format!(
            "pool_totals WHERE repository_id IN ({ids}) AND span = {span} AND start >= {since} AND start < {until}"
        );
        let select = format!(
            "SELECT pool, start, CAST(SUM(jobs) AS BIGINT), CAST(SUM(passed) AS BIGINT), CAST(SUM(queued) AS BIGINT),
               MAX(longest_queue), CAST(SUM(worked) AS BIGINT)
             FROM {} GROUP BY pool, start ORDER BY pool, start",
            source.unwrap_or(totals)
        );
        type Row = (String, Millis, i64, i64, i64, i64, i64);
        let rows: Vec<Row> = Binds::default().rows(&mut *viewer.service.database.read().await?, select).await?;
        let point = |&(_, start, jobs, passed, queued, longest, worked): &Row| TrendPoint {
            start: start.into(),
            jobs,
            passed,
            mean_queue_seconds: (queued / jobs) as f64 / 1000.0,
            longest_queue_seconds: longest as f64 / 1000.0,
            mean_seconds: (worked / jobs) as f64 / 1000.0,
        };
        let pools = rows.chunk_by(|a, b| a.0 == b.0);
        let pools = pools.map(|rows| PoolTrend { pool: rows[0].0.clone(), points: rows.iter().map(point).collect() });
        Ok(Trends {
            since: Millis(since).into(),
            until: Millis(until).into(),
            step_seconds: span / 1000,
            pools: pools.collect(),
        })
    }
}

/// Rows like those of `pool_totals`, one for each job.
fn from_attempts(repositories: &str, since: i64, until: i64, span: i64) -> String {
    format!(
        "(SELECT pool, attempts.ended_at / {span} * {span} AS start, 1 AS jobs,
            CASE WHEN jobs.conclusion = 'success' THEN 1 ELSE 0 END AS passed, started_at - queued_at AS queued,
            started_at - queued_at AS longest_queue, attempts.ended_at - started_at AS worked
          FROM attempts CROSS JOIN jobs CROSS JOIN runs
          WHERE log_kept = 1 AND attempts.ended_at >= {since} AND attempts.ended_at < {until}
            AND jobs.id = job_id AND runs.id = jobs.run_id AND repository_id IN ({repositories})
            AND attempts.state = 'reported' AND jobs.conclusion <> 'cancelled' AND aside = 0) AS recent"
    )
}
