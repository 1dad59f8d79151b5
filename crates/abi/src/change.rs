use serde::{Deserialize, Serialize};

/// One difference between two versions of an interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    pub kind: ChangeKind,
    /// The name of the symbol or version node.
    pub subject: String,
    pub verdict: Verdict,
    pub surface: Surface,
}

impl Change {
    pub(crate) fn new(kind: ChangeKind, subject: &str) -> Self {
        Self { kind, subject: subject.to_owned(), verdict: kind.verdict(), surface: Surface::of(subject) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChangeKind {
    VersionRemoved,
    FunctionRemoved,
    DataRemoved,
    FunctionAdded,
    DataAdded,
}

impl ChangeKind {
    fn verdict(self) -> Verdict {
        match self {
            Self::VersionRemoved | Self::FunctionRemoved | Self::DataRemoved => Verdict::Breaking,
            Self::FunctionAdded | Self::DataAdded => Verdict::Compatible,
        }
    }
}

/// What a change means for programs that are already built. The greater is the worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Compatible,
    Breaking,
}

/// Whether a name falls under the library's promise of stability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Surface {
    Stable,
    Experimental,
}

impl Surface {
    /// Unified Runtime marks what is experimental with `Exp` as a whole word of the name:
    /// `urGetCommandBufferExpProcAddrTable`, but not `urExportMemory`.
    fn of(name: &str) -> Self {
        // The convention is one of C. In a mangled C++ name, `exp` is the mathematical function.
        let is_marked = !name.starts_with("_Z")
            && ["Exp", "exp", "EXP"].into_iter().flat_map(|mark| name.match_indices(mark)).any(|(start, mark)| {
                is_word_boundary(name.as_bytes(), start) && is_word_boundary(name.as_bytes(), start + mark.len())
            });
        if is_marked { Self::Experimental } else { Self::Stable }
    }
}

/// Whether one word of a snake-case or camel-case name ends, or another starts, just before `index`.
fn is_word_boundary(name: &[u8], index: usize) -> bool {
    match name.split_at(index) {
        ([.., before], [at, after @ ..]) if before.is_ascii_alphabetic() && at.is_ascii_alphabetic() => {
            at.is_ascii_uppercase()
                && (before.is_ascii_lowercase() || after.first().is_some_and(u8::is_ascii_lowercase))
        }
        _ => true,
    }
}
