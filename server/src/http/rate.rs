//! Keeps one caller of the pages or the API from taking the time that jobs and webhooks need.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::HttpError;

/// Workers, GitHub, toolchain downloads and monitors.
const EXEMPT: [&str; 7] =
    ["/api/v1/lease/", "/api/v1/pool/", "/api/v1/repositories/", "/webhooks/", "/healthz", "/readyz", "/metrics"];
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(10).expect("it is not zero");
const FORGET_EVERY: usize = 10_000;

pub struct Rate {
    per_second: NonZeroU32,
    callers: DefaultKeyedRateLimiter<IpAddr>,
    served: AtomicUsize,
}

impl Rate {
    pub fn new(per_second: u32) -> Option<Arc<Self>> {
        let per_second = NonZeroU32::new(per_second)?;
        let quota = Quota::per_second(per_second).allow_burst(per_second.saturating_mul(BURST_SECONDS));
        Some(Arc::new(Self { per_second, callers: RateLimiter::keyed(quota), served: AtomicUsize::new(0) }))
    }
}

pub async fn limit(
    State(rate): State<Option<Arc<Rate>>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let is_exempt = EXEMPT.iter().any(|start| request.uri().path().starts_with(start));
    if let (Some(rate), Some(caller), false) = (rate, caller(peer.ip().to_canonical(), &request), is_exempt) {
        if rate.served.fetch_add(1, Ordering::Relaxed).is_multiple_of(FORGET_EVERY) {
            rate.callers.retain_recent();
        }
        if let Err(refusal) = rate.callers.check_key(&caller) {
            let seconds = refusal.wait_time_from(rate.callers.clock().now()).as_secs() + 1;
            let message = format!(
                "this address is past the server's limit of {} requests a second; wait for {seconds} s",
                rate.per_second
            );
            return ([(RETRY_AFTER, seconds)], HttpError::new(StatusCode::TOO_MANY_REQUESTS, message)).into_response();
        }
    }
    next.run(request).await
}

/// A proxy on a private network is believed as to whom it speaks for. The server's own machine has no limit.
fn caller(peer: IpAddr, request: &Request) -> Option<IpAddr> {
    let is_near = match peer {
        IpAddr::V4(peer) => peer.is_private() || peer.is_loopback(),
        IpAddr::V6(peer) => peer.is_unique_local() || peer.is_loopback(),
    };
    let header = request.headers().get_all("x-forwarded-for").iter().next_back().filter(|_| is_near);
    let forwarded = header.and_then(|value| value.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
    forwarded.or((!peer.is_loopback()).then_some(peer))
}
