//! States and kinds. Each is spelled the same way in JSON, in the database and on a page.

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident as $case:literal { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, strum::Display, strum::EnumString)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case, ascii_case_insensitive)]
        pub enum $name { $($(#[$variant_doc])* $variant),* }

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
