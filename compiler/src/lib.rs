//! Turns a profile and its OpenAPI documents into a catalog of MCP tools, a tool's arguments into
//! an HTTP request, and the reply into a result.
//!
//! Nothing here does I/O, so a laptop, CI and the cluster derive the same tools from one profile.

mod arguments;
mod base_path;
mod catalog;
mod diff;
mod document;
mod media_type;
mod naming;
mod near_miss;
mod pins;
mod reply;
mod request;
mod routes;
mod rules;
mod schema;
mod search;
mod selection;
mod shorten;
mod surrogates;
pub mod text;
mod tokens;
mod tool;
mod validation;
mod walk_json;
mod write_json;

pub use catalog::{
    Catalog, CompileError, RequestError, Requester, Skipped, Source, Unreviewed, Warning, compile,
    hex,
};
pub use diff::{Change, ChangeKind, Revision, diff};
pub use document::{Document, DocumentError, SchemeKind, SecurityScheme};
pub use naming::slug;
pub use near_miss::{did_you_mean, near_miss};
pub use pins::Claims;
pub use reply::{Picked, Reply, Secrets, ToolResult};
pub use request::{Request, escape_query};
pub use rules::Rules;
pub use search::{Ask, FixedTool};
pub use tool::Tool;
pub use validation::ArgumentError;

/// The arguments of a tool call.
pub type Arguments = serde_json::Map<String, serde_json::Value>;
