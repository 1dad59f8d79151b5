//! Features side by side, in a run or on a branch, and when they came and went.

use std::collections::BTreeSet;

use lockstep_protocol::{
    FeatureChange, FeatureChangesQuery, FeatureRow, FeatureTable, FeaturesQuery, Paged, Place, RunFeatures, RunId, Sha,
};
use lockstep_results::Features;

use super::{Cursor, branch_of, briefs};
use crate::access::Viewer;
use crate::database::{Binds, Flag, unindexed};
use crate::http::{Answer, HttpResult, page_size};
use crate::triage::series::{self, Series};
use crate::{Policy, queue, triage};

fn table(policy: &Policy, probed: Vec<(Place, Features)>) -> FeatureTable {
    let sets = Vec::from_iter(probed.iter().map(|(_, features)| features.all()));
    let row = |name: &str| FeatureRow {
        name: name.to_owned(),
        is_watched: policy.watches_feature(name),
        present: sets.iter().map(|set| set.contains(name)).collect(),
    };
    let mut features = Vec::from_iter(BTreeSet::from_iter(sets.iter().flatten().copied()).into_iter().map(row));
    features.sort_by_key(|row| (!row.present.contains(&false), !row.is_watched));
    FeatureTable { places: probed.into_iter().map(|(place, _)| place).collect(), features }
}

impl Answer for RunFeatures {
    async fn answer(self, viewer: &Viewer) -> HttpResult<FeatureTable> {
        let (run, repository) = viewer.run(Some(self.id)).await?;
        let connection = &mut *viewer.service.database.read().await?;
        let jobs = queue::jobs_of(connection, run.id).await?;
        let probed = triage::test_steps_of(connection, run.id).await?.into_iter().filter_map(|step| {
            let job = jobs.iter().find(|job| job.id == step.job && !job.is_aside())?.name.clone();
            Some((Place { job, suite: step.suite, stage: step.stage, pool: step.pool }, step.features?))
        });
        Ok(table(viewer.service.policy_of(&repository, &run), probed.collect()))
    }
}

impl Answer for FeaturesQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<FeatureTable> {
        let (repository, branch) = branch_of(viewer, &self.repository, &self.branch).await?;
        let (connection, mut probed) = (&mut *viewer.service.database.read().await?, Vec::new());
        for series in series::active(connection, repository.id, &branch).await? {
            probed.extend(
                series::newest_features(connection, series.id).await?.map(|it| (series.place(), it.features.0)),
            );
        }
        Ok(table(viewer.service.policy_for(&repository, &branch), probed))
    }
}

#[derive(sqlx::FromRow)]
struct Change {
    change: i64,
    run_id: RunId,
    feature: String,
    appeared: Flag,
    before_sha: Sha,
    #[sqlx(flatten)]
    series: Series,
}

impl Answer for FeatureChangesQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<FeatureChange>> {
        let (repository, branch) = branch_of(viewer, &self.repository, &self.branch).await?;
        let (Cursor { id: run, item, .. }, limit) = (Cursor::read(self.cursor.as_deref())?, page_size(self.limit, 50)?);
        let mut binds = Binds::default();
        let named =
            self.name.map(|name| format!("feature = {} AND", binds.text(triage::key(&name)))).unwrap_or_default();
        let conditions =
            [format!("repository_id = {}", repository.id), format!("branch = {}", binds.text(triage::key(&branch)))];
        let select = format!(
            "SELECT it.id AS change, run_id, feature, appeared, before_sha, series.*
             FROM feature_changes AS it CROSS JOIN series
             WHERE series.id = series_id AND {named} (run_id, it.id) < ({run}, {item}) AND {}
             ORDER BY run_id DESC, it.id DESC LIMIT {}",
            unindexed(&conditions),
            limit + 1
        );
        let connection = &mut *viewer.service.database.read().await?;
        let changes: Vec<Change> = binds.rows(connection, select).await?;
        let last = changes.get(limit - 1).filter(|_| changes.len() > limit);
        let next = last.map(|last| Cursor { id: last.run_id.0, item: last.change, row: 0 }.to_string());
        let runs = briefs(connection, changes.iter().map(|change| change.run_id).collect()).await?;
        let describe = |Change { run_id, feature, appeared, before_sha: before, series, .. }| {
            Some(FeatureChange {
                feature,
                appeared: appeared.into(),
                place: series.place(),
                run: runs.get(&run_id)?.clone(),
                before,
            })
        };
        Ok(Paged { items: changes.into_iter().take(limit).filter_map(describe).collect(), next })
    }
}
