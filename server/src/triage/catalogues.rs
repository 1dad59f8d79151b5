//! Each suite's catalogue of test names in the database. Names are only ever added, so a stored number stays good.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Result;
use lockstep_protocol::{Finding, RepositoryId, names_test};
use lockstep_results::{Catalogue, TestResult};

use crate::database::Connection;
use crate::runs::Run;
use crate::{Service, repositories};

/// For all of a repository's suites, in case one makes up new names in every run. Steps carry the others themselves.
const MAX_PAGES: i64 = 256;

pub async fn load(connection: &mut Connection, repository: RepositoryId, suite: &str) -> Result<Catalogue> {
    let select =
        sqlx::query_scalar("SELECT names FROM catalogues WHERE repository_id = $1 AND suite = $2 ORDER BY page");
    Ok(Catalogue::read(&select.bind(repository).bind(suite).fetch_all(connection).await?)?)
}

/// Each test's number. Only a trusted run gives one to a new name.
pub(super) async fn enrol(
    service: &Service,
    run: &Run,
    suite: &str,
    tests: &[TestResult],
) -> Result<Vec<Option<usize>>> {
    let (repository, names) = (run.repository_id, Vec::from_iter(tests.iter().map(|test| test.name.as_str())));
    let numbers = load(&mut *service.database.read().await?, repository, suite).await?.numbers(names.iter().copied());
    if !run.about.trusted || names.iter().zip(&numbers).all(|(name, it)| it.is_some() || !Catalogue::takes(name)) {
        return Ok(numbers);
    }
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository).await?;
    let count =
        sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM catalogues WHERE repository_id = $1").bind(repository);
    let room = usize::try_from(MAX_PAGES - count.fetch_one(&mut *write).await?).unwrap_or(0) * Catalogue::PAGE;
    let mut catalogue = load(&mut write, repository, suite).await?;
    for (page, names) in catalogue.add(&names, room)? {
        let upsert = sqlx::query(
            "INSERT INTO catalogues (repository_id, suite, page, names) VALUES ($1, $2, $3, $4)
             ON CONFLICT (repository_id, suite, page) DO UPDATE SET names = $4",
        );
        upsert.bind(repository).bind(suite).bind(i64::try_from(page)?).bind(names).execute(&mut *write).await?;
    }
    write.commit().await?;
    Ok(catalogue.numbers(names.into_iter()))
}

/// Those that one query has needed so far. Read its steps first: a newer step may have newer names.
#[derive(Default)]
pub struct Catalogues(HashMap<(RepositoryId, String), Catalogue>);

impl Catalogues {
    pub async fn get(
        &mut self,
        connection: &mut Connection,
        repository: RepositoryId,
        suite: &str,
    ) -> Result<&mut Catalogue> {
        Ok(match self.0.entry((repository, suite.to_owned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(load(connection, repository, suite).await?),
        })
    }
}

/// Whether the repository has tests, and none of that name.
pub async fn is_unheard_of(connection: &mut Connection, run: &Run, findings: &[Finding], name: &str) -> Result<bool> {
    if findings.iter().any(|finding| names_test(name, &finding.subject)) {
        return Ok(false);
    }
    let select = sqlx::query_scalar("SELECT DISTINCT suite FROM catalogues WHERE repository_id = $1");
    let suites: Vec<String> = select.bind(run.repository_id).fetch_all(&mut *connection).await?;
    for suite in &suites {
        if load(connection, run.repository_id, suite).await?.names().any(|known| names_test(name, known)) {
            return Ok(false);
        }
    }
    Ok(!suites.is_empty())
}
