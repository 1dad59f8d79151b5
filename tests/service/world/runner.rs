//! One of GitHub's runners, as far as the stories need one: it runs real steps, and tells the stand-in how they went.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use lockstep_fake_github::{WorkflowJob, WorkflowRun};
use tempfile::TempDir;
use tokio::process::Command;

use super::{Process, World};

/// What GitHub would mask.
pub const SECRET: &str = "a-secret-that-only-github-knows";

pub struct Runner {
    job: WorkflowJob,
    directory: TempDir,
    pub variables: BTreeMap<String, String>,
    /// As the shipped actions do, it uploads what a step has left for an artifact.
    pub uploads: bool,
    steps: Vec<(String, &'static str)>,
    pub log: String,
}

pub fn zip<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

impl World {
    /// A job that has checked its commit out.
    pub async fn runner(&self, run: &WorkflowRun, name: &str) -> Runner {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name).display().to_string();
        ["work", "temp"].iter().for_each(|name| std::fs::create_dir(path(name)).unwrap());
        let own = Path::new(env!("CARGO_BIN_EXE_lockstep")).parent().unwrap().display();
        let mut variables = BTreeMap::from_iter(run.identity_variables());
        let usual = [
            ("PATH", format!("{own}:{}", std::env::var("PATH").unwrap())),
            ("RUNNER_TEMP", path("temp")),
            ("LOCKSTEP_SERVER", self.url.clone()),
            ("GITHUB_STEP_SUMMARY", path("summary")),
        ];
        let files = ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT"].map(|name| (name, path(name)));
        variables.extend(usual.into_iter().chain(files).map(|(name, value)| (name.to_owned(), value)));
        let job = run.start_job(name, &["ubuntu-latest"]).await;
        let mut runner = Runner { job, directory, variables, uploads: true, steps: Vec::new(), log: String::new() };
        let (url, commit) = (self.repository.clone_url(), run.commit());
        assert!(runner.step(&format!("git init -q && git fetch -q {url} {commit} && git checkout -q {commit}")).await);
        runner
    }
}

impl Runner {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn summary(&self) -> String {
        std::fs::read_to_string(self.path("summary")).unwrap()
    }

    /// Says whether it has passed. After one that has not, it is skipped.
    pub async fn step(&mut self, script: &str) -> bool {
        if self.has_failed() {
            self.steps.push((script.to_owned(), "skipped"));
            return false;
        }
        let mut bash = Command::new("bash");
        bash.args(["-ec", &format!("exec 2>&1\n{script}")])
            .env_clear()
            .envs(&self.variables)
            .current_dir(self.path("work"));
        let ended = Process::start("step", &mut bash).end().await;
        eprintln!("{}", ended.stdout);
        self.log += &format!("##[group]Run a step\n##[endgroup]\n{}", ended.stdout.replace(SECRET, "***"));
        self.log = self.log.replace("::group::", "##[group]").replace("::endgroup::", "##[endgroup]");
        let has_passed = ended.code == Some(0);
        if !has_passed {
            self.log += &format!("##[error]Process completed with exit code {}.\n", ended.code.unwrap());
        }
        self.steps.push((script.replace(SECRET, "***"), if has_passed { "success" } else { "failure" }));
        for directory in self.take("GITHUB_PATH").lines() {
            self.variables.insert("PATH".to_owned(), format!("{directory}:{}", self.variables["PATH"]));
        }
        self.variables.extend(self.take_values("GITHUB_ENV"));
        let outputs = self.take_values("GITHUB_OUTPUT");
        if let Some(record) = outputs.get("record").filter(|_| self.uploads) {
            self.upload(&outputs["artifact"], Path::new(record));
        }
        if let Some(archive) = outputs.get("archive").filter(|_| self.uploads) {
            self.upload("lockstep-toolchain-default", Path::new(archive));
        }
        has_passed
    }

    fn take(&self, name: &str) -> String {
        let text = std::fs::read_to_string(self.path(name)).unwrap_or_default();
        std::fs::write(self.path(name), "").unwrap();
        text
    }

    fn take_values(&self, name: &str) -> BTreeMap<String, String> {
        let (text, mut values) = (self.take(name), BTreeMap::new());
        let mut lines = text.lines();
        while let Some((name, end)) = lines.next().map(|line| line.split_once("<<").unwrap()) {
            values.insert(name.to_owned(), Vec::from_iter(lines.by_ref().take_while(|line| *line != end)).join("\n"));
        }
        values
    }

    /// A file, or the files of a directory.
    pub fn upload(&mut self, name: &str, path: &Path) {
        let files = walkdir::WalkDir::new(path).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
        let files = Vec::from_iter(
            files.map(|it| (it.file_name().to_str().unwrap().to_owned(), std::fs::read(it.path()).unwrap())),
        );
        let id = self.job.run.upload(name, zip(files.iter().map(|(name, bytes)| (&**name, &**bytes))));
        self.log +=
            &format!("Artifact {name} has been successfully uploaded! Final size is 1 bytes. Artifact ID is {id}\n");
    }

    /// All artifacts whose names start so, into one directory.
    pub fn download(&self, start: &str, into: &str) {
        for (_, bytes) in self.job.run.artifacts().into_iter().filter(|(name, _)| name.starts_with(start)) {
            zip::ZipArchive::new(Cursor::new(bytes)).unwrap().extract(self.path(into)).unwrap();
        }
    }

    fn has_failed(&self) -> bool {
        self.steps.iter().any(|(_, conclusion)| *conclusion == "failure")
    }

    /// Returns its log.
    pub async fn end(self) -> String {
        let steps = Vec::from_iter(self.steps.iter().map(|(name, conclusion)| (name.as_str(), *conclusion)));
        let conclusion = if self.has_failed() { "failure" } else { "success" };
        self.job.end(conclusion, &steps, &self.log).await;
        self.log
    }
}

/// A job of one step, of which only the end matters.
pub async fn ends(run: &WorkflowRun, name: &str, conclusion: &str, log: &str) {
    let steps = [("Run", conclusion)];
    run.start_job(name, &["windows-latest"])
        .await
        .end(conclusion, &steps[..usize::from(conclusion != "skipped")], log)
        .await;
}
