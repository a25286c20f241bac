//! Reconciles one `McpProfile`, in five steps:
//!
//! 1. [`resolve`] reads what the profile refers to, and holds it to the installer's bounds.
//! 2. [`compile`] turns that into tools, and into the [`bundle`] that pods mount.
//! 3. [`render`] describes the children.
//! 4. [`apply`] writes those that differ, and prunes the rest.
//! 5. [`status`] says where the profile stands.
//!
//! When a step fails, the running pods stay as they are, as long as the permissions that they
//! run on hold. [`withdrawal`] sees to that on every pass, whatever else happened.

mod address;
mod apply;
mod bounds;
mod bundle;
mod compile;
mod context;
mod download;
mod endpoints;
#[cfg(test)]
mod fixtures;
mod grants;
mod keys;
mod orphans;
mod outages;
mod poller;
mod render;
mod resolve;
mod review;
mod sign_in;
mod status;
mod trial;
mod upgrades;
mod withdrawal;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::controller::Action;
use toolquay_crds::McpProfileSpec;
use tracing::warn;

use self::compile::Built;
pub(crate) use self::context::Context;
use self::context::Memory;
pub(crate) use self::orphans::guard_orphans;
pub(crate) use self::outages::poll_outages;
use self::render::Replicas;
use self::status::{Facts, Outcome};
pub(crate) use self::trial::run_trial;
use self::upgrades::Progress;
use crate::backoff;
use crate::cluster::{Lookup, Profile, Reader, Workload};
use crate::grants::Grants;
use crate::problem::Problem;

/// Watches tell of every change, so this pass is only a safety net, and writes nothing.
const RESYNC: Duration = Duration::from_secs(1800);

pub(crate) async fn reconcile(
    profile: Arc<Profile>,
    context: Arc<Context>,
) -> Result<Action, Problem> {
    // A finalizer can hold a deleted profile, and so its pods, for as long as its author likes.
    let deleted = profile.metadata.deletion_timestamp.is_some();
    let (started, cluster, key) = (Instant::now(), &context.cluster, profile.key());
    let memory = context.memory_of(&profile);
    let mut memory = memory.lock().await;
    let mut pass = Pass::new(&profile, &context, &mut memory);

    let outcome = match &profile.spec {
        _ if deleted => Outcome::Suspended,
        Ok(spec) if spec.suspend => Outcome::Suspended,
        Ok(spec) => pass.converge(spec).await.unwrap_or_else(Outcome::Failed),
        Err(invalid) => Outcome::Failed(invalid.clone().into()),
    };
    pass.memory.pollers.stop_unused();
    let withdrawal = withdrawal::enforce(&mut pass, outcome.granted()).await?;
    if deleted {
        return Ok(withdrawal.requeue_within(backoff::jittered(RESYNC)));
    }

    // Neither of these may keep the status from being written.
    let mut upkeep = keys::prepare_for_backup(&pass).await;
    if let (Outcome::Failed(_), Ok(spec), Some(_)) = (&outcome, &profile.spec, &pass.workload) {
        // The last good revision is still served, and so must still follow its load.
        let scaled = apply::scale(&mut pass, spec.deployment.replicas).await;
        upkeep = upkeep.and(scaled.map_err(Problem::from));
    }
    if let Err(problem) = &upkeep {
        warn!(profile = %key, "{problem}");
    }

    let pods = cluster.pods_of(&key);
    let crash = upgrades::recent_crash(&pods);
    if crash.is_some() && pass.bears_on_upgrade() {
        context.upgrades.reopen(key.clone());
    }
    let facts = Facts {
        profile: &profile,
        outcome: &outcome,
        withdrawal: &withdrawal,
        workload: pass.workload.as_deref(),
        pods: &pods,
        upgrading: context.upgrades.is_active(&key),
        crash,
        unreachable: context.outages.lock().get(&key).cloned(),
    };
    let (progress, report) = (facts.rollout().map(|rollout| rollout.progress), facts.report());
    let on_probation = facts.upgrading && progress == Some(Progress::Failing);
    for next in context.upgrades.settle(&key, progress, matches!(outcome, Outcome::Queued(_))) {
        cluster.wakeups.wake(Reader::Profile(next));
    }
    if let Some((status, verdict)) = report {
        context.metrics.reconciles.get_or_create(&[("reason", verdict.reason)]).inc();
        let news = verdict.is_news_to(&profile.status.conditions);
        cluster.publish(&profile, status, news.then_some(&verdict)).await?;
    }
    context.metrics.reconcile_seconds.observe(started.elapsed().as_secs_f64());

    let retry =
        upkeep.is_err() || matches!(&outcome, Outcome::Failed(problem) if problem.needs_retry());
    memory.failures = if retry { memory.failures + 1 } else { 0 };
    let wait = match (retry, on_probation) {
        (true, _) => backoff::after(memory.failures),
        (false, true) => backoff::jittered(upgrades::PROBATION / 10),
        (false, false) => backoff::jittered(RESYNC),
    };
    Ok(withdrawal.requeue_within(wait))
}

