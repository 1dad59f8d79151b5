//! What `uses` names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::diagnostic::quote;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    /// There is none for the run's own commit.
    pub revision: Option<Revision>,
    /// Of a workflow's file or an action's directory, from the repository's root.
    pub path: String,
}

/// A branch, tag or commit of a repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision {
    /// `owner/name`.
    pub repository: String,
    pub name: String,
}

impl Reference {
    pub fn local(path: &str) -> Self {
        Self { revision: None, path: path.to_owned() }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let tidy = |path: &str| path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
        if let Some(path) = text.strip_prefix("./").or(text.strip_prefix("$/")) {
            if path.contains(".yml@") || path.contains(".yaml@") {
                return Err(
                    "a workflow of this repository takes no `@version`; it comes from the caller's commit".into()
                );
            }
            return Ok(Self::local(&tidy(path)));
        }
        let (place, name) = text.split_once('@').unwrap_or_default();
        match place.splitn(3, '/').collect::<Vec<_>>()[..] {
            [owner, repository, ref path @ ..] if ![owner, repository, name].contains(&"") => Ok(Self {
                revision: Some(Revision { repository: format!("{owner}/{repository}"), name: name.to_owned() }),
                path: tidy(&path.concat()),
            }),
            _ => Err(format!("{} is not `owner/name@version`, `./path` or `$/path`", quote(text))),
        }
    }

    /// The two names that the definition of the action in this directory may have.
    pub fn action_files(&self) -> [Self; 2] {
        let path = |file| format!("{}/{file}", self.path).trim_start_matches('/').to_owned();
        ["action.yml", "action.yaml"].map(|file| Self { revision: self.revision.clone(), path: path(file) })
    }

    pub fn is_action_file(&self) -> bool {
        matches!(self.path.to_lowercase().rsplit('/').next(), Some("action.yml" | "action.yaml"))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.revision {
            None => f.write_str(&self.path),
            Some(revision) if self.path.is_empty() => revision.fmt(f),
            Some(Revision { repository, name }) => write!(f, "{repository}/{}@{name}", self.path),
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.repository, self.name)
    }
}
