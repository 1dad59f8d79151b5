//! The JSON of GitHub's objects, with every field that its schemas require.
//!
//! Counts, flags and links that the stand-in doesn't model are zero, false or lead nowhere.

mod accounts;
mod actions;
mod profiles;
mod pulls;
mod repositories;

use serde_json::{Map, Value, json};

/// When every account, team and repository was made.
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// A JSON object under construction. Lists of field names are separated by spaces.
#[derive(Default)]
struct Object {
    url: String,
    fields: Map<String, Value>,
}

impl Object {
    fn new(kind: &str, id: u64, url: String, html_url: String) -> Self {
        let identity = json!({ "id": id, "node_id": format!("{kind}_{id}"), "url": url, "html_url": html_url });
        Self { url, fields: Map::new() }.with(identity)
    }

    fn with(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.fields.extend(fields);
        }
        self
    }

    fn all(mut self, names: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.fields.extend(names.split_whitespace().map(|name| (name.into(), value.clone())));
        self
    }

    /// Adds `<name>_url` for each name, below the object's own URL.
    fn links(mut self, names: &str) -> Self {
        let url = &self.url;
        self.fields
            .extend(names.split_whitespace().map(|name| (format!("{name}_url"), format!("{url}/{name}").into())));
        self
    }

    fn reactions(self) -> Self {
        let counts = Self::default()
            .all("url", format!("{}/reactions", self.url))
            .all("total_count +1 -1 laugh confused heart hooray eyes rocket", 0);
        self.all("reactions", counts)
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Object(object.fields)
    }
}
