//! Typed, encrypted records and locks on top of a store. The store sees only digests of their ids.

use std::ops::Deref;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::crypto::{random, sha256};
use crate::{Keys, Store, StoreError, Time};

/// Something that is kept in a store. Later releases must read it: add fields only with defaults.
pub trait Record: Serialize + DeserializeOwned {
    /// Names the type in keys and errors. It must never change, and no other type in the same
    /// store may use it. `lock` and `limit` are taken.
    const KIND: &'static str;

    /// When the record expires. Each write sets the expiry anew.
    fn ends(&self) -> Time;
}

/// A record as it was read. [`Records::replace`] and [`Records::take`] succeed only while the store
/// still holds this version of it.
pub struct Stored<R> {
    record: R,
    key: String,
    sealed: Vec<u8>,
}

impl<R> Deref for Stored<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.record
    }
}

/// A distributed lock, held until [`Records::unlock`] frees it or it expires. Dropping it does not
/// free it. It can expire under a slow holder, so writes must still go by compare-and-swap.
#[must_use]
pub struct Lock {
    key: String,
    owner: [u8; 16],
    lifetime: Duration,
}

/// The records and locks of one namespace in a store.
pub struct Records {
    store: Store,
    keys: Keys,
}

impl Records {
    /// Records in `store` that are sealed with `keys`, in the namespace of those keys.
    pub fn new(store: Store, keys: Keys) -> Self {
        Self { store, keys }
    }

    /// The keys that seal these records, for values that are kept outside the store.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The key under which the store holds a record, without the prefix of a Redis connection.
    pub fn key(&self, kind: &str, id: &str) -> String {
        let digest = sha256(&format!("{} {id}", self.keys.namespace()));
        format!("{kind}:{}", BASE64_URL_SAFE_NO_PAD.encode(digest))
    }

    /// Reads a record. One that has expired, or that none of the keys opens, counts as absent.
    pub async fn get<R: Record>(&self, id: &str) -> Result<Option<Stored<R>>, StoreError> {
        let key = self.key(R::KIND, id);
        let Some(sealed) = self.store.0.get(&key).await? else { return Ok(None) };
        if Keys::has_newer_format(&sealed) {
            return Err(StoreError::NewerFormat { kind: R::KIND });
        }
        let Some(record) = self.keys.open(&key, &sealed)? else {
            tracing::warn!("a stored {} opens with none of the present keys", R::KIND);
            return Ok(None);
        };
        Ok(Some(Stored { record, key, sealed }))
    }

    /// Writes a record unless one of its kind has this id, and says whether it did.
    pub async fn create<R: Record>(&self, id: &str, record: &R) -> Result<bool, StoreError> {
        self.write(&self.key(R::KIND, id), None, record).await
    }

    /// Replaces a record unless it has changed or gone since it was read, and says whether it did.
    pub async fn replace<R: Record>(&self, old: &Stored<R>, new: &R) -> Result<bool, StoreError> {
        self.write(&old.key, Some(&old.sealed), new).await
    }

    /// Removes a record unless it has changed or gone since it was read, and says whether it did.
    /// Only one caller succeeds, which suits a record that may be used once.
    pub async fn take<R: Record>(&self, old: &Stored<R>) -> Result<bool, StoreError> {
        self.store.0.swap(&old.key, Some(&old.sealed), None).await
    }

    /// Changes a record. After a conflict with another writer it reads the record again, so `change`
    /// may run more than once. It does nothing if the record is absent.
    pub async fn update<R: Record + Clone>(
        &self,
        id: &str,
        change: impl Fn(&mut R),
    ) -> Result<(), StoreError> {
        while let Some(stored) = self.get::<R>(id).await? {
            let mut record = stored.clone();
            change(&mut record);
            if self.replace(&stored, &record).await? {
                break;
            }
        }
        Ok(())
    }

    /// Removes a record even if others are changing it, and says whether this call removed it.
    pub async fn remove<R: Record>(&self, id: &str) -> Result<bool, StoreError> {
        while let Some(stored) = self.get::<R>(id).await? {
            if self.take(&stored).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn write<R: Record>(
        &self,
        key: &str,
        old: Option<&[u8]>,
        record: &R,
    ) -> Result<bool, StoreError> {
        let sealed = self.keys.seal(key, record)?;
        self.store.0.swap(key, old, Some((&sealed, record.ends().remaining()))).await
    }

    /// Takes the lock of this id, or gives `None` at once if someone holds it. Locks have no kind,
    /// so ids that could be equal for different purposes need a prefix.
    pub async fn lock(&self, id: &str, lifetime: Duration) -> Result<Option<Lock>, StoreError> {
        let lock = Lock { key: self.key("lock", id), owner: random(), lifetime };
        match self.store.0.swap(&lock.key, None, Some((&lock.owner, lifetime))).await {
            Ok(won) => Ok(won.then_some(lock)),
            // The store may have taken the write all the same.
            Err(cause) => {
                self.unlock_later(lock);
                Err(cause)
            }
        }
    }

    /// Starts the lock's lifetime anew, unless it has expired. If the store fails, the lock keeps
    /// the expiry that it had.
    pub async fn extend(&self, lock: &Lock) {
        let entry = Some((&lock.owner[..], lock.lifetime));
        let _ = self.store.0.swap(&lock.key, Some(&lock.owner), entry).await;
    }

    /// Frees the lock, unless it has expired. If the store fails, a task keeps trying.
    pub async fn unlock(&self, lock: Lock) {
        if self.store.0.swap(&lock.key, Some(&lock.owner), None).await.is_err() {
            self.unlock_later(lock);
        }
    }

    /// Frees the lock as soon as the store is back, so that it does not prolong the outage.
    fn unlock_later(&self, Lock { key, owner, lifetime }: Lock) {
        let store = self.store.clone();
        tokio::spawn(tokio::time::timeout(lifetime, async move {
            while store.0.swap(&key, Some(&owner), None).await.is_err() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }));
    }
}
