//! Decides whether a valid call is sent now: a place at its backend, memory, a credential, and the
//! rate limits.
//!
//! The rate limits come last because they are the one step that cannot be undone. A call that any
//! other step refuses therefore counts against none.

use toolquay_compiler::{Request, ToolResult};

use super::call::{Failure, failure};
use super::{Gateway, Outcome, Slot};
use crate::backend::{Authorized, Backend, SendError};
use crate::budget::{Budget, Lease};
use crate::caller::Caller;
use crate::memory::{self, MESSAGES, cost_of_json, cost_of_text};
use crate::record::{Called, Ending, OVERLOAD_REFUSALS};

/// How many calls of one caller may wait for one backend. More are refused, so that a backend that
/// hangs holds neither unbounded memory nor the calls to the others.
const MAX_CALLS_PER_BACKEND: usize = 1024;

/// What the calls to one backend may hold together.
pub(super) struct Capacity {
    places: Budget,
    /// Its part of the memory for messages, which leaves some for the other backends.
    memory: Budget,
}

impl Capacity {
    pub(super) fn for_one_of(backends: usize) -> Self {
        // Each call may hold a connection, and some must stay free for other calls and for probes.
        let calls = MAX_CALLS_PER_BACKEND.min(memory::connections() / 2);
        Self {
            places: Budget::for_each_up_to(calls),
            memory: Budget::new(MESSAGES.size() / backends.clamp(1, 2)),
        }
    }
}

/// A call that may be sent. It holds its place and its memory until it is dropped.
pub(super) struct Admitted<'a> {
    pub(super) authorized: Authorized<'a>,
    /// Its part of the backend's memory, which the reply adds to.
    pub(super) share: Lease<'a>,
    _place: Lease<'a>,
    _memory: Lease<'static>,
}

impl Gateway {
    pub(super) async fn admit<'a>(
        &'a self,
        Called { tool, position, backend: spec }: Called<'_>,
        backend: Option<&'a Backend>,
        request: &Request,
        caller: &Caller,
    ) -> Result<Admitted<'a>, Failure> {
        let Slot { capacity, .. } = &self.backends[tool.backend()];
        let not_called =
            |ending, why| (ending, format!("Backend {} was not called: {why}.", spec.name));
        let overloaded = |why| {
            OVERLOAD_REFUSALS.inc();
            not_called(Ending::Overloaded, why)
        };
        let busy = || overloaded("too many calls are waiting for it. Try again shortly");

        let place = capacity.places.take(caller.account.whole(), 1).ok_or_else(busy)?;
        let cost = cost_of(request);
        if cost > capacity.memory.largest() {
            let why = "the request needs more memory than one backend may take. Send less";
            return Err(not_called(Ending::Overloaded, why));
        }
        let share = capacity.memory.take(caller.account, cost).ok_or_else(busy)?;
        // There is one connection for each buffer's worth of the budget. At that price a user's share
        // of memory is also their share of connections, however many backends their calls wait for.
        let price = if caller.principal.is_some() { memory::BUFFER_BYTES } else { memory::CALL };
        let memory = (MESSAGES.take(caller.account, price))
            .ok_or_else(|| overloaded("the server has no memory free. Try again shortly"))?;

        let backend = backend
            .ok_or_else(|| not_called(Ending::NoCredential, "its credential is not available"))?;
        let authorized =
            backend.authorize(caller).await.map_err(|error| failure(tool, &spec.name, &error))?;

        let limits = self.catalog.rules().limits(position);
        (self.services.rate_limits.take(limits, caller.principal.as_deref()).await).map_err(
            |why| (Ending::RateLimited, format!("{} was not called: {why}.", tool.name())),
        )?;
        Ok(Admitted { authorized, share, _place: place, _memory: memory })
    }

    /// Finds the memory in which to write `result` out, or says in its place why there is none.
    /// Most results need none: they fit in what their call has held until now.
    pub(crate) fn room_for(
        &self,
        outcome: &Outcome<'_>,
        result: &ToolResult<'_>,
        caller: &Caller,
    ) -> Result<Lease<'static>, String> {
        let paid_for = match outcome {
            Outcome::Replied(_, received, _) => 2 * received.body.len() + memory::CALL,
            // The result itself takes the other half.
            Outcome::Presented(_, received, _) => received.lease.amount() / 2 + memory::CALL,
            Outcome::Answered(_) => 0,
            Outcome::Failed(_) => return Ok(MESSAGES.lease(caller.account)),
        };
        let more = result.max_json_bytes().saturating_sub(paid_for);
        MESSAGES.take(caller.account, more).ok_or_else(|| match outcome {
            Outcome::Replied(tool, received, _) | Outcome::Presented(tool, received, _) => {
                let backend = &self.profile.spec.backends[tool.backend()].name;
                failure(tool, backend, &SendError::NoRoom(received.status)).1
            }
            _ => {
                OVERLOAD_REFUSALS.inc();
                "The server has no memory free for the answer. Try again shortly.".into()
            }
        })
    }
}

/// As much as the request's message holds of the whole budget, for as long as the call waits.
fn cost_of(request: &Request) -> usize {
    cost_of_text(request.query.len())
        + match request.body.as_deref().unwrap_or_default() {
            json @ [b'{' | b'[', ..] => cost_of_json(json),
            other => cost_of_text(other.len()),
        }
}
