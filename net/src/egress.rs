//! Outbound settings for clients that live longer than the authorities that they trust.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use url::Url;

use crate::{AddressPolicy, Outbound, describe};

/// Gives the address policy and the authorities as they are now, since those rotate too.
#[derive(Clone)]
pub struct Egress {
    get: Arc<dyn Fn() -> Outbound + Send + Sync>,
    /// The stricter policy, if any, for the addresses that a profile names.
    endpoints: Option<AddressPolicy>,
}

impl Egress {
    /// Wraps a getter, which may not block.
    pub fn new(get: impl Fn() -> Outbound + Send + Sync + 'static) -> Self {
        Self { get: Arc::new(get), endpoints: None }
    }

    /// The same authorities under another policy.
    pub fn with_policy(self, policy: AddressPolicy) -> Self {
        Self::new(move || self.now().with_policy(policy.clone()))
    }

    /// Sets the policy of [`Self::for_endpoints`].
    pub fn bounding_endpoints(self, endpoints: Option<AddressPolicy>) -> Self {
        Self { endpoints, ..self }
    }

    /// The settings for an address that the author of a profile chose, and not a Secret's owner.
    pub fn for_endpoints(&self) -> Self {
        self.endpoints.clone().into_iter().fold(self.clone(), Self::with_policy)
    }

    /// The settings of this moment.
    pub fn now(&self) -> Outbound {
        (self.get)()
    }
}

impl Default for Egress {
    fn default() -> Self {
        Self::new(Outbound::default)
    }
}

/// A client that is made on first use, and again when the authorities have changed.
#[derive(Clone)]
pub struct LastingClient {
    egress: Egress,
    timeout: Duration,
    made: Arc<Mutex<Option<Trusting>>>,
}

/// The added authorities, and the client that was made with them.
type Trusting = (Vec<u8>, reqwest::Client);

impl LastingClient {
    /// Each request may take `timeout`, with its reply.
    pub fn new(egress: &Egress, timeout: Duration) -> Self {
        Self { egress: egress.clone(), timeout, made: Arc::default() }
    }

    /// The client with which to request `url`, or why that may not be requested.
    pub async fn vetted_for(&self, url: &Url) -> Result<reqwest::Client, String> {
        let outbound = self.egress.now();
        outbound.vet(url).await.map_err(|refused| refused.to_string())?;
        let mut made = self.made.lock().expect("no holder panics");
        let trusted = outbound.authorities_pem();
        if let Some((_, client)) = made.as_ref().filter(|(known, _)| known == trusted) {
            return Ok(client.clone());
        }
        let client = outbound.client().timeout(self.timeout).connect_timeout(self.timeout).build();
        let client = client.map_err(|error| describe(&error))?;
        *made = Some((trusted.to_vec(), client.clone()));
        Ok(client)
    }
}
