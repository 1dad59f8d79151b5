use std::sync::Arc;

use crate::error::{Fault, Result};

/// Keeps one repository's content apart from another's. It is safe as one component of a path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Namespace(Arc<str>);

impl Namespace {
    pub fn new(name: &str) -> Result<Namespace> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=255).contains(&name.len()) || !name.bytes().all(allowed) {
            return Err(Fault::BadNamespace(name.to_owned()).into());
        }
        Ok(Namespace(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
