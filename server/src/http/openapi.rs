//! The OpenAPI document, from the types of the questions that are served.

use axum::Json;
use axum::routing::get;
use lockstep_protocol::{ApiError, Question};
use schemars::generate::{SchemaGenerator, SchemaSettings};
use serde_json::{Value, json};

use super::Routes;

/// Gives an operation's path, method and description.
pub type Describe = fn(&mut SchemaGenerator) -> (&'static str, &'static str, Value);

pub fn with_document(api: Routes) -> Routes {
    let operations = api.operations.clone();
    api.route("/openapi.json", get(async move || Json(document(&operations))))
}

fn document(operations: &[Describe]) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for describe in operations {
        let (path, method, operation) = describe(&mut schemas);
        paths[path][method] = operation;
    }
    // The one answer that is not JSON.
    paths["/attempts/{id}/log"]["get"] = json!({
        "operationId": "Log",
        "summary": "An attempt's log so far, as it was written",
        "parameters": [
            { "name": "id", "in": "path", "required": true, "schema": { "type": "integer" } },
            { "name": "offset", "in": "query", "schema": { "type": "integer", "minimum": 0 } },
        ],
        "responses": { "200": { "description": "From byte `offset` on", "content": { "text/plain": {} } }, "default": error(&mut schemas) },
    });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Lockstep", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": "/api/v1" }],
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

pub fn describe<Q: Question>(schemas: &mut SchemaGenerator) -> (&'static str, &'static str, Value) {
    let answer = json!({ "description": "The answer", "content": content(schemas.subschema_for::<Q::Answer>()) });
    let mut operation = json!({
        "operationId": std::any::type_name::<Q>().rsplit("::").next(),
        "summary": Q::SUMMARY,
        "responses": { "200": answer, "default": error(schemas) },
    });
    if Q::METHOD == "post" {
        operation["requestBody"] = json!({ "required": true, "content": content(schemas.subschema_for::<Q>()) });
    } else {
        let flat = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let own = flat.into_generator().into_root_schema_for::<Q>().to_value();
        let parameter = |(name, schema): (&String, &Value)| {
            let required = own["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            json!({ "name": name, "in": if name == "id" { "path" } else { "query" }, "required": required, "schema": schema })
        };
        operation["parameters"] = own["properties"].as_object().into_iter().flatten().map(parameter).collect();
    }
    (Q::PATH, Q::METHOD, operation)
}

fn error(schemas: &mut SchemaGenerator) -> Value {
    json!({ "description": "Why there is none", "content": content(schemas.subschema_for::<ApiError>()) })
}

fn content(schema: schemars::Schema) -> Value {
    json!({ "application/json": { "schema": schema } })
}
