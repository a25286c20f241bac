//! The gateway as a client of another server's token endpoint.

use std::time::Duration;

use futures::future::BoxFuture;
use http::{Method, StatusCode};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AccessToken, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl,
    RefreshToken, RequestTokenError, Scope, StandardRevocableToken, TokenUrl,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolquay_crds::{ClientAuthentication, NameRef};
use url::{Url, form_urlencoded};

use crate::remote::{Remote, Reply};
use crate::{Claims, Failure, Secrets, Unavailable};

/// Long, because a refresh that is given up on may still have used up its token.
pub(crate) const TOKEN_TIMEOUT: Duration = Duration::from_secs(25);

/// Errors that speak of the grant, and not of the gateway's own client or of the server.
const REFUSALS: [&str; 10] = [
    "invalid_grant",
    "access_denied",
    "admin_policy_enforced",
    "bad_refresh_token",
    "bad_verification_code",
    "consent_required",
    "interaction_required",
    "login_required",
    // Keycloak, to a user who may not have offline tokens.
    "not_allowed",
    // Ory Hydra, to a spent refresh token.
    "token_inactive",
];

/// A token endpoint, with the gateway's client there as the Secret describes it right now.
pub(crate) struct TokenEndpoint {
    remote: Remote,
    url: Url,
    pub client_id: String,
    secret: ClientSecret,
    authentication: ClientAuthentication,
    /// Further errors that refuse the grant, if they come with the status 400.
    other_refusals: &'static [&'static str],
}

/// A successful answer. Servers differ in which fields they send, and some quote their numbers.
#[derive(Deserialize, Serialize)]
pub(crate) struct Answer {
    pub access_token: AccessToken,
    pub refresh_token: Option<RefreshToken>,
    pub id_token: Option<String>,
    expires_in: Option<Value>,
    refresh_expires_in: Option<Value>,
    refresh_token_expires_in: Option<Value>,
}

type Client = oauth2::Client<
    BasicErrorResponse,
    Answer,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

impl TokenEndpoint {
    pub(crate) fn new(
        remote: &Remote,
        url: &Url,
        (secrets, client): (&Secrets, &NameRef),
        authentication: Option<ClientAuthentication>,
    ) -> Result<Self, Unavailable> {
        let read = |key| secrets.get(&client.key(key)).map(|it| it.expose_secret().to_owned());
        Ok(Self {
            remote: remote.clone(),
            url: url.clone(),
            client_id: read("clientId")?,
            secret: ClientSecret::new(read("clientSecret")?),
            authentication: authentication.unwrap_or(ClientAuthentication::Basic),
            other_refusals: &[],
        })
    }

