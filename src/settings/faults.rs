//! Which key of a settings file is wrong, and where it stands.

use std::path::Path;

use config::ConfigError;
use lockstep_protocol::WrongSetting;
use toml::de::{DeTable, DeValue};

/// Without the value that has the wrong form: it may be a secret in the wrong place.
pub fn describe(error: ConfigError) -> anyhow::Error {
    let (table, message) = match error {
        // The library leaves the dots out after an index.
        ConfigError::NotFound(key) => {
            return WrongSetting::new(key.replace(']', "].").replace("..", "."), "it is missing").into();
        }
        ConfigError::Type { key, expected, .. } => (key, format!("expected {expected}")),
        ConfigError::At { key, error, .. } => (key, error.to_string()),
        other => (None, other.to_string()),
    };
    let unknown = message.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    let key: Vec<_> = table.as_deref().into_iter().chain(unknown).collect();
    let problem = match message.rsplit_once(", expected ") {
        Some((_, expected)) if message.starts_with("invalid ") => format!("expected {expected}"),
        _ => message.clone(),
    };
    WrongSetting::new(key.join("."), problem).into()
}

/// The file, with the line of `key` or else of the nearest table around it.
pub fn place(file: &Path, key: &str) -> String {
    let line = std::fs::read_to_string(file).ok().and_then(|text| line_of(&text, key));
    format!("{}{}", file.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())
}

fn line_of(text: &str, key: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut offset) = (&root, None);
    for part in key.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
        let Some(inner) = value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?)) else { break };
        (value, offset) = (inner.get_ref(), Some(inner.span().start));
    }
    Some(text.get(..offset?)?.matches('\n').count() + 1)
}
