//! Reads a `/lockstep` command from a comment.

use lockstep_protocol::DecisionId;
use pulldown_cmark::{Event, Parser, Tag};

use super::approval::MIN_DIGITS;
use crate::policy::Period;
use crate::queue::{Again, MAX_REPEATS};

pub const MAX_REASON_CHARS: usize = 1000;

const WAIVE: &str =
    "`/lockstep waive job <name> <reason>`, or `/lockstep waive test|pool <name> until <date> <reason>`";
const REPEAT: &str = "`/lockstep repeat <test> <times> <pool>`";

#[derive(Debug, PartialEq)]
pub struct Command {
    pub verb: Verb,
    /// What goes on record as the writer's words.
    pub reason: String,
}

#[derive(Debug, PartialEq)]
pub enum Verb {
    /// With the first digits of the commits that it names.
    Approve(Vec<String>),
    Again(Again),
    Refresh,
    Cancel,
    Urgent,
    Help,
    Override,
    Revoke(Option<DecisionId>),
    Waive(Target),
    Repeat {
        test: String,
        times: u32,
        pool: String,
    },
    /// With what to tell its writer.
    Malformed(String),
}

#[derive(Debug, PartialEq)]
pub enum Target {
    /// A job's name and then the reason. Only the run's jobs tell where one ends.
    Job(String),
    Test(String, Period),
    Pool(String, Period),
}

/// The command that stands at the start of a line. One that is quoted, fenced or hidden is only talked about.
pub fn read_command(comment: &str) -> Option<Command> {
    let comment = comment.trim_start_matches('\u{feff}');
    let (mut depth, mut starts_line, mut commands) = (0_usize, false, Vec::new());
    for (event, span) in Parser::new(comment).into_offset_iter() {
        if matches!(event, Event::Text(_)) && starts_line && depth == 1 {
            commands.extend(comment[span.start..].lines().next().and_then(read_line));
        }
        starts_line =
            matches!(event, Event::Start(Tag::Paragraph | Tag::Heading { .. }) | Event::SoftBreak | Event::HardBreak);
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    if commands.len() > 1 {
        let verb = Verb::Malformed("None of these was done. Write one command in each comment.".to_owned());
        return Some(Command { verb, reason: String::new() });
    }
    commands.pop()
}

fn read_line(line: &str) -> Option<Command> {
    let words: Vec<_> = line.split_whitespace().collect();
    let (_, words) = words.split_first().filter(|(first, _)| first.eq_ignore_ascii_case("/lockstep"))?;
    let (verb, rest) = words.split_first().unwrap_or((&"", &[]));
    let understood = match keyword(verb).as_str() {
        "approve" => {
            // Whatever may be meant as a commit, also at the end of a URL. One that isn't the head gets it refused.
            let ends = rest.iter().filter_map(|word| word.trim_end_matches('/').rsplit('/').next());
            let pieces = ends.flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()));
            let is_commit = |word: &&str| {
                let is_no_word = word.len() >= MIN_DIGITS || (word.len() >= 4 && word.contains(char::is_numeric));
                is_no_word && word.chars().all(|c| c.is_ascii_hexdigit())
            };
            Ok((Verb::Approve(pieces.filter(is_commit).map(str::to_lowercase).collect()), rest))
        }
        "retry" => Ok((Verb::Again(Again::Failed), rest)),
        "rerun" | "re-run" => Ok((Verb::Again(Again::All), rest)),
        "refresh" => Ok((Verb::Refresh, rest)),
        "cancel" => Ok((Verb::Cancel, rest)),
        "urgent" => Ok((Verb::Urgent, rest)),
        "help" | "" => Ok((Verb::Help, rest)),
        "override" => Ok((Verb::Override, rest)),
        "revoke" => Ok(match rest.first().and_then(|word| keyword(word).trim_start_matches('#').parse().ok()) {
            Some(number) => (Verb::Revoke(Some(DecisionId(number))), &rest[1..]),
            None => (Verb::Revoke(None), rest),
        }),
        "waive" => waive(rest),
        "repeat" => repeat(rest)
            .map(|verb| (verb, rest))
            .ok_or_else(|| format!("Write {REPEAT}, with 1 to {MAX_REPEATS} times.")),
        _ => Err("Lockstep has no such command. `/lockstep help` lists them.".to_owned()),
    };
    let (verb, reason) = understood.unwrap_or_else(|usage| (Verb::Malformed(usage), words));
    // The usage line, pasted as it stands, gives no reason.
    let reason = reason.iter().filter(|word| **word != "<reason>").copied().collect::<Vec<_>>().join(" ");
    Some(Command { verb, reason: reason.chars().take(MAX_REASON_CHARS).collect() })
}

