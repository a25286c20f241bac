//! The only way in which a reconcile reads what a resource refers to. References cannot leave the
//! resource's namespace, a Secret must have opted in, and each read subscribes to its object.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::DynamicObject;
use kube::{Api, Resource};
use secrecy::SecretSlice;
use toolquay_crds::{BackendAuth, BackendAuthSpec, KeyRef, SecretNeed};

use super::wakeups::Input;
use super::{Cluster, Guarded, Object, Reader};
use crate::names::{Key, Kind, USE, is_dns_label, label};
use crate::problem::Problem;

pub(crate) type SecretValues = BTreeMap<KeyRef, SecretSlice<u8>>;

#[derive(Clone)]
pub(crate) struct Lookup {
    pub cluster: Arc<Cluster>,
    reader: Reader,
}

impl Lookup {
    pub(crate) fn new(cluster: Arc<Cluster>, reader: Reader) -> Self {
        Self { cluster, reader }
    }

    /// The resource on whose behalf objects are read.
    pub(crate) fn owner(&self) -> &Key {
        let (Reader::Profile(key) | Reader::BackendAuth(key)) = &self.reader;
        key
    }

    /// Reconciles the resource again.
    pub(crate) fn wake(&self) {
        self.cluster.wakeups.wake(self.reader.clone());
    }

    /// Reconciles the resource again when another profile changes.
    pub(crate) fn follow_profile(&self, other: Key) {
        self.cluster.wakeups.subscribe(Input::Profile, other, &self.reader);
    }

    fn subscribe(&self, input: Input, name: &str) -> Key {
        let key = self.owner().sibling(name);
        self.cluster.wakeups.subscribe(input, key.clone(), &self.reader);
        key
    }

    /// The API of one kind in the resource's namespace.
    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.cluster.client.clone(), &self.owner().namespace)
    }

    /// The one place where a Secret is read. Values are not cached.
    pub(crate) async fn secret(&self, name: &str, purpose: &str) -> Result<SecretValues, Problem> {
        self.subscribe(Input::Secret, name);
        // The name becomes part of a URL, and not every field's schema has a pattern.
        let is_name = name.split('.').all(is_dns_label);
        let found = if is_name { self.api::<Secret>().get_opt(name).await? } else { None };
        let secret = found
            .filter(|secret| label(&secret.metadata, USE) == Some(purpose))
            .ok_or_else(|| Problem::NoSecret { name: name.into(), purpose: purpose.into() })?;
        let data = secret.data.into_iter().flatten();
        Ok(data.map(|(key, value)| (KeyRef { name: name.into(), key }, value.0.into())).collect())
    }

    /// Checks that a Secret has opted in. While it has, that costs no request.
    pub(crate) async fn check_secret(&self, name: &str, purpose: &str) -> Result<(), Problem> {
        match self.cluster.secrets.get(&self.subscribe(Input::Secret, name)) {
            Some(watched) if watched.purpose.as_deref() == Some(purpose) => Ok(()),
            _ => self.secret(name, purpose).await.map(drop),
        }
    }

    /// The Secrets behind `needs`, once each required key is known to be there.
    pub(crate) async fn secrets(&self, needs: &[SecretNeed]) -> Result<SecretValues, Problem> {
        let mut values = SecretValues::new();
        for same in needs.chunk_by(|a, b| (&a.key.name, a.purpose) == (&b.key.name, b.purpose)) {
            values.append(&mut self.secret(&same[0].key.name, same[0].purpose).await?);
        }
        match needs.iter().find(|need| need.required && !values.contains_key(&need.key)) {
            Some(missing) => Err(Problem::NoSecretKey(missing.key.clone())),
            None => Ok(values),
        }
    }

    /// The Secrets that a credential is made of.
    pub(crate) async fn credential(&self, auth: &BackendAuthSpec) -> Result<SecretValues, Problem> {
        let need = |key| SecretNeed { key, purpose: "backend", required: true };
        self.secrets(&auth.secret_keys().into_iter().map(need).collect::<Vec<_>>()).await
    }

    pub(crate) async fn backend_auth(&self, name: &str) -> Result<BackendAuthSpec, Problem> {
        let key = self.subscribe(Input::BackendAuth, name);
        let spec = match self.cluster.backend_auths.get(&key.to_ref()) {
            Some(watched) => watched.spec.clone(),
            // It may have been applied a moment before the profile, and be on its way to us.
            None => match self.api::<Guarded<BackendAuth>>().get_opt(name).await? {
                Some(fresh) => fresh.spec,
                None => return Err(Problem::NoBackendAuth(name.into())),
            },
        };
        spec.map_err(|invalid| Problem::InvalidBackendAuth(name.into(), invalid))
    }

    /// A Service as the watch has seen it, which costs no request.
    pub(crate) fn watched_service(&self, name: &str) -> Option<Arc<Object>> {
        self.cluster.object(Kind::Service, &self.subscribe(Input::Service, name))
    }

    pub(crate) async fn service(&self, name: &str) -> Result<Option<Arc<Object>>, Problem> {
        if let Some(watched) = self.watched_service(name) {
            return Ok(Some(watched));
        }
        let api = self.cluster.api::<DynamicObject>(Kind::Service, &self.owner().namespace);
        Ok(api.get_opt(name).await?.map(|fresh| Object::of_service(fresh).into()))
    }

    /// Changes whenever the ConfigMap does, and costs no request.
    pub(crate) fn config_map_version(&self, name: &str) -> Option<String> {
        let key = self.subscribe(Input::ConfigMap, name);
        self.cluster.object(Kind::ConfigMap, &key).map(|object| object.version.clone())
    }

    pub(crate) async fn config_map_key(&self, wanted: &KeyRef) -> Result<Bytes, Problem> {
        self.subscribe(Input::ConfigMap, &wanted.name);
        let found = self.api::<ConfigMap>().get_opt(&wanted.name).await?.unwrap_or_default();
        let text = found.data.and_then(|mut data| data.remove(&wanted.key));
        let binary = found.binary_data.and_then(|mut data| data.remove(&wanted.key));
        (text.map(Bytes::from).or(binary.map(|binary| binary.0.into())))
            .ok_or_else(|| Problem::NoConfigMapKey(wanted.clone()))
    }
}
