//! `--watch`: serves a profile anew when its files change, and tells connected clients.
//!
//! A reload makes a whole new [`Gateway`]. Calls under way finish on the old one. When a reload
//! fails, the old one goes on serving only if its [`Guards`] are known to be what the files say.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::watch::{Sender, channel};
use tokio::time::Instant;

use crate::caller::Caller;
use crate::files::files_changed;
use crate::gateway::{Gateway, Reloads};
use crate::log_target;
use crate::mcp::Ids;
use crate::profile::{Guards, Profile};

const POLL: Duration = Duration::from_millis(250);
/// How long old guards may serve after a change, while files are written or a document downloads.
const PATIENCE: Duration = Duration::from_secs(2);
/// How many one client may have at once. A further one is refused, as without `--watch`.
const MAX_SUBSCRIPTIONS: usize = 16;
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// A reload that failed.
struct Failure {
    error: anyhow::Error,
    /// Whether the files are known to guard the profile as the served gateway does.
    is_safe: bool,
}

/// The other end of [`Reloads`].
pub(crate) struct Watcher {
    latest: Sender<Option<Arc<Gateway>>>,
    is_suspended: Arc<AtomicBool>,
}

impl Watcher {
    pub(crate) fn new(announces: bool) -> (Self, Reloads) {
        let (sender, latest) = channel(None);
        let is_suspended = Arc::<AtomicBool>::default();
        let watcher = Self { latest: sender, is_suspended: is_suspended.clone() };
        (watcher, Reloads { latest, is_suspended, announces })
    }

    pub(crate) async fn run<Loading: Future<Output = anyhow::Result<Arc<Gateway>>>>(
        self,
        mut current: Arc<Gateway>,
        read: impl Fn() -> anyhow::Result<Profile>,
        load: impl Fn(Profile) -> Loading,
    ) {
        let mut served = current.profile.guards();
        // Set by the first change that awaits a reload. Later changes do not put it off.
        let mut pending: Option<Instant> = None;
        loop {
            tokio::time::sleep(POLL).await;
            // Half of a file may be valid too, so writing must have ended.
            if files_changed() {
                if *pending.get_or_insert(Instant::now() + PATIENCE) <= Instant::now() {
                    self.suspend_if_guards_differ(&read, &served);
                }
                continue;
            }
            let Some(deadline) = pending else { continue };
            let reloaded = tokio::select! {
                reloaded = self.reload(read(), &served, &load, deadline) => reloaded,
                // A slow download must not keep a later edit waiting.
                () = next_change() => continue,
            };
            pending = None;
            match reloaded {
                Ok((next, guards)) => {
                    self.publish(&current, &next);
                    self.suspend(false);
                    let tools = next.catalog.tools().len();
                    tracing::info!(target: log_target::WATCH, tools, "reloaded");
                    (current, served) = (next, guards);
                }
                Err(Failure { error, is_safe }) => {
                    self.suspend(!is_safe);
                    let consequence = match is_safe {
                        true => "the last good profile is still served",
                        false => "nothing is served meanwhile",
                    };
                    tracing::error!(
                        target: log_target::WATCH,
                        error = format!("{error:#}"),
                        "could not reload; {consequence}"
                    );
                }
            }
        }
    }

    async fn reload<Loading: Future<Output = anyhow::Result<Arc<Gateway>>>>(
        &self,
        profile: anyhow::Result<Profile>,
        served: &Guards,
        load: impl Fn(Profile) -> Loading,
        deadline: Instant,
    ) -> Result<(Arc<Gateway>, Guards), Failure> {
        // Files that cannot be read may say anything.
        let profile = profile.map_err(|error| Failure { error, is_safe: false })?;
        let guards = profile.guards();
        let is_safe = guards == *served;
        let mut loading = pin!(load(profile));
        let loaded = match tokio::time::timeout_at(deadline, &mut loading).await {
            Ok(loaded) => loaded,
            Err(_) => {
                self.suspend(!is_safe);
                loading.await
            }
        };
        Ok((loaded.map_err(|error| Failure { error, is_safe })?, guards))
    }

    /// For files that keep changing. They may be half written, so they never end a suspension.
    fn suspend_if_guards_differ(
        &self,
        read: impl Fn() -> anyhow::Result<Profile>,
        served: &Guards,
    ) {
        let is_serving = !self.is_suspended.load(Ordering::Acquire);
        if is_serving && !read().is_ok_and(|profile| profile.guards() == *served) {
            self.suspend(true);
            tracing::error!(
                target: log_target::WATCH,
                "the files keep changing; nothing is served until they have loaded"
            );
        }
    }

    fn suspend(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Ordering::Release);
    }

    /// Wakes the clients that listen only if the list of tools differs.
    fn publish(&self, old: &Gateway, new: &Arc<Gateway>) {
        let anyone = &Caller::default();
        let lists_differ = old.definitions(anyone).ne(new.definitions(anyone));
        self.latest.send_if_modified(|latest| {
            *latest = Some(new.clone());
            lists_differ
        });
    }
}

async fn next_change() {
    loop {
        tokio::time::sleep(POLL).await;
        if files_changed() {
            return;
        }
    }
}

/// Once nothing follows the files, they may say anything.
impl Drop for Watcher {
    fn drop(&mut self) {
        self.suspend(true);
    }
}

/// Tells one client that the list has changed: unasked if it began with `initialize`, and from
/// revision 2026-07-28 on only while it listens.
pub(crate) struct Announcer {
    reloads: Option<Reloads>,
    /// The `params` of each notification that a change calls for, by the id of its subscription.
    wanted: Vec<(Value, Value)>,
}

impl Announcer {
    pub(crate) fn new(gateway: &Gateway) -> Self {
        let mut reloads = gateway.reloads.clone();
        reloads.iter_mut().for_each(|reloads| reloads.latest.mark_unchanged());
        Self { reloads, wanted: Vec::new() }
    }

    /// Notes what a message asks for. For a subscription, gives the only answer that is due.
    pub(crate) fn hear(&mut self, message: &[u8]) -> Option<Bytes> {
        let id = self.reloads.as_ref().map(|_| Ids::of(message).id)?.map(|id| id.into_json_value());
        let message: Value = serde_json::from_slice(message).ok()?;
        let params = &message["params"];
        match message["method"].as_str()? {
            "initialize" => self.wanted = vec![(Value::Null, json!({}))],
            "notifications/cancelled" => self.wanted.retain(|(id, _)| *id != params["requestId"]),
            "subscriptions/listen" if params["notifications"]["toolsListChanged"] == true => {
                let id = id.filter(|_| self.wanted.len() < MAX_SUBSCRIPTIONS)?;
                let mut params = json!({"_meta": {SUBSCRIPTION_ID: id}});
                self.wanted.push((id, params.clone()));
                params["notifications"] = json!({"toolsListChanged": true});
                return Some(notification("notifications/subscriptions/acknowledged", &params));
            }
            _ => {}
        }
        None
    }

    /// Waits for the list to change, and gives the notifications to send. Without `--watch`, none.
    pub(crate) async fn changed(&mut self) -> Option<Vec<Bytes>> {
        self.reloads.as_mut()?.latest.changed().await.ok()?;
        let announce = |(_, params): &_| notification("notifications/tools/list_changed", params);
        Some(self.wanted.iter().map(announce).collect())
    }
}

fn notification(method: &str, params: &Value) -> Bytes {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string().into()
}
