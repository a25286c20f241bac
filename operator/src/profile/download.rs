//! Fetches one document. The operator sees more of the network than a profile's author, so each hop
//! is vetted, and nothing that a server says is repeated in an error.

mod credential;
mod egress;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{
    ETAG, HeaderName, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION,
};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Serialize;
use tokio::sync::Semaphore;
use toolquay_crds::{Backend, BackendAuthSpec, CredentialPlace, HttpUrl, Origin, Tls};
use toolquay_net::{Refused, describe};

use self::credential::Credential;
use super::bundle::gzip;
use crate::cluster::Lookup;
use crate::digest;
use crate::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 5;
const LARGEST_BODY: usize = 64 << 20;
const SMALL_BODY: usize = 1 << 20;

/// Bounds the memory of large bodies in flight. Small ones never wait behind a server that stalls.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);

/// How to fetch a backend's document.
#[derive(Clone, PartialEq)]
pub(super) struct Download {
    pub backend: String,
    pub url: HttpUrl,
    pub interval: Option<toolquay_crds::Duration>,
    /// The backend's `headers` and `tls` hold for this origin only.
    endpoint: Origin,
    headers: BTreeMap<String, String>,
    tls: Tls,
    credential: Option<BackendAuthSpec>,
    /// The origins that the backend's BackendAuths allow, which may be private.
    vouched: Vec<Origin>,
}

/// A fetched document. Its JSON form is its digest.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Fetched {
    digest: String,
    #[serde(skip)]
    pub gzipped: Bytes,
    /// The header that makes the next request conditional.
    #[serde(skip)]
    condition: Option<(HeaderName, HeaderValue)>,
}

fn failed(why: impl ToString) -> Problem {
    Problem::Download(why.to_string())
}

impl Download {
    /// `credentials` are those that the backend is permitted to use.
    pub(super) fn of(backend: &Backend, credentials: &[(String, BackendAuthSpec)]) -> Option<Self> {
        Some(Self {
            backend: backend.name.clone(),
            url: backend.openapi.url.clone()?,
            interval: backend.openapi.interval,
            endpoint: backend.endpoint.origin(),
            headers: backend.headers.clone(),
            tls: backend.tls.clone().unwrap_or_default(),
            credential: credentials
                .iter()
                .map(|(_, auth)| auth)
                .find(|auth| Credential::needs_no_caller(auth))
                .cloned(),
            vouched: credentials.iter().flat_map(|(_, it)| it.allowed_origins.clone()).collect(),
        })
    }

    /// Returns `known` if the server says that it is current.
    pub(super) async fn fetch(
        &self,
        lookup: &Lookup,
        known: Option<&Fetched>,
    ) -> Result<Fetched, Problem> {
        let hops = async {
            let mut url = self.url.clone();
            for _ in 0..=MOST_REDIRECTS {
                let mut request = self.request(lookup, &url).await?;
                if let Some((name, value)) = known.and_then(|known| known.condition.clone()) {
                    request = request.header(name, value);
                }
                let response =
                    request.send().await.map_err(|error| self.unanswered(&url, &error))?;
                match (response.status(), known) {
                    (StatusCode::OK, _) => return read(response).await,
                    (StatusCode::NOT_MODIFIED, Some(known)) => return Ok(known.clone()),
                    (status, _) if status.is_redirection() => {
                        url = location(&url, &response)
                            .ok_or_else(|| failed("it redirects to no HTTP URL"))?;
                    }
                    (status, _) => return Err(failed(format!("the server answered {status}"))),
                }
            }
            Err(failed(format!("more than {MOST_REDIRECTS} redirects")))
        };
        let timed_out = |_| Err(failed(format!("timed out after {}s", TIMEOUT.as_secs())));
        tokio::time::timeout(TIMEOUT, hops).await.unwrap_or_else(timed_out)
    }

