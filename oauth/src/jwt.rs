//! `auth.jwt`: accepts the tokens of other issuers as they are, with no store.

use std::time::Duration;

use serde::Deserialize;
use toolquay_crds::JwtIssuer;
use toolquay_store::Time;

use crate::jwks::{Jwks, KeySource, unverified_claims};
use crate::principal::SubjectToken;
use crate::remote::{Remote, warn_if_cleartext};
use crate::{Failure, Principal, SetupError};

/// How long a verdict is kept, if the token lasts that long.
const VERDICT_LIFETIME: Duration = Duration::from_secs(60);

pub(crate) struct Issuers(Vec<(JwtIssuer, Jwks)>);

/// What became of a sound token.
pub(crate) enum Verdict {
    /// The caller, and for how long the verdict holds.
    Admitted(Principal, Duration),
    NotAllowed(Principal),
}

impl Issuers {
    pub(crate) fn new(issuers: &[JwtIssuer], remote: &Remote) -> Result<Self, SetupError> {
        let with_keys = |(index, spec): (usize, &JwtIssuer)| {
            let fetched = |source: KeySource| {
                let (KeySource::Jwks(url) | KeySource::Issuer(url)) = &source;
                warn_if_cleartext(url);
                Jwks::fetched(remote.clone(), source)
            };
            let keys = match (&spec.jwks, &spec.jwks_url) {
                (Some(text), _) => Jwks::fixed(text),
                (None, Some(url)) => Some(fetched(KeySource::Jwks(url.url().clone()))),
                (None, None) => spec.issuer.parse().ok().map(KeySource::Issuer).map(fetched),
            };
            let unusable = format!("spec.auth.jwt[{index}].jwks: holds no public signing key");
            Ok((spec.clone(), keys.ok_or(SetupError(unusable))?))
        };
        issuers.iter().enumerate().map(with_keys).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(spec, _)| spec.issuer.as_str())
    }

    /// Tries each entry for the token's issuer; there may be several, for several audiences.
    pub(crate) async fn verify(&self, token: &str) -> Result<Verdict, Failure> {
        /// Anyone can send a token, so its other claims are not built until it is verified.
        #[derive(Deserialize)]
        struct Unverified {
            iss: String,
        }
        let unverified = unverified_claims::<Unverified>(token.as_bytes());
        let issuer = unverified.as_ref().map(|claims| claims.iss.as_str());
        let mut outcome = Err(Failure::refused("from no known issuer"));
        for (spec, keys) in self.0.iter().filter(|(spec, _)| Some(&*spec.issuer) == issuer) {
            let claims = match keys.verify(token, &spec.audience).await {
                Ok(claims) => claims,
                Err(failure) => {
                    outcome = outcome.or(Err(failure));
                    continue;
                }
            };
            let expiry = claims.get("exp").and_then(|exp| exp.as_f64()).unwrap_or_default();
            let lifetime = Time((expiry * 1000.0) as u64).remaining().min(VERDICT_LIFETIME);
            let principal = Principal {
                token: SubjectToken::new(token),
                ..Principal::machine(claims, spec.groups_claim.as_deref())
            };
            if principal.matches(&spec.allow) {
                return Ok(Verdict::Admitted(principal, lifetime));
            }
            outcome = Ok(Verdict::NotAllowed(principal));
        }
        outcome
    }
}
