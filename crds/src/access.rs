//! Who may call what, how often, and what is recorded of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::who::not_empty;
use crate::{Duration, Who, is_default};

/// Some of a profile's tools. Every criterion that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolSet {
    /// The tool has one of these names. `*` stands for any text.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub tools: Vec<String>,

    /// The tool's operation has all of these tags.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub tags: Vec<String>,

    /// The tool belongs to one of these backends.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub backends: Vec<String>,

    /// The tool's HTTP method changes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// Grants tools to callers.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.tools) || has(self.tags) || has(self.backends) || (has(self.readOnly) && self.readOnly)",
    "message": "say which tools the rule grants; all of them are tools: ['*']",
}]))]
pub struct AccessRule {
    /// The callers. With several issuers, it also names its `issuer`.
    pub who: Who,

    /// Scopes that the caller's token must have too. A client asks for its own, so they grant
    /// nothing; a client that lacks one is told to ask the user for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub scopes: Vec<String>,

    #[serde(flatten)]
    #[expect(missing_docs, reason = "its fields are the rule's own")]
    pub set: ToolSet,
}

/// At most `calls` in any `window`, of the tools that it names together, or else of all.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RateLimit {
    /// Whether each user has their own allowance, or all callers share one.
    pub per: Per,

    /// How many calls.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub calls: i32,

    /// In how long a time.
    pub window: Duration,

    #[serde(flatten)]
    #[expect(missing_docs, reason = "its fields are the limit's own")]
    pub set: ToolSet,
}

/// Whose calls count together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[expect(missing_docs, reason = "variant docs would turn the schema's enum into a oneOf")]
pub enum Per {
    User,
    Profile,
}

/// The record of tool calls: one JSON line each, in the gateway's log.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Audit {
    /// Whether calls are recorded. Defaults to true. Sign-in events always are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<bool>,

    /// The arguments whose values are recorded, by name; `*` stands for any text. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub arguments: Vec<String>,
}

#[cfg(test)]
mod tests {
    use crate::McpProfileSpec;

    fn read(yaml: &str) -> Result<McpProfileSpec, serde_saphyr::Error> {
        serde_saphyr::from_str(&format!("{{backends: [], {yaml}}}"))
    }

    #[test]
    fn a_list_that_a_template_left_empty_does_not_widen_a_rule() {
        assert!(read("access: [{who: {anyone: true}, tools: [], readOnly: true}]").is_err());
        assert!(read("access: [{who: {groups: [], claims: {a: b}}, readOnly: true}]").is_err());
        assert_eq!(serde_json::json!(read("access: []").unwrap())["access"], serde_json::json!([]));
    }
}
