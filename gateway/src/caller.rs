//! Who makes a call.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use clap::Args;
use http::HeaderMap;
use serde_json::Value;
use toolquay_compiler::text;
use toolquay_crds::McpProfileSpec;
use toolquay_oauth::{Claims, Principal};

use crate::budget::Account;
use crate::record::TraceContext;

#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// The headers of their HTTP request, from which a `callerKey` is taken.
    pub(crate) headers: HeaderMap,
    /// Who they proved to be. None on an open server, and for a caller on this machine.
    pub(crate) principal: Option<Arc<Principal>>,
    /// Whose share of memory and of a backend's places their calls take.
    pub(crate) account: Account,
    /// Where a call notes the access rule whose scopes it lacked, since that answer is an HTTP status.
    pub(crate) needs_step_up: Option<Arc<OnceLock<usize>>>,
    /// The JSON-RPC request at hand, if it is traced.
    pub(crate) trace: Option<Box<TraceContext>>,
}

impl Caller {
    pub(crate) fn new(headers: HeaderMap, principal: Option<Arc<Principal>>) -> Self {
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
    pub(crate) fn claim(&self, name: &str) -> Option<Value> {
        self.principal.as_ref()?.claim(name).cloned()
    }
}

/// A caller to try a profile's rules on.
#[derive(Args)]
pub(crate) struct AsArgs {
    /// Act as a caller with these claims: JSON, or @FILE
    #[arg(long = "as", value_name = "CLAIMS")]
    claims: Option<String>,
}

impl AsArgs {
    /// None without `--as`. A caller who may not sign in is an error.
    pub(crate) fn principal(
        &self,
        spec: &McpProfileSpec,
    ) -> anyhow::Result<Option<Arc<Principal>>> {
        let Some(given) = &self.claims else { return Ok(None) };
        let bytes = match given.strip_prefix('@') {
            Some(path) => std::fs::read(path).with_context(|| format!("--as: {path}"))?,
            None => given.clone().into_bytes(),
        };
        let value = text::values(bytes.into()).context("--as")?.pop().unwrap_or_default();
        let claims: Claims =
            serde_json::from_value(value).context("--as: expected an object of claims")?;
        if claims.get("email").is_some() && claims.get("email_verified").is_none() {
            eprintln!(
                "note: rules and pins ignore an email unless its issuer vouches for it, as with email_verified"
            );
        }
        let auth = spec.auth.as_ref().filter(|auth| auth.signs_in());
        let principal =
            Principal::described(auth.context("--as: the profile has no sign-in")?, claims);
        Ok(Some(
            principal
                .context("this caller cannot sign in: no `allow` rule of spec.auth names them")?
                .into(),
        ))
    }
}
