//! `/authorize` and `/consent`: checks a client's request, asks the user, and sends them on to
//! the provider.

use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::extract::{RawForm, State};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};
use toolquay_store::Time;
use url::Url;

use super::clients::Client;
use super::cookies::Cookies;
use super::pages::{ConsentPage, ErrorPage};
use super::parameters::Parameters;
use super::{BASE_SCOPE, Server, Urls, metadata, redirect};
use crate::audit::Event;
use crate::crypto::{decode, encode, random_text};
use crate::provider::Visit;

/// How long a user has to consent, and then again to sign in.
pub(super) const STEP_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Browsers drop a cookie of more than 4096 bytes, with the provider's secrets and in base64.
const LARGEST_REQUEST: usize = 2700;
/// Cookies of abandoned sign-ins beyond this many bytes are removed, or proxies refuse the header.
const ROOM_FOR_EARLIER: usize = 2048;
const BROWSER_COOKIE: &str = "browser";

/// A client's request, once checked.
#[derive(Deserialize, Serialize)]
pub(super) struct Request {
    pub client: String,
    pub redirect_uri: Url,
    pub state: Option<String>,
    pub challenge: String,
    pub scopes: Vec<String>,
    pub ends: Time,
}

/// A sign-in whose user is away at the provider. It waits in a cookie, sealed to its `state`.
#[derive(Deserialize, Serialize)]
pub(super) struct Pending {
    pub request: Request,
    pub visit: Visit,
}

impl Pending {
    pub(super) fn cookie(state: &str) -> String {
        format!("login-{}", state.get(..12).unwrap_or_default())
    }

    pub(super) fn context(state: &str) -> String {
        format!("pending {state}")
    }
}

impl Request {
    /// The client's redirect URI with an answer, which always names its issuer (RFC 9207).
    pub(super) fn answer(&self, urls: &Urls, parameters: &[(&str, &str)]) -> Url {
        let mut url = self.redirect_uri.clone();
        (url.query_pairs_mut().extend_pairs(parameters))
            .extend_pairs(self.state.as_ref().map(|state| ("state", state)))
            .append_pair("iss", &urls.issuer());
        url
    }

    pub(super) fn refusal(&self, urls: &Urls, error: &str, description: &str) -> Url {
        self.answer(urls, &[("error", error), ("error_description", description)])
    }
}

/// The random value that tells this browser from all others. No cookie is no browser, since that
/// is what another site's form sends.
fn browser<'a>(cookies: &Cookies<'a>) -> Option<&'a str> {
    cookies.get(BROWSER_COOKIE).filter(|value| decode(value).is_some_and(|bytes| bytes.len() == 32))
}

pub(super) fn go_to(url: &Url) -> Response {
    Redirect::to(url.as_str()).into_response()
}

pub(super) async fn authorize(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    RawForm(form): RawForm,
) -> Result<Response, ErrorPage> {
    // Until the redirect URI is known to be the client's, an error goes to the user, not there.
    let given = Parameters::parse(&form).map_err(ErrorPage::bad_request)?;
    let client_id = given.get("client_id").ok_or(ErrorPage::bad_request("it has no client_id"))?;
    let client = server.clients.find(client_id).await?;
    let redirect_uri = server.redirect_uri(&client, given.get("redirect_uri")).ok_or(
        ErrorPage::bad_request("its redirect_uri is not one that the client has registered"),
    )?;

    // Clients ask for scopes that they know from elsewhere, so unknown ones are left out.
    let asked: Vec<_> = given.get("scope").unwrap_or_default().split(' ').collect();
    let granted =
        metadata::offered(&server.scopes).filter(|it| *it == BASE_SCOPE || asked.contains(it));
    let request = Request {
        client: client.id.clone(),
        redirect_uri,
        state: given.get("state").map(str::to_owned),
        challenge: given.get("code_challenge").unwrap_or_default().to_owned(),
        scopes: granted.map(str::to_owned).collect(),
        ends: Time::now() + STEP_LIFETIME,
    };
    let cookies = Cookies::new(&server.urls, &headers);
    let browser = browser(&cookies).map_or_else(random_text, str::to_owned);
    let sealed = server.records.keys().seal(&format!("consent {browser}"), &request)?;
    if let Some((error, description)) = server.flaw(&given, sealed.len()) {
        // Anyone can register a URI, so to send errors there would be an open redirect (RFC 9700
        // section 4.11.2).
        return match server.clients.is_trusted(&client) {
            true => Ok(go_to(&request.refusal(&server.urls, error, description))),
            false => Err(ErrorPage::bad_request(&format!("{description} ({error})"))),
        };
    }
    if server.clients.skips_consent(&client, &request.redirect_uri) {
        return server.go_to_provider(request, &cookies).await;
    }
    let page = ConsentPage::new(&server, &client, &request, encode(sealed));
    Ok(([cookies.set(BROWSER_COOKIE, &browser, STEP_LIFETIME)], page).into_response())
}

