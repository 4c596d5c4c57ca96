//! Holds requests and the fake's replies against what GitHub publishes: npm's
//! `@octokit/graphql-schema` and `@octokit/openapi`, in the folder `$SPINNEY_TEST_NODE_MODULES`.

use std::path::PathBuf;

use serde_json::Value;

use super::{Call, GitHub, graphql};

impl GitHub {
    /// For every call so far.
    #[track_caller]
    pub fn assert_true_to_schema(&self) {
        let faults = faults(&self.state().calls);
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

pub fn faults(calls: &[Call]) -> Vec<String> {
    let (graphql, rest): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.path == "graphql");
    let graphql_fault = |call: &Call| {
        let data = call.reply.as_ref().map_or(&Value::Null, |reply| &reply.body["data"]);
        Some(format!("{}: {}", call.name, graphql::check(&call.query, &call.input, data).err()?))
    };
    let mut faults: Vec<_> = graphql.into_iter().filter_map(graphql_fault).collect();
    let api = std::fs::read(modules().join("@octokit/openapi/generated/api.github.com.json"));
    let api = Api(serde_json::from_slice(&api.unwrap()).unwrap());
    let fault = |call: &Call| Some(format!("{}: {}", call.name, api.check(call).err()?));
    faults.extend(rest.into_iter().filter_map(fault));
    faults
}

pub(super) fn modules() -> PathBuf {
    std::env::var_os("SPINNEY_TEST_NODE_MODULES").expect("see .ci/run for the packages").into()
}

struct Api(Value);

impl Api {
    fn check(&self, call: &Call) -> Result<(), String> {
        let fits = |template: &str| {
            let [wanted, given] = [&template[1..], &call.path].map(|path| path.split('/'));
            wanted.clone().count() == given.clone().count()
                && wanted.zip(given).all(|(wanted, given)| wanted == given || wanted.contains('{'))
        };
        let paths = self.0["paths"].as_object().unwrap().iter().filter(|path| fits(path.0));
        let mut operations = paths.filter_map(|path| path.1.get(call.method.to_lowercase()));
        let operation = operations.next().ok_or("there is no such operation")?;
        let schema = |part| &self.resolve(part)["content"]["application/json"]["schema"];
        if !call.input.is_null() && !self.allows(schema(&operation["requestBody"]), &call.input) {
            return Err(format!("it does not take {}", call.input));
        }
        // Refusals are documented for the API as a whole, and gh follows a redirect.
        let is_success = |reply: &&super::Reply| reply.status < 300 && !reply.body.is_string();
        let Some(reply) = call.reply.as_ref().filter(is_success) else { return Ok(()) };
        match operation["responses"].get(reply.status.to_string()) {
            Some(response) if self.allows(schema(response), &reply.body) => Ok(()),
            _ => Err(format!("it does not answer {} {}", reply.status, reply.body)),
        }
    }

    /// Fields may be left out, but none may be unknown or of another type.
    fn allows(&self, schema: &Value, value: &Value) -> bool {
        let schema = self.resolve(schema);
        // Since fields may be left out, one part of an `allOf` is enough.
        if let Some(choices) =
            ["oneOf", "anyOf", "allOf"].iter().find_map(|key| schema[key].as_array())
        {
            return choices.iter().any(|choice| self.allows(choice, value));
        }
        match (schema["type"].as_str().unwrap_or_default(), value) {
            ("object", Value::Object(fields)) => {
                fields.iter().all(|(key, value)| self.allows(&schema["properties"][key], value))
            }
            ("array", Value::Array(items)) => {
                items.iter().all(|it| self.allows(&schema["items"], it))
            }
            ("string", Value::String(_)) => {
                schema["enum"].as_array().is_none_or(|words| words.contains(value))
            }
            ("integer" | "number", Value::Number(_)) | ("boolean", Value::Bool(_)) => true,
            (_, value) => value.is_null() && schema["nullable"] == true,
        }
    }

    fn resolve<'a>(&'a self, part: &'a Value) -> &'a Value {
        part["$ref"].as_str().map_or(part, |to| self.0.pointer(&to[1..]).unwrap())
    }
}
