//! A single tool call without a server, for a caller on this machine.

use toolquay_compiler::{Arguments, Catalog};

use crate::backend::Network;
use crate::caller::Caller;
use crate::gateway::Gateway;
use crate::profile::Profile;
use crate::services::Services;
use crate::settings::NetworkSettings;

/// The result of a tool call.
pub struct CallResult {
    /// The MCP result, as JSON.
    pub json: Vec<u8>,
    /// Whether the result is a tool error.
    pub is_error: bool,
}

/// Calls a tool on the same call path as a server, but without sign-in, rate limits or telemetry:
/// whoever runs this holds the credentials already. Returns `None` if `caller` has no such tool.
pub async fn call_tool(
    profile: Profile,
    catalog: Catalog,
    network: &NetworkSettings,
    tool: &str,
    arguments: Arguments,
    caller: &Caller,
) -> anyhow::Result<Option<CallResult>> {
    let (network, services) = (Network::new(network), Services::default());
    let gateway = Gateway::new(profile.name.clone(), profile, catalog, network, services, None)?;
    let Some(target) = gateway.target(tool, caller) else { return Ok(None) };
    let outcome = gateway.invoke(target, arguments, caller).await;
    let result = outcome.result();
    Ok(Some(CallResult { json: result.to_json(), is_error: result.is_error() }))
}
