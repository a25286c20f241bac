//! A login as it is stored, and the tokens that stand for it.
//!
//! A token is the grant's id, a generation and an expiry, under a MAC with the grant's own seed.
//! The store holds the seed but only a digest of the id, so it holds no token and cannot yield
//! one. Since tokens follow from the grant, every replica gives a repeated refresh the same
//! answer, and a token still works when a Redis failover has lost the write that issued it.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};
use toolquay_store::{Record, Time};

use crate::crypto::{decode, encode, random, random_text};
use crate::provider::Session;

/// The most rotations whose replay window is remembered.
const MOST_ROTATIONS: usize = 64;

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Grant {
    pub client: String,
    pub scopes: Vec<String>,
    pub session: Session,
    seed: String,
    /// That of the newest tokens. Each refresh adds one.
    pub generation: u64,
    /// When the newest access token ends.
    pub access_ends: Time,
    /// Until when the refresh token of each recent generation gets the newest tokens.
    replays: BTreeMap<u64, Time>,
    /// Access tokens of earlier generations are revoked.
    pub revoked_below: u64,
    /// The generation whose refresh last renewed the session.
    pub renewed_for: Option<u64>,
    /// Since when the provider has given new tokens without saying who their user is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unidentified_since: Option<Time>,
    pub ends: Time,
}

impl Record for Grant {
    const KIND: &'static str = "grant";

    fn ends(&self) -> Time {
        self.ends
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Access,
    Refresh,
}

impl Kind {
    /// Lets secret scanners and people tell what a token is.
    fn prefix(self) -> &'static str {
        if self == Self::Access { "tqa_" } else { "tqr_" }
    }
}

#[derive(Clone, Copy)]
pub(super) struct GrantId([u8; 16]);

impl GrantId {
    pub(super) fn new() -> Self {
        Self(random())
    }

    pub(super) fn text(self) -> String {
        encode(self.0)
    }
}

/// What a token says. It is true only once a grant has [`Grant::issued`] it.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub kind: Kind,
    pub grant: GrantId,
    pub generation: u64,
    /// For an access token. A refresh token lasts as long as its grant.
    pub ends: Time,
    mac: [u8; 32],
}

impl Token {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let strip = |kind: Kind| Some((kind, text.strip_prefix(kind.prefix())?));
        let (kind, rest) = strip(Kind::Access).or_else(|| strip(Kind::Refresh))?;
        let bytes = decode(rest)?;
        let (grant, rest) = bytes.split_first_chunk()?;
        let (generation, rest) = rest.split_first_chunk()?;
        let (ends, mac) = rest.split_first_chunk()?;
        Some(Self {
            kind,
            grant: GrantId(*grant),
            generation: u64::from_be_bytes(*generation),
            ends: Time(u64::from_be_bytes(*ends)),
            mac: mac.try_into().ok()?,
        })
    }

    fn body(&self) -> Vec<u8> {
        [&self.grant.0[..], &self.generation.to_be_bytes(), &self.ends.0.to_be_bytes()].concat()
    }
}

impl Grant {
    /// A grant without tokens, which [`Grant::rotate`] then issues.
    pub(super) fn new(client: String, scopes: Vec<String>, session: Session) -> Self {
        Self {
            client,
            scopes,
            session,
            seed: random_text(),
            generation: 0,
            access_ends: Time::default(),
            replays: BTreeMap::new(),
            revoked_below: 0,
            renewed_for: None,
            unidentified_since: None,
            ends: Time::default(),
        }
    }

    fn key(&self, kind: Kind) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, [kind.prefix(), &self.seed].concat().as_bytes())
    }

    /// The newest token of this kind.
    pub(super) fn token(&self, grant: GrantId, kind: Kind) -> String {
        let ends = if kind == Kind::Access { self.access_ends } else { Time::default() };
        let body = Token { kind, grant, generation: self.generation, ends, mac: [0; 32] }.body();
        let mac = hmac::sign(&self.key(kind), &body);
        [kind.prefix(), &encode([&body, mac.as_ref()].concat())].concat()
    }

    pub(super) fn issued(&self, token: &Token) -> bool {
        hmac::verify(&self.key(token.kind), &token.body(), &token.mac).is_ok()
    }

    /// Whether the used refresh token of this generation may still be repeated.
    pub(super) fn may_replay(&self, generation: u64) -> bool {
        self.replays.get(&generation).is_some_and(|until| !until.has_passed())
    }

    /// Moves on from the tokens of the generation `used`.
    pub(super) fn rotate(&mut self, used: u64, access_lifetime: Duration, window: Duration) {
        let now = Time::now();
        self.replays.retain(|_, until| *until > now);
        self.replays.insert(used, now + window);
        if self.replays.len() > MOST_ROTATIONS {
            self.replays.pop_first();
        }
        self.generation = used + 1;
        self.access_ends = self.ends.min(now + access_lifetime);
    }

    /// Lets the grant last as long as its session, or for `fallback` where that has no stated end.
    pub(super) fn prolong(&mut self, fallback: Duration) {
        self.ends = self.session.tokens.end().unwrap_or_else(|| Time::now() + fallback);
    }
}
