//! Where the operator may connect on a profile's behalf, and whom it trusts there.

use std::fmt::Display;

use k8s_openapi::api::core::v1::Service;
use toolquay_crds::HttpUrl;
use toolquay_net::{AddressPolicy, Outbound, Reach};

use super::failed;
use crate::cluster::Lookup;
use crate::problem::Problem;

/// The way to `url`: straight to a Service of the namespace, or else under the installer's bounds.
pub(super) async fn towards(lookup: &Lookup, url: &HttpUrl) -> Result<Outbound, Problem> {
    let host = url.url().host_str().unwrap_or_default();
    let service = own_service(lookup, host).await?;
    let outbound = match service {
        Some(_) => Outbound::default(),
        None => Outbound::from_environment().map_err(failed)?,
    };
    let allowed = lookup.cluster.settings.bounds.document_addresses(&lookup.owner().namespace);
    let policy = AddressPolicy::new(Reach::Public).allowing(allowed).allowing_services(service);
    let outbound = outbound.with_policy(policy);
    match &lookup.cluster.ambient.borrow().authorities {
        Some(pem) => outbound.trusting(pem.as_bytes()).map_err(failed),
        None => Ok(outbound),
    }
}

pub(super) fn out_of_bounds(what: impl Display) -> Problem {
    failed(format!("{what}; see the chart value bounds.documentAddresses"))
}

/// The full name of `host`, if it names a Service of the profile's namespace as a pod there
/// would. An ExternalName Service does not count, because it can point anywhere.
async fn own_service(lookup: &Lookup, host: &str) -> Result<Option<String>, Problem> {
    let settings = &lookup.cluster.settings;
    let Some(service) = settings.service_at(lookup.owner(), host) else { return Ok(None) };
    let found = lookup.api::<Service>().get_opt(&service.name).await?;
    if found.and_then(|service| service.spec).is_none_or(|spec| spec.external_name.is_some()) {
        return Ok(None);
    }
    let [.., full_name] = settings.service_names(&service);
    Ok(Some(full_name))
}
