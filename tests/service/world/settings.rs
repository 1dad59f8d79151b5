//! The settings that the stories' server starts from.

use std::path::Path;

use lockstep_fake_github::FakeGithub;
use lockstep_protocol::Secret;
use sqlx::Connection;
use tokio::process::Command;

use super::{Process, from_scripts, pool_token};

pub fn usual_settings(github: &FakeGithub, directory: &Path) -> toml::Table {
    let (app, key, data) = (github.app(), directory.join("app.pem"), directory.join("server"));
    std::fs::write(&key, &app.private_key_pem).unwrap();
    let pool = |name: &str| {
        let (token, is_open) = (pool_token(name), name != "pvc");
        format!("{name} = {{ labels = ['Linux', '{name}'], token = {:?}, outsiders = {is_open} }}", token.expose())
    };
    let login = format!("client_id = {:?}, client_secret = {:?}", app.client_id, app.client_secret);
    let (id, secret, api, pools) =
        (app.id, app.webhook_secret, github.api_url(), ["build", "cuda", "pvc"].map(pool).join(", "));
    let text = format!(
        "listen = '127.0.0.1:0'\ndata = {data:?}\npools = {{ {pools} }}
         github = {{ api_url = {api:?}, app_id = {id}, private_key_file = {key:?}, webhook_secret = {secret:?}, {login} }}
         policy = [{{ repository = 'example/*', gatekeepers = 'example/gatekeepers' }}]
         timing = {{ write_interval = '0s', landing = '10ms', gather = '0s', first_retry = '10ms', last_retry = '100ms' }}"
    );
    text.parse().unwrap()
}

pub fn merge(into: &mut toml::Table, over: toml::Table) {
    for (key, value) in over {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(value)) => merge(inner, value),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

pub async fn start_server(
    directory: &Path,
    name: &str,
    settings: &toml::Table,
    mut command: Command,
) -> (Process, String) {
    let file = directory.join(format!("{name}.toml"));
    std::fs::write(&file, settings.to_string()).unwrap();
    let server = Process::start(name, command.args(["server", "--config"]).arg(file));
    let url =
        server.says("listening on ").await.split("listening on ").nth(1).unwrap().split('"').next().unwrap().to_owned();
    (server, url)
}

pub async fn create_database() -> String {
    let url =
        |name: &str| format!("postgres://lockstep@localhost/{name}?host={}", from_scripts("TEST_POSTGRES_SOCKET"));
    let name = format!("story_{}", &Secret::random().expose()[..16]);
    let mut connection = sqlx::PgConnection::connect(&url("postgres")).await.unwrap();
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut connection).await.unwrap();
    url(&name)
}

/// The settings of a store of its own on the S3 server of `scripts/test --real`.
pub fn s3_store() -> String {
    let (endpoint, prefix) = (from_scripts("TEST_S3"), &Secret::random().expose()[..16].to_owned());
    format!(
        "store = {{ bucket = 'lockstep/{prefix}', endpoint = {endpoint:?}, access_key_id = 'test', secret_access_key = 'test-key' }}"
    )
}
