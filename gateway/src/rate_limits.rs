//! Rate limits: each allowance is a log of its latest calls, so no window ever holds more than its
//! limit. Replicas keep the logs in Redis. Without `spec.redis`, each keeps its own.
//!
//! While Redis is away, the calls that a limit covers are refused. A replica knows neither what the
//! others have let through nor how many there are, so any count of its own would exceed the limit.

use std::collections::{HashMap, VecDeque};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use toolquay_compiler::hex;
use toolquay_crds::{Per, RateLimit};
use toolquay_oauth::{Principal, Redis, Script};

use crate::record::RATE_LIMIT_FALLBACKS;

/// After Redis has failed, how long calls are refused without waiting for it.
const PAUSE: Duration = Duration::from_secs(1);

/// Takes a call from every allowance or from none. It gives the longest wait, and whose it is.
static TAKE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
         local now, wait, whose = time[1] * 1000 + math.floor(time[2] / 1000), 0, 0
         for i, key in ipairs(KEYS) do
           local oldest = redis.call('LINDEX', key, -ARGV[2 * i - 1])
           local left = oldest and oldest + ARGV[2 * i] - now or 0
           if left > wait then wait, whose = left, i - 1 end
         end
         if wait > 0 then return {wait, whose} end
         for i, key in ipairs(KEYS) do
           redis.call('RPUSH', key, now)
           redis.call('LTRIM', key, -ARGV[2 * i - 1], -1)
           redis.call('PEXPIRE', key, ARGV[2 * i])
         end
         return {0, 0}",
    )
});

#[derive(Default)]
pub(crate) struct RateLimits {
    limits: Vec<Limit>,
    redis: Option<Redis>,
    local: Mutex<Local>,
}

struct Limit {
    spec: RateLimit,
    /// Made of what the limit says, so that it keeps its counts when the list is reordered.
    name: String,
}

impl Limit {
    fn key(&self, user: User) -> String {
        format!("{}:{:x}", self.name, u128::from_be_bytes(user))
    }
}

#[derive(Default)]
struct Local {
    /// By limit and user: when each of the latest calls stops counting.
    logs: HashMap<(usize, User), VecDeque<Instant>>,
    sweep_at: usize,
    redis_paused_until: Option<Instant>,
}

type User = [u8; 16];

/// Why a call may not be made, in words for the model.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal<'a> {
    #[error("{}", used_up(.0, *.1))]
    UsedUp(&'a RateLimit, Duration),
    #[error("it has a rate limit, which cannot be checked at the moment. Try again shortly")]
    Unchecked,
}

fn used_up(RateLimit { per, calls, window, .. }: &RateLimit, wait: Duration) -> String {
    let whose = if *per == Per::User { "each user" } else { "all users together" };
    let seconds = wait.as_millis().div_ceil(1000);
    let unit = if seconds == 1 { "second" } else { "seconds" };
    format!("the rate limit is {calls} in {window} for {whose}. Try again in {seconds} {unit}")
}

impl RateLimits {
    pub(crate) fn new(specs: &[RateLimit], redis: Option<Redis>, profile: &str) -> Self {
        let limit = |(index, spec): (usize, &RateLimit)| {
            let twins = specs[..index].iter().filter(|other| *other == spec).count();
            let digest = Sha256::digest(serde_json::json!([spec, twins]).to_string());
            // The braces put all keys in one slot of a cluster, as a script needs.
            Limit { spec: spec.clone(), name: format!("limit:{{{profile}}}:{}", hex(&digest[..8])) }
        };
        Self {
            limits: specs.iter().enumerate().map(limit).collect(),
            redis,
            local: Mutex::default(),
        }
    }

    /// Counts a call against the limits with these indexes. A refused call counts against none.
    pub(crate) async fn take(
        &self,
        indexes: &[usize],
        caller: Option<&Principal>,
    ) -> Result<(), Refusal<'_>> {
        if indexes.is_empty() || self.limits.is_empty() {
            return Ok(());
        }
        let user = caller.map(user).unwrap_or_default();
        let whose = |index: &usize| match self.limits[*index].spec.per {
            Per::User => (*index, user),
            Per::Profile => (*index, User::default()),
        };
        let allowances: Vec<_> = indexes.iter().map(whose).collect();
        let longest_wait = match &self.redis {
            Some(redis) => Box::pin(self.take_shared(redis, &allowances)).await,
            None => Some(self.take_local(&allowances)),
        };
        match longest_wait.ok_or(Refusal::Unchecked)? {
            (Duration::ZERO, _) => Ok(()),
            (wait, at) => Err(Refusal::UsedUp(&self.limits[indexes[at]].spec, wait)),
        }
    }

    fn local(&self) -> std::sync::MutexGuard<'_, Local> {
        self.local.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn take_shared(
        &self,
        redis: &Redis,
        allowances: &[(usize, User)],
    ) -> Option<(Duration, usize)> {
        let is_paused =
            || self.local().redis_paused_until.is_some_and(|until| Instant::now() < until);
        if !is_paused() {
            let mut script = TAKE.prepare_invoke();
            for (index, user) in allowances {
                let limit @ Limit { spec, .. } = &self.limits[*index];
                script.key(redis.key(&limit.key(*user)));
                script.arg(spec.calls).arg(spec.window.0.as_millis());
            }
            match redis.run::<(u64, usize)>(&script).await {
                Ok((wait, at)) => return Some((Duration::from_millis(wait), at)),
                Err(_) if is_paused() => {}
                Err(cause) => {
                    self.local().redis_paused_until = Some(Instant::now() + PAUSE);
                    tracing::warn!("calls that have a rate limit are refused: {cause}");
                }
            }
        }
        RATE_LIMIT_FALLBACKS.inc();
        None
    }

    fn take_local(&self, allowances: &[(usize, User)]) -> (Duration, usize) {
        let (mut local, now) = (self.local(), Instant::now());
        if local.logs.len() >= local.sweep_at {
            local.logs.retain(|_, log| log.back().is_some_and(|end| *end > now));
            local.sweep_at = (2 * local.logs.len()).max(1024);
        }
        let mut longest = (Duration::ZERO, 0);
        for (at, allowance) in allowances.iter().enumerate() {
            let log = local.logs.entry(*allowance).or_default();
            while log.pop_front_if(|end| *end <= now).is_some() {}
            if log.len() >= self.limits[allowance.0].spec.calls as usize {
                longest = longest.max((log[0] - now, at));
            }
        }
        for allowance in allowances.iter().filter(|_| longest.0.is_zero()) {
            let window = self.limits[allowance.0].spec.window.0;
            local.logs.entry(*allowance).or_default().push_back(now + window);
        }
        longest
    }
}

/// A user has one allowance, whatever their client or token. Redis does not learn who they are.
fn user(Principal { identity, .. }: &Principal) -> User {
    let digest = Sha256::new().chain_update(&identity.issuer).chain_update([0]);
    *digest.chain_update(&identity.subject).finalize().first_chunk().expect("a digest is longer")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas of two releases count together only if they name a log alike.
    #[test]
    fn the_names_in_redis_never_change() {
        let spec =
            serde_json::json!({"per": "User", "tools": ["export_*"], "calls": 10, "window": "1h"});
        let limits = RateLimits::new(&[serde_json::from_value(spec).unwrap()], None, "support");
        let mut caller = Principal::default();
        (caller.identity.issuer, caller.identity.subject) = ("https://sso.test".into(), "7".into());
        assert_eq!(
            limits.limits[0].key(user(&caller)),
            "limit:{support}:e2a1bab43a025423:b84a458c0a360cecfa00bfa27298898f"
        );
    }
}
