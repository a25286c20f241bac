//! Builds HTTP clients that keep to an address policy, use the installer's proxies and trust the
//! installer's authorities.

#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, redirect};
use tower::{BoxError, Service, ServiceExt};
use url::Url;

use crate::proxy::Proxies;
use crate::resolver::{Names, VettingResolver};
use crate::{AddressPolicy, InvalidProxy, Refused};

/// Behind a proxy, the local name server may know no outside name, and never say so.
const VETTING_TIMEOUT: Duration = Duration::from_secs(2);

/// What every outbound client has in common. The default uses no proxy.
#[derive(Clone, Default)]
pub struct Outbound {
    policy: Arc<AddressPolicy>,
    proxies: Arc<Proxies>,
    names: Names,
    authorities: Vec<Certificate>,
    authorities_pem: Vec<u8>,
    skips_verification: bool,
}

/// Text that should have held PEM certificates.
#[derive(Debug, thiserror::Error)]
#[error("holds no PEM certificate")]
pub struct InvalidCertificates;

impl Outbound {
    /// With the proxies of `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn from_environment() -> Result<Self, InvalidProxy> {
        let proxies = Proxies::read(|name| std::env::var(name).ok())?;
        Ok(Self { proxies: Arc::new(proxies), ..Self::default() })
    }

    /// The same trust under another address policy.
    pub fn with_policy(self, policy: AddressPolicy) -> Self {
        Self { policy: Arc::new(policy), ..self }
    }

    /// Trusts the authorities in `pem` beside those of the system.
    pub fn trusting(mut self, pem: &[u8]) -> Result<Self, InvalidCertificates> {
        // A byte order mark hides the certificate after it, and a bundle may be several files.
        let text = String::from_utf8_lossy(pem).replace('\u{feff}', "");
        let pem = text.as_bytes();
        let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
        self.authorities.extend(found.ok_or(InvalidCertificates)?);
        self.authorities_pem.extend([pem, b"\n"].concat());
        Ok(self)
    }

    /// Whether to accept any certificate.
    pub fn skipping_verification(self, skips_verification: bool) -> Self {
        Self { skips_verification, ..self }
    }

    /// The added authorities as PEM, for clients that do not speak HTTP.
    pub fn authorities_pem(&self) -> &[u8] {
        &self.authorities_pem
    }

    /// Vets a URL for a [`Self::client`], whose resolver sees neither an address in a URL nor a
    /// name that a proxy resolves. Call it for every URL before it is requested.
    pub async fn vet(&self, url: &Url) -> Result<(), Refused> {
        match self.unseen_name(url) {
            Some(host) => self.foresee(url, &self.addresses_of(host).await),
            None => self.policy.check(url),
        }
    }

    /// What `host` resolves to here. A name that is unknown, or slow to resolve, has no address.
    pub async fn addresses_of(&self, host: &str) -> Vec<IpAddr> {
        let found = tokio::time::timeout(VETTING_TIMEOUT, self.names.look_up(host)).await;
        found.into_iter().flatten().flatten().map(|it| it.ip()).collect()
    }

    /// The refusal that a request for `url` would meet, while its host resolves to `addresses`.
    pub fn foresee(&self, url: &Url, addresses: &[IpAddr]) -> Result<(), Refused> {
        let Some(host) = url.domain() else { return self.policy.check(url) };
        let is_allowed = if self.unseen_name(url).is_some() {
            let is_verified = url.scheme() == "https" && !self.skips_verification;
            self.policy.allows_by_proxy(host, addresses, is_verified)
        } else {
            addresses.is_empty() || addresses.iter().any(|it| self.policy.allows(Some(host), *it))
        };
        if is_allowed { Ok(()) } else { Err(Refused(host.to_owned())) }
    }

    /// Whether a request for `url` goes through a proxy.
    pub fn uses_proxy_for(&self, url: &Url) -> bool {
        self.proxies.carry(url)
    }

    /// The name in `url`, if the resolver will not hold it to the policy.
    fn unseen_name<'u>(&self, url: &'u Url) -> Option<&'u str> {
        url.domain().filter(|host| self.proxies.carry(url) || self.proxies.include(host))
    }

    /// A client that connects only to vetted addresses. It follows no redirect, because only the
    /// caller knows which of its headers may travel on.
    ///
    /// It repeats a request only where that cannot have been processed: when no byte was written,
    /// or when HTTP/2 says so (RFC 9113 §8.7).
    pub fn client(&self) -> ClientBuilder {
        let (policy, proxies) = (self.policy.clone(), self.proxies.clone());
        (self.proxies.clone().apply(reqwest::Client::builder()))
            .user_agent(concat!("toolquay/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(VettingResolver { names: self.names.apart(), policy, proxies })
            .tls_certs_merge(self.authorities.clone())
            .tls_danger_accept_invalid_certs(self.skips_verification)
            .redirect(redirect::Policy::none())
            .referer(false)
            // All requests share an HTTP/2 connection, so a silent one has to be found out.
            .http2_keep_alive_interval(Duration::from_secs(30))
    }

    /// A client for the origin of `url` alone. It vets each connection, so that requests need not be.
    pub fn client_for(&self, url: &Url) -> Result<ClientBuilder, Refused> {
        self.policy.check(url)?;
        let mut client = self.client();
        if !self.proxies.carry(url) {
            client = client.no_proxy();
            if url.scheme() == "http" {
                // Reading the system's authorities takes longer than all the rest of a start.
                client = client.tls_certs_only([]);
            }
        }
        if self.unseen_name(url).is_some() {
            let target =
                Arc::new((Self { names: self.names.apart(), ..self.clone() }, url.clone()));
            let layer = tower::layer::layer_fn(move |connector| Vetted(connector, target.clone()));
            client = client.connector_layer(layer);
        }
        Ok(client)
    }
}

/// A connector that first vets the URL for which it connects.
#[derive(Clone)]
struct Vetted<S>(S, Arc<(Outbound, Url)>);

impl<S, R> Service<R> for Vetted<S>
where
    S: Service<R, Error = BoxError, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = std::pin::Pin<Box<dyn Future<Output = Result<S::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut std::task::Context) -> std::task::Poll<Result<(), BoxError>> {
        Ok(()).into()
    }

    fn call(&mut self, request: R) -> Self::Future {
        let Self(connector, target) = self.clone();
        Box::pin(async move {
            let (outbound, url) = &*target;
            outbound.vet(url).await?;
            connector.oneshot(request).await
        })
    }
}
