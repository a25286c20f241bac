//! What sign-in takes from the program around it.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use toolquay_crds::KeyRef;
use toolquay_net::Egress;
use url::Url;

use crate::{Store, Unavailable};

/// Everything that sign-in needs beside the profile's `auth`.
#[derive(Clone)]
pub struct Settings {
    /// What the consent page calls this server.
    pub name: String,
    /// The address at which clients reach the gateway, with its path prefix and without `/mcp`.
    /// `oauth` needs it.
    pub public_url: Option<Url>,
    /// Where logins are kept. `oauth` needs it.
    pub store: Option<Store>,
    /// The scopes that clients may ask for, beside `mcp`, which every token has.
    pub scopes: Vec<String>,
    /// The Secrets that `auth` names.
    pub secrets: Secrets,
    /// Reaches providers and issuers.
    pub outbound: Egress,
    /// Reaches client ID metadata documents, whose URLs anyone may choose.
    pub untrusted_outbound: Egress,
    /// The memory that the whole process may use, of which the caches take a share.
    pub memory_limit: usize,
}

/// Why sign-in cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

impl From<Unavailable> for SetupError {
    fn from(error: Unavailable) -> Self {
        Self(error.0)
    }
}

/// Gives the present value of a Secret's key. It is asked at each use, so a rotation needs no restart.
#[derive(Clone)]
pub struct Secrets(Arc<Getter>);

type Getter = dyn Fn(&KeyRef) -> Option<SecretString> + Send + Sync;

impl Secrets {
    /// Wraps a getter, which must be cheap and may not block.
    pub fn new(get: impl Fn(&KeyRef) -> Option<SecretString> + Send + Sync + 'static) -> Self {
        Self(Arc::new(get))
    }

    /// The value without the white space that editors and `echo` leave around it.
    pub(crate) fn find(&self, key: &KeyRef) -> Option<SecretString> {
        let value = self.0(key)?;
        let value = value.expose_secret().trim_start_matches('\u{feff}').trim();
        (!value.is_empty()).then(|| value.into())
    }

    pub(crate) fn get(&self, key: &KeyRef) -> Result<SecretString, Unavailable> {
        let missing = || Unavailable(format!("the Secret {} has no key {}", key.name, key.key));
        self.find(key).ok_or_else(missing)
    }
}