#[derive(Deserialize)]
pub(super) struct Decision {
    /// The request, sealed to the browser's cookie, which makes it the form's CSRF token too.
    #[serde(default)]
    csrf_token: String,
    #[serde(default)]
    action: String,
}

pub(super) async fn consent(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    Form(decision): Form<Decision>,
) -> Result<Response, ErrorPage> {
    let cookies = Cookies::new(&server.urls, &headers);
    let from_our_page = headers.get(header::ORIGIN).is_none_or(|it| it == server.urls.origin());
    let browser = browser(&cookies).filter(|_| from_our_page);
    let context = format!("consent {}", browser.ok_or(ErrorPage::stale(StatusCode::FORBIDDEN))?);
    let sealed = decode(&decision.csrf_token).unwrap_or_default();
    let request = (server.records.keys().open::<Request>(&context, &sealed)?)
        .filter(|request| !request.ends.has_passed())
        .ok_or(ErrorPage::stale(StatusCode::FORBIDDEN))?;
    let event = Event { name: "consent", client: &request.client, user: None };
    if decision.action != "approve" {
        event.record("denied", None);
        return Ok(go_to(&request.refusal(&server.urls, "access_denied", "the user said no")));
    }
    event.ok();
    server.go_to_provider(request, &cookies).await
}

impl Server {
    fn redirect_uri(&self, client: &Client, given: Option<&str>) -> Option<Url> {
        let registered = client.registration.redirect_uris.as_slice();
        let uri = match (given, registered) {
            (Some(given), _) => self.clients.parse(given)?,
            (None, [only]) => self.clients.parse(only)?,
            (None, _) => return None,
        };
        registered.iter().any(|registered| redirect::matches(registered, &uri)).then_some(uri)
    }

    /// What is wrong with a request, as an error code and its description.
    fn flaw(&self, given: &Parameters, size: usize) -> Option<(&'static str, &'static str)> {
        let challenge = given.get("code_challenge").and_then(decode);
        if given.get("response_type") != Some("code") {
            Some(("unsupported_response_type", "response_type must be code"))
        } else if given.get("code_challenge_method") != Some("S256")
            || challenge.is_none_or(|challenge| challenge.len() != 32)
        {
            Some(("invalid_request", "PKCE is required, with code_challenge_method S256"))
        } else if !given.is_for(&self.urls) {
            Some(("invalid_target", "resource is not this server's MCP URL"))
        } else if size > LARGEST_REQUEST {
            Some(("invalid_request", "state and redirect_uri exceed 2 KB"))
        } else {
            None
        }
    }

    async fn go_to_provider(
        &self,
        request: Request,
        cookies: &Cookies<'_>,
    ) -> Result<Response, ErrorPage> {
        let (state, visit) = (random_text(), Visit::new());
        let url = self.provider.sign_in_url(&state, &visit).await?;
        let request = Request { ends: Time::now() + STEP_LIFETIME, ..request };
        let sealed =
            self.records.keys().seal(&Pending::context(&state), &Pending { request, visit })?;

        let mut used = 0;
        let crowding = cookies.all().rev().filter(|(name, value)| {
            used += value.len();
            name.starts_with("login-") && used > ROOM_FOR_EARLIER
        });
        let mut changes: Vec<_> = crowding.map(|(name, _)| cookies.remove(name)).collect();
        changes.push(cookies.set(&Pending::cookie(&state), &encode(sealed), STEP_LIFETIME));
        Ok((AppendHeaders(changes), go_to(&url)).into_response())
    }
}
