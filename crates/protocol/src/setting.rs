/// A fault in a server's or a worker's config. With the key, whoever read the file can name the line.
#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {problem}")]
pub struct WrongSetting {
    /// Such as `pools.cuda.token` or `policy[0].branches`.
    pub key: String,
    problem: String,
}

impl WrongSetting {
    pub fn new(key: impl Into<String>, problem: impl std::fmt::Display) -> Self {
        Self { key: key.into(), problem: format!("{problem:#}") }
    }

    pub fn unless(holds: bool, key: impl Into<String>, problem: impl std::fmt::Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(key, problem)) }
    }
}
