//! The readers of clients' messages, without any I/O, for the fuzzers.

use http::HeaderMap;
use serde_json::Value;

use crate::mcp::{Handler, Ids, Reading, ToolRequest, direct, through_rmcp};

/// The request about tools that each reader of the protocol finds in a message: first the direct
/// path, then rmcp. Without `headers`, the message came by stdio or SSE, or in a batch.
pub async fn tool_request(headers: Option<HeaderMap>, message: &[u8]) -> [Option<Value>; 2] {
    fn found<A>(reading: Reading<A>) -> Option<ToolRequest<'static>> {
        if let Reading::Tools(request) = reading { Some(*request) } else { None }
    }
    let handler = Handler::default();
    let both = match headers {
        Some(headers) => [
            direct::read_http(&headers, message),
            found(through_rmcp::read_http(handler, headers, message.to_vec().into()).await),
        ],
        None => [direct::read(message), found(through_rmcp::read(handler, message).await)],
    };
    both.map(|request| request.map(|request| serde_json::json!(request)))
}

/// The id by which a session can cancel this message.
pub fn request_id(message: &[u8]) -> Option<Value> {
    Some(Ids::of(message).id?.into_json_value())
}
