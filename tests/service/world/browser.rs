//! A person's browser: it keeps cookies and fills in forms, and follows no redirect by itself.

use std::collections::BTreeMap;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};

use super::http;

#[derive(Clone)]
pub struct Browser {
    site: String,
    pub cookies: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Visit {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Visit {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, text: response.text().await.unwrap() }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("there is no {name} in {self:?}")).to_str().unwrap()
    }

    /// The text after the first `start`, up to `end`.
    #[track_caller]
    pub fn between(&self, start: &str, end: &str) -> &str {
        let (_, rest) = self.text.split_once(start).unwrap_or_else(|| panic!("{start:?} is not in {self:?}"));
        rest.split(end).next().unwrap()
    }
}

impl Browser {
    pub fn new(site: &str) -> Self {
        Self { site: site.to_owned(), cookies: BTreeMap::new() }
    }

    /// `address` is a path of the site, or a whole URL.
    pub fn request(&self, method: Method, address: &str) -> RequestBuilder {
        let url = if address.starts_with('/') { format!("{}{address}", self.site) } else { address.to_owned() };
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        http().request(method, url).header("cookie", cookies.join("; "))
    }

    async fn visit(&mut self, request: RequestBuilder) -> Visit {
        let visit = Visit::of(request).await;
        for line in visit.headers.get_all("set-cookie") {
            let (name, value) = line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.to_owned(), value.to_owned());
        }
        self.cookies.retain(|_, value| !value.is_empty());
        visit
    }

    pub async fn get(&mut self, address: &str) -> Visit {
        self.visit(self.request(Method::GET, address)).await
    }

    pub async fn post(&mut self, address: &str, fields: &[(&str, &str)]) -> Visit {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.request(Method::POST, address).header("content-type", "application/x-www-form-urlencoded");
        self.visit(request.body(body)).await
    }

    /// Begins a login and agrees to it at GitHub. Returns the path that GitHub sends the browser back to.
    pub async fn authorize(&mut self, login: &str, next: &str) -> String {
        let github = self.get(&format!("/login?next={next}")).await.header("location").to_owned();
        assert_eq!(self.get(&github).await.status, 200);
        let back = self.post(&github, &[("user", login)]).await;
        let back = back.header("location");
        back[back.find("/login/").unwrap()..].to_owned()
    }

    pub async fn csrf(&mut self) -> String {
        self.get("/").await.between(r#"name="csrf" value=""#, "\"").to_owned()
    }

    /// As from one of the site's own pages.
    pub async fn submit(&mut self, address: &str, fields: &[(&str, &str)]) -> Visit {
        let csrf = self.csrf().await;
        self.post(address, &[fields, &[("csrf", &csrf)]].concat()).await
    }

    /// The value of a repository's box on the account's page.
    pub async fn box_of(&mut self, repository: &str) -> String {
        let page = self.get("/account").await.text;
        let (before, _) = page.split_once(&format!("> {repository}</label>")).unwrap();
        before.rsplit("value=\"").next().unwrap().split('"').next().unwrap().to_owned()
    }

    pub async fn ask_for_token(&mut self, scopes: &[&str], repositories: &[&str]) -> Visit {
        let mut boxes = Vec::new();
        for repository in repositories {
            boxes.push(self.box_of(repository).await);
        }
        let mut fields = vec![("name", "scripts"), ("days", "30")];
        fields.extend(scopes.iter().map(|scope| ("scope", *scope)));
        fields.extend(boxes.iter().map(|value| ("repository", value.as_str())));
        self.submit("/account/tokens", &fields).await
    }

    pub async fn token(&mut self, scopes: &[&str], repositories: &[&str]) -> String {
        self.ask_for_token(scopes, repositories).await.between("LOCKSTEP_API_TOKEN=", "<").to_owned()
    }
}
