//! Streamable HTTP, without sessions: any replica answers any request.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use toolquay_oauth::Challenge;

use super::connection::Peer;
use super::message::{Message, Refusal, lease_claims};
use crate::budget::Account;
use crate::caller::Caller;
use crate::gateway::Gateway;
use crate::mcp::{self, Handler, Reading, direct, through_rmcp};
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
        let _claims = match lease_claims(caller.principal.as_deref(), caller.account) {
            Ok(lease) => lease,
            Err(refusal) => return refusal.into_response(),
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
        let response = self.answer(&message.text, &caller).await;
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

    async fn answer(&self, message: &Bytes, caller: &Caller) -> Response {
        let (gateway, headers) = (&*self.gateway, &caller.headers);
        if mcp::is_batch(message) && direct::allows_batch(headers) {
            let answers = Box::pin(mcp::answer(gateway, caller, message)).await.map(Body::new);
            return answers.map_or(StatusCode::ACCEPTED.into_response(), json);
        }
        let request = match direct::read_http(headers, message) {
            Some(request) => request,
            None => {
                let _copies = match memory::for_rmcp(message, caller.account) {
                    Ok(lease) => lease,
                    Err(why) => return Refusal::from(why).into_response(),
                };
                let handler = Handler::new(gateway);
                match Box::pin(through_rmcp::read_http(handler, headers.clone(), message.clone()))
                    .await
                {
                    Reading::Tools(request) => *request,
                    Reading::Answered(response) => return held(response, caller.account).await,
                }
            }
        };
        json(request.answer(gateway, caller).await.into())
    }
}

/// Counts an answer of rmcp's as memory in use. An error may repeat much of its request.
async fn held(response: Response, account: Account) -> Response {
    let (head, body) = response.into_parts();
    if body.size_hint().exact().is_none() {
        return Response::from_parts(head, body);
    }
    let answer = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    Response::from_parts(head, memory::hold(answer.into(), account).into())
}

fn json(body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    response
}
