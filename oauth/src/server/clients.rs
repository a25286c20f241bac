//! The MCP clients that the gateway knows: from the profile, by a metadata document, or because
//! they registered.
//!
//! Registering stores nothing: the client id is a short name and the sealed registration. It does
//! not expire by default, because clients such as ChatGPT never register a second time. A copy is
//! stored only when a user signs in or refreshes, and only if the id alone will not do: the key
//! that sealed it is being retired, or the profile forgets idle clients.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolquay_crds::OAuth;
use toolquay_store::{Record, Records, Time};
use url::Url;

use super::documents::Documents;
use super::redirect;
use crate::crypto::{decode, digest, encode, random};
use crate::remote::is_loopback;
use crate::{Failure, Settings, SetupError, Unavailable};

const LONGEST_NAME: usize = 80;
/// The end of a registration that has none. It has no more digits than today, to keep ids short.
const NEVER: Time = Time(9_999_999_999_999);
/// How long the copy of an idle registration is kept, when its id was sealed with an earlier key.
const COPY_LIFETIME: Duration = Duration::from_secs(400 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Client {
    /// What grants and logs call the client.
    pub id: String,
    pub registration: Registration,
    pub known_by: KnownBy,
}

#[derive(Clone, PartialEq)]
pub(super) enum KnownBy {
    Profile,
    /// A metadata document on this host.
    Document(String),
    /// Its own registration, whose id the first of the present keys did or did not seal.
    Registration {
        has_current_key: bool,
    },
}

/// The field names are short because they are part of the client id.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Registration {
    #[serde(rename = "n")]
    pub name: String,
    #[serde(rename = "r")]
    pub redirect_uris: Vec<String>,
    /// The digest of the client's secret.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    #[serde(rename = "e")]
    pub ends: Time,
}

impl Record for Registration {
    const KIND: &'static str = "client";

    fn ends(&self) -> Time {
        self.ends
    }
}

impl Registration {
    /// Drops from the name whatever could hide or reorder the text around it.
    pub(super) fn new(name: &str, redirect_uris: Vec<String>) -> Self {
        let hidden = |c: &char| {
            c.is_control()
                || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        };
        let name = name.trim().chars().filter(|c| !hidden(c)).take(LONGEST_NAME).collect();
        Self { name, redirect_uris, ..Self::default() }
    }

    pub(super) fn with_secret(self, secret: Option<&str>) -> Self {
        Self { secret: secret.map(|secret| encode(digest(secret))), ..self }
    }

    /// Comparing digests takes no time that depends on the secret.
    fn accepts(&self, secret: Option<&str>) -> bool {
        self.secret.is_none() || self.secret == secret.map(|secret| encode(digest(secret)))
    }
}

pub(super) struct Clients {
    spec: toolquay_crds::Clients,
    pub may_register: bool,
    pub documents: Option<Documents>,
    records: Arc<Records>,
    /// How long a registered client may lie idle, if the profile limits that.
    lifetime: Option<Duration>,
    skip_consent: bool,
}

impl Clients {
    pub(super) fn new(
        OAuth { clients: spec, lifetimes, skip_consent, .. }: &OAuth,
        settings: &Settings,
        records: Arc<Records>,
    ) -> Result<Self, SetupError> {
        let clients = Self {
            spec: spec.clone(),
            may_register: spec.dynamic_registration != Some(false),
            documents: Documents::new(spec.metadata_hosts.as_deref(), settings),
            records,
            lifetime: lifetimes.client.map(|lifetime| lifetime.0),
            skip_consent: *skip_consent,
        };
        for client in &spec.registered {
            if let Some(uri) = client.redirect_uris.iter().find(|it| clients.parse(it).is_none()) {
                return Err(SetupError(format!(
                    "the client {}: {uri} is not HTTPS, loopback or one of redirectSchemes",
                    client.id
                )));
            }
        }
        Ok(clients)
    }

    /// The URI, if any client could use it.
    pub(super) fn parse(&self, uri: &str) -> Option<Url> {
        redirect::parse(uri, self.spec.redirect_schemes.as_deref())
    }

    /// Whether the profile's owner, and not just anyone, chose this client's redirect URIs or host.
    pub(super) fn is_trusted(&self, client: &Client) -> bool {
        match client.known_by {
            KnownBy::Profile => true,
            KnownBy::Document(_) => self.documents.as_ref().is_some_and(|it| it.lists(&client.id)),
            KnownBy::Registration { .. } => false,
        }
    }

