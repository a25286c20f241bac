//! An issuer's public keys, and the check of a token against them.

use std::sync::{Arc, RwLock};
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use toolquay_crds::json;
use toolquay_store::Time;
use url::Url;

use crate::crypto::{decode, encode};
use crate::openid_configuration::{discover, ensure_no_downgrade};
use crate::remote::Remote;
use crate::{Claims, Failure, Unavailable};

/// How long a withdrawn key is still trusted, while the issuer can be reached.
const LIFETIME: Duration = Duration::from_secs(600);
/// The least time between two fetches that a stranger's token can cause.
const PAUSE: Duration = Duration::from_secs(5);
/// How far the clocks of the issuer and the gateway may differ, in seconds.
const LEEWAY: f64 = 10.0;

pub(crate) enum KeySource {
    Jwks(Url),
    /// The keys that this issuer's OpenID configuration names.
    Issuer(Url),
}

pub(crate) struct Jwks {
    source: Option<(Remote, KeySource)>,
    known: RwLock<Arc<Known>>,
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Known {
    keys: Vec<(Option<String>, DecodingKey)>,
    fresh_until: Time,
    paused_until: Time,
    /// Why the last fetch failed, if it did.
    outage: Option<Unavailable>,
}

/// The part of a token's header that picks its key. The rest is not held while keys are fetched.
struct Header {
    alg: Algorithm,
    kid: Option<String>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

impl KeySet {
    /// The public signing keys. A key of an unknown kind does not spoil the others, and a shared
    /// secret, which anyone who reads the set would know, is no key.
    fn usable(self) -> Vec<(Option<String>, DecodingKey)> {
        let usable = |key: Value| {
            let jwk: Jwk = serde_json::from_value(in_standard_form(key)).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            let signs = jwk.common.public_key_use != Some(PublicKeyUse::Encryption);
            (signs && key.family() != AlgorithmFamily::Hmac).then_some((jwk.common.key_id, key))
        };
        self.keys.into_iter().filter_map(usable).collect()
    }
}

/// What a JWT says, without a check of who says so.
pub(crate) fn unverified_claims<T: DeserializeOwned>(token: &[u8]) -> Option<T> {
    let mut parts = str::from_utf8(token).ok()?.split('.');
    let (Some(payload), Some(_), None) = (parts.nth(1), parts.next(), parts.next()) else {
        return None;
    };
    json::from_slice(&decode(payload)?).ok()
}

/// RFC 7518 section 6 gives a curve's coordinates a fixed length, and RSA's numbers no leading
/// zero. Issuers get both wrong for some of their keys, and the verifier takes only the right form.
fn in_standard_form(mut key: Value) -> Value {
    let (names, length) = match key["crv"].as_str() {
        Some("P-256") => (["x", "y"], 32),
        Some("P-384") => (["x", "y"], 48),
        _ => (["n", "e"], 0_usize),
    };
    for name in names {
        let Some(bytes) = key[name].as_str().and_then(|it| decode(it.trim_end_matches('='))) else {
            continue;
        };
        let digits = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
        key[name] = encode([&vec![0; length.saturating_sub(digits.len())], digits].concat()).into();
    }
    key
}

impl Known {
    fn fitting(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = move |(id, key): &&(Option<String>, DecodingKey)| {
            key.family() == header.alg.family()
                && (id.is_none() || header.kid.is_none() || *id == header.kid)
        };
        self.keys.iter().filter(fits).map(|(_, key)| key)
    }
}

impl Jwks {
    pub(crate) fn fetched(remote: Remote, source: KeySource) -> Self {
        Self { source: Some((remote, source)), known: RwLock::default(), fetching: ().into() }
    }

    /// The keys in JWKS text, if it has any.
    pub(crate) fn fixed(text: &str) -> Option<Self> {
        let keys = json::from_slice::<KeySet>(text.as_bytes()).ok()?.usable();
        let known = Arc::new(Known { keys, ..Known::default() });
        (!known.keys.is_empty()).then(|| Self {
            source: None,
            known: known.into(),
            fetching: ().into(),
        })
    }

    /// Checks the signature, the audience and the times. The issuer is the caller's to check.
    pub(crate) async fn verify(&self, token: &str, audience: &str) -> Result<Claims, Failure> {
        let header = (jsonwebtoken::decode_header(token))
            .map(|header| Header { alg: header.alg, kid: header.kid })
            .map_err(|_| Failure::refused("no JWT"))?;
        unverified_claims::<IgnoredAny>(token.as_bytes())
            .ok_or_else(|| Failure::refused("with claims that cannot be read"))?;
        let known = self.for_header(&header).await;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["aud", "iss", "sub"]);
        validation.set_audience(&[audience]);
        // The crate cannot read a time with a fraction beside serde_json's `arbitrary_precision`.
        (validation.validate_exp, validation.validate_nbf) = (false, false);

