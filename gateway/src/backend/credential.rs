//! Adds a backend's credential to its requests.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use toolquay_compiler::{Secrets, escape_query};
use toolquay_crds::{BackendAuthSpec, CredentialPlace, KeyRef};
use toolquay_oauth::TokenSource;
use url::Url;

use super::Surroundings;
use crate::caller::Caller;

/// Where the credential of each request comes from.
pub(super) enum Credential {
    Fixed(Presented),
    /// The header `from` of the caller's own request, sent on as `to`.
    FromCaller {
        from: String,
        to: HeaderName,
    },
    Token(TokenSource),
}

/// The credential of one request.
#[derive(Clone, Default)]
pub(super) struct Presented {
    place: Option<Place>,
    /// What to mask in the reply.
    pub(super) secrets: Arc<Secrets>,
}

#[derive(Clone)]
enum Place {
    Header(HeaderName, HeaderValue),
    /// An escaped name with its `=`, and an escaped value.
    Query(String, String),
    /// A name, `=` and a value.
    Cookie(String),
}

impl Credential {
    pub(super) fn new(
        backend: &str,
        auth: Option<&BackendAuthSpec>,
        Surroundings { mounts, network, sign_in }: Surroundings<'_>,
    ) -> anyhow::Result<Self> {
        let Some((auth, place)) = auth.and_then(|auth| Some((auth, auth.place()?))) else {
            return Ok(Self::Fixed(Presented::default()));
        };
        let required = |key: &KeyRef| match mounts.secret(key)? {
            secret if secret.expose_secret().trim().is_empty() => {
                bail!("Secret {}, key {}: it is empty", key.name, key.key)
            }
            secret => Ok(secret),
        };
        let presented = if let Some(key) = &auth.api_key {
            Presented::key(place, required(&key.secret_key_ref)?.expose_secret().trim())
        } else if let Some(bearer) = &auth.bearer {
            Presented::bearer(required(&bearer.secret_key_ref)?.expose_secret().trim())
        } else if let Some(basic) = &auth.basic {
            let part = |key| mounts.secret(&basic.secret_ref.key(key));
            Presented::basic(part("username")?.expose_secret(), part("password")?.expose_secret())
        } else if let Some(key) = &auth.caller_key {
            return Ok(Self::FromCaller {
                from: format!("{backend}---{}", key.header),
                to: key.header.parse()?,
            });
        } else {
            auth.secret_keys().iter().try_for_each(|key| required(key).map(drop))?;
            let source =
                TokenSource::new(auth, sign_in, &mounts.secrets(), &network.egress(mounts)?);
            return source.map(Self::Token).context("an unknown kind of credential");
        };
        presented
            .map(Self::Fixed)
            .ok_or_else(|| anyhow!("the credential holds a character that HTTP cannot carry there"))
    }

    /// The credential for a call by `caller`, or why there is none, in words for the model.
    pub(super) async fn present(&self, caller: &Caller) -> Result<Cow<'_, Presented>, String> {
        match self {
            Self::Fixed(presented) => Ok(Cow::Borrowed(presented)),
            Self::FromCaller { from, to } => {
                let key = caller
                    .headers
                    .get(from)
                    .and_then(|value| value.to_str().ok())
                    .filter(|key| !key.is_empty());
                let presented = key.and_then(|key| Presented::key_in(to.clone(), key));
                presented.map(Cow::Owned).ok_or_else(|| {
                    format!("it needs your own key; set the header {from} in your MCP client")
                })
            }
            Self::Token(source) => {
                let token = source.token(caller.principal.as_deref()).await;
                let presented =
                    Presented::bearer(token.map_err(|error| error.to_string())?.expose_secret());
                presented.map(Cow::Owned).ok_or_else(|| "its token does not fit in a header".into())
            }
        }
    }

    /// Takes note that the backend answered 401, so that a fetched token is not used again.
    pub(super) async fn refused(&self, caller: &Caller) {
        if let Self::Token(source) = self {
            Box::pin(source.forget(caller.principal.as_deref())).await;
        }
    }
}

impl Presented {
    fn header(name: HeaderName, text: &str, secrets: Secrets) -> Option<Self> {
        let mut value = HeaderValue::try_from(text).ok()?;
        value.set_sensitive(true);
        Some(Self { place: Some(Place::Header(name, value)), secrets: secrets.into() })
    }

    fn key_in(header: HeaderName, key: &str) -> Option<Self> {
        let secrets = Secrets::key(header.as_str(), key);
        Self::header(header, key, secrets)
    }

    fn bearer(token: &str) -> Option<Self> {
        Self::key_in(AUTHORIZATION, &format!("Bearer {token}"))
    }

    /// RFC 7617.
    fn basic(username: &str, password: &str) -> Option<Self> {
        let token = STANDARD.encode(format!("{username}:{password}"));
        Self::header(
            AUTHORIZATION,
            &format!("Basic {token}"),
            Secrets::basic(username, password, &token),
        )
    }

    fn key(place: CredentialPlace<'_>, key: &str) -> Option<Self> {
        let (name, place) = match place {
            CredentialPlace::Header(name) => return Self::key_in(name.parse().ok()?, key),
            CredentialPlace::Query(name) => {
                (name, Place::Query(format!("{}=", escape_query(name)), escape_query(key).into()))
            }
            CredentialPlace::Cookie(_)
                if key.contains(';') || HeaderValue::try_from(key).is_err() =>
            {
                return None;
            }
            CredentialPlace::Cookie(name) => (name, Place::Cookie(format!("{name}={key}"))),
        };
        Some(Self { place: Some(place), secrets: Secrets::key(name, key).into() })
    }

    pub(super) fn attach(&self, request: &mut reqwest::Request) {
        match &self.place {
            Some(Place::Header(name, value)) => {
                drop(request.headers_mut().insert(name, value.clone()))
            }
            Some(Place::Cookie(cookie)) => {
                let others =
                    request.headers().get(COOKIE).map(|others| [b"; ", others.as_bytes()].concat());
                if let Ok(mut value) = HeaderValue::from_bytes(
                    &[cookie.as_bytes(), &others.unwrap_or_default()].concat(),
                ) {
                    value.set_sensitive(true);
                    request.headers_mut().insert(COOKIE, value);
                }
            }
            _ => self.attach_to_url(request.url_mut()),
        }
    }

    /// Adds a key that goes in the query, in place of any that is there.
    pub(super) fn attach_to_url(&self, url: &mut Url) {
        if let Some(Place::Query(name, value)) = &self.place {
            let others = url
                .query()
                .into_iter()
                .flat_map(|query| query.split('&'))
                .filter(|pair| !pair.starts_with(name));
            let query =
                others.chain([format!("{name}{value}").as_str()]).collect::<Vec<_>>().join("&");
            url.set_query(Some(&query));
        }
    }
}
