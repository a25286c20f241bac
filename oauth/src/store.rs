//! Where logins are kept: Redis for replicas, or a file for one process.
//!
//! A store only reads a value and swaps it for another. Every record is written that way, so of
//! two replicas that change one record, one wins and the other reads again.

mod disk;
mod keys;
mod records;
mod redis;
mod redis_url;
mod sentinels;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

pub(crate) use self::keys::Keys;
pub(crate) use self::records::{Record, Records, Stored};
pub use self::redis::Redis;
use crate::memory::Shares;
use crate::{SetupError, Unavailable};

/// A place for logins.
#[derive(Clone)]
pub struct Store(Arc<dyn Storage>);

/// A value, and the time after which the store drops it.
type Entry<'a> = (&'a [u8], Duration);

trait Storage: Send + Sync {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Vec<u8>>, Unavailable>>;

    /// Writes `new` if the key holds `old`, and says whether it did. `None` is no value.
    fn swap<'a>(
        &'a self,
        key: &'a str,
        old: Option<&'a [u8]>,
        new: Option<Entry<'a>>,
    ) -> BoxFuture<'a, Result<bool, Unavailable>>;
}

impl Store {
    /// Opens or creates a file that only this process may use. Its cache takes a share of the
    /// process's `memory_limit`.
    pub fn disk(file: &Path, memory_limit: usize) -> Result<Self, SetupError> {
        Ok(Self(Arc::new(disk::Disk::open(file, Shares::of(memory_limit).file_pages)?)))
    }
}

impl From<Redis> for Store {
    fn from(redis: Redis) -> Self {
        Self(Arc::new(redis))
    }
}

#[cfg(test)]
mod tests;
