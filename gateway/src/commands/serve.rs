//! Serves a profile.

use std::sync::Arc;

use anyhow::ensure;
use toolquay_compiler::Catalog;
use toolquay_crds::{Auth, Redis};

use crate::address::Address;
use crate::backend::Network;
use crate::cli::{CommonArgs, ProfileArgs, ServingArgs, Transport};
use crate::gateway::Gateway;
use crate::logging;
use crate::profile::Profile;
use crate::services::Services;
use crate::transport::http::{Ports, Server};
use crate::transport::stdio;
use crate::watch::Watcher;

/// What the command line says about a server.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) source: ProfileArgs,
    pub(super) serving: ServingArgs,
    pub(super) watch: bool,
    pub(super) common: CommonArgs,
}

impl Settings {
    fn read_profile(&self) -> anyhow::Result<Profile> {
        match self.serving.transport {
            // Whoever starts the process holds the credentials already.
            Transport::Stdio => Profile::load(&self.source.local()).map(Profile::without_sign_in),
            _ => Profile::load(&self.source),
        }
    }
}

pub(super) async fn run(settings: &Settings) -> anyhow::Result<()> {
    if settings.source.files.iter().any(|path| path.as_os_str() == "-") {
        ensure!(
            settings.serving.transport != Transport::Stdio,
            "standard input cannot carry both the manifests and the stdio transport"
        );
        ensure!(!settings.watch, "--watch needs files, and cannot follow standard input");
    }
    serve(settings.read_profile()?, settings, |_| ()).await
}

/// Serves until stopped. Over HTTP, `announce` gets the URL once it can be reached.
pub(super) async fn serve(
    mut profile: Profile,
    settings @ Settings { source, serving, watch, common }: &Settings,
    announce: impl FnOnce(&str),
) -> anyhow::Result<()> {
    logging::start(common, profile.spec.log_level);
    let network = Network::new(common);
    let catalog = compile(&mut profile, source, &network).await?;
    crate::memory::limit_to(serving.memory_limit);

    let name = serving.server_name.clone().unwrap_or_else(|| profile.name.clone());
    let tools = catalog.tools().len();
    let mut address = Address::new(&serving.address, &profile)?;
    let mut ports = None;
    if serving.transport != Transport::Stdio {
        address = address.bound_to(ports.insert(Ports::bind(serving).await?).local);
    }
    let mut services =
        Services::start(&name, &profile, &catalog, serving, &address, &network).await?;
    let watcher;
    (watcher, services.reloads) =
        watch.then(|| Watcher::new(serving.transport != Transport::StreamableHttp)).unzip();
    let gateway = Gateway::new(name, profile, catalog, network, services)?;
    if let Some(watcher) = watcher {
        tokio::spawn(follow(watcher, gateway.clone(), settings.clone()));
    }
    let Some(ports) = ports else {
        tracing::info!(
            profile = gateway.profile.name,
            tools,
            "serving on standard input and output"
        );
        let served = stdio::serve(gateway.clone(), serving.max_request_bytes).await;
        gateway.reloaded().unwrap_or(gateway).services.finish().await;
        return served;
    };
    let server = Server::new(gateway.clone(), ports, &address, serving)?;
    let workers = tokio::runtime::Handle::current().metrics().num_workers();
    tracing::info!(profile = gateway.profile.name, tools, workers, url = server.url(), "serving");
    announce(server.url());
    server.run().await;
    gateway.reloaded().unwrap_or(gateway).services.finish().await;
    Ok(())
}

async fn compile(
    profile: &mut Profile,
    args: &ProfileArgs,
    network: &Network,
) -> anyhow::Result<Catalog> {
    let documents = profile.documents(args, network).await?;
    let catalog = profile.compile(&documents)?;
    drop(documents);
    profile.spec.backends.iter_mut().for_each(|backend| backend.openapi.inline = None);
    // Loading takes several times the memory that serving does.
    mimalloc::collect(true);
    profile.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for skipped in catalog.skipped() {
        tracing::warn!(
            backend = skipped.backend,
            operation = skipped.operation,
            reason = skipped.reason,
            "operation skipped"
        );
    }
    Ok(catalog)
}

async fn follow(watcher: Watcher, first: Arc<Gateway>, settings: Settings) {
    let load = |profile| reload(profile, &first, &settings);
    watcher.run(first.clone(), || settings.read_profile(), load).await;
}

/// The successor of `first`. It shares its sign-in, whose paths and store are in use, and which
/// reads its Secrets through the mounts of `first`.
async fn reload(
    mut profile: Profile,
    first: &Gateway,
    Settings { source, serving, common, .. }: &Settings,
) -> anyhow::Result<Arc<Gateway>> {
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
    let network = Network::new(common);
    let catalog = compile(&mut profile, source, &network).await?;

    let (name, address) = (first.name.clone(), Address::new(&serving.address, &profile)?);
    let auth = profile.spec.auth.take();
    let services = Services::start(&name, &profile, &catalog, serving, &address, &network).await?;
    profile.spec.auth = auth;
    let (sign_in, reloads) = (first.services.sign_in.clone(), first.services.reloads.clone());
    let mut services = Services { sign_in, reloads, ..services };
    // Saving a file must not give callers a new allowance. Redis keeps its counts by itself.
    let latest = first.reloaded();
    let latest = latest.as_deref().unwrap_or(first);
    if profile.spec.redis.is_none() && profile.spec.rate_limits == latest.profile.spec.rate_limits {
        services.rate_limits = latest.services.rate_limits.clone();
    }
    let next = Gateway::new(name, profile, catalog, network, services)?;
    first.profile.mounts.take_secrets_of(&next.profile.mounts);
    Ok(next)
}
