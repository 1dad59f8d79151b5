//! Valid sections that Lockstep does not act on. They are checked, so that a typo is still an error, and reported.

use super::place::Place;
use super::reader::{Fields, Reader};
use crate::yaml::Node;

pub(super) enum Shape {
    Unread,
    Any(Place),
    Text(Place),
    Choice(&'static [&'static str]),
    /// A mapping with these keys, of which the listed ones are required.
    Record(&'static [(&'static str, Shape)], &'static [&'static str]),
    /// A mapping with any keys.
    Each(&'static Shape),
    /// The first for a scalar, the second for a mapping.
    Either(&'static Shape, &'static Shape),
}

pub(super) enum Effect {
    /// The job does the same work without it.
    Warns,
    Fails,
}

use Effect::{Fails, Warns};
use Shape::{Any, Choice, Each, Either, Record, Text, Unread};

type Section = (&'static str, Effect, Shape);

pub(super) const WORKFLOW: &[Section] = &[
    ("run-name", Warns, Text(Place::WORKFLOW)),
    ("permissions", Warns, PERMISSIONS),
    ("concurrency", Warns, CONCURRENCY),
];

pub(super) const JOB: &[Section] = &[
    ("permissions", Warns, PERMISSIONS),
    ("concurrency", Warns, CONCURRENCY),
    ("container", Fails, CONTAINER),
    ("services", Fails, Either(&Text(Place::JOB), &Each(&CONTAINER))),
    ("environment", Fails, Either(&Text(Place::JOB), &ENVIRONMENT)),
    ("snapshot", Fails, Any(Place::STEP_IF)),
    ("cancel-timeout-minutes", Fails, Text(Place::JOB)),
];

pub(super) const STEP: &[Section] = &[
    ("background", Fails, Any(Place::STEP)),
    ("wait", Fails, Any(Place::STEP)),
    ("wait-all", Fails, Any(Place::STEP)),
    ("cancel", Fails, Any(Place::STEP)),
    ("parallel", Fails, Unread),
];

const PLAIN: Shape = Text(Place::NOWHERE);
const FLAG: Shape = Choice(&["true", "false"]);
const PERMISSIONS: Shape = Either(&Choice(&["read-all", "write-all"]), &Each(&Choice(&["read", "write", "none"])));
const CONCURRENCY: Shape = Either(
    &Text(Place::JOB),
    &Record(
        &[("group", Text(Place::JOB)), ("cancel-in-progress", Text(Place::JOB)), ("queue", Text(Place::JOB))],
        &["group"],
    ),
);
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

const CALL_INPUT: Shape = Record(
    &[
        ("type", Choice(&["string", "number", "boolean"])),
        ("description", Unread),
        ("required", FLAG),
        ("default", Text(Place::WORKFLOW)),
    ],
    &["type"],
);
pub(super) const WORKFLOW_CALL: Shape = Record(
    &[
        ("inputs", Each(&CALL_INPUT)),
        ("secrets", Each(&Record(&[("description", Unread), ("required", FLAG)], &[]))),
        ("outputs", Each(&Record(&[("description", Unread), ("value", Text(Place::WORKFLOW_OUTPUT))], &["value"]))),
    ],
    &[],
);

const DISPATCH_INPUT: Shape = Record(
    &[
        ("type", Choice(&["string", "number", "boolean", "choice", "environment"])),
        ("description", Unread),
        ("required", FLAG),
        ("default", PLAIN),
        ("options", Any(Place::NOWHERE)),
    ],
    &[],
);
pub(super) const WORKFLOW_DISPATCH: Shape = Record(&[("inputs", Each(&DISPATCH_INPUT))], &[]);

impl Reader<'_> {
    pub fn sections(&mut self, fields: &Fields, sections: &[Section]) {
        for (key, effect, shape) in sections {
            let Some(entry) = fields.entry(key) else { continue };
            match effect {
                Warns => self.warn(entry.at, format!("Lockstep ignores `{key}`")),
                Fails => self.unsupported(entry.at, format!("Lockstep does not support `{key}`")),
            }
            self.isolated(|reader| reader.check_shape(entry.value, shape));
        }
    }

    pub fn check_shape(&mut self, node: &Node, shape: &Shape) {
        match *shape {
            Unread => {}
            Any(place) => _ = self.data(node, place),
            Text(place) => _ = self.template(node, place),
            Choice(choices) => _ = self.choice(node, "value", choices),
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
    own.iter().copied().chain(sections.iter().map(|(key, ..)| *key)).collect()
}
