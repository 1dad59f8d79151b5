//! `lockstep run`, `demo`, `check` and `eval`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use lockstep_fake_github::Change;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::samples::{BUILD_LOADER, WORKFLOW, demo, loader, workflow};
use crate::world::{Barrier, Ended, Process, assert_has, lockstep, open_directory};

/// A developer's own checkout.
pub struct Project(TempDir);

impl Project {
    pub fn new(files: &[Change]) -> Self {
        let project = Self(open_directory());
        std::fs::create_dir(project.path("project")).unwrap();
        project.git("init --quiet --initial-branch=main");
        project.commit(files);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn git(&self, arguments: &str) {
        let mut git = std::process::Command::new("git");
        git.args(["-c", "user.name=Author", "-c", "user.email=author@example.org", "-c", "commit.gpgsign=false"]);
        assert!(git.args(arguments.split(' ')).current_dir(self.path("project")).status().unwrap().success());
    }

    pub fn commit(&self, files: &[Change]) {
        for change in files {
            let Change::Write { path, contents, .. } = change else { unreachable!("these stories remove no file") };
            let path = self.path("project").join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, contents).unwrap();
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        self.git("add --all");
        self.git("commit --quiet --message=Change");
    }

    fn command(&self, arguments: &str) -> tokio::process::Command {
        let mut command = lockstep(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(self.path("project"));
        command
    }

    pub async fn lockstep(&self, arguments: &str) -> Ended {
        Process::start("lockstep", &mut self.command(arguments)).end().await
    }
}

#[tokio::test]
async fn the_demo_takes_three_pull_requests_from_webhook_to_gate() {
    let elsewhere = open_directory();

    let ended = Process::start("demo", lockstep(&["demo", "--once"]).current_dir(elsewhere.path())).end().await;

    assert_eq!(ended.code, Some(0));
    let conclusions: Vec<_> = ended.stdout.lines().map(|line| line.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(conclusions, ["success", "success", "action_required"]);
}

#[tokio::test]
async fn run_prints_jobs_features_and_findings_as_json() {
    let project = Project::new(&demo("repository"));
    project.git("switch --quiet --create topic");
    project.commit(&demo("pulls/rename-experimental-function"));

    let ended = project.lockstep("run --base main --json").await;

    assert_eq!(ended.code, Some(1));
    let run: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(run["conclusion"], "action_required");
    let job = &run["jobs"][1];
    assert_eq!(
        json!([job["id"], job["name"], job["conclusion"], job["outputs"]]),
        json!(["e2e", "e2e (cuda)", "success", {}])
    );
    assert_eq!(job["features"]["devices"], json!({ "cuda:gpu": ["aspect-fp64", "cuda", "sg-32"] }));
    let findings = run["findings"].as_array().unwrap().iter();
    let findings: Vec<_> =
        findings.map(|finding| json!([finding["kind"], finding["subject"], finding["blocking"]])).collect();
    assert_eq!(findings, [json!(["abi-break", "urCommandBufferEnqueueExp", true])]);
}

#[tokio::test]
async fn run_keeps_its_baselines_in_a_data_directory_and_takes_another_policy() {
    let project = Project::new(&[workflow(BUILD_LOADER), loader(&["urInit", "urFinish"])]);
    let pushed = project.lockstep("run --data ../history").await;
    assert_eq!((pushed.code, &*pushed.stdout), (Some(0), "success    build\nPassed: 1 job\n"));
    project.commit(&[loader(&["urInit"])]);
    std::fs::write(project.path("policy.toml"), "surfaces = [{ name = 'SYCL', libraries = ['libsycl.so*'] }]").unwrap();

    let strict = project.lockstep("run ci --data ../history --base HEAD~").await;
    let lenient = project.lockstep("run --data ../history --base HEAD~ --policy ../policy.toml").await;

    assert_eq!((strict.code, lenient.code), (Some(1), Some(0)));
    assert_has(&strict.stdout, &["abi-break urFinish"]);
    assert!(!strict.stderr.contains("Running the base"));
}

#[tokio::test]
async fn a_library_that_was_not_watched_when_the_base_ran_has_no_baseline() {
    let project = Project::new(&[workflow(BUILD_LOADER), loader(&["urInit", "urFinish"])]);
    std::fs::write(project.path("narrow.toml"), "surfaces = []").unwrap();
    std::fs::write(project.path("by-stem.toml"), "surfaces = [{ name = 'UR', libraries = ['libur_loader.so'] }]")
        .unwrap();
    project.lockstep("run --data ../history --policy ../narrow.toml").await;
    project.commit(&[loader(&["urInit"])]);

    let ended = project.lockstep("run --data ../history --base HEAD~ --policy ../by-stem.toml").await;

    assert_has(&ended.stdout, &["blocking   no-baseline default"]);
}

#[tokio::test]
async fn run_streams_the_log_shows_the_host_read_only_and_stops_at_ctrl_c() {
    let project = Project::new(&[Change::file("README", "")]);
    let barrier = Barrier::new(&project.path("barrier"));
    let script = format!("touch {:?} || echo read-only, $MINE in $PWD; {barrier}", project.path("project/README"));
    project.commit(&[workflow(&format!(
        " {{ a: {{ runs-on: [any, label], steps: [{{ name: a, run: '{script}' }}] }} }}"
    ))]);

    let run = Process::start("run", project.command("run").env("MINE", "my variable"));

    let waiting = barrier.reached().await;
    run.says("[a] read-only, my variable in /__w/project/project").await;
    run.signal(Signal::INT);
    waiting.dies().await;
    let ended = run.end().await;
    assert_eq!(ended.code, Some(1));
    assert_has(&ended.stdout, &["cancelled  a: It was interrupted.\nCancelled\n"]);
}

#[tokio::test]
async fn run_goes_on_without_a_sandbox_where_there_can_be_none() {
    let project = Project::new(&demo("repository"));
    let refusing = project.path("bwrap");
    std::os::unix::fs::symlink("/bin/false", refusing).unwrap();
    let path = format!("{}:{}", project.0.path().display(), std::env::var("PATH").unwrap());

    let ended = Process::start("run", project.command("run").env("PATH", path)).end().await;

    assert_eq!(ended.code, Some(0));
    assert_has(&ended.stderr, &["cannot start a sandbox", "Going on without one"]);
}

#[tokio::test]
async fn run_tells_a_red_answer_from_having_none() {
    let project = Project::new(&[Change::file("README", "")]);
    for (arguments, cause) in [
        ("run", "HEAD has no workflow at .lockstep/workflows"),
        ("run nightly.yml", "HEAD has no workflow nightly.yml"),
        ("run --base absent", "--base absent names no commit"),
        ("run --policy absent.toml", "cannot read absent.toml"),
    ] {
        let ended = project.lockstep(arguments).await;
        assert_eq!(ended.code, Some(2));
        assert_has(&ended.stderr, &[cause]);
    }

    project.commit(&[Change::file(".github/workflows/own.yml", "on: push\njobs: 7\n")]);
    let invalid = project.lockstep("run .github/workflows/own.yml").await;
    assert_eq!(invalid.code, Some(1));
    assert_has(&invalid.stdout, &[".github/workflows/own.yml:2:7"]);
}

#[tokio::test]
async fn check_and_eval_answer_with_their_exit_status() {
    let files = [
        workflow(" { a: { runs-on: build, steps: [uses: someone/else@v1] } }"),
        Change::file("bad.yml", "on: push\njobs:\n  a:\n    needs: b\n    runs-on: x\n    steps: [run: x]\n"),
        Change::file(
            "stage.yml",
            "on: push\njobs: { a: { runs-on: x, steps: [{ uses: lockstep/test@v1, with: { suite: s, run: x, stage: build_only } }] } }",
        ),
        Change::file("calls.yml", "on: push\njobs: { a: { uses: ./bad.yml } }"),
        Change::file("contexts.json", "\u{feff}{\"matrix\": {\"pool\": \"cuda\"}}\r\n"),
    ];
    let project = Project::new(&files);

    for (arguments, code, output) in [
        (format!("check {WORKFLOW}"), 0, "note: no step uses a `lockstep/*` action"),
        ("check calls.yml".to_owned(), 1, "bad.yml:4:12: error"),
        (format!("check {WORKFLOW} bad.yml"), 1, "bad.yml:4:12: error"),
        ("check stage.yml".to_owned(), 1, "build-only"),
        ("check absent.yml".to_owned(), 2, ""),
        ("eval --contexts contexts.json format('{0}:gpu',matrix.pool)".to_owned(), 0, "\"cuda:gpu\"\n"),
        ("eval 1==".to_owned(), 1, ""),
    ] {
        let ended = project.lockstep(&arguments).await;
        assert_eq!(ended.code, Some(code), "{arguments}");
        assert_has(&ended.stdout, &[output]);
    }
}
