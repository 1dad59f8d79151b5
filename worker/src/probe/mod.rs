//! Questions that can be answered only from inside a job's sandbox, where paths and links mean what they mean to the
//! job. The worker's own program answers them, started like any step.

mod elf;
mod libraries;
mod programs;

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_abi::Headers;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use libraries::{library_files, resolve};
pub use programs::obstacles;

use crate::job::{Job, StepError, StepResult, Toolchain};
use crate::sandbox::{Exit, INTERNAL_ARGUMENT, Process};

const MAX_ANSWER_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered with a `Linking`. The toolchains are by name, the leading one first.
    Linking { toolchains: Vec<(String, Toolchain)>, variables: BTreeMap<String, String> },
    /// Answered with their model, or with why they don't compile.
    Headers { directory: PathBuf, headers: Vec<String> },
    /// Answered with a cause for each program that can't.
    CanStart { programs: Vec<PathBuf>, variables: BTreeMap<String, String> },
    /// Answered with why that failed, if it did.
    Unpack { archive: PathBuf, into: PathBuf },
}

/// Reads a question from a file, and writes its answer beside it.
pub fn answer(file: &Path) -> Result<()> {
    let answer = match serde_json::from_slice(&std::fs::read(file)?)? {
        Question::Linking { toolchains, variables } => {
            serde_json::to_vec(&libraries::resolve(&toolchains, &variables))?
        }
        Question::Headers { directory, headers } => {
            // Headers that have moved down a level include one another by way of its name.
            let above = Vec::from_iter(directory.parent().map(Path::to_owned));
            match Headers::compile(&directory, &headers, &above) {
                Err(error) if !error.is_bad_input() => return Err(error.into()),
                model => serde_json::to_vec(&model.map_err(|error| error.to_string()))?,
            }
        }
        Question::CanStart { programs, variables } => serde_json::to_vec(&programs::obstacles(&programs, &variables))?,
        Question::Unpack { archive, into } => {
            let unpack = || {
                tar::Archive::new(BufReader::new(std::fs::File::open(&archive)?)).unpack(&into)?;
                std::fs::remove_file(&archive)
            };
            serde_json::to_vec(&unpack().map_err(|error| format!("cannot unpack into {}: {error}", into.display())))?
        }
    };
    Ok(std::fs::write(file.with_extension("answer"), answer)?)
}

impl Job<'_> {
    pub async fn ask<Answer: DeserializeOwned>(&mut self, question: &Question) -> StepResult<Answer> {
        self.step.questions += 1;
        let file = self.step_file(&format!("probe-{}.question", self.step.questions));
        let text = serde_json::to_string(question).context("cannot encode a question")?;
        self.space.create_file(&file, &text).map_err(|error| StepError::of_file("create", &file, error))?;
        // With the worker's PATH alone: the job's libraries must not be loaded into our program.
        let variables = self.machine.variables.iter().filter(|(name, _)| matches!(name.as_str(), "PATH" | "CC"));
        let process = Process {
            program: self.sandbox.own_program[0].clone(),
            arguments: [&self.sandbox.own_program[1..], &[INTERNAL_ARGUMENT.to_owned(), file.display().to_string()]]
                .concat(),
            variables: variables.map(|(name, value)| (name.clone(), value.clone())).collect(),
            directory: self.space.control.clone(),
        };
        let start = self.log.mark();
        match self.sandbox.run(process).await? {
            Exit::Code(0) => {}
            exit => {
                let printed = self.log.since(start);
                return Err(anyhow::anyhow!("its own look into the sandbox ended with {exit:?}: {printed}").into());
            }
        }
        let file = file.with_extension("answer");
        let answer = self.space.open_file(&file).map_err(|error| StepError::of_file("read", &file, error))?;
        let answer = serde_json::from_reader(BufReader::new(answer.take(MAX_ANSWER_BYTES)));
        answer.map_err(|error| StepError::Failed(format!("{} is unreadable: {error}", file.display())))
    }
}
