//! Why a step ends early, and whose fault that is.

use lockstep_workflow::ExpressionError;

pub type StepResult<T = ()> = Result<T, StepError>;

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    /// The step's own failure, in words for the PR's author.
    #[error("{0}")]
    Failed(String),
    /// It fails the step, and no later step runs.
    #[error("the toolchain \"{toolchain}\" can't start on this worker. {cause}")]
    CannotStart { toolchain: String, cause: String },
    /// The worker's or the server's. The job goes back to the queue.
    #[error("{0:#}")]
    Fault(anyhow::Error),
    #[error("it was interrupted")]
    Interrupted,
}

pub fn fail<T>(message: String) -> StepResult<T> {
    Err(StepError::Failed(message))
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

impl From<ExpressionError> for StepError {
    fn from(error: ExpressionError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<anyhow::Error> for StepError {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(error)
    }
}

impl From<lockstep_store::Error> for StepError {
    fn from(error: lockstep_store::Error) -> Self {
        if error.is_bad_input() { Self::Failed(error.to_string()) } else { Self::Fault(error.into()) }
    }
}
