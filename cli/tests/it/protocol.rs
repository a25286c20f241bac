//! Every revision of MCP, on every transport.

mod readers;
mod reserved_keys;

use axum::response::IntoResponse;
use rmcp::model::{CallToolResult, ListToolsResult};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const VERSION: &str = "mcp-protocol-version";
const STATELESS: &str = "2026-07-28";

fn stateless(mut message: Value) -> Value {
    message["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    message
}

fn initialize(version: &str) -> Value {
    request(
        "initialize",
        json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    )
}

async fn notes(backend: &Backend) -> (Files, Server) {
    let files =
        Files::notes(&backend.url, json!({}), json!({"instructions": "Notes of the team."}));
    let server = files.serve(&["-f", "."]).await;
    (files, server)
}

#[tokio::test]
async fn each_revision_with_a_handshake_is_served_without_a_session() {
    let backend = Backend::ok().await;
    let (_files, server) = notes(&backend).await;
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let response =
            server.client.post(&server.url).json(&initialize(version)).send().await.unwrap();
        assert!(!response.headers().contains_key("mcp-session-id"));
        let result = response.json::<Value>().await.unwrap()["result"].take();
        assert_eq!(
            (&result["protocolVersion"], &result["instructions"]),
            (&json!(version), &json!("Notes of the team."))
        );
        let (_, answer) = server.post(&[(VERSION, version)], &call("list_notes", json!({}))).await;
        assert_eq!(answer["result"]["structuredContent"], json!({"ok": true}));
    }
}

#[tokio::test]
async fn direct_answers_equal_those_of_rmcp() {
    let backend = Backend::answering(|seen| match seen.line.as_str() {
        "GET /notes?tag=image" => {
            ([("content-type", "image/png")], vec![137, 80, 0]).into_response()
        }
        "GET /notes?tag=bytes" => {
            ([("content-type", "application/zip")], vec![80, 75, 0]).into_response()
        }
        "GET /notes?tag=gone" => (http::StatusCode::GONE, "gone").into_response(),
        _ => {
            ([("content-type", "application/json"), ("link", "</notes?page=2>")], seen.body.clone())
                .into_response()
        }
    })
    .await;
    let (_files, server) = notes(&backend).await;
    let exact: Value = serde_json::from_str(
        r#"{"text": "é\n", "size": 340282366920938463463374607431768211455.5}"#,
    )
    .unwrap();
    let mut messages = vec![
        request("tools/list", json!({})),
        call("add_note", exact),
        call("drop_note", json!({})),
    ];
    messages.extend(["image", "bytes", "gone"].map(|tag| call("list_notes", json!({"tag": tag}))));
    for message in messages {
        let (method, name) = (
            message["method"].as_str().unwrap(),
            message["params"]["name"].as_str().unwrap_or("none"),
        );
        let modern = [(VERSION, STATELESS), ("mcp-method", method), ("mcp-name", name)];
        for (headers, message) in [
            (&[(VERSION, "2025-11-25")][..], message.clone()),
            (&modern, stateless(message.clone())),
        ] {
            // A member that nobody knows takes the request to rmcp.
            let mut unusual = message.clone();
            unusual["params"]["unusual"] = true.into();
            let direct = server.post(headers, &message).await;
            assert!(direct.1["result"].is_object(), "{direct:?}");
            assert_eq!(direct, server.post(headers, &unusual).await);
            let result = &direct.1["result"];
            let rewritten = match method {
                "tools/list" => json!(ListToolsResult::deserialize(result).unwrap()),
                _ => json!(CallToolResult::deserialize(result).unwrap()),
            };
            assert_eq!(*result, rewritten, "rmcp would write the result otherwise");
        }
    }
}

#[tokio::test]
async fn headers_that_disagree_with_the_body_reach_no_backend() {
    let backend = Backend::ok().await;
    let (_files, server) = notes(&backend).await;
    let message = stateless(call("drop_note", json!({"id": "1"})));
    for headers in [
        &[(VERSION, STATELESS), ("mcp-method", "tools/call"), ("mcp-name", "list_notes")][..],
        &[(VERSION, STATELESS), ("mcp-method", "tools/list"), ("mcp-name", "drop_note")],
        &[(VERSION, STATELESS), ("mcp-method", "tools/call")],
        &[(VERSION, "2025-11-25")],
        &[],
    ] {
        let (status, answer) = server.post(headers, &message).await;
        assert_eq!((status, &answer["error"]["code"]), (400, &json!(-32020)), "{headers:?}");
    }
    assert_eq!(server.post(&[(VERSION, STATELESS)], &call("list_notes", json!({}))).await.0, 400);
    assert_eq!(
        server.post(&[(VERSION, "1999-01-01")], &call("list_notes", json!({}))).await.0,
        400
    );
    assert_eq!(backend.take(), []);
}

