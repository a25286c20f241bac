//! `/auth/callback`: the user is back from the provider, and the client gets its code.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawForm, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use toolquay_store::{Record, Time};
use url::Url;

use super::Server;
use super::authorize::{Pending, go_to};
use super::cookies::Cookies;
use super::pages::ErrorPage;
use super::parameters::Parameters;
use crate::Failure;
use crate::audit::Event;
use crate::crypto::{decode, random_text};
use crate::provider::Session;

const CODE_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// How many codes are redeemed at the provider at once.
pub(super) const MOST_AT_ONCE: usize = 64;

/// A login that waits for its client to redeem the code.
#[derive(Deserialize, Serialize)]
pub(super) struct Code {
    pub client: String,
    pub redirect_uri: Url,
    pub challenge: String,
    pub scopes: Vec<String>,
    pub session: Session,
    ends: Time,
}

impl Record for Code {
    const KIND: &'static str = "code";

    fn ends(&self) -> Time {
        self.ends
    }
}

/// Marks a `state` as used, until its cookie has run out.
#[derive(Deserialize, Serialize)]
pub(super) struct UsedState {
    ends: Time,
}

impl Record for UsedState {
    const KIND: &'static str = "state";

    fn ends(&self) -> Time {
        self.ends
    }
}

pub(super) async fn callback(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    RawForm(query): RawForm,
) -> Result<Response, ErrorPage> {
    let given = Parameters::parse(&query).map_err(ErrorPage::bad_request)?;
    let state = given.get("state").unwrap_or_default().to_owned();
    let cookies = Cookies::new(&server.urls, &headers);
    let cookie = Pending::cookie(&state);
    let sealed = cookies.get(&cookie).and_then(decode).unwrap_or_default();
    let pending = (server.records.keys().open::<Pending>(&Pending::context(&state), &sealed)?)
        .filter(|pending| !pending.request.ends.has_passed())
        .ok_or(ErrorPage::stale(StatusCode::BAD_REQUEST))?;

    // In a task, so that a browser that hangs up cannot leave the mark behind. Anyone can get this
    // far, so the tasks take turns: otherwise they would pile up, in memory and at the provider.
    let turn = server.callbacks.clone().acquire_owned().await;
    let url = tokio::spawn(async move {
        let _turn = turn;
        if !server.records.create(&state, &UsedState { ends: pending.request.ends }).await? {
            return Err(ErrorPage::stale(StatusCode::BAD_REQUEST));
        }
        let signed_in = server.sign_in(&pending, &given).await;
        if !matches!(signed_in, Ok(Answer::Code(_))) {
            server.records.remove::<UsedState>(&state).await?;
        }
        signed_in.map(|(Answer::Code(url) | Answer::Error(url))| url)
    });
    let url = url.await.expect("the task does not panic")?;
    Ok(([cookies.remove(&cookie)], go_to(&url)).into_response())
}

/// Where the browser goes next.
enum Answer {
    Code(Url),
    Error(Url),
}

impl Server {
    async fn sign_in(&self, pending: &Pending, given: &Parameters) -> Result<Answer, ErrorPage> {
        let Pending { request, visit } = pending;
        let event = Event { name: "sign_in", client: &request.client, user: None };
        let refusal = |event: Event<'_>, outcome, failure: Failure| {
            event.record(outcome, Some(&failure.to_string()));
            let back = request.refusal(&self.urls, "access_denied", "the sign-in was refused");
            ErrorPage::refused(failure, back)
        };
        let failed = |failure| refusal(event, "failed", failure);

        let Some(code) = given.get("code").filter(|_| given.get("error").is_none()) else {
            let said = ["error", "error_description"].map(|it| given.get(it).unwrap_or_default());
            event.record("denied", Some(&said.join(" ").chars().take(300).collect::<String>()));
            let error = if said[0] == "access_denied" { said[0] } else { "server_error" };
            let description = "the identity provider did not sign the user in";
            return Ok(Answer::Error(request.refusal(&self.urls, error, description)));
        };
        self.provider.check_responder(given.get("iss")).await.map_err(failed)?;
        let session = self.provider.sign_in(code, visit).await.map_err(failed)?;
        let user = session.account.identity.label().to_owned();
        let event = Event { user: Some(&user), ..event };
        let allowed = self.provider.allow(session.account.identity.clone());
        allowed.map_err(|failure| refusal(event, "denied", failure))?;

        let code = random_text();
        let record = Code {
            client: request.client.clone(),
            redirect_uri: request.redirect_uri.clone(),
            challenge: request.challenge.clone(),
            scopes: request.scopes.clone(),
            session,
            ends: Time::now() + CODE_LIFETIME,
        };
        self.records.create(&code, &record).await?;
        event.ok();
        Ok(Answer::Code(request.answer(&self.urls, &[("code", &code)])))
    }
}
