//! The HTTP server: its paths, and the checks that come before them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::StatusCode;
use serde_json::json;
use tokio::net::TcpListener;
use tower::ServiceExt;

use super::guard::Guard;
use super::listener::{self, Shutdown};
use super::page::Page;
use super::streamable::Endpoint;
use super::{operations, sse};
use crate::address::Address;
use crate::gateway::{Gateway, SUSPENDED};
use crate::settings::{ServerSettings, Transport};

/// The port for clients, and that for operators.
pub(crate) struct Ports {
    pub(crate) local: SocketAddr,
    listener: TcpListener,
    operations: Option<TcpListener>,
}

pub(crate) struct Server {
    ports: Ports,
    site: Arc<Site>,
    url: String,
}

struct Site {
    guard: Guard,
    /// Whether `others` are the paths of sign-in, which pages of any origin may use.
    signs_in: bool,
    shutdown: Shutdown,
    /// The path of `endpoint`, unless the transport is SSE.
    mcp_path: Option<String>,
    endpoint: Endpoint,
    page: Page,
    /// Every path but that and the probes.
    others: Router,
}

impl Site {
    async fn handle(self: Arc<Self>, request: Request) -> Response {
        let (path, headers) = (request.uri().path(), request.headers());
        let is_mcp = self.mcp_path.as_deref() == Some(path.trim_end_matches('/'));
        let refusal = || match self.signs_in && !is_mcp {
            true => self.guard.host_refusal(headers),
            false => self.guard.refusal(headers),
        };
        let reloaded =
            self.endpoint.gateway.reloaded().map(|gateway| Endpoint { gateway, ..self.endpoint });
        let endpoint = reloaded.as_ref().unwrap_or(&self.endpoint);
        // Probes come by the pod's address, which is none of its names.
        match path {
            "/readyz" if self.shutdown.draining.is_cancelled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "stopping").into_response()
            }
            "/healthz" | "/readyz" => Json(json!({"result": "success"})).into_response(),
            _ if let Some(refusal) = refusal() => (StatusCode::FORBIDDEN, refusal).into_response(),
            _ if endpoint.gateway.is_suspended() => {
                (StatusCode::SERVICE_UNAVAILABLE, SUSPENDED).into_response()
            }
            _ if self.page.is_wanted(&request) => match self.guard.page_refusal(headers) {
                Some(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
                None => self.page.show(&endpoint.gateway, &request),
            },
            _ if is_mcp => endpoint.handle(request).await,
            _ => Box::pin(self.others.clone().oneshot(request)).await.into_response(),
        }
    }
}

impl Ports {
    pub(crate) async fn bind(settings: &ServerSettings) -> anyhow::Result<Self> {
        let bind = async |port, flag| {
            let host = settings.host.trim_matches(['[', ']']);
            TcpListener::bind((host, port)).await.with_context(|| {
                format!("cannot listen on {}:{port} (see --host and {flag})", settings.host)
            })
        };
        let listener = bind(settings.port, "--port").await?;
        let operations = match settings.metrics_port {
            Some(port) => Some(bind(port, "--metrics-port").await?),
            None => None,
        };
        Ok(Self { local: listener.local_addr()?, listener, operations })
    }
}

impl Server {
    pub(crate) fn new(
        gateway: Arc<Gateway>,
        ports: Ports,
        reached @ Address { prefix, public }: &Address,
        settings: &ServerSettings,
    ) -> anyhow::Result<Self> {
        let address = ports.local;
        let shutdown = Shutdown::on_signal(settings.drain_delay)?;

        let is_sse = settings.transport == Transport::Sse;
        let path = format!("{prefix}/{}", if is_sse { "sse" } else { "mcp" });
        let mut others = Router::new();
        if is_sse {
            others = others.merge(sse::routes(
                gateway.clone(),
                prefix,
                settings.max_request_bytes,
                shutdown.closing.clone(),
            ));
        }
        if let Some(sign_in) = &gateway.services.sign_in {
            let outer = public
                .as_ref()
                .and_then(|url| url.path().trim_end_matches('/').strip_suffix(prefix));
            others = others.merge(behind_proxy(sign_in.router(), outer.unwrap_or_default()));
        }
        let guard =
            Guard::new(address.ip(), &settings.allowed_hosts, settings.allowed_origins.clone())?;
        let site = Site {
            guard: guard.known_as(public.as_ref()),
            signs_in: gateway.services.sign_in.is_some(),
            shutdown,
            mcp_path: (!is_sse).then(|| path.clone()),
            endpoint: Endpoint { gateway, max_request_bytes: settings.max_request_bytes },
            page: Page::new(reached, is_sse),
            others,
        };
        let local = if address.ip().is_unspecified() {
            SocketAddr::from(([127, 0, 0, 1], address.port()))
        } else {
            address
        };
        Ok(Self { ports, site: Arc::new(site), url: format!("http://{local}{path}") })
    }

    /// Where a client on this machine connects.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Serves until a signal stops it.
    pub(crate) async fn run(self) {
        let Self { ports: Ports { listener, operations, .. }, site, .. } = self;
        let (gateway, shutdown) = (site.endpoint.gateway.clone(), site.shutdown.clone());
        let slowest = gateway
            .profile
            .spec
            .backends
            .iter()
            .map(|backend| backend.timeout())
            .max()
            .unwrap_or_default();
        if let Some(listener) = operations {
            tokio::spawn(operations::serve(listener, gateway, shutdown.clone()));
        }
        listener::serve(listener, shutdown, slowest + Duration::from_secs(1), move |request| {
            site.clone().handle(request)
        })
        .await;
    }
}

/// Also serves `routes` without the `outer` path of the public URL, which a proxy in front strips.
fn behind_proxy(routes: Router, outer: &str) -> Router {
    if outer.is_empty() {
        return routes;
    }
    let outer = outer.to_owned();
    let restore = move |mut request: Request| {
        let path = request.uri().path_and_query().map_or("", |path| path.as_str());
        *request.uri_mut() = format!("{outer}{path}").parse().unwrap_or_default();
        request
    };
    routes.clone().fallback_service(routes.map_request(restore))
}
