//! Tokens for backends: the user's own, one that it is exchanged for, or the gateway's own.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use toolquay_crds::{BackendAuthSpec, ClientCredentials, Exchange, Provider};

use crate::crypto::{Digest, random};
use crate::remote::{LARGEST_REPLY, Remote};
use crate::server::Server;
use crate::token_cache::{TokenCache, TokenKey, token_cache};
use crate::token_endpoint::{Answer, TokenEndpoint};
use crate::{Egress, Failure, Principal, Secrets, SignIn, Unavailable};

/// How long a token is kept when its server names no end.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
/// A token is replaced this long before its end, or halfway if that is later.
const MARGIN: Duration = Duration::from_secs(30);

/// The bearer tokens of one backend. No failure falls back to another credential.
pub struct TokenSource(Option<Box<Fetcher>>);

struct Fetcher {
    grant: Grant,
    remote: Remote,
    secrets: Secrets,
    /// Keeps this source's tokens apart from those of others in the same cache.
    id: [u8; 16],
    tokens: TokenCache,
}

enum Grant {
    ClientCredentials(ClientCredentials),
    /// With the server whose provider does the exchange, unless that has a `tokenUrl`.
    Exchange(Exchange, Option<Arc<Server>>),
}

/// Why a call has no token for its backend.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message describes its variant")]
pub enum TokenError {
    #[error("this backend is called as a signed-in user, and this call has none")]
    NoUser,
    #[error(
        "this backend is called as a signed-in user, and a machine's token is never passed on; \
         the profile can give machines a credential with machineAuthRef"
    )]
    Machine,
    #[error("no token was granted for this backend; signing in again may help: {0}")]
    Refused(String),
    #[error("could not get a token for this backend: {0}")]
    Unavailable(#[from] Unavailable),
}

impl From<Failure> for TokenError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(reason) => Self::Refused(reason),
            Failure::Unavailable(cause) => Self::Unavailable(cause),
        }
    }
}

impl TokenSource {
    /// The source that `spec` describes, if it has `userToken` or `clientCredentials`.
    pub fn new(
        spec: &BackendAuthSpec,
        sign_in: Option<&SignIn>,
        secrets: &Secrets,
        egress: &Egress,
    ) -> Option<Self> {
        let grant = match (&spec.client_credentials, &spec.user_token) {
            (Some(client), _) => Grant::ClientCredentials(client.clone()),
            (None, Some(user_token)) => match user_token.exchange.clone() {
                Some(exchange) => {
                    Grant::Exchange(exchange, sign_in.and_then(|it| it.server.clone()))
                }
                None => return Some(Self(None)),
            },
            (None, None) => return None,
        };
        let (remote, secrets) = (Remote::new(egress), secrets.clone());
        let tokens = match (&grant, sign_in) {
            (Grant::Exchange(..), Some(sign_in)) => sign_in.exchanged.clone(),
            // There is only one token, since it does not depend on the caller.
            _ => token_cache(2 * LARGEST_REPLY),
        };
        Some(Self(Some(Box::new(Fetcher { grant, remote, secrets, id: random(), tokens }))))
    }

    /// The token for a call by `caller`.
    pub async fn token(&self, caller: Option<&Principal>) -> Result<SecretString, TokenError> {
        match (&self.0, caller) {
            (Some(fetcher), _) => {
                let fetch = || fetcher.fetch(caller);
                fetcher.tokens.get(fetcher.key(caller), fetch).await
            }
            (None, Some(caller)) if caller.machine => Err(TokenError::Machine),
            (None, _) => Ok(subject_token(caller)?.into()),
        }
    }

    /// Drops the cached token after the backend has refused it, so that the next call gets another.
    pub async fn forget(&self, caller: Option<&Principal>) {
        if let Some(fetcher) = &self.0 {
            fetcher.tokens.forget(&fetcher.key(caller)).await;
        }
    }
}

impl Fetcher {
    fn key(&self, caller: Option<&Principal>) -> TokenKey {
        match (&self.grant, caller) {
            (Grant::Exchange(..), Some(caller)) => (self.id, caller.token.digest),
            _ => (self.id, Digest::default()),
        }
    }

    async fn fetch(
        &self,
        caller: Option<&Principal>,
    ) -> Result<(SecretString, Duration), TokenError> {
        let answer = match &self.grant {
            Grant::ClientCredentials(spec) => {
                let (url, client) = (spec.token_url.url(), (&self.secrets, &spec.secret_ref));
                TokenEndpoint::new(&self.remote, url, client, spec.client_authentication)?
                    .client_credentials(&spec.scopes, spec.audience.as_deref())
                    .await?
            }
            Grant::Exchange(spec, server) => {
                self.exchange(spec, server.as_deref(), subject_token(caller)?).await?
            }
        };
        let token = answer.access_token.secret();
        if caller.is_some_and(|caller| caller.machine && caller.token.expose() == token) {
            return Err(TokenError::Machine);
        }
        let lifetime = answer.lifetime().unwrap_or(ASSUMED_LIFETIME);
        Ok((token.as_str().into(), lifetime - MARGIN.min(lifetime / 2)))
    }

    async fn exchange(
        &self,
        spec: &Exchange,
        server: Option<&Server>,
        subject: &str,
    ) -> Result<Answer, TokenError> {
        let (endpoint, at_entra) = match (&spec.token_url, &spec.secret_ref, server) {
            (Some(url), Some(client), _) => {
                let (client, authentication) =
                    ((&self.secrets, client), spec.client_authentication);
                (TokenEndpoint::new(&self.remote, url.url(), client, authentication)?, false)
            }
            (_, _, Some(Server { provider, .. })) => {
                (provider.token_endpoint().await?, provider.spec.provider == Provider::Azure)
            }
            _ => return Err(TokenError::NoUser),
        };
        let (mut scope, audience) = (spec.scopes.join(" "), spec.audience.as_deref().unwrap_or(""));
        let mut form = if spec.on_behalf_of || at_entra {
            if scope.is_empty() {
                scope = format!("{audience}/.default");
            }
            vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                ("requested_token_use", "on_behalf_of"),
                ("assertion", subject),
            ]
        } else {
            vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("subject_token_type", "urn:ietf:params:oauth:token-type:access_token"),
                ("subject_token", subject),
                ("audience", audience),
            ]
        };
        form.push(("scope", &scope));
        form.retain(|(_, value)| !value.is_empty());
        Ok(endpoint.grant(form).await?)
    }
}

fn subject_token(caller: Option<&Principal>) -> Result<&str, TokenError> {
    let token = caller.map(|caller| caller.token.expose());
    token.filter(|token| !token.is_empty()).ok_or(TokenError::NoUser)
}
