//! What stands between a job's output and its log: workflow commands are obeyed, and secrets masked.

use lockstep_protocol::{Annotation, Level};

use super::commands::{Command, Piece, Scanner, Verb};
use super::masks::{Masks, TooMany};
use crate::job::Variables;

/// As on GitHub, for each level in a step.
const MAX_ANNOTATIONS: usize = 10;
const MAX_MESSAGE_CHARS: usize = 4096;
const MAX_VALUE_BYTES: usize = 4 << 20;

/// What a step has said through commands.
#[derive(Default)]
pub struct Said {
    pub annotations: Vec<Annotation>,
    pub outputs: Variables,
    pub state: Variables,
    /// Why one of them fails the step.
    pub refusal: Option<String>,
    value_bytes: usize,
}

#[derive(Default)]
pub struct Filter {
    scanner: Scanner,
    pub sink: Sink,
}

#[derive(Default)]
pub struct Sink {
    /// Ready for the log.
    pub out: Vec<u8>,
    pub masks: Masks,
    /// Once a secret could not be masked, no more of the job's output is kept.
    pub overflow: Option<TooMany>,
    said: Said,
}

impl Filter {
    pub fn feed(&mut self, input: &[u8]) {
        self.scanner.feed(input, &mut |piece| self.sink.take(piece));
    }

    /// Holds nothing back any more.
    pub fn flush(&mut self) {
        self.scanner.end_line(&mut |piece| self.sink.take(piece));
        self.sink.masks.flush(&mut self.sink.out);
    }

    pub fn end_step(&mut self) -> Said {
        self.scanner.resume();
        std::mem::take(&mut self.sink.said)
    }
}

impl Sink {
    pub fn mask(&mut self, secret: &str) {
        self.masks.flush(&mut self.out);
        self.overflow = self.overflow.take().or(self.masks.add(secret).err());
    }

    pub fn write(&mut self, text: &[u8]) {
        self.masks.feed(text, &mut self.out);
    }

    fn take(&mut self, piece: Piece) {
        match piece {
            _ if self.overflow.is_some() => {}
            Piece::Text(text) => self.write(text),
            Piece::Command(command) => self.obey(command),
        }
    }

    /// What stays in the log is spelled as in GitHub's.
    fn obey(&mut self, mut command: Command) {
        let shown = match command.verb {
            Verb::AddMask => return self.mask(&command.value),
            Verb::Group => format!("##[group]{}", command.value),
            Verb::Endgroup => "##[endgroup]".to_owned(),
            Verb::Error => self.annotate(Level::Error, command),
            Verb::Warning => self.annotate(Level::Warning, command),
            Verb::Notice => self.annotate(Level::Notice, command),
            Verb::AddMatcher => "Lockstep has no problem matchers, so this one makes no annotations.".to_owned(),
            Verb::SetOutput | Verb::SaveState => {
                let (said, name) = (&mut self.said, command.properties.remove("name").unwrap_or_default());
                said.value_bytes += name.len() + command.value.len();
                if said.value_bytes > MAX_VALUE_BYTES {
                    said.refusal = Some("its commands set more than 4 MiB of outputs and state".to_owned());
                } else {
                    if command.verb == Verb::SetOutput { &mut said.outputs } else { &mut said.state }
                        .insert(name, command.value);
                }
                return;
            }
            Verb::SetEnv | Verb::AddPath => {
                let cause = "`set-env` and `add-path` are off, as on GitHub; write to $GITHUB_ENV or $GITHUB_PATH";
                return self.said.refusal = Some(cause.to_owned());
            }
            Verb::Debug | Verb::Echo | Verb::RemoveMatcher | Verb::StopCommands => return,
        };
        self.write(format!("{shown}\n").as_bytes());
    }

    /// Returns its line for the log.
    fn annotate(&mut self, level: Level, Command { mut properties, value, .. }: Command) -> String {
        let shown = format!("##[{level}]{value}");
        if self.said.annotations.iter().filter(|earlier| earlier.level == level).count() < MAX_ANNOTATIONS {
            self.masks.flush(&mut self.out);
            let number = |name| properties.get(name).and_then(|text: &String| text.trim().parse().ok());
            let lines = number("line").map(|first| (first, number("endline").unwrap_or(first)));
            // Masked before it is cut, or the cut could leave a secret's first half.
            let mut safe = |mut text: String| {
                self.masks.hide(&mut text);
                text.chars().take(MAX_MESSAGE_CHARS).collect::<String>()
            };
            let (title, file) =
                (safe(properties.remove("title").unwrap_or_default()), properties.remove("file").map(&mut safe));
            let annotation = Annotation { level, title, file, lines, message: safe(value) };
            self.said.annotations.push(annotation);
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn filtered(secret: &str, text: &str, piece: usize) -> String {
        let mut filter = Filter::default();
        filter.sink.mask(secret);
        text.as_bytes().chunks(piece).for_each(|piece| filter.feed(piece));
        filter.flush();
        String::from_utf8(filter.sink.out).unwrap()
    }

    #[test]
    fn a_secret_is_masked_as_common_tools_spell_it() {
        for printed in [
            "p%C3%A4%20%3C%27%21%2F~%250Az",
            "p%C3%A4+%3C%27%21/~%250Az",
            "p%C3%A4%20%3C'!%2F~%250Az",
            "p\\u00e4 <'!/~%0Az",
            "pä &lt;&#x27;!/~%0Az",
            "pä <'\\''!/~%0Az",
        ] {
            assert_eq!(filtered("pä <'!/~%0Az", printed, 3), "***");
        }
        assert_eq!(filtered("pä <'!/~%0Az", "::error::pä <'!/~%0Az", 3), "##[error]***\n***\n");
        assert_eq!(filtered("", "10%\r::add-mask::one1\r\n##[add-mask]two2\none1 two2", 3), "10%\r*** ***");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn where_output_is_cut_changes_nothing(
            text in "(abab|ab|a|b|c| |\n|\r\n|:|::|\r|##\\[group\\]|::group::|::add-mask::cabc\n|::stop-commands::a\n|::a::\n){0,40}",
            piece in 1..9_usize,
        ) {
            let whole = filtered("ababa", &text, usize::MAX);
            prop_assert_eq!(filtered("ababa", &text, piece), &*whole);
            prop_assert!(whole.lines().all(|line| !line.contains("ababa")), "{}", whole);
        }

        #[test]
        fn text_without_secrets_or_commands_is_kept(text in "[a-c :\r\n]{0,60}", piece in 1..9_usize) {
            prop_assert_eq!(filtered("abcd", &text, piece), text);
        }

        #[test]
        fn base64_is_masked_at_any_offset_and_width(secret in "[!-~]{8,120}", before in "[a-z]{0,5}", width in 4..80_usize) {
            let encoded = BASE64_STANDARD.encode(format!("{before}{secret}\n"));
            let wrapped: Vec<_> = encoded.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
            let left = filtered(&secret, &wrapped.join("\n"), 7).replace(['*', '\n'], "");
            // What is around it, and one shared character at each end.
            prop_assert!(left.len() <= (before.len() * 4).div_ceil(3) + 5, "{}", left);
        }
    }
}
