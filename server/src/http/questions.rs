//! From a request to one of the API's questions, and from its answer back.

use axum::Json;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::routing::{get, post};
use jiff::Timestamp;
use lockstep_protocol::Question;
use serde::de::DeserializeOwned;

use super::{HttpError, HttpResult, Routes, openapi};
use crate::access::Viewer;
use crate::database::Millis;
use crate::policy::Period;

const MAX_PAGE_SIZE: u32 = 200;
const MAX_VALUE_BYTES: usize = 2000;

/// The one query layer: pages and the API both get their data from here.
pub trait Answer: Question {
    fn answer(self, viewer: &Viewer) -> impl Future<Output = HttpResult<Self::Answer>> + Send;
}

impl Routes {
    pub fn answer<Q: Answer>(mut self) -> Self {
        self.operations.push(openapi::describe::<Q>);
        let method = match Q::METHOD {
            "get" => get(async |viewer: Viewer, Asked(asked): Asked<Q>| asked.answer(&viewer).await.map(Json)),
            _ => post(async |viewer: Viewer, Json(body): Json<serde_json::Value>| {
                read::<Q, _>(body)?.answer(&viewer).await.map(Json)
            }),
        };
        self.route(Q::PATH, method)
    }
}

/// What a request's path and query ask. A form sends its empty fields too, and those ask nothing.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> HttpResult<Self> {
        let path = RawPathParams::from_request_parts(parts, state).await.map_err(|_| HttpError::nothing_here());
        let mut fields = form_urlencoded::Serializer::new(String::new());
        for (name, value) in &path? {
            fields.append_pair(name, &value.parse::<i64>().map_err(|_| HttpError::nothing_here())?.to_string());
        }
        for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            if value.len() > MAX_VALUE_BYTES {
                return Err(HttpError::bad_parameter(&name, format!("it has more than {MAX_VALUE_BYTES} bytes")));
            } else if !value.trim().is_empty() {
                fields.append_pair(&name, value.trim());
            }
        }
        read(serde_urlencoded::Deserializer::new(form_urlencoded::parse(fields.finish().as_bytes()))).map(Self)
    }
}

fn read<'de, T: DeserializeOwned, D: serde::Deserializer<'de>>(fields: D) -> HttpResult<T> {
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        // serde has no path for a field that is missing or repeated, and names it in its message.
        match if path == "." { cause.split('`').nth(1) } else { Some(path.as_str()) } {
            Some(name) if cause.starts_with("missing field") => {
                HttpError::missing(name, "there is no answer without it")
            }
            Some(name) => HttpError::bad_parameter(name, &cause),
            None => HttpError::bad_request(format!("the request is malformed: {cause}")),
        }
    })
}

pub fn page_size(limit: Option<u32>, usual: u32) -> HttpResult<usize> {
    match limit.unwrap_or(usual) {
        limit @ 1..=MAX_PAGE_SIZE => Ok(limit as usize),
        _ => Err(HttpError::bad_parameter("limit", format!("it has to be from 1 to {MAX_PAGE_SIZE}"))),
    }
}

/// From the start of `since` up to the end of `until`.
pub fn time_range(since: Option<&str>, until: Option<&str>) -> HttpResult<(Option<Millis>, Option<Millis>)> {
    let read = |name, text: Option<&str>| {
        let period = text.map(|text| Period::past(text, Timestamp::now())).transpose();
        period.map_err(|cause| HttpError::bad_parameter(name, cause))
    };
    let (start, end) = (read("since", since)?.map(|it| it.start), read("until", until)?.map(|it| it.end));
    if start.zip(end).is_some_and(|(start, end)| start >= end) {
        return Err(HttpError::bad_parameter("until", "it comes before `since`"));
    }
    Ok((start.map(Millis::from), end.map(Millis::from)))
}
