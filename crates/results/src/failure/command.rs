//! Finds the RUN line at which a test stopped: the last one that lit announced.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern;
use crate::{Code, TestResult};

/// How lit's shell, `env`, bash or dash, and LLVM's `not` say that a program is absent. Each captures the program.
static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:# \| )?(?:'(.+)': command not found",
        r"|(?:\S*/)?env: (?:'|\xE2\x80\x98)?(.+?)(?:'|\xE2\x80\x99)?: No such file or directory",
        r"|\S+: (?:line )?\d+: ([^:]+): (?:No such file or directory|(?:command )?not found)",
        r"|.*unable to find `(.+)' in PATH.*)$",
    ))
});

pub enum Announcement<'a> {
    /// From lit's own shell, which prints the command on the next line and then all of that command's output.
    Internal,
    /// The trace of an external shell, with the command on the next line.
    Traced,
    Inline(&'a str),
}

pub fn announcement(line: &str) -> Option<Announcement<'_>> {
    if line.starts_with("# RUN: at line ") || line.starts_with(r#"$ ":" "RUN: at line "#) {
        Some(Announcement::Internal)
    } else if line.starts_with("+ : 'RUN: at line ") {
        Some(Announcement::Traced)
    } else if let Some(rest) = line.strip_prefix("RUN: at line ") {
        Some(Announcement::Inline(rest.split_once(": ")?.1))
    } else if line.starts_with("# ") {
        None
    } else {
        let command = line.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(" # RUN: at line ")?;
        Some(Announcement::Inline(command))
    }
}

impl TestResult {
    /// The whole RUN line that failed, pipes and all, or the command that runs a gtest case under lit.
    pub fn failing_command(&self) -> Option<&str> {
        if !self.code.is_failure() || self.code == Code::Xpass {
            return None;
        }
        let mut lines = self.output.lines();
        let mut command = None;
        while let Some(line) = lines.next() {
            command = match announcement(line) {
                Some(Announcement::Inline(command)) => Some(command),
                Some(_) => lines.next().map(|line| line.trim_start_matches("$ ").trim_start_matches("+ ")),
                None => command,
            };
        }
        command.or_else(|| self.only_script_line()).map(str::trim)
    }

    fn only_script_line(&self) -> Option<&str> {
        let mut lines = self.output.lines();
        let (heading, _, line, end) = (lines.next()?, lines.next()?, lines.next()?, lines.next()?);
        let command = line.strip_prefix(": 'RUN").and_then(|rest| rest.split_once("';"));
        (heading.starts_with("Script") && end == "--").then_some(command.map_or(line, |(_, command)| command))
    }

    /// The `ONEAPI_DEVICE_SELECTOR` that the failing command sets.
    pub fn failing_device(&self) -> Option<&str> {
        let (before, value) = self.failing_command()?.rsplit_once("ONEAPI_DEVICE_SELECTOR=")?;
        // A list of devices holds semicolons, so it is quoted, with or without the variable's name.
        let is_quoted = before.ends_with(['"', '\'']) || value.starts_with(['"', '\'']);
        let ends: &[char] = if is_quoted { &['"', '\''] } else { &[' ', '\t', ';'] };
        value.strip_prefix(['"', '\'']).unwrap_or(value).split(ends).next().filter(|value| !value.is_empty())
    }

    /// Whether the test failed because a program that its failing command runs does not exist.
    pub fn lacks_binary(&self) -> bool {
        let command = self.failing_command();
        let is_run = |program: &str| match command {
            // A shell uses the same words for an input file that is absent.
            Some(command) => {
                let mut mentions = command.match_indices(program);
                mentions.any(|(start, _)| !command[..start].trim_end().ends_with(['<', '>']))
            }
            None => self.exit_code() == Some("127"),
        };
        let mut programs = self.failing_part().lines().filter_map(|line| {
            let program = NOT_FOUND.captures(line.trim_end().as_bytes())?.iter().skip(1).flatten().next()?;
            line.get(program.range())
        });
        self.code == Code::Fail && programs.any(is_run)
    }

    pub(super) fn exit_code(&self) -> Option<&str> {
        self.output.lines().find_map(|line| line.strip_prefix("Exit Code: ")).map(str::trim)
    }

    /// The output without that of the commands that passed, where the two can be told apart.
    pub(super) fn failing_part(&self) -> &str {
        let (mut start, mut offset) = (0, 0);
        for line in self.output.split_inclusive('\n') {
            if matches!(announcement(line), Some(Announcement::Internal)) {
                start = offset;
            }
            offset += line.len();
        }
        &self.output[start..]
    }
}
