//! What a branch's gate demands. It lives in the server's config, where no PR can change it.

mod actions;
mod pattern;
mod period;
mod surface;
mod team;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use lockstep_protocol::Finding;
use lockstep_results::Features;
use lockstep_workflow::{Access, Permissions};
use serde::Deserialize;

pub use actions::{ACTIONS_DIRECTORY, Actions, TestJob, names_job};
pub use pattern::{Pattern, any_matches, patterns};
pub use period::Period;
pub use surface::Surface;
pub use team::Team;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// `owner/name`, or a pattern.
    pub repository: Option<Pattern>,
    /// A PR's base, or what was pushed.
    pub branches: Vec<Pattern>,
    pub gatekeepers: Option<Team>,
    /// Besides those with write access, the teams whose pushes need no approval.
    pub members: Vec<Team>,
    /// Each is a job's id, perhaps after its workflow's file name and a colon.
    pub required_jobs: Vec<String>,
    pub actions: Actions,
    pub allow_self_override: bool,
    /// The directory of the workflow files.
    pub workflows: String,
    /// Besides the workflows, the paths that a PR can't change without a gatekeeper.
    pub protected: Vec<Protected>,
    /// The features that a build stage must have if a run stage has them: those found by linking.
    pub watched_features: Vec<Pattern>,
    /// A watched feature, and another under which its absence is by design.
    pub absent_by_design: BTreeMap<String, String>,
    /// Whether a test that fails in the same way on the base is only a note.
    pub excuse_base_failures: bool,
    /// Words in a failing test's output that point at its worker.
    pub infrastructure_messages: Vec<String>,
    /// The interfaces that a PR can't break without a decision.
    pub surfaces: Vec<Surface>,
    /// The pool that compiles their headers. Without it, whichever is free first.
    pub abi_pool: Option<String>,
    /// The tags that are releases. The one with the highest version is the last.
    pub releases: Vec<Pattern>,
    /// Directories that leave PATH and LD_LIBRARY_PATH, with all below them, once a job has a toolchain.
    pub drop_directories: Vec<String>,
    /// Besides the default branch, those whose jobs may write to a pool's persistent directory.
    pub trusted_branches: Vec<Pattern>,
    /// The `vars` context.
    pub vars: BTreeMap<String, String>,
    /// The most that a job's `permissions` can get.
    pub token_permissions: Permissions,
    /// Where other repositories are fetched from, if not from this one's own GitHub.
    pub actions_url: Option<String>,
    /// The private repositories whose files this one's jobs may fetch.
    pub private_repositories: Vec<Pattern>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protected {
    pub paths: Vec<Pattern>,
    /// The team that decides in the gatekeepers' place.
    pub owners: Option<Team>,
}

/// The defaults fit intel/llvm.
impl Default for Policy {
    fn default() -> Self {
        const PREVIEW: &str = "preview-breaking-changes-supported";
        Self {
            repository: None,
            branches: patterns(&["**"]),
            gatekeepers: None,
            members: Vec::new(),
            required_jobs: Vec::new(),
            actions: Actions::default(),
            allow_self_override: false,
            workflows: ".lockstep/workflows".to_owned(),
            protected: Vec::new(),
            watched_features: patterns(&["*_dev_kit", PREVIEW, "zstd"]),
            absent_by_design: BTreeMap::from([(PREVIEW.to_owned(), "preview-mode".to_owned())]),
            surfaces: vec![Surface::unified_runtime()],
            excuse_base_failures: true,
            infrastructure_messages: [
                "No space left on device",
                "Cannot allocate memory",
                "No device of requested type available",
            ]
            .map(str::to_owned)
            .into(),
            abi_pool: None,
            releases: patterns(&["v*"]),
            drop_directories: Vec::new(),
            trusted_branches: Vec::new(),
            vars: BTreeMap::new(),
            token_permissions: Permissions::of(&["contents", "issues", "pull-requests"], Access::Read),
            actions_url: None,
            private_repositories: Vec::new(),
        }
    }
}

