//! Sign-in from the `.env` of the Python server.

use serde_json::{Value, json};
use toolquay_testkit::{CLIENT_ID, CLIENT_SECRET, REDIRECT_URI, Redis};

use crate::stage::{BASE, OAUTH, Stage};

async fn python_server(more: &str) -> Stage {
    let stage = Stage::new().await;
    let backend = json!({
        "server_name": "desk",
        "endpoint": stage.backend,
        "spec_file_path": "desk.yaml",
        "auth_config": {"type": "Bearer"},
        "tool_config": {"api_maps": [{"path": "/me", "methods": ["get"]}]},
    });
    stage.write("mcp_profile_support.json", &json!({"backends": [backend]}).to_string());
    stage.write(
        ".env",
        &format!(
            r#"AXMP_MCP_PROFILE_BASE_PATH=.
AXMP_MCP_PROFILE_ID=support
AXMP_MCP_USE_AUTHORIZATION=True
AXMP_MCP_FORWARD_TOKEN_TO_BACKEND=True
AXMP_MCP_PATH_PREFIX=support
AXMP_MCP_VERIFY_CACHE_TTL_SECONDS=0
AXMP_OAUTH_PROVIDER=okta
AXMP_OAUTH_ISSUER_URL=PROVIDER_URL
AXMP_OAUTH_CLIENT_ID={CLIENT_ID}
AXMP_OAUTH_CLIENT_SECRET="{CLIENT_SECRET}"
AXMP_OAUTH_BASE_URL=https://mcp.example.com
AXMP_OAUTH_REQUIRED_SCOPES='["openid", "email", "offline_access"]'
AXMP_OAUTH_FALLBACK_ACCESS_TOKEN_EXPIRY_SECONDS=600
{more}"#
        ),
    );
    stage
}

#[tokio::test]
async fn its_env_starts_oauth_on_the_disk_store_and_a_login_survives_a_restart() {
    let mut stage = python_server("AXMP_OAUTH_STORAGE_PATH=logins").await;
    stage.serve_with(1, &[]).await;
    let login = stage.agent.login().await;
    let asked = &stage.provider.requests("/authorize")[0];
    assert_eq!(asked["redirect_uri"], format!("{BASE}/auth/callback"));
    assert_eq!(asked["scope"], "openid email offline_access");
    assert!(stage.refusal(&[]).await.contains("replicas need Redis"));

    stage.serve_with(1, &[]).await;
    assert_eq!(stage.backend_token(&login.access).await, stage.provider.access_token());
    assert_eq!(stage.agent.refresh(&login).await.json["expires_in"], 600);
    assert_eq!(std::fs::read_dir(stage.path("logins")).unwrap().count(), 1);
    assert!(stage.log().contains("a new secret signs everyone out"));
    stage.provider.revoke_everyone();
    assert_eq!(stage.agent.call(&login.access).await.status, 401);
}

#[tokio::test]
async fn its_switch_turns_the_consent_page_off_for_every_client_and_that_is_logged() {
    let mut stage = python_server("AXMP_OAUTH_REQUIRE_AUTHORIZATION_CONSENT=false").await;
    stage.serve_with(1, &[]).await;
    let reply = stage.agent.authorize(&stage.agent.register(&[REDIRECT_URI]).await, &[]).await;
    assert!(reply.location().starts_with(&stage.provider.issuer()));
    assert!(stage.log().contains("a link from anyone can obtain a user's token"));
}

#[tokio::test]
async fn a_base_url_may_have_a_path_that_the_proxy_strips() {
    let mut stage =
        python_server(&format!("AXMP_MCP_PATH_PREFIX=\nAXMP_OAUTH_BASE_URL={BASE}")).await;
    stage.serve_with(1, &[]).await;
    let login = stage.agent.login().await;
    stage.agent.base = "https://mcp.example.com".into();
    stage.backend_token(&stage.agent.refreshed(&login).await.access).await;
}

#[tokio::test]
async fn a_setting_that_cannot_work_stops_the_start_and_is_named() {
    for (line, expected) in [
        ("AXMP_MCP_TRANSPORT_TYPE=sse", "the sse transport has no sign-in"),
        ("AXMP_OAUTH_CLIENT_SECRET=", "needs AXMP_OAUTH_CLIENT_SECRET"),
        ("AXMP_OAUTH_ISSUER_URL=", "needs AXMP_OAUTH_ISSUER_URL"),
        ("AXMP_OAUTH_PROVIDER=facebook", "AXMP_OAUTH_PROVIDER"),
        ("AXMP_OAUTH_PROVIDER=GitHub", "AXMP_OAUTH_ALLOW: this provider admits the whole world"),
        ("AXMP_OAUTH_ALLOW={domain: [example.com]}", "AXMP_OAUTH_ALLOW.domain"),
        ("AXMP_OAUTH_BASE_URL=https://mcp.example.com/other", "without a path"),
        ("AXMP_MCP_REDIS_CLIENT_TTL_DAYS=0", "zero"),
        ("AXMP_OAUTH_KEYS=short", "fewer than 32 characters"),
        ("AXMP_MCP_REDIS_URL=localhost:6379", "the Redis URL is not usable"),
    ] {
        let said = python_server(line).await.refusal(&[]).await;
        assert!(said.contains(expected), "{line}: {said}");
    }
    let stage = python_server("").await;
    stage.profile("auth: {none: {}}", "", &[]);
    assert!(
        stage.refusal(&["-f", "profile.yaml"]).await.contains("AXMP_MCP_USE_AUTHORIZATION is on")
    );
}

