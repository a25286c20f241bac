//! Authenticated encryption, called sealing, for records and for values that others hold for us.
//!
//! A sealed value is a version byte, the id of a key, a salt, and JSON under AES-256-GCM. HKDF
//! makes a new AES key from the salt and the value's context, so a value opens only where it was
//! meant to, and there is no limit to how many values one key may seal.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toolquay_crds::{KeyRef, Secrets};

use crate::StoreError;
use crate::crypto::{random, sha256};

const VERSION: u8 = 1;
const ID: usize = 4;
const SALT: usize = 16;
const HEAD: usize = 1 + ID + SALT;
const SHORTEST_KEY: usize = 32;

/// Where in a Secret the encryption keys are.
pub enum KeySource {
    /// A list of keys, separated by commas or white space. The first seals, and all of them open,
    /// which allows key rotation. The first must have at least 32 characters.
    List {
        /// The entry that holds the list.
        list: KeyRef,
        /// The entry that served as [`KeySource::Single`] before. Its value may lead the list
        /// however short it is, so that replicas can move to the list one by one.
        replaces: Option<KeyRef>,
    },
    /// One secret of any length, which may have another purpose. When it changes, nothing that it
    /// sealed opens any more.
    Single(KeyRef),
}

/// Seals and opens values. The keys are read at each use, so a rotation needs no restart.
pub struct Keys {
    secrets: Secrets,
    source: KeySource,
    namespace: String,
}

impl Keys {
    /// Fails unless the keys can seal a value now. Two users of the same keys or the same store
    /// cannot open or find each other's values, as long as each has its own `namespace`.
    pub fn new(secrets: &Secrets, source: KeySource, namespace: &str) -> Result<Self, StoreError> {
        let keys = Self { secrets: secrets.clone(), source, namespace: namespace.to_owned() };
        keys.seal("", &())?;
        Ok(keys)
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    fn read(&self) -> Result<SecretString, StoreError> {
        let (KeySource::List { list: entry, .. } | KeySource::Single(entry)) = &self.source;
        Ok(self.secrets.get(entry)?)
    }

    fn split<'a>(&self, list: &'a str) -> impl Iterator<Item = &'a str> {
        let is_list = matches!(self.source, KeySource::List { .. });
        let separates = move |c: char| is_list && (c == ',' || c.is_whitespace());
        list.split(separates).filter(|key| !key.is_empty())
    }

    fn check_length(&self, key: &str) -> Result<(), StoreError> {
        let KeySource::List { list, replaces } = &self.source else { return Ok(()) };
        let is_replaced_secret = || {
            let replaced = replaces.as_ref().and_then(|entry| self.secrets.find(entry));
            replaced.is_some_and(|secret| secret.expose_secret() == key)
        };
        if key.len() < SHORTEST_KEY && !is_replaced_secret() {
            return Err(StoreError::ShortKey { secret: list.name.clone(), minimum: SHORTEST_KEY });
        }
        Ok(())
    }

    /// Encrypts a value so that it opens only with the same `context`, which should say what the
    /// value is for.
    ///
    /// # Panics
    ///
    /// If the value cannot be written as JSON.
    pub fn seal(&self, context: &str, value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
        let list = self.read()?;
        let key = self.split(list.expose_secret()).next().unwrap_or_default();
        self.check_length(key)?;
        let mut sealed = [&[VERSION][..], &id(key), &random::<SALT>()].concat();
        let mut body = serde_json::to_vec(value).expect("records are plain data");
        let (cipher, nonce) = self.cipher(key, &sealed, context);
        (cipher.seal_in_place_append_tag(nonce, Aad::from(&sealed), &mut body))
            .expect("records are far below the limit of AES-GCM");
        sealed.append(&mut body);
        Ok(sealed)
    }

    /// Decrypts a value. It gives `None` if the value was changed, has another context or type, or
    /// needs a key that has left the list.
    pub fn open<T: DeserializeOwned>(
        &self,
        context: &str,
        sealed: &[u8],
    ) -> Result<Option<T>, StoreError> {
        let list = self.read()?;
        let Some((head @ [VERSION, ..], body)) = sealed.split_at_checked(HEAD) else {
            return Ok(None);
        };
        let mut keys = self.split(list.expose_secret()).filter(|key| id(key) == head[1..=ID]);
        Ok(keys.find_map(|key| {
            let (cipher, nonce) = self.cipher(key, head, context);
            let mut body = body.to_vec();
            let plain = cipher.open_in_place(nonce, Aad::from(head), &mut body).ok()?;
            serde_json::from_slice(plain).ok()
        }))
    }

    /// Whether the value names the key that seals new values. One that does not must be sealed
    /// again to outlive a key rotation.
    pub fn is_current(&self, sealed: &[u8]) -> Result<bool, StoreError> {
        let list = self.read()?;
        let first = self.split(list.expose_secret()).next().unwrap_or_default();
        Ok(sealed.get(1..=ID) == Some(&id(first)))
    }

    /// Whether a later release sealed this, as one may during a rollout.
    pub(crate) fn has_newer_format(sealed: &[u8]) -> bool {
        sealed.first().is_some_and(|version| *version > VERSION)
    }

    /// Each AES key seals one value, so its nonce may be fixed.
    fn cipher(&self, key: &str, head: &[u8], context: &str) -> (LessSafeKey, Nonce) {
        let secret = Salt::new(HKDF_SHA256, head).extract(key.as_bytes());
        let (namespace, context) = (sha256(&self.namespace), sha256(context));
        let info = [namespace.as_ref(), context.as_ref()];
        let material = secret.expand(&info, &AES_256_GCM).expect("one block of output");
        (LessSafeKey::new(UnboundKey::from(material)), Nonce::assume_unique_for_key([0; 12]))
    }
}

fn id(key: &str) -> [u8; ID] {
    *sha256(&format!("toolquay key id {key}")).as_ref().first_chunk().expect("a digest is longer")
}
