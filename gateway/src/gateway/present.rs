//! Makes a result of a reply. A long one is done on a thread of its own, so that the async workers
//! keep answering other calls and probes meanwhile.

use std::num::NonZero;
use std::sync::LazyLock;

use bytes::Bytes;
use tokio::sync::Semaphore;
use toolquay_compiler::{Picked, Tool, ToolResult};

use super::{Gateway, Outcome, UNKNOWN_OUTCOME};
use crate::backend::{Handling, Received};
use crate::log_target;

/// A reply up to this size takes about a millisecond, which is not worth two changes of thread.
const SHORT: usize = 128 << 10;
/// The same for one whose HTML is converted.
const SHORT_HTML: usize = 32 << 10;

/// Replies wait here for a core. Each thread makes passing copies, so there are few on any machine,
/// but at least two, so that one long reply does not hold up all others.
static THREADS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 4))
});

/// How the request of `tool` is sent, and what its reply is charged against the memory budget.
pub(super) fn handling(tool: &Tool) -> Handling {
    // The reply and the result. HTML is also held unquoted, as a token, and as Markdown.
    let copies = if tool.converts_html() { 5 } else { 2 };
    Handling { is_repeatable: tool.is_read_only(), copies }
}

pub(super) fn result<'r>(tool: &Tool, received: &'r Received, picked: &Picked) -> ToolResult<'r> {
    let result = tool.trim(tool.result(&received.reply()), picked);
    // A proxy in front of the backend says so when it has lost track of the request.
    let is_lost = matches!(received.status.as_u16(), 502 | 504) && !tool.is_read_only();
    if is_lost { result.with_note(UNKNOWN_OUTCOME) } else { result }
}

impl Gateway {
    /// The outcome of a call of the tool at `position` that got a reply.
    pub(super) async fn present(
        &self,
        position: usize,
        mut received: Received,
        picked: Picked,
    ) -> Outcome<'_> {
        let tool = &self.catalog.tools()[position];
        if received.body.len() <= if tool.converts_html() { SHORT_HTML } else { SHORT } {
            return Outcome::Replied(tool, received, picked);
        }
        let gateway = self.itself.upgrade().expect("it is borrowed, so it is alive");
        let permit = THREADS.acquire().await.expect("it is never closed");
        // The task keeps the permit and the memory's lease, since it goes on if the caller leaves.
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let tool = &gateway.catalog.tools()[position];
            let result = result(tool, &received, &picked).into_owned();
            received.body = Bytes::new();
            (received, result)
        });
        let presented =
            task.await.map(|(received, result)| Outcome::Presented(tool, received, result));
        presented.unwrap_or_else(|error| {
            tracing::error!(
                target: log_target::PRESENT,
                tool = tool.name(),
                %error,
                "could not make a result of the reply"
            );
            Outcome::Failed("The backend answered, but its reply could not be read.".into())
        })
    }
}
