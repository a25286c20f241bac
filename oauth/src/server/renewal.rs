//! Keeps a login in step with the provider: on each call, and at each refresh.
//!
//! Many providers end a session when a refresh token is used twice. So one task at a time, across
//! replicas, refreshes a grant's session, and nothing cancels it before the result is stored.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use toolquay_store::{Stored, Time};

use super::Server;
use super::grant::{Grant, GrantId, Kind, Token};
use crate::crypto::digest;
use crate::jwt::Verdict;
use crate::principal::SubjectToken;
use crate::provider::Session;
use crate::token_endpoint::TOKEN_TIMEOUT;
use crate::{Failure, Principal, Unavailable};

/// How long a replica goes by a grant that it has read, and so how late it sees a revocation.
const GRANT_CACHE: Duration = Duration::from_secs(1);
/// How long a failed check stands, so that retries do not keep a provider at its rate limit.
const OUTAGE_BACKOFF: Duration = Duration::from_secs(2);
/// The holder extends the lock while it works, so this is how long a dead holder blocks others.
const LOCK_LIFETIME: Duration = TOKEN_TIMEOUT.saturating_add(Duration::from_secs(5));
/// How long a request waits for a renewal. Clients give up after 30 seconds.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long a renewal counts for the refresh that caused it.
const RENEWAL_COUNTS: Duration = Duration::from_secs(60);
/// How long a write that must not be lost is tried while the store is away.
const STORE_PATIENCE: Duration = Duration::from_secs(600);

/// Why a session is renewed.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    /// A client brought the refresh token of this generation.
    Refresh(u64),
    /// The provider's token that was obtained at this time is about to end.
    Expiry(Time),
}

impl Occasion {
    /// False once someone else has done the work.
    pub(super) fn needs_renewal(self, grant: &Grant) -> bool {
        match self {
            Self::Expiry(obtained) => grant.session.tokens.obtained == obtained,
            Self::Refresh(generation) => {
                let done = grant.renewed_for == Some(generation)
                    && !(grant.session.checked + RENEWAL_COUNTS).has_passed();
                generation >= grant.generation && !done
            }
        }
    }
}

fn ended() -> Failure {
    Failure::refused("unknown, expired or revoked")
}

impl Server {
    /// The grant that issued `token`, if it stands and its provider is still the profile's.
    pub(super) async fn grant_of(
        &self,
        token: &Token,
    ) -> Result<Option<Stored<Grant>>, Unavailable> {
        let provider = self.provider.fingerprint()?;
        let grant = self.records.get::<Grant>(&token.grant.text()).await?;
        Ok(grant.filter(|grant| grant.issued(token) && grant.session.provider == provider))
    }

    /// The user behind an access token.
    pub(crate) async fn admit(self: &Arc<Self>, text: &str) -> Result<Verdict, Failure> {
        let usable = |token: &Token| token.kind == Kind::Access && !token.ends.has_passed();
        let token = Token::parse(text).filter(usable).ok_or_else(ended)?;
        let read = async || {
            let grant = self.grant_of(&token).await?;
            grant.filter(|grant| token.generation >= grant.revoked_below).ok_or_else(ended)
        };
        let due = |session: &Session| {
            session.tokens.due(self.lifetimes.expiry_threshold, self.lifetimes.access_token)
        };

        let mut grant = read().await?;
        if due(&grant.session).is_some_and(Time::has_passed) {
            self.renew(token.grant, Occasion::Expiry(grant.session.tokens.obtained)).await?;
            grant = read().await?;
        }
        let next_check = match self.recheck(&grant.session).await {
            // A refresh in progress may have just killed the token that was checked.
            Err(Failure::Refused(_)) => {
                self.await_renewal(token.grant).await?;
                grant = read().await?;
                self.recheck(&grant.session).await?
            }
            checked => checked?,
        };
        let Grant { session, scopes, client, .. } = grant.clone();
        let until = [token.ends, next_check, grant.ends].into_iter().chain(due(&session)).min();
        let principal = Principal {
            identity: self.provider.allow(session.account.identity)?,
            scopes,
            client: Some(client),
            machine: false,
            token: SubjectToken::new(session.tokens.access.secret()),
        };
        Ok(Verdict::Admitted(principal, until.unwrap_or_default().remaining().min(GRANT_CACHE)))
    }

    /// Asks the provider about a session unless it has spoken lately, and says when to ask next.
    async fn recheck(&self, session: &Session) -> Result<Time, Failure> {
        let interval = self.lifetimes.verify_cache;
        if !(session.checked + interval).has_passed() {
            return Ok(session.checked + interval);
        }
        let ask = || async {
            let next = Time::now() + interval;
            match self.provider.is_active(session.check, &session.tokens).await {
                Ok(true) => Ok((Ok(next), next.remaining())),
                Ok(false) => Err(Failure::refused("revoked at the provider")),
                Err(outage) => Ok((Err(outage), OUTAGE_BACKOFF.min(interval))),
            }
        };
        Ok(self.checked.get(digest(session.tokens.access.secret()), ask).await??)
    }

    /// Returns once no one is renewing the grant.
    async fn await_renewal(self: &Arc<Self>, id: GrantId) -> Result<(), Failure> {
        self.in_turn(id, None).await
    }

    /// Returns once the session has been renewed for `occasion`, by whichever replica.
    pub(super) async fn renew(
        self: &Arc<Self>,
        id: GrantId,
        occasion: Occasion,
    ) -> Result<(), Failure> {
        self.in_turn(id, Some(occasion)).await
    }

