//! A cache in this process, bounded in bytes, whose values are fetched once however many callers wait.

use std::hash::Hash;
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;

/// What moka keeps for each entry, beside the key and the value.
const BOOKKEEPING: usize = 512;
/// moka evicts in batches, and until then holds up to about this many entries beyond its capacity.
const BATCH: usize = 512;

#[derive(Clone)]
pub(crate) struct Cache<K, V> {
    entries: moka::future::Cache<K, (V, Duration)>,
    heap_size: fn(&K, &V) -> usize,
    capacity: usize,
}

struct OwnLifetime;

impl<K, V> moka::Expiry<K, (V, Duration)> for OwnLifetime {
    fn expire_after_create(&self, _: &K, entry: &(V, Duration), _: Instant) -> Option<Duration> {
        Some(entry.1)
    }

    fn expire_after_update(
        &self,
        _: &K,
        entry: &(V, Duration),
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(entry.1)
    }
}

impl<K, V> Cache<K, V>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// A cache of `capacity` bytes. `heap_size` says what an entry owns beyond its own size.
    pub(crate) fn new(capacity: usize, heap_size: fn(&K, &V) -> usize) -> Self {
        let weight = move |key: &K, (value, _): &(V, Duration)| {
            let bytes = BOOKKEEPING + size_of::<(K, V)>() + heap_size(key, value);
            bytes.try_into().unwrap_or(u32::MAX)
        };
        let entries = (moka::future::Cache::builder().max_capacity(capacity as u64))
            .weigher(weight)
            // The default policy turns newcomers away when it is full, and every entry here is new.
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(OwnLifetime)
            .build();
        Self { entries, heap_size, capacity }
    }

    /// The cached value, or the one that `fetch` gives along with how long to keep it.
    /// An error goes to all who wait, and is not kept.
    pub(crate) async fn get<E, F>(&self, key: K, fetch: impl FnOnce() -> F) -> Result<V, E>
    where
        F: Future<Output = Result<(V, Duration), E>>,
        E: Clone + Send + Sync + 'static,
    {
        if let Some((value, _)) = self.entries.get(&key).await {
            return Ok(value);
        }
        // Boxed, so that a hit does not pay for the size of this future.
        Box::pin(async {
            let fetched = self.entries.try_get_with_by_ref(&key, fetch()).await;
            let (value, _) = fetched.map_err(|error| E::clone(&error))?;
            // A batch of large entries would overshoot the capacity by more than a quarter.
            if (self.heap_size)(&key, &value) > self.capacity / 4 / BATCH {
                self.entries.run_pending_tasks().await;
            }
            Ok(value)
        })
        .await
    }

    pub(crate) async fn forget(&self, key: &K) {
        self.entries.invalidate(key).await;
    }

    pub(crate) fn forget_all(&self) {
        self.entries.invalidate_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn large_values_are_evicted_at_once_and_one_that_cannot_fit_is_still_returned() {
        const CAPACITY: usize = 1 << 20;
        let cache = Cache::<usize, Arc<Vec<u8>>>::new(CAPACITY, |_, value| value.len());
        for (key, size) in [100 << 10; 50].into_iter().chain([2 * CAPACITY]).enumerate() {
            let fetch = async || Ok::<_, ()>((Arc::new(vec![0; size]), Duration::from_secs(600)));
            assert_eq!(cache.get(key, fetch).await.unwrap().len(), size);
            let held: usize = cache.entries.iter().map(|(_, (value, _))| value.len()).sum();
            assert!(held <= CAPACITY, "{held} bytes after entry {key}");
        }
        assert!(cache.entries.contains_key(&49), "the newest entry that fits is kept");
    }
}