/// What the steps of one reconcile share.
struct Pass<'a> {
    profile: &'a Profile,
    context: &'a Context,
    memory: &'a mut Memory,
    lookup: Lookup,
    /// The profile's Deployment, as the last step left it.
    workload: Option<Arc<Workload>>,
}

impl<'a> Pass<'a> {
    fn new(profile: &'a Profile, context: &'a Context, memory: &'a mut Memory) -> Self {
        let (cluster, key) = (&context.cluster, profile.key());
        let workload =
            cluster.workloads.get(&key).filter(|found| apply::may_own(profile, &found.object));
        let lookup = Lookup::new(cluster.clone(), Reader::Profile(key));
        Self { profile, context, memory, lookup, workload }
    }

    async fn converge(&mut self, spec: &McpProfileSpec) -> Result<Outcome, Problem> {
        let Some(resolved) = resolve::resolve(self, spec).await? else {
            return Ok(Outcome::Fetching);
        };
        let built = compile::cached(self, &resolved).await?;
        self.refuse_to_lose_backends(&built).await?;

        let grants = Grants::new(spec, &resolved, &built);
        let queued = self.must_await_upgrade(spec, &grants);
        let plan = render::Plan {
            owner: &self.profile.metadata,
            spec,
            built: &built,
            grants: &grants,
            settings: &self.context.cluster.settings,
            replicas: match &self.workload {
                Some(workload) => Replicas::Wanted(workload.wanted),
                None => Replicas::Remembered(self.profile.status.desired_replicas),
            },
        };
        let mut children = plan.children();
        let url = plan.url();
        if queued {
            children.retain(|child| !child.is_part_of_revision());
            apply::scale(self, spec.deployment.replicas).await?;
        }
        apply::apply(self, &children).await?;

        let (unfetched, route_refusal) = (resolved.unfetched, apply::route_refusal(self));
        let rolled = status::Rolled { built, grants, url, unfetched, route_refusal };
        Ok(if queued { Outcome::Queued(rolled) } else { Outcome::Applied(rolled) })
    }

    /// A backend with a problem is left out of the bundle. That may not take a working backend out
    /// of service, nor start a server with some of its backends missing.
    async fn refuse_to_lose_backends(&self, built: &Built) -> Result<(), Problem> {
        let Some(problem) = built.left_out.first() else { return Ok(()) };
        let Some(workload) = &self.workload else { return Err(problem.clone()) };
        for running in &workload.grants.backends {
            let kept = built.backends.iter().any(|backend| backend.name == running.name);
            if !kept && running.withdrawal(&self.lookup).await?.is_none() {
                return Err(problem.clone());
            }
        }
        Ok(())
    }
}
