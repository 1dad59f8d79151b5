//! A stand-in with one repository, and the clients that talk to it.

use std::process::Output;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use lockstep_fake_github::{Change, FakeGithub, Limits, Options, Pull, Repository, Visibility};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const CHECK_RUNS: &str = "/repos/acme/compiler/check-runs";
pub const PULL: &str = "/repos/acme/compiler/pulls/1";
pub const COMMENTS: &str = "/repos/acme/compiler/issues/1/comments";

pub struct World {
    pub github: FakeGithub,
    pub repository: Repository,
    /// The first commit on `main`.
    pub root: String,
    pub token: String,
    pub client: Client,
    pub directory: TempDir,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Limits::default(), Visibility::Public).await
    }

    pub async fn with(limits: Limits, visibility: Visibility) -> Self {
        let directory = TempDir::new().unwrap();
        let options = Options { limits, validate: true, ..Options::new(directory.path().join("github")) };
        let github = FakeGithub::start(options).await.unwrap();
        let repository = github.create_repository("acme/compiler", visibility).await.unwrap();
        let root = repository.commit("main", "Start", &[Change::file("README", "one\n")]).await.unwrap();
        let client = Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
        let mut world = Self { github, repository, root, token: String::new(), client, directory };
        world.token = world.token_for(json!({})).await;
        world
    }

    pub async fn open_pull(&self) -> Pull {
        self.repository.open_pull("author", "main", "Add a pass", &[Change::file("pass.c", "int x;\n")]).await.unwrap()
    }

    pub fn key(&self) -> EncodingKey {
        EncodingKey::from_rsa_pem(self.github.app().private_key_pem.as_bytes()).unwrap()
    }

    /// A JWT whose times are that many seconds from now.
    pub fn jwt(&self, issuer: Value, issued: i64, expires: i64) -> String {
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({ "iss": issuer, "iat": now + issued, "exp": now + expires });
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key()).unwrap()
    }

    pub async fn trade(&self, jwt: &str, narrowing: Value) -> Answer {
        let path = format!("/app/installations/{}/access_tokens", self.repository.installation_id());
        send(self.request(Method::POST, &path, jwt).json(&narrowing)).await
    }

    pub async fn token_for(&self, narrowing: Value) -> String {
        let answer = self.trade(&self.jwt(self.github.app().id.into(), -60, 540), narrowing).await;
        answer.json["token"].as_str().expect(&answer.text).into()
    }

    pub fn request(&self, method: Method, path: &str, token: &str) -> RequestBuilder {
        self.client.request(method, self.github.api_url() + path).header("user-agent", "tests").bearer_auth(token)
    }

    pub async fn get(&self, path: &str) -> Answer {
        send(self.request(Method::GET, path, &self.token)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        send(self.request(Method::POST, path, &self.token).json(&body)).await
    }

    pub async fn create_check(&self, mut fields: Value) -> Answer {
        let object = fields.as_object_mut().unwrap();
        object.entry("name").or_insert("gate".into());
        object.entry("head_sha").or_insert(self.root.as_str().into());
        self.post(CHECK_RUNS, fields).await
    }

    pub async fn update_check(&self, created: &Answer, body: Value) -> Answer {
        let path = format!("{CHECK_RUNS}/{}", created.json["id"]);
        send(self.request(Method::PATCH, &path, &self.token).json(&body)).await
    }

    /// Runs git as a user would, in a work directory. Arguments are separated by spaces.
    pub async fn try_git(&self, arguments: &str) -> Output {
        let work = self.directory.path().join("work");
        std::fs::create_dir_all(&work).unwrap();
        let mut git = tokio::process::Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_TRACE_CURL", "1")]);
        git.args(["-c", "user.name=Author", "-c", "user.email=author@example.com"]).args(arguments.split(' '));
        git.current_dir(work).output().await.unwrap()
    }

    pub async fn git(&self, arguments: &str) -> String {
        let output = self.try_git(arguments).await;
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub async fn clone_repository(&self) {
        self.git(&format!("clone {} .", self.repository.clone_url())).await;
    }

    pub fn last_event(&self) -> Value {
        self.github.webhooks().pop().unwrap().body
    }

    #[track_caller]
    pub fn assert_valid(&self) {
        assert_eq!(self.github.violations(), [""; 0]);
    }
}

pub async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await.unwrap();
    Answer { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
}

/// One field of each item in a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