    async fn in_turn(
        self: &Arc<Self>,
        id: GrantId,
        occasion: Option<Occasion>,
    ) -> Result<(), Failure> {
        let wait = async {
            let mut pause = Duration::from_millis(2);
            loop {
                let attempt = self.renewals.spawn(self.clone().attempt(id, occasion));
                if attempt.await.expect("the task does not panic")? {
                    return Ok(());
                }
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(100));
                let grant = self.records.get::<Grant>(&id.text()).await?.ok_or_else(ended)?;
                if occasion.is_some_and(|occasion| !occasion.needs_renewal(&grant)) {
                    return Ok(());
                }
            }
        };
        let slow = || Unavailable("a refresh at the provider is taking long".into());
        timeout(PATIENCE, wait).await.unwrap_or_else(|_| Err(slow().into()))
    }

    /// Does the work under the grant's lock, or says that someone else holds that.
    async fn attempt(
        self: Arc<Self>,
        id: GrantId,
        occasion: Option<Occasion>,
    ) -> Result<bool, Failure> {
        let Some(lock) = self.records.lock(&id.text(), LOCK_LIFETIME).await? else {
            return Ok(false);
        };
        let work = async {
            let grant = self.records.get::<Grant>(&id.text()).await?.ok_or_else(ended)?;
            let Some(occasion) = occasion.filter(|occasion| occasion.needs_renewal(&grant)) else {
                return Ok(true);
            };
            match self.ask_provider(id, &grant, occasion).await {
                Err(Failure::Refused(reason)) => {
                    Err(self.end(id, &grant, "refused", &reason).await)
                }
                renewed => renewed.map(|()| true),
            }
        };
        let hold = async {
            loop {
                sleep(LOCK_LIFETIME / 10).await;
                self.records.extend(&lock).await;
            }
        };
        let done = tokio::select! { done = work => done, never = hold => never };
        self.records.unlock(lock).await;
        done
    }

    async fn ask_provider(
        &self,
        id: GrantId,
        grant: &Grant,
        occasion: Occasion,
    ) -> Result<(), Failure> {
        let (mut session, mut id_token) = (grant.session.clone(), None);
        match self.provider.refresh(&session.tokens).await? {
            Some(refreshed) => {
                (session.tokens, id_token) = refreshed;
                self.keep_tokens(id, &session).await?;
            }
            None if self.provider.is_active(session.check, &session.tokens).await? => {}
            None => return Err(Failure::refused("revoked at the provider")),
        }
        let lifetime = self.lifetimes.refresh_token;
        let describe = async {
            let account =
                self.provider.identify_again(&session, id_token.as_deref(), lifetime).await?;
            self.provider.allow(account.identity.clone())?;
            Ok((account, self.provider.check_for(&session).await?))
        };
        // New tokens prolong a grant, so without this its client could get 503 for ever.
        let is_stuck = grant.unidentified_since.is_some_and(|it| (it + lifetime).has_passed());
        let (account, check) = describe.await.map_err(|failure| match failure {
            Failure::Unavailable(_) if is_stuck => {
                Failure::refused("the provider has not described the user for too long")
            }
            failure => failure,
        })?;
        session.check = check;
        let renewed = |grant: &mut Grant| {
            grant.session =
                Session { account: account.clone(), checked: Time::now(), ..session.clone() };
            grant.unidentified_since = None;
            if let Occasion::Refresh(generation) = occasion {
                grant.renewed_for = Some(generation);
            }
            grant.prolong(lifetime);
        };
        Ok(self.records.update(&id.text(), renewed).await?)
    }

    /// Stores new tokens before anything else can fail, and tries until the store is back: the
    /// old refresh token is spent, and this process has the only copy of the new one.
    async fn keep_tokens(&self, id: GrantId, session: &Session) -> Result<(), Unavailable> {
        let keep = |grant: &mut Grant| {
            grant.session.tokens = session.tokens.clone();
            grant.unidentified_since.get_or_insert_with(Time::now);
            grant.prolong(self.lifetimes.refresh_token);
        };
        self.update_patiently(id, keep).await
    }

    /// Stores a rotation, unless the grant has changed. If the store may have taken it but the
    /// client will not learn of it, it is undone, or the client's next try would look like theft.
    /// Should another caller have got the new tokens meanwhile, they work all the same.
    pub(super) async fn store_rotation(
        self: &Arc<Self>,
        id: GrantId,
        old: Stored<Grant>,
        new: Grant,
    ) -> Result<bool, Unavailable> {
        let (server, (answer, answered)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let stored = server.records.replace(&old, &new).await;
            let (is_unsure, is_stored) = (stored.is_err(), matches!(stored, Ok(true)));
            if answer.send(stored).is_err() && is_stored || is_unsure {
                let undo = |grant: &mut Grant| {
                    if (grant.generation, grant.access_ends) == (new.generation, new.access_ends) {
                        (grant.generation, grant.access_ends) = (old.generation, old.access_ends);
                    }
                };
                let _ = server.update_patiently(id, undo).await;
            }
        });
        Ok(answered.await.expect("the task does not panic")?)
    }

    async fn update_patiently(
        &self,
        id: GrantId,
        change: impl Fn(&mut Grant),
    ) -> Result<(), Unavailable> {
        let give_up = Time::now() + STORE_PATIENCE;
        loop {
            match self.records.update(&id.text(), &change).await {
                Err(_) if !give_up.has_passed() => sleep(Duration::from_millis(100)).await,
                stored => return Ok(stored?),
            }
        }
    }

    /// Ends a login, and gives the failure to report.
    pub(super) async fn end(
        &self,
        id: GrantId,
        grant: &Grant,
        outcome: &'static str,
        reason: &str,
    ) -> Failure {
        match self.records.remove::<Grant>(&id.text()).await {
            Ok(true) => grant.event("refresh").record(outcome, Some(reason)),
            Ok(false) => {}
            Err(cause) => return cause.into(),
        }
        self.admitted.forget_all();
        Failure::refused(reason)
    }
}
