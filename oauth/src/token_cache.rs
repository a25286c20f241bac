//! The cache of tokens that were obtained for backends.

use secrecy::{ExposeSecret, SecretString};

use crate::cache::Cache;
use crate::crypto::Digest;
use crate::memory::HeapSize;

/// The id of a token source, and the digest of the token that was exchanged, or else all zeros.
pub(crate) type TokenKey = ([u8; 16], Digest);
pub(crate) type TokenCache = Cache<TokenKey, SecretString>;

/// A cache that takes at most `bytes` of memory.
pub(crate) fn token_cache(bytes: usize) -> TokenCache {
    Cache::new(bytes, |_, token| token.expose_secret().heap_size())
}
