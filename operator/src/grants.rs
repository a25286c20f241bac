//! The permissions that a revision runs on. Its pods carry them in an annotation, so they can be
//! checked again long after the profile has changed, and without trusting any ConfigMap.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use toolquay_crds::{HttpUrl, KeyRef, Tls};

use crate::address::Address;
use crate::names::{GRANTS, annotation};

/// Everything that a revision needed permission for when it was rolled out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Grants {
    pub backends: Vec<BackendGrant>,
    /// The names and purposes of the Secrets of sign-in, Redis and image pulls.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// The full names of the namespace's Services that pods connect to on the profile's word.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub services: BTreeSet<String>,
}

/// The endpoint of one backend, and the credentials that may be sent there.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackendGrant {
    pub name: String,
    pub endpoint: HttpUrl,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub backend_auths: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_keys: BTreeSet<KeyRef>,
}

impl Grants {
    /// Reads the grants from the annotation of a pod or of a pod template.
    pub(crate) fn of(meta: &ObjectMeta) -> Self {
        annotation(meta, GRANTS)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// Whether the two differ in nothing but their Services, which an upgrade may add by itself.
    pub(crate) fn differ_only_in_services(&self, other: &Self) -> bool {
        *self == Self { services: self.services.clone(), ..other.clone() }
    }
}

impl BackendGrant {
    pub(crate) fn host(&self) -> &str {
        self.endpoint.url().host_str().unwrap_or_default()
    }
}
