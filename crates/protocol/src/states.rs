//! States and kinds. Each is spelled the same way in JSON, in the database and on a page, and is read in any
//! letter case, with or without its dashes.

#[derive(Debug, thiserror::Error)]
#[error("{given:?} is not one of {known}")]
pub struct UnknownWord {
    given: String,
    known: String,
}

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident as $case:literal { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, schemars::JsonSchema, strum::Display, strum::VariantArray)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case)]
        pub enum $name { $($(#[$variant_doc])* $variant),* }

        impl std::str::FromStr for $name {
            type Err = UnknownWord;

            fn from_str(text: &str) -> Result<Self, UnknownWord> {
                const WORDS: &[(&str, $name)] = &[$((stringify!($variant), $name::$variant)),*];
                let letters = || text.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|it| it.to_ascii_lowercase());
                let found = WORDS.iter().find(|(word, _)| letters().eq(word.bytes().map(|it| it.to_ascii_lowercase())));
                let known = || Vec::from_iter(WORDS.iter().map(|(_, word)| word.to_string())).join(", ");
                found.map(|(_, word)| *word).ok_or_else(|| UnknownWord { given: text.to_owned(), known: known() })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        #[cfg(feature = "sqlx")]
        const _: () = {
            use sqlx::{Any, Database, Decode, Encode, Type, encode::IsNull, error::BoxDynError};

            impl Type<Any> for $name {
                fn type_info() -> <Any as Database>::TypeInfo {
                    <String as Type<Any>>::type_info()
                }
            }

            impl Encode<'_, Any> for $name {
                fn encode_by_ref(&self, buffer: &mut <Any as Database>::ArgumentBuffer) -> Result<IsNull, BoxDynError> {
                    Encode::<Any>::encode(self.to_string(), buffer)
                }
            }

            impl<'r> Decode<'r, Any> for $name {
                fn decode(value: <Any as Database>::ValueRef<'r>) -> Result<Self, BoxDynError> {
                    Ok(<String as Decode<Any>>::decode(value)?.parse()?)
                }
            }
        };
    )*};
}

words! {
    EventKind as "snake_case" { PullRequest, MergeGroup, Push, Schedule, WorkflowDispatch }

    /// The gate's answer, from best to worst.
    Conclusion as "snake_case" { Success, ActionRequired, Cancelled, Failure }

    JobState as "snake_case" {
        /// Waits for its matrix's `max-parallel`, or its concurrency groups, to let it into the queue.
        Held,
        Queued,
        Running,
        Ended,
    }

    JobConclusion as "snake_case" {
        Success,
        Failure,
        TimedOut,
        Cancelled,
        /// Its own `if` left it out.
        Skipped,
        /// It did not run because a job that it needs did not succeed.
        Blocked,
        /// It did not run because a gatekeeper has waived it, or its pool.
        Waived,
    }

    AttemptState as "snake_case" {
        Running,
        Reported,
        /// Its worker went silent, or gave it back.
        Lost,
    }

    StepOutcome as "snake_case" { Success, Failure, Cancelled, Skipped }

    Stage as "kebab-case" { Full, BuildOnly, RunOnly }

    /// In the order in which a summary tells them: causes before their effects.
    FindingKind as "kebab-case" {
        Infrastructure,
        Environment,
        FeatureLost,
        AbiBreak,
        PipelineChanged,
        NoBaseline,
        IncompleteTests,
        TestFailure,
        NewlySkipped,
        FeatureGained,
    }

    /// What the history says of a failing test, from what is likeliest the change's fault to what is least.
    Class as "kebab-case" { New, Unclassified, Infrastructure, Machine, AlsoElsewhere, KnownFlaky, FailingOnBase }

    /// Of a place in a concurrency group.
    TurnState as "snake_case" { Asked, Waiting, Active, Over }

    PinKind as "snake_case" { Image, Revision }

    /// Which of a repository's two mirrors has a commit: its own, or that of the other repositories that it uses.
    Source as "snake_case" { Own, Foreign }

    Level as "snake_case" { Error, Warning, Notice }

    /// Why a pull request is in the gatekeepers' inbox.
    Wait as "snake_case" {
        /// It is an outsider's commit.
        Approval,
        /// It has an ABI break, a changed pipeline or no baseline.
        Decision,
        /// It is red only for reasons that don't look like its own fault.
        Unrelated,
    }

    /// What a person can do.
    Act as "snake_case" {
        Approve, Override, WaiveJob, WaiveTest, WaivePool, Revoke, Retry, Rerun, Refresh, Cancel, Repeat, Urgent, Dispatch, Bisect, Pause, Drain, Release,
        /// A comment's command that was not granted.
        Refused,
    }

    /// Where a person did it.
    Via as "snake_case" { Comment, Check, Dashboard, Api }

    WorkerState as "snake_case" {
        /// It has neither asked for a job lately, nor got one.
        Silent,
        /// It fails a check of its own, or has lost several jobs in a row.
        Quarantined,
        Busy,
        Idle,
    }

    BisectionState as "snake_case" { Running, Found, Inconclusive }

    /// What a test does with one toolchain.
    Outcome as "snake_case" { Good, Bad, Untestable }

    /// Which commit's headers.
    Version as "snake_case" { Release, Base, Head }
}

impl EventKind {
    /// Whether its code is on a branch or tag already, and so has no gate to pass.
    pub fn is_of_branch(self) -> bool {
        !matches!(self, Self::PullRequest | Self::MergeGroup)
    }
}

impl Source {
    /// The mirror's name, on a server and on a worker.
    pub fn mirror(self, repository: crate::RepositoryId) -> String {
        match self {
            Self::Own => repository.to_string(),
            Self::Foreign => format!("{repository}-{self}"),
        }
    }
}

impl FindingKind {
    /// Whether such a finding asks a gatekeeper for a decision, rather than the author for a fix.
    pub fn asks_for_decision(self) -> bool {
        matches!(self, Self::AbiBreak | Self::PipelineChanged | Self::NoBaseline)
    }
}
