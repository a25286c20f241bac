//! More than the gateway has memory for. It refuses, stays within its limit, and recovers.

mod loads;

use axum::response::IntoResponse;
use bytes::Bytes;
use futures::future::join_all;
use serde_json::json;

use crate::support::*;

const MIB: usize = 1 << 20;
const LIMIT: usize = 256 * MIB;

async fn limited(files: &Files) -> Server {
    files.serve(&["-f", "profile.yaml", "--memory-limit", &LIMIT.to_string()]).await
}

/// Checks the most memory that a process has had, without the pages of its binary.
#[track_caller]
fn kept_within(process: u32, limit: usize) {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let bytes = |name| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    };
    let peak = bytes("VmHWM:") - bytes("RssFile:");
    println!("peak: {} MiB", peak / MIB);
    assert!(peak < limit, "{} MiB", peak / MIB);
}

impl Server {
    #[track_caller]
    pub(crate) fn kept_within(&self, limit: usize) {
        kept_within(self.process.id(), limit);
    }

    async fn post_text(&self, body: Bytes) -> (u16, String) {
        let request = self.client.post(&self.url).header("content-type", "application/json");
        let response = request.body(body).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }
}

/// A call of `add_note` that has `size` bytes.
fn note(size: usize) -> Bytes {
    let empty = call("add_note", json!({"text": "@"})).to_string();
    empty.replace('@', &"x".repeat(size + 1 - empty.len())).into()
}

#[tokio::test]
async fn a_backend_that_hangs_takes_1024_calls_and_keeps_none_from_another() {
    rlimit::increase_nofile_limit(1 << 16).unwrap();
    let ((sick, waiting), well) = (Backend::hanging().await, Backend::ok().await);
    let files = two_backends(&sick, &well);
    let server = limited(&files).await;
    let (hanging, mut calls) = (call("sick_list_notes", json!({})), Vec::new());
    while calls.len() < 16 {
        calls.push(server.connect(&posting(&vec![hanging.clone(); 64].into())).await);
        eventually("the requests arrive", async || waiting() == calls.len() * 64).await;
    }
    let result = server.call("sick_list_notes", json!({})).await;
    assert!(error_text(&result).contains("was not called: too many calls"), "{result}");
    server.still_works().await;
    server.kept_within(LIMIT);
    drop(calls);
    eventually("they are dropped", async || waiting() == 0).await;
    assert_eq!(server.call("sick_list_notes", json!({"tag": "quick"})).await["isError"], false);
}

