//! Starts a server for a profile, and builds its replacement when the profile's files change.

use std::sync::Arc;

use anyhow::ensure;
use toolquay_compiler::Catalog;
use toolquay_crds::{Auth, Redis};

use crate::address::Address;
use crate::backend::Network;
use crate::gateway::Gateway;
use crate::memory;
use crate::profile::Profile;
use crate::services::Services;
use crate::settings::{NetworkSettings, ServerSettings, Transport};
use crate::transport::{http, stdio};
use crate::watch::Watcher;

/// Loads the profile again after a file that was read through [`crate::files`] has changed.
///
/// There are two steps, because the server has to know whether the access rules have changed even
/// if a document is slow to download or fails to compile.
pub trait ProfileLoader: Send + Sync + 'static {
    /// Reads the profile, without its documents.
    fn read(&self) -> anyhow::Result<Profile>;

    /// Gets the profile's documents, and compiles its tools.
    fn compile(
        &self,
        profile: &mut Profile,
    ) -> impl Future<Output = anyhow::Result<Catalog>> + Send;
}

/// A server that has bound its ports, and answers clients once it is [run](Self::run).
pub struct Server {
    gateway: Arc<Gateway>,
    /// `None` if the transport is stdio.
    http: Option<http::Server>,
    max_request_bytes: usize,
}

impl Server {
    /// Binds the ports, and sets up sign-in, rate limits, telemetry and the backends. With a
    /// `loader`, the server reloads the profile when its files change.
    ///
    /// A process runs one server, since the memory limit and the signal handlers are global.
    pub async fn start(
        profile: Profile,
        catalog: Catalog,
        settings: &ServerSettings,
        network: &NetworkSettings,
        loader: Option<impl ProfileLoader>,
    ) -> anyhow::Result<Self> {
        memory::limit_to(settings.memory_limit);
        let network = Network::new(network);
        let name = settings.server_name.clone().unwrap_or_else(|| profile.name.clone());
        let mut address = Address::new(&settings.address, &profile)?;
        let mut ports = None;
        if settings.transport != Transport::Stdio {
            address = address.bound_to(ports.insert(http::Ports::bind(settings).await?).local);
        }
        let services =
            Services::start(&name, &profile, &catalog, settings, &address, &network).await?;
        let can_notify_clients = settings.transport != Transport::StreamableHttp;
        let (watcher, reloads) = loader.is_some().then(|| Watcher::new(can_notify_clients)).unzip();
        let gateway = Gateway::new(name, profile, catalog, network.clone(), services, reloads)?;
        if let Some((watcher, loader)) = watcher.zip(loader) {
            let first = gateway.clone();
            let reloader = Reloader { first, loader, settings: settings.clone(), network };
            tokio::spawn(reloader.run(watcher));
        }
        let http = ports.map(|ports| http::Server::new(gateway.clone(), ports, &address, settings));
        Ok(Self { http: http.transpose()?, gateway, max_request_bytes: settings.max_request_bytes })
    }

    /// The URL at which a client on this machine connects, or `None` if the transport is stdio.
    pub fn url(&self) -> Option<&str> {
        self.http.as_ref().map(http::Server::url)
    }

    /// Serves until a signal stops it or, over stdio, until the input ends. It then flushes the
    /// audit log and the traces.
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { gateway, http, max_request_bytes } = self;
        let served = match http {
            Some(server) => {
                server.run().await;
                Ok(())
            }
            None => stdio::serve(gateway.clone(), max_request_bytes).await,
        };
        gateway.reloaded().unwrap_or(gateway).services.finish().await;
        served
    }
}

/// Builds a new gateway for each version of the profile.
struct Reloader<L> {
    /// The gateway that the server started with.
    first: Arc<Gateway>,
    loader: L,
    settings: ServerSettings,
    network: Network,
}

impl<L: ProfileLoader> Reloader<L> {
    async fn run(self, watcher: Watcher) {
        watcher.run(self.first.clone(), || self.loader.read(), |it| self.reload(it)).await;
    }

    /// The new gateway keeps the sign-in of the first, because its paths and its store are in use.
    /// That sign-in reads its Secrets through the first gateway's mounts, so those are updated too.
    async fn reload(&self, mut profile: Profile) -> anyhow::Result<Arc<Gateway>> {
        let Self { first, loader, settings, network } = self;
        let [old, new] = [&first.profile.spec, &profile.spec];
        ensure!(
            (&old.auth, &old.redis, &old.expose, old.scopes())
                == (&new.auth, &new.redis, &new.expose, new.scopes()),
            "a change to auth, redis, expose or the scopes of rules needs a restart"
        );
        let redis = new.redis.iter().filter(|_| new.shares_state()).map(Redis::url);
        for need in new.auth.iter().flat_map(Auth::secrets).chain(redis).filter(|it| it.required) {
            profile.mounts.secret(&need.key)?;
        }
        let catalog = loader.compile(&mut profile).await?;

        let (name, address) = (first.name.clone(), Address::new(&settings.address, &profile)?);
        let auth = profile.spec.auth.take();
        let services =
            Services::start(&name, &profile, &catalog, settings, &address, network).await?;
        profile.spec.auth = auth;
        let mut services = Services { sign_in: first.services.sign_in.clone(), ..services };
        // Saving a file must not reset the rate limits. Redis keeps its counts by itself.
        let latest = first.reloaded();
        let latest = latest.as_deref().unwrap_or(first);
        if profile.spec.redis.is_none()
            && profile.spec.rate_limits == latest.profile.spec.rate_limits
        {
            services.rate_limits = latest.services.rate_limits.clone();
        }
        let reloads = first.reloads.clone();
        let next = Gateway::new(name, profile, catalog, network.clone(), services, reloads)?;
        first.profile.mounts.take_secrets_of(&next.profile.mounts);
        Ok(next)
    }
}
