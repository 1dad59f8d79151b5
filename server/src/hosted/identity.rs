//! Checks the OIDC token with which GitHub vouches for a job.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use lockstep_protocol::{EventKind, Sha};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::github::{self, GithubError};
use crate::http::{HttpError, HttpResult};
use crate::repositories::{self, Repository};
use crate::{Policy, Service};

/// A token that names an unknown key has the keys fetched again, but no more often than this.
const KEYS_FRESH: Duration = Duration::from_mins(1);
const KEYS_KEPT: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Keys(Mutex<Option<(Instant, JwkSet)>>);

#[derive(Deserialize)]
struct Claims {
    repository: String,
    repository_id: String,
    run_id: String,
    sha: Sha,
    #[serde(rename = "ref")]
    git_ref: String,
    base_ref: Option<String>,
}

pub struct Identity<'a> {
    pub repository: Repository,
    pub branch: String,
    pub policy: &'a Policy,
    /// GitHub's id of the workflow run.
    pub run: i64,
}

fn refusal(cause: impl std::fmt::Display) -> HttpError {
    HttpError::new(StatusCode::UNAUTHORIZED, format!("the job's OIDC token is refused: {cause}"))
}

impl Keys {
    async fn find(&self, issuer: &str, id: &str) -> HttpResult<Option<DecodingKey>> {
        let mut known = self.0.lock().await;
        let will_do = |(at, keys): &(Instant, JwkSet)| {
            at.elapsed() < if keys.find(id).is_some() { KEYS_KEPT } else { KEYS_FRESH }
        };
        if !known.as_ref().is_some_and(will_do) {
            *known = Some((Instant::now(), github::signing_keys(issuer).await?));
        }
        Ok(known.as_ref().and_then(|(_, keys)| keys.find(id)).map(DecodingKey::from_jwk).transpose()?)
    }
}

async fn claims(service: &Service, token: &str) -> HttpResult<Claims> {
    let issuer = service.config.github.as_ref().and_then(|github| github.oidc_issuer());
    let issuer = issuer.ok_or_else(|| refusal("the server's config has no `github.oidc_issuer`"))?;
    let key = jsonwebtoken::decode_header(token).ok().and_then(|header| header.kid);
    let key = service.keys.find(&issuer, &key.ok_or_else(|| refusal("it is not a JWT that names its key"))?).await?;
    let key = key.ok_or_else(|| refusal(format!("it is signed with no key of {issuer}")))?;
    let mut rules = Validation::new(Algorithm::RS256);
    rules.set_issuer(&[&issuer]);
    rules.set_audience(&[&service.public_url]);
    rules.set_required_spec_claims(&["exp", "iss", "aud"]);
    rules.validate_nbf = true;
    jsonwebtoken::decode(token, &key, &rules).map(|token| token.claims).map_err(|error| match error.kind() {
        ErrorKind::ExpiredSignature => refusal("it has expired"),
        ErrorKind::ImmatureSignature => refusal("it is not valid yet; check the server's clock"),
        ErrorKind::InvalidIssuer => refusal(format!("its issuer is not {issuer}, the server's `github.oidc_issuer`")),
        ErrorKind::InvalidAudience => {
            refusal(format!("it is meant for another server; set LOCKSTEP_SERVER to {}", service.public_url))
        }
        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
            refusal(format!("its signature is not that of {issuer}"))
        }
        _ => refusal(format!("it is malformed ({error})")),
    })
}

pub async fn identify<'a>(service: &'a Service, token: &str) -> HttpResult<Identity<'a>> {
    let claims = claims(service, token).await?;
    let attached = repositories::attached(&mut *service.database.read().await?).await?;
    let repository =
        attached.into_iter().find(|it| it.installation.is_some() && it.github_id().to_string() == claims.repository_id);
    let repository = repository
        .ok_or_else(|| refusal(format!("it is of {}, which this server does not serve", claims.repository)))?;
    let (site, run) = (service.github()?.at(&repository)?, claims.run_id.parse().unwrap_or(0));
    let theirs = match site.workflow_run(run).await {
        Err(error) if error.is_not_found() => {
            return Err(refusal(format!("{} has no workflow run {run}", repository.name)));
        }
        Err(GithubError::Refused { .. }) => {
            return Err(refusal("the App can't read its run; give it the permission actions: read"));
        }
        theirs => theirs?,
    };
    if theirs.has_ended() {
        return Err(refusal("its workflow run has ended"));
    }
    // A pull request's jobs check out GitHub's merge of its head.
    let is_of_run = claims.sha == theirs.head_sha
        || (theirs.event() == Some(EventKind::PullRequest)
            && match site.parents_of(&claims.sha).await {
                Err(GithubError::Refused { .. }) => false,
                parents => parents?.get(1) == Some(&theirs.head_sha),
            });
    if !is_of_run {
        return Err(refusal(format!("its commit {} is not that of its workflow run", claims.sha.short())));
    }
    let own = claims.git_ref.splitn(3, '/').last().unwrap_or_default();
    let queued = own.strip_prefix("gh-readonly-queue/").and_then(|rest| Some(rest.rsplit_once('/')?.0));
    let branch = claims.base_ref.as_deref().filter(|base| !base.is_empty()).or(queued).unwrap_or(own);
    let policy =
        service.config.policy_for(&repository.name, branch).filter(|policy| policy.actions.follows(theirs.file()));
    let policy = policy.filter(|_| theirs.event().is_some()).ok_or_else(|| {
        refusal(format!("no policy's `actions.workflows` follows {} on {branch}, or for this event", theirs.file()))
    })?;
    Ok(Identity { repository, branch: branch.to_owned(), policy, run })
}
