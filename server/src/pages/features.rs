//! Features side by side, and when and where they appeared or vanished.

use lockstep_protocol::{FeatureChange, FeatureChangesQuery, FeatureRow, FeatureTable, FeaturesQuery};
use maud::{Markup, html};

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

/// Two kinds of device differ in dozens of aspects, and the watched features come first.
const DIFFERENCES_SHOWN: usize = 15;

pub async fn show(viewer: Viewer, Asked(asked): Asked<FeatureChangesQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let top = filters.form(html! { (filters.branch()) (filters.text("name", "Feature", "its whole name")) });
    let body = async {
        let (repository, branch) = (filters.repository.clone(), filters.value("branch"));
        let mut now =
            FeaturesQuery { repository: repository.clone(), branch: asked.branch.clone() }.answer(&viewer).await?;
        now.features.retain(|row| asked.name.as_ref().is_none_or(|name| row.name == *name));
        let changes = FeatureChangesQuery { repository, ..asked.clone() }.answer(&viewer).await?;
        let older = changes
            .next
            .map(|cursor| address_of("/features", &FeatureChangesQuery { cursor: Some(cursor), ..asked.clone() }));
        Ok(html! {
            h2 { "Changes" }
            @if changes.items.is_empty() { (empty("None has appeared or vanished since its job first ran on this branch.")) } @else {
                (table("list", "Changes", &["Change", "Feature", "Where", "Commits", "When"], html! { @for it in &changes.items { (change(it, &branch)) } }))
            }
            (more("Older", older))
            h2 { "Now" }
            @if now.places.is_empty() { (empty("No job of this branch has printed feature notes. lit does with `--param print_features=True`.")) }
            @else if now.features.is_empty() { (empty("No job of this branch has it now.")) }
            @else { (side_by_side(&now, filters.repository(), &branch)) }
        })
    };
    filters.page("Features", top, body).await
}

pub fn link(repository: &str, branch: &str, name: &str) -> Markup {
    html! { a.name href=(address("/features", &[("repository", repository), ("branch", branch), ("name", name)])) { (name) } }
}

fn change(change: &FeatureChange, branch: &str) -> Markup {
    let run = &change.run;
    let between = address(
        "/compare",
        &[("repository", &run.repository), ("from", change.before.as_str()), ("to", run.head.as_str())],
    );
    html! {
        tr {
            td { (badge(if change.appeared { "appeared" } else { "vanished" })) }
            td.main { (link(&run.repository, branch, &change.feature)) }
            td { (place(&change.place)) }
            td.nowrap { a.sha href=(between) { (change.before.short()) ".." (run.head.short()) } }
            td.nowrap { a href={ "/runs/" (run.id) } data-item { (ago(run.created_at)) } }
        }
    }
}

/// Those that every place has are folded away, unless there are no others.
pub fn side_by_side(probed: &FeatureTable, repository: &str, branch: &str) -> Markup {
    let (differing, shared) =
        probed.features.split_at(probed.features.partition_point(|row| row.present.contains(&false)));
    let row = |row: &FeatureRow| {
        html! {
            tr {
                th scope="row" { (link(repository, branch, &row.name)) @if row.is_watched { " " span.kind { "watched" } } }
                @for present in &row.present {
                    td { @if *present { abbr.cell.good title="present" { "✓" } } @else { abbr class={ "cell " (if row.is_watched { "bad" } else { "none" }) } title="absent" { "–" } } }
                }
            }
        }
    };
    let grid = |label: &str, rows: &[FeatureRow]| {
        html! {
            div.scroll tabindex="0" role="group" aria-label=(label) {
                table.grid.sides {
                    thead { tr { th scope="col" { (label) } @for it in &probed.places { th scope="col" { (place(it)) } } } }
                    tbody { @for it in rows { (row(it)) } }
                }
            }
        }
    };
    let (first, rest) = differing.split_at(differing.len().min(DIFFERENCES_SHOWN));
    html! {
        @if !first.is_empty() { (grid("Differences", first)) }
        @if !rest.is_empty() { details { summary { (rest.len()) " more that differ" } (grid("More differences", rest)) } }
        @if !shared.is_empty() {
            details open[differing.is_empty()] {
                summary { (count(shared.len(), "feature")) " that all " (count(probed.places.len(), "test step")) " have" }
                p.words { @for it in shared { (link(repository, branch, &it.name)) " " } }
            }
        }
    }
}
