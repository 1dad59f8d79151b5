//! Where the store is, and that it is the one that belongs to the database.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lockstep_protocol::{Secret, WrongSetting};
use lockstep_store::{Depot, ObjectId};
use serde::Deserialize;

use crate::Config;
use crate::database::{Database, Flag};

/// No repository's, since theirs are numbers.
const NAMESPACE: &str = "installation";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// In place of `store` in the data directory.
    pub directory: Option<PathBuf>,
    /// An S3 bucket, with an optional prefix after a slash.
    pub bucket: Option<String>,
    /// These four go over the `AWS_*` variables.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<Secret>,
    /// The database's earlier store is lost for good.
    pub replaces_lost_one: bool,
}

impl StoreConfig {
    pub(crate) fn validate(&self) -> Result<(), WrongSetting> {
        WrongSetting::unless(
            self.directory.is_none() || self.bucket.is_none(),
            "store.directory",
            "it can't go with `bucket`; keep one of them",
        )?;
        WrongSetting::unless(
            self.bucket.is_some() || self.settings().is_empty(),
            "store",
            "it has settings for S3, and no `bucket`",
        )?;
        let is_whole = self.access_key_id.is_some() == self.secret_access_key.is_some();
        WrongSetting::unless(is_whole, "store", "it needs both `access_key_id` and `secret_access_key`, or neither")
    }

    fn settings(&self) -> Vec<(&str, &str)> {
        let is_plain = self.endpoint.as_ref().filter(|url| url.starts_with("http://")).map(|_| "true");
        let all = [
            ("endpoint", self.endpoint.as_deref()),
            ("allow_http", is_plain),
            ("region", self.region.as_deref()),
            ("access_key_id", self.access_key_id.as_deref()),
            ("secret_access_key", self.secret_access_key.as_ref().map(Secret::expose)),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    pub(crate) fn local_directory(&self, data: &Path) -> Option<PathBuf> {
        self.bucket.is_none().then(|| self.directory.clone().unwrap_or_else(|| data.join("store")))
    }

    pub(crate) fn open(&self, data: &Path) -> Result<Depot> {
        Ok(match self.local_directory(data) {
            Some(directory) => Depot::local(&directory)?,
            None => {
                let bucket = self.bucket.as_deref().unwrap_or_default();
                Depot::s3(bucket.trim_start_matches("s3://"), &self.settings()).context("cannot use `store.bucket`")?
            }
        })
    }
}

/// Two servers with a store each would lose each other's toolchains, and two databases with one store would delete
/// each other's.
pub async fn pair_with_store(config: &Config, database: &Database, depot: &Depot) -> Result<()> {
    let store = &config.store;
    if config.database.is_none() && store.directory.is_none() && store.bucket.is_none() {
        return Ok(());
    }
    let mut write = database.write().await?;
    let upsert = sqlx::query_as(
        "INSERT INTO installation (id, name, has_store) VALUES (1, $1, 0)
         ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING name, has_store",
    );
    let (name, has_store): (Vec<u8>, Flag) = upsert.bind(&ObjectId::random().0[..]).fetch_one(&mut *write).await?;
    write.commit().await?;
    let (name, found) = (ObjectId(name[..].try_into()?), try_store(depot).await?);
    if found.iter().any(|other| *other != name) {
        bail!("the store belongs to another database; give each installation a `store` of its own, or empty this one");
    }
    if found.is_empty() {
        ensure!(
            !bool::from(has_store) || store.replaces_lost_one,
            "this database has a store, and it is not this one. All servers have to share one: give them the same [store]. \
             If it is lost for good, start once with `store.replaces_lost_one = true`"
        );
        depot.put_as(NAMESPACE, name, Default::default()).await.context("cannot write to the store; check [store]")?;
    }
    let mut write = database.write().await?;
    sqlx::query("UPDATE installation SET has_store = 1").execute(&mut *write).await?;
    write.commit().await
}

/// Returns the installations that it says it belongs to.
pub async fn try_store(depot: &Depot) -> Result<Vec<ObjectId>> {
    let found = depot.list(NAMESPACE).await.context("cannot reach the store; check [store]")?;
    Ok(found.into_iter().map(|object| object.id).collect())
}
