//! How much of the process's memory limit each cache may take, and what its entries weigh.
//!
//! Together the caches take less than an eighth of the limit. An entry that does not fit is fetched
//! or verified again, so a full cache costs time and refuses no one.

use serde_json::{Map, Value};

/// The size of each cache, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Shares {
    /// Callers whose token was accepted.
    pub callers: usize,
    /// Tokens that were exchanged, for all backends together.
    pub exchanged_tokens: usize,
    /// Pages of the file of logins.
    pub file_pages: usize,
    /// What the provider last said about each token.
    pub checks: usize,
    /// Client ID metadata documents.
    pub documents: usize,
}

impl Shares {
    pub(crate) fn of(memory_limit: usize) -> Self {
        Self {
            callers: memory_limit / 16,
            exchanged_tokens: memory_limit / 64,
            file_pages: memory_limit / 64,
            checks: memory_limit / 64,
            documents: memory_limit / 128,
        }
    }
}

/// An estimate of the heap memory that a value owns, which errs on the high side.
pub(crate) trait HeapSize {
    fn heap_size(&self) -> usize;
}

/// What the allocator sets aside for `bytes`: it rounds up to one of its size classes.
fn allocation(bytes: usize) -> usize {
    (bytes + bytes / 4).next_multiple_of(16)
}

impl HeapSize for str {
    fn heap_size(&self) -> usize {
        allocation(self.len())
    }
}

impl HeapSize for String {
    fn heap_size(&self) -> usize {
        allocation(self.capacity())
    }
}

impl<T: HeapSize> HeapSize for Option<T> {
    fn heap_size(&self) -> usize {
        self.as_ref().map_or(0, T::heap_size)
    }
}

impl<T: HeapSize> HeapSize for Vec<T> {
    fn heap_size(&self) -> usize {
        allocation(self.capacity() * size_of::<T>()) + self.iter().map(T::heap_size).sum::<usize>()
    }
}

impl HeapSize for Map<String, Value> {
    fn heap_size(&self) -> usize {
        // A map does not tell its capacity, which is at most twice its length. Each entry also
        // has a hash and a slot in the index.
        let entry = size_of::<(String, Value)>() + 3 * size_of::<usize>();
        let table = allocation((2 * self.len()).max(4) * entry);
        table + self.iter().map(|(name, value)| name.heap_size() + value.heap_size()).sum::<usize>()
    }
}

impl HeapSize for Value {
    fn heap_size(&self) -> usize {
        match self {
            Self::Null | Self::Bool(_) => 0,
            Self::Number(number) => allocation(2 * number.as_str().len()),
            Self::String(text) => text.heap_size(),
            Self::Array(items) => items.heap_size(),
            Self::Object(members) => members.heap_size(),
        }
    }
}
