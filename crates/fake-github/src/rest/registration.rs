//! The App's own settings, and its credentials at the end of the manifest flow.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::Value;

use super::Refusal;
use crate::FakeGithub;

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
