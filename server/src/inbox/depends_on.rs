//! Reads `Depends-On` from a description, however it is dressed in Markdown. No I/O.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const MAX_MENTIONS: usize = 50;
const MAX_CHARS: usize = 300;

#[derive(Debug, PartialEq)]
pub(super) struct Mention {
    pub address: String,
    /// It followed "Depends on" in two words, which people also write of what Lockstep has no part in.
    pub is_prose: bool,
}

pub(super) fn mentions(description: &str) -> Vec<Mention> {
    let (text, mut all, mut open_list) = (visible_text(description), Vec::new(), None);
    for line in text.lines().map(|line| line.trim_start_matches(|c: char| !c.is_alphabetic())) {
        let key = line.get(.."depends-on".len()).map(str::to_ascii_lowercase);
        let (is_prose, rest, has_key) = match (key.as_deref(), open_list) {
            (Some(key @ ("depends-on" | "depends_on" | "depends on")), _) => {
                (key == "depends on", &line[key.len()..], true)
            }
            _ if line.is_empty() => continue,
            (_, Some(is_prose)) if words(line).next().is_some_and(is_address) => (is_prose, line, false),
            _ => {
                open_list = None;
                continue;
            }
        };
        let mut addresses = Vec::from_iter(words(rest).filter(|word| is_address(word)));
        let first = words(rest).next();
        open_list = (!has_key || first.is_none()).then_some(is_prose);
        let says_none = |word: &&str| ["n/a", "na", "none", "nothing", "-"].contains(&&*word.to_lowercase());
        if addresses.is_empty() && !is_prose {
            addresses.extend(first.filter(|word| !says_none(word)));
        }
        all.extend(addresses.into_iter().map(|it| Mention { address: it.chars().take(MAX_CHARS).collect(), is_prose }));
    }
    all.truncate(MAX_MENTIONS);
    all
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let all = line.split(|c: char| c.is_whitespace() || ",;<>()".contains(c));
    all.map(|word| word.trim_matches([':', '.', '*', '`'])).filter(|word| !word.is_empty())
}

fn is_address(word: &str) -> bool {
    word.contains("/pull/") || word.split_once('#').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
}

/// With each link's target for its text. What is quoted, fenced, struck out or hidden, as in a template, is only talk.
fn visible_text(description: &str) -> String {
    let (mut text, mut hidden_until) = (String::new(), 0);
    let options = Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    for (event, span) in Parser::new_ext(description, options).into_offset_iter() {
        match event {
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Strikethrough) => {}
            Event::End(_) | Event::SoftBreak | Event::HardBreak | Event::Start(Tag::List(_)) => text.push('\n'),
            _ if span.start < hidden_until => {}
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Strikethrough) => hidden_until = span.end,
            Event::Start(Tag::Link { dest_url, .. }) => {
                text.extend([" ", &dest_url, " "]);
                hidden_until = span.end;
            }
            // A line right under a closing tag is part of its block.
            Event::Start(Tag::HtmlBlock) => {
                let mut pieces = description[span].split("<!--");
                text.extend(pieces.next());
                text.extend(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1)));
            }
            Event::Text(words) | Event::Code(words) => text.push_str(&words),
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(description: &str) -> Vec<String> {
        mentions(description).into_iter().map(|mention| mention.address).collect()
    }

    #[test]
    fn a_dependency_is_read_however_it_is_typed() {
        let url = "https://github.com/a/b_c/pull/2";
        for description in [
            "\u{feff}depends-on: URL\r\n",
            "**Depends-On**: <URL>",
            "**Depends-On:** URL.",
            "Depends on URL",
            "Depends-On:\n- URL\n\nSee a/b#9",
            "- [ ] Depends-On: `URL`",
            "1. Depends-On: [the fix for #7](URL)",
            "<details>\nMore\n</details>\nDepends-On: URL",
        ] {
            assert_eq!(addresses(&description.replace("URL", url)), [url], "{description:?}");
        }
        assert_eq!(addresses("Depends-On: a/b#1, c/d#2 and e/f#3"), ["a/b#1", "c/d#2", "e/f#3"]);
        assert_eq!(addresses("Depends-On: the loader"), ["the"]);
    }

    #[test]
    fn a_template_or_talk_is_no_dependency() {
        for description in [
            "Depends-On: <!-- a/b#1, if any -->\nFixes a/b#2",
            "<!--\nDepends-On: a/b#1\n-->",
            "Depends-On: N/A",
            "> Depends-On: a/b#1",
            "```\nDepends-On: a/b#1\n```",
            "~~Depends-On: a/b#1~~",
            "Depends on the weather",
        ] {
            assert_eq!(addresses(description), [""; 0], "{description:?}");
        }
    }
}
