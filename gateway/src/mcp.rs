//! The protocol. rmcp owns it, and answers every message but the plain calls and lists of `direct`.

mod direct;
mod handler;

use std::sync::Arc;

use bytes::Bytes;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcError, RequestId};
use rmcp::service::serve_directly;
use rmcp::transport::OneshotTransport;
use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) use self::direct::Direct;
pub(crate) use self::handler::Handler;
use crate::caller::Caller;
use crate::gateway::Gateway;
use crate::memory::{self, MESSAGES};
use crate::watch::SUSPENDED;

/// The most messages in one batch.
const MAX_BATCH: usize = 100;
pub(crate) const OVERLOADED: &str =
    "the server is overloaded, so nothing was done; try again shortly";

/// Whether this is a list of messages, which revision 2025-03-26 lets clients send.
pub(crate) fn is_batch(message: &[u8]) -> bool {
    message.trim_ascii_start().starts_with(b"[")
}

/// Answers a message or a batch that came without HTTP headers to check it against. Notifications
/// get no answer. Nothing is remembered from one message to the next.
pub(crate) async fn answer(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    message: &[u8],
) -> Option<Bytes> {
    if !is_batch(message) {
        return answer_one(gateway, caller, message).await;
    }
    match serde_json::from_slice::<Vec<&RawValue>>(message) {
        Ok(batch) if (1..=MAX_BATCH).contains(&batch.len()) => {
            let answers =
                batch.iter().map(|message| answer_one(gateway, caller, message.get().as_bytes()));
            let answers: Vec<_> =
                futures::future::join_all(answers).await.into_iter().flatten().collect();
            let mut list = Vec::with_capacity(answers.iter().map(|it| it.len() + 2).sum());
            for answer in answers {
                list.push(if list.is_empty() { b'[' } else { b',' });
                list.extend_from_slice(&answer);
            }
            (!list.is_empty()).then(|| {
                list.push(b']');
                memory::hold(list, caller.account)
            })
        }
        Ok(_) => Some(refusal(
            None,
            ErrorData::invalid_request(format!("a batch holds 1 to {MAX_BATCH} messages"), None),
        )),
        Err(error) => Some(refusal(None, ErrorData::parse_error(error.to_string(), None))),
    }
}

async fn answer_one(gateway: &Arc<Gateway>, caller: &Caller, message: &[u8]) -> Option<Bytes> {
    // A short batch of `tools/list` could otherwise ask for any amount of memory.
    let overloaded = MESSAGES.take(caller.account, 1).is_none().then_some(OVERLOADED);
    if let Some(why) = overloaded.or(gateway.is_suspended().then_some(SUSPENDED)) {
        return Some(refusal(Some(Ids::of(message).id?), ErrorData::internal_error(why, None)));
    }
    if let Some(direct) = Direct::parse(message, gateway, caller) {
        return Some(memory::hold(direct.answer(gateway, caller).await, caller.account));
    }
    let request = match serde_json::from_slice(message) {
        Ok(request @ ClientJsonRpcMessage::Request(_)) => request,
        Ok(_) => return None,
        Err(error) if !error.is_data() => {
            return Some(refusal(None, ErrorData::parse_error(error.to_string(), None)));
        }
        Err(_) => {
            return Some(refusal(
                Ids::of(message).id,
                ErrorData::invalid_request("not a JSON-RPC request", None),
            ));
        }
    };
    let (transport, mut answers) = OneshotTransport::<RoleServer>::new(request);
    // Dropping the service cancels its request.
    let _service = serve_directly(Handler::new(gateway.clone(), caller.clone()), transport, None);
    serde_json::to_vec(&answers.recv().await?).ok().map(|it| memory::hold(it, caller.account))
}

pub(crate) fn refusal(id: Option<RequestId>, error: ErrorData) -> Bytes {
    serde_json::to_vec(&JsonRpcError::new(id, error)).expect("an error serializes").into()
}

/// The requests that a message concerns.
#[derive(Default)]
pub(crate) struct Ids {
    /// Its own, if it is a request.
    pub(crate) id: Option<RequestId>,
    /// The one that it cancels.
    pub(crate) cancels: Option<RequestId>,
}

impl Ids {
    pub(crate) fn of(message: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Message<'m> {
            id: Option<RequestId>,
            method: Option<&'m str>,
            #[serde(borrow)]
            params: Option<&'m RawValue>,
        }
        let Ok(Message { id, method, params }) = serde_json::from_slice(message) else {
            return Self::default();
        };
        let cancellation = params.filter(|_| method == Some("notifications/cancelled"));
        let cancellation = cancellation
            .and_then(|params| serde_json::from_str::<serde_json::Value>(params.get()).ok());
        Self {
            id,
            cancels: cancellation
                .and_then(|params| RequestId::deserialize(&params["requestId"]).ok()),
        }
    }
}
