use jiff::Timestamp;
use lockstep_abi::Rules;
use lockstep_protocol::library_spellings;
use serde::Deserialize;

use super::{Pattern, Period, Team, any_matches, patterns};

/// An interface that programs are built against: C headers, shared libraries, or both.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surface {
    pub name: String,
    /// Where in the repository its headers may be, since they move.
    #[serde(default)]
    pub directories: Vec<String>,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub libraries: Vec<Pattern>,
    #[serde(default)]
    pub rules: Rules,
    /// The team that decides on breaks of what is stable and released.
    pub owners: Option<Team>,
    /// The times in which any gatekeeper may do that.
    #[serde(default)]
    pub windows: Vec<Window>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub from: Period,
    pub until: Period,
}

impl Surface {
    /// In intel/llvm, and in its own repository.
    pub(super) fn unified_runtime() -> Self {
        let directories = [
            "unified-runtime/include/unified-runtime",
            "unified-runtime/include",
            "include/unified-runtime",
            "include",
        ];
        Self {
            name: "Unified Runtime".to_owned(),
            directories: directories.map(str::to_owned).into(),
            headers: ["ur_api.h", "ur_ddi.h"].map(str::to_owned).into(),
            libraries: patterns(&["libur_loader.so*"]),
            rules: Rules::default(),
            owners: None,
            windows: Vec::new(),
        }
    }

    pub(crate) fn directories(&self) -> impl Iterator<Item = &str> {
        self.directories.iter().map(|directory| directory.trim_start_matches("./").trim_matches('/'))
    }

    pub(crate) fn has_library(&self, path: &str) -> bool {
        library_spellings(path).any(|spelling| any_matches(&self.libraries, spelling))
    }

    /// When the window that is open at that time ends.
    pub(crate) fn window_at(&self, time: Timestamp) -> Option<Timestamp> {
        let open = self.windows.iter().filter(|window| (window.from.start..window.until.end).contains(&time));
        open.map(|window| window.until.end).max()
    }

    pub(crate) fn validate(&self) -> anyhow::Result<()> {
        let name = &self.name;
        anyhow::ensure!(
            self.directories.is_empty() == self.headers.is_empty()
                && !(self.headers.is_empty() && self.libraries.is_empty()),
            "the surface {name:?} would check nothing; give it `libraries`, or both `directories` and `headers`"
        );
        let is_plain = |directory: &str| directory.split('/').all(|part| !["", ".", ".."].contains(&part));
        anyhow::ensure!(
            self.directories().all(is_plain),
            "the surface {name:?} has a directory that is not below the repository's root"
        );
        anyhow::ensure!(
            self.windows.iter().all(|window| window.from.start < window.until.end),
            "a window of {name:?} ends before it begins"
        );
        Ok(())
    }
}
