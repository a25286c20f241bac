//! Encrypts what the gateway stores or hands to a browser.
//!
//! A sealed value is a version byte, the id of a key, a salt, and JSON under AES-256-GCM. HKDF
//! makes a new AES key from the salt and the value's context, so a value opens only where it was
//! meant to, and no count of values wears a key out.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toolquay_crds::{KeyRef, OAuth};

use crate::crypto::{digest, random};
use crate::{Secrets, SetupError, Unavailable};

const VERSION: u8 = 1;
const ID: usize = 4;
const SALT: usize = 16;
const HEAD: usize = 1 + ID + SALT;
const SHORTEST_KEY: usize = 32;

/// A list of keys, read anew at each use. The first seals, and all open.
pub(crate) struct Keys {
    secrets: Secrets,
    source: KeyRef,
    client_secret: KeyRef,
    /// Whether `source` is the client secret, which stands in for a list.
    borrowed: bool,
    /// The resource's URL. Gateways that share keys cannot open each other's values.
    resource: String,
}

impl Keys {
    pub(crate) fn new(spec: &OAuth, secrets: &Secrets, resource: &str) -> Result<Self, SetupError> {
        let own = spec.keys_ref.as_ref().map(|keys| keys.key("keys"));
        let keys = Self {
            secrets: secrets.clone(),
            borrowed: own.is_none(),
            client_secret: spec.secret_ref.key("clientSecret"),
            source: own.unwrap_or_else(|| spec.secret_ref.key("clientSecret")),
            resource: resource.to_owned(),
        };
        keys.seal("", &())?;
        if keys.borrowed {
            tracing::warn!(
                "logins are encrypted with a key derived from the client secret, so a new secret \
                 signs everyone out; set AXMP_OAUTH_KEYS or auth.oauth.keysRef"
            );
        }
        Ok(keys)
    }

    pub(crate) fn resource(&self) -> &str {
        &self.resource
    }

    fn split<'a>(&self, list: &'a str) -> impl Iterator<Item = &'a str> {
        let separates = move |c: char| !self.borrowed && (c == ',' || c.is_whitespace());
        list.split(separates).filter(|key| !key.is_empty())
    }

    pub(crate) fn seal(
        &self,
        context: &str,
        value: &impl Serialize,
    ) -> Result<Vec<u8>, Unavailable> {
        let list = self.secrets.get(&self.source)?;
        let key = self.split(list.expose_secret()).next().unwrap_or_default();
        // The client secret leads the list while replicas move from it to keys of their own.
        let is_client_secret =
            || self.secrets.find(&self.client_secret).is_some_and(|it| it.expose_secret() == key);
        if key.len() < SHORTEST_KEY && !is_client_secret() {
            return Err(Unavailable(format!(
                "the first key in {} has fewer than {SHORTEST_KEY} characters; \
                 make one with `openssl rand -base64 32`",
                self.source.name
            )));
        }
        let mut sealed = [&[VERSION][..], &id(key), &random::<SALT>()].concat();
        let mut body = serde_json::to_vec(value).expect("records are plain data");
        let (cipher, nonce) = self.cipher(key, &sealed, context);
        (cipher.seal_in_place_append_tag(nonce, Aad::from(&sealed), &mut body))
            .expect("records are far below the limit of AES-GCM");
        sealed.append(&mut body);
        Ok(sealed)
    }

    /// The value, unless it was changed, belongs elsewhere or needs a key that has left the list.
    pub(crate) fn open<T: DeserializeOwned>(
        &self,
        context: &str,
        sealed: &[u8],
    ) -> Result<Option<T>, Unavailable> {
        let list = self.secrets.get(&self.source)?;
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

    /// Whether the value names the key that seals new ones.
    pub(crate) fn is_current(&self, sealed: &[u8]) -> Result<bool, Unavailable> {
        let list = self.secrets.get(&self.source)?;
        let first = self.split(list.expose_secret()).next().unwrap_or_default();
        Ok(sealed.get(1..=ID) == Some(&id(first)))
    }

    /// Whether a later release sealed this, as one may during a rollout.
    pub(crate) fn is_from_the_future(sealed: &[u8]) -> bool {
        sealed.first().is_some_and(|version| *version > VERSION)
    }

    /// Each AES key seals one value, so its nonce may be fixed.
    fn cipher(&self, key: &str, head: &[u8], context: &str) -> (LessSafeKey, Nonce) {
        let secret = Salt::new(HKDF_SHA256, head).extract(key.as_bytes());
        let info = [&digest(&self.resource)[..], &digest(context)];
        let material = secret.expand(&info, &AES_256_GCM).expect("one block of output");
        (LessSafeKey::new(UnboundKey::from(material)), Nonce::assume_unique_for_key([0; 12]))
    }
}

fn id(key: &str) -> [u8; ID] {
    *digest(format!("toolquay key id {key}")).first_chunk().expect("a digest is longer")
}
