//! What a branch's gate demands. It lives in the server's config, where no PR can change it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use lockstep_protocol::library_spellings;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// `owner/name`, or a pattern.
    pub repository: Option<Pattern>,
    /// A PR's base, or what was pushed.
    pub branches: Vec<Pattern>,
    pub gatekeepers: Option<Team>,
    pub allow_self_override: bool,
    /// The directory of the workflow files.
    pub workflows: String,
    /// Besides the workflows, the paths that a PR can't change without a gatekeeper.
    pub protected_paths: Vec<Pattern>,
    /// The features that a build stage must have if a run stage has them: those found by linking.
    pub watched_features: Vec<Pattern>,
    /// A watched feature, and another under which its absence is by design.
    pub absent_by_design: BTreeMap<String, String>,
    /// File names of the libraries whose exports must not shrink.
    pub abi_libraries: Vec<Pattern>,
    /// Directories that leave PATH and LD_LIBRARY_PATH, with all below them, once a job has a toolchain.
    pub drop_directories: Vec<String>,
    /// Besides the default branch, those whose jobs may write to a pool's persistent directory.
    pub trusted_branches: Vec<Pattern>,
}

/// The defaults fit intel/llvm.
impl Default for Policy {
    fn default() -> Self {
        const PREVIEW: &str = "preview-breaking-changes-supported";
        Self {
            repository: None,
            branches: patterns(&["**"]),
            gatekeepers: None,
            allow_self_override: false,
            workflows: ".lockstep/workflows".to_owned(),
            protected_paths: Vec::new(),
            watched_features: patterns(&["*_dev_kit", PREVIEW, "zstd"]),
            absent_by_design: BTreeMap::from([(PREVIEW.to_owned(), "preview-mode".to_owned())]),
            abi_libraries: patterns(&["libur_loader.so*"]),
            drop_directories: Vec::new(),
            trusted_branches: Vec::new(),
        }
    }
}

impl Policy {
    pub(crate) fn covers(&self, repository: &str) -> bool {
        self.repository.as_ref().is_some_and(|pattern| pattern.matches(repository))
    }

    pub(crate) fn covers_branch(&self, branch: &str) -> bool {
        any_matches(&self.branches, branch)
    }

    pub fn workflow_directory(&self) -> &str {
        self.workflows.trim_start_matches("./").trim_end_matches('/')
    }

    pub(crate) fn protects(&self, path: &str) -> bool {
        let (path, is_protected) =
            (Path::new(path), |text: &Path| any_matches(&self.protected_paths, &text.to_string_lossy()));
        // A directory stands for all that is in it.
        path.starts_with(self.workflow_directory()) || path.ancestors().any(is_protected)
    }

    pub(crate) fn trusts(&self, git_ref: &str, default_branch: &str) -> bool {
        let branch = git_ref.strip_prefix("refs/heads/");
        branch.is_some_and(|branch| branch == default_branch || any_matches(&self.trusted_branches, branch))
    }

    pub(crate) fn watches_feature(&self, feature: &str) -> bool {
        any_matches(&self.watched_features, feature)
    }

    pub(crate) fn watches_library(&self, path: &str) -> bool {
        library_spellings(path).any(|spelling| any_matches(&self.abi_libraries, spelling))
    }
}

/// For defaults, which are valid.
pub fn patterns(texts: &[&str]) -> Vec<Pattern> {
    texts.iter().filter_map(|text| (*text).to_owned().try_into().ok()).collect()
}

pub fn any_matches(patterns: &[Pattern], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}

/// A glob in which `*` stops at `/` and `**` does not. Letter case is ignored, as GitHub ignores it in names.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(GlobMatcher);

impl Pattern {
    fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, globset::Error> {
        // CODEOWNERS and .gitignore write a path from the root with a slash at either end.
        let text = text.trim().trim_start_matches("./").trim_matches('/');
        Ok(Self(GlobBuilder::new(text).literal_separator(true).case_insensitive(true).build()?.compile_matcher()))
    }
}

/// A GitHub team, written `organisation/slug`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Team {
    pub(crate) organisation: String,
    pub(crate) slug: String,
}

impl TryFrom<String> for Team {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        match text.trim_start_matches('@').split_once('/') {
            Some((organisation, slug)) if is_name(organisation) && is_name(slug) => {
                Ok(Self { organisation: organisation.to_owned(), slug: slug.to_owned() })
            }
            _ => Err(format!("{text:?} is not a team; write it as \"organisation/team-slug\"")),
        }
    }
}

impl fmt::Display for Team {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.organisation, self.slug)
    }
}
