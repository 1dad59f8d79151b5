//! Failures on demand.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, extract::State};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::FakeGithub;
use crate::rest::Refusal;

/// A way to fail. It hits every REST call until [`FakeGithub::recover`], unless it is narrowed.
#[derive(Clone, Debug)]
pub struct Fault {
    answer: Refusal,
    path: Option<String>,
    method: Option<String>,
    times: Option<usize>,
    after_effect: bool,
    effect_after: Option<Duration>,
    /// The share of the calls that it hits, and the dice that choose them.
    chance: Option<(f64, Arc<Mutex<StdRng>>)>,
}

impl Fault {
    /// # Panics
    /// If `status` is not an HTTP status.
    pub fn status(status: u16) -> Self {
        Self::answering(StatusCode::from_u16(status).expect("an HTTP status has three digits").into())
    }

    /// A secondary rate limit: 403, with `retry-after` rounded up to whole seconds.
    pub fn rate_limited(retry_after: Duration) -> Self {
        Self::answering(Refusal::secondary_limit(retry_after))
    }

    fn answering(answer: Refusal) -> Self {
        Self { answer, path: None, method: None, times: None, after_effect: false, effect_after: None, chance: None }
    }

    /// Only paths that contain this text. Git's are included, so `.on(".git/")` fails fetches and pushes.
    pub fn on(self, path: &str) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    pub fn method(self, method: &str) -> Self {
        Self { method: Some(method.to_uppercase()), ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times: Some(times), ..self }
    }

    pub fn by_chance(self, share: f64, seed: u64) -> Self {
        Self { chance: Some((share, Arc::new(StdRng::seed_from_u64(seed).into()))), ..self }
    }

    /// The call takes effect, but its answer is the error.
    pub fn after_effect(self) -> Self {
        Self { after_effect: true, ..self }
    }

    /// The answer is the error, and the call takes effect that much later.
    pub fn before_effect(self, delay: Duration) -> Self {
        Self { effect_after: Some(delay), ..self }
    }

    fn hits(&self, service: Service, request: &Request) -> bool {
        self.times != Some(0)
            && self.method.as_ref().is_none_or(|method| method == request.method().as_str())
            && self.path.as_ref().map_or(service == Service::Rest, |path| request.uri().path().contains(path))
            && (self.chance.iter())
                .all(|(share, dice)| dice.lock().unwrap_or_else(PoisonError::into_inner).random_bool(*share))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    Rest,
    Git,
}

#[derive(Default)]
pub(crate) struct Faults {
    armed: Vec<Fault>,
    failed_calls: usize,
}

impl Faults {
    fn take(&mut self, service: Service, request: &Request) -> Option<Fault> {
        let fault = self.armed.iter_mut().find(|fault| fault.hits(service, request))?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.clone())
    }
}

impl FakeGithub {
    /// Adds a fault. Of several that match a call, the earliest applies.
    pub fn fail(&self, fault: Fault) {
        self.state().faults.armed.push(fault);
    }

    pub fn recover(&self) {
        self.state().faults.armed.clear();
    }

    /// Waits until faults have failed that many calls since the start.
    pub async fn wait_for_faults(&self, count: usize) {
        self.wait_for(|| (self.state().faults.failed_calls >= count).then_some(())).await;
    }
}

pub(crate) async fn inject(
    State(service): State<Service>,
    Extension(github): Extension<FakeGithub>,
    request: Request,
    next: Next,
) -> Response {
    let fault = github.state().faults.take(service, &request);
    let Some(fault) = fault else { return next.run(request).await };
    if fault.after_effect {
        next.run(request).await;
    } else if let Some(delay) = fault.effect_after {
        let (parts, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            next.run(Request::from_parts(parts, body.into())).await
        });
    }
    github.update(|state| state.faults.failed_calls += 1);
    fault.answer.into_response()
}
