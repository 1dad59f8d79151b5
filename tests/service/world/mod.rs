//! An installation for one story: GitHub's stand-in, a server process, and the worker processes that it asks for.

mod api;
mod balancer;
mod barrier;
mod browser;
mod by_hand;
pub mod chromium;
mod people;
mod process;
pub mod runner;
pub mod samples;
mod settings;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use lockstep_fake_github::{FakeGithub, Limits, Membership, Options, Rate, Repository, Visibility};
use lockstep_protocol::{Client, JobDetail, RunDetail, Secret};
use tempfile::TempDir;

pub use api::column;
pub use balancer::Balancer;
pub use barrier::Barrier;
pub use browser::{Browser, Visit};
pub use process::{Ended, Process, lockstep, on_small_disk, shell};
pub use settings::{create_database, s3_store};
use settings::{merge, start_server, usual_settings};

pub const GATE: &str = "lockstep / gate";
pub const BRANCH: &str = "lockstep / branch";

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

/// Fails the test if an event that it waits for never comes.
#[track_caller]
pub fn soon<T>(event: impl Future<Output = T>) -> impl Future<Output = T> {
    let place = std::panic::Location::caller();
    async move {
        tokio::time::timeout(Duration::from_secs(90), event).await.unwrap_or_else(|_| panic!("timed out at {place}"))
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn from_scripts(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run the tests with scripts/test"))
}

pub fn pool_token(pool: &str) -> Secret {
    format!("the-token-of-the-pool-{pool}").into()
}

/// A directory that a root worker's jobs can reach too.
pub fn open_directory() -> TempDir {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap()
}

pub struct World {
    pub github: FakeGithub,
    pub repository: Repository,
    pub client: Client,
    pub server: Process,
    pub url: String,
    /// Jobs can read and write it, at the same path.
    pub shared: PathBuf,
    settings: toml::Table,
    workers: Vec<Process>,
    workers_started: usize,
    directory: TempDir,
}

impl World {
    pub async fn start(database: Database) -> Self {
        Self::with(database, "").await
    }

    /// `settings` is TOML that goes over the server's usual settings.
    pub async fn with(database: Database, settings: &str) -> Self {
        // A story does in a second what takes people a day.
        let points = Rate { amount: u32::MAX, ..Limits::default().points };
        Self::limited(database, settings, Limits { content_creation: Vec::new(), points, ..Limits::default() }).await
    }

    pub async fn limited(database: Database, settings: &str, limits: Limits) -> Self {
        let directory = open_directory();
        let shared = directory.path().join("shared");
        std::fs::create_dir(&shared).unwrap();
        std::fs::set_permissions(&shared, Permissions::from_mode(0o777)).unwrap();

        let options = Options { validate: true, limits, ..Options::new(directory.path().join("github")) };
        let github = FakeGithub::start(options).await.unwrap();
        let repository = github.create_repository("example/runtime", Visibility::Public).await.unwrap();
        github.set_team_member("example", "gatekeepers", "gatekeeper", Membership::Active);
        github.add_user("author");
        repository.grant_write_access("author");
        github.add_user("outsider");

        let mut all = usual_settings(&github, directory.path());
        if database == Database::Postgres {
            all.insert("database".into(), create_database().await.into());
        }
        merge(&mut all, settings.parse().unwrap());
        let (server, url) = start_server(directory.path(), "server", &all, lockstep(&[])).await;
        all.insert("listen".into(), url.trim_start_matches("http://").into());
        github.set_webhook_url(&format!("{url}/webhooks/github"));
        server.says("caught up with GitHub").await;
        github.add_callback_url(&format!("{url}/login/callback"));
        let (client, workers) = (Client::new(&url).unwrap(), Vec::new());
        Self { github, repository, client, server, url, shared, settings: all, workers, workers_started: 0, directory }
    }

    /// After it was killed: on the same port, with the same data.
    pub async fn restart_server(&mut self) {
        self.server = start_server(self.directory.path(), "server", &self.settings, lockstep(&[])).await.0;
    }

    /// The server's settings, with a port and a data directory of that name's own, and `settings` over them.
    pub fn settings_for(&self, name: &str, settings: &str) -> toml::Table {
        let mut all = self.settings.clone();
        merge(&mut all, format!("listen = '127.0.0.1:0'\ndata = {:?}", self.path(name)).parse().unwrap());
        merge(&mut all, settings.parse().unwrap());
        all
    }

    /// Another server, and its address.
    pub async fn other_server(&self, name: &str, settings: &str) -> (Process, String) {
        self.server_through(lockstep(&[]), name, settings).await
    }

    pub async fn server_through(
        &self,
        command: tokio::process::Command,
        name: &str,
        settings: &str,
    ) -> (Process, String) {
        start_server(self.directory.path(), name, &self.settings_for(name, settings), command).await
    }

    /// Runs a command to its end, with those settings for its `--config`.
    pub async fn with_config(&self, arguments: &[&str], settings: &toml::Table) -> Ended {
        std::fs::write(self.path("command.toml"), settings.to_string()).unwrap();
        Process::start(arguments[0], lockstep(arguments).arg("--config").arg(self.path("command.toml"))).end().await
    }

    /// For the server's next start.
    pub fn change_settings(&mut self, settings: &str) {
        merge(&mut self.settings, settings.parse().unwrap());
    }

    /// On PostgreSQL, for what would take too long to bring about.
    pub async fn sql(&self, statements: &str) {
        let mut database = <sqlx::PgConnection as sqlx::Connection>::connect(self.database_url()).await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut database).await.unwrap();
    }

    /// A browser in which that person has logged in.
    pub async fn log_in(&self, login: &str) -> Browser {
        self.github.add_user(login);
        let mut browser = Browser::new(&self.url);
        let back = browser.authorize(login, "/").await;
        assert_eq!(browser.get(&back).await.status, 303);
        browser
    }

    pub fn database_url(&self) -> &str {
        self.settings["database"].as_str().unwrap()
    }

    /// A number from the database, whichever it is.
    pub async fn count(&self, select: &'static str) -> i64 {
        sqlx::any::install_default_drivers();
        let own = self.settings.get("database").and_then(|url| url.as_str()).map(str::to_owned);
        let url = own.unwrap_or_else(|| format!("sqlite://{}", self.path("server/lockstep.db").display()));
        let mut database = <sqlx::AnyConnection as sqlx::Connection>::connect(&url).await.unwrap();
        sqlx::query_scalar(select).fetch_one(&mut database).await.unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The files of the server's store.
    pub fn stored_files(&self) -> Vec<(PathBuf, u64)> {
        let entries = walkdir::WalkDir::new(self.path("server/store")).into_iter().flatten();
        let files = entries
            .filter(|entry| entry.file_type().is_file() && !entry.path().parent().unwrap().ends_with("installation"));
        files.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?.len()))).collect()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.stored_files().iter().map(|(_, bytes)| bytes).sum()
    }

    pub fn barrier(&self, name: &str) -> Barrier {
        Barrier::new(&self.shared.join(name))
    }

    /// A worker that lives as long as the story.
    pub async fn add_worker(&mut self, pool: &str, settings: &str) {
        let worker = self.worker(pool, settings).await;
        self.workers.push(worker);
    }

    /// A worker whose life is the story's business. It is named `<pool>-<number>`.
    pub async fn worker(&mut self, pool: &str, settings: &str) -> Process {
        self.worker_through(lockstep(&[]), pool, settings).await
    }

    /// `command` is `lockstep`, or something that starts it with the arguments that follow.
    pub async fn worker_through(
        &mut self,
        mut command: tokio::process::Command,
        pool: &str,
        settings: &str,
    ) -> Process {
        self.workers_started += 1;
        let (name, lit) = (format!("{pool}-{}", self.workers_started), from_scripts("TEST_LIT_HOME"));
        let (url, token, data, shared) = (&self.url, pool_token(pool), self.path(&name), &self.shared);
        let usual = format!(
            "server = {url:?}\ntoken = {:?}\ndata = {data:?}\nname = {name:?}\nstop_grace = '2s'\nlog_interval = '10ms'
             mounts = [{{ path = {shared:?}, writable = true }}, {{ path = {lit:?} }}]
             env = {{ PATH = '{lit}/bin:/usr/bin:/bin' }}",
            token.expose()
        );
        let mut all = usual.parse().unwrap();
        merge(&mut all, settings.parse().unwrap());
        // Inside what jobs see, as /etc is on a real machine.
        let file = self.shared.join(format!("{name}.toml"));
        std::fs::write(&file, all.to_string()).unwrap();
        let worker =
            Process::start(&name, command.args(["worker", "--config"]).arg(file).env("A_WORKER_SECRET", "kept"));
        worker.says("waiting for jobs").await;
        worker
    }

    /// Ends the story. Everything has to stop cleanly, and all traffic has to fit GitHub's schemas.
    pub async fn finish(self) {
        for process in self.workers.into_iter().chain([self.server]) {
            let ended = process.stop().await;
            assert_eq!(ended.code, Some(0));
            assert!(!ended.stderr.contains(" ERROR ") && !ended.stderr.contains("panicked"), "{}", ended.stderr);
        }
        assert_eq!(self.github.violations(), Vec::<String>::new());
    }
}

