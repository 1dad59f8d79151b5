use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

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
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// With regard to letter case.
    pub fn matches_exactly(&self, text: &str) -> bool {
        GlobBuilder::new(self.as_str())
            .literal_separator(true)
            .build()
            .is_ok_and(|it| it.compile_matcher().is_match(text))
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
