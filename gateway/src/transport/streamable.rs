//! Streamable HTTP, without sessions: any replica answers any request.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use toolquay_oauth::Challenge;

use super::connection::Peer;
use super::message::Message;
use crate::budget::Account;
use crate::caller::Caller;
use crate::gateway::Gateway;
use crate::mcp::{self, Direct, Handler};
use crate::memory;

const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// The `/mcp` endpoint.
pub(super) struct Endpoint {
    pub(super) gateway: Arc<Gateway>,
    pub(super) max_request_bytes: usize,
}

impl Endpoint {
    pub(super) async fn handle(&self, request: Request) -> Response {
        let (mut parts, body) = request.into_parts();
        let principal = match &self.gateway.services.sign_in {
            Some(sign_in) => match sign_in.authenticate(&parts.headers).await {
                Ok(principal) => Some(principal),
                Err(challenge) => return self.refuse(challenge),
            },
            None => None,
        };
        if parts.method != Method::POST {
            return (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")]).into_response();
        }
        let mut caller = Caller::new(std::mem::take(&mut parts.headers), principal);
        caller.account = match &caller.principal {
            Some(principal) => Account::of(principal),
            None => Account::anonymous(parts.extensions.get().map(|Peer(address)| *address)),
        };
        let message = match Message::read(body, self.max_request_bytes, caller.account).await {
            Ok(message) => message,
            Err(refusal) => return refusal.into_response(),
        };

        // The other calls of a batch have had their effect, so a batch gets no status of one call.
        let rules = self.gateway.profile.spec.access.as_deref().unwrap_or_default();
        let may_step_up =
            rules.iter().any(|rule| !rule.scopes.is_empty()) && !mcp::is_batch(&message.text);
        caller.needs_step_up = may_step_up.then(Arc::default);
        let response = self.answer(parts, message.text.clone(), &caller).await;
        let lacking =
            caller.needs_step_up.as_ref().and_then(|rule| Some(&rules[*rule.get()?].scopes));
        match (lacking, &self.gateway.services.sign_in, &caller.principal) {
            (Some(scopes), Some(sign_in), Some(caller)) => {
                self.refuse(sign_in.step_up(caller, scopes))
            }
            _ => response,
        }
    }

    fn refuse(&self, challenge: Challenge) -> Response {
        self.gateway.services.recorder.metrics.iter().for_each(|it| it.refused(challenge.status()));
        challenge.into_response()
    }

    async fn answer(&self, mut parts: Parts, message: Bytes, caller: &Caller) -> Response {
        let (gateway, limit) = (&self.gateway, self.max_request_bytes);
        if let Some(direct) = Direct::parse(&message, gateway, caller)
            .filter(|direct| direct.agrees_with(&caller.headers))
        {
            return json(memory::hold(direct.answer(gateway, caller).await, caller.account));
        }
        if mcp::is_batch(&message) && takes_batches(caller) {
            return mcp::answer(gateway, caller, &message)
                .await
                .map_or(StatusCode::ACCEPTED.into_response(), json);
        }

        parts.headers = caller.headers.clone();
        // Every answer is JSON, so a client need not offer to read an event stream too.
        parts
            .headers
            .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(limit)
            // The guard has checked `Host` and `Origin`, as it does for every transport.
            .disable_allowed_hosts();
        let handler = Handler::new(gateway.clone(), caller.clone());
        let service = StreamableHttpService::new(
            move || Ok(handler.clone()),
            Arc::new(NeverSessionManager::default()),
            config,
        );
        let response = service.handle(Request::from_parts(parts, Body::from(message))).await;
        let (head, body) = response.into_response().into_parts();
        if body.size_hint().exact().is_none() {
            return Response::from_parts(head, body);
        }
        let answer = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        Response::from_parts(head, memory::hold(answer.into(), caller.account).into())
    }
}

/// Only revision 2025-03-26 has batches, and it is assumed where no version is named.
fn takes_batches(Caller { headers, .. }: &Caller) -> bool {
    let is_json = headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(JSON.as_bytes()));
    is_json && headers.get("mcp-protocol-version").is_none_or(|version| version == "2025-03-26")
}

fn json(body: Bytes) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    response
}
