//! Users, organisations and teams.

use std::collections::HashMap;

use serde::Serialize;

use crate::FakeGithub;
use crate::github::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Membership {
    Active,
    /// Invited, but not yet a member.
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum AccountKind {
    User,
    Organization,
    Bot,
}

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub id: u64,
    pub login: String,
    pub kind: AccountKind,
}

#[derive(Clone)]
pub(crate) struct Team {
    pub id: u64,
    pub organization: Account,
    pub slug: String,
    pub members: HashMap<String, Membership>,
}

impl State {
    /// An account exists from its first mention.
    pub fn account(&mut self, login: &str, kind: AccountKind) -> Account {
        let id = self.next_id();
        self.accounts.entry(login.to_lowercase()).or_insert_with(|| Account { id, login: login.into(), kind }).clone()
    }
}

impl FakeGithub {
    /// Offers a user on the pages' forms. Whoever acts through a handle or joins a team is added as well.
    pub fn add_user(&self, login: &str) {
        self.user(login);
    }

    /// Creates the team if it is new.
    pub fn set_team_member(&self, org: &str, team: &str, login: &str, state: Membership) {
        self.add_user(login);
        let mut all = self.state();
        let (id, organization, slug) =
            (all.next_id(), all.account(org, AccountKind::Organization), team.to_lowercase());
        let key = (org.to_lowercase(), slug.clone());
        let team = all.teams.entry(key).or_insert_with(|| Team { id, organization, slug, members: HashMap::new() });
        team.members.insert(login.to_lowercase(), state);
    }

    pub(crate) fn user(&self, login: &str) -> Account {
        self.state().account(login, AccountKind::User)
    }

    pub(crate) fn users(&self) -> Vec<Account> {
        self.state().accounts.values().filter(|account| account.kind == AccountKind::User).cloned().collect()
    }
}
