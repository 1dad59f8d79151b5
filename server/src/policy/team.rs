use std::fmt;

use serde::Deserialize;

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
