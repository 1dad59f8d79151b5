//! Reads `jobs`.

use super::place::Place;
use super::reader::{Entry, Fields, Reader};
use super::sections;
use super::step::Defaults;
use crate::call::{Call, Secrets};
use crate::data::Data;
use crate::diagnostic::{Located, Position};
use crate::job::{self, Job, Strategy};
use crate::yaml::Node;
use crate::{Reference, Template};

const MAX_JOBS: usize = 512;

const COMMON_KEYS: &[&str] = &["name", "needs", "if", "strategy", "permissions", "concurrency"];
const RUNNING_KEYS: &[&str] =
    &["runs-on", "container", "steps", "env", "defaults", "outputs", "timeout-minutes", "continue-on-error"];
const CALLING_KEYS: &[&str] = &["uses", "with", "secrets"];

impl Reader<'_> {
    pub fn jobs(&mut self, node: &Node, defaults: &Defaults) -> Vec<Job> {
        let entries = self.mapping(node).entries;
        if node.is_mapping() && !(1..=MAX_JOBS).contains(&entries.len()) {
            self.error(node.at, format!("a workflow has from 1 to {MAX_JOBS} jobs, but this has {}", entries.len()));
            return Vec::new();
        }
        let keys: Vec<&str> = entries.iter().map(|entry| entry.key.as_str()).collect();
        for entry in entries.iter().filter(|entry| entry.value.child("steps").is_some()) {
            let outputs = entry.value.child("outputs").map_or(Some(Vec::new()), Node::keys);
            self.names.outputs.extend(outputs.map(|outputs| (entry.key.to_lowercase(), outputs)));
        }
        let read = |entry| {
            let ((job, needs_at), unsupported) = self.isolated(|reader| reader.job(entry, &keys, defaults));
            (Job { unsupported: self.first_unsupported.clone().or(unsupported), ..job }, needs_at)
        };
        let (mut jobs, positions): (Vec<Job>, Vec<Position>) = entries.iter().map(read).unzip();
        self.link(&mut jobs, &positions);
        jobs
    }

    /// The job, and where its `needs` is.
    fn job(&mut self, entry: &Entry, keys: &[&str], defaults: &Defaults) -> (Job, Position) {
        self.check_id(entry.at, &entry.key);
        let allowed = sections::keys(&[COMMON_KEYS, RUNNING_KEYS, CALLING_KEYS].concat(), sections::JOB);
        let fields = self.fields(entry.value, &allowed);
        let needs = fields.get("needs");
        let errors_before = self.errors.len();
        let indices = needs.map(|needs| self.needs(needs, keys)).unwrap_or_default();
        let names = indices.iter().map(|&index| keys[index].to_owned());
        (self.names.needs, self.names.steps) = ((self.errors.len() == errors_before).then(|| names.collect()), None);
        let matrix = fields.get("strategy").and_then(|strategy| strategy.child("matrix"));
        let includes = matrix.and_then(|matrix| matrix.child("include")).map(Node::one_or_many).unwrap_or_default();
        let axes: Option<Vec<_>> = matrix.into_iter().chain(includes).map(Node::keys).collect();
        self.names.matrix = axes.unwrap_or_default().concat();
        self.sections(&fields, sections::JOB);
        let body = match fields.entry("uses") {
            Some(_) => Job { call: self.call(&fields), ..Job::default() },
            None => self.running_job(&fields, defaults),
        };
        let strategy = fields.get("strategy").map(|strategy| self.strategy(strategy));
        let job = Job {
            key: entry.key.clone(),
            at: entry.at,
            name: fields.get("name").map(|name| self.template(name, Place::JOB)),
            needs: indices,
            condition: fields.get("if").map(|condition| self.condition(condition, Place::JOB_IF)),
            strategy,
            permissions: fields.get("permissions").map(|permissions| self.permissions(permissions)),
            concurrency: fields.get("concurrency").and_then(|it| self.concurrency(it, Place::JOB)),
            ..body
        };
        (job, needs.map_or(entry.at, |needs| needs.at))
    }

    fn call(&mut self, fields: &Fields) -> Option<Call> {
        self.forbid(fields, RUNNING_KEYS, "uses");
        let with = self.entries(fields, "with").into_iter();
        let with = with.map(|it| Located { at: it.at, value: (it.key, self.data(it.value, Place::JOB)) }).collect();
        let secrets = match fields.get("secrets") {
            Some(word) if !word.is_mapping() => self.choice(word, "value", &["inherit"]).map(|_| Secrets::Inherit),
            _ => {
                let entries = self.entries(fields, "secrets");
                let names = entries.iter().map(|entry| Located { at: entry.at, value: entry.key.clone() }).collect();
                Some(Secrets::Named { names, values: self.variables_from(entries, Place::JOB_ENV) })
            }
        };
        let uses = self.require(fields, "uses")?;
        let written = Located { at: uses.at, value: self.text(uses)? };
        let mut target = self.accept(written.try_with(|text| Reference::parse(text)))?;
        // A path is in the caller's own repository and commit.
        target.revision = target.revision.or_else(|| self.revision.clone());
        Some(Call { target: Located { at: uses.at, value: target }, with, secrets: secrets? })
    }

    fn running_job(&mut self, fields: &Fields, workflow_defaults: &Defaults) -> Job {
        self.forbid(fields, CALLING_KEYS, "steps");
        let defaults = self.defaults(fields.get("defaults"), Place::JOB_DEFAULTS).or(workflow_defaults);
        let steps = self.require(fields, "steps").map(|steps| self.steps(steps, &defaults)).unwrap_or_default();
        let outputs = fields.get("outputs").map(|outputs| self.variables(outputs, Place::RUNNING_JOB).value);
        Job {
            runs_on: self.require(fields, "runs-on").map(|runs_on| self.runs_on(runs_on)),
            env: fields.get("env").map(|env| self.variables(env, Place::JOB_ENV)),
            outputs: outputs.unwrap_or_default(),
            timeout_minutes: fields.get("timeout-minutes").map(|it| self.setting(it, Place::JOB, Template::minutes)),
            continue_on_error: fields.get("continue-on-error").map(|it| self.setting(it, Place::JOB, Template::flag)),
            container: fields.get("container").map(|container| self.container(container)),
            steps,
            ..Job::default()
        }
    }

    fn runs_on(&mut self, node: &Node) -> Located<Data> {
        if node.is_mapping() {
            self.fields(node, &["group", "labels"]);
        }
        self.structure(node, Place::JOB, job::labels)
    }

    /// Located at its matrix, if it has one.
    fn strategy(&mut self, node: &Node) -> Located<Data> {
        if node.is_expression() {
            return Located { at: node.at, value: self.data(node, Place::STRATEGY) };
        }
        let (mut at, mut settings) = (node.at, indexmap::IndexMap::new());
        let entries = self.fields(node, &["matrix", "fail-fast", "max-parallel"]).entries;
        for entry in entries.into_iter().filter(|entry| !entry.value.is_null()) {
            let alone = |data: &Data| Data::Mapping([(entry.key.clone(), data.clone())].into());
            let setting =
                self.structure(entry.value, Place::STRATEGY, |it, scope| Strategy::evaluate(&alone(it), scope));
            if entry.key == "matrix" {
                at = setting.at;
            }
            settings.insert(entry.key, setting.value);
        }
        Located { at, value: Data::Mapping(settings) }
    }
}
