//! Asks the provider whether a user's token is still good.

use serde::{Deserialize, Serialize};
use toolquay_crds::Provider as Kind;

use super::{Provider, Session, Tokens};
use crate::claims::truth;
use crate::{Claims, Unavailable};

/// A way to ask.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Check {
    Introspection,
    Userinfo,
    /// The provider offers none, so a revocation shows at the next refresh.
    None,
}

impl Provider {
    /// The session's way, unless it has none or the provider has withdrawn it.
    pub(crate) async fn check_for(&self, session: &Session) -> Result<Check, Unavailable> {
        let endpoints = self.endpoints().await?;
        match session.check {
            Check::Introspection if endpoints.introspection.is_some() => Ok(session.check),
            Check::Userinfo if endpoints.userinfo.is_some() => Ok(session.check),
            _ => self.choose_check(&session.tokens).await,
        }
    }

    /// The first way that calls a new token good. Providers list endpoints that then refuse some
    /// clients or some tokens, and such a refusal must not pass for a revocation later.
    pub(super) async fn choose_check(&self, new: &Tokens) -> Result<Check, Unavailable> {
        let introspected = self.ask(Check::Introspection, new).await;
        if let Ok(Some(true)) = introspected {
            return Ok(Check::Introspection);
        }
        if self.spec.provider == Kind::Keycloak && matches!(introspected, Ok(Some(false))) {
            tracing::warn!(
                "Keycloak's introspection calls a new token inactive, so userinfo checks it; \
                 from 26.6.2 the client needs an audience mapper that adds its own id to `aud`"
            );
        }
        if self.ask(Check::Userinfo, new).await? == Some(true) {
            return Ok(Check::Userinfo);
        }
        // An outage must not leave a login without any check.
        introspected?;
        if self.spec.provider != Kind::Azure {
            tracing::warn!(
                "neither introspection nor userinfo accepts a new token, \
                 so a revocation of this login will show only at its next refresh"
            );
        }
        Ok(Check::None)
    }

    /// False only if the provider says so.
    pub(crate) async fn is_active(
        &self,
        check: Check,
        tokens: &Tokens,
    ) -> Result<bool, Unavailable> {
        let silent = "the provider's check for revocation is gone, refuses the gateway's client, \
            or answered neither yes nor no";
        self.ask(check, tokens).await?.ok_or_else(|| Unavailable(silent.into()))
    }

    /// The provider's yes or no, or `None` if it is reachable but does not answer in this way.
    async fn ask(&self, check: Check, tokens: &Tokens) -> Result<Option<bool>, Unavailable> {
        let token = tokens.access.secret();
        match check {
            Check::None => Ok(Some(true)),
            Check::Userinfo => {
                let endpoints = self.endpoints().await?;
                let info = self.userinfo(&endpoints, token).await?;
                Ok(endpoints.userinfo.as_ref().map(|_| info.is_some()))
            }
            Check::Introspection => {
                let Some(url) = &self.endpoints().await?.introspection else { return Ok(None) };
                let form = vec![("token", &**token), ("token_type_hint", "access_token")];
                let reply = self.token_endpoint().await?.post(url, form).await?;
                if reply.is_outage() {
                    return Err(reply.unexpected());
                }
                Ok(reply.json::<Claims>().ok().and_then(|answer| truth(answer.get("active")?)))
            }
        }
    }
}
