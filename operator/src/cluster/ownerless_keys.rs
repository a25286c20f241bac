//! Keys from a backup in which their Secret still names an owner. That owner is gone, so the
//! garbage collector deletes the Secret at once, and only a watch gets to see what it held.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use secrecy::SecretSlice;

use super::wakeups::Input;
use super::{Cluster, Object};
use crate::names::{KEYS, Key};

/// How long after its Secret a profile may be restored.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// The keys and when they were seen, by the name of their Secret.
#[derive(Default)]
pub(crate) struct OwnerlessKeys(Mutex<HashMap<Key, (SecretSlice<u8>, Instant)>>);

impl OwnerlessKeys {
    pub(crate) fn get(&self, secret: &Key) -> Option<SecretSlice<u8>> {
        self.0.lock().get(secret).map(|(keys, _)| keys.clone())
    }

    pub(super) fn forget_old(&self) {
        self.0.lock().retain(|_, (_, seen)| seen.elapsed() < KEPT_FOR);
    }
}

impl Cluster {
    /// Takes note of a Secret of keys that the operator made.
    pub(super) fn observe_keys(&self, key: Key, secret: Secret) {
        let object = Object::of(&secret.metadata);
        let is_ownerless = object.owning_profile.is_some_and(|name| {
            self.profile(&key.sibling(&name)).and_then(|it| it.metadata.uid.clone()) != object.owner
        });
        let keys = secret.data.and_then(|mut data| data.remove(KEYS)).filter(|_| is_ownerless);
        let Some(keys) = keys else {
            self.ownerless_keys.0.lock().remove(&key);
            return;
        };
        self.ownerless_keys.0.lock().insert(key.clone(), (keys.0.into(), Instant::now()));
        // The other watch of Secrets may be ahead, and the profile have found nothing here yet.
        self.wakeups.changed(Input::Secret, key);
    }
}
