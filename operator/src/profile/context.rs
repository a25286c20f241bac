//! What outlives one reconcile. All of it can be rebuilt from the cluster after a restart.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::apply::Ledger;
use super::compile::Built;
use super::endpoints::Resolver;
use super::poller::Pollers;
use super::status;
use super::trial::Lanes;
use super::upgrades::Upgrades;
use crate::cluster::{Cluster, Profile, Reader};
use crate::conditions::{self, State};
use crate::metrics::Metrics;
use crate::names::Key;
use crate::problem::Problem;

const HOUSEKEEPING_PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct Context {
    pub(super) cluster: Arc<Cluster>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) upgrades: Upgrades,
    pub(super) lanes: Lanes,
    pub(super) resolver: Resolver,
    /// The backends that each profile's pods cannot reach, where any pod has answered.
    pub(super) outages: Mutex<HashMap<Key, BTreeSet<String>>>,
    /// By key and uid, so that a profile that is made anew starts afresh.
    memories: Mutex<HashMap<(Key, String), SharedMemory>>,
}

type SharedMemory = Arc<tokio::sync::Mutex<Memory>>;

/// What one profile's reconciles hand on to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub pollers: Pollers,
    /// The digest of the last inputs, and what they compiled to.
    pub compiled: Option<(String, Result<Arc<Built>, Problem>)>,
    pub applied: Ledger,
    /// Since when pods have been running on a withdrawn permission.
    pub withdrawn_since: Option<Instant>,
    /// While it waits for an upgrade: the digest of its spec, but for the number of pods.
    pub queued_as: Option<String>,
    pub failures: u32,
}

impl Context {
    pub(crate) fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>) -> Self {
        let profiles = cluster.profiles.state();
        let under_way =
            profiles.iter().filter_map(|p| Some((p.key(), status::upgrade_progress(p)?)));
        Self {
            upgrades: Upgrades::new(cluster.settings.concurrent_upgrades, under_way),
            lanes: Lanes::new(cluster.settings.memory_limit),
            resolver: Resolver::new(),
            cluster,
            metrics,
            outages: Mutex::default(),
            memories: Mutex::default(),
        }
    }

    pub(super) fn memory_of(&self, profile: &Profile) -> SharedMemory {
        self.memories.lock().entry((profile.key(), profile.uid().to_owned())).or_default().clone()
    }

    /// Forgets deleted profiles, which no reconcile sees because there is no finalizer, and
    /// counts the others.
    pub(crate) async fn keep_house(self: Arc<Self>) {
        loop {
            tokio::time::sleep(HOUSEKEEPING_PERIOD).await;
            self.cluster.forget_deleted();
            self.resolver.forget_old();
            let exists = |(key, uid): &(Key, String)| {
                self.cluster.profile(key).is_some_and(|p| p.uid() == uid)
            };
            let gone: Vec<_> = self.memories.lock().extract_if(|id, _| !exists(id)).collect();
            for next in gone.iter().flat_map(|((key, _), _)| self.upgrades.settle(key, None, false))
            {
                self.cluster.wakeups.wake(Reader::Profile(next));
            }
            self.count();
        }
    }

    fn count(&self) {
        let profiles = self.cluster.profiles.state();
        for state in [State::Ready, State::Reconciling, State::Stalled].map(State::name) {
            let found =
                profiles.iter().filter_map(|p| conditions::find(&p.status.conditions, state));
            let count = found.filter(|condition| condition.status == "True").count();
            self.metrics.profiles.get_or_create(&[("state", state)]).set(count as i64);
        }
        for (state, count) in self.upgrades.counts() {
            self.metrics.upgrades.get_or_create(&[("state", state)]).set(count as i64);
        }
    }
}
