//! Looks through the record, and lists the exceptions that are still open.

use jiff::Timestamp;
use lockstep_protocol::{AuditEntry, AuditQuery, Exceptions, ExceptionsQuery, OpenWaiver, OpenWindow, Paged};

use super::entries;
use crate::access::Viewer;
use crate::database::{Binds, list, unindexed};
use crate::gate;
use crate::history::{Cursor, Scan};
use crate::http::{Answer, HttpResult, page_size, time_range};

impl Answer for AuditQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<AuditEntry>> {
        let (limit, cursor) = (page_size(self.limit, 50)?, Cursor::read(self.cursor.as_deref())?);
        let times = time_range(self.since.as_deref(), self.until.as_deref())?;
        let repositories = viewer.among(self.repository.as_deref()).await?;
        let mut visible = format!("repository_id IN ({})", list(repositories.iter().map(|it| it.id)));
        if self.repository.is_none() && !repositories.is_empty() {
            visible = format!("({visible} OR repository_id IS NULL)");
        }

        // Those with an index come first, the narrowest of them first.
        let (mut binds, mut conditions) = (Binds::default(), Vec::new());
        conditions.extend(self.pull.map(|pull| format!("pull = {pull}")));
        conditions
            .extend(self.actor.map(|it| format!("LOWER(actor) = LOWER({})", binds.text(it.trim_start_matches('@')))));
        conditions.extend(self.action.map(|action| format!("action = '{action}'")));
        let index = conditions.first().map_or("1 = 1", String::as_str);
        let source = format!("audit WHERE {index} AND {}", unindexed(&[visible]));
        conditions.extend(self.text.map(|text| binds.holds("summary || ' ' || reason || ' ' || subjects", &text)));

        let connection = &mut *viewer.service.database.read().await?;
        let mut scan =
            Scan::new("id", source, cursor.id - 1, 4).within(connection, "audit", times, &mut conditions).await?;
        let mut items = Vec::new();
        while items.len() <= limit
            && let Some(ids) = scan.next(connection, &binds).await?
        {
            let rest = format!("id IN ({ids}) AND {} ORDER BY id DESC LIMIT {}", unindexed(&conditions), limit + 1);
            items.extend(entries(connection, &binds, &rest).await?);
        }
        Ok(scan.page(items, limit, |entry| Cursor::after(entry.id)))
    }
}

impl Answer for ExceptionsQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Exceptions> {
        let (mut waivers, mut windows) = (Vec::new(), Vec::new());
        for repository in viewer.among(self.repository.as_deref()).await? {
            let name = || repository.name.clone();
            let open = gate::open_waivers(&mut *viewer.service.database.read().await?, repository.id).await?;
            waivers.extend(open.into_iter().map(|(branch, decision)| OpenWaiver {
                repository: name(),
                branch,
                decision,
            }));
            for policy in viewer.service.config.policy.iter().filter(|policy| policy.covers(&repository.name)) {
                windows.extend(policy.surfaces.iter().filter_map(|surface| {
                    let branches = policy.branches.iter().map(|pattern| pattern.as_str().to_owned()).collect();
                    let until = surface.window_at(Timestamp::now())?;
                    Some(OpenWindow { repository: name(), branches, surface: surface.name.clone(), until })
                }));
            }
        }
        Ok(Exceptions { waivers, windows })
    }
}
