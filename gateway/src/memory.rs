//! Bounds the memory of the messages under way, so that overload is refused before it is fatal.
//!
//! Whatever keeps a request, a reply or an answer holds a [`Lease`] on its size. Messages may take
//! half of the memory limit. The rest is for the tools, the connections and passing copies.

use bytes::Bytes;

use crate::budget::{Account, Budget, Lease};

/// What a call takes while it waits: its task, its connection to the backend, and a short reply.
pub(crate) const CALL: usize = 32 << 10;
/// A reply up to this size is paid for by [`CALL`], and so is never refused.
pub(crate) const SHORT_REPLY: usize = CALL / 4;

/// The budget of the process. It has no bound until [`limit_to`].
pub(crate) static MESSAGES: Budget = Budget::new(usize::MAX);

/// Sets the memory that the whole process may use.
pub(crate) fn limit_to(bytes: usize) {
    MESSAGES.resize(bytes / 2);
}

/// The largest head of a request, and the most that a connection buffers.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;

/// How many connections can fill their buffers in half of the memory limit.
pub(crate) fn connections() -> usize {
    MESSAGES.size() / BUFFER_BYTES
}

/// How many unused connections to one backend are kept. Each keeps the buffer that it has read
/// its replies into, of up to 400 KiB, which no lease counts.
pub(crate) fn idle_connections() -> usize {
    connections() / 16
}

/// What a message's text takes, with the copies that are made of it.
pub(crate) fn cost_of_text(bytes: usize) -> usize {
    4 * bytes
}

/// At most what a piece of JSON takes once it is a tree, in which `[0]` has hundreds of bytes.
pub(crate) fn cost_of_json(text: &[u8]) -> usize {
    const VALUE: usize = 200;
    const CONTAINER: usize = 500;
    // Counting the punctuation in strings too is many times faster, and will do while it is little.
    let count = |byte| memchr::memchr_iter(byte, text).count();
    let mut tree = VALUE * count(b',') + CONTAINER * (count(b'{') + count(b'['));
    if tree > 4 << 20 {
        let (mut bytes, mut is_in_string) = (text.iter(), false);
        tree = 0;
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' => _ = bytes.next(),
                b',' if !is_in_string => tree += VALUE,
                b'{' | b'[' if !is_in_string => tree += CONTAINER,
                _ => {}
            }
        }
    }
    cost_of_text(text.len()) + tree
}

/// Counts an answer until its client has taken it. It exists already, so it cannot be refused;
/// what comes after it is.
pub(crate) fn hold(answer: Vec<u8>, account: Account) -> Bytes {
    struct Held {
        answer: Vec<u8>,
        _lease: Lease<'static>,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.answer
        }
    }
    let mut lease = MESSAGES.lease(account);
    lease.force_to(answer.capacity());
    Bytes::from_owner(Held { answer, _lease: lease })
}
