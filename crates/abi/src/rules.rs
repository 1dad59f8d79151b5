use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::{Surface, Verdict};

/// The conventions of one API. The defaults are Unified Runtime's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// Words that mark a C name as experimental, or namespaces and classes that mark a C++ name.
    pub experimental: Vec<String>,
    /// Names whose changes don't count.
    pub ignored: Vec<Pattern>,
    /// Structs that may gain members at the end.
    pub growable: Vec<Pattern>,
    /// Enumerators and macros that hold the API's current version.
    pub api_versions: Vec<Pattern>,
    /// The verdict when one of those has a new value.
    pub api_version_change: Verdict,
}

impl Default for Rules {
    fn default() -> Self {
        let patterns = |globs: &[&str]| globs.iter().flat_map(|glob| Pattern::try_from(glob.to_string())).collect();
        Self {
            experimental: ["Exp", "exp", "EXP"].map(str::to_owned).into(),
            ignored: patterns(&["*_FORCE_UINT32", "*_FLAGS_MASK"]),
            growable: patterns(&["*_dditable_t"]),
            api_versions: patterns(&["*_API_VERSION_CURRENT"]),
            api_version_change: Verdict::Breaking,
        }
    }
}

impl Rules {
    /// A mark counts as a whole word only: `urGetCommandBufferExpProcAddrTable`, but not `urExportMemory`.
    pub(crate) fn surface(&self, name: &str) -> Surface {
        let has = |mark: &String| {
            name.match_indices(mark.as_str())
                .any(|(start, _)| is_word_boundary(name, start) && is_word_boundary(name, start + mark.len()))
        };
        self.surface_where(has)
    }

    pub(crate) fn surface_where(&self, has: impl Fn(&String) -> bool) -> Surface {
        let is_marked = self.experimental.iter().any(|mark| !mark.is_empty() && has(mark));
        if is_marked { Surface::Experimental } else { Surface::Stable }
    }

    pub(crate) fn ignores(&self, name: &str) -> bool {
        matches(&self.ignored, name)
    }

    pub(crate) fn may_grow(&self, name: &str) -> bool {
        matches(&self.growable, name)
    }

    pub(crate) fn is_api_version(&self, name: &str) -> bool {
        matches(&self.api_versions, name)
    }
}

fn matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.0.is_match(name))
}

/// Whether one word of a snake-case or camel-case name ends, or another starts, just before `index`.
pub(crate) fn is_word_boundary(name: &str, index: usize) -> bool {
    match name.as_bytes().split_at(index) {
        ([.., before], [at, after @ ..]) if before.is_ascii_alphabetic() && at.is_ascii_alphabetic() => {
            at.is_ascii_uppercase()
                && (before.is_ascii_lowercase() || after.first().is_some_and(u8::is_ascii_lowercase))
        }
        _ => true,
    }
}

/// A glob over identifiers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(GlobMatcher);

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(glob: String) -> Result<Self, Self::Error> {
        Ok(Self(Glob::new(&glob)?.compile_matcher()))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.glob().to_string()
    }
}
