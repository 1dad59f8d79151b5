//! The App's own settings, and its credentials at the end of the manifest flow.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::Refusal;
use super::access::as_app;
use crate::FakeGithub;

pub(super) async fn app(Extension(github): Extension<FakeGithub>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    as_app(&github, &headers)?;
    Ok(Json(github.registered_app_json()))
}

pub(super) async fn hook(Extension(github): Extension<FakeGithub>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    as_app(&github, &headers)?;
    Ok(Json(json!({ "url": github.state().deliveries.url.clone().ok_or_else(Refusal::not_found)? })))
}

pub(super) async fn convert(
    Extension(github): Extension<FakeGithub>,
    Path(code): Path<String>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    if !github.state().registration.codes.remove(&code) {
        return Err(Refusal::not_found());
    }
    let (app, mut answer) = (github.app(), github.registered_app_json());
    answer["pem"] = app.private_key_pem.into();
    answer["client_secret"] = app.client_secret.into();
    answer["webhook_secret"] = app.webhook_secret.into();
    Ok((StatusCode::CREATED, Json(answer)))
}
