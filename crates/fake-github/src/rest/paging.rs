//! Cutting lists into pages.

use axum::http::{HeaderName, Uri, header};
use serde::Deserialize;

use crate::FakeGithub;

const USUAL_SIZE: usize = 30;
const LARGEST_SIZE: usize = 100;

type LinkHeader = Option<[(HeaderName, String); 1]>;

#[derive(Deserialize)]
pub(super) struct Paging {
    per_page: Option<usize>,
    page: Option<usize>,
}

impl Paging {
    /// The page that was asked for, and the `Link` header that leads to the others.
    pub fn cut<'a, T>(&self, github: &FakeGithub, uri: &Uri, all: &'a [T]) -> (&'a [T], LinkHeader) {
        let size = self.per_page.unwrap_or(USUAL_SIZE).clamp(1, LARGEST_SIZE);
        let (page, last) = (self.page.unwrap_or(1).max(1), all.len().div_ceil(size));
        let kept =
            uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
        let query: String = kept.flat_map(|pair| [pair, "&"]).collect();
        let link = |to, relation| format!("<{}{}?{query}page={to}>; rel=\"{relation}\"", github.api_url(), uri.path());

        let mut links = Vec::new();
        if page < last {
            links.extend([link(page + 1, "next"), link(last, "last")]);
        }
        if page > 1 {
            links.extend([link(page - 1, "prev"), link(1, "first")]);
        }
        (
            all.chunks(size).nth(page - 1).unwrap_or_default(),
            (!links.is_empty()).then(|| [(header::LINK, links.join(", "))]),
        )
    }
}
