//! Reads the values that references to Secrets stand for. The program supplies the values.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use crate::KeyRef;

/// Gives the present value of a Secret's key. It is asked at each use, so a rotation needs no restart.
#[derive(Clone)]
pub struct Secrets(Arc<Getter>);

type Getter = dyn Fn(&KeyRef) -> Option<SecretString> + Send + Sync;

/// A Secret lacks a key, or its value is blank.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the Secret {} has no key {}", .0.name, .0.key)]
pub struct MissingSecretKey(KeyRef);

impl Secrets {
    /// Wraps a getter, which must be cheap and may not block.
    pub fn new(get: impl Fn(&KeyRef) -> Option<SecretString> + Send + Sync + 'static) -> Self {
        Self(Arc::new(get))
    }

    /// The value without the white space that editors and `echo` leave around it, unless it is blank.
    pub fn find(&self, key: &KeyRef) -> Option<SecretString> {
        let value = self.0(key)?;
        let value = value.expose_secret().trim_start_matches('\u{feff}').trim();
        (!value.is_empty()).then(|| value.into())
    }

    /// The same as [`Self::find`], for a value that is required.
    pub fn get(&self, key: &KeyRef) -> Result<SecretString, MissingSecretKey> {
        self.find(key).ok_or_else(|| MissingSecretKey(key.clone()))
    }
}
