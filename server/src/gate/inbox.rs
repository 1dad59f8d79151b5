//! The pull requests that wait for a gatekeeper, so that none waits because nobody knew.

use lockstep_protocol::{InboxItem, InboxQuery, Paged};

use super::Facts;
use crate::access::{Role, Viewer};
use crate::database::{Binds, list, unindexed};
use crate::history::{self, Cursor};
use crate::http::{Answer, HttpResult};
use crate::runs::Run;

const PAGE_SIZE: usize = 20;
const FINDINGS_SHOWN: usize = 10;

impl Answer for InboxQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<InboxItem>> {
        let (service, repositories) = (&viewer.service, viewer.among(self.repository.as_deref()).await?);
        let mut kept = Vec::new();
        for repository in repositories.iter().filter(|_| !self.all) {
            kept.extend((viewer.role(repository).await == Role::Gatekeeper).then_some(repository));
        }
        let (mut binds, mut conditions) =
            (Binds::default(), Vec::from_iter(self.kind.map(|it| format!("waits_for = '{it}'"))));
        match viewer.person().filter(|_| !kept.is_empty()) {
            Some(person) => {
                let policies = || service.config.policy.iter().filter(|policy| policy.allow_self_override);
                let lenient = kept.iter().filter(|it| policies().any(|policy| policy.covers(&it.name)));
                let (lenient, login) = (list(lenient.map(|it| it.id)), binds.text(&person.login));
                conditions.push(format!("repository_id IN ({})", list(kept.iter().map(|it| it.id))));
                conditions.push(format!(
                    "(waits_for = 'approval' OR LOWER(author) <> LOWER({login}) OR repository_id IN ({lenient}))"
                ));
            }
            None => conditions.push(format!("repository_id IN ({})", list(repositories.iter().map(|it| it.id)))),
        }
        if self.cursor.is_some() {
            let Cursor { id: since, item: run, .. } = Cursor::read(self.cursor.as_deref())?;
            conditions.push(format!("(waiting_since, id) > ({since}, {run})"));
        }
        let select = format!(
            "SELECT * FROM runs WHERE waits_for IS NOT NULL AND {} ORDER BY waiting_since, id LIMIT {}",
            unindexed(&conditions),
            PAGE_SIZE + 1
        );

        let connection = &mut *service.database.read().await?;
        let (mut items, runs) = (Vec::new(), binds.rows::<Run>(connection, select).await?);
        let last = runs.get(PAGE_SIZE - 1).filter(|_| runs.len() > PAGE_SIZE);
        let next = last.and_then(|run| Some(Cursor { id: run.waiting_since?.0, item: run.id.0, row: 0 }.to_string()));
        for run in runs.into_iter().take(PAGE_SIZE) {
            let repository = repositories.iter().find(|it| it.id == run.repository_id);
            let Some(((waits_for, since), repository)) = run.waits_for.zip(run.waiting_since).zip(repository) else {
                continue;
            };
            let facts = Facts::load(connection, run).await?;
            let verdict = facts.verdict();
            items.push(InboxItem {
                run: history::summary(&facts.run, repository),
                waits_for,
                since: since.into(),
                headline: verdict.headline(),
                findings: verdict.blocking.iter().take(FINDINGS_SHOWN).map(|finding| (*finding).clone()).collect(),
                blocking: verdict.blocking.len(),
            });
        }
        Ok(Paged { items, next })
    }
}
