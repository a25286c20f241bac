//! Mistakes on the command line, and output that nobody reads.

use std::fmt::Write;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_mistake_is_named_with_its_source_and_its_remedy() {
    let files = Files::notes("http://127.0.0.1", json!({}), json!({}));
    files.write("future.yaml", "openapi: 4.0.0");
    let mut report = String::new();
    for (line, variable, dotenv) in [
        ("serve -f .", "", ""),
        ("-f . tools", "", ""),
        ("demo", "http", ""),
        ("demo", "", "AXMP_MCP_TRANSPORT_TYPE=pigeon"),
        ("demo --port=x", "1", ""),
        ("call list_notes -f . --args [1]", "", ""),
        ("diff - -", "", ""),
        ("diff notes.yaml future.yaml", "", ""),
        ("call list_notes -f . -H secret", "", ""),
        ("import", "", ""),
        ("init notes.yaml --endpoint http://127.0.0.1 --tag note", "", ""),
    ] {
        let mut command = files.write(".env", dotenv).command(&Vec::from_iter(line.split(' ')));
        command.env("AXMP_MCP_PORT", variable);
        let ran = run(command, "").await;
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{line}");
        writeln!(report, "$ toolquay {line}\n{}", ran.stderr).unwrap();
    }
    insta::assert_snapshot!(report);
}

#[tokio::test]
async fn a_port_in_use_names_the_flag_that_chooses_another() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (flag, other) in [("--port", "--metrics-port"), ("--metrics-port", "--port")] {
        let ran = Files::new().run(&["demo", flag, &port, other, "0"]).await;
        let start = format!("error: cannot listen on 127.0.0.1:{port} (see --host and {flag}): ");
        assert!(ran.code == 2 && ran.stderr.starts_with(&start), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn a_flag_of_every_command_may_come_before_the_command() {
    let files = Files::notes("http://127.0.0.1", json!({}), json!({}));
    let ran = files.run(&["--extra-ca-file", "gone.pem", "call", "list_notes", "-f", "."]).await;
    assert!(ran.stderr.contains("cannot read gone.pem"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_closed_pipe_changes_neither_the_work_nor_the_exit_code() {
    let backend = Backend::answering(|_| http::StatusCode::NOT_FOUND).await;
    let files = Files::notes(&backend.url, json!({}), json!({}));
    files.write("next/notes.yaml", NOTES.replace("drop_note", "burn_note"));
    for (line, code) in [
        ("init notes.yaml --endpoint http://127.0.0.1 --out made", 0),
        ("tools -f made", 0),
        ("tools -f made --json", 0),
        ("tools -f gone", 2),
        ("diff notes.yaml next/notes.yaml", 1),
        ("diff notes.yaml next/notes.yaml --format json", 1),
        ("call list_notes -f .", 1),
        ("call drop_note -f . --dry-run", 1),
        ("schema", 0),
        ("completions bash", 0),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = files.command(&Vec::from_iter(line.split(' ')));
        command.stderr(closed.try_clone().unwrap()).stdout(closed);
        let status = tokio::process::Command::from(command).status().await.unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }

    let mut demo = files.command(&["demo"]);
    demo.stdout(std::io::pipe().unwrap().1);
    let ship = Server::start(demo).await.call("get_ship", json!({"berth": 2})).await;
    assert_eq!(ship["structuredContent"]["name"], "Albatross");
}

#[tokio::test]
async fn short_help_has_the_everyday_flags_and_long_help_all_that_apply() {
    let help = async |line: &[&str]| Files::new().run(line).await.stdout;
    insta::assert_snapshot!(help(&["-h"]).await);
    assert!(help(&["--help"]).await.contains("AXMP_OAUTH_CLIENT_ID"));
    assert!(!help(&["tools", "--help"]).await.contains("AXMP_OAUTH_CLIENT_ID"));
}
