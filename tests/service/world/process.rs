//! A running `lockstep`, and what it has written to standard error.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::soon;

pub fn lockstep(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
    command.args(arguments);
    command
}

pub struct Process {
    child: Child,
    lines: watch::Receiver<Vec<String>>,
}

pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Its lines are echoed under `name`, so that a failed test shows them.
    pub fn start(name: &str, command: &mut Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap()).split(b'\n');
        let (sender, lines) = watch::channel(Vec::new());
        let name = name.to_owned();
        tokio::spawn(async move {
            while let Ok(Some(line)) = stderr.next_segment().await {
                let line = String::from_utf8_lossy(&line).into_owned();
                eprintln!("{name}: {line}");
                sender.send_modify(|lines| lines.push(line));
            }
        });
        Self { child, lines }
    }

    /// The first line that holds `text`.
    pub async fn says(&self, text: &str) -> String {
        let find = |lines: &Vec<String>| lines.iter().find(|line| line.contains(text)).cloned();
        let mut lines = self.lines.clone();
        let lines = soon(lines.wait_for(|lines| find(lines).is_some())).await;
        find(&lines.unwrap_or_else(|_| panic!("it ended without saying {text:?}"))).unwrap()
    }

    /// Returns once `is_so` holds, looking again each time that the process says something.
    pub async fn says_until(&self, is_so: impl Fn() -> bool) {
        soon(self.lines.clone().wait_for(|_| is_so())).await.unwrap();
    }

    pub async fn says_more(&self) {
        let mut lines = self.lines.clone();
        lines.mark_unchanged();
        soon(lines.changed()).await.unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap()
    }

    #[allow(dead_code, reason = "the benchmarks use it")]
    pub fn peak_memory(&self) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid().as_raw_nonzero())).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap();
        format!("{:.0} MB", kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6)
    }

    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn stop(self) -> Ended {
        self.signal(Signal::TERM);
        self.end().await
    }

    pub async fn end(self) -> Ended {
        soon(self.end_at_leisure()).await
    }

    pub async fn end_at_leisure(mut self) -> Ended {
        let mut stdout = String::new();
        self.child.stdout.take().unwrap().read_to_string(&mut stdout).await.unwrap();
        let code = self.child.wait().await.unwrap().code();
        while self.lines.changed().await.is_ok() {}
        Ended { code, stdout, stderr: self.lines.borrow().join("\n") }
    }
}

/// `lockstep`, for which `directory` is a disk of its own. A worker there needs `isolation = 'none'`.
pub fn on_small_disk(directory: &std::path::Path, bytes: u64) -> Command {
    std::fs::create_dir_all(directory).unwrap();
    let mut command = Command::new("bwrap");
    command
        .args(format!("--unshare-user --uid 1000 --die-with-parent --dev-bind / / --size {bytes} --tmpfs").split(' '));
    command.arg(directory).arg(env!("CARGO_BIN_EXE_lockstep"));
    command
}

/// Runs a script that has to succeed, with `scripts/tools.sh` at hand, and returns what it has printed.
pub async fn shell(script: &str, arguments: &[&str]) -> String {
    let mut command = Command::new("bash");
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["-ec", &format!(". scripts/tools.sh\n{script}"), "bash"]);
    let ended = Process::start("shell", command.args(arguments)).end_at_leisure().await;
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    ended.stdout
}
