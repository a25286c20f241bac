//! The one path of a tool call, whatever the transport: authorize, validate, pin, build the
//! request, admit, send, and record.

use std::sync::atomic::Ordering;

use toolquay_compiler::{Arguments, RequestError, Requester, Tool};

use super::{Gateway, OUTAGE_MEMORY, Outcome, UNKNOWN_OUTCOME, present};
use crate::access::{Access, Verdict};
use crate::backend::SendError;
use crate::caller::Caller;
use crate::log_target;
use crate::memory::MESSAGES;
use crate::record::{Called, Ending, OVERLOAD_REFUSALS, Record};

/// Why a call got no reply: for the record, and in words for the model.
pub(super) type Failure = (Ending, String);

impl Gateway {
    fn access<'a>(&'a self, caller: &'a Caller) -> Access<'a> {
        Access::new(&self.profile.spec, &self.catalog, caller.principal.as_deref())
    }

    /// The tools that `caller` sees.
    pub(crate) fn tools(&self, caller: &Caller) -> impl Iterator<Item = &Tool> + use<'_> {
        self.access(caller).shown(&self.catalog)
    }

    /// Whether `tool` is among [`Self::tools`].
    pub(crate) fn shows(&self, tool: &Tool, caller: &Caller) -> bool {
        self.catalog.position(tool.name()).is_some_and(|at| self.access(caller).shows(at))
    }

    /// The tool of this name, unless it is forbidden to `caller`, to whom it then does not exist.
    pub(crate) fn tool(&self, name: &str, caller: &Caller) -> Option<&Tool> {
        let position = self.catalog.position(name)?;
        (self.access(caller).verdict(position) != Verdict::Forbidden)
            .then(|| &self.catalog.tools()[position])
    }

    fn called_at(&self, position: usize) -> Called<'_> {
        let tool = &self.catalog.tools()[position];
        Called { tool, position, backend: &self.profile.spec.backends[tool.backend()] }
    }

    /// Records that `caller` asked for a tool that does not exist, or that they cannot have this way.
    pub(crate) fn record_refusal(&self, name: &str, arguments: &Arguments, caller: &Caller) {
        let called = self.catalog.position(name).map(|position| self.called_at(position));
        let mut record = self.services.recorder.begin(name, called, arguments, caller);
        record.ending = if called.is_some() { Ending::Forbidden } else { Ending::UnknownTool };
    }

    pub(crate) async fn call<'g>(
        &'g self,
        tool: &'g Tool,
        arguments: Arguments,
        caller: &Caller,
    ) -> Outcome<'g> {
        let called = self.called_at(self.catalog.position(tool.name()).expect("one of our tools"));
        let mut record =
            self.services.recorder.begin(tool.name(), Some(called), &arguments, caller);
        self.attempt(called, arguments, caller, &mut record).await.unwrap_or_else(
            |(ending, reason)| {
                record.ending = ending;
                Outcome::Failed(reason)
            },
        )
    }

    async fn attempt<'g>(
        &'g self,
        called @ Called { tool, position, backend }: Called<'g>,
        arguments: Arguments,
        caller: &Caller,
        record: &mut Record<'_>,
    ) -> Result<Outcome<'g>, Failure> {
        let refused = |ending, why: &dyn std::fmt::Display| {
            (ending, format!("{} was not called: {why}.", tool.name()))
        };
        let access = self.access(caller);
        let verdict = access.verdict(position);
        record.rule = verdict.rule();
        if let Some(why) = access.refusal(verdict) {
            let needs_scopes = caller.needs_step_up.as_ref().zip(record.rule);
            needs_scopes.inspect(|(rule, index)| _ = rule.set(*index));
            let ending = record.rule.map_or(Ending::Forbidden, |_| Ending::InsufficientScope);
            return Err(refused(ending, &why));
        }
        if self.services.recorder.is_blocked() {
            return Err(refused(Ending::Overloaded, &"the server's audit log is not being read"));
        }

        let mut for_faults = MESSAGES.lease(caller.account);
        let requester = Requester {
            claims: &|name| caller.claim(name),
            may_call: &|other| access.may_call(other),
            has_room: &mut |bytes| for_faults.grow_to(bytes),
        };
        let request = self.catalog.request(position, arguments, requester);
        let (mut request, picked) = request.map_err(|error| match error {
            RequestError::Arguments(_) => (Ending::InvalidArguments, error.to_string()),
            RequestError::OtherOperation { .. } => (Ending::Forbidden, error.to_string()),
        })?;

        let (slot, name) = (&self.backends[tool.backend()], &backend.name);
        let is_machine = caller.principal.as_ref().is_some_and(|principal| principal.machine);
        let backend = if is_machine { &slot.for_machines } else { &slot.backend }.load_full();
        let mut admitted = self.admit(called, backend.as_deref(), &request, caller).await?;
        record.sending(&mut request.headers);
        let sent = admitted
            .authorized
            .send(request, present::handling(tool), caller, &mut admitted.share)
            .await;

        let is_outage = matches!(sent, Err(SendError::Unreachable(_) | SendError::TimedOut(_)));
        let until = if is_outage { (self.started.elapsed() + OUTAGE_MEMORY).as_secs() } else { 0 };
        slot.unreachable_until.store(until, Ordering::Relaxed);
        let received = sent.map_err(|error| failure(tool, name, &error))?;
        record.status = Some(received.status);
        record.ending =
            if received.status.is_success() { Ending::Ok } else { Ending::BackendError };
        Ok(self.present(position, received, picked).await)
    }
}

pub(super) fn failure(tool: &Tool, backend: &str, error: &SendError) -> Failure {
    tracing::warn!(target: log_target::CALL, tool = tool.name(), backend, %error, "call failed");
    let is_write = !tool.is_read_only();
    let advice = match error {
        SendError::TimedOut(_) | SendError::Broken(_) if is_write => UNKNOWN_OUTCOME,
        SendError::TooLarge(status, _) | SendError::NoRoom(status) if is_write => {
            if status.is_success() {
                "It took effect, so do not repeat it."
            } else {
                UNKNOWN_OUTCOME
            }
        }
        SendError::TooLarge(..) => "Ask for less.",
        SendError::NoRoom(_) => "Try again shortly, or ask for less.",
        _ => "",
    };
    let ending = match error {
        SendError::Credential(_) => Ending::NoCredential,
        SendError::Unreachable(_) => Ending::Unreachable,
        SendError::TimedOut(_) => Ending::Timeout,
        SendError::Broken(_) | SendError::TooLarge(..) | SendError::NoRoom(_) => {
            Ending::BrokenReply
        }
    };
    if matches!(error, SendError::NoRoom(_)) {
        OVERLOAD_REFUSALS.inc();
    }
    (ending, format!("Backend {backend} {error}. {advice}").trim_end().to_owned())
}
