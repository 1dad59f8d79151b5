//! Frees the space of trees that nothing names any more, while workers go on publishing.
//!
//! A publisher that was told that we have a chunk won't send it, so a chunk goes in two steps. First it is condemned,
//! and from then on publishers are told that we lack it. It is deleted once every attempt that may have heard otherwise
//! has ended, unless a tree has come to need it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use lockstep_protocol::RepositoryId;
use lockstep_store::{Digest, Location, ObjectId};

use super::{chunks_of, index, manifest, retention};
use crate::Service;
use crate::database::Millis;

pub async fn collect(service: Arc<Service>) {
    loop {
        if let Err(error) = collect_once(&service).await {
            tracing::error!("cannot free the store's space: {error:#}");
        }
        tokio::time::sleep(service.config.timing.collect).await;
    }
}

async fn collect_once(service: &Service) -> Result<()> {
    retention::expire(service).await?;
    let repositories =
        sqlx::query_scalar("SELECT id FROM repositories").fetch_all(&mut *service.database.read().await?).await?;
    for repository in repositories {
        // Before anything else is read: what an attempt stored is either after this, or named by its report.
        let collection = Collection { service, repository, horizon: horizon(service, repository).await? };
        let (needed, manifests) = collection.keep_trees().await?;
        let packs = collection.keep_chunks(&needed).await?;
        drop(needed);
        let freed = collection.keep_objects(&manifests, packs).await?;
        if freed > 0 {
            tracing::info!(%repository, "freed {freed} bytes of the store");
        }
    }
    Ok(())
}

/// No attempt that is under way began before this.
async fn horizon(service: &Service, repository: RepositoryId) -> Result<Millis> {
    let now = Millis::now();
    let select = sqlx::query_scalar(
        "SELECT MIN(started_at) FROM (
             SELECT started_at FROM attempts JOIN runs ON runs.id = run_id WHERE expires_at IS NOT NULL AND repository_id = $1
             UNION ALL SELECT started_at FROM passes WHERE repository_id = $1 AND expires_at > $2) AS under_way",
    );
    let oldest: Option<Millis> =
        select.bind(repository).bind(now).fetch_one(&mut *service.database.read().await?).await?;
    Ok(oldest.filter(|oldest| *oldest < now).unwrap_or(now))
}

struct Collection<'a> {
    service: &'a Service,
    repository: RepositoryId,
    horizon: Millis,
}

/// For each pack, the bytes of it that are still indexed.
type Packs = HashMap<ObjectId, u64>;

impl Collection<'_> {
    /// Forgets the trees that have no name. Returns the chunks and the manifests of the others.
    async fn keep_trees(&self) -> Result<(HashSet<Digest>, HashSet<ObjectId>)> {
        let mut write = self.service.database.write().await?;
        let delete = sqlx::query(
            "DELETE FROM trees WHERE repository_id = $1 AND stored_at < $2
             AND NOT EXISTS (SELECT 1 FROM publications WHERE tree = trees.digest AND expired_at IS NULL)
             AND NOT EXISTS (SELECT 1 FROM caches WHERE tree = trees.digest)
               AND NOT EXISTS (SELECT 1 FROM records WHERE tree = trees.digest AND created_at > $3)",
        );
        let lately = Millis::now().minus(self.service.config.retention.pull);
        delete.bind(self.repository).bind(self.horizon).bind(lately).execute(&mut *write).await?;
        let select = sqlx::query_as("SELECT digest, object FROM trees WHERE repository_id = $1").bind(self.repository);
        let trees: Vec<(String, Vec<u8>)> = select.fetch_all(&mut *write).await?;
        write.commit().await?;

        let (mut chunks, mut manifests) = (HashSet::new(), HashSet::new());
        for (tree, object) in trees {
            manifests.insert(ObjectId(object[..].try_into()?));
            match manifest(self.service, self.repository, tree.parse()?).await? {
                Some(manifest) => chunks.extend(chunks_of(manifest).await??.1),
                None => tracing::warn!(repository = %self.repository, tree, "the store has lost a tree's manifest"),
            }
        }
        Ok((chunks, manifests))
    }

    async fn keep_chunks(&self, needed: &HashSet<Digest>) -> Result<Packs> {
        const STAMP: &str = "UPDATE chunks SET condemned_at = $2 WHERE repository_id = $1";
        const DELETE: &str = "DELETE FROM chunks WHERE repository_id = $1 AND condemned_at < $2";
        let (service, repository, far_off) = (self.service, self.repository, Millis::from(Timestamp::MAX));
        let (mut packs, mut after) = (Packs::new(), None);
        loop {
            let page = index::page(service, repository, after).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.digest);
            let (mut pardoned, mut condemned, mut due) = (Vec::new(), Vec::new(), Vec::new());
            for chunk in page {
                match (needed.contains(&chunk.digest), chunk.condemned_at) {
                    (true, None) => {}
                    (true, Some(_)) => pardoned.push(chunk.digest),
                    (false, None) => condemned.push(chunk.digest),
                    (false, Some(time)) if time < self.horizon => {
                        due.push(chunk.digest);
                        continue;
                    }
                    (false, Some(_)) => {}
                }
                *packs.entry(chunk.place.pack).or_default() += chunk.place.length;
            }
            index::change(service, repository, STAMP, None, &pardoned).await?;
            index::change(service, repository, STAMP, Some(far_off), &condemned).await?;
            index::change(service, repository, DELETE, Some(self.horizon), &due).await?;
        }
        // Only now do all publishers see the condemnations, so only now does their time begin.
        let mut write = service.database.write().await?;
        let update = sqlx::query("UPDATE chunks SET condemned_at = $2 WHERE repository_id = $1 AND condemned_at = $3");
        update.bind(repository).bind(Millis::now()).bind(far_off).execute(&mut *write).await?;
        write.commit().await?;
        Ok(packs)
    }

    /// Deletes the objects that nothing refers to, rewrites mostly dead packs, and returns the bytes freed.
    async fn keep_objects(&self, manifests: &HashSet<ObjectId>, packs: Packs) -> Result<u64> {
        let (depot, namespace) = (&self.service.depot, self.repository.to_string());
        // An object is stored before its rows are, and by the depot's clock.
        let settled = self.horizon.minus(self.service.config.timing.collect);
        let mut freed = 0;
        for object in depot.list(&namespace).await? {
            let used = packs.get(&object.id).copied().unwrap_or(0);
            if manifests.contains(&object.id)
                || used * 2 > object.bytes
                || Millis::from(Timestamp::try_from(object.stored_at)?) >= settled
            {
                continue;
            }
            if used > 0
                && let Err(error) = self.repack(object.id).await
            {
                tracing::warn!(repository = %self.repository, pack = %object.id, "cannot rewrite a pack: {error:#}");
                continue;
            }
            depot.delete(&namespace, object.id).await?;
            freed += object.bytes - used;
        }
        Ok(freed)
    }

    /// Moves what is still indexed in a pack to a new one. A reader that is left with the old place tries again.
    async fn repack(&self, pack: ObjectId) -> Result<()> {
        let (depot, namespace) = (&self.service.depot, self.repository.to_string());
        let chunks: Vec<(Digest, Location)> = index::in_pack(self.service, self.repository, pack).await?;
        if chunks.is_empty() {
            return Ok(());
        }
        let moved = depot.put_pack(&namespace, depot.get_pack(&namespace, &chunks).await?).await?;
        index::add(self.service, self.repository, moved).await
    }
}
