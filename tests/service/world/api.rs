//! The API and the command line, as anyone and as someone with a token.

use serde_json::Value;

use super::{Ended, Process, Visit, World, http, lockstep};

pub struct Person {
    url: String,
    pub token: String,
}

impl World {
    /// The answer or the error that anyone gets, from a path below `/api/v1`.
    pub async fn api(&self, path: &str) -> Value {
        http().get(format!("{}/api/v1{path}", self.url)).send().await.unwrap().json().await.unwrap()
    }

    /// With all the scopes that they can have.
    pub async fn person(&self, login: &str) -> Person {
        let scopes: &[_] = if login == "author" { &["read", "decide", "dispatch"] } else { &["read", "decide"] };
        Person { url: self.url.clone(), token: self.log_in(login).await.token(scopes, &["example/runtime"]).await }
    }
}

impl Person {
    pub async fn get(&self, path: &str) -> Value {
        let answer = http().get(format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token).send().await;
        answer.unwrap().json().await.unwrap()
    }

    async fn send(&self, path: &str, body: &Value) -> Visit {
        Visit::of(http().post(format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token).json(body)).await
    }

    /// It has to be granted.
    pub async fn post(&self, path: &str, body: &Value) -> Value {
        let answer = self.send(path, body).await;
        assert_eq!(answer.status, 200, "{}", answer.text);
        serde_json::from_str(&answer.text).unwrap()
    }

    /// Its status and its body.
    pub async fn refusal(&self, path: &str, body: &Value) -> String {
        let answer = self.send(path, body).await;
        assert_ne!(answer.status, 200, "{}", answer.text);
        format!("{} {}", answer.status, answer.text)
    }

    pub async fn command(&self, arguments: &[&str]) -> Ended {
        let variables = [("LOCKSTEP_SERVER", &self.url), ("LOCKSTEP_API_TOKEN", &self.token)];
        Process::start("command", lockstep(arguments).envs(variables)).end().await
    }
}

/// What each item of a list has at a JSON pointer.
#[track_caller]
pub fn column(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().unwrap_or_else(|| panic!("this is no list: {list}"));
    items.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}
