//! The HTTP+SSE transport of revision 2024-11-05, for clients that are still set up for it. A
//! session lives in one process, so this transport does not work across replicas.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use futures::{StreamExt, stream};
use rmcp::transport::common::server_side_http::session_id;
use serde::Deserialize;
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::sync::mpsc::{self, Sender};
use tokio_util::sync::CancellationToken;

use super::connection::Peer;
use super::listener::most_connections;
use super::message::{Message, Refusal};
use super::session;
use crate::budget::Account;
use crate::caller::Caller;
use crate::gateway::Gateway;

/// How long a message may hold its connection while its client reads no answers.
const INBOX_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a session's messages go.
#[derive(Clone)]
struct Inbox {
    messages: Sender<(Message, Caller)>,
    account: Account,
    last_heard: Instant,
}

struct Sessions {
    gateway: Arc<Gateway>,
    prefix: String,
    max_request_bytes: usize,
    /// Each holds a connection, and needs another for its messages.
    most: usize,
    closing: CancellationToken,
    inboxes: Mutex<HashMap<Arc<str>, Inbox>>,
}

impl Sessions {
    fn inboxes(&self) -> MutexGuard<'_, HashMap<Arc<str>, Inbox>> {
        self.inboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Past the limit, the session that has been silent longest ends, once its calls are answered.
    fn add(&self, id: Arc<str>, inbox: Inbox) {
        let mut inboxes = self.inboxes();
        if inboxes.len() >= self.most
            && let Some(oldest) =
                inboxes.iter().min_by_key(|(_, inbox)| inbox.last_heard).map(|it| it.0.clone())
        {
            inboxes.remove(&oldest);
        }
        inboxes.insert(id, inbox);
    }
}

pub(super) fn routes(
    gateway: Arc<Gateway>,
    prefix: &str,
    max_request_bytes: usize,
    closing: CancellationToken,
) -> Router {
    let sessions = Sessions {
        gateway,
        prefix: prefix.to_owned(),
        max_request_bytes,
        most: most_connections() / 2,
        closing,
        inboxes: Mutex::default(),
    };
    Router::new()
        .route(&format!("{prefix}/sse"), get(open))
        .route(&format!("{prefix}/messages"), post(deliver))
        .route(&format!("{prefix}/messages/"), post(deliver))
        .with_state(Arc::new(sessions))
}

async fn open(
    State(sessions): State<Arc<Sessions>>,
    Extension(Peer(peer)): Extension<Peer>,
) -> Response {
    let id = session_id();
    let (messages, input) = mpsc::channel(16);
    let (output, mut answers) = mpsc::channel::<bytes::Bytes>(16);
    let account = Account::anonymous(Some(peer));
    sessions.add(id.clone(), Inbox { messages, account, last_heard: Instant::now() });
    let endpoint = Event::default()
        .event("endpoint")
        .data(format!("{}/messages/?session_id={id}", sessions.prefix));
    tokio::spawn(async move {
        sessions
            .closing
            .run_until_cancelled(session::run(sessions.gateway.clone(), input, output))
            .await;
        sessions.inboxes().remove(&id);
    });
    let answers = stream::poll_fn(move |context| answers.poll_recv(context));
    let messages = answers
        .map(|answer| Event::default().event("message").data(String::from_utf8_lossy(&answer)));
    let events = stream::iter([endpoint]).chain(messages).map(Ok::<_, Infallible>);
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

#[derive(Deserialize)]
struct Address {
    session_id: String,
}

async fn deliver(
    State(sessions): State<Arc<Sessions>>,
    Query(address): Query<Address>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let inbox = sessions.inboxes().get_mut(address.session_id.as_str()).map(|inbox| {
        inbox.last_heard = Instant::now();
        inbox.clone()
    });
    let Some(Inbox { messages, account, .. }) = inbox else { return Ok(StatusCode::NOT_FOUND) };
    let message = Message::read(body, sessions.max_request_bytes, account).await?;
    let caller = Caller { account, ..Caller::new(headers, None) };
    match messages.send_timeout((message, caller), INBOX_TIMEOUT).await {
        Ok(()) => Ok(StatusCode::ACCEPTED),
        Err(SendTimeoutError::Closed(_)) => Ok(StatusCode::NOT_FOUND),
        Err(SendTimeoutError::Timeout(_)) => Err(Refusal::Overloaded),
    }
}
