//! Runs a step's script in its shell, and reads the command files that it may have written.

use std::path::PathBuf;

use lockstep_workflow::{parse_command_file, shell_command, unknown};

use super::{Job, StepError, StepResult, fail};
use crate::sandbox::{Exit, Process};

const COMMAND_FILES: [&str; 5] = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 1;
/// As on GitHub.
const MAX_SUMMARY_BYTES: usize = 1 << 20;
/// Of all of a job's steps.
const MAX_SUMMARIES_BYTES: usize = 4 << 20;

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
        let shell = script.shell.as_deref().map(str::trim).filter(|shell| !shell.is_empty());
        // PowerShell runs no file of another name.
        let path = self.step_file(if shell.is_some_and(|it| it.starts_with("pwsh")) { "script.ps1" } else { "script" });
        let (file, directory) =
            (path.display().to_string(), self.space.resolve(script.directory.as_deref().unwrap_or_default()));
        // As on GitHub, the default in a container is sh, which every image has.
        let words = command_line(shell.or(self.image.as_ref().map(|_| "sh")).filter(|it| !unknown::is_in(it)), &file)?;
        if self.is_dry_run() {
            let words = shell.filter(|shell| unknown::is_in(shell)).map_or(words, |shell| vec![shell.to_owned()]);
            self.show(&words, directory);
            script.text.lines().for_each(|line| self.log.say(&format!("  | {line}")));
            self.foresee_exports(&script.text);
            return Ok(());
        }
        self.space.create_file(&path, &script.text).map_err(|error| StepError::of_file("create", &path, error))?;
        self.create_command_files()?;
        let mut exit = self.start(&words, directory.clone()).await?;
        if exit == Exit::ProgramNotFound && shell.is_none() {
            exit = self.start(&command_line(Some("sh"), &file)?, directory).await?;
        }
        let files = self.read_command_files();
        check(exit, &words[0]).and(files)
    }

    pub(super) async fn run_with_files(&mut self, words: &[String], directory: PathBuf) -> StepResult {
        if self.is_dry_run() {
            self.show(words, directory);
            return Ok(());
        }
        self.create_command_files()?;
        let exit = self.start(words, directory).await?;
        let files = self.read_command_files();
        check(exit, &words[0]).and(files)
    }

    /// Runs a program of the worker's choosing, in the workspace.
    pub async fn run_program(&mut self, words: &[String]) -> StepResult {
        check(self.start(words, self.space.workspace.clone()).await?, &words[0])
    }

    /// Whether the program is on the job's PATH.
    pub async fn has_program(&mut self, name: &str) -> StepResult<bool> {
        let words = ["sh", "-c", r#"command -v "$0" > /dev/null"#, name].map(str::to_owned);
        Ok(self.start(&words, self.space.workspace.clone()).await? == Exit::Code(0))
    }

    async fn start(&mut self, words: &[String], directory: PathBuf) -> StepResult<Exit> {
        let variables = self.environment.for_step(&self.step.variables);
        if let Some((name, _)) = variables.iter().find(|(name, value)| name.len() + value.len() >= MAX_VARIABLE_BYTES) {
            return fail(format!("the variable {name} is past Linux's limit of 128 KiB; pass it in a file"));
        }
        let process = Process { program: words[0].clone(), arguments: words[1..].to_vec(), variables, directory };
        Ok(self.sandbox.run(process).await?)
    }

    /// Prints a command that a dry run doesn't start, with the variables that the machine alone would not give it.
    fn show(&self, words: &[String], directory: PathBuf) {
        self.log.say(&format!("$ {}", words.join(" ")));
        if directory != self.space.workspace {
            self.log.say(&format!("  in {}", directory.display()));
        }
        for (name, value) in self.environment.for_step(&self.step.variables) {
            if self.environment.host.get(&name) != Some(&value) && !self.environment.fixed.contains_key(&name) {
                self.log.say(&format!("  {name}={}", value.replace('\n', "\\n")));
            }
        }
    }

    /// A script that names both `GITHUB_ENV` and a variable may well change it.
    fn foresee_exports(&mut self, script: &str) {
        let environment = &mut self.environment;
        environment.add_unknown_exports(script.contains("GITHUB_PATH"));
        for line in script.lines().filter(|_| script.contains("GITHUB_ENV")) {
            let is_set_here = |name: &&str| {
                (line.contains("GITHUB_ENV") || environment.job.contains_key(*name))
                    && *name != "GITHUB_ENV"
                    && ["=", "<<"].iter().any(|sign| line.contains(&format!("{name}{sign}")))
            };
            let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            if let Some(name) = words.filter(|word| !word.is_empty()).find(is_set_here) {
                environment.exported.insert(name.to_owned(), unknown::value(&format!("env.{name}")));
            }
        }
    }

    fn create_command_files(&mut self) -> StepResult {
        for name in COMMAND_FILES {
            let path = self.step_file(name);
            self.space.create_file(&path, "").map_err(|error| StepError::of_file("create", &path, error))?;
            self.step.variables.insert(name.to_owned(), path.display().to_string());
        }
        Ok(())
    }

    fn read_command_files(&mut self) -> StepResult {
        let [variables, outputs, paths, state, summary] =
            COMMAND_FILES.map(|name| match self.space.read_text(&self.step_file(name)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
                text => text.or_else(|error| fail(format!("cannot read ${name}: {error}"))),
            });
        let parse = |name: &str, text: &str| {
            parse_command_file(text).or_else(|error| fail(format!("${name} is malformed: {error}")))
        };
        self.step.outputs.extend(parse("GITHUB_OUTPUT", &outputs?)?);
        self.step.state.extend(parse("GITHUB_STATE", &state?)?);
        let variables = parse("GITHUB_ENV", &variables?)?;
        if variables.keys().any(|name| name.eq_ignore_ascii_case("NODE_OPTIONS")) {
            return fail("NODE_OPTIONS can't be set through $GITHUB_ENV; use `env:`".to_owned());
        }
        self.environment.exported.extend(variables);
        self.environment.added_paths.extend(paths?.trim_start_matches('\u{feff}').lines().map(str::to_owned));
        let (summary, earlier) = (summary?, self.report.steps.iter().map(|step| step.summary.len()).sum::<usize>());
        if summary.len() > MAX_SUMMARY_BYTES || earlier + summary.len() > MAX_SUMMARIES_BYTES {
            self.log.say("Warning: the step's summary is left out. The limit is 1 MiB, and 4 MiB for a whole job.");
        } else if !summary.trim().is_empty() {
            self.log.say(&format!("Step summary:\n{}", summary.trim_end()));
            summary.trim_start_matches('\u{feff}').clone_into(&mut self.step.summary);
        }
        Ok(())
    }
}

/// Never empty.
fn command_line(shell: Option<&str>, file: &str) -> StepResult<Vec<String>> {
    Ok(shell_command(shell).or_else(fail)?.iter().map(|word| word.replace("{0}", file)).collect())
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
