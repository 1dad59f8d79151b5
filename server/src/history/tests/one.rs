//! One test's results on a branch.

use lockstep_protocol::{RunId, Sha, TestHistory, TestHistoryQuery, TestSample, TestSeries, TestStepId, names_test};
use lockstep_results::{Code, Durations, Verdicts};

use crate::access::Viewer;
use crate::database::{Binds, Millis, list};
use crate::history::branch_of;
use crate::http::{Answer, HttpResult};
use crate::triage::catalogues::Catalogues;
use crate::triage::{key, series};

/// In all of its places together, and in each.
const STEPS_READ: usize = 300;
const IN_EACH: (usize, usize) = (10, 50);

type Row = (TestStepId, RunId, Sha, Millis, Vec<u8>, Vec<u8>);

impl Answer for TestHistoryQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<TestHistory> {
        let (repository, branch) = branch_of(viewer, &self.repository, &self.branch).await?;
        let connection = &mut *viewer.service.database.read().await?;
        let (mut catalogues, mut name, mut having) = (Catalogues::default(), self.name.clone(), Vec::new());
        let mut numbers = std::collections::HashMap::new();
        for series in series::active(connection, repository.id, &branch).await? {
            if !numbers.contains_key(&series.suite) {
                let catalogue = catalogues.get(connection, repository.id, &series.suite).await?;
                let number = catalogue.names().position(|known| names_test(&name, known));
                name = number.map_or(name, |number| catalogue.name(number).to_owned());
                numbers.insert(series.suite.clone(), number);
            }
            having.extend(numbers[&series.suite].map(|number| (series, number)));
        }

        let (each, mut read) = ((STEPS_READ / having.len().max(1)).clamp(IN_EACH.0, IN_EACH.1), Vec::new());
        for (series, _) in &having {
            let select = sqlx::query_as(
                "SELECT test_steps.id, run_id, head_sha, created_at, verdicts, durations
                 FROM test_steps CROSS JOIN runs WHERE runs.id = run_id AND series_id = $1 AND run_id <= $2
                 ORDER BY run_id DESC LIMIT $3",
            );
            let select = select.bind(series.id).bind(self.cursor.unwrap_or(RunId(i64::MAX))).bind(each as i64 + 1);
            read.push(select.fetch_all(&mut *connection).await? as Vec<Row>);
        }
        // All places end at the same run, so that the next page repeats nothing and leaves nothing out.
        let next = read.iter().filter_map(|steps| Some(steps.get(each)?.1)).max();
        read.iter_mut().for_each(|steps| steps.retain(|step| Some(step.1) > next));
        let mut binds = Binds::default();
        let select = format!(
            "SELECT step_id AS n FROM failures WHERE step_id IN ({}) AND CASE WHEN flaky = 1 AND test = {} THEN 1 END = 1",
            list(read.iter().flatten().map(|step| step.0)),
            binds.text(key(&name))
        );
        let flakes = binds.numbers(connection, &select).await?;

        let mut places = Vec::new();
        for ((series, number), steps) in having.into_iter().zip(read) {
            let mut results = Vec::new();
            for (step, run, commit, at, verdicts, durations) in steps {
                let Some((row, code)) = Verdicts::read(&verdicts)?.find(number) else { continue };
                let (seconds, flaked) =
                    (Durations::read(&durations)?.seconds(row), code == Code::FlakyPass || flakes.contains(&step.0));
                results.push(TestSample { run, step, commit, at: at.into(), code, seconds, flaked });
            }
            places.extend((!results.is_empty()).then(|| TestSeries { place: series.place(), results }));
        }
        places.sort_by_key(|place| {
            place.results.iter().position(|it| it.code.is_failure() || it.flaked).unwrap_or(usize::MAX)
        });
        let count =
            |counts: fn(&TestSample) -> bool| places.iter().flat_map(|it| &it.results).filter(|it| counts(it)).count();
        let (executed, failed, flaked) =
            (count(|it| it.code.was_executed()), count(|it| it.code.is_failure()), count(|it| it.flaked));
        let flake_rate = flaked as f64 / executed.max(1) as f64;
        Ok(TestHistory {
            repository: repository.name,
            branch,
            name,
            executed,
            failed,
            flaked,
            flake_rate,
            places,
            next,
        })
    }
}
