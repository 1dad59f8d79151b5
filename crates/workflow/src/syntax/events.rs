//! Reads `on`.

use super::place::Place;
use super::reader::{Fields, Reader};
use crate::Cron;
use crate::diagnostic::{Position, Problem};
use crate::filter::{Filter, Pattern};
use crate::trigger::{Trigger, Triggers};
use crate::yaml::Node;

#[rustfmt::skip]
const EVENTS: &[&str] = &[
    "pull_request", "push", "branch_protection_rule", "check_run", "check_suite", "create", "delete", "deployment",
    "deployment_status", "discussion", "discussion_comment", "fork", "gollum", "image_version", "issue_comment",
    "issues", "label", "merge_group", "milestone", "page_build", "project", "project_card", "project_column", "public",
    "pull_request_comment", "pull_request_review", "pull_request_review_comment", "pull_request_target",
    "registry_package", "release", "repository_dispatch", "schedule", "status", "watch", "workflow_call",
    "workflow_dispatch", "workflow_run",
];

#[rustfmt::skip]
const PULL_REQUEST_TYPES: &[&str] = &[
    "opened", "synchronize", "reopened", "closed", "edited", "labeled", "unlabeled", "assigned", "unassigned",
    "ready_for_review", "converted_to_draft", "locked", "unlocked", "milestoned", "demilestoned", "enqueued",
    "dequeued", "review_requested", "review_request_removed", "auto_merge_enabled", "auto_merge_disabled", "stacked",
];

const PULL_REQUEST_KEYS: &[&str] = &["types", "branches", "branches-ignore", "paths", "paths-ignore"];
const MERGE_GROUP_KEYS: &[&str] = &["types", "branches", "branches-ignore"];
const PUSH_KEYS: &[&str] = &["branches", "branches-ignore", "tags", "tags-ignore", "paths", "paths-ignore"];

impl Reader<'_> {
    pub fn triggers(&mut self, on: &Node) -> Triggers {
        let mut triggers = Triggers::default();
        if on.is_mapping() {
            for entry in self.mapping(on).entries {
                self.event(&mut triggers, entry.at, &entry.key, Some(entry.value));
            }
        } else {
            for item in on.one_or_many() {
                self.text(item).inspect(|name| self.event(&mut triggers, item.at, name, None));
            }
        }
        triggers
    }

    fn event(&mut self, triggers: &mut Triggers, at: Position, name: &str, settings: Option<&Node>) {
        match name {
            "pull_request" => {
                triggers.pull_request = Some(self.trigger(settings, PULL_REQUEST_KEYS, PULL_REQUEST_TYPES))
            }
            "merge_group" => {
                triggers.merge_group = Some(self.trigger(settings, MERGE_GROUP_KEYS, &["checks_requested"]))
            }
            "push" => triggers.push = Some(self.trigger(settings, PUSH_KEYS, &[])),
            "schedule" => {
                let items = settings.filter(|it| !it.is_null()).map(Node::one_or_many).unwrap_or_default();
                triggers.schedule = items.iter().filter_map(|item| self.cron(item)).collect();
            }
            "workflow_dispatch" => triggers.dispatch = Some(self.dispatch_inputs(settings)),
            "workflow_call" => triggers.call = Some(self.call_interface(settings)),
            _ if self.is_known(at, "event", name, EVENTS) => {
                let problem = Problem::new(at, format!("Lockstep never starts a workflow on `{name}`"));
                self.warn(at, &problem.message);
                triggers.missed.extend(matches!(name, "pull_request_target" | "workflow_run").then_some(problem));
                settings.map(|settings| self.data(settings, Place::NOWHERE));
            }
            _ => {}
        }
    }

    fn cron(&mut self, node: &Node) -> Option<Cron> {
        let fields = self.fields(node, &["cron", "timezone"]);
        let timezone = fields.get("timezone").and_then(|name| self.text(name));
        let written = self.require(&fields, "cron")?;
        let cron = Cron { expression: self.text(written)?, timezone };
        let first = cron.next(jiff::Timestamp::UNIX_EPOCH).map_err(|message| Problem::new(written.at, message));
        if self.accept(first)?.is_none() {
            self.warn(written.at, "this time never comes");
        }
        Some(cron)
    }

    fn trigger(&mut self, settings: Option<&Node>, keys: &[&str], known_types: &[&str]) -> Trigger {
        let Some(fields) = settings.map(|settings| self.fields(settings, keys)) else { return Trigger::default() };
        let types = fields.get("types").map(Node::one_or_many).unwrap_or_default();
        Trigger {
            types: types.iter().filter_map(|kind| self.choice(kind, "activity type", known_types)).collect(),
            branches: self.filter(&fields, "branches"),
            tags: self.filter(&fields, "tags"),
            paths: self.filter(&fields, "paths"),
        }
    }

    fn filter(&mut self, fields: &Fields, key: &str) -> Option<Filter> {
        let (only, ignored) = (fields.get(key), fields.get(&format!("{key}-ignore")));
        if let (Some(_), Some(ignored)) = (only, ignored) {
            // GitHub, too, reads such a file and then fails its runs.
            self.unsupported(ignored.at, format!("`{key}` and `{key}-ignore` cannot be combined; use `!` in `{key}`"));
        }
        let list = only.or(ignored)?;
        let patterns: Vec<Option<Pattern>> = list.one_or_many().iter().map(|item| self.pattern(item)).collect();
        let patterns: Vec<Pattern> = patterns.into_iter().collect::<Option<_>>()?;
        self.accept(Filter::new(&patterns, only.is_none()).map_err(|message| Problem::new(list.at, message)))
    }

    fn pattern(&mut self, node: &Node) -> Option<Pattern> {
        let text = self.text(node)?;
        self.accept(Pattern::parse(&text).map_err(|message| Problem::new(node.at, message)))
    }
}
