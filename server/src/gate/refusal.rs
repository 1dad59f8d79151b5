//! Why a command is refused, in words for its writer. `backticks` mark what a person would type.

use std::fmt;

use lockstep_protocol::{DecisionId, RunId, Sha};

use super::wording::OVERRIDE;

const NAMES_SHOWN: usize = 20;

#[derive(Debug)]
pub enum Refusal {
    Malformed(String),
    NoReason,
    NoTeam,
    TeamHidden(String),
    NotAMember(String),
    InvitationPending(String),
    OwnPull(String),
    NeedsTeam(Vec<String>),
    NoWriteAccess,
    Closed,
    NotTestedYet(Sha),
    FoundAfterComment(Sha),
    NothingBlocks(Sha),
    OnlyJobsBlock(Sha),
    NothingToRevoke(Option<DecisionId>),
    NoSuch(&'static str, Vec<String>),
    DateOutOfRange,
    /// With its cause.
    Cannot(String),
    NothingToApprove,
    /// With the command that would do.
    NameTheCommit(String),
    Outdated(Sha),
    Replaced(RunId),
}

/// Names come from PRs, and must not be able to end the code that they are set in.
fn listed(names: &[String], joint: &str) -> String {
    let quote = |name: &String| {
        format!("`{}`", name.replace(|c: char| c == '`' || c.is_control(), " ").chars().take(200).collect::<String>())
    };
    names.iter().take(NAMES_SHOWN).map(quote).collect::<Vec<_>>().join(joint)
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(cause) | Self::Cannot(cause) => out.write_str(cause),
            Self::NothingToApprove => write!(out, "Nothing here waits for approval."),
            Self::NameTheCommit(command) => write!(
                out,
                "What waits may not be what you read: you named another commit, or its head or base has changed lately. \
                 Look at it again, then comment {command}."
            ),
            Self::Outdated(head) => {
                write!(out, "The pull request has moved on to `{}` since. Look again, and repeat it.", head.short())
            }
            Self::Replaced(run) => {
                write!(out, "The pull request has moved on to a newer run, {run}. Look at that one, and repeat it.")
            }
            Self::NoReason => write!(out, "A decision needs a reason, which goes on record, as in {OVERRIDE}."),
            Self::NoTeam => write!(out, "The server's policy names no `gatekeepers` team for this branch."),
            Self::TeamHidden(team) => write!(
                out,
                "Lockstep can't see the team `{team}`. An administrator has to check its name in the server's policy, \
                 and that the App may read the organisation's members."
            ),
            Self::NotAMember(team) => {
                write!(out, "Only members of the team `{team}` can decide this, and you are not one. Ask one of them.")
            }
            Self::InvitationPending(team) => {
                write!(out, "Your invitation to the team `{team}` is still pending. Accept it, then try again.")
            }
            Self::OwnPull(team) => write!(out, "This is your own pull request. Ask another member of `{team}`."),
            Self::NeedsTeam(teams) => {
                write!(out, "What is left to decide needs a member of {}.", listed(teams, " and of "))
            }
            Self::NoWriteAccess => write!(out, "That takes write access to the repository. Ask someone who has it."),
            Self::Closed => write!(out, "This pull request is closed, so it has no gate."),
            Self::NotTestedYet(head) => {
                write!(out, "The newest commit, `{}`, has no run yet. Wait for its gate, then try again.", head.short())
            }
            Self::FoundAfterComment(head) => {
                write!(
                    out,
                    "What blocks `{}` was found after you wrote this. Read its gate, then try again.",
                    head.short()
                )
            }
            Self::NothingBlocks(head) => {
                write!(
                    out,
                    "No finding blocks `{}` now, and an override covers only what has been found.",
                    head.short()
                )
            }
            Self::OnlyJobsBlock(head) => write!(
                out,
                "What blocks `{}` is a job or a set-up error, and only findings can be overridden. It needs a fix, \
                 or for a job `/lockstep waive job <name> <reason>`.",
                head.short()
            ),
            Self::NothingToRevoke(None) => write!(out, "No override or waiver stands for this pull request alone."),
            Self::NothingToRevoke(Some(id)) => {
                write!(out, "Decision {id} is not an override or a waiver that stands here; only those can be revoked.")
            }
            Self::NoSuch(kind, known) => write!(out, "Name one {kind} of these: {}.", listed(known, ", ")),
            Self::DateOutOfRange => write!(out, "A waiver has to end in the future, and within a year."),
        }
    }
}