    pub(crate) fn with_refusals(self, other_refusals: &'static [&'static str]) -> Self {
        Self { other_refusals, ..self }
    }

    fn client(&self) -> Client {
        oauth2::Client::new(ClientId::new(self.client_id.clone()))
            .set_client_secret(self.secret.clone())
            .set_token_uri(TokenUrl::from_url(self.url.clone()))
            .set_auth_type(match self.authentication {
                ClientAuthentication::Basic => AuthType::BasicAuth,
                ClientAuthentication::Body => AuthType::RequestBody,
            })
    }

    pub(crate) async fn redeem(
        &self,
        code: &str,
        verifier: &str,
        callback: &Url,
    ) -> Result<Answer, Failure> {
        let client = self.client().set_redirect_uri(RedirectUrl::from_url(callback.clone()));
        let request = (client.exchange_code(AuthorizationCode::new(code.to_owned())))
            .set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()));
        request.request_async(self).await.map_err(|error| self.failure(error))
    }

    pub(crate) async fn refresh(
        &self,
        token: &RefreshToken,
        scopes: &[&str],
    ) -> Result<Answer, Failure> {
        let client = self.client();
        let scopes = scopes.iter().map(|scope| Scope::new((*scope).to_owned()));
        let answer =
            client.exchange_refresh_token(token).add_scopes(scopes).request_async(self).await;
        answer.map_err(|error| self.failure(error))
    }

    pub(crate) async fn client_credentials(
        &self,
        scopes: &[String],
        audience: Option<&str>,
    ) -> Result<Answer, Failure> {
        let client = self.client();
        let mut request =
            client.exchange_client_credentials().add_scopes(scopes.iter().cloned().map(Scope::new));
        if let Some(audience) = audience {
            request = request.add_extra_param("audience", audience);
        }
        request.request_async(self).await.map_err(|error| self.failure(error))
    }

    /// Uses a grant that the `oauth2` crate does not have.
    pub(crate) async fn grant(&self, form: Vec<(&str, &str)>) -> Result<Answer, Failure> {
        let sent = secrets_among(form.iter().copied());
        let reply = self.post(&self.url, form).await?;
        self.judge(&reply, &sent)?;
        Ok(reply.json()?)
    }

    /// Posts a form in the client's name (RFC 6749 section 2.3.1).
    pub(crate) async fn post<'a>(
        &'a self,
        url: &Url,
        mut form: Vec<(&str, &'a str)>,
    ) -> Result<Reply, Unavailable> {
        let (id, secret) = (self.client_id.as_str(), self.secret.secret().as_str());
        let escape =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let finish = |request: reqwest::RequestBuilder| match self.authentication {
            ClientAuthentication::Basic => {
                request.basic_auth(escape(id), Some(escape(secret))).form(&form)
            }
            ClientAuthentication::Body => {
                form.extend([("client_id", id), ("client_secret", secret)]);
                request.form(&form)
            }
        };
        self.remote.send(Method::POST, url, finish).await
    }

    /// Looks for an error whatever the status, since GitHub sends its errors with a 200. The
    /// description helps whoever sets this up, but may quote what was `sent`.
    fn judge(&self, reply: &Reply, sent: &[String]) -> Result<(), Failure> {
        let body: Claims = serde_json::from_slice(&reply.body).unwrap_or_default();
        let Some(error) = body.text("error").filter(|_| !reply.is_outage()) else {
            return if reply.status.is_success() { Ok(()) } else { Err(reply.unexpected().into()) };
        };
        let description = body.text("error_description").unwrap_or_default();
        let mut said = format!("{error} {description}");
        for secret in sent.iter().chain([self.secret.secret()]) {
            said = said.replace(secret, "…");
        }
        let said: String = said.trim().chars().take(300).collect();
        let message = format!("{} answered {said:?}", reply.source);
        let refused = REFUSALS.contains(&error)
            || reply.status == StatusCode::BAD_REQUEST && self.other_refusals.contains(&error);
        Err(if refused { Failure::Refused(message) } else { Unavailable(message).into() })
    }

    /// The crate's other errors hold the reply's body, so they are not passed on.
    fn failure(&self, error: RequestTokenError<Failure, BasicErrorResponse>) -> Failure {
        match error {
            RequestTokenError::Request(failure) => failure,
            _ => Unavailable(format!("{} did not answer with a token", self.url)).into(),
        }
    }
}

impl<'c> AsyncHttpClient<'c> for TokenEndpoint {
    type Error = Failure;
    type Future = BoxFuture<'c, Result<HttpResponse, Failure>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            head.headers.values_mut().for_each(|value| value.set_sensitive(true));
            let sent = secrets_among(form_urlencoded::parse(&body));
            let finish = |request: reqwest::RequestBuilder| {
                request.headers(head.headers).body(body).timeout(TOKEN_TIMEOUT)
            };
            let reply = self.remote.send(Method::POST, &self.url, finish).await?;
            self.judge(&reply, &sent)?;
            Ok(HttpResponse::new(reply.body))
        })
    }
}

fn secrets_among<T: AsRef<str>>(form: impl Iterator<Item = (T, T)>) -> Vec<String> {
    const SECRET: [&str; 5] =
        ["assertion", "code", "code_verifier", "refresh_token", "subject_token"];
    let secret = form.filter(|(name, _)| SECRET.contains(&name.as_ref()));
    secret.map(|(_, value)| value.as_ref().to_owned()).collect()
}

impl Answer {
    /// How long the access token lasts, if the server says.
    pub(crate) fn lifetime(&self) -> Option<Duration> {
        seconds(&self.expires_in)
    }

    /// How long the refresh token lasts, in Keycloak's words or in those of GitHub and Google.
    pub(crate) fn refresh_lifetime(&self) -> Option<Duration> {
        seconds(&self.refresh_expires_in).or_else(|| seconds(&self.refresh_token_expires_in))
    }
}

/// Zero means that there is no stated limit, as with Keycloak's offline tokens.
fn seconds(value: &Option<Value>) -> Option<Duration> {
    let value = value.as_ref()?;
    let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(f64::from(u32::MAX))))
}

impl oauth2::TokenResponse for Answer {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        self.lifetime()
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref()
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}
