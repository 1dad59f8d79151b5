//! Builds Markdown in which text from PRs stays text, and which fits GitHub's limits.

use std::collections::{BTreeSet, HashMap};

use lockstep_abi::Change;
use lockstep_protocol::Finding;

/// GitHub takes 65,535 bytes. The rest is room for the closing lines.
const BUDGET: usize = 60_000;
/// No one piece of text may crowd out all the others.
const MAX_TEXT_BYTES: usize = 2_000;
const MAX_BLOCK_BYTES: usize = 8_000;
const ITEMS_WITH_EVIDENCE: usize = 10;
const EFFECTS_NAMED: usize = 20;

/// Text with no markup, mention, reference or line break in it.
pub fn text(raw: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(raw).chars() {
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '!' | '$' => {
                escaped.extend(['\\', character])
            }
            // GitHub links these even when they are escaped. A word joiner, which is invisible, stops it.
            '@' | '#' => escaped.extend([character, '\u{2060}']),
            '/' if escaped.ends_with(':') => escaped.extend(['\u{2060}', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

pub fn code(raw: &str) -> String {
    let line = one_line(raw);
    match fence(&line, 1) {
        fence if fence.len() == 1 && !line.is_empty() => format!("`{line}`"),
        fence => format!("{fence} {line} {fence}"),
    }
}

pub fn block(raw: &str) -> String {
    let kept = cut(raw.trim_end(), MAX_BLOCK_BYTES).replace(|c: char| c.is_control() && !"\n\t".contains(c), "");
    let fence = fence(&kept, 3);
    format!("{fence}\n{kept}\n{fence}")
}

fn one_line(raw: &str) -> String {
    cut(raw, MAX_TEXT_BYTES).replace(char::is_control, " ")
}

fn cut(raw: &str, max_bytes: usize) -> String {
    if raw.len() <= max_bytes { raw.to_owned() } else { format!("{}…", &raw[..raw.floor_char_boundary(max_bytes)]) }
}

/// More backticks than any run of them in the text.
fn fence(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

pub struct Document {
    /// The address that links to runs start with.
    server: String,
    text: String,
    left_out: usize,
}

impl Document {
    pub fn new(server: &str) -> Self {
        Self { server: server.to_owned(), text: String::new(), left_out: 0 }
    }

    pub fn paragraph(&mut self, markdown: &str) {
        self.push(&format!("{markdown}\n\n"));
    }

    /// A heading and its entries, or nothing if there are none.
    pub fn section(&mut self, heading: &str, entries: impl IntoIterator<Item = String>) {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_some() {
            self.paragraph(&format!("### {heading}"));
            entries.for_each(|entry| self.push(&format!("- {}\n", entry.replace('\n', "\n  "))));
            self.text.push('\n');
        }
    }

    /// A finding that another of them has caused is told with its cause.
    pub fn findings<'a>(&mut self, heading: &str, findings: impl IntoIterator<Item = &'a Finding>) {
        let findings: Vec<_> = findings.into_iter().collect();
        let mut effects: HashMap<&str, Vec<&str>> =
            findings.iter().map(|finding| (&*finding.fingerprint, Vec::new())).collect();
        let mut is_cause = |finding: &&'a Finding| {
            let of_cause = finding.caused_by.as_deref().and_then(|cause| effects.get_mut(cause));
            of_cause.map(|effects| effects.push(&finding.subject)).is_none()
        };
        let causes: Vec<_> = findings.iter().copied().filter(|finding| is_cause(finding)).collect();
        let (mut shown, server) = (Vec::new(), self.server.clone());
        let entry = |finding: &'a Finding| {
            let mut entry = describe(finding);
            for run in finding.triage.iter().flat_map(|triage| &triage.runs) {
                entry += &format!(" [Run {run}]({server}/runs/{run})");
            }
            let effects: BTreeSet<_> = effects[&*finding.fingerprint].iter().collect();
            if !effects.is_empty() {
                let names: Vec<_> = effects.iter().take(EFFECTS_NAMED).map(|name| code(name)).collect();
                entry += &format!(" For want of their binaries, {} then failed: {}.", effects.len(), names.join(", "));
            }
            let evidence = &finding.evidence;
            if finding.blocking
                && !evidence.is_empty()
                && shown.len() < ITEMS_WITH_EVIDENCE
                && !shown.contains(&evidence)
            {
                shown.push(evidence);
                entry += &format!("\n{}", block(evidence));
            }
            if let Some(triage) = finding.triage.as_ref().filter(|_| finding.blocking) {
                entry += &format!("\n{}", block(&triage.reproduce));
            }
            entry
        };
        self.section(heading, causes.into_iter().map(entry));
    }

    /// A table of ABI changes under a heading, or nothing if there are none.
    pub fn changes(&mut self, heading: &str, changes: &[Change]) {
        if !changes.is_empty() {
            self.paragraph(&format!("### {heading}"));
            lockstep_abi::markdown_table(changes).split_inclusive('\n').for_each(|row| self.push(row));
            self.text.push('\n');
        }
    }

    pub fn finish(mut self, link_text: &str, url: &str) -> String {
        if self.left_out > 0 {
            self.text += &format!("\n{} more entries do not fit here.\n\n", self.left_out);
        }
        format!("{}[{link_text}]({url})", self.text)
    }

    fn push(&mut self, markdown: &str) {
        if self.text.len() + markdown.len() <= BUDGET {
            self.text += markdown;
        } else {
            self.left_out += 1;
        }
    }
}

pub fn describe(finding: &Finding) -> String {
    let owners = finding.owners.as_ref().map(|team| format!(" **Needs {}.**", code(team))).unwrap_or_default();
    let class = finding.triage.as_ref().map(|triage| format!(", {}", triage.class)).unwrap_or_default();
    format!("**{}{class}** {}: {}{owners}", finding.kind, code(&finding.subject), text(&finding.message))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_becomes_markup_or_a_mention(raw in "([-`*_~<>\\[\\]()!#@&|\\\\: /a1.=\r\n]|```|<b>|http://){0,30}") {
            let mut document = Document::new("");
            document.section("Heading", [format!("A {} b {}\n{}", text(&raw), code(&raw), block(&raw))]);
            let (mut tags, mut prose, mut in_block) = (Vec::new(), String::new(), false);
            for event in Parser::new_ext(&document.text, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES) {
                match event {
                    Event::Start(tag) => {
                        in_block = matches!(tag, Tag::CodeBlock(_));
                        tags.push(format!("{tag:?}").chars().take(4).collect::<String>());
                    }
                    Event::Text(text) if !in_block => prose += &text,
                    Event::Text(_) | Event::Code(_) | Event::End(_) => {}
                    other => prop_assert!(false, "{other:?} in {}", document.text),
                }
            }
            prop_assert_eq!(tags, ["Head", "List", "Item", "Code"]);
            prop_assert!(!prose.contains("@a") && !prose.contains("#1") && !prose.contains("://"));
        }
    }
}
