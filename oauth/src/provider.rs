//! The identity provider, of which the gateway is one ordinary client.

mod check;
mod discovery;
mod github;
mod oidc;
mod session;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use toolquay_crds::{OAuth, Provider as Kind};
use toolquay_store::Time;
use url::Url;

use self::discovery::Endpoints;
use self::session::Account;
pub(crate) use self::session::{Session, Tokens};
use crate::cache::Cache;
use crate::crypto::{digest, encode, random_text};
use crate::remote::{LARGEST_REPLY, Remote};
use crate::token_endpoint::TokenEndpoint;
use crate::{Failure, Identity, Secrets, SetupError, Unavailable};

pub(crate) struct Provider {
    pub spec: OAuth,
    secrets: Secrets,
    remote: Remote,
    callback: Url,
    /// By issuer, which may change along with the client secret beside it.
    endpoints: Cache<Url, Arc<Endpoints>>,
}

/// The secrets of one visit to the provider's sign-in page.
#[derive(Deserialize, Serialize)]
pub(crate) struct Visit {
    verifier: String,
    nonce: String,
}

impl Visit {
    pub(crate) fn new() -> Self {
        Self { verifier: random_text(), nonce: random_text() }
    }
}

impl Provider {
    pub(crate) fn new(
        spec: &OAuth,
        secrets: &Secrets,
        remote: Remote,
        callback: Url,
    ) -> Result<Self, SetupError> {
        let (spec, secrets) = (spec.clone(), secrets.clone());
        let endpoints = Cache::new(4 * LARGEST_REPLY, |_, _| LARGEST_REPLY);
        let provider = Self { spec, secrets, remote, callback, endpoints };
        provider.secrets.get(&provider.spec.secret_ref.key("clientSecret"))?;
        provider.fingerprint()?;
        Ok(provider)
    }

    fn client_id(&self) -> Result<String, Unavailable> {
        Ok(self.secrets.get(&self.spec.secret_ref.key("clientId"))?.expose_secret().to_owned())
    }

    /// Names the issuer and the client, so that no token goes to a provider that did not issue it.
    pub(crate) fn fingerprint(&self) -> Result<String, Unavailable> {
        let issuer = self.issuer()?;
        let issuer = issuer.as_str().trim_end_matches('/');
        Ok(encode(digest(format!("{issuer} {}", self.client_id()?))))
    }

    pub(crate) async fn token_endpoint(&self) -> Result<TokenEndpoint, Unavailable> {
        let endpoints = self.endpoints().await?;
        let authentication = self.spec.client_authentication.or(Some(endpoints.authentication));
        let client = (&self.secrets, &self.spec.secret_ref);
        TokenEndpoint::new(&self.remote, &endpoints.token, client, authentication)
    }

