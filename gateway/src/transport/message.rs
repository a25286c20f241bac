//! Takes in a client's message, within the limits on size, time and memory.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use rmcp::ErrorData;
use rmcp::model::RequestId;
use toolquay_crds::json;
use toolquay_oauth::Principal;

use crate::budget::{Account, Lease};
use crate::mcp::{self, Ids};
use crate::memory::{self, MESSAGES, Shortage, cost_of_json, cost_of_text};

/// How long a client may take to send a request's body.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A client's message, and the memory that answering it may take.
pub(super) struct Message {
    pub(super) text: Bytes,
    lease: Lease<'static>,
}

/// Why a message was not read.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("a request may have {0} bytes; see AXMP_MCP_MAX_REQUEST_BYTES")]
    TooLarge(usize),
    #[error(transparent)]
    NoMemory(#[from] Shortage),
    #[error("the request's body did not arrive within {TIMEOUT:?}")]
    TooSlow,
    #[error("the request's body broke off")]
    Broken,
    #[error("{0}")]
    ReservedKey(serde_json::Error, Option<RequestId>),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = self.to_string();
        match self {
            Self::TooLarge(_) | Self::NoMemory(Shortage::TooCostly) => {
                (StatusCode::PAYLOAD_TOO_LARGE, text).into_response()
            }
            Self::NoMemory(Shortage::Overloaded) => {
                (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response()
            }
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, text).into_response(),
            Self::Broken => (StatusCode::BAD_REQUEST, text).into_response(),
            Self::ReservedKey(_, ref id) => {
                let error = self.to_json_rpc(id.clone());
                (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, "application/json")], error)
                    .into_response()
            }
        }
    }
}

impl Message {
    /// Takes a message that is in memory already.
    pub(super) fn admit(text: Bytes, account: Account) -> Result<Self, Refusal> {
        Self::within(MESSAGES.lease(account), text)
    }

    fn within(mut lease: Lease<'static>, text: Bytes) -> Result<Self, Refusal> {
        let cost = cost_of_json(&text);
        if !lease.grow_to(cost) {
            return Err(Shortage::of(cost).into());
        }
        json::check_keys(&text).map_err(|why| Refusal::ReservedKey(why, Ids::of(&text).id))?;
        Ok(Self { text, lease })
    }

    /// Also counts the headers of its request, where they outlive their connection.
    pub(super) fn keeping(mut self, headers: &HeaderMap) -> Result<Self, Refusal> {
        let sizes = headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        // Their values keep the connection's buffer, which has 8 KiB at first and then doubles.
        let cost = self.lease.amount() + (2 * sizes.sum::<usize>()).max(8 << 10);
        if self.lease.grow_to(cost) { Ok(self) } else { Err(Shortage::of(cost).into()) }
    }

    pub(super) async fn read(body: Body, limit: usize, account: Account) -> Result<Self, Refusal> {
        tokio::time::timeout(TIMEOUT, Self::collect(body, limit, account))
            .await
            .map_err(|_| Refusal::TooSlow)?
    }

    /// Memory is taken as bytes arrive, and not as they are announced. Once there is none, the rest
    /// is read and dropped: a client that is cut off while it sends never sees the refusal.
    async fn collect(body: Body, limit: usize, account: Account) -> Result<Self, Refusal> {
        let mut chunks = body.into_data_stream();
        let (mut size, mut kept) = (0, Some((Vec::new(), MESSAGES.lease(account))));
        while size <= limit.saturating_mul(4)
            && let Some(chunk) = chunks.next().await
        {
            let chunk = chunk.map_err(|_| Refusal::Broken)?;
            size += chunk.len();
            kept.take_if(|(_, lease)| size > limit || !lease.grow_to(cost_of_text(size)));
            if let Some((text, _)) = &mut kept {
                text.extend_from_slice(&chunk);
            }
        }
        match kept {
            Some((text, lease)) => Self::within(lease, text.into()),
            None if size > limit => Err(Refusal::TooLarge(limit)),
            None => Err(Shortage::of(cost_of_text(size)).into()),
        }
    }
}

/// Counts a caller's claims for as long as their request keeps them, which may be after sign-in's
/// cache has dropped them. Claims of the usual size are a small part of what a connection may take.
pub(super) fn lease_claims(
    principal: Option<&Principal>,
    account: Account,
) -> Result<Option<Lease<'static>>, Refusal> {
    let cost = principal.map(Principal::bytes).filter(|cost| *cost > 8 << 10);
    Ok(cost.map(|cost| memory::take(account, cost)).transpose()?)
}

impl Refusal {
    pub(super) fn to_json_rpc(&self, id: Option<RequestId>) -> Bytes {
        mcp::refusal(id, ErrorData::invalid_request(self.to_string(), None)).into()
    }
}
