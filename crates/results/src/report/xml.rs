//! JUnit XML, of which gtest's XML and lit's `--xunit-xml-output` are dialects.

use std::error::Error;
use std::io::BufRead;

use quick_xml::errors::{IllFormedError, SyntaxError};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion, escape};

use super::{ONLY_A_LIST, ReportError, case_name, seconds};
use crate::{Code, TestResult};

const MAX_DEPTH: usize = 64;

type Checked<T = ()> = Result<T, Box<dyn Error>>;

enum Element {
    Suite {
        name: String,
        declares_failure: bool,
        failures_before: usize,
    },
    Case,
    /// A failure or a skip. Its `message` stands in for its text, if it has none.
    Verdict {
        message: String,
        text: String,
    },
    Other,
}

struct Case {
    name: String,
    is_lit: bool,
    code: Code,
    seconds: Option<f64>,
    messages: Vec<String>,
}

#[derive(Default)]
struct Document {
    open: Vec<Element>,
    has_root: bool,
    /// Only lit's root has no name and holds suites whose name begins each class name.
    may_be_lit: bool,
    case: Option<Case>,
    tests: Vec<TestResult>,
    failures: usize,
}

pub fn read(reader: impl BufRead) -> Result<Vec<TestResult>, ReportError> {
    let mut reader = Reader::from_reader(reader);
    reader.config_mut().expand_empty_elements = true;
    let (mut document, mut buffer) = (Document::default(), Vec::new());
    loop {
        buffer.clear();
        let step = match reader.read_event_into(&mut buffer) {
            Ok(Event::Eof) if document.has_root && document.open.is_empty() => return Ok(document.tests),
            Ok(Event::Eof) => break,
            Ok(event) => document.read(event),
            Err(quick_xml::Error::Io(error)) => return Err(ReportError::Unreadable(error.to_string())),
            Err(quick_xml::Error::Syntax(error)) if error != SyntaxError::InvalidBangMarkup => break,
            // The file may break off inside a reference or a character.
            Err(quick_xml::Error::Encoding(_) | quick_xml::Error::IllFormed(IllFormedError::UnclosedReference))
                if reader.get_mut().fill_buf()?.is_empty() =>
            {
                break;
            }
            Err(error) => Err(error.into()),
        };
        if let Err(error) = step {
            let cause = error.source().unwrap_or(&*error);
            return Err(ReportError::Malformed(format!("{cause}, at byte {}", reader.buffer_position())));
        }
    }
    Err(ReportError::Truncated(format!("the XML breaks off after {} bytes", reader.buffer_position())))
}

