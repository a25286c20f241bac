//! What the gateway keeps of a user's session at the provider. All of it is stored.

use std::time::Duration;

use oauth2::{AccessToken, RefreshToken};
use serde::{Deserialize, Serialize};
use toolquay_store::Time;

use super::check::Check;
use crate::Identity;
use crate::token_endpoint::Answer;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Session {
    /// The fingerprint of the provider.
    pub provider: String,
    pub tokens: Tokens,
    pub account: Account,
    pub check: Check,
    /// When the provider last said who the user is.
    pub checked: Time,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Account {
    pub identity: Identity,
    /// The claims that did not come from the ID token alone. Each refresh asks for them again.
    pub fetched: Vec<String>,
    /// When the last ID token came, if some claims rest on it and refreshes have brought none since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed_since: Option<Time>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Tokens {
    pub access: AccessToken,
    pub refresh: Option<RefreshToken>,
    pub obtained: Time,
    pub expires: Option<Time>,
    refresh_expires: Option<Time>,
}

impl Tokens {
    /// An answer without a refresh token leaves the `old` one in force.
    pub(super) fn new(answer: &Answer, old: Option<&Self>) -> Self {
        let now = Time::now();
        let refresh = answer.refresh_token.clone().filter(|token| !token.secret().is_empty());
        let kept = old.filter(|_| refresh.is_none());
        Self {
            access: answer.access_token.clone(),
            refresh: refresh.or_else(|| kept?.refresh.clone()),
            obtained: now,
            expires: answer.lifetime().map(|lifetime| now + lifetime),
            refresh_expires: (answer.refresh_lifetime().map(|lifetime| now + lifetime))
                .or_else(|| kept?.refresh_expires),
        }
    }

    /// When the session is over unless it is refreshed, if the provider has said.
    pub(crate) fn end(&self) -> Option<Time> {
        match self.refresh {
            Some(_) => self.refresh_expires.map(|end| end.max(self.expires.unwrap_or(end))),
            None => self.expires,
        }
    }

    /// When to refresh: `threshold` before the end, but no earlier than halfway, or a short-lived
    /// token would be refreshed at each call. `assumed` is the lifetime where none is stated.
    pub(crate) fn due(&self, threshold: Duration, assumed: Duration) -> Option<Time> {
        self.refresh.as_ref()?;
        let lifetime = self.expires.map_or(assumed, |end| end.since(self.obtained));
        Some(self.obtained + (lifetime - threshold.min(lifetime / 2)))
    }
}
