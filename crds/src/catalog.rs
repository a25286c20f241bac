//! How much of a model's context a profile takes: with its list of tools, and with each reply.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::invalid_field::ensure;
use crate::{InvalidField, is_default};

/// How clients learn of the tools.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogSpec {
    /// List, the default, lists every tool. Search lists the entries of each backend's `tools`,
    /// and a few fixed tools that find, describe and call the rest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: CatalogMode,

    /// A list that takes more tokens than this gets a warning. Defaults to 30000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_budget: Option<u32>,
}

impl CatalogSpec {
    /// The most tokens that the list may take without a warning.
    pub fn token_budget(&self) -> usize {
        self.token_budget.unwrap_or(30_000) as usize
    }
}

/// Whether tools are listed or found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[expect(missing_docs, reason = "variant docs would turn the schema's enum into a oneOf")]
pub enum CatalogMode {
    #[default]
    List,
    Search,
}

/// How much of a reply reaches the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replies {
    /// A reply that is larger once it is shaped is cut at a record boundary, and says what was
    /// left out. Defaults to 2097152 (2 MiB). A token is about four bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1024))]
    pub max_bytes: Option<u32>,

    /// Adds the optional argument `reply_fields`, by which the model picks the fields that it
    /// wants from those that `output` lets through. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pick_fields: Option<bool>,
}

impl Replies {
    /// These settings, and those of `defaults` where these are silent.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            max_bytes: self.max_bytes.or(defaults.max_bytes),
            pick_fields: self.pick_fields.or(defaults.pick_fields),
        }
    }

    /// The size above which a reply is cut.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes.unwrap_or(2 << 20) as usize
    }

    pub(crate) fn validate(&self, owner: impl std::fmt::Display) -> Result<(), InvalidField> {
        let place = format_args!("{owner}.replies.maxBytes");
        ensure(self.max_bytes() >= 1024, place, "the limit is at least 1024")
    }
}
