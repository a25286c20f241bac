//! Builds HTTP clients under the installer's settings and a backend's own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use secrecy::ExposeSecret;
use toolquay_crds::{Backend, BackendAuthSpec};
use toolquay_net::{AddressPolicy, Outbound, Reach};
use toolquay_oauth::Egress;

use crate::memory;
use crate::profile::Mounts;
use crate::settings::NetworkSettings;

/// Shorter than the idle timeout of common load balancers, so that they rarely close first.
const POOL_IDLE: Duration = Duration::from_secs(50);

/// What the installer decides about every outbound connection.
#[derive(Clone)]
pub(crate) struct Network {
    policy: AddressPolicy,
    /// The stricter policy, if any, for the addresses that only the profile names.
    endpoints: Option<AddressPolicy>,
    extra_ca_file: Option<PathBuf>,
    ignores_proxy: bool,
    /// How many connection pools share the limit on idle connections.
    pools: usize,
}

impl Network {
    pub(crate) fn new(settings: &NetworkSettings) -> Self {
        let bounded = |private: &Vec<String>| {
            AddressPolicy::new(Reach::Public)
                .allowing(private.iter().chain(&settings.allowed_addresses))
                .allowing_services(&settings.own_services)
        };
        Self {
            policy: AddressPolicy::new(Reach::Internal).allowing(&settings.allowed_addresses),
            endpoints: settings.private_endpoints.as_ref().map(bounded),
            extra_ca_file: settings.extra_ca_file.clone(),
            ignores_proxy: settings.ignores_proxy,
            pools: 1,
        }
    }

    /// The same for a profile's backends, each of which has a pool for each of its credentials.
    pub(crate) fn shared_by(self, backends: &[Backend]) -> Self {
        let for_machines = backends.iter().filter(|it| it.machine_auth_ref.is_some()).count();
        Self { pools: backends.len() + for_machines, ..self }
    }

    /// The address policy and the proxies.
    fn routes(&self) -> anyhow::Result<Outbound> {
        let outbound =
            if self.ignores_proxy { Outbound::default() } else { Outbound::from_environment()? };
        Ok(outbound.with_policy(self.policy.clone()))
    }

    /// `outbound`, with the installer's authorities as they are now.
    fn trusting(&self, outbound: Outbound, mounts: &Mounts) -> anyhow::Result<Outbound> {
        let Some(path) = &self.extra_ca_file else { return Ok(outbound) };
        outbound.trusting(&mounts.file(path)?).with_context(|| path.display().to_string())
    }

    /// For those who ask at each use. If the file of authorities becomes unusable, none is added.
    pub(crate) fn egress(&self, mounts: &Arc<Mounts>) -> anyhow::Result<Egress> {
        let (network, mounts, routes) = (self.clone(), mounts.clone(), self.routes()?);
        self.trusting(routes.clone(), &mounts)?;
        let egress = Egress::new(move || {
            network.trusting(routes.clone(), &mounts).unwrap_or_else(|_| routes.clone())
        });
        Ok(egress.bounding_endpoints(self.endpoints.clone()))
    }

    pub(super) fn client(
        &self,
        backend: &Backend,
        auth: Option<&BackendAuthSpec>,
        mounts: &Mounts,
    ) -> anyhow::Result<reqwest::Client> {
        let tls = backend.tls.clone().unwrap_or_default();
        let mut outbound =
            self.trusting(self.routes()?, mounts)?.skipping_verification(tls.insecure_skip_verify);
        // A BackendAuth allows this origin, or the profile would not have loaded.
        let is_vouched_for = auth.is_some() || backend.auth_refs().next().is_some();
        if let Some(endpoints) = self.endpoints.as_ref().filter(|_| !is_vouched_for) {
            outbound = outbound.with_policy(endpoints.clone());
        }
        if let Some(key) = &tls.ca_ref {
            outbound = outbound
                .trusting(&mounts.config(key).context("tls.caRef")?)
                .context("tls.caRef")?;
        }
        let mut client = (outbound.client_for(backend.endpoint.url())?)
            // Giving up on the connection first tells the model that nothing was sent.
            .connect_timeout(backend.timeout().mul_f32(0.9))
            .pool_idle_timeout(POOL_IDLE)
            .pool_max_idle_per_host(memory::idle_connections(self.pools));
        if let Some(certificate) = auth.and_then(|auth| auth.client_certificate.as_ref()) {
            let part = |key| mounts.secret(&certificate.secret_ref.key(key));
            let pem =
                [part("tls.crt")?.expose_secret(), part("tls.key")?.expose_secret()].join("\n");
            let invalid = || {
                format!(
                    "Secret {}: expected a PEM certificate and its private key",
                    certificate.secret_ref.name
                )
            };
            client = client
                .identity(reqwest::Identity::from_pem(pem.as_bytes()).ok().with_context(invalid)?);
        }
        client.build().context("cannot set up TLS")
    }
}