#[tokio::test]
async fn an_unknown_tool_is_a_protocol_error_with_the_near_miss() {
    let (_files, server) = notes(&Backend::ok().await).await;
    let (_, answer) = server.post(&[], &call("list_note", json!({}))).await;
    let message = r#"Unknown tool "list_note"; did you mean "list_notes"?"#;
    assert_eq!(answer["error"], json!({"code": -32602, "message": message}));
}

#[tokio::test]
async fn only_the_revision_with_batches_takes_them() {
    let (_files, server) = notes(&Backend::ok().await).await;
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([call("list_notes", json!({})), notification, {"jsonrpc": "2.0", "id": "b", "method": "ping"}]);
    let (_, answers) = server.post(&[], &batch).await;
    assert_eq!(
        (&answers[0]["result"]["isError"], &answers[1]["id"], answers.get(2)),
        (&json!(false), &json!("b"), None)
    );
    assert_eq!(server.post(&[], &json!([notification])).await, (202, json!("")));
    assert!(server.post(&[(VERSION, "2025-06-18")], &batch).await.0 >= 400);
}

#[tokio::test]
async fn what_is_not_a_request_of_this_endpoint_is_refused() {
    let backend = Backend::ok().await;
    let files = Files::notes(&backend.url, json!({}), json!({}));
    let server = files.serve(&["-f", ".", "--max-request-bytes", "1000"]).await;
    let message = call("list_notes", json!({}));
    assert_eq!(server.post(&[("host", "evil.example")], &message).await.0, 403);
    assert_eq!(server.post(&[("origin", "https://evil.example")], &message).await.0, 403);
    assert_eq!(server.post(&[("content-type", "text/plain")], &message).await.0, 415);
    assert_eq!(
        server.post(&[], &call("list_notes", json!({"tag": "x".repeat(1000)}))).await.0,
        413
    );
    for method in [http::Method::GET, http::Method::DELETE] {
        assert_eq!(server.client.request(method, &server.url).send().await.unwrap().status(), 405);
    }
    assert_eq!(backend.take(), []);
}

#[tokio::test]
async fn a_prefix_moves_everything_but_the_probes() {
    let files = Files::notes(&Backend::ok().await.url, json!({}), json!({}));
    let server = files.serve(&["-f", ".", "--path-prefix", "team"]).await;
    assert!(server.url.ends_with("/team/mcp"));
    assert_eq!(server.call("list_notes", json!({})).await["isError"], false);
    assert_eq!(server.client.post(server.at("/mcp")).send().await.unwrap().status(), 404);
    for probe in ["/healthz", "/readyz"] {
        let response =
            server.client.get(server.at(probe)).header("host", "10.0.0.7").send().await.unwrap();
        assert_eq!(response.json::<Value>().await.unwrap(), json!({"result": "success"}));
    }
}

#[tokio::test]
async fn stdio_answers_everything_before_it_ends_and_survives_bad_lines() {
    let files = Files::notes(&Backend::ok().await.url, json!({}), json!({}));
    let mut messages = [
        initialize("2025-06-18"),
        stateless(request("server/discover", json!({}))),
        stateless(call("list_notes", json!({}))),
    ];
    messages.iter_mut().enumerate().for_each(|(id, message)| message["id"] = id.into());
    let input = format!(
        "{}\r\n\nnot json\n{}\n{}\n{}",
        messages[0],
        "x".repeat(2000),
        messages[1],
        messages[2]
    );
    let ran = run(
        files.command(&["-f", ".", "--transport", "stdio", "--max-request-bytes", "1000"]),
        &input,
    )
    .await;
    let answers: Vec<Value> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let result = |id: usize| &answers.iter().find(|answer| answer["id"] == id).unwrap()["result"];
    assert_eq!(result(0)["serverInfo"]["name"], "notes");
    assert!(result(1)["supportedVersions"].as_array().unwrap().contains(&STATELESS.into()));
    assert_eq!(result(2)["resultType"], "complete");
    let mut codes: Vec<i64> =
        answers.iter().filter_map(|answer| answer["error"]["code"].as_i64()).collect();
    codes.sort_unstable();
    assert_eq!((ran.code, codes), (0, vec![-32700, -32600]));
}

#[tokio::test]
async fn after_sigterm_the_server_is_unready_but_answers_until_the_delay_ends() {
    let files = Files::notes(&Backend::ok().await.url, json!({}), json!({}));
    let server = files.serve(&["-f", ".", "--drain-delay-seconds", "600"]).await;
    let kill = format!("kill -TERM {}", server.process.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    eventually("unready", async || {
        server.client.get(server.at("/readyz")).send().await.unwrap().status() == 503
    })
    .await;
    let response =
        server.client.post(&server.url).json(&call("list_notes", json!({}))).send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.headers()["connection"].as_bytes()),
        (200, &b"close"[..])
    );
    assert!(server.log().contains("stopping"));
}
