//! Keys to which serde_json gives a meaning of its own are refused, wherever JSON comes in.

use super::readers::{answers, message};
use super::*;

/// Each of these would be read as the text or the number within it.
const WRAPPED: [&str; 3] = [
    r#"{"$serde_json::private::RawValue":"\"a\""}"#,
    r#"{"$serde_json::private::Number":"1"}"#,
    r#"{"\u0024serde_json::private::Raw\u0056alue" :"1"}"#,
];
const REFUSAL: &str = "is reserved by the JSON parser";

async fn searchable(backend: &Backend) -> (Files, Server) {
    let files = Files::notes(&backend.url, json!({}), json!({"catalog": {"mode": "Search"}}));
    let server = files.serve(&["-f", "."]).await;
    (files, server)
}

#[tokio::test]
async fn a_call_with_one_is_refused_on_every_route() {
    let backend = Backend::ok().await;
    let (files, server) = searchable(&backend).await;
    for wrapped in WRAPPED {
        let arguments = format!(r#"{{"size":{wrapped}}}"#);
        let params = format!(r#"{{"name":"add_note","arguments":{arguments}}}"#);
        for (params, more) in [
            (params.clone(), ""),
            (params.clone(), r#","unusual":true"#),
            (format!(r#"{{"name":"call_write_tool","arguments":{params}}}"#), ""),
            (format!(r#"{{"name":"add_note","_meta":{{"traceparent":{wrapped}}}}}"#), ""),
        ] {
            let all = answers(&files, &server, &message("7", &params, more)).await;
            assert!(all.iter().all(|answer| answer.contains(REFUSAL)), "{all:?}");
            assert!(all[0].contains(r#""id":7"#) && all[2].contains(r#""id":7"#), "{all:?}");
        }
        let ran = files.run(&["call", "add_note", "-f", ".", "--args", &arguments]).await;
        assert!(ran.code == 2 && ran.stderr.contains(REFUSAL), "{}", ran.stderr);
    }
    assert_eq!(backend.take(), []);
}

#[tokio::test]
async fn as_text_it_is_data_and_numbers_keep_every_digit() {
    let backend = Backend::ok().await;
    let (files, server) = searchable(&backend).await;
    for size in ["100000000000000000000000000000000000000000", "0.0000001", "1.10"] {
        let arguments = format!(r#"{{"text":{},"size":{size}}}"#, json!(WRAPPED[1]));
        let direct = format!(r#"{{"name":"add_note","arguments":{arguments}}}"#);
        let by_search = format!(r#"{{"name":"call_write_tool","arguments":{direct}}}"#);
        for (params, more) in [(&direct, ""), (&by_search, ""), (&by_search, r#","unusual":1"#)] {
            answers(&files, &server, &message("1", params, more)).await;
            let bodies: Vec<_> = backend.take().into_iter().map(|seen| seen.body).collect();
            assert_eq!(bodies, [arguments.as_str(); 3]);
        }
    }
}

#[tokio::test]
async fn a_reply_with_one_is_cut_like_any_other() {
    let body = format!(r#"{{"records":[{}],"next":7}}"#, [WRAPPED[0]; 500].join(","));
    let backend =
        Backend::answering(move |_| ([("content-type", "application/json")], body.clone())).await;
    let files = Files::notes(&backend.url, json!({}), json!({"replies": {"maxBytes": 4096}}));
    let shown = files.run(&["call", "list_notes", "-f", "."]).await.stdout;
    assert!(
        [WRAPPED[0], r#""next":7"#, "of 500 records"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );
}

#[tokio::test]
async fn a_manifest_with_one_is_refused() {
    let pin = json!({"arguments": {"size": {"value": "@"}}});
    for (wrapped, comment) in WRAPPED.into_iter().zip(["", "# As YAML.\n", ""]) {
        let files = Files::notes("http://127.0.0.1:9", pin.clone(), json!({}));
        let profile = files.read("profile.yaml").replace(r#""@""#, wrapped);
        files.write("profile.yaml", format!("{comment}{profile}"));
        let ran = files.run(&["tools", "-f", "profile.yaml"]).await;
        assert!(ran.code == 2 && ran.stderr.contains(REFUSAL), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn an_operation_with_one_is_skipped() {
    let number = "'$serde_json::private::Number'";
    for schema in [
        format!("{{enum: [{{{number}: '1'}}]}}"),
        format!("{{properties: {{{number}: {{type: string}}}}}}"),
        r#"{"$serde_json::private::RawValue": "{}"}"#.into(),
    ] {
        let files = Files::notes("http://127.0.0.1:9", json!({}), json!({}));
        files.write("notes.yaml", NOTES.replace("{type: number}", &schema));
        let Ran { stdout, stderr, .. } = files.run(&["tools", "-f", "."]).await;
        assert!(stdout.contains("list_notes"), "{stdout}{stderr}");
        assert!(format!("{stdout}{stderr}").contains(REFUSAL), "{schema}: {stdout}{stderr}");
    }
}
