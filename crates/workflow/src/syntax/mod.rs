//! Reads a workflow file. Reading goes on after an error, so that one pass finds them all.

mod dynamic;
mod events;
mod graph;
mod job;
mod place;
mod reader;
mod sections;
mod step;

use std::path::Path;

use self::place::Place;
use self::reader::Reader;
use crate::diagnostic::{Diagnostic, Position};
use crate::yaml::{self, Node};
use crate::{Workflow, without_bom};

const MAX_FILE_MIB: usize = 1;
const KEYS: &[&str] = &["name", "description", "on", "env", "defaults", "jobs"];

/// Reads the workflow in `bytes`, or gives its errors in the order of the file. `path` is for names and messages.
pub fn parse(path: &str, bytes: &[u8]) -> Result<Workflow, Vec<Diagnostic>> {
    let limit = MAX_FILE_MIB << 20;
    let source = String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]);
    let source = without_bom(&source).replace("\r\n", "\n");
    let mut reader = Reader::new(path, &source);
    let mut workflow = None;
    if bytes.len() > limit {
        reader.error(Position::START, format!("the file is larger than {MAX_FILE_MIB} MiB; split the workflow"));
    } else if str::from_utf8(bytes).is_err() {
        let at = reader.positions_of("\u{fffd}").first().copied().unwrap_or(Position::START);
        reader.error(at, "the file is not UTF-8; save it in that encoding");
    } else if let Some(&at) = reader.positions_of("\0").first() {
        // The YAML parser would take it for the end of the file.
        reader.error(at, "the file holds a NUL character; save it as UTF-8 text");
    } else {
        workflow = reader.accept(yaml::load(&source)).map(|root| reader.workflow(&root));
    }
    match (workflow, reader.finish()) {
        (Some(workflow), Ok(warnings)) => Ok(Workflow { warnings, ..workflow }),
        (_, Ok(diagnostics) | Err(diagnostics)) => Err(diagnostics),
    }
}

impl Reader<'_> {
    fn workflow(&mut self, root: &Node) -> Workflow {
        let fields = self.fields(root, &sections::keys(KEYS, sections::WORKFLOW));
        self.sections(&fields, sections::WORKFLOW);
        let stem = Path::new(self.path).file_stem().unwrap_or_default().to_string_lossy();
        let name = fields.get("name").and_then(|name| self.text(name)).filter(|name| !name.trim().is_empty());
        let triggers = self.require(&fields, "on").map(|on| self.triggers(on)).unwrap_or_default();
        let env = fields.get("env").map(|env| self.variables(env, Place::WORKFLOW_ENV));
        let defaults = self.defaults(fields.get("defaults"), Place::NOWHERE);
        Workflow {
            path: self.path.to_owned(),
            name: name.unwrap_or(stem.into_owned()),
            warnings: Vec::new(),
            triggers,
            env,
            jobs: self.require(&fields, "jobs").map(|jobs| self.jobs(jobs, &defaults)).unwrap_or_default(),
        }
    }
}
