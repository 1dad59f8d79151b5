//! Whether the App's settings at GitHub are what the server needs.

use anyhow::{Result, anyhow, bail, ensure};

use super::{ACTIONS_EVENTS, ACTIONS_PERMISSION, Checkup, EVENTS, PERMISSIONS, repositories, webhook_url};
use crate::access::callback_url;
use crate::github::{App, Github, GithubError, Grants};
use crate::{Config, GithubConfig};

pub async fn examine(config: &Config, public_url: &str, checkup: &mut Checkup) {
    let Some(settings) = &config.github else { return };
    let Some((github, app)) = checkup.need("credentials", sign_in(settings).await) else { return };
    checkup.note("credentials", Ok(format!("GitHub knows them as the App {:?}", app.name)));
    checkup.note("login", try_login(&github, &app, settings, public_url).await);
    let remedy = "add that under \"Permissions & events\" in the App's settings";
    let granted = match lacking(config, &app.grants) {
        Some(lacking) => Err(anyhow!("the App lacks {lacking}; {remedy}")),
        None => Ok("the App has every permission and event that it needs"),
    };
    checkup.note("permissions", granted);
    checkup.note("webhook", compare_webhook(&github, public_url).await);
    checkup.note("deliveries", judge_deliveries(&github).await);
    repositories::examine(config, &github, &app, checkup).await;
}

async fn sign_in(settings: &GithubConfig) -> Result<(Github, App)> {
    let github = Github::new(settings)?;
    match github.app().await {
        Ok(app) => Ok((github, app)),
        Err(error @ GithubError::Refused { .. }) => bail!(
            "{error}; `github.app_id` and `github.private_key_file` have to be of one App at `github.api_url`, and \
             this machine's clock right"
        ),
        Err(error) => bail!("{error}; check `github.api_url` and the network"),
    }
}

async fn try_login(github: &Github, app: &App, settings: &GithubConfig, public_url: &str) -> Result<String> {
    let Some(login) = &github.login else {
        return Ok("it is off, so nobody can see a private repository or make an API token".to_owned());
    };
    if let Some(id) = app.client_id.as_ref().filter(|id| Some(*id) != settings.client_id.as_ref()) {
        bail!("`github.client_id` is not this App's; set it to {id:?}");
    }
    let callback = callback_url(public_url);
    let is_accepted = login.is_secret_accepted(&callback).await;
    let is_accepted = is_accepted.map_err(|error| anyhow!("{error}; check `github.web_url`"))?;
    ensure!(is_accepted, "GitHub does not accept `github.client_secret`; make a new one in the App's settings");
    Ok(format!("GitHub accepts the client secret. It doesn't say whether {callback} is a callback URL"))
}

pub fn lacking(config: &Config, grants: &Grants) -> Option<String> {
    let follows = config.policy.iter().any(|policy| policy.actions.is_on());
    let has = |name: &str, access: &str| grants.permissions.get(name).is_some_and(|it| it == access || it != "read");
    let permissions =
        PERMISSIONS.iter().chain(follows.then_some(&ACTIONS_PERMISSION)).filter(|(name, access)| !has(name, access));
    let events = EVENTS
        .iter()
        .chain(ACTIONS_EVENTS.iter().filter(|_| follows))
        .filter(|event| !grants.events.iter().any(|it| it == *event));
    let permissions = permissions.map(|(name, access)| format!("the permission {name}: {access}"));
    let all: Vec<_> = permissions.chain(events.map(|event| format!("the event {event}"))).collect();
    (!all.is_empty()).then(|| all.join(", "))
}

async fn compare_webhook(github: &Github, public_url: &str) -> Result<String> {
    let wanted = webhook_url(public_url);
    match github.webhook_url().await? {
        Some(url) if url.eq_ignore_ascii_case(&wanted) => Ok(format!("GitHub sends to {url}")),
        Some(url) => bail!("GitHub sends to {url}; set the App's webhook URL to {wanted}, or correct `public_url`"),
        None => bail!("the App has none; turn it on in the App's settings, with the URL {wanted}"),
    }
}

/// The newest says how things stand. Older failures may be from before the server first ran.
async fn judge_deliveries(github: &Github) -> Result<String> {
    let (recent, _) = github.deliveries(None).await?;
    let Some(last) = recent.first() else { bail!("GitHub has sent none lately; push a commit, and look again") };
    let (what, status) = (format!("the last, {} at {:.0},", last.event, last.delivered_at), last.status_code);
    let again = "then redeliver it under \"Advanced\" in the App's settings";
    match status {
        200..300 => {
            let failed = recent.iter().filter(|delivery| !(200..300).contains(&delivery.status_code)).count();
            Ok(format!("{what} arrived; {failed} of the last {} failed", recent.len()))
        }
        401 => bail!("{what} was refused; make the App's webhook secret and `github.webhook_secret` equal, {again}"),
        0 => bail!("{what} got no answer; let GitHub reach `public_url`, {again}"),
        _ => bail!("{what} got the status {status}; look at the proxy's log and the server's, {again}"),
    }
}
