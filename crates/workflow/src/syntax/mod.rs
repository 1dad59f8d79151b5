//! Reads a workflow or an action. Reading goes on after an error, so that one pass finds them all.

mod action;
mod dynamic;
mod events;
mod graph;
mod interface;
mod job;
mod place;
mod reader;
mod sections;
mod step;
mod strays;

use std::path::Path;

use self::place::Place;
use self::reader::Reader;
use crate::diagnostic::{Diagnostic, Position};
use crate::yaml::{self, Node};
use crate::{Definition, Reference, Workflow, without_bom};

const MAX_FILE_MIB: usize = 1;
const KEYS: &[&str] =
    &["name", "description", "run-name", "on", "env", "defaults", "permissions", "concurrency", "jobs"];

type Parsed<T> = Result<T, Vec<Diagnostic>>;

/// Reads the workflow in `bytes`, or gives its errors and then its warnings. `path` is for names and messages.
/// One that calls others has to come from a [`crate::Library`].
pub fn parse(path: &str, bytes: &[u8]) -> Parsed<Workflow> {
    parse_workflow(&Reference::local(path), bytes)
}

pub(crate) fn parse_workflow(file: &Reference, bytes: &[u8]) -> Parsed<Workflow> {
    let (workflow, warnings) = read(&file.to_string(), bytes, |reader, root| reader.workflow(root, file))?;
    Ok(Workflow { warnings, ..workflow })
}

pub fn parse_action(path: &str, bytes: &[u8]) -> Parsed<Definition> {
    let (definition, warnings) = read(path, bytes, |reader, root| reader.definition(root))?;
    Ok(Definition { warnings, ..definition })
}

fn read<T>(path: &str, bytes: &[u8], whole: impl FnOnce(&mut Reader, &Node) -> T) -> Parsed<(T, Vec<Diagnostic>)> {
    let limit = MAX_FILE_MIB << 20;
    let source = String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]);
    let source = without_bom(&source).replace("\r\n", "\n");
    let mut reader = Reader::new(path, &source);
    let mut value = None;
    if bytes.len() > limit {
        reader.error(Position::START, format!("the file is larger than {MAX_FILE_MIB} MiB; split it"));
    } else if str::from_utf8(bytes).is_err() {
        let at = reader.positions_of("\u{fffd}").first().copied().unwrap_or(Position::START);
        reader.error(at, "the file is not UTF-8; save it in that encoding");
    } else if let Some(&at) = reader.positions_of("\0").first() {
        // The YAML parser would take it for the end of the file.
        reader.error(at, "the file holds a NUL character; save it as UTF-8 text");
    } else {
        value = reader.accept(yaml::load(&source)).map(|root| whole(&mut reader, &root));
    }
    match (value, reader.finish()) {
        (Some(value), Ok(warnings)) => Ok((value, warnings)),
        (_, Ok(diagnostics) | Err(diagnostics)) => Err(diagnostics),
    }
}

impl Reader<'_> {
    fn workflow(&mut self, root: &Node, file: &Reference) -> Workflow {
        self.revision = file.revision.clone();
        let fields = self.fields(root, KEYS);
        let stem = Path::new(&file.path).file_stem().unwrap_or_default().to_string_lossy();
        let name = fields.get("name").and_then(|name| self.text(name)).filter(|name| !name.trim().is_empty());
        let triggers = self.require(&fields, "on").map(|on| self.triggers(on)).unwrap_or_default();
        self.names.inputs = Some(triggers.inputs().map(|input| input.name.clone()).collect());
        let run_name = fields.get("run-name").map(|name| self.template(name, Place::WORKFLOW).value);
        let permissions = fields.get("permissions").map(|permissions| self.permissions(permissions));
        let concurrency = fields.get("concurrency").and_then(|it| self.concurrency(it, Place::WORKFLOW));
        let env = fields.get("env").map(|env| self.variables(env, Place::WORKFLOW_ENV));
        let defaults = self.defaults(fields.get("defaults"), Place::NOWHERE);
        let jobs = self.require(&fields, "jobs").map(|jobs| self.jobs(jobs, &defaults)).unwrap_or_default();
        Workflow {
            path: self.path.to_owned(),
            name: name.unwrap_or(stem.into_owned()),
            warnings: Vec::new(),
            run_name,
            triggers,
            env,
            permissions,
            concurrency,
            order: graph::order(&jobs),
            jobs,
            jobs_at: fields.entry("jobs").map_or(Position::START, |entry| entry.at),
            outline: std::mem::take(&mut self.outline),
            called: Default::default(),
        }
    }
}
