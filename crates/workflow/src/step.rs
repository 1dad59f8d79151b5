//! A job's steps, and the actions that are built in.

use serde::{Deserialize, Serialize};

use crate::{Condition, Reference, Template, Variables};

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

impl Step {
    /// A step that no workflow has, and that runs if all has gone well.
    pub fn new(name: &str, action: Action) -> Self {
        let (name, condition, env) = (Template::literal(name), Condition::default(), Variables::default());
        Self { id: None, name, condition, env, timeout_minutes: None, continue_on_error: None, action }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// `defaults.run` is already applied.
    Run { script: Template, shell: Option<Template>, working_directory: Option<Template> },
    /// The names in `with` are in lower case.
    BuiltIn { action: BuiltIn, with: Variables },
    /// A composite or JavaScript action. `./path` is whatever the workspace has there when the step starts, and
    /// `$/path` comes from the same commit as the file that names it.
    Uses { action: Reference, is_in_workspace: bool, with: Variables },
    /// Lockstep's own work, which no workflow can ask for. The job's assignment says what it is.
    Own,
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
    #[strum(serialize = "actions/cache")]
    Cache,
    #[strum(serialize = "actions/cache/restore")]
    RestoreCache,
    #[strum(serialize = "actions/cache/save")]
    SaveCache,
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
    /// The values of an input that takes one of a few words.
    pub(crate) fn choices(self, input: &str) -> Option<&'static [&'static str]> {
        match (self, input) {
            (Self::Test, "stage") => Some(&["full", "build-only", "run-only"]),
            (Self::UploadArtifact, "if-no-files-found") => Some(&["warn", "error", "ignore"]),
            _ => None,
        }
    }

    /// The inputs that Lockstep takes only while they are off.
    pub fn unsupported_flags(self) -> &'static [&'static str] {
        if self == Self::Checkout { &["lfs", "fetch-tags"] } else { &[] }
    }

    pub(crate) fn inputs(self) -> Inputs {
        let none = Inputs { required: &[], optional: &[], harmless: &[] };
        match self {
            Self::Checkout => Inputs {
                optional: &[
                    "repository",
                    "ref",
                    "path",
                    "submodules",
                    "fetch-depth",
                    "sparse-checkout",
                    "sparse-checkout-cone-mode",
                ],
                harmless: &["persist-credentials", "clean", "show-progress", "set-safe-directory", "filter", "token"],
                ..none
            },
            Self::UploadArtifact => Inputs {
                required: &["path"],
                optional: &["name", "if-no-files-found", "include-hidden-files", "overwrite"],
                harmless: &["retention-days", "compression-level"],
            },
            Self::DownloadArtifact => Inputs { optional: &["name", "path", "pattern", "merge-multiple"], ..none },
            Self::PublishToolchain => {
                Inputs { required: &["path"], optional: &["name", "bin", "lib", "env", "at", "programs"], ..none }
            }
            Self::InstallToolchain => Inputs { optional: &["name", "from", "at"], ..none },
            Self::Cache | Self::RestoreCache => Inputs {
                required: &["path", "key"],
                optional: &["restore-keys", "fail-on-cache-miss", "lookup-only"],
                harmless: &["upload-chunk-size", "enablecrossosarchive"],
            },
            Self::SaveCache => {
                Inputs { required: &["path", "key"], harmless: &["upload-chunk-size", "enablecrossosarchive"], ..none }
            }
            Self::Test => Inputs {
                required: &["suite", "run"],
                optional: &["stage", "results", "log", "shard", "retries"],
                ..none
            },
        }
    }
}
