//! Cookies that no script can read, and that no other site's form sends along.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HeaderName, SET_COOKIE};
use cookie::{Cookie, SameSite};

use crate::Service;

pub const SESSION: Named = Named("lockstep-session");
/// A login under way.
pub const LOGIN: Named = Named("lockstep-login");

pub struct Named(&'static str);

impl Named {
    pub fn get(&self, service: &Service, headers: &HeaderMap) -> Option<String> {
        let name = self.name(service);
        // Another program on this host may have set a cookie that isn't ASCII.
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
        found.map(|cookie| cookie.value().to_owned())
    }

    pub fn set(&self, service: &Service, value: &str, lifetime: Duration) -> (HeaderName, String) {
        let cookie = Cookie::build((self.name(service), value))
            .path("/")
            .http_only(true)
            .secure(has_tls(service))
            .same_site(SameSite::Lax)
            .max_age(lifetime.try_into().unwrap_or(cookie::time::Duration::MAX));
        (SET_COOKIE, cookie.to_string())
    }

    pub fn clear(&self, service: &Service) -> (HeaderName, String) {
        self.set(service, "", Duration::ZERO)
    }

    /// The prefix keeps a sibling domain from planting one. Browsers take it only over TLS.
    fn name(&self, service: &Service) -> String {
        format!("{}{}", if has_tls(service) { "__Host-" } else { "" }, self.0)
    }
}

fn has_tls(service: &Service) -> bool {
    service.public_url.to_ascii_lowercase().starts_with("https:")
}