#[track_caller]
pub fn job<'a>(run: &'a RunDetail, name: &str) -> &'a JobDetail {
    run.jobs.iter().find(|job| job.name == name).unwrap_or_else(|| panic!("there is no job {name:?} in {run:#?}"))
}

/// Each as "name: conclusion".
pub fn jobs(run: &RunDetail) -> Vec<String> {
    let state = |job: &JobDetail| job.conclusion.map_or(job.state.to_string(), |conclusion| conclusion.to_string());
    run.jobs.iter().map(|job| format!("{}: {}", job.name, state(job))).collect()
}

/// Each as "kind subject", sorted.
pub fn blocking(run: &RunDetail) -> Vec<String> {
    let standing = run.findings.iter().filter(|detail| detail.finding.blocking && detail.excused_by.is_none());
    let mut findings: Vec<_> =
        standing.map(|detail| format!("{} {}", detail.finding.kind, detail.finding.subject)).collect();
    findings.sort();
    findings
}

/// Each failing test as "class name", sorted.
pub fn classes(run: &RunDetail) -> Vec<String> {
    let findings = run.findings.iter().map(|detail| &detail.finding);
    let mut classes: Vec<_> = findings
        .filter_map(|finding| Some(format!("{} {}", finding.triage.as_ref()?.class, finding.subject)))
        .collect();
    classes.sort();
    classes
}

/// For what the API's client doesn't do: pages, and webhooks made by hand.
pub fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}