    /// One hop, with the credential only if its owner allows this origin.
    async fn request(&self, lookup: &Lookup, url: &HttpUrl) -> Result<RequestBuilder, Problem> {
        let mut outbound = egress::towards(lookup, url, &self.vouched).await?;
        let tls =
            Some(self.tls.clone()).filter(|_| url.origin() == self.endpoint).unwrap_or_default();
        if let Some(key) = &tls.ca_ref {
            let trusting = outbound.trusting(&lookup.config_map_key(key).await?);
            outbound = trusting.map_err(|invalid| failed(format!("tls.caRef {invalid}")))?;
        }
        let client = outbound.skipping_verification(tls.insecure_skip_verify).client_for(url.url());
        let mut client = client.map_err(|refused| self.refused(url, &refused))?;
        let credential = match &self.credential {
            Some(auth) if auth.allowed_origins.contains(&url.origin()) => {
                Some(Credential::read(lookup, auth).await?)
            }
            _ => None,
        };
        if let Some(identity) = credential.as_ref().and_then(Credential::identity) {
            client = client.identity(identity?);
        }
        let client = client.build().map_err(|error| failed(describe(&error)))?;

        let mut target = url.url().clone();
        let place = self.credential.as_ref().and_then(BackendAuthSpec::place);
        if let Some(CredentialPlace::Query(name)) = place {
            // A redirect often repeats the query that it was asked with.
            let others: Vec<_> = url.url().query_pairs().filter(|(key, _)| key != name).collect();
            if others.len() < url.url().query_pairs().count() {
                target.query_pairs_mut().clear().extend_pairs(others);
            }
        }
        let taken = |name: &str| matches!(place, Some(CredentialPlace::Header(own)) if own.eq_ignore_ascii_case(name));
        let fixed =
            self.headers.iter().filter(|(name, _)| url.origin() == self.endpoint && !taken(name));
        let request =
            fixed.fold(client.get(target), |request, (name, value)| request.header(name, value));
        match credential {
            Some(credential) => credential.attach(lookup, request).await,
            None => Ok(request),
        }
    }

    /// After a redirect the host is the previous server's choice, and so is not named.
    fn refused(&self, url: &HttpUrl, refused: &Refused) -> Problem {
        if *url == self.url {
            egress::out_of_bounds(refused)
        } else {
            egress::out_of_bounds("it redirects to an address that is not allowed")
        }
    }

    fn unanswered(&self, url: &HttpUrl, error: &reqwest::Error) -> Problem {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref()) {
            Some(refused) => self.refused(url, refused),
            None if *url == self.url => failed(describe(error)),
            None => failed("it redirects to a server that does not answer"),
        }
    }
}

fn location(from: &HttpUrl, response: &Response) -> Option<HttpUrl> {
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    from.url().join(location).ok()?.as_str().parse().ok()
}

async fn read(mut response: Response) -> Result<Fetched, Problem> {
    let mut body = Vec::new();
    let mut permit = None;
    while let Some(chunk) = response.chunk().await.map_err(|error| failed(describe(&error)))? {
        let size = body.len() + chunk.len();
        if size > LARGEST_BODY {
            return Err(failed(format!("it is larger than {} MiB", LARGEST_BODY >> 20)));
        }
        if size > SMALL_BODY && permit.is_none() {
            permit = LARGE_BODIES.acquire().await.ok();
        }
        body.extend_from_slice(&chunk);
    }
    let validators = [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)];
    let condition = (validators.into_iter()).find_map(|(given, asked)| {
        Some((asked, HeaderValue::from_bytes(response.headers().get(given)?.as_bytes()).ok()?))
    });
    let pack = move || Fetched {
        digest: digest::of_bytes(&body),
        // It stays in memory for as long as the profile does.
        gzipped: if body.starts_with(&[0x1f, 0x8b]) {
            body.into_boxed_slice().into()
        } else {
            gzip(&body)
        },
        condition,
    };
    tokio::task::spawn_blocking(pack).await.map_err(failed)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_a_large_body_waits_for_other_large_ones_and_none_passes_the_limit() {
        let reply = |size| Response::from(http::Response::new(vec![b' '; size]));
        let stalled = LARGE_BODIES.acquire_many(4).await.unwrap();
        let mut large = Box::pin(read(reply(SMALL_BODY + 1)));
        assert!((&mut large).now_or_never().is_none());
        assert!(read(reply(SMALL_BODY)).await.is_ok());
        assert!(read(reply(LARGEST_BODY + 1)).await.is_err());
        drop(stalled);
        assert!(large.await.is_ok());
    }
}
