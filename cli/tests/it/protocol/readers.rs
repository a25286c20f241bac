//! The direct path and rmcp take the same messages, and a call that ran gives its result by both.
//! The fuzzer `protocol` tries many more.

use super::*;

/// A member that nobody knows takes a request to rmcp.
const READERS: [&str; 2] = ["", r#","unusual":true"#];

pub(super) fn message(id: &str, params: &str, more: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}{more}}}"#)
}

/// The answer to `message` over HTTP, in a batch, and on stdio.
pub(super) async fn answers(files: &Files, server: &Server, message: &str) -> [String; 3] {
    let post = async |body: String| {
        let request = server.client.post(&server.url).header("content-type", "application/json");
        request.body(body).send().await.unwrap().text().await.unwrap()
    };
    let on_stdio = run(files.command(&["-f", ".", "--transport", "stdio"]), message).await;
    [post(message.into()).await, post(format!("[{message}]")).await, on_stdio.stdout]
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[tokio::test]
async fn what_rmcp_refuses_is_never_run() {
    let backend = Backend::ok().await;
    let (files, server) = notes(&backend).await;
    let with_meta = |meta: &str| format!(r#"{{"name":"add_note","_meta":{meta}}}"#);
    let plain = r#"{"name":"add_note"}"#.to_owned();
    for (id, params) in [
        ("1", r#"["add_note",{"text":"a"}]"#.to_owned()),
        ("1", r#"{"name":"drop_note","name":"add_note"}"#.into()),
        ("1", r#"{"name":"add_note","arguments":{},"arguments":null}"#.into()),
        ("1", r#"{"name":"add_note","arguments":1.5}"#.into()),
        ("1", with_meta("[null,null,null,null]")),
        ("1", with_meta(r#"{"a":"\ud800"}"#)),
        ("1", with_meta(&format!(r#"{{"a":{}}}"#, nested(200)))),
        (r#""\ud800""#, plain.clone()),
        ("1.5", plain.clone()),
        ("null", plain),
    ] {
        for answer in answers(&files, &server, &message(id, &params, "")).await {
            assert!(answer.contains(r#""error":{"code":-32"#), "{id} {params}: {answer}");
        }
        assert_eq!(backend.take(), [], "{id} {params}");
    }
}

#[tokio::test]
async fn null_arguments_and_unusual_ids_get_the_same_answer_from_both() {
    let (files, server) = notes(&Backend::ok().await).await;
    for id in ["-0", "1e2", r#""\u0061""#] {
        let params = r#"{"name":"list_notes","arguments":null}"#;
        let [direct, through_rmcp] = READERS.map(|more| message(id, params, more));
        let expected = answers(&files, &server, &direct).await;
        assert!(expected.iter().all(|it| it.contains(r#""isError":false"#)), "{expected:?}");
        assert_eq!(answers(&files, &server, &through_rmcp).await, expected);
    }
}

#[tokio::test]
async fn a_write_gives_its_result_whatever_the_reply_holds() {
    for body in [
        format!(r#"{{"deep":{}}}"#, nested(200)),
        r#"{"a":{"$serde_json::private::RawValue":"[1]"},"b":{"$serde_json::private::Number":"x"}}"#.into(),
        r#"{"a":1,"a":-0,"b":1E400,"c":100000000000000000000000000000000000000000}"#.into(),
    ] {
        let reply = body.clone();
        let backend =
            Backend::answering(move |_| ([("content-type", "application/json")], reply.clone())).await;
        let (files, server) = notes(&backend).await;
        let expected = format!(r#""structuredContent":{body},"isError":false"#);
        for more in READERS {
            let message = message("1", r#"{"name":"add_note","arguments":{"text":"a"}}"#, more);
            for answer in answers(&files, &server, &message).await {
                assert!(answer.contains(&expected), "{answer}");
            }
        }
        let printed = files.run(&["call", "add_note", "-f", "."]).await;
        assert_eq!((printed.code, printed.stdout.trim()), (0, &*body));
        assert_eq!(files.run(&["call", "add_note", "-f", ".", "--json"]).await.code, 0);
    }
}

#[tokio::test]
async fn on_stdio_only_a_notification_cancels() {
    let files = Files::notes(&Backend::ok().await.url, json!({}), json!({}));
    let cancel = "notifications/cancelled";
    let lines = [json!([null, cancel, {"requestId": 1}]), request(cancel, json!({"requestId": 2}))];
    let input = format!("{}\n{}", lines[0], lines[1]);
    let ran = run(files.command(&["-f", ".", "--transport", "stdio"]), &input).await;
    assert_eq!(ran.stdout.lines().filter(|it| it.contains("error")).count(), 2, "{}", ran.stdout);
}
