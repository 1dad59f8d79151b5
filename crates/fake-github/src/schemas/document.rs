//! An OpenAPI document, of which only the parts in use are ever parsed and compiled.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use jsonschema::{Draft, Validator};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

type Unparsed = HashMap<String, Box<RawValue>>;

#[derive(Deserialize)]
pub(super) struct Document {
    /// By path or by webhook name, and then by method.
    #[serde(default)]
    pub paths: HashMap<String, Unparsed>,
    #[serde(default)]
    pub webhooks: HashMap<String, Unparsed>,
    components: HashMap<String, Unparsed>,
    /// By the text of the schema.
    #[serde(skip)]
    validators: Mutex<HashMap<String, Arc<Validator>>>,
}

impl Document {
    pub fn read(packages: &Path, package: &str) -> Result<Self> {
        let path = packages.join(package).join("generated/api.github.com.json");
        let read = || anyhow::Ok(serde_json::from_str(&std::fs::read_to_string(&path)?)?);
        read().with_context(|| format!("cannot read {}: run scripts/test, which installs it", path.display()))
    }

    /// The component that `value` refers to, or else `value` itself.
    pub fn follow(&self, value: &Value) -> Result<Value> {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value.clone()) };
        let place = reference.strip_prefix("#/components/").and_then(|place| place.split_once('/'));
        let component = place.and_then(|(section, name)| self.components.get(section)?.get(name));
        Ok(serde_json::from_str(component.with_context(|| format!("{reference} is not defined"))?.get())?)
    }

    /// Each way in which `instance` breaks `schema`.
    pub fn errors(&self, schema: &Value, instance: &Value) -> Result<Vec<String>> {
        let validator = self.validator(schema)?;
        // An error quotes the value, which may be a whole payload.
        let describe = |error: jsonschema::ValidationError| match error.instance().to_string().len() {
            ..100 => format!("at `{}`: {error}", error.instance_path()),
            _ => format!("at `{}`: {}", error.instance_path(), error.masked()),
        };
        Ok(validator.iter_errors(instance).map(describe).collect())
    }

    fn validator(&self, schema: &Value) -> Result<Arc<Validator>> {
        let mut validators = self.validators.lock().unwrap_or_else(PoisonError::into_inner);
        let key = schema.to_string();
        if let Some(validator) = validators.get(&key) {
            return Ok(validator.clone());
        }
        let (mut schema, mut used) = (schema.clone(), Map::new());
        self.adapt(&mut schema, &mut used)?;
        let bundle = json!({ "allOf": [schema], "components": { "schemas": used } });
        let options = jsonschema::options().with_draft(Draft::Draft202012).should_validate_formats(true);
        let validator = Arc::new(options.build(&bundle).map_err(|error| anyhow!("cannot compile a schema: {error}"))?);
        validators.insert(key, validator.clone());
        Ok(validator)
    }

    /// Rewrites OpenAPI 3.0's `nullable` as JSON Schema, and gathers the components that `schema` needs.
    fn adapt(&self, schema: &mut Value, used: &mut Map<String, Value>) -> Result<()> {
        if let Some((_, name)) = schema.get("$ref").and_then(|reference| reference.as_str()?.rsplit_once('/'))
            && !used.contains_key(name)
        {
            // Marked first, since a component may refer to itself.
            used.insert(name.into(), Value::Null);
            let mut component = self.follow(schema)?;
            // As published, an installation's account has to be a user and an enterprise at once. It is one of them.
            if let Some(Value::Object(account)) = component.pointer_mut("/properties/account")
                && let Some(kinds) = account.remove("allOf")
            {
                account.insert("anyOf".into(), kinds);
            }
            // And a pull request's fork can never have been deleted.
            if let Some(fork) = component.pointer_mut("/properties/head/properties/repo") {
                *fork = json!({ "nullable": true, "allOf": [fork.take()] });
            }
            self.adapt(&mut component, used)?;
            used.insert(name.into(), component);
        }
        match schema {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.adapt(item, used))?,
            Value::Object(fields) => fields.values_mut().try_for_each(|field| self.adapt(field, used))?,
            _ => {}
        }
        if schema.get("nullable") == Some(&Value::Bool(true)) {
            let otherwise = schema.take();
            *schema = json!({ "if": { "type": "null" } });
            schema["else"] = otherwise;
        }
        Ok(())
    }
}
