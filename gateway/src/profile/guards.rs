//! What guards a profile, in a form that tells whether it has changed.

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolquay_crds::{Auth, BackendAuthSpec, Blanks, KeyRef};

use super::Profile;

/// Everything that a profile's files say, but for its OpenAPI documents and the fields that guard
/// nothing. Secrets and certificates count too, by their digests.
#[derive(PartialEq)]
pub(crate) struct Guards {
    manifests: Value,
    mounted: Vec<Option<[u8; 32]>>,
}

impl Profile {
    pub(crate) fn guards(&self) -> Guards {
        let Self { name, spec, mounts, .. } = self;
        let references = spec.backends.iter().flat_map(|backend| backend.auth_refs());
        let credentials: Vec<&BackendAuthSpec> =
            references.filter_map(|reference| self.credential(reference).ok()).collect();
        let of_sign_in = spec.auth.iter().flat_map(Auth::secrets);
        let needs = of_sign_in.chain(spec.redis.iter().map(|redis| redis.url()));
        let keys = credentials.iter().flat_map(|it| it.secret_keys()).chain(needs.map(|it| it.key));
        let secret = |key: KeyRef| Some(Sha256::digest(mounts.secret(&key).ok()?.expose_secret()));
        let authorities = spec.backends.iter().filter_map(|it| it.tls.as_ref()?.ca_ref.as_ref());
        let authorities = authorities.map(|key| mounts.config(key).ok().map(Sha256::digest));
        Guards {
            manifests: json!([name, Blanks::PROFILE.guards(json!(spec)), credentials]),
            mounted: keys.map(secret).chain(authorities).map(|it| it.map(Into::into)).collect(),
        }
    }
}
