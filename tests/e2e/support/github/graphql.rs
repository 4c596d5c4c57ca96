//! Holds a GraphQL request and its reply against GitHub's schema. A reply is right if executing the
//! request on it gives the same reply: no field is missing, extra or mistyped.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use apollo_compiler::executable::{Selection, SelectionSet};
use apollo_compiler::resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::Value;

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    let path = super::schema::modules().join("@octokit/graphql-schema/schema.graphql");
    let schema = Schema::parse(std::fs::read_to_string(&path).unwrap(), path);
    // Faults in the schema itself are GitHub's concern.
    Valid::assume_valid(schema.unwrap_or_else(|faulty| faulty.partial))
});

pub fn parse(query: &str) -> Result<Valid<ExecutableDocument>, String> {
    ExecutableDocument::parse_and_validate(&SCHEMA, query, "query")
        .map_err(|invalid| invalid.errors.to_string())
}

/// `data` is null if there was no reply.
pub fn check(query: &str, variables: &Value, data: &Value) -> Result<(), String> {
    let document = parse(query)?;
    if data.is_null() {
        return Ok(());
    }
    let data = with_small_numbers(data);
    let variables = serde_json::from_value(variables.clone()).unwrap_or_default();
    let root = document.operations.get(None).unwrap().object_type();
    let response = Execution::new(&SCHEMA, &document)
        .raw_variable_values(&variables)
        .execute_sync(&Object { type_name: root, fields: &data })
        .map_err(|error| error.message().to_string())?;
    match serde_json::to_value(&response.data).unwrap() {
        _ if !response.errors.is_empty() => Err(format!("{:?}", response.errors)),
        expected if expected != data => Err(format!("the reply is {data}, not {expected}")),
        _ => Ok(()),
    }
}

/// GitHub's `databaseId`s are typed `Int`, and have outgrown its 32 bits.
fn with_small_numbers(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), with_small_numbers(value))).collect()
        }
        Value::Array(items) => items.iter().map(with_small_numbers).collect(),
        other => other.as_i64().map_or(other.clone(), |number| number.min(i32::MAX.into()).into()),
    }
}

struct Object<'a> {
    type_name: &'a str,
    fields: &'a Value,
}

impl ObjectValue for Object<'_> {
    fn type_name(&self) -> &str {
        self.type_name
    }

    fn resolve_field<'a>(
        &'a self,
        info: &'a ResolveInfo<'a>,
    ) -> Result<ResolvedValue<'a>, FieldError> {
        Ok(resolve(&self.fields[info.field_selections()[0].response_key().as_str()], info))
    }
}

fn resolve<'a>(value: &'a Value, info: &'a ResolveInfo<'a>) -> ResolvedValue<'a> {
    match value {
        Value::Array(items) => ResolvedValue::list(items.iter().map(|item| resolve(item, info))),
        Value::Object(fields) => {
            let declared = info.field_definition().ty.inner_named_type();
            // Behind an interface or a union, the fields tell which type it is.
            let fits = |name: &&str| {
                let selections = info.field_selections().iter().map(|it| &it.selection_set);
                let asked = selections.flat_map(|set| keys(set, name, info.document()));
                BTreeSet::from_iter(asked) == fields.keys().map(String::as_str).collect()
            };
            let objects = SCHEMA.types.iter().filter(|(_, definition)| definition.is_object());
            let mut possible = objects.map(|(name, _)| name.as_str()).filter(|it| is(it, declared));
            let named = value["__typename"].as_str();
            let type_name = named.or_else(|| possible.find(fits)).unwrap_or(declared);
            ResolvedValue::object(Object { type_name, fields: value })
        }
        leaf => ResolvedValue::leaf(leaf.clone()),
    }
}

/// What `set` asks of an object of the type `name`.
fn keys<'a>(set: &'a SelectionSet, name: &str, document: &'a ExecutableDocument) -> Vec<&'a str> {
    let of_one = |selection: &'a Selection| match selection {
        Selection::Field(field) => vec![field.response_key().as_str()],
        Selection::InlineFragment(fragment) => keys(&fragment.selection_set, name, document),
        Selection::FragmentSpread(spread) => {
            keys(&document.fragments[&spread.fragment_name].selection_set, name, document)
        }
    };
    set.selections.iter().filter(|_| is(name, &set.ty)).flat_map(of_one).collect()
}

fn is(name: &str, general: &str) -> bool {
    name == general || SCHEMA.is_subtype(general, name)
}
