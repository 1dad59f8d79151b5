//! Runs a step's script in its shell, and reads the command files that it may have written.

use std::path::PathBuf;

use lockstep_workflow::parse_command_file;

use super::{Job, StepError, StepResult};
use crate::sandbox::{Exit, Process};

const COMMAND_FILES: [&str; 4] = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"];

pub struct Script {
    pub text: String,
    pub shell: Option<String>,
    pub directory: Option<String>,
}

impl Job<'_> {
    /// A path that only the current step uses.
    pub fn step_file(&self, name: &str) -> PathBuf {
        self.space.control.join(format!("{}.{}-{name}", self.report.steps.len() + 1, self.step.round))
    }

    pub async fn run_script(&mut self, script: &Script) -> StepResult {
        for (name, text) in COMMAND_FILES.map(|name| (name, "")).into_iter().chain([("script", &*script.text)]) {
            let path = self.step_file(name);
            self.space.create_file(&path, text).map_err(|error| StepError::of_file("create", &path, error))?;
        }
        for name in COMMAND_FILES {
            self.step.variables.insert(name.to_owned(), self.step_file(name).display().to_string());
        }
        let directory = self.space.resolve(script.directory.as_deref().unwrap_or_default());
        let file = self.step_file("script").display().to_string();

        let mut words = command_line(script.shell.as_deref(), &file)?;
        let mut exit = self.start(&words, directory.clone()).await?;
        if exit == Exit::ProgramNotFound && script.shell.is_none() {
            words = command_line(Some("sh"), &file)?;
            exit = self.start(&words, directory).await?;
        }
        let files = self.read_command_files();
        check(exit, &words[0]).and(files)
    }

    /// Runs a program of the worker's choosing, in the workspace.
    pub async fn run_program(&mut self, words: &[String]) -> StepResult {
        check(self.start(words, self.space.workspace.clone()).await?, &words[0])
    }

    async fn start(&mut self, words: &[String], directory: PathBuf) -> StepResult<Exit> {
        let variables = self.environment.for_step(&self.step.variables);
        let process = Process { program: words[0].clone(), arguments: words[1..].to_vec(), variables, directory };
        Ok(self.sandbox.run(process).await?)
    }

    fn read_command_files(&mut self) -> StepResult {
        let [variables, outputs, paths, summary] =
            COMMAND_FILES.map(|name| match self.space.read_text(&self.step_file(name)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
                text => text.map_err(|error| StepError::Failed(format!("cannot read ${name}: {error}"))),
            });
        let parse = |name: &str, text: &str| {
            parse_command_file(text).map_err(|error| StepError::Failed(format!("${name} is malformed: {error}")))
        };
        self.step.outputs = parse("GITHUB_OUTPUT", &outputs?)?;
        let variables = parse("GITHUB_ENV", &variables?)?;
        if variables.keys().any(|name| name.eq_ignore_ascii_case("NODE_OPTIONS")) {
            return Err(StepError::Failed("NODE_OPTIONS can't be set through $GITHUB_ENV; use `env:`".to_owned()));
        }
        self.environment.exported.extend(variables);
        self.environment.added_paths.extend(paths?.trim_start_matches('\u{feff}').lines().map(str::to_owned));
        let summary = summary?;
        if !summary.is_empty() {
            self.log.say(&format!("Step summary:\n{}", summary.trim_end()));
        }
        Ok(())
    }
}

impl StepError {
    /// A full or broken disk is the worker's fault. Any other trouble with a job's own files is of the job's making.
    pub fn of_file(action: &str, path: &std::path::Path, error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let message = format!("cannot {action} {}: {error}", path.display());
        match error.kind() {
            StorageFull | QuotaExceeded | ReadOnlyFilesystem => Self::Fault(anyhow::Error::msg(message)),
            _ => Self::Failed(message),
        }
    }
}

/// Never empty.
fn command_line(shell: Option<&str>, file: &str) -> StepResult<Vec<String>> {
    let template = match shell.map(|shell| shell.trim().to_lowercase()).as_deref() {
        None | Some("") => "bash -e {0}",
        Some("bash") => "bash --noprofile --norc -e -o pipefail {0}",
        Some("sh") => "sh -e {0}",
        Some("python") => "python {0}",
        Some(_) => shell.unwrap_or_default(),
    };
    let words =
        shlex::split(template).filter(|words| words.iter().any(|word| word.contains("{0}"))).ok_or_else(|| {
            StepError::Failed(format!(
                "the shell {template:?} is unknown; use bash, sh, python, or a command with {{0}} in it"
            ))
        })?;
    Ok(words.iter().map(|word| word.replace("{0}", file)).collect())
}

fn check(exit: Exit, program: &str) -> StepResult {
    Err(StepError::Failed(match exit {
        Exit::Code(0) => return Ok(()),
        Exit::Code(code) => format!("exit status {code}"),
        Exit::Signal(signal) => format!("it was killed by signal {signal}"),
        Exit::ProgramNotFound => format!("{program} is not on the job's PATH"),
        Exit::NotStarted(cause) => cause,
    }))
}
