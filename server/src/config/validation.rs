//! What the settings' types can't rule out.

use std::collections::BTreeMap;

use lockstep_protocol::WrongSetting as Wrong;

use super::{Config, GithubConfig};
use crate::Policy;

const MIN_SECRET_LENGTH: usize = 16;

impl Config {
    pub fn validate(&self) -> Result<(), Wrong> {
        self.validate_tokens()?;
        self.store.validate()?;
        web_address("store.endpoint", self.store.endpoint.as_deref(), "https://s3.example.org")?;
        let none = "there is no [[policy]], so nothing would run; add one for each repository";
        Wrong::unless(!self.policy.is_empty(), "policy", none)?;
        for (index, policy) in self.policy.iter().enumerate() {
            self.validate_policy(policy, &format!("policy[{index}]"))?;
        }
        for (name, scope) in &self.secrets {
            scope.validate(name).map_err(|error| Wrong::new(format!("secrets.{name}"), error))?;
        }
        Wrong::unless(self.limits.attempts > 0, "limits.attempts", "it has to be 1 or more")?;
        let timing = &self.timing;
        for (key, interval) in [
            ("timing.lease", timing.lease),
            ("timing.sweep", timing.sweep),
            ("timing.collect", timing.collect),
            ("timing.reconcile", timing.reconcile),
            ("timing.first_retry", timing.first_retry),
            ("timing.session", timing.session),
        ] {
            Wrong::unless(!interval.is_zero(), key, "it is zero; give a duration such as \"5s\"")?;
        }
        web_address("public_url", self.public_url.as_deref(), "https://ci.example.org")?;
        self.github.iter().try_for_each(GithubConfig::validate)
    }

    fn validate_tokens(&self) -> Result<(), Wrong> {
        let tokens = self.pools.iter().map(|(name, pool)| (format!("pools.{name}.token"), &pool.token));
        let webhook = self.github.iter().map(|github| ("github.webhook_secret".to_owned(), &github.webhook_secret));
        let short = format!("it has fewer than {MIN_SECRET_LENGTH} characters; make one with `openssl rand -hex 32`");
        let mut seen = BTreeMap::new();
        for (key, secret) in tokens.chain(webhook) {
            Wrong::unless(secret.expose().len() >= MIN_SECRET_LENGTH, &key, &short)?;
            if let Some(other) = seen.insert(secret.expose(), key.clone()) {
                return Err(Wrong::new(key, format!("it equals `{other}`; give each a secret of its own")));
            }
        }
        Ok(())
    }

    fn validate_policy(&self, policy: &Policy, key: &str) -> Result<(), Wrong> {
        let repository = policy.repository.as_ref().map_or("", |pattern| pattern.as_str());
        Wrong::unless(
            repository == "**" || repository.matches('/').count() == 1,
            format!("{key}.repository"),
            format!("{repository:?} is no repository; write it as \"intel/llvm\" or \"intel/*\""),
        )?;
        let no_branch = "the list is empty; leave the key out for all branches";
        Wrong::unless(!policy.branches.is_empty(), format!("{key}.branches"), no_branch)?;
        if let Some(pool) = policy.abi_pool.as_ref().filter(|pool| !self.pools.contains_key(*pool)) {
            return Err(Wrong::new(format!("{key}.abi_pool"), format!("{pool:?} is not one of the [pools]")));
        }
        policy.validate().map_err(|error| Wrong::new(key, error))
    }
}

impl GithubConfig {
    fn validate(&self) -> Result<(), Wrong> {
        web_address("github.api_url", Some(&self.api_url), "https://github.example.org/api/v3")?;
        web_address("github.web_url", self.web_url.as_deref(), "https://github.example.org")?;
        let secret = self.client_secret.as_ref().map(|secret| secret.expose());
        let keys = [("github.client_id", self.client_id.as_deref()), ("github.client_secret", secret)];
        if keys.iter().all(|(_, value)| value.is_none()) {
            return Ok(());
        }
        for (key, value) in keys {
            let half = "login needs both `client_id` and `client_secret`; copy it from the App's settings";
            Wrong::unless(value.is_some_and(|value| !value.is_empty()), key, half)?;
        }
        let unknown = "login needs it, and it doesn't follow from this `api_url`; give GitHub's web address";
        Wrong::unless(self.web_url().is_some(), "github.web_url", unknown)
    }
}

fn web_address(key: &str, address: Option<&str>, example: &str) -> Result<(), Wrong> {
    let is_web = |address| url::Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    Wrong::unless(address.is_none_or(is_web), key, format!("it is not a web address; give one such as {example}"))
}