fn waive<'a>(words: &'a [&'a str]) -> Result<(Verb, &'a [&'a str]), String> {
    let usage = || format!("Write {WAIVE}.");
    let (kind, words) = words.split_first().ok_or_else(usage)?;
    let target = match keyword(kind).as_str() {
        "job" => return Ok((Verb::Waive(Target::Job(words.join(" "))), words)),
        "test" => Target::Test,
        "pool" => Target::Pool,
        _ => return Err(usage()),
    };
    let until = words.iter().position(|word| keyword(word) == "until").filter(|at| *at > 0).ok_or_else(usage)?;
    let date = words.get(until + 1).ok_or_else(usage)?.trim_end_matches([':', ',', '.']);
    let period =
        date.to_owned().try_into().map_err(|_| "Write the date as year-month-day, as in `2027-03-01`.".to_owned())?;
    Ok((Verb::Waive(target(name(&words[..until]), period)), &words[until + 2..]))
}

fn repeat(words: &[&str]) -> Option<Verb> {
    let [test @ .., times, pool] = words else { return None };
    let times = times.parse().ok().filter(|times| (1..=MAX_REPEATS).contains(times) && !test.is_empty())?;
    Some(Verb::Repeat { test: name(test), times, pool: name(&[pool]) })
}

fn keyword(word: &str) -> String {
    word.trim_end_matches([':', ',', '.', '!']).to_lowercase()
}

fn name(words: &[&str]) -> String {
    words.join(" ").trim_matches(['`', '"']).chars().take(MAX_REASON_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_read_however_it_is_typed() {
        for comment in [
            "/lockstep override it is experimental",
            "/Lockstep  OVERRIDE: it is experimental  ",
            "\u{feff}Looks fine.\r\n/lockstep override it is experimental\r\nThanks!",
            "> an earlier remark\n\n  /lockstep\u{a0}override it is experimental",
            "/lockstep override it is experimental\n---\nSent by mail",
        ] {
            let expected = Command { verb: Verb::Override, reason: "it is experimental".to_owned() };
            assert_eq!(read_command(comment), Some(expected), "{comment:?}");
        }
    }

    #[test]
    fn a_waivers_name_may_have_spaces_and_its_date_is_never_guessed() {
        let read =
            |date: &str| read_command(&format!("/lockstep waive Test `SYCL :: a.cpp` UNTIL {date}: it hangs")).unwrap();
        let day = Period::try_from("2027-03-01".to_owned()).unwrap();
        assert_eq!(day.end.to_string(), "2027-03-02T00:00:00Z");
        for date in ["2027-03-01", "2027/3/1", "2027.03.01"] {
            let expected = Command {
                verb: Verb::Waive(Target::Test("SYCL :: a.cpp".to_owned(), day)),
                reason: "it hangs".to_owned(),
            };
            assert_eq!(read(date), expected);
        }
        for date in ["01/03/2027", "01-03-27", "March", "2027-13-01"] {
            assert!(matches!(read(date).verb, Verb::Malformed(_)), "{date}");
        }
    }

    #[test]
    fn a_command_that_is_only_talked_about_does_nothing() {
        for comment in [
            "> /lockstep override quoted",
            "> They wrote\n/lockstep override still quoted",
            "```\n/lockstep override fenced\n```",
            "    /lockstep override indented",
            "<!--\n/lockstep override hidden\n-->",
            "Use /lockstep override for that",
            "`/lockstep override in code`",
            "``\n/lockstep override in code\n``",
            "/lockstepper override",
        ] {
            assert_eq!(read_command(comment), None, "{comment:?}");
        }
    }
}
