//! The JSON profile, its settings, and `import`.

use serde_json::{Value, json};

use crate::support::*;

const PROFILE: [&str; 4] = ["--profile-base-path", "profiles", "--profile-id", "team"];

fn profile(endpoint: &str, patch: Value) -> Files {
    let mut backend = json!({
        "server_name": "notes_api",
        "endpoint": endpoint,
        "base_path": null,
        "spec_file_path": "specs/notes.yaml",
        "auth_config": {"type": "ApiKey", "api_key_name": "X-Key", "api_key_value": "from-the-file"},
        "tool_config": {"api_maps": [{"path": "/notes", "methods": ["GET"]}], "route_maps": null},
    });
    backend.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
    let files = Files::new();
    files.write("profiles/mcp_profile_team.json", json!({"backends": [backend]}).to_string());
    files.write("profiles/specs/notes.yaml", NOTES);
    files
}

async fn run_with(files: &Files, args: &[&str]) -> Ran {
    files.run(&[args, &PROFILE].concat()).await
}

#[tokio::test]
async fn a_flag_wins_over_the_environment_which_wins_over_dotenv() {
    let files = profile("http://127.0.0.1:9", json!({}));
    files.write(".env", "\u{feff}AXMP_MCP_PROFILE_BASE_PATH=\"profiles\"\r\naxmp_mcp_profile_id=team\r\nAXMP_MCP_USE_AUTHORIZATION=False\r\nAXMP_MCP_PATH_PREFIX=file\r\nAXMP_MCP_TRANSPORT_TYPE=http\r\n");
    for (flags, environment, path) in [
        (&[][..], "", "/file/mcp"),
        (&[], "env", "/env/mcp"),
        (&["--path-prefix", "flag"], "env", "/flag/mcp"),
    ] {
        let mut command = files.command(flags);
        command.env("AXMP_MCP_PATH_PREFIX", environment);
        assert!(Server::start(command).await.url.ends_with(path), "{path}");
    }
}

#[tokio::test]
async fn an_override_replaces_a_credential_and_may_hold_separators() {
    let backend = Backend::ok().await;
    for (config, overrides, header, expected) in [
        (
            json!({"type": "ApiKey", "api_key_name": "X-Key"}),
            "notes_api:x-key=a=b:c==",
            "x-key",
            "a=b:c==",
        ),
        (
            json!({"type": "BearerToken", "bearer_token": "old"}),
            "notes_api:bearer_token=new",
            "authorization",
            "Bearer new",
        ),
        (
            json!({"type": "Basic"}),
            "notes_api:username=u, notes_api:password=p",
            "authorization",
            "Basic dTpw",
        ),
    ] {
        let files = profile(&backend.url, json!({"auth_config": config}));
        run_with(&files, &["call", "list_notes", "--backend-server-auth-configs", overrides]).await;
        assert_eq!(backend.only().headers[header], expected);
    }
}

#[tokio::test]
async fn a_mistake_is_named_in_the_words_of_the_json_and_quotes_no_secret() {
    let maps = |methods: Value| json!({"tool_config": {"api_maps": [{"path": "/notes", "methods": methods}]}});
    let mut messages = String::new();
    for (patch, overrides) in [
        (maps(json!([{"method": "get", "output": {"exlude": ["secret"]}}])), ""),
        (maps(json!([{"method": "get", "output": {"exclude": "secret"}}])), ""),
        (maps(json!(["get", "put"])), ""),
        (json!({"tool_config": {"route_maps": [{"method": ["get"]}]}}), ""),
        (
            json!({"tool_config": {"route_maps": [{"pattern": "^/notes/{id}$"}, {"tags": ["amdin"]}]}}),
            "",
        ),
        (json!({"comment": "ignored"}), ""),
        (json!({"spec_file_path": "specs/notes.yml"}), ""),
        (json!({"timeout": 0}), ""),
        (json!({"auth_config": {"type": "Basic", "password": 31337}}), ""),
        (json!({}), "notes:X-Key=31337"),
        (json!({}), "notes_api:password=31337"),
        (json!({}), "notes_api:X-Key=1,31337"),
    ] {
        let ran = run_with(
            &profile("http://127.0.0.1:9", patch.clone()),
            &["tools", "--backend-server-auth-configs", overrides],
        )
        .await;
        assert!(!ran.stderr.contains("31337"));
        messages += &format!("{patch} {overrides:?} exits with {}\n{}\n", ran.code, ran.stderr);
    }
    insta::assert_snapshot!(messages);
}

#[tokio::test]
async fn import_keeps_secrets_out_of_the_directory_and_overwrites_nothing() {
    let backend = Backend::ok().await;
    let files = profile(&backend.url, json!({"timeout": 2.5, "base_path": "v2/"}));
    let ran = run_with(&files, &["import"]).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    insta::assert_snapshot!(
        files.read("team/profile.yaml").replace(&backend.url, "ENDPOINT")
            + "\n# team.secrets.yaml\n"
            + &files.read("team.secrets.yaml")
    );

    files.run(&["call", "list_notes", "-f", "team", "-f", "team.secrets.yaml"]).await;
    let seen = backend.only();
    assert_eq!(
        (seen.line.as_str(), seen.headers["x-key"].to_str().unwrap()),
        ("GET /v2/notes", "from-the-file")
    );
    assert!(
        run_with(&files, &["import"]).await.stderr.contains("exists already; nothing was written")
    );
}
