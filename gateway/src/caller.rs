//! Who makes a call.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use serde_json::Value;
use toolquay_oauth::Principal;

use crate::budget::Account;

/// The sender of a request.
#[derive(Clone, Default)]
pub struct Caller {
    /// The headers of their HTTP request, from which a `callerKey` is taken.
    pub(crate) headers: HeaderMap,
    /// Who they proved to be. None on an open server, and for a caller on this machine.
    pub principal: Option<Arc<Principal>>,
    /// Whose share of memory and of a backend's places their calls take.
    pub(crate) account: Account,
    /// Where a call notes the access rule whose scopes it lacked, since that answer is an HTTP status.
    pub(crate) needs_step_up: Option<Arc<OnceLock<usize>>>,
    /// The JSON-RPC request at hand, if it is traced.
    pub(crate) trace: Option<Box<TraceContext>>,
}

/// What one JSON-RPC request says about its trace.
#[derive(Clone, Default)]
pub(crate) struct TraceContext {
    pub(crate) id: String,
    pub(crate) traceparent: Option<String>,
    pub(crate) tracestate: Option<String>,
}

impl Caller {
    /// A caller who sent these HTTP headers, and who signed in as `principal`, if at all.
    pub fn new(headers: HeaderMap, principal: Option<Arc<Principal>>) -> Self {
        Self { headers, principal, ..Self::default() }
    }

    /// The caller as the sender of one request, whose `_meta` gave this trace context.
    pub(crate) fn sending(
        &self,
        is_tracing: bool,
        id: &dyn std::fmt::Display,
        [traceparent, tracestate]: [Option<&Value>; 2],
    ) -> Cow<'_, Self> {
        if !is_tracing && traceparent.is_none() {
            return Cow::Borrowed(self);
        }
        let text =
            |value: Option<&Value>| Some(value?.as_str().filter(|it| it.len() <= 512)?.to_owned());
        let id = id.to_string().trim_matches('"').chars().take(128).collect();
        let trace =
            TraceContext { id, traceparent: text(traceparent), tracestate: text(tracestate) };
        Cow::Owned(Self { trace: Some(Box::new(trace)), ..self.clone() })
    }

    /// A claim for a pinned argument, as access rules see it.
    pub fn claim(&self, name: &str) -> Option<Value> {
        self.principal.as_ref()?.claim(name).cloned()
    }
}
