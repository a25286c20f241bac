//! The demo, and the examples of `mcp_profiles/`.

use crate::support::*;

#[tokio::test]
async fn each_example_compiles_without_a_warning_and_builds_its_request() {
    let weather =
        r#"{"latitude": 53.5, "longitude": 10, "current": ["temperature_2m", "precipitation"]}"#;
    let json = ["--profile-base-path", "json", "--profile-id", "helpdesk"];
    for (profile, tool, arguments, line) in [
        (
            &["-f", "weather"][..],
            "get_weather",
            weather,
            "GET https://api.open-meteo.com/v1/forecast?latitude=53.5&longitude=10&current=temperature_2m,precipitation\n",
        ),
        (
            &["-f", "helpdesk"],
            "read_ticket",
            r#"{"id": 7}"#,
            "GET https://helpdesk.example.com/v2/tickets/7?format=full\nx-key: ***\n",
        ),
        (
            &json,
            "searchArticles",
            r#"{"q": "a b"}"#,
            "GET https://helpdesk.example.com/v2/articles?q=a%20b\nx-key: ***\n",
        ),
    ] {
        let mut command = Files::new()
            .command(&[&["call", tool, "--args", arguments, "--dry-run"], profile].concat());
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../mcp_profiles"));
        let ran = run(command, "").await;
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (line, ""));
    }
}

#[tokio::test]
async fn the_demo_needs_no_file_and_ignores_a_proxy() {
    let (files, proxy) = (Files::new(), Backend::ok().await);
    let mut command = files.command(&["demo"]);
    command.env("HTTP_PROXY", &proxy.url);
    let ship = Server::start(command).await.call("get_ship", serde_json::json!({"berth": 2})).await;
    assert_eq!((&ship["structuredContent"]["name"], proxy.take()), (&"Albatross".into(), vec![]));
}
