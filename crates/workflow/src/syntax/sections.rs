//! Reads the sections that workflows and jobs share, and those that Lockstep does not act on. The latter are checked,
//! so that a typo is still an error, and reported.

use super::place::Place;
use super::reader::{Fields, Reader};
use crate::concurrency::Concurrency;
use crate::data::Data;
use crate::diagnostic::unknown;
use crate::yaml::Node;
use crate::{Access, Permissions, Template};

pub(super) enum Shape {
    Unread,
    Any(Place),
    Text(Place),
    /// A mapping with these keys, of which the listed ones are required.
    Record(&'static [(&'static str, Shape)], &'static [&'static str]),
    /// A mapping with any keys.
    Each(&'static Shape),
    /// The first for a scalar, the second for a mapping.
    Either(&'static Shape, &'static Shape),
}

use Shape::{Any, Each, Either, Record, Text, Unread};

/// A key that fails what has it.
type Section = (&'static str, Shape);

pub(super) const JOB: &[Section] = &[
    ("services", Either(&Text(Place::JOB), &Each(&CONTAINER))),
    ("environment", Either(&Text(Place::JOB), &ENVIRONMENT)),
    ("snapshot", Any(Place::STEP_IF)),
    ("cancel-timeout-minutes", Text(Place::JOB)),
];

pub(super) const STEP: &[Section] = &[
    ("background", Any(Place::STEP)),
    ("wait", Any(Place::STEP)),
    ("wait-all", Any(Place::STEP)),
    ("cancel", Any(Place::STEP)),
    ("parallel", Unread),
];

const ENVIRONMENT: Shape = Record(
    &[("name", Text(Place::JOB)), ("url", Text(Place::RUNNING_JOB)), ("deployment", Text(Place::JOB))],
    &["name"],
);
const CREDENTIALS: Shape =
    Record(&[("username", Text(Place::RUNNING_JOB)), ("password", Text(Place::RUNNING_JOB))], &[]);
const CONTAINER: Shape = Either(
    &Text(Place::JOB),
    &Record(
        &[
            ("image", Text(Place::JOB)),
            ("options", Text(Place::JOB)),
            ("entrypoint", Text(Place::JOB)),
            ("command", Text(Place::JOB)),
            ("env", Any(Place::RUNNING_JOB)),
            ("ports", Any(Place::JOB)),
            ("volumes", Any(Place::JOB)),
            ("credentials", Either(&Text(Place::RUNNING_JOB), &CREDENTIALS)),
        ],
        &["image"],
    ),
);

impl Reader<'_> {
    pub fn permissions(&mut self, node: &Node) -> Permissions {
        if !node.is_mapping() {
            let all = self.choice(node, "value", &["read-all", "write-all"]);
            let access = if all.as_deref() == Some("write-all") { Access::Write } else { Access::Read };
            return Permissions::of(Permissions::SCOPES, access);
        }
        let mut permissions = Permissions::default();
        for entry in self.mapping(node).entries {
            // GitHub keeps adding scopes.
            if !Permissions::SCOPES.contains(&entry.key.as_str()) {
                self.warn(entry.at, unknown("permission", &entry.key, Permissions::SCOPES));
            }
            let access = self.choice(entry.value, "value", &["read", "write", "none"]);
            permissions.0.extend(access.and_then(|access| Some((entry.key, access.parse().ok()?))));
        }
        permissions
    }

    pub fn concurrency(&mut self, node: &Node, place: Place) -> Option<Concurrency> {
        if !node.is_mapping() {
            return Some(Concurrency { group: self.template(node, place), cancel_in_progress: None, queue: None });
        }
        let fields = self.fields(node, &["group", "cancel-in-progress", "queue"]);
        let cancel_in_progress = fields.get("cancel-in-progress").map(|it| self.setting(it, place, Template::flag));
        fields.get("queue").filter(|it| !it.is_expression()).map(|it| self.choice(it, "value", &["single", "max"]));
        let queue = fields.get("queue").map(|queue| self.template(queue, place));
        Some(Concurrency {
            group: self.require(&fields, "group").map(|it| self.template(it, place))?,
            cancel_in_progress,
            queue,
        })
    }

    pub fn container(&mut self, node: &Node) -> Data {
        self.check_shape(node, &CONTAINER);
        for entry in if node.is_mapping() { self.mapping(node).entries } else { Vec::new() } {
            match entry.key.as_str() {
                "ports" => self.warn(entry.at, "Lockstep maps no `ports`: a container has its worker's network"),
                "entrypoint" | "command" => self.warn(entry.at, format!("a job's container ignores `{}`", entry.key)),
                _ => {}
            }
        }
        self.data(node, Place::RUNNING_JOB)
    }

    pub fn sections(&mut self, fields: &Fields, sections: &[Section]) {
        for (key, shape) in sections {
            let Some(entry) = fields.entry(key) else { continue };
            self.unsupported(entry.at, format!("Lockstep does not support `{key}`"));
            self.check_shape(entry.value, shape);
        }
    }

    fn check_shape(&mut self, node: &Node, shape: &Shape) {
        match *shape {
            Unread => {}
            Any(place) => _ = self.data(node, place),
            Text(place) => _ = self.template(node, place),
            Either(scalar, mapping) => self.check_shape(node, if node.is_mapping() { mapping } else { scalar }),
            Each(shape) => self.mapping(node).entries.iter().for_each(|entry| self.check_shape(entry.value, shape)),
            Record(shapes, required) => {
                let fields = self.fields(node, &Vec::from_iter(shapes.iter().map(|(key, _)| *key)));
                for (key, shape) in shapes {
                    let value = if required.contains(key) { self.require(&fields, key) } else { fields.get(key) };
                    value.inspect(|value| self.check_shape(value, shape));
                }
            }
        }
    }
}

/// `own` and the keys of `sections`.
pub(super) fn keys(own: &[&'static str], sections: &[Section]) -> Vec<&'static str> {
    own.iter().copied().chain(sections.iter().map(|(key, _)| *key)).collect()
}
