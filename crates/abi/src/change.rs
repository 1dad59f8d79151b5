use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

/// One difference between two versions of an interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Change {
    pub kind: ChangeKind,
    /// The identifier, demangled, and the old one where there are two. A member is `type.member`.
    pub subject: String,
    pub verdict: Verdict,
    pub surface: Surface,
    /// One plain sentence, without a full stop.
    pub message: String,
    /// The old declaration. For a library, the symbol as the linker spells it.
    pub old: Option<String>,
    pub new: Option<String>,
    /// Relative to the include directory.
    pub file: Option<String>,
    /// In the new header. For a removal, the line of the nearest declaration that survives.
    pub line: Option<u32>,
    /// Every identifier of the old ABI that this change breaks, such as each slot that shifted.
    pub affected: Vec<String>,
    /// What tells this change from others of its kind and subject. It holds nothing that unrelated edits move.
    pub detail: String,
}

impl Change {
    /// A change with its kind's usual verdict, which reads "`subject` `predicate`".
    pub fn new(kind: ChangeKind, subject: &str, surface: Surface, predicate: &str) -> Self {
        Self {
            kind,
            subject: subject.to_owned(),
            verdict: kind.verdict(),
            surface,
            message: format!("{subject} {predicate}"),
            old: None,
            new: None,
            file: None,
            line: None,
            affected: vec![subject.to_owned()],
            detail: String::new(),
        }
    }

    pub(crate) fn with_detail(self, detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..self }
    }

    /// Equal for the same change after a rebase or unrelated edits, and different for another change of the subject.
    pub fn identity(&self) -> String {
        format!("{} {} {} {:?} {:?}", self.verdict, self.surface, self.kind, self.subject, self.detail)
    }
}

/// Puts the worst first.
pub(crate) fn finish(mut changes: Vec<Change>) -> Vec<Change> {
    changes.retain(|change| change.verdict != Verdict::None);
    changes
        .iter_mut()
        .filter(|change| change.verdict == Verdict::Compatible)
        .for_each(|change| change.affected.clear());
    changes.sort_by(|a, b| (Reverse(a.verdict), a.surface, a).cmp(&(Reverse(b.verdict), b.surface, b)));
    changes
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChangeKind {
    LibraryRemoved,
    HeadersRemoved,
    SonameChanged,
    VersionRemoved,
    VersionRenamed,
    ApiVersionChanged,
    FunctionRemoved,
    FunctionRenamed,
    FunctionChanged,
    DataRemoved,
    DataRenamed,
    DataChanged,
    TypeRemoved,
    TypeRenamed,
    TypeChanged,
    MemberInserted,
    MemberRemoved,
    MemberRenamed,
    MemberChanged,
    MemberResized,
    MemberMoved,
    EnumeratorRemoved,
    EnumeratorRenamed,
    EnumeratorChanged,
    TypedefRemoved,
    TypedefRenamed,
    TypedefChanged,
    MacroRemoved,
    MacroRenamed,
    MacroChanged,
    QualifierChanged,
    FunctionAdded,
    DataAdded,
    TypeAdded,
    MemberAdded,
    EnumeratorAdded,
    TypedefAdded,
    MacroAdded,
}

impl ChangeKind {
    fn verdict(self) -> Verdict {
        use ChangeKind::*;
        match self {
            FunctionAdded | DataAdded | TypeAdded | MemberAdded | EnumeratorAdded | TypedefAdded | MacroAdded => {
                Verdict::Compatible
            }
            TypeRenamed | MemberRenamed | EnumeratorRenamed | TypedefRemoved | TypedefRenamed | MacroRemoved
            | MacroRenamed | QualifierChanged => Verdict::SourceOnly,
            _ => Verdict::Breaking,
        }
    }
}

/// What a change means for programs that use the old interface. The greater is the worse.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    None,
    Compatible,
    /// Built programs keep working, but their source may no longer compile.
    SourceOnly,
    Breaking,
}

impl Verdict {
    pub fn worst(changes: &[Change]) -> Self {
        changes.iter().map(|change| change.verdict).max().unwrap_or(Self::None)
    }
}

/// Whether a name falls under the library's promise of stability. Of several names, the least counts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Surface {
    Stable,
    Experimental,
}
