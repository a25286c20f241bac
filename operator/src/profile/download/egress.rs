//! Where the operator may connect on a profile's behalf, and whom it trusts there.

use std::fmt::Display;

use toolquay_crds::{HttpUrl, Origin};
use toolquay_net::{AddressPolicy, Outbound, Reach};

use super::failed;
use crate::cluster::{Elsewhere, Lookup};
use crate::problem::Problem;

/// The way to `url`: straight to a Service of the namespace, or else under the installer's bounds,
/// which do not hold for the origins that a BackendAuth has `vouched` for.
pub(super) async fn towards(
    lookup: &Lookup,
    url: &HttpUrl,
    vouched: &[Origin],
) -> Result<Outbound, Problem> {
    let is_vouched = vouched.contains(&url.origin());
    // Here a name without a dot would be a Service of the operator's namespace, which nobody meant.
    let is_short = url.url().domain().is_some_and(|host| !host.contains('.'));
    let service = match service_at(lookup, url).await? {
        Some((full_name, None)) => Some(full_name),
        Some((full_name, Some(Elsewhere::NoSelector))) if is_vouched => Some(full_name),
        Some((full_name, Some(elsewhere))) if is_short => {
            let refusal = format!("the short name of {full_name}, {elsewhere}, is not allowed");
            return Err(out_of_bounds(refusal));
        }
        _ => None,
    };
    let outbound = match service {
        Some(_) => Outbound::default(),
        None => Outbound::from_environment().map_err(failed)?,
    };
    let reach = if is_vouched && !is_short { Reach::Internal } else { Reach::Public };
    let allowed = lookup.cluster.settings.bounds.document_addresses(&lookup.owner().namespace);
    let policy = AddressPolicy::new(reach).allowing(allowed).allowing_services(service);
    let outbound = outbound.with_policy(policy);
    match &lookup.cluster.ambient.borrow().authorities {
        Some(pem) => outbound.trusting(pem.as_bytes()).map_err(failed),
        None => Ok(outbound),
    }
}

pub(super) fn out_of_bounds(what: impl Display) -> Problem {
    Problem::DownloadNotAllowed(what.to_string())
}

/// The Service of the profile's namespace that `url` names: its full name, and where else it leads.
async fn service_at(
    lookup: &Lookup,
    url: &HttpUrl,
) -> Result<Option<(String, Option<Elsewhere>)>, Problem> {
    let host = url.url().host_str().unwrap_or_default();
    let name = lookup.cluster.settings.service_at(&lookup.owner().namespace, host);
    let Some(name) = name else { return Ok(None) };
    Ok(lookup.service(&name.service).await?.map(|it| (name.full, it.elsewhere.clone())))
}
