//! Reads a `/lockstep` command from a comment.

use pulldown_cmark::{Event, Parser, Tag};

const MAX_REASON_CHARS: usize = 1000;

#[derive(Debug, PartialEq)]
pub enum Command {
    Override { reason: String },
    Unknown { words: String },
}

/// The first command that stands at the start of a line. One that is quoted, fenced or hidden is only talked about.
pub fn read_command(comment: &str) -> Option<Command> {
    let comment = comment.trim_start_matches('\u{feff}');
    let mut depth = 0_usize;
    for (event, span) in Parser::new(comment).into_offset_iter() {
        match event {
            Event::Start(Tag::Paragraph) | Event::Start(Tag::Heading { .. }) if depth == 0 => {
                if let Some(command) = comment[span].lines().find_map(read_line) {
                    return Some(command);
                }
                depth += 1;
            }
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

fn read_line(line: &str) -> Option<Command> {
    let mut words = line.split_whitespace();
    words.next().filter(|word| word.eq_ignore_ascii_case("/lockstep"))?;
    let text =
        |words: std::str::SplitWhitespace| words.collect::<Vec<_>>().join(" ").chars().take(MAX_REASON_CHARS).collect();
    let whole = words.clone();
    Some(match words.next() {
        Some(verb) if verb.trim_end_matches(':').eq_ignore_ascii_case("override") => {
            // The usage line, pasted as it stands, gives no reason.
            Command::Override {
                reason: Some(text(words)).filter(|reason: &String| reason != "<reason>").unwrap_or_default(),
            }
        }
        _ => Command::Unknown { words: text(whole) },
    })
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
            let expected = Command::Override { reason: "it is experimental".to_owned() };
            assert_eq!(read_command(comment), Some(expected), "{comment:?}");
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
            "/lockstepper override",
        ] {
            assert_eq!(read_command(comment), None, "{comment:?}");
        }
    }
}