#[tokio::test]
async fn a_backend_that_hangs_leaves_memory_for_large_calls_to_another() {
    let ((sick, waiting), well) = (Backend::hanging().await, Backend::ok().await);
    let files = two_backends(&sick, &well);
    files.write("sick.yaml", files.read("sick.yaml").replace("size: {type: number}", "list: {}"));
    let server = limited(&files).await;
    let large = call("sick_add_note", json!({"text": "x".repeat(3 * MIB)}));
    let many_values = call("sick_add_note", json!({"list": vec![0; 400_000]}));
    assert!(error_text(&server.post(&[], &many_values).await.1["result"]).contains("Send less"));
    let mut calls = Vec::new();
    while calls.len() < 4 {
        calls.push(server.connect(&posting(&large)).await);
        eventually("the request arrives", async || waiting() == calls.len()).await;
    }
    assert!(error_text(&server.post(&[], &large).await.1["result"]).contains("was not called"));
    assert!(server.post_text(note(8 * MIB)).await.1.contains(r#""isError":false"#));
}

#[tokio::test]
async fn a_request_may_have_16_mib_and_a_flood_of_them_is_refused() {
    let backend = Backend::ok().await;
    let files = Files::notes(&backend.url, json!({}), json!({}));
    let server = limited(&files).await;
    assert_eq!(server.post_text(note(16 * MIB)).await.0, 200);
    assert_eq!(server.post_text(note(16 * MIB + 1)).await.0, 413);
    assert_eq!(server.post_text(note(40 * MIB)).await.0, 413);
    backend.only();

    let large = note(8 * MIB);
    let answers = join_all((0..48).map(|_| server.post_text(large.clone()))).await;
    let count = |status| answers.iter().filter(|answer| answer.0 == status).count();
    assert!(count(200) > 0 && count(503) > 0 && count(200) + count(503) == 48, "{answers:?}");
    server.still_works().await;
    server.kept_within(LIMIT);
}

#[tokio::test]
async fn a_request_is_measured_by_what_it_becomes() {
    let files = Files::notes(&Backend::ok().await.url, json!({}), json!({}));
    // Each fits with little to spare. An unknown member sends a request by way of rmcp, which
    // takes twice the memory.
    for (item, fitting) in [("0", 530_000), ("[0]", 155_000), (r#"{"a":0}"#, 155_000)] {
        for (more, fitting) in [("", fitting), (r#","unknown":1"#, fitting / 2)] {
            let server = limited(&files).await;
            for (count, status) in [(fitting, 200), (fitting * 11 / 10, 413)] {
                let list = format!("{}{item}", format!("{item},").repeat(count));
                let params =
                    format!(r#"{{"name":"add_note","arguments":{{"text":[{list}]}}{more}}}"#);
                let message = format!(
                    r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
                );
                assert_eq!(server.post_text(message.into()).await.0, status, "{item} {more}");
            }
            server.still_works().await;
            server.kept_within(LIMIT);
        }
    }
}

/// Answers with `size` bytes, in pieces of which it announces nothing if asked to `stream`.
async fn generous(size: usize) -> Backend {
    let piece = Bytes::from(vec![b'x'; size]);
    Backend::answering(move |seen| match seen.line.split_once("tag=") {
        Some((_, "quick")) => "fine".into_response(),
        Some(_) => {
            let pieces = futures::stream::iter([std::io::Result::Ok(piece.clone())]);
            axum::body::Body::from_stream(pieces).into_response()
        }
        None => piece.clone().into_response(),
    })
    .await
}

#[tokio::test]
async fn a_flood_of_large_replies_is_refused() {
    let backend = generous(16 * MIB).await;
    let replies = json!({"replies": {"maxBytes": 4096}});
    let files = Files::notes(&backend.url, json!({"timeout": "1h"}), replies);
    let server = limited(&files).await;
    for arguments in [json!({}), json!({"tag": "stream"})] {
        let results = join_all((0..48).map(|_| server.call("list_notes", arguments.clone()))).await;
        let refused: Vec<_> =
            results.iter().filter(|it| it["isError"] == true).map(error_text).collect();
        assert!((1..48).contains(&refused.len()), "{refused:?}");
        assert!(refused.iter().all(|text| text.contains("no memory free")), "{refused:?}");
    }
    server.still_works().await;
    server.kept_within(LIMIT);
}

#[tokio::test]
async fn answers_that_nobody_reads_are_counted_and_then_dropped() {
    let backend = generous(MIB).await;
    let files = Files::notes(&backend.url, json!({"timeout": "1h"}), json!({}));
    let limit = 128 * MIB;
    let server = files.serve(&["-f", ".", "--memory-limit", &limit.to_string()]).await;
    // Each answer is too large for the buffers of a socket.
    let batch = posting(&vec![call("list_notes", json!({})); 12].into());
    let mut deaf = Vec::new();
    for _ in 0..16 {
        let connection = server.connect(&batch).await;
        connection.readable().await.unwrap();
        deaf.push(connection);
    }
    let works = async || {
        let (_, answers) = server.post(&[], &vec![call("list_notes", json!({})); 8].into()).await;
        answers.as_array().is_some_and(|all| all.iter().all(|it| it["result"]["isError"] == false))
    };
    eventually("there is room again", works).await;
    server.kept_within(limit);
}

#[tokio::test]
async fn punctuation_in_text_is_only_text_and_a_steady_upload_has_its_time() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let files = Files::notes(&Backend::ok().await.url, json!({}), json!({}));
    let server = files.serve(&["-f", ".", "--memory-limit", &(32 * MIB).to_string()]).await;
    // Large enough to put the server under pressure all by itself.
    let request = posting(&call("add_note", json!({"text": "[1,\"a\"],".repeat(300_000)})));
    let (first, rest) = request.split_at(2200 << 10);
    let mut connection = server.connect(first).await;
    for piece in rest.as_bytes().chunks(rest.len() / 16) {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        connection.write_all(piece).await.unwrap();
    }
    let mut answer = [0; 4096];
    let length = connection.read(&mut answer).await.unwrap();
    let answer = String::from_utf8_lossy(&answer[..length]);
    assert!(answer.contains(r#""isError":false"#), "{answer}");
}

#[tokio::test]
async fn a_reply_that_can_never_fit_is_called_too_large() {
    let backend = generous(15 * MIB).await;
    let files = two_backends(&backend, &backend);
    let server =
        files.serve(&["-f", "profile.yaml", "--memory-limit", &(128 * MIB).to_string()]).await;
    let result = server.call("list_notes", json!({})).await;
    assert!(error_text(&result).contains("larger than the limit"), "{result}");
}