impl Document {
    fn read(&mut self, event: Event) -> Checked {
        match event {
            Event::Start(tag) => {
                let element = self.start(&tag)?;
                self.open.push(element);
            }
            Event::End(_) => self.end()?,
            Event::Text(text) => self.add_text(&text.xml10_content()),
            Event::CData(text) => self.add_text(&text.xml10_content()),
            Event::GeneralRef(name) => self.add_text(&escape::unescape(&format!("&{};", &*name))?),
            Event::DocType(_) => return Err("it has a DOCTYPE, and entities are never expanded".into()),
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart) -> Checked<Element> {
        let attribute = |name: &str| -> Checked<String> {
            let Some(attribute) = tag.try_get_attribute(name)? else { return Ok(String::new()) };
            Ok(attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned())
        };
        let kind = tag.local_name().into_inner();
        if self.open.len() == MAX_DEPTH {
            return Err(format!("elements are nested more than {MAX_DEPTH} deep").into());
        } else if self.open.is_empty() {
            if std::mem::replace(&mut self.has_root, true) {
                return Err("a second document follows the first".into());
            } else if !matches!(kind, "testsuites" | "testsuite") {
                return Err(format!("its root is <{kind}>, not <testsuites> or <testsuite>").into());
            } else if attribute("name")? == "AllTests" && attribute("time")?.is_empty() {
                return Err(ONLY_A_LIST.into());
            }
            self.may_be_lit = kind == "testsuites" && attribute("name")?.is_empty();
        }
        Ok(match (kind, &mut self.case) {
            ("testsuites" | "testsuite", None) => Element::Suite {
                name: attribute("name")?,
                declares_failure: [attribute("failures")?, attribute("errors")?]
                    .iter()
                    .any(|count| count.trim().parse::<u64>().is_ok_and(|count| count > 0)),
                failures_before: self.failures,
            },
            ("testcase", None) => {
                let code = match (&*attribute("status")?, &*attribute("result")?) {
                    ("notrun" | "disabled", _) | (_, "suppressed") => Code::Excluded,
                    ("skipped", _) | (_, "skipped") => Code::Unsupported,
                    ("fail" | "failed", _) => Code::Fail,
                    _ => Code::Pass,
                };
                let (name, is_lit) = self.name_of(&attribute("classname")?, &attribute("name")?);
                self.case = Some(Case { name, is_lit, code, seconds: seconds(&attribute("time")?), messages: vec![] });
                Element::Case
            }
            ("testcase", Some(_)) => return Err("a <testcase> holds another".into()),
            ("failure" | "error" | "skipped", Some(case)) => {
                let message = attribute("message")?;
                case.code = match kind {
                    "failure" => Code::Fail,
                    "error" => Code::Unresolved,
                    _ if case.code != Code::Pass => case.code,
                    _ if case.is_lit && message == "User interrupt" => Code::Skipped,
                    _ if case.is_lit && message.starts_with("Test not selected") => Code::Excluded,
                    _ => Code::Unsupported,
                };
                Element::Verdict { message, text: String::new() }
            }
            ("failure" | "error", None) => return Err(format!("a <{kind}> belongs to no <testcase>").into()),
            ("flakyFailure" | "flakyError", Some(case)) if case.code == Code::Pass => {
                case.code = Code::FlakyPass;
                Element::Other
            }
            _ => Element::Other,
        })
    }

    /// A test's full name, and whether it is lit's.
    fn name_of(&self, class: &str, test: &str) -> (String, bool) {
        let suite = match self.open.last() {
            Some(Element::Suite { name, .. }) => name.as_str(),
            _ => "",
        };
        let directory = class.strip_prefix(suite).and_then(|rest| rest.strip_prefix('.'));
        match directory.filter(|directory| self.may_be_lit && !directory.contains('.')) {
            Some(directory) if directory == suite => (format!("{suite} :: {test}"), true),
            Some(directory) => {
                // lit wrote each dot as an underscore. Only a directory that is nothing else can be restored.
                let parts: Vec<_> = directory.split('/').map(|part| if part == "_" { "." } else { part }).collect();
                (format!("{suite} :: {}/{test}", parts.join("/")), true)
            }
            None if class == test && !test.is_empty() => (test.to_owned(), false),
            None => (case_name(if class.is_empty() { suite } else { class }, test), false),
        }
    }

    fn add_text(&mut self, more: &str) {
        if let Some(Element::Verdict { text, .. }) = self.open.last_mut() {
            text.push_str(more);
        }
    }

    fn end(&mut self) -> Checked {
        match self.open.pop() {
            Some(Element::Verdict { message, text }) => {
                if let Some(case) = &mut self.case {
                    case.messages.push(if text.trim().is_empty() { message } else { text });
                }
            }
            Some(Element::Case) => {
                if let Some(case) = self.case.take() {
                    self.failures += usize::from(case.code.is_failure());
                    self.tests.push(case.into_result());
                }
            }
            Some(Element::Suite { name, declares_failure: true, failures_before })
                if failures_before == self.failures =>
            {
                return Err(format!("the suite `{name}` counts failures, but none of its tests has one").into());
            }
            _ => {}
        }
        Ok(())
    }
}

impl Case {
    fn into_result(self) -> TestResult {
        let output = self.messages.join("\n");
        // lit writes every failing code as <failure>. The start of a shell test's output tells them apart.
        let mut status = output.lines().skip_while(|line| !line.starts_with("Exit Code: "));
        let code = match (status.next(), status.next()) {
            _ if !self.is_lit || self.code != Code::Fail => self.code,
            (_, Some(line)) if line.starts_with("Timeout: ") => Code::Timeout,
            (Some("Exit Code: 0"), _) => Code::Xpass,
            _ => Code::Fail,
        };
        TestResult::new(self.name, code, self.seconds, &output)
    }
}
