//! A set of callers.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::invalid_field::ensure;
use crate::{InvalidField, is_default};

/// A set of callers. `users`, `groups` and `domains` add up; `claims` and `issuer` must hold too.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.anyone) && self.anyone) != (has(self.users) || has(self.groups) || has(self.domains) || has(self.claims))",
    "message": "name users, groups, domains or claims; or set anyone: true alone",
}]))]
pub struct Who {
    /// Verified email addresses, subjects or, where subjects are numbers or UUIDs, user names.
    /// `*` stands for any text.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub users: Vec<String>,

    /// Groups, as the provider names them. With GitHub: `org` or `org/team`.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub groups: Vec<String>,

    /// Domains of verified email addresses. With Google: Workspace domains.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub domains: Vec<String>,

    /// Claims that must all hold. Each is a value, or a list of which one is enough. Dots reach
    /// nested claims, as in `realm_access.roles: admin`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "claims_schema")]
    pub claims: BTreeMap<String, Value>,

    /// The issuer that must have vouched for the caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub issuer: Option<String>,

    /// Everyone for whom the issuer vouches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub anyone: bool,
}

impl Who {
    /// Checks that this names someone. `place` is its path, for the error.
    pub fn validate(&self, place: &str) -> Result<(), InvalidField> {
        ensure(
            self.anyone != (self.lists_callers() || !self.claims.is_empty()),
            place,
            "name users, groups, domains or claims; or set anyone: true alone",
        )?;
        self.claims.iter().try_for_each(|(name, value)| {
            ensure(is_condition(value), format_args!("{place}.claims.{name}"), "needs a value")
        })
    }

    /// Whether any of `users`, `groups` and `domains` is given.
    pub fn lists_callers(&self) -> bool {
        !(self.users.is_empty() && self.groups.is_empty() && self.domains.is_empty())
    }
}

/// An open object, because CEL cannot see a map whose values have no type.
fn claims_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "minProperties": 1,
        "maxProperties": 64,
    })
}

/// An absent list restricts nothing, so one that a template left empty must not pass for that.
pub(crate) fn not_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let list = Vec::deserialize(from)?;
    if list.is_empty() {
        Err(D::Error::custom("an empty list; fill it or leave it out"))
    } else {
        Ok(list)
    }
}

fn is_condition(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(choices) => !choices.is_empty() && choices.iter().all(is_condition),
        Value::Object(nested) => !nested.is_empty() && nested.values().all(is_condition),
        _ => true,
    }
}
