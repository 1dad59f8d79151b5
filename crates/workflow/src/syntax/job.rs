//! Reads `jobs`.

use super::place::Place;
use super::reader::{Entry, Fields, Reader};
use super::sections;
use super::step::Defaults;
use crate::Template;
use crate::data::Data;
use crate::diagnostic::{Located, Position};
use crate::job::{self, Job, Strategy};
use crate::yaml::Node;

const MAX_JOBS: usize = 512;

const COMMON_KEYS: &[&str] = &["name", "needs", "if", "strategy"];
const RUNNING_KEYS: &[&str] =
    &["runs-on", "steps", "env", "defaults", "outputs", "timeout-minutes", "continue-on-error"];
const CALLING_KEYS: &[&str] = &["uses", "with", "secrets"];

impl Reader<'_> {
    pub fn jobs(&mut self, node: &Node, defaults: &Defaults) -> Vec<Job> {
        let entries = self.mapping(node).entries;
        if node.is_mapping() && !(1..=MAX_JOBS).contains(&entries.len()) {
            self.error(node.at, format!("a workflow has from 1 to {MAX_JOBS} jobs, but this has {}", entries.len()));
            return Vec::new();
        }
        let keys: Vec<&str> = entries.iter().map(|entry| entry.key.as_str()).collect();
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
        self.sections(&fields, sections::JOB);
        let body = match fields.entry("uses") {
            Some(uses) => self.calling_job(&fields, uses),
            None => self.running_job(&fields, defaults),
        };
        let needs = fields.get("needs");
        let job = Job {
            key: entry.key.clone(),
            at: entry.at,
            name: fields.get("name").map(|name| self.template(name, Place::JOB)),
            needs: needs.map(|needs| self.needs(needs, keys)).unwrap_or_default(),
            condition: fields.get("if").map(|condition| self.condition(condition, Place::JOB_IF)),
            strategy: fields.get("strategy").map(|strategy| self.strategy(strategy)).unwrap_or_default(),
            ..body
        };
        (job, needs.map_or(entry.at, |needs| needs.at))
    }

    fn calling_job(&mut self, fields: &Fields, uses: &Entry) -> Job {
        self.unsupported(uses.at, "Lockstep does not support reusable workflows; write the jobs in this file");
        self.forbid(fields, RUNNING_KEYS, "uses");
        self.require(fields, "uses").and_then(|path| self.text(path));
        fields.get("with").map(|with| self.variables(with, Place::JOB));
        fields.get("secrets").map(|secrets| self.data(secrets, Place::JOB_ENV));
        Job::default()
    }

    fn running_job(&mut self, fields: &Fields, workflow_defaults: &Defaults) -> Job {
        self.forbid(fields, CALLING_KEYS, "steps");
        let defaults = self.defaults(fields.get("defaults"), Place::JOB_DEFAULTS).or(workflow_defaults);
        let outputs = fields.get("outputs").map(|outputs| self.variables(outputs, Place::RUNNING_JOB).value);
        Job {
            runs_on: self.require(fields, "runs-on").and_then(|runs_on| self.runs_on(runs_on)),
            env: fields.get("env").map(|env| self.variables(env, Place::JOB_ENV)),
            outputs: outputs.unwrap_or_default(),
            timeout_minutes: fields.get("timeout-minutes").map(|it| self.setting(it, Place::JOB, Template::minutes)),
            continue_on_error: fields.get("continue-on-error").map(|it| self.setting(it, Place::JOB, Template::flag)),
            steps: self.require(fields, "steps").map(|steps| self.steps(steps, &defaults)).unwrap_or_default(),
            ..Job::default()
        }
    }

    fn runs_on(&mut self, mut labels: &Node) -> Option<Located<Data>> {
        if labels.is_mapping() {
            let fields = self.fields(labels, &["group", "labels"]);
            if let Some(group) = fields.entry("group") {
                self.unsupported(group.at, "Lockstep does not support runner groups; choose the pool with labels");
                return None;
            }
            labels = self.require(&fields, "labels")?;
        }
        Some(self.structure(labels, Place::JOB, job::labels))
    }

    fn strategy(&mut self, node: &Node) -> Strategy {
        if node.is_expression() {
            self.unsupported(node.at, "Lockstep does not support an expression for `strategy`; give it to `matrix`");
            return Strategy::default();
        }
        let fields = self.fields(node, &["matrix", "fail-fast", "max-parallel"]);
        Strategy {
            matrix: fields.get("matrix").map(|matrix| self.structure(matrix, Place::STRATEGY, job::legs)),
            fail_fast: fields.get("fail-fast").map(|it| self.setting(it, Place::STRATEGY, Template::flag)),
            max_parallel: fields.get("max-parallel").map(|it| self.setting(it, Place::STRATEGY, Template::count)),
        }
    }
}
