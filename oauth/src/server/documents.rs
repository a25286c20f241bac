//! Client ID metadata documents: a client whose id is the URL of its own description.
//!
//! Anyone can make the gateway fetch such a URL, so the fetch reaches only vetted addresses,
//! follows no redirect and reads little, and its failures say nothing of the network.

use std::time::Duration;

use http::{HeaderMap, header};
use serde::Deserialize;
use tokio::sync::Semaphore;
use url::Url;
use wildmatch::WildMatch;

use super::clients::{Client, KnownBy, Registration};
use crate::cache::Cache;
use crate::memory::{HeapSize, Shares};
use crate::remote::Remote;
use crate::{Failure, Settings, Unavailable};

const LARGEST: usize = 16 << 10;
const LONGEST_ID: usize = 512;
const MOST_AT_ONCE: usize = 32;
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Documents {
    hosts: Vec<WildMatch>,
    remote: Remote,
    fetches: Semaphore,
    clients: Cache<String, Client>,
}

#[derive(Deserialize)]
struct Document {
    client_id: String,
    client_name: String,
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl Documents {
    /// `None` for an empty list of hosts.
    pub(super) fn new(hosts: Option<&[String]>, settings: &Settings) -> Option<Self> {
        let hosts = match hosts {
            Some([]) => return None,
            Some(hosts) => hosts,
            None => &["*".to_owned()],
        };
        Some(Self {
            hosts: hosts.iter().map(|host| WildMatch::new_case_insensitive(host)).collect(),
            remote: Remote::reading(LARGEST, &settings.untrusted_outbound),
            fetches: Semaphore::new(MOST_AT_ONCE),
            clients: Cache::new(Shares::of(settings.memory_limit).documents, |id, client| {
                let Registration { name, redirect_uris, .. } = &client.registration;
                // The client holds the id again, and its host.
                3 * id.heap_size() + name.heap_size() + redirect_uris.heap_size()
            }),
        })
    }

    /// The id as a URL, if it is HTTPS in its normal form, with a path, on an allowed host.
    pub(super) fn locate(&self, client_id: &str) -> Option<Url> {
        Url::parse(client_id).ok().filter(|url| {
            url.as_str() == client_id
                && client_id.len() <= LONGEST_ID
                && url.scheme() == "https"
                && url.path() != "/"
                && url.fragment().is_none()
                && !url.authority().contains('@')
                && url.host_str().is_some_and(|host| self.hosts.iter().any(|it| it.matches(host)))
        })
    }

    /// Whether the profile lists the host of this id, by a pattern other than `*`.
    pub(super) fn lists(&self, client_id: &str) -> bool {
        let url = Url::parse(client_id).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        self.hosts.iter().any(|pattern| pattern.matches(host) && !pattern.matches(""))
    }

    pub(super) fn client(id: &str, url: &Url, registration: Registration) -> Client {
        let known_by = KnownBy::Document(url.authority().to_owned());
        Client { id: id.to_owned(), registration, known_by }
    }

    pub(super) async fn fetch(&self, client_id: &str, url: &Url) -> Result<Client, Failure> {
        let fetch = || async {
            let busy = |_| Unavailable("too many client documents are being fetched".into());
            let _turn = self.fetches.try_acquire().map_err(busy)?;
            let reply = self.remote.get(url).await;
            let read = reply.and_then(|reply| Ok((reply.json::<Document>()?, reply.headers)));
            let (document, headers) = read.map_err(|cause| {
                tracing::info!("could not read a client ID metadata document: {cause}");
                Failure::refused("the client's metadata document could not be read")
            })?;
            Ok((
                Self::client(client_id, url, document.registration(client_id)?),
                lifetime(&headers),
            ))
        };
        self.clients.get(client_id.to_owned(), fetch).await
    }
}

impl Document {
    fn registration(self, client_id: &str) -> Result<Registration, Failure> {
        if self.client_id != client_id {
            return Err(Failure::refused("the client's metadata document names another client"));
        }
        // A client that means to prove itself with a key must not be open to anyone without one.
        let public = self.token_endpoint_auth_method.is_none_or(|method| method == "none")
            || self.token_endpoint_auth_methods_supported.iter().flatten().any(|it| it == "none");
        if !public {
            return Err(Failure::refused(
                "the client does not offer the authentication method none",
            ));
        }
        Ok(Registration::new(&self.client_name, self.redirect_uris))
    }
}

fn lifetime(headers: &HeaderMap) -> Duration {
    let values = headers.get_all(header::CACHE_CONTROL).iter().filter_map(|it| it.to_str().ok());
    let limits =
        values.flat_map(|value| value.split(',')).filter_map(|directive| {
            match directive.trim().to_ascii_lowercase().as_str() {
                "no-store" | "no-cache" => Some(0),
                other => other.strip_prefix("max-age=")?.parse().ok(),
            }
        });
    limits.min().map_or(DEFAULT_LIFETIME, Duration::from_secs).min(LONGEST_LIFETIME)
}