        let mut failure = (known.outage.clone())
            .map_or_else(|| Failure::refused("signed with an unknown key"), Failure::from);
        for key in known.fitting(&header) {
            failure = match jsonwebtoken::decode(token, key, &validation) {
                Ok(verified) => return current(verified.claims),
                Err(error) => Failure::refused(match error.kind() {
                    ErrorKind::InvalidAudience => "meant for another audience",
                    ErrorKind::MissingRequiredClaim(_) => "without one of aud, iss and sub",
                    _ => "badly signed",
                }),
            };
        }
        Err(failure)
    }

    fn known(&self) -> Arc<Known> {
        self.known.read().expect("no holder panics").clone()
    }

    /// The keys, fetched again if they are old or lack the one in `header`. Old keys outlast an outage.
    async fn for_header(&self, header: &Header) -> Arc<Known> {
        let has_key = |known: &Known| known.fitting(header).next().is_some();
        let serves = |known: &Known| {
            has_key(known) && !known.fresh_until.has_passed() || !known.paused_until.has_passed()
        };
        let known = self.known();
        let Some((remote, source)) = self.source.as_ref().filter(|_| !serves(&known)) else {
            return known;
        };
        let _turn = match self.fetching.try_lock() {
            Ok(turn) => turn,
            Err(_) if has_key(&known) => return known,
            Err(_) => self.fetching.lock().await,
        };
        let known = self.known();
        if serves(&known) {
            return known;
        }
        let mut next = match fetch(remote, source).await {
            Ok(keys) => Known { keys, fresh_until: Time::now() + LIFETIME, ..Known::default() },
            Err(outage) => Known { outage: Some(outage), ..Known::clone(&known) },
        };
        if next.outage.is_some() || !has_key(&next) {
            next.paused_until = Time::now() + PAUSE;
        }
        let next = Arc::new(next);
        *self.known.write().expect("no holder panics") = next.clone();
        next
    }
}

/// The claims, if their token has begun and not ended.
fn current(claims: Claims) -> Result<Claims, Failure> {
    let now = Time::now().0 as f64 / 1000.0;
    let time = |name| claims.get(name).map(Value::as_f64);
    match (time("exp").flatten(), time("nbf").unwrap_or(Some(now))) {
        (None, _) | (_, None) => Err(Failure::refused("without a number for exp, or for nbf")),
        (Some(end), _) if end < now - LEEWAY => Err(Failure::refused("expired")),
        (_, Some(start)) if start > now + LEEWAY => Err(Failure::refused("not valid yet")),
        _ => Ok(claims),
    }
}

async fn fetch(
    remote: &Remote,
    source: &KeySource,
) -> Result<Vec<(Option<String>, DecodingKey)>, Unavailable> {
    #[derive(Deserialize)]
    struct Configuration {
        jwks_uri: Url,
    }
    let url = match source {
        KeySource::Jwks(url) => url.clone(),
        KeySource::Issuer(issuer) => {
            let url = discover::<Configuration>(remote, issuer).await?.jwks_uri;
            ensure_no_downgrade(issuer, &url)?;
            url
        }
    };
    Ok(remote.get(&url).await?.json::<KeySet>()?.usable())
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_coordinate_may_lack_its_leading_zero() {
        let pairs =
            std::iter::repeat_with(|| EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING));
        let pair = pairs.flatten().find(|pair| pair.public_key().as_ref()[33] == 0).unwrap();
        let point = pair.public_key().as_ref();
        let key = json!({"kty": "EC", "crv": "P-256", "x": encode(&point[1..33]), "y": encode(&point[34..])});
        let keys = Jwks::fixed(&json!({"keys": [key]}).to_string()).unwrap();

        let signer = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
        let claims = json!({"iss": "i", "sub": "s", "aud": "a", "exp": u32::MAX});
        let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &signer).unwrap();
        assert_eq!(keys.verify(&token, "a").await.unwrap().text("sub"), Some("s"));
    }

    #[test]
    fn a_modulus_may_have_a_sign_byte_and_padding() {
        let key = in_standard_form(json!({"kty": "RSA", "n": "AP8=", "e": "AAEAAQ=="}));
        assert_eq!(key, json!({"kty": "RSA", "n": "_w", "e": "AQAB"}));
    }
}
