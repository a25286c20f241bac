//! What a gateway knows about reloads: which gateway has replaced it, and whether it may answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch::Receiver;

use super::Gateway;

/// What a client is told while the gateway [is suspended](Gateway::is_suspended).
pub(crate) const SUSPENDED: &str =
    "the profile's files have changed and could not be applied; see the server's log";

/// The state that the file watcher writes, and that every gateway of a server reads.
#[derive(Clone)]
pub(crate) struct Reloads {
    /// The gateway from the last reload that succeeded, if there was one.
    pub(crate) latest: Receiver<Option<Arc<Gateway>>>,
    pub(crate) is_suspended: Arc<AtomicBool>,
    /// Whether the transport has a connection on which to tell clients.
    pub(crate) announces: bool,
}

impl Gateway {
    /// The gateway that has taken this one's place, if any has.
    pub(crate) fn reloaded(&self) -> Option<Arc<Self>> {
        self.reloads.as_ref()?.latest.borrow().clone()
    }

    /// Whether it must refuse every request, since it might allow something that the files do not.
    pub(crate) fn is_suspended(&self) -> bool {
        self.reloads.as_ref().is_some_and(|it| it.is_suspended.load(Ordering::Acquire))
    }
}
