//! Takes in a client's message, within the limits on size, time and memory.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use http::StatusCode;
use http::header::RETRY_AFTER;

use crate::budget::{Account, Lease};
use crate::mcp::OVERLOADED;
use crate::memory::{MESSAGES, cost_of_json, cost_of_text};
use crate::record::OVERLOAD_REFUSALS;

/// How long a client may take to send a request's body.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A client's message, and the memory that answering it may take.
pub(super) struct Message {
    pub(super) text: Bytes,
    _lease: Lease<'static>,
}

/// Why a message was not read.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("a request may have {0} bytes; see AXMP_MCP_MAX_REQUEST_BYTES")]
    TooLarge(usize),
    #[error("the request holds more than fits in the server's memory; see AXMP_MCP_MEMORY_LIMIT")]
    TooCostly,
    #[error("{OVERLOADED}")]
    Overloaded,
    #[error("the request's body did not arrive within {TIMEOUT:?}")]
    TooSlow,
    #[error("the request's body broke off")]
    Broken,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = self.to_string();
        match self {
            Self::TooLarge(_) | Self::TooCostly => {
                (StatusCode::PAYLOAD_TOO_LARGE, text).into_response()
            }
            Self::Overloaded => {
                (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response()
            }
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, text).into_response(),
            Self::Broken => (StatusCode::BAD_REQUEST, text).into_response(),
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
        if lease.grow_to(cost) {
            Ok(Self { text, _lease: lease })
        } else {
            Err(Refusal::of_cost(cost))
        }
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
            None => Err(Refusal::of_cost(cost_of_text(size))),
        }
    }
}

impl Refusal {
    fn of_cost(cost: usize) -> Self {
        if cost > MESSAGES.largest() {
            return Self::TooCostly;
        }
        OVERLOAD_REFUSALS.inc();
        Self::Overloaded
    }
}
