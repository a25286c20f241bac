//! Who must be reconciled when something changes.
//!
//! A reconcile subscribes to each object just before it reads it. So there is no separate list of
//! references to keep in step with the code, and objects may arrive in any order.

use std::collections::{HashMap, HashSet};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use parking_lot::Mutex;

use crate::names::Key;

/// A resource that is reconciled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reader {
    Profile(Key),
    BackendAuth(Key),
}

/// A kind of object that a reconcile reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Profile,
    BackendAuth,
    Secret,
    ConfigMap,
    Service,
}

pub(crate) struct Wakeups {
    profiles: UnboundedSender<Key>,
    backend_auths: UnboundedSender<Key>,
    readers: Mutex<HashMap<(Input, Key), HashSet<Reader>>>,
}

/// The receiving ends, for the controllers.
pub(crate) struct Queues {
    pub profiles: UnboundedReceiver<Key>,
    pub backend_auths: UnboundedReceiver<Key>,
}

impl Wakeups {
    pub(super) fn new() -> (Self, Queues) {
        let (profiles, backend_auths) = (unbounded(), unbounded());
        (
            Self {
                profiles: profiles.0,
                backend_auths: backend_auths.0,
                readers: Mutex::default(),
            },
            Queues { profiles: profiles.1, backend_auths: backend_auths.1 },
        )
    }

    pub(crate) fn wake(&self, reader: Reader) {
        // A send fails only once the controllers have stopped.
        let _ = match reader {
            Reader::Profile(key) => self.profiles.unbounded_send(key),
            Reader::BackendAuth(key) => self.backend_auths.unbounded_send(key),
        };
    }

    /// Wakes `reader` at the object's next change. The reconcile that follows subscribes again.
    pub(super) fn subscribe(&self, input: Input, key: Key, reader: &Reader) {
        self.readers.lock().entry((input, key)).or_default().insert(reader.clone());
    }

    pub(super) fn changed(&self, input: Input, key: Key) {
        let readers = self.readers.lock().remove(&(input, key));
        readers.into_iter().flatten().for_each(|reader| self.wake(reader));
    }

    /// Drops the subscriptions of resources that are gone.
    pub(super) fn retain(&self, exists: impl Fn(&Reader) -> bool) {
        self.readers.lock().retain(|_, readers| {
            readers.retain(&exists);
            !readers.is_empty()
        });
    }
}
