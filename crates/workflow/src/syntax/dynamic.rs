//! Reads values that may hold expressions.

use serde_json::Value as Json;

use super::place::Place;
use super::reader::{Entry, Reader};
use crate::data::{Data, is_insertion};
use crate::diagnostic::{Located, Position};
use crate::expression::Term;
use crate::template::{OPENING, Opening, SyntaxError};
use crate::yaml::{Content, Node};
use crate::{Condition, Contexts, ExpressionError, Scope, Template, Variables};

impl Reader<'_> {
    pub fn template(&mut self, node: &Node, place: Place) -> Located<Template> {
        self.parsed(node, place, Template::parse)
    }

    pub fn condition(&mut self, node: &Node, place: Place) -> Located<Condition> {
        let Located { at, value } = self.parsed(node, place, |source| Condition::parse(source).map(|it| it.0));
        if value.is_mixed() {
            let remedy = "put all of it, with no space or line break around, inside one `${{ }}`";
            self.warn(at, format!("this condition is text, which is true unless it is empty; {remedy}"));
        }
        Located { at, value: Condition(value) }
    }

    /// A template that will be read by `convert`, which is tried at once if there is no expression in it.
    pub fn setting<T>(
        &mut self,
        node: &Node,
        place: Place,
        convert: fn(&Template, &Scope) -> Result<T, ExpressionError>,
    ) -> Located<Template> {
        let setting = self.template(node, place);
        if setting.value.is_constant() && !setting.value.source().is_empty() {
            self.accept(setting.try_with(|it| convert(it, &Scope::new(&Contexts::new()))));
        }
        setting
    }

    /// Like [`Self::setting`], for a list or mapping.
    pub fn structure<T>(
        &mut self,
        node: &Node,
        place: Place,
        convert: impl Fn(&Data, &Scope) -> Result<T, String>,
    ) -> Located<Data> {
        let errors_before = self.errors.len();
        let structure = Located { at: node.at, value: self.data(node, place) };
        let read_in_full = self.errors.len() == errors_before && self.first_unsupported.is_none();
        if read_in_full && structure.value.is_constant() {
            self.accept(structure.try_with(|it| convert(it, &Scope::new(&Contexts::new()))));
        }
        structure
    }

    pub fn data(&mut self, node: &Node, place: Place) -> Data {
        match node.content() {
            Content::Scalar(Json::Null) => Data::Null,
            Content::Scalar(Json::Bool(flag)) => Data::Flag(*flag),
            Content::Scalar(Json::Number(number)) => Data::Number(number.clone()),
            Content::Scalar(_) => Data::Text(self.template(node, place).value),
            Content::List(items) => Data::List(items.iter().map(|item| self.data(item, place)).collect()),
            Content::Mapping(_) => {
                let entries = self.mapping(node).entries;
                self.data_mapping(entries, place, |reader, value| reader.data(value, place))
            }
        }
    }

    pub fn variables(&mut self, node: &Node, place: Place) -> Located<Variables> {
        let value = if node.is_expression() {
            Variables(self.data(node, place))
        } else {
            let entries = self.mapping(node).entries;
            self.variables_from(entries, place)
        };
        Located { at: node.at, value }
    }

    pub fn variables_from(&mut self, entries: Vec<Entry>, place: Place) -> Variables {
        Variables(self.data_mapping(entries, place, |reader, value| Data::Text(reader.template(value, place).value)))
    }

    fn data_mapping(&mut self, entries: Vec<Entry>, place: Place, read: impl Fn(&mut Self, &Node) -> Data) -> Data {
        let entries = entries.into_iter().map(|Entry { key, key_node, value, .. }| {
            if is_insertion(&key) {
                return (key, self.data(value, place));
            }
            if key.contains(OPENING) {
                self.template(key_node, place);
            }
            (key, read(self, value))
        });
        Data::Mapping(entries.collect())
    }

    fn parsed(
        &mut self,
        node: &Node,
        place: Place,
        parse: fn(&str) -> Result<Template, SyntaxError>,
    ) -> Located<Template> {
        let template = parse(&self.scalar(node).unwrap_or_default()).unwrap_or_else(|syntax| {
            self.error(self.locate(node, syntax.opening), syntax.error);
            Template::default()
        });
        for (opening, term) in template.terms() {
            if let Err(message) = place.check(term) {
                self.error(self.locate(node, opening), message);
            } else if self.is_action && matches!(term, Term::Context(name) if name == "secrets") {
                self.error(self.locate(node, opening), "an action can't read `secrets`; give it an input");
            } else if let Term::Call(function, arguments) = term
                && let Err(message) = function.check_support(arguments)
            {
                self.unsupported(self.locate(node, opening), message);
            }
        }
        for (opening, message) in self.names.strays(&template) {
            self.warn(self.locate(node, opening), format!("this is always empty here: {message}"));
        }
        Located { at: node.at, value: template }
    }

    /// Quoting and folding move a scalar's characters about, but keep its `${{` in order.
    fn locate(&self, node: &Node, opening: Opening) -> Position {
        let first = self.openings.partition_point(|at| *at < node.at);
        opening.and_then(|nth| self.openings.get(first + nth).copied()).unwrap_or(node.at)
    }
}
