//! The settings that a profile does not hold. The caller supplies every value, defaults included.

use std::path::PathBuf;
use std::time::Duration;

use toolquay_crds::{HttpUrl, Origin};

/// How clients reach the server, and what the server may use.
#[derive(Clone)]
pub struct ServerSettings {
    /// How clients connect.
    pub transport: Transport,
    /// The address to listen on.
    pub host: String,
    /// The port to listen on. With 0, the system chooses a free one.
    pub port: u16,
    /// The admin port, which serves metrics. Without it, no metrics are collected.
    pub metrics_port: Option<u16>,
    /// The name that clients see, in place of the profile's.
    pub server_name: Option<String>,
    /// The public URL, in place of the profile's.
    pub address: AddressSettings,
    /// The allowlist for the `Host` header, beside loopback names. If it is empty, a server that
    /// does not listen on loopback accepts any host.
    pub allowed_hosts: Vec<String>,
    /// The allowlist for the `Origin` header, beside loopback and the allowed hosts.
    pub allowed_origins: Vec<Origin>,
    /// The size of the largest MCP request.
    pub max_request_bytes: usize,
    /// The memory that the whole process may use, in bytes.
    pub memory_limit: usize,
    /// How long the server still accepts requests after SIGTERM, while it reports unready.
    pub drain_delay: Duration,
    /// The prefix of Redis keys, in place of one that is made from the server's name.
    pub redis_key_prefix: Option<String>,
    /// The directory in which logins are stored when there is no Redis.
    pub storage_path: Option<PathBuf>,
    /// The private hosts and ranges from which client ID metadata documents may be fetched.
    pub allowed_client_addresses: Vec<String>,
}

/// An MCP transport.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// One message a line, on standard input and output.
    Stdio,
    /// Streamable HTTP, at `/mcp`.
    StreamableHttp,
    /// HTTP with server-sent events, at `/sse`. It has no sign-in.
    Sse,
}

/// Overrides for the parts of a profile's `expose.url`.
#[derive(Clone)]
pub struct AddressSettings {
    /// The one path segment under which the server answers, without a slash.
    pub path_prefix: Option<String>,
    /// The public origin. Without a path prefix, it may have a path that a proxy in front strips.
    pub base_url: Option<HttpUrl>,
}

/// The rules for every outbound connection: SSRF protection, trusted certificates and proxies.
#[derive(Clone, Default)]
pub struct NetworkSettings {
    /// A PEM file of certificate authorities that are trusted beside the system's.
    pub extra_ca_file: Option<PathBuf>,
    /// The link-local and cloud metadata ranges that may be reached. All others are blocked.
    pub allowed_addresses: Vec<String>,
    /// The allowlist of private hosts and ranges for the endpoints that no `BackendAuth` allows.
    /// `None` allows every private address, and an empty list allows none.
    pub private_endpoints: Option<Vec<String>>,
    /// The full names of Kubernetes Services that count as private endpoints, unless they are
    /// aliases of other hosts.
    pub own_services: Vec<String>,
    /// Whether to ignore the proxy variables, as for a backend that runs in this process.
    pub ignores_proxy: bool,
}
