//! A profile that is being served: its tools, and its backends with their current credentials.

mod admission;
mod call;
mod present;
mod reloads;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use toolquay_compiler::{Catalog, Picked, Tool, ToolResult};
use toolquay_crds::NameRef;

use self::admission::Capacity;
pub(crate) use self::reloads::{Reloads, SUSPENDED};
use crate::backend::{Backend, Network, Received, Surroundings};
use crate::budget::Lease;
use crate::log_target;
use crate::profile::Profile;
use crate::services::Services;

/// How often mounted Secrets and certificates are read again.
const REFRESH: Duration = Duration::from_secs(2);
/// How long a failure to reach a backend is reported, unless a success follows.
const OUTAGE_MEMORY: Duration = Duration::from_secs(300);

/// For a write that may or may not have been processed.
const UNKNOWN_OUTCOME: &str =
    "The outcome is unknown: check whether it took effect before you try again.";

/// A compiled profile, ready to serve.
pub(crate) struct Gateway {
    /// The name that clients see.
    pub(crate) name: String,
    pub(crate) profile: Profile,
    pub(crate) services: Services,
    /// `None` unless the profile's files are watched.
    pub(crate) reloads: Option<Reloads>,
    pub(crate) catalog: Catalog,
    network: Network,
    backends: Vec<Slot>,
    started: Instant,
    /// For work that is handed to another thread.
    itself: Weak<Self>,
}

/// A backend, and what outlives the rotation of its credential.
struct Slot {
    /// Without its Secret a backend is out of service, rather than called without it.
    backend: ArcSwapOption<Backend>,
    /// The same, with the credential for callers that `jwt` admitted.
    for_machines: ArcSwapOption<Backend>,
    capacity: Capacity,
    /// Until which second since the start it counts as unreachable.
    unreachable_until: AtomicU64,
}

/// How a call ended.
pub(crate) enum Outcome<'g> {
    /// With a short reply, which the result borrows from.
    Replied(&'g Tool, Received, Picked),
    /// With a long reply, whose result is already made and whose body is gone.
    Presented(&'g Tool, Received, ToolResult<'static>),
    /// By the gateway itself, as a search is.
    Answered(ToolResult<'static>),
    Failed(String),
}

impl Outcome<'_> {
    pub(crate) fn result(&self) -> ToolResult<'_> {
        match self {
            Self::Replied(tool, received, picked) => present::result(tool, received, picked),
            Self::Presented(.., result) | Self::Answered(result) => result.borrowed(),
            Self::Failed(reason) => ToolResult::error(reason),
        }
    }

    /// Drops the reply, and keeps the lease on its memory.
    pub(crate) fn into_lease(self) -> Option<Lease<'static>> {
        match self {
            Self::Replied(_, received, _) | Self::Presented(_, received, _) => Some(received.lease),
            Self::Answered(_) | Self::Failed(_) => None,
        }
    }
}

impl Gateway {
    pub(crate) fn new(
        name: String,
        profile: Profile,
        catalog: Catalog,
        network: Network,
        services: Services,
        reloads: Option<Reloads>,
    ) -> anyhow::Result<Arc<Self>> {
        catalog.unreviewed(&profile.spec).map_or(Ok(()), Err)?;
        let network = network.shared_by(&profile.spec.backends);
        let slot = |_| Slot {
            backend: ArcSwapOption::empty(),
            for_machines: ArcSwapOption::empty(),
            capacity: Capacity::for_one_of(profile.spec.backends.len()),
            unreachable_until: AtomicU64::new(0),
        };
        let (backends, started) =
            (profile.spec.backends.iter().map(slot).collect(), Instant::now());
        let gateway = Arc::new_cyclic(|itself| Self {
            name,
            profile,
            services,
            reloads,
            catalog,
            network,
            backends,
            started,
            itself: itself.clone(),
        });
        if let Some(error) = gateway.set_up_backends().into_iter().next() {
            return Err(error);
        }
        tokio::spawn(follow_mounts(Arc::downgrade(&gateway)));
        Ok(gateway)
    }

    /// The backends whose latest call failed to connect or timed out.
    pub(crate) fn unreachable_backends(&self) -> Vec<&str> {
        let now = self.started.elapsed().as_secs();
        let slots = self.backends.iter().zip(&self.profile.spec.backends);
        slots
            .filter(|(slot, _)| slot.unreachable_until.load(Ordering::Relaxed) > now)
            .map(|(_, spec)| spec.name.as_str())
            .collect()
    }

    /// Sets the backends up again, if a mounted file has changed.
    fn refresh(&self) {
        if !self.profile.mounts.refresh() {
            return;
        }
        tracing::info!(target: log_target::GATEWAY, "mounted credentials or certificates changed");
        for error in self.set_up_backends() {
            tracing::error!(
                target: log_target::GATEWAY,
                error = format!("{error:#}"),
                "backend is out of service"
            );
        }
    }

    /// Gives each backend the current values of its Secrets, and says why any is out of service.
    fn set_up_backends(&self) -> Vec<anyhow::Error> {
        let Self { profile, network, services, .. } = self;
        let surroundings =
            Surroundings { mounts: &profile.mounts, network, sign_in: services.sign_in.as_deref() };
        let mut errors = Vec::new();
        for (slot, spec) in self.backends.iter().zip(&profile.spec.backends) {
            let mut with = |reference: Option<&NameRef>| {
                let auth = reference.map(|reference| profile.credential(reference)).transpose();
                let backend = auth.and_then(|auth| Backend::new(spec, auth, surroundings));
                let backend = backend.with_context(|| format!("backend {}", spec.name));
                backend.map(Arc::new).map_err(|error| errors.push(error)).ok()
            };
            let backend = with(spec.auth_ref.as_ref());
            let own = spec.machine_auth_ref.as_ref().map(|reference| with(Some(reference)));
            slot.for_machines.store(own.unwrap_or_else(|| backend.clone()));
            slot.backend.store(backend);
        }
        errors
    }
}

async fn follow_mounts(gateway: Weak<Gateway>) {
    loop {
        tokio::time::sleep(REFRESH).await;
        let Some(gateway) = gateway.upgrade() else { return };
        if let Err(error) = tokio::task::spawn_blocking(move || gateway.refresh()).await {
            tracing::error!(
                target: log_target::GATEWAY,
                %error,
                "could not read the mounted files again"
            );
        }
    }
}
