//! The operator's view of the cluster: what it has watched, and how it reads and writes.

mod ambient;
mod authorities;
mod cache;
mod guarded;
mod lookup;
mod observed;
mod ownerless_keys;
mod publish;
mod wakeups;
mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::api::{Api, ApiResource, DynamicObject, PartialObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::events::Reporter;
use kube::runtime::reflector::Store;
use kube::{Client, Config, Resource};
use tokio::sync::watch;
use toolquay_crds::{BackendAuth, McpProfile};

pub(crate) use self::ambient::Ambient;
use self::cache::Cache;
pub(crate) use self::guarded::{Guarded, OwnKind};
pub(crate) use self::lookup::{Lookup, SecretValues};
pub(crate) use self::observed::{Elsewhere, Object, Pod, Trouble, Workload};
use self::ownerless_keys::OwnerlessKeys;
pub(crate) use self::wakeups::{Queues, Reader, Wakeups};
use crate::names::{Key, Kind};
use crate::settings::Settings;

/// Longer than a watch, and than the minute that an API server gives any other request.
const READ_TIMEOUT: Duration = Duration::from_secs(70);

pub(crate) type Profile = Guarded<McpProfile>;
/// An object of any kind, of which only the metadata is sent.
pub(crate) type Metadata = PartialObjectMeta<DynamicObject>;

pub(crate) struct Cluster {
    pub client: Client,
    pub settings: Settings,
    pub ambient: watch::Receiver<Arc<Ambient>>,
    pub wakeups: Wakeups,
    pub profiles: Store<Profile>,
    pub backend_auths: Store<Guarded<BackendAuth>>,
    pub workloads: Cache<Workload>,
    pub pods: Cache<Pod>,
    /// Those that have opted in.
    pub secrets: Cache<Object>,
    pub ownerless_keys: OwnerlessKeys,
    /// Every ConfigMap and Service, and the other kinds where they carry the operator's label.
    objects: BTreeMap<Kind, Cache<Object>>,
    reporter: Reporter,
}

/// A client that gives up on a silent connection. By default kube waits for ever, which would
/// hold up a profile and its withdrawals.
pub(crate) async fn connect() -> anyhow::Result<Client> {
    let mut config = Config::infer().await?;
    config.read_timeout = Some(READ_TIMEOUT);
    config.reset_reader_on_write = true;
    Ok(config.try_into()?)
}

impl Cluster {
    /// The API of one kind in one namespace. With [`Metadata`], replies leave out the rest.
    pub(crate) fn api<K>(&self, kind: Kind, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }

    pub(crate) fn object(&self, kind: Kind, key: &Key) -> Option<Arc<Object>> {
        self.objects.get(&kind)?.get(key)
    }

    /// The objects of one kind that are labelled as a profile's.
    pub(crate) fn children(&self, kind: Kind, profile: &Key) -> Vec<Arc<Object>> {
        let mut named = self.objects[&kind].named_after(profile);
        named.retain(|object| object.profile.as_ref() == Some(&profile.name));
        named
    }

    pub(crate) fn pods_of(&self, profile: &Key) -> Vec<Arc<Pod>> {
        let mut named = self.pods.named_after(profile);
        named.retain(|pod| pod.object.profile.as_ref() == Some(&profile.name));
        named
    }

    /// The profiles, present or gone, that a Deployment or a pod is labelled with.
    pub(crate) fn gateways(&self) -> BTreeSet<Key> {
        let profile = |key: &Key, child: &Object| Some(key.sibling(child.profile.as_ref()?));
        let deployed = self.workloads.filter_map(|key, workload| profile(key, &workload.object));
        let running = self.pods.filter_map(|key, pod| profile(key, &pod.object));
        deployed.into_iter().chain(running).collect()
    }
}
