//! `lockstep features`

use anyhow::Result;
use lockstep_protocol::{FeatureChangesQuery, FeatureRow, FeaturesQuery, RunFeatures, RunId};

use super::Ask;
use super::branches::Branch;
use crate::Answer;
use crate::output::{Format, Limit, row, time};
use crate::remote::Connection;

#[derive(clap::Args)]
pub struct Features {
    /// Show when and where this one appeared or vanished
    name: Option<String>,
    /// Show that for all of them
    #[arg(long)]
    changes: bool,
    /// Show this run's side by side, and not the branch's
    #[arg(long, conflicts_with_all = ["name", "changes", "branch"])]
    run: Option<i64>,
    #[command(flatten)]
    branch: Branch,
    #[command(flatten)]
    limit: Limit,
}

impl Ask for Features {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let Self { name, branch: Branch { branch }, .. } = self;
        if self.changes || name.is_some() {
            let page = |cursor, limit| FeatureChangesQuery {
                repository: remote.repository(),
                branch: branch.clone(),
                name: name.clone(),
                cursor,
                limit,
            };
            let changes = remote.gather(self.limit.get(), page).await?;
            let rows = changes.iter().map(|it| {
                let (change, run) = (if it.appeared { "appeared" } else { "vanished" }, &it.run);
                row![
                    it.feature,
                    change,
                    it.place.pool,
                    it.place.stage,
                    it.before.short(),
                    run.head.short(),
                    run.id,
                    time(run.created_at)
                ]
            });
            return format.print(
                &changes,
                &["feature", "change", "pool", "stage", "after", "at", "run", "started"],
                rows,
            );
        }
        let table = match self.run {
            Some(run) => remote.ask(&RunFeatures { id: RunId(run) }).await?,
            None => remote.ask(&FeaturesQuery { repository: remote.repository(), branch }).await?,
        };
        let places = table.places.iter().map(|it| format!("{} {} on {}", it.suite, it.stage, it.pool));
        let row = |feature: &FeatureRow| {
            let marks = feature.present.iter().map(|present| if *present { "yes" } else { "no" });
            [feature.name.as_str()].into_iter().chain(marks).map(str::to_owned).collect()
        };
        format.print(
            &table,
            &Vec::from_iter(["feature".to_owned()].into_iter().chain(places)),
            table.features.iter().map(row),
        )
    }
}