    /// The provider's sign-in page. Our `resource` is never passed on: Entra would refuse it.
    pub(crate) async fn sign_in_url(&self, state: &str, visit: &Visit) -> Result<Url, Unavailable> {
        let endpoints = self.endpoints().await?;
        let scopes = self.scopes(&endpoints);
        let offline = scopes.contains(&"offline_access");
        let mut parameters = match self.spec.provider {
            Kind::Google => vec![("access_type", "offline"), ("prompt", "consent")],
            // OpenID Connect Core, section 11.
            Kind::Oidc if offline => vec![("prompt", "consent")],
            _ => Vec::new(),
        };
        parameters.retain(|(name, _)| !self.spec.extra_parameters.contains_key(*name));
        parameters.extend(self.spec.extra_parameters.iter().map(|(name, it)| (&**name, &**it)));
        parameters.retain(|(_, value)| !value.is_empty());
        parameters.extend(endpoints.keys.as_ref().map(|_| ("nonce", &*visit.nonce)));

        let verifier = PkceCodeVerifier::new(visit.verifier.clone());
        let client = BasicClient::new(ClientId::new(self.client_id()?))
            .set_auth_uri(AuthUrl::from_url(endpoints.authorization.clone()));
        let request = (client.authorize_url(|| CsrfToken::new(state.to_owned())))
            .set_redirect_uri(Cow::Owned(RedirectUrl::from_url(self.callback.clone())))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier))
            .add_scopes(scopes.into_iter().map(|scope| Scope::new(scope.to_owned())));
        let with = parameters.into_iter();
        Ok(with
            .fold(request, |request, (name, value)| request.add_extra_param(name, value))
            .url()
            .0)
    }

    /// The profile's scopes or the defaults, less what this provider refuses, plus what it needs.
    fn scopes<'a>(&'a self, endpoints: &Endpoints) -> Vec<&'a str> {
        let kind = self.spec.provider;
        let (needed, refused): (&[&str], &[&str]) = match kind {
            Kind::Github => (&[], &["openid", "profile", "email"]),
            Kind::Google => (&["openid"], &["offline_access"]),
            Kind::Azure => (&["openid", "profile", "offline_access"], &[]),
            Kind::Keycloak | Kind::Okta | Kind::Oidc => (&["openid"], &[]),
        };
        let mut scopes: Vec<&str> = self.spec.scopes.iter().map(String::as_str).collect();
        scopes.retain(|scope| !refused.contains(scope));
        if scopes.is_empty() {
            let offered = |scope| endpoints.scopes.iter().any(|offered| offered == scope);
            let wanted = |scope| match (kind, scope) {
                (Kind::Keycloak | Kind::Okta, "offline_access") => true,
                (Kind::Okta | Kind::Oidc, _) => offered(scope),
                _ => false,
            };
            scopes.extend(match kind {
                Kind::Github => ["read:user", "user:email", "read:org"],
                _ => ["openid", "profile", "email"],
            });
            scopes.extend(["offline_access", "groups"].into_iter().filter(|scope| wanted(*scope)));
        }
        let missing: Vec<_> = needed.iter().filter(|scope| !scopes.contains(scope)).collect();
        missing.into_iter().copied().chain(scopes).collect()
    }

    /// Checks the `iss` that came back with the browser (RFC 9207).
    pub(crate) async fn check_responder(&self, iss: Option<&str>) -> Result<(), Failure> {
        let endpoints = self.endpoints().await?;
        let sound = iss.map_or(!endpoints.names_itself, |iss| endpoints.is_issuer(iss, "*"));
        sound.then_some(()).ok_or(Failure::refused("the answer came from another issuer"))
    }

    /// Trades the provider's code for its tokens, and learns whose they are.
    pub(crate) async fn sign_in(&self, code: &str, visit: &Visit) -> Result<Session, Failure> {
        let provider = self.fingerprint()?;
        let endpoint = self.token_endpoint().await?;
        let answer = endpoint.redeem(code, &visit.verifier, &self.callback).await?;
        let tokens = Tokens::new(&answer, None);
        let id_token = answer.id_token.as_deref();
        let account = self.identify(&tokens, id_token, Proof::Nonce(&visit.nonce)).await?;
        let check = self.choose_check(&tokens).await?;
        Ok(Session { provider, tokens, account, check, checked: Time::now() })
    }

    /// New tokens, and an ID token if the provider sends one. `None` without a refresh token.
    pub(crate) async fn refresh(
        &self,
        old: &Tokens,
    ) -> Result<Option<(Tokens, Option<String>)>, Failure> {
        let Some(refresh_token) = &old.refresh else { return Ok(None) };
        // Entra sends an ID token, and with it the present groups, only if it is asked for `openid`.
        let scopes = match self.spec.provider {
            Kind::Azure => self.scopes(&*self.endpoints().await?),
            _ => Vec::new(),
        };
        // Not every provider calls a dead refresh token `invalid_grant`. Keycloak has `invalid_scope`
        // for a withdrawn consent; for a spent or expired token, Dex has `invalid_request` and Gitea
        // `unauthorized_client`. To a wrong client secret those two say `invalid_client`.
        let refusals: &[&str] = match self.spec.provider {
            Kind::Keycloak => &["invalid_scope"],
            Kind::Oidc => &["invalid_request", "invalid_scope", "unauthorized_client"],
            Kind::Azure | Kind::Github | Kind::Google | Kind::Okta => &[],
        };
        let endpoint = self.token_endpoint().await?.with_refusals(refusals);
        let answer = endpoint.refresh(refresh_token, &scopes).await?;
        Ok(Some((Tokens::new(&answer, Some(old)), answer.id_token)))
    }

    /// What the provider now says about a user who signed in earlier. A refresh need not bring an
    /// ID token (OpenID Connect Core, section 12.2); what only that said is believed for `longest`.
    pub(crate) async fn identify_again(
        &self,
        session: &Session,
        id_token: Option<&str>,
        longest: Duration,
    ) -> Result<Account, Failure> {
        let known = &session.account;
        let mut account = self.identify(&session.tokens, id_token, Proof::Earlier(known)).await?;
        if account.identity.subject != known.identity.subject {
            return Err(Failure::refused("the provider now names another user"));
        }
        if id_token.is_none() && self.spec.provider != Kind::Github && account.rests_on_id_token() {
            let since = known.unconfirmed_since.unwrap_or(session.checked);
            if (since + longest).has_passed() {
                return Err(Failure::refused(
                    "the provider confirms the user's claims only at sign-in",
                ));
            }
            account.unconfirmed_since = Some(since);
        }
        Ok(account)
    }

    async fn identify(
        &self,
        tokens: &Tokens,
        id_token: Option<&str>,
        proof: Proof<'_>,
    ) -> Result<Account, Failure> {
        let endpoints = self.endpoints().await?;
        match &endpoints.keys {
            Some(keys) => self.read_claims(&endpoints, keys, tokens, id_token, proof).await,
            None => {
                let earlier = match proof {
                    Proof::Nonce(_) => None,
                    Proof::Earlier(account) => Some(&account.identity),
                };
                let token = tokens.access.secret();
                let claims = github::identify(&self.remote, &endpoints, token, earlier).await?;
                Ok(Account {
                    identity: Identity::from_provider(&self.spec, &endpoints.issuer, claims),
                    fetched: Vec::new(),
                    unconfirmed_since: None,
                })
            }
        }
    }

    /// Applies the profile's `allow` rule, and gives the user as rules see them. A refusal's text
    /// is for the user.
    pub(crate) fn allow(&self, user: Identity) -> Result<Identity, Failure> {
        let user = user.without_unverified_claims();
        let Some(allow) = self.spec.allow.as_ref().filter(|allow| !user.matches(allow, true))
        else {
            return Ok(user);
        };
        let too_many_groups =
            user.claims.get("_claim_names.groups").is_some() || user.claims.is_true("hasgroups");
        let by_address = !allow.domains.is_empty()
            || allow.claims.contains_key("email")
            || allow.users.iter().any(|it| it.contains('@'));
        let hint = if too_many_groups && !allow.groups.is_empty() {
            " You are in too many groups for the provider to list them; \
             the server's owner can use app roles instead."
        } else if by_address && user.email.is_none() {
            " The provider did not give a verified email address."
        } else {
            ""
        };
        Err(Failure::Refused(format!(
            "{} is not among those who may use this server.{hint}",
            user.label()
        )))
    }
}

/// What ties an ID token to a login.
#[derive(Clone, Copy)]
enum Proof<'a> {
    Nonce(&'a str),
    Earlier(&'a Account),
}