impl Policy {
    pub(crate) fn validate(&self) -> Result<()> {
        for scope in self.token_permissions.0.keys() {
            let known = Permissions::SCOPES;
            ensure!(known.contains(&&**scope), "`token_permissions` has {scope:?}; use these: {}", known.join(", "));
        }
        ensure!(
            self.token_permissions.get("checks") < Access::Write,
            "`token_permissions` has checks = \"write\", with which a job could post the gate itself; take it out"
        );
        self.actions.validate()?;
        self.surfaces.iter().try_for_each(Surface::validate)
    }

    pub(crate) fn covers(&self, repository: &str) -> bool {
        self.repository.as_ref().is_some_and(|pattern| pattern.matches(repository))
    }

    pub(crate) fn covers_branch(&self, branch: &str) -> bool {
        any_matches(&self.branches, branch)
    }

    pub fn workflow_directory(&self) -> &str {
        self.workflows.trim_start_matches("./").trim_end_matches('/')
    }

    /// If changing the path needs a decision, the team that has to make it in the gatekeepers' place, if there is one.
    pub(crate) fn protection(&self, path: &str) -> Option<Option<&Team>> {
        // A directory stands for all that is in it.
        let covers = |rule: &&Protected| {
            Path::new(path).ancestors().any(|part| any_matches(&rule.paths, &part.to_string_lossy()))
        };
        let rules: Vec<_> = self.protected.iter().filter(covers).collect();
        // A required workflow may call any other, or a local action.
        let is_of_actions =
            [ACTIONS_DIRECTORY, ".github/actions"].iter().any(|place| Path::new(path).starts_with(place));
        let is_protected = !rules.is_empty()
            || Path::new(path).starts_with(self.workflow_directory())
            || (is_of_actions && !self.actions.required.is_empty());
        is_protected.then(|| rules.iter().find_map(|rule| rule.owners.as_ref()))
    }

    pub(crate) fn surface(&self, name: &str) -> Option<&Surface> {
        self.surfaces.iter().find(|surface| surface.name == name)
    }

    /// When the window ends in which a gatekeeper may accept this finding in its owners' place, if one is open.
    pub(crate) fn window_for(&self, finding: &Finding, now: Timestamp) -> Option<Timestamp> {
        self.surface(&finding.abi.as_ref()?.surface)?.window_at(now)
    }

    /// Every team that owns something.
    pub(crate) fn owners(&self) -> impl Iterator<Item = &Team> {
        let of_surfaces = self.surfaces.iter().map(|surface| &surface.owners);
        of_surfaces.chain(self.protected.iter().map(|rule| &rule.owners)).flatten()
    }

    pub(crate) fn trusts(&self, git_ref: &str, default_branch: &str) -> bool {
        let branch = git_ref.strip_prefix("refs/heads/");
        branch.is_some_and(|branch| branch == default_branch || any_matches(&self.trusted_branches, branch))
    }

    pub(crate) fn abi_libraries(&self) -> Vec<String> {
        self.surfaces.iter().flat_map(|surface| &surface.libraries).map(|pattern| pattern.as_str().to_owned()).collect()
    }

    /// The watched features that one step has, and another lacks other than by design.
    pub fn lost_features(&self, lacking: &Features, having: &Features) -> Vec<String> {
        let (present, all) = (lacking.all(), having.all());
        all.difference(&present)
            .filter(|feature| self.misses(feature, &present))
            .map(|&feature| feature.to_owned())
            .collect()
    }

    /// Whether it is a loss that this feature is not among those present.
    pub(crate) fn misses(&self, feature: &str, present: &BTreeSet<&str>) -> bool {
        self.watches_feature(feature)
            && !self.absent_by_design.get(feature).is_some_and(|mode| present.contains(mode.as_str()))
    }

    pub(crate) fn watches_feature(&self, feature: &str) -> bool {
        any_matches(&self.watched_features, feature)
    }
}
