//! Step 5: says where a profile stands, as a pure function of what this pass has found.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use toolquay_crds::McpProfileStatus;

use super::compile::Built;
use super::upgrades::Progress;
use super::withdrawal::Withdrawal;
use crate::cluster::{Pod, Profile, Trouble, Workload};
use crate::conditions::{self, Conditions, State, Verdict, clipped};
use crate::grants::Grants;
use crate::names::{PROFILE, REQUESTED_AT, annotation};
use crate::problem::Problem;

// A new leader reads these reasons back, to carry on with an upgrade.
const UPGRADE_PENDING: &str = "UpgradePending";
const UPGRADING: &str = "Upgrading";
const UPGRADE_FAILING: &str = "UpgradeFailing";
const ROUTE_REFUSED: &str = "RouteRefused";

/// How the first four steps ended.
pub(super) enum Outcome {
    Suspended,
    /// A document is on its way.
    Fetching,
    /// The Deployment is as it was.
    Failed(Problem),
    /// The Deployment waits for its turn to be upgraded.
    Queued(Rolled),
    Applied(Rolled),
}

/// A revision that could be built.
pub(super) struct Rolled {
    pub built: Arc<Built>,
    pub grants: Grants,
    pub url: String,
    /// Why the latest fetch of a document failed.
    pub unfetched: Option<Problem>,
    /// Why a Gateway does not carry the route.
    pub route_refusal: Option<String>,
}

impl Outcome {
    fn rolled(&self) -> Option<&Rolled> {
        match self {
            Self::Queued(rolled) | Self::Applied(rolled) => Some(rolled),
            Self::Suspended | Self::Fetching | Self::Failed(_) => None,
        }
    }

    /// The permissions that were found to hold.
    pub(super) fn granted(&self) -> Option<&Grants> {
        self.rolled().map(|rolled| &rolled.grants)
    }
}

/// Whether the profile, as it is written now, has been rolled out in full.
pub(super) fn is_settled(profile: &Profile) -> bool {
    profile.status.observed_generation == profile.metadata.generation
        && ready(profile).is_some_and(|ready| {
            ready.status == "True" || matches!(&*ready.reason, UPGRADE_PENDING | ROUTE_REFUSED)
        })
}

fn ready(profile: &Profile) -> Option<&Condition> {
    conditions::find(&profile.status.conditions, "Ready")
}

/// Whether the profile waits for its turn in an upgrade.
pub(super) fn awaits_upgrade(profile: &Profile) -> bool {
    ready(profile).is_some_and(|ready| ready.reason == UPGRADE_PENDING)
}

/// How the profile's upgrade stands, if it has its turn.
pub(super) fn upgrade_progress(profile: &Profile) -> Option<Progress> {
    match ready(profile)?.reason.as_str() {
        UPGRADING => Some(Progress::Rolling),
        UPGRADE_FAILING => Some(Progress::Failing),
        _ => None,
    }
}

pub(super) struct Facts<'a> {
    pub profile: &'a Profile,
    pub outcome: &'a Outcome,
    pub withdrawal: &'a Withdrawal,
    pub workload: Option<&'a Workload>,
    pub pods: &'a [Arc<Pod>],
    /// Whether the profile has its turn in an upgrade.
    pub upgrading: bool,
    /// Why a pod has exited lately.
    pub crash: Option<&'a Trouble>,
    /// The backends that pods cannot reach, if any pod has said.
    pub unreachable: Option<BTreeSet<String>>,
}

pub(super) struct Rollout {
    pub progress: Progress,
    verdict: Verdict,
}

