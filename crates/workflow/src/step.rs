//! What a worker is given to run.

use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Condition, Contexts, Template, Variables};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    /// Only what planning adds: `needs`, `matrix` and `strategy`.
    pub contexts: Contexts,
    /// The workflow's variables, then the job's.
    pub env: IndexMap<String, String>,
    pub steps: Vec<Step>,
    pub outputs: Variables,
    pub timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub id: Option<String>,
    pub name: Template,
    pub condition: Condition,
    pub env: Variables,
    pub timeout_minutes: Option<Template>,
    pub continue_on_error: Option<Template>,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// `defaults.run` is already applied.
    Run { script: Template, shell: Option<Template>, working_directory: Option<Template> },
    /// The names in `with` are in lower case.
    BuiltIn { action: BuiltIn, with: Variables },
    /// Fails the job with this message, if the step's condition holds.
    Unsupported { message: String },
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum BuiltIn {
    #[strum(serialize = "actions/checkout")]
    Checkout,
    #[strum(serialize = "actions/upload-artifact")]
    UploadArtifact,
    #[strum(serialize = "actions/download-artifact")]
    DownloadArtifact,
    #[strum(serialize = "lockstep/publish-toolchain")]
    PublishToolchain,
    #[strum(serialize = "lockstep/install-toolchain")]
    InstallToolchain,
    #[strum(serialize = "lockstep/test")]
    Test,
}

pub(crate) struct Inputs {
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
    /// Accepted and unused: whatever their value, the job does the same work.
    pub harmless: &'static [&'static str],
}

impl BuiltIn {
    pub(crate) fn inputs(self) -> Inputs {
        let none = Inputs { required: &[], optional: &[], harmless: &[] };
        match self {
            Self::Checkout => Inputs {
                optional: &["path", "fetch-depth"],
                harmless: &["persist-credentials", "clean", "show-progress", "set-safe-directory"],
                ..none
            },
            Self::UploadArtifact => Inputs {
                required: &["path"],
                optional: &["name", "if-no-files-found", "include-hidden-files", "overwrite"],
                harmless: &["retention-days", "compression-level"],
            },
            Self::DownloadArtifact => Inputs { optional: &["name", "path"], ..none },
            Self::PublishToolchain => Inputs { required: &["path"], optional: &["name", "bin", "lib", "env"], ..none },
            Self::InstallToolchain => Inputs { optional: &["name"], ..none },
            Self::Test => Inputs { required: &["suite", "run"], optional: &["stage", "results", "log"], ..none },
        }
    }
}
