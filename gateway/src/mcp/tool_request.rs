//! A `tools/call` or `tools/list` request that has been read, and its one answer.
//!
//! Either reader hands its request over, so an answer cannot depend on which one it was. A result
//! never passes through rmcp, which would build a tree of it: that takes many times its size, and
//! fails on deep nesting after the call has run.

use std::borrow::Cow;

use bytes::Bytes;
use rmcp::model::{ErrorData, RequestId};
use serde::Serialize;
use serde_json::Value;
use toolquay_compiler::{Arguments, ToolResult};

use super::refusal;
use crate::caller::Caller;
use crate::gateway::Gateway;
use crate::memory::{self, MESSAGES};

/// How long a client may keep the tool list. It is never shared: it may depend on who asks.
const LIST_TTL_MS: u64 = 60_000;

#[derive(Serialize)]
pub(crate) struct ToolRequest<'m> {
    pub(super) id: RequestId,
    /// Whether it is of a revision whose requests carry their version, and whose results their type.
    pub(super) is_stateless: bool,
    /// The `traceparent` and `tracestate` of its `_meta`.
    pub(super) trace: [Option<Value>; 2],
    /// The tool and arguments of a call, or none for a list.
    pub(super) call: Option<(Cow<'m, str>, Arguments)>,
}

impl ToolRequest<'_> {
    /// The JSON-RPC response, which counts as memory in use until its client has taken it.
    pub(crate) async fn answer(mut self, gateway: &Gateway, caller: &Caller) -> Bytes {
        let answer = match self.call.take() {
            Some((name, arguments)) => self.call(&name, arguments, gateway, caller).await,
            None => self.list(gateway, caller),
        };
        answer.unwrap_or_else(|error| memory::hold(refusal(Some(self.id), error), caller.account))
    }

    async fn call(
        &self,
        name: &str,
        arguments: Arguments,
        gateway: &Gateway,
        caller: &Caller,
    ) -> Result<Bytes, ErrorData> {
        let trace = self.trace.each_ref().map(Option::as_ref);
        let caller = &*caller.sending(gateway.services.recorder.is_tracing(), &self.id, trace);
        let tool = (gateway.target(name, caller))
            .ok_or_else(|| ErrorData::invalid_params(gateway.unknown_tool(name, caller), None))?;
        let outcome = gateway.invoke(tool, arguments, caller).await;
        let (text, mut room) = {
            let result = outcome.result();
            let (result, room) = match gateway.room_for(&outcome, &result, caller) {
                Ok(room) => (result, room),
                Err(why) => (ToolResult::error(why), MESSAGES.lease(caller.account)),
            };
            (self.response(|out| result.write_members(out)), room)
        };
        if let Some(of_reply) = outcome.into_lease() {
            room.absorb(of_reply);
        }
        Ok(memory::hold_in(room, text))
    }

    fn list(&self, gateway: &Gateway, caller: &Caller) -> Result<Bytes, ErrorData> {
        let definitions: Vec<&str> = gateway.definitions(caller).collect();
        let size = definitions.iter().map(|json| json.len() + 1).sum::<usize>() + 64;
        if size > MESSAGES.largest() {
            let why =
                "the tool list does not fit in the server's memory; see AXMP_MCP_MEMORY_LIMIT";
            return Err(ErrorData::internal_error(why, None));
        }
        let room = memory::take(caller.account, size)
            .map_err(|why| ErrorData::internal_error(why.to_string(), None))?;
        let text = self.response(|out| {
            out.reserve_exact(size);
            if self.is_stateless {
                out.extend(format!(r#""ttlMs":{LIST_TTL_MS},"cacheScope":"private","#).as_bytes());
            }
            out.extend(br#""tools":["#);
            for (index, definition) in definitions.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                out.extend(definition.as_bytes());
            }
            out.push(b']');
        });
        Ok(memory::hold_in(room, text))
    }

    fn response(&self, write_members: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut out = Vec::with_capacity(128);
        out.extend(br#"{"jsonrpc":"2.0","id":"#);
        serde_json::to_writer(&mut out, &self.id).expect("an id serializes");
        out.extend(br#","result":{"#);
        if self.is_stateless {
            out.extend(br#""resultType":"complete","#);
        }
        write_members(&mut out);
        out.extend(b"}}");
        out
    }
}