    /// Whether `skipConsent` covers this request. A client that only a default admits gets no code
    /// without consent, unless that code stays on the user's computer.
    pub(super) fn skips_consent(&self, client: &Client, redirect_uri: &Url) -> bool {
        let is_admitted_outright = match client.known_by {
            KnownBy::Profile => true,
            KnownBy::Document(_) => self.spec.metadata_hosts.is_some(),
            KnownBy::Registration { .. } => self.spec.dynamic_registration == Some(true),
        };
        let is_local = redirect_uri.scheme() == "http" && is_loopback(redirect_uri);
        self.skip_consent && (is_admitted_outright || is_local)
    }

    /// The short name and the whole client id of a new registration.
    pub(super) fn register(&self, new: Registration) -> Result<(String, String), Unavailable> {
        let id = encode(random::<12>());
        let ends = self.lifetime.map_or(NEVER, |lifetime| Time::now() + lifetime);
        let registration = Registration { ends, ..new };
        let sealed = self.records.keys().seal(&format!("client id {id}"), &registration)?;
        let client_id = format!("{id}.{}", encode(sealed));
        Ok((id, client_id))
    }

    /// A client that asks a user to sign in.
    pub(super) async fn find(&self, client_id: &str) -> Result<Client, Failure> {
        match (self.in_profile(client_id), self.document(client_id)) {
            (Some(client), _) => Ok(client),
            (None, Some((documents, url))) => documents.fetch(client_id, &url).await,
            (None, None) => self.registered(client_id).await,
        }
    }

    /// A client at the token endpoint. One with a document has no secret, so its id is enough, and
    /// a login does not depend on the document's host.
    pub(super) async fn authenticate(
        &self,
        client_id: &str,
        secret: Option<&str>,
    ) -> Result<Client, Failure> {
        let client = match (self.in_profile(client_id), self.document(client_id)) {
            (Some(client), _) => client,
            (None, Some((_, url))) => Documents::client(client_id, &url, Registration::default()),
            (None, None) => self.registered(client_id).await?,
        };
        let accepted = client.registration.accepts(secret);
        accepted.then_some(client).ok_or(Failure::refused("wrong client secret"))
    }

    /// Stores or prolongs the copy of a registration that needs one. If that fails, the next use
    /// tries again.
    pub(super) async fn renew(&self, client: &Client) {
        let lifetime = match (&client.known_by, self.lifetime) {
            (KnownBy::Registration { .. }, Some(lifetime)) => lifetime,
            (KnownBy::Registration { has_current_key: false }, None) => COPY_LIFETIME,
            _ => return,
        };
        let new = Registration { ends: Time::now() + lifetime, ..client.registration.clone() };
        let _ = match self.records.get(&client.id).await {
            Ok(Some(old)) => self.records.replace(&old, &new).await,
            Ok(None) => self.records.create(&client.id, &new).await,
            Err(cause) => Err(cause),
        };
    }

    fn in_profile(&self, client_id: &str) -> Option<Client> {
        let client = self.spec.registered.iter().find(|client| client.id == client_id)?;
        let name = client.name.as_ref().unwrap_or(&client.id);
        let registration = Registration::new(name, client.redirect_uris.clone());
        Some(Client { id: client.id.clone(), registration, known_by: KnownBy::Profile })
    }

    fn document(&self, client_id: &str) -> Option<(&Documents, Url)> {
        let documents = self.documents.as_ref()?;
        Some((documents, documents.locate(client_id)?))
    }

    async fn registered(&self, client_id: &str) -> Result<Client, Failure> {
        let unknown =
            || Failure::refused("this server does not know the client, or no longer does");
        let (id, sealed) =
            client_id.split_once('.').filter(|_| self.may_register).ok_or_else(unknown)?;
        let (keys, sealed) = (self.records.keys(), decode(sealed).unwrap_or_default());
        let is_alive = |it: &Registration| self.lifetime.is_none() || !it.ends.has_passed();
        let registration = match keys.open(&format!("client id {id}"), &sealed)?.filter(is_alive) {
            Some(registration) => registration,
            None => self.records.get::<Registration>(id).await?.ok_or_else(unknown)?.clone(),
        };
        let known_by = KnownBy::Registration { has_current_key: keys.is_current(&sealed)? };
        Ok(Client { id: id.to_owned(), registration, known_by })
    }
}
