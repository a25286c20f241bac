//! Adds a backend's credential to the request for its document.

use reqwest::header::COOKIE;
use reqwest::{Identity, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use toolquay_crds::{BackendAuthSpec, ClientCredentials, CredentialPlace, KeyRef};
use toolquay_oauth::{Egress, Secrets, TokenSource};
use tracing::warn;

use super::{egress, failed};
use crate::cluster::{Lookup, SecretValues};
use crate::problem::Problem;

pub(super) struct Credential<'a> {
    auth: &'a BackendAuthSpec,
    secrets: SecretValues,
}

impl<'a> Credential<'a> {
    /// Whether any part of `auth` is of use where nobody calls.
    pub(super) fn needs_no_caller(auth: &BackendAuthSpec) -> bool {
        auth.client_certificate.is_some() || auth.user_token.is_none() && auth.caller_key.is_none()
    }

    pub(super) async fn read(lookup: &Lookup, auth: &'a BackendAuthSpec) -> Result<Self, Problem> {
        Ok(Self { auth, secrets: lookup.credential(auth).await? })
    }

    pub(super) fn identity(&self) -> Option<Result<Identity, Problem>> {
        let from = &self.auth.client_certificate.as_ref()?.secret_ref;
        let pem = ["tls.crt", "tls.key"].map(|key| text(&self.secrets, &from.key(key))).join("\n");
        let unusable = |_| failed("the client certificate or its key is not valid PEM");
        Some(Identity::from_pem(pem.as_bytes()).map_err(unusable))
    }

    pub(super) async fn attach(
        self,
        lookup: &Lookup,
        request: RequestBuilder,
    ) -> Result<RequestBuilder, Problem> {
        let auth = self.auth;
        if let Some(client) = &auth.client_credentials {
            return Ok(request.bearer_auth(self.token(lookup, client).await?.expose_secret()));
        }
        let value = |key: &KeyRef| text(&self.secrets, key);
        if let Some(bearer) = &auth.bearer {
            return Ok(request.bearer_auth(value(&bearer.secret_key_ref).trim()));
        }
        if let Some(basic) = &auth.basic {
            let [user, password] =
                ["username", "password"].map(|key| value(&basic.secret_ref.key(key)));
            return Ok(request.basic_auth(user, Some(password)));
        }
        let key = auth.api_key.as_ref().map(|key| value(&key.secret_key_ref));
        Ok(match auth.place().zip(key.as_deref().map(str::trim)) {
            Some((CredentialPlace::Header(name), key)) => request.header(name, key),
            Some((CredentialPlace::Query(name), key)) => request.query(&[(name, key)]),
            Some((CredentialPlace::Cookie(name), key)) => {
                request.header(COOKIE, format!("{name}={key}"))
            }
            None => request,
        })
    }

    /// The token endpoint is held to the same bounds as the document.
    async fn token(
        self,
        lookup: &Lookup,
        client: &ClientCredentials,
    ) -> Result<SecretString, Problem> {
        let outbound =
            egress::towards(lookup, &client.token_url, &self.auth.allowed_origins).await?;
        let vetted = outbound.vet(client.token_url.url()).await;
        vetted.map_err(|refused| egress::out_of_bounds(format!("tokenUrl: {refused}")))?;
        let Self { auth, secrets } = self;
        let secrets = Secrets::new(move |key| Some(text(&secrets, key).into()));
        let source = TokenSource::new(auth, None, &secrets, &Egress::new(move || outbound.clone()));
        source.expect("clientCredentials is set").token(None).await.map_err(|error| {
            // The error may quote the server, and so is for the installer's eyes only.
            warn!(profile = %lookup.owner(), "{error}");
            failed("the tokenUrl of its BackendAuth gave no token; the operator's log says why")
        })
    }
}

/// The value without the marks that editors and `echo` leave around it.
fn text(secrets: &SecretValues, key: &KeyRef) -> String {
    let bytes = secrets.get(key).map_or(&[][..], |value| value.expose_secret());
    let text = String::from_utf8_lossy(bytes);
    text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
}
