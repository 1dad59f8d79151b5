//! The calls that register the App and check its settings.

use anyhow::Result;
use axum::http::Method;

use super::{builder, call};
use crate::setup::Credentials;

fn escape(part: &str) -> String {
    form_urlencoded::byte_serialize(part.as_bytes()).collect()
}

pub async fn convert_manifest(api_url: &str, code: &str) -> Result<Credentials> {
    let path = format!("/app-manifests/{}/conversions", escape(code));
    let client = builder(api_url)?.build()?;
    Ok(call(&client, Method::POST, &path, None).await?)
}
