//! A YAML tree with positions, bounded in depth and in size however it uses aliases.

use std::collections::HashMap;
use std::rc::Rc;

// Like GitHub, and unlike the standard, it lets a `]` or a quoted line stand as far left as its key.
use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use serde_json::Value as Json;

use crate::diagnostic::{Position, Problem, quote};
use crate::expression::{Value, parse_number};

const MAX_DEPTH: usize = 50;
const MAX_EXPANDED_MIB: usize = 4;
/// What a node counts for besides its text, so that empty ones aren't free.
const NODE_BYTES: usize = 16;

/// An alias is the node that it refers to, position and all.
#[derive(Clone)]
pub(crate) struct Node {
    pub at: Position,
    content: Rc<Content>,
}

pub(crate) enum Content {
    Scalar(Json),
    List(Vec<Node>),
    Mapping(Vec<(Node, Node)>),
}

impl Node {
    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content(), Content::Scalar(Json::Null))
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.content(), Content::Mapping(_))
    }

    pub fn is_expression(&self) -> bool {
        matches!(self.content(), Content::Scalar(Json::String(text)) if text.starts_with("${{"))
    }

    /// The items of a list, or the node itself: most lists in a workflow may be written as their only item.
    pub fn one_or_many(&self) -> &[Node] {
        match self.content() {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn child(&self, key: &str) -> Option<&Node> {
        let Content::Mapping(pairs) = self.content() else { return None };
        pairs.iter().find(|(name, _)| matches!(name.content(), Content::Scalar(name) if name == key)).map(|(_, it)| it)
    }

    /// Those of a mapping, if all are plain text.
    pub fn keys(&self) -> Option<Vec<String>> {
        let Content::Mapping(pairs) = self.content() else { return None };
        let text = |(key, _): &(Node, Node)| match key.content() {
            Content::Scalar(Json::String(text)) if !text.contains("${{") => Some(text.clone()),
            _ => None,
        };
        pairs.iter().map(text).collect()
    }

    pub fn kind(&self) -> &'static str {
        match self.content() {
            Content::Scalar(Json::Null) => "nothing",
            Content::Scalar(_) => "a single value",
            Content::List(_) => "a list",
            Content::Mapping(_) => "a mapping",
        }
    }
}

pub(crate) fn load(source: &str) -> Result<Node, Problem> {
    let mut loader = Loader { events: Parser::new_from_str(source), anchors: HashMap::new(), bytes: 0, deepest: 0 };
    let root =
        loader.node(0)?.ok_or(Problem::new(Position::START, "the file is empty; a workflow needs `on` and `jobs`"))?;
    match loader.node(0)? {
        Some(second) if !second.is_null() => {
            Err(Problem::new(second.at, "a second YAML document starts here; give each workflow its own file"))
        }
        _ => Ok(root),
    }
}

struct Loader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    /// The size so far, with aliases expanded.
    bytes: usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
}

#[derive(Clone)]
struct Anchored {
    node: Node,
    bytes: usize,
    height: usize,
}

impl Loader<'_> {
    /// The next node, or `None` at the end of the enclosing collection.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Problem> {
        let Some(next) = self.events.next() else { return Ok(None) };
        let (event, span) =
            next.map_err(|error| Problem::new(position(error.marker()), format!("invalid YAML: {}", error.info())))?;
        let at = position(&span.start);
        let (bytes_before, deepest_before) = (self.bytes, self.deepest);
        let (anchor, content) = match event {
            Event::StreamEnd { .. } | Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
            Event::Alias { anchor_id: anchor, .. } => {
                let target = self.anchors.get(&anchor).cloned();
                let target = target.ok_or(Problem::new(at, "this alias is inside the value that it refers to"))?;
                self.count(at, target.bytes, depth + target.height)?;
                self.deepest = self.deepest.max(deepest_before);
                return Ok(Some(target.node));
            }
            Event::Scalar { value: text, style, anchor_id: anchor, tag, .. } => {
                self.count(at, NODE_BYTES + text.len(), depth)?;
                let value = match tag.as_ref().map(|tag| tag.core_suffix()) {
                    None if matches!(style, ScalarStyle::Plain { .. }) => typed(&text).unwrap_or_else(|| text.into()),
                    None | Some(Some("str")) => text.into(),
                    Some(Some(_)) => typed(&text)
                        .ok_or_else(|| Problem::new(at, format!("{} does not fit its YAML tag", quote(&text))))?,
                    // Or `if: ! cancelled()` would quietly lose its `!`.
                    Some(None) => {
                        return Err(Problem::new(at, "YAML takes a leading `!` for a tag; put the value in quotes"));
                    }
                };
                (anchor, Rc::new(Content::Scalar(value)))
            }
            Event::SequenceStart { anchor_id: anchor, .. } => {
                (anchor, Rc::new(Content::List(self.children(at, depth)?)))
            }
            Event::MappingStart { anchor_id: anchor, .. } => {
                let mut children = self.children(at, depth)?.into_iter();
                let pairs = std::iter::from_fn(|| children.next().zip(children.next()));
                (anchor, Rc::new(Content::Mapping(pairs.collect())))
            }
            _ => return self.node(depth),
        };
        let anchored =
            Anchored { node: Node { at, content }, bytes: self.bytes - bytes_before, height: self.deepest - depth };
        self.deepest = self.deepest.max(deepest_before);
        if anchor != 0 {
            self.anchors.insert(anchor, anchored.clone());
        }
        Ok(Some(anchored.node))
    }

    fn children(&mut self, at: Position, depth: usize) -> Result<Vec<Node>, Problem> {
        self.count(at, NODE_BYTES, depth)?;
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    fn count(&mut self, at: Position, bytes: usize, depth: usize) -> Result<(), Problem> {
        self.bytes += bytes;
        self.deepest = depth;
        if depth > MAX_DEPTH {
            return Err(Problem::new(at, format!("the YAML is nested more than {MAX_DEPTH} levels deep")));
        }
        if self.bytes > MAX_EXPANDED_MIB << 20 {
            let message = format!("the workflow takes more than {MAX_EXPANDED_MIB} MiB with its aliases expanded");
            return Err(Problem::new(at, message));
        }
        Ok(())
    }
}

/// By YAML 1.2, in which `on` and `yes` are text.
fn typed(text: &str) -> Option<Json> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => Value::Number(parse_number(text).filter(|number| number.is_finite())?).into_json(),
    })
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}
