//! What the App asks about itself: where it is installed, and what GitHub has sent to it.

use anyhow::Result;
use axum::http::Method;
use axum::http::header::LINK;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::events::Repository;
use super::{Github, GithubError, call, exchange, list};

#[derive(Deserialize)]
pub struct Installation {
    pub id: i64,
    pub html_url: String,
    #[serde(flatten)]
    pub grants: super::Grants,
    pub suspended_at: Option<Timestamp>,
}

/// One try at sending a webhook.
#[derive(Deserialize)]
pub struct HookDelivery {
    pub id: i64,
    pub guid: String,
    pub delivered_at: Timestamp,
    /// Zero if there was no answer.
    pub status_code: u16,
    pub event: String,
}

impl Github {
    pub async fn installations(&self) -> Result<Vec<Installation>, GithubError> {
        list(&self.app, "/app/installations?", |page| page).await
    }

    pub async fn repositories_of(&self, installation: i64) -> Result<Vec<Repository>> {
        #[derive(Deserialize)]
        struct Page {
            repositories: Vec<Repository>,
        }
        Ok(list(&self.client_of(installation)?, "/installation/repositories?", |page: Page| page.repositories).await?)
    }

    /// A page of them, newest first, with the cursor of the next.
    pub async fn deliveries(&self, cursor: Option<&str>) -> Result<(Vec<HookDelivery>, Option<String>), GithubError> {
        let cursor = cursor
            .map(|cursor| format!("&cursor={}", String::from_iter(form_urlencoded::byte_serialize(cursor.as_bytes()))));
        let path = format!("/app/hook/deliveries?per_page=100{}", cursor.unwrap_or_default());
        let (page, headers) = exchange(&self.app, Method::GET, &path, None).await?;
        let links = headers.get(LINK).and_then(|links| links.to_str().ok()).unwrap_or_default();
        let next = links.split(',').find(|link| link.contains("rel=\"next\"")).and_then(|link| {
            let url = url::Url::parse(link.split(['<', '>']).nth(1)?).ok()?;
            url.query_pairs().find(|(name, _)| name == "cursor").map(|(_, cursor)| cursor.into_owned())
        });
        Ok((page, next))
    }

    pub async fn redeliver(&self, delivery: i64) -> Result<(), GithubError> {
        call::<IgnoredAny>(&self.app, Method::POST, &format!("/app/hook/deliveries/{delivery}/attempts"), None)
            .await
            .map(drop)
    }
}
