//! The record of each call: an audit line, metrics and spans. Each costs nothing unless it is on.

mod audit;
mod metrics;
mod traces;

use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, StatusCode};
use toolquay_compiler::{Arguments, Catalog, Tool};
use toolquay_net::Egress;

use self::audit::AuditLog;
pub(crate) use self::metrics::{Metrics, OVERLOAD_REFUSALS, RATE_LIMIT_FALLBACKS};
use self::traces::{Spans, Traces};
use crate::caller::Caller;
use crate::profile::Profile;

/// How a call ended: well, or at which step. It is a metric's label, so the set is closed.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(into = "&str")]
pub(crate) enum Ending {
    Ok,
    UnknownTool,
    Forbidden,
    InsufficientScope,
    RateLimited,
    InvalidArguments,
    Overloaded,
    NoCredential,
    Unreachable,
    Timeout,
    BrokenReply,
    BackendError,
    Cancelled,
}

impl From<Ending> for &'static str {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Ok => "ok",
            Ending::UnknownTool => "unknown_tool",
            Ending::Forbidden => "forbidden",
            Ending::InsufficientScope => "insufficient_scope",
            Ending::RateLimited => "rate_limited",
            Ending::InvalidArguments => "invalid_arguments",
            Ending::Overloaded => "overloaded",
            Ending::NoCredential => "no_credential",
            Ending::Unreachable => "unreachable",
            Ending::Timeout => "timeout",
            Ending::BrokenReply => "broken_reply",
            Ending::BackendError => "backend_error",
            Ending::Cancelled => "cancelled",
        }
    }
}

#[derive(Default)]
pub(crate) struct Recorder {
    audit: Option<Arc<AuditLog>>,
    pub(crate) metrics: Option<Metrics>,
    traces: Option<Traces>,
}

impl Recorder {
    pub(crate) fn new(
        profile: &Profile,
        catalog: &Catalog,
        has_metrics: bool,
        egress: &Egress,
    ) -> anyhow::Result<Self> {
        let audit = (profile.spec.audit.calls != Some(false)).then(|| AuditLog::start(profile));
        Ok(Self {
            audit: audit.transpose()?,
            metrics: has_metrics.then(|| Metrics::new(profile, catalog)),
            traces: Traces::from_environment(&profile.name, egress)?,
        })
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.traces.is_some()
    }

    /// Whether the log takes no more lines, so that a call would go unrecorded.
    pub(crate) fn is_blocked(&self) -> bool {
        self.audit.as_ref().is_some_and(|audit| audit.is_full())
    }

    /// Begins the record of a call. It is written when dropped, as cancelled unless told otherwise.
    pub(crate) fn begin<'a>(
        &'a self,
        name: &'a str,
        called: Option<Called<'a>>,
        arguments: &Arguments,
        caller: &'a Caller,
    ) -> Record<'a> {
        if let Some((metrics, called)) = self.metrics.as_ref().zip(called) {
            metrics.begin(called);
        }
        Record {
            recorder: self,
            name,
            called,
            caller,
            started: Instant::now(),
            arguments: self.audit.as_ref().and_then(|audit| audit.chosen(arguments)),
            spans: self.traces.as_ref().map(|traces| traces.begin(called, caller)),
            rule: None,
            status: None,
            ending: Ending::Cancelled,
        }
    }

    /// Writes out what is waiting, before the process ends.
    pub(crate) async fn finish(&self) {
        self.audit.iter().for_each(|audit| audit.flush());
        if let Some(traces) = &self.traces {
            traces.finish().await;
        }
    }
}

/// A tool, with what the record says of it.
#[derive(Clone, Copy)]
pub(crate) struct Called<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) position: usize,
    pub(crate) backend: &'a toolquay_crds::Backend,
}

pub(crate) struct Record<'a> {
    recorder: &'a Recorder,
    name: &'a str,
    /// None if no tool has that name.
    called: Option<Called<'a>>,
    caller: &'a Caller,
    started: Instant,
    arguments: Option<Box<Arguments>>,
    spans: Option<Box<Spans>>,
    /// The index of the access rule that decided.
    pub(crate) rule: Option<usize>,
    pub(crate) status: Option<StatusCode>,
    pub(crate) ending: Ending,
}

impl Record<'_> {
    /// Notes that the backend is called now, and adds the trace context to its request.
    pub(crate) fn sending(&mut self, headers: &mut HeaderMap) {
        if let (Some(traces), Some(spans), Some(called)) =
            (&self.recorder.traces, &mut self.spans, self.called)
        {
            traces.sending(spans, called, headers);
        }
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let duration = self.started.elapsed();
        if let Some(metrics) = &self.recorder.metrics {
            metrics.end(self.called, self.ending, duration);
        }
        let trace = match self.spans.take() {
            Some(spans) => Some(spans.end(self.ending, self.status)),
            None => traces::of_client(self.caller),
        };
        if let Some(audit) = &self.recorder.audit {
            audit.write(self, duration, trace);
        }
    }
}
