//! Ends whatever runs on a permission that has been withdrawn. A bad edit, `suspend` or an
//! orphaning delete keeps old pods running, and none may be a way to keep a credential
//! against its owner's will.

use std::time::{Duration, Instant};

use kube::runtime::controller::Action;
use tracing::info;

use super::resolve::TLS;
use super::{Pass, apply};
use crate::grants::Grants;
use crate::names::Kind;
use crate::problem::{Problem, answered};

/// How long pods may go on when nothing replaces them. It bridges the moment between two objects
/// of one `kubectl apply`.
const GRACE: Duration = Duration::from_secs(5);
/// How long a rollout has to replace them without dropping a call.
const ROLLOUT_GRACE: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Withdrawal {
    /// What has been withdrawn from the Deployment.
    pub problem: Option<Problem>,
    /// Whether the public address has.
    pub unrouted: bool,
    /// When to look again.
    pub grace_left: Option<Duration>,
}

impl Withdrawal {
    /// Looks again after `wait`, or when the grace ends if that is sooner.
    pub(super) fn requeue_within(&self, wait: Duration) -> Action {
        Action::requeue(self.grace_left.map_or(wait, |left| left.min(wait)))
    }
}

/// `granted` are the permissions that this pass has found to hold.
pub(super) async fn enforce(
    pass: &mut Pass<'_>,
    granted: Option<&Grants>,
) -> Result<Withdrawal, Problem> {
    let (cluster, key) = (&pass.context.cluster, &pass.profile.key());
    let mut withdrawal = Withdrawal::default();
    let mut doomed = Vec::new();

    let current = pass.workload.clone();
    if let Some(workload) = current.as_ref().filter(|workload| Some(&workload.grants) != granted) {
        withdrawal.problem = workload.grants.withdrawal(&pass.lookup).await?;
        doomed.extend(
            withdrawal.problem.as_ref().map(|_| (Kind::Deployment, workload.object.clone())),
        );
    }
    let pods = cluster.pods_of(key);
    for replica_set in cluster.children(Kind::ReplicaSet, key) {
        let pod = pods
            .iter()
            .find(|pod| !pod.leaving && pod.object.owner.as_ref() == Some(&replica_set.uid));
        // One without an owner has been orphaned, and no Deployment will end it.
        let is_left_behind = |grants: &Grants| {
            replica_set.owner.as_ref().is_none_or(|owner| {
                current.as_ref().is_some_and(|it| it.object.uid == *owner && it.grants != *grants)
            })
        };
        if let Some(pod) = pod.filter(|pod| is_left_behind(&pod.grants))
            && pod.grants.withdrawal(&pass.lookup).await?.is_some()
        {
            doomed.push((Kind::ReplicaSet, (*replica_set).clone()));
        }
    }

    let since = pass.memory.withdrawn_since.take();
    if !doomed.is_empty() {
        let since = pass.memory.withdrawn_since.insert(since.unwrap_or_else(Instant::now));
        let grace = if withdrawal.problem.is_some() { GRACE } else { ROLLOUT_GRACE };
        withdrawal.grace_left = grace.checked_sub(since.elapsed());
    }
    for (kind, object) in doomed.iter().filter(|_| withdrawal.grace_left.is_none()) {
        // Scaling to zero would leave the revision within reach of `kubectl scale`.
        apply::delete(cluster, *kind, key, object).await?;
        info!(profile = %key, "deleted the {kind} {}, whose permission was withdrawn", object.name);
        pass.workload.take_if(|_| *kind == Kind::Deployment);
    }

    // A pass that got through has routed the address that it claimed, and no other.
    if granted.is_none() {
        withdrawal.unrouted = route_is_withdrawn(pass).await?;
        if withdrawal.unrouted || pass.workload.is_none() {
            apply::prune(pass, &[Kind::Ingress, Kind::HttpRoute], |_, _| false).await?;
        }
    }
    Ok(withdrawal)
}

/// Whether the route has lost its address or its certificate.
async fn route_is_withdrawn(pass: &Pass<'_>) -> Result<bool, Problem> {
    let address = pass.workload.as_ref().and_then(|workload| workload.grants.address.as_ref());
    if address.is_some_and(|address| address.claim(pass.profile, &pass.lookup).is_err()) {
        return Ok(true);
    }
    let ingress = pass.context.cluster.object(Kind::Ingress, pass.lookup.owner());
    let Some(name) = ingress.and_then(|it| it.tls_secret.clone()) else { return Ok(false) };
    Ok(answered(pass.lookup.check_secret(&name, TLS).await)?.is_err())
}
