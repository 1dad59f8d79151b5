//! What GitHub lets a person do in a repository. The App asks, so no person's GitHub token is kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_protocol::RepositoryId;
use tokio::sync::{OnceCell, watch};

use super::Person;
use crate::github::Membership;
use crate::repositories::Repository;
use crate::{Service, Team};

/// Someone's standing in one repository.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Not logged in, or with no access to it.
    Anonymous,
    Reader,
    Writer,
    /// A reader or writer in one of its policies' `gatekeepers`.
    Gatekeeper,
}

/// Apart, since most requests need only the first, and each costs calls from the installation's budget.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Permission,
    Teams,
    /// One team, by the place in the config of the pool that it operates.
    Operators(usize),
}

type Question = (i64, RepositoryId, Source);
type Answers = HashMap<Question, (Instant, Arc<OnceCell<Role>>)>;

/// GitHub's recent answers. Requests that come together share one call, and a failure is not kept.
pub struct Rights(Mutex<(Answers, watch::Receiver<()>)>);

impl Rights {
    /// `changes` signals when GitHub says that a team or a repository's collaborators have changed.
    pub fn new(changes: watch::Receiver<()>) -> Self {
        Self(Mutex::new((Answers::new(), changes)))
    }

    fn answer_to(&self, question: Question, lifetime: Duration) -> Arc<OnceCell<Role>> {
        let (answers, changes) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if changes.borrow_and_update().has_changed() {
            answers.clear();
        }
        if answers.get(&question).is_none_or(|(asked, _)| asked.elapsed() >= lifetime) {
            answers.retain(|_, (asked, _)| asked.elapsed() < lifetime);
        }
        answers.entry(question).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
    }
}

impl Service {
    /// By the repository's permissions alone, so never `Gatekeeper`.
    pub(super) async fn permission(&self, person: &Person, repository: &Repository) -> Result<Role> {
        let answer = self.rights.answer_to((person.id, repository.id, Source::Permission), self.config.timing.rights);
        let ask = async || anyhow::Ok(self.github()?.at(repository)?.permission_of(person).await?);
        answer.get_or_try_init(ask).await.copied()
    }

    pub async fn role(&self, person: &Person, repository: &Repository) -> Result<Role> {
        let permission = self.permission(person, repository).await?;
        if permission == Role::Anonymous {
            return Ok(permission);
        }
        let answer = self.rights.answer_to((person.id, repository.id, Source::Teams), self.config.timing.rights);
        let by_teams = *answer.get_or_try_init(|| self.role_by_teams(person, repository)).await?;
        Ok(if by_teams > permission { by_teams } else { permission })
    }

    /// `repository` is any of the team's organisation, since only its installation can see the team.
    pub async fn is_operator(
        &self,
        person: &Person,
        repository: &Repository,
        pool: usize,
        team: &Team,
    ) -> Result<bool> {
        let answer =
            self.rights.answer_to((person.id, repository.id, Source::Operators(pool)), self.config.timing.rights);
        let ask = async || {
            let membership = self.github()?.at(repository)?.membership(team, &person.login).await?;
            anyhow::Ok(if membership == Membership::Active { Role::Gatekeeper } else { Role::Anonymous })
        };
        Ok(*answer.get_or_try_init(ask).await? == Role::Gatekeeper)
    }

    async fn role_by_teams(&self, person: &Person, repository: &Repository) -> Result<Role> {
        let site = self.github()?.at(repository)?;
        for policy in &self.config.policy {
            if let Some(team) = &policy.gatekeepers
                && policy.covers(&repository.name)
                && site.membership(team, &person.login).await? == Membership::Active
            {
                return Ok(Role::Gatekeeper);
            }
        }
        Ok(Role::Anonymous)
    }
}