#[tokio::test]
async fn local_use_needs_no_sign_in() {
    let stage = python_server("AXMP_OAUTH_CLIENT_SECRET=").await;
    for args in [&["--transport", "stdio"][..], &["tools"], &["call", "whoami"]] {
        assert!(stage.run(args).await.status.success(), "{args:?}");
    }
    stage.write(".env", "");
    stage.profile(&format!("auth: {{{OAUTH}}}, redis: {{secretRef: {{name: absent}}}}"), "", &[]);
    assert!(stage.run(&["-f", "profile.yaml", "--transport", "stdio"]).await.status.success());
}

#[tokio::test]
async fn beside_manifests_a_sign_in_setting_is_refused_unless_they_say_the_same() {
    let mut stage = python_server("AXMP_OAUTH_STORAGE_PATH=logins").await;
    assert!(stage.run(&["import"]).await.status.success());
    let imported = ["-f", "support", "-f", "support.secrets.yaml"];
    stage.serve_with(1, &imported).await;
    stage.agent.login().await;

    for (flag, name) in [
        ("--oauth-allow={domains: [example.com]}", "AXMP_OAUTH_ALLOW"),
        ("--oauth-client-secret=canary", "AXMP_OAUTH_CLIENT_SECRET"),
        ("--verify-cache-ttl=1", "AXMP_MCP_VERIFY_CACHE_TTL_SECONDS"),
    ] {
        let refusal = stage.refusal(&[&imported[..], &[flag]].concat()).await;
        assert!(refusal.contains(&format!(" {name}: only a JSON profile")), "{refusal}");
        assert!(!refusal.contains("canary"), "{refusal}");
    }

    stage.write(".env", "AXMP_OAUTH_ALLOW={anyone: true}\nAXMP_OAUTH_PROVIDER=oidc");
    stage.profile("auth: {none: {}}", "", &[]);
    let refusal = stage.refusal(&["-f", "profile.yaml"]).await;
    assert!(refusal.contains("AXMP_OAUTH_PROVIDER, AXMP_OAUTH_ALLOW: "), "{refusal}");
    assert!(stage.run(&["tools", "-f", "profile.yaml"]).await.status.success());
}

#[tokio::test]
async fn an_imported_profile_is_served_beside_sign_in_settings_that_are_switched_off() {
    let mut stage = python_server("").await;
    let settings = std::fs::read_to_string(stage.path(".env")).unwrap();
    let others = settings.lines().filter(|line| !line.contains("USE_AUTHORIZATION"));
    let lines: Vec<_> = others.chain(["AXMP_MCP_USE_AUTHORIZATION=false"]).collect();
    stage.write(".env", &lines.join("\n"));
    assert!(stage.run(&["import"]).await.status.success());
    stage.serve_with(1, &["-f", "support"]).await;

    stage.profile(&format!("auth: {{{OAUTH}}}"), "", &[]);
    let refusal = stage.refusal(&["-f", "profile.yaml", "--verify-cache-ttl=1"]).await;
    assert!(refusal.contains("AXMP_MCP_VERIFY_CACHE_TTL_SECONDS"), "{refusal}");
}

#[tokio::test]
async fn import_labels_each_secret_and_keeps_them_out_of_the_manifests() {
    let more =
        "AXMP_MCP_REDIS_URL=redis://:canary@redis.example.com\nAXMP_OAUTH_KEYS=canary-1,canary-2";
    let stage = python_server(more).await;
    assert!(stage.run(&["import"]).await.status.success());
    let read = |name| std::fs::read_to_string(stage.path(name)).unwrap();
    assert!(!read("support/profile.yaml").contains("canary"));
    let secrets: Vec<Value> = serde_saphyr::from_multiple(&read("support.secrets.yaml")).unwrap();
    let labels: Vec<_> =
        secrets.iter().map(|it| &it["metadata"]["labels"]["toolquay.dev/use"]).collect();
    assert_eq!(labels, ["keys", "provider", "redis"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn import_carries_oauth_forwarding_redis_and_the_prefix_over() {
    let mut redis = Redis::start().await;
    let mut stage = python_server(&format!("AXMP_MCP_REDIS_URL={}", redis.url())).await;
    stage.serve_with(1, &[]).await;
    let login = stage.agent.login().await;
    assert!(redis.cli("keys *grant*").starts_with("axmp-mcp:support:grant:"));
    assert!(stage.run(&["import"]).await.status.success());

    stage.write(".env", "");
    let imported = ["-f", "support", "-f", "support.secrets.yaml"];
    stage.serve_with(2, &imported).await;
    assert_eq!(stage.backend_token(&login.access).await, stage.provider.access_token());
    stage.agent.login().await;
    let asked = stage.provider.requests("/authorize");
    assert_eq!(asked[0]["redirect_uri"], asked[1]["redirect_uri"]);

    redis.cli("config set requirepass another");
    let said = stage.refusal(&imported).await;
    assert!(said.contains(&format!("Redis at 127.0.0.1:{}", redis.port)), "{said}");
    assert!(!(said + &stage.log()).contains(Redis::PASSWORD));
    redis.stop();
}
