//! One client's stream of messages, on the transports that have a connection: stdio and SSE.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::RequestId;
use tokio::sync::mpsc::{Receiver, Sender};
use tokio::task::{AbortHandle, JoinSet};

use super::message::Message;
use crate::caller::Caller;
use crate::gateway::Gateway;
use crate::mcp::{self, Answer, Ids};
use crate::watch::Announcer;

/// How far reading may get ahead of answering, so that a burst waits in the client's pipe.
pub(super) const READ_AHEAD: usize = 256;
/// When nothing ends for this long, the requests under way are waiting for a backend, which bounds
/// their number itself. They must not keep out a cancellation or a call to another. Much less,
/// and a burst for a backend that is only slow would run into that bound.
const STALL: Duration = Duration::from_secs(1);

/// Answers messages side by side until the input ends and all are answered, or the output closes.
pub(super) async fn run(
    gateway: Arc<Gateway>,
    mut input: Receiver<(Message, Caller)>,
    output: Sender<Answer>,
) {
    let mut tasks: JoinSet<Option<RequestId>> = JoinSet::new();
    let mut cancellable: HashMap<RequestId, AbortHandle> = HashMap::new();
    let mut announcer = Announcer::new(&gateway);
    let (mut is_open, mut stalled) = (true, 0);
    while is_open || !tasks.is_empty() {
        stalled = tasks.len().min(stalled);
        let is_ahead = tasks.len() >= stalled + READ_AHEAD;
        tokio::select! {
            received = input.recv(), if is_open && !is_ahead => {
                let Some((message, caller)) = received else {
                    is_open = false;
                    continue;
                };
                if let Some(acknowledgement) = announcer.hear(&message.text) {
                    output.send(acknowledgement.into()).await.ok();
                    continue;
                }
                let Ids { id, cancels } = Ids::of(&message.text);
                if let Some(cancelled) = cancels {
                    cancellable.remove(&cancelled).inspect(|task| task.abort());
                    continue;
                }
                let gateway = gateway.reloaded().unwrap_or_else(|| gateway.clone());
                let (output, finished) = (output.clone(), id.clone());
                let task = tasks.spawn(async move {
                    let answer = mcp::answer(&gateway, &caller, &message.text).await;
                    drop(message);
                    if let Some(answer) = answer {
                        output.send(answer).await.ok()?;
                    }
                    finished
                });
                cancellable.extend(id.map(|id| (id, task)));
            }
            Some(ended) = tasks.join_next() => {
                if let Ok(Some(id)) = ended && cancellable.get(&id).is_some_and(AbortHandle::is_finished) {
                    cancellable.remove(&id);
                }
            }
            Some(notifications) = announcer.changed() => {
                for notification in notifications {
                    output.send(notification.into()).await.ok();
                }
            }
            () = async { tokio::time::sleep(STALL).await }, if is_ahead => {
                // Unless it is the client that they wait for.
                if output.capacity() > 0 {
                    stalled = tasks.len();
                }
            }
            () = output.closed() => return,
        }
    }
}