impl Facts<'_> {
    /// How far the Deployment is with its current revision.
    pub(super) fn rollout(&self) -> Option<Rollout> {
        let workload = self.workload?;
        let is_current = |pod: &Pod| pod.object.revision == workload.object.revision;
        let counts = [workload.running, workload.updated, workload.available];
        // A Deployment stops counting an old pod while that still answers.
        let old_pods_answer = self.pods.iter().any(|pod| pod.ready && !is_current(pod));
        let crash = self.crash.filter(|_| self.upgrading);
        let is_rolled_out = workload.observed && counts == [workload.wanted; 3] && !old_pods_answer;
        if is_rolled_out && crash.is_none() {
            let verdict = match workload.wanted {
                0 => State::Ready.because("ScaledToZero", "no pod is wanted"),
                _ => State::Ready.because("Serving", "every pod serves the current revision"),
            };
            return Some(Rollout { progress: Progress::Done, verdict });
        }

        let mut new_pods =
            self.pods.iter().filter(|pod| workload.observed && is_current(pod) && !pod.leaving);
        let trouble =
            workload.trouble.as_ref().or_else(|| new_pods.find_map(|pod| pod.trouble.as_ref()));
        let (progress, reason, message) = match trouble.or(crash) {
            Some(trouble) => (Progress::Failing, trouble.reason, trouble.message.as_str()),
            None if workload.timed_out => {
                (Progress::Failing, "RolloutTimedOut", "the new pods did not become ready")
            }
            None => (
                Progress::Rolling,
                "RollingOut",
                "waiting for every pod to serve the current revision",
            ),
        };
        let reason = match (self.upgrading, progress) {
            (true, Progress::Failing) => UPGRADE_FAILING,
            (true, _) => UPGRADING,
            (false, _) => reason,
        };
        let state = if workload.timed_out { State::Stalled } else { State::Reconciling };
        Some(Rollout { progress, verdict: state.because(reason, message) })
    }

    /// `None` leaves the status as it is: a fetch that nobody's edit waits for is not news.
    fn verdict(&self) -> Option<Verdict> {
        let explained = |problem: &Problem, consequence: &str| {
            let verdict = Verdict::from(problem);
            Verdict { message: verdict.message.clone() + consequence, ..verdict }
        };
        let status = &self.profile.status;
        let rolled = match (self.outcome, &self.withdrawal.problem) {
            (_, Some(problem)) => return Some(explained(problem, "; stopping the pods")),
            (Outcome::Failed(problem), _)
                if self.workload.is_some_and(|running| running.available > 0) =>
            {
                let unrouted =
                    self.withdrawal.unrouted || status.revision.is_some() && status.url.is_none();
                let consequence = if unrouted {
                    "; the route is removed, and only the Service still serves"
                } else {
                    "; the last good revision is still served"
                };
                return Some(explained(problem, consequence));
            }
            (Outcome::Failed(problem), _) => return Some(problem.into()),
            (Outcome::Suspended, _) if self.workload.is_none() => {
                let message = "there are no pods, and spec.suspend starts none; \
                               the events name any permission that was withdrawn";
                return Some(State::Stalled.because("Suspended", message));
            }
            (Outcome::Suspended, _) => {
                let ready =
                    self.rollout().is_some_and(|rollout| rollout.progress == Progress::Done);
                let state = if ready { State::Ready } else { State::Stalled };
                return Some(
                    state.because("Suspended", "spec.suspend is set, so no change is applied"),
                );
            }
            (Outcome::Fetching, _) => {
                let edited = status.observed_generation != self.profile.metadata.generation;
                return edited
                    .then(|| State::Reconciling.because("Fetching", "waiting for a document"));
            }
            (Outcome::Queued(rolled) | Outcome::Applied(rolled), _) => rolled,
        };

        if let Some(problem) = rolled.built.left_out.first() {
            return Some(explained(problem, "; the other backends are served"));
        }
        // A server that is away does not unsettle what has been rolled out from its document.
        let counts = |problem: &&Problem| !(problem.is_transient() && is_settled(self.profile));
        if let Some(problem) = rolled.built.outdated.iter().find(counts) {
            return Some(explained(problem, "; the last good document is still served"));
        }
        let Rollout { progress, verdict } = self.rollout()?;
        if let (State::Ready, Some(refusal)) = (verdict.state, &rolled.route_refusal) {
            return Some(State::Stalled.because(ROUTE_REFUSED, refusal));
        }
        Some(match self.outcome {
            // It keeps its place while a pod is replaced, but not while its pods fail, for which
            // the upgrade may be the cure.
            Outcome::Queued(_) if progress != Progress::Failing => {
                let current =
                    progress == Progress::Done && rolled.built.figures.backends == status.backends;
                (if current { State::Ready } else { State::Reconciling }).because(
                    UPGRADE_PENDING,
                    "gateways are upgraded a few at a time, and none while one is UpgradeFailing",
                )
            }
            _ => verdict,
        })
    }

    pub(super) fn report(&self) -> Option<(McpProfileStatus, Verdict)> {
        let (verdict, Profile { metadata, status: before, .. }) = (self.verdict()?, self.profile);
        let mut status = match self.outcome {
            _ if self.workload.is_none() => McpProfileStatus::default(),
            Outcome::Applied(Rolled { built, url, .. }) => {
                McpProfileStatus { url: Some(url.clone()), ..built.figures.clone() }
            }
            _ => before.clone(),
        };
        status.url.take_if(|_| self.withdrawal.unrouted);
        status.observed_generation = metadata.generation;
        status.replicas = Some(self.workload.map_or(0, |workload| workload.running));
        status.desired_replicas = self.workload.map(|it| it.wanted).or(before.desired_replicas);
        status.selector = metadata.name.as_ref().map(|name| format!("{PROFILE}={name}"));
        status.last_handled_requested_at = match self.outcome {
            Outcome::Suspended | Outcome::Fetching => before.last_handled_requested_at.clone(),
            _ => annotation(metadata, REQUESTED_AT).map(clipped),
        };

        let mut conditions = Conditions::new(&before.conditions, metadata.generation, &verdict);
        if let Some(problem) = self.outcome.rolled().and_then(|rolled| rolled.unfetched.as_ref()) {
            conditions.add("DocumentsFetched", false, problem.reason(), &problem.to_string());
        }
        let mut backends = status.backends.iter();
        if let Some((name, waiting)) =
            backends.find_map(|it| Some((&it.name, it.waiting.as_ref()?)))
        {
            let message = format!(
                "backend {name}: its document gives other tools; to serve them, set openapi.digest to {}",
                waiting.digest
            );
            conditions.add("DocumentsReviewed", false, "ChangeWaiting", &message);
        }
        if let Some(names) = self.unreachable.as_ref().filter(|names| !names.is_empty()) {
            let names = names.iter().cloned().collect::<Vec<_>>().join(", ");
            conditions.add(
                "BackendsReachable",
                false,
                "BackendUnreachable",
                &format!("pods cannot reach: {names}"),
            );
        }
        status.conditions = conditions.list;
        Some((status, verdict))
    }
}

#[cfg(test)]
mod tests;
