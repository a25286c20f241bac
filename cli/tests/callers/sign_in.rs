//! Sign-in from manifests, and the credentials that backends get.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use toolquay_testkit::{CLIENT_SECRET, REDIRECT_URI, VERIFIER, eventually};

use crate::stage::{JWT, KEY, OAUTH, Stage, tool_error};

const OWN_CLIENT: &str =
    "clientCredentials: {tokenUrl: PROVIDER_URL/token, secretRef: {name: sso}}";

async fn forwarding() -> Stage {
    let mut stage = Stage::new().await;
    stage.profile(
        &format!("auth: {{{OAUTH}, {JWT}}}"),
        "authRef: {name: user}",
        &[("user", "userToken: {}")],
    );
    stage.serve(1).await;
    stage
}

#[tokio::test]
async fn nothing_is_served_without_a_token_but_probes_and_metadata() {
    let stage = forwarding().await;
    let agent = &stage.agent;
    for method in ["initialize", "tools/list", "tools/call", "server/discover", "ping"] {
        assert_eq!(
            agent.send(stage.rpc("unknown", method, json!({}))).await.status,
            401,
            "{method}"
        );
    }
    for path in ["/support/mcp", "/support/mcp/"] {
        assert_eq!(agent.get(path).await.status, 401);
    }
    for (path, status) in [
        ("/healthz", 200),
        ("/.well-known/oauth-protected-resource/support/mcp", 200),
        ("/mcp", 404),
        ("/support/sse", 404),
    ] {
        assert_eq!(agent.get(path).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn a_backend_gets_the_users_token_and_never_a_machines() {
    let stage = forwarding().await;
    let login = stage.agent.login().await;
    assert_eq!(stage.backend_token(&login.access).await, stage.provider.access_token());
    let refused = stage.agent.call(&stage.provider.jwt(json!({}))).await;
    assert!(tool_error(&refused).contains("machineAuthRef"));
    assert!(stage.received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn people_get_an_exchanged_token_and_machines_their_own_credential() {
    let mut stage = Stage::new().await;
    let credentials =
        [("people", "userToken: {exchange: {audience: desk}}"), ("machines", OWN_CLIENT)];
    let backend = "authRef: {name: people}, machineAuthRef: {name: machines}";
    stage.profile(&format!("auth: {{{OAUTH}, {JWT}}}"), backend, &credentials);
    stage.serve(1).await;
    let login = stage.agent.login().await;
    assert!(stage.backend_token(&login.access).await.starts_with("exchanged-"));
    assert!(stage.backend_token(&stage.provider.jwt(json!({}))).await.starts_with("own-"));

    let login = stage.agent.login().await;
    stage.provider.revoke_everyone();
    assert!(tool_error(&stage.agent.call(&login.access).await).contains("no token was granted"));
    assert!(stage.received.lock().unwrap().is_empty(), "the shared credential is no fallback");
}

#[tokio::test]
async fn a_fetched_token_is_kept_until_the_backend_refuses_it() {
    let mut stage = Stage::new().await;
    stage.profile("auth: {none: {}}", "authRef: {name: own}", &[("own", OWN_CLIENT)]);
    stage.serve(1).await;
    let first = stage.backend_token("the client's").await;
    assert_eq!(stage.backend_token("the client's").await, first);
    stage.call("any", "status", json!({"code": 401})).await;
    assert_ne!(stage.backend_token("the client's").await, first);
}

#[tokio::test]
async fn mounted_keys_and_client_secret_rotate_without_a_restart() {
    let stage = forwarding().await;
    let login = stage.agent.login().await;
    stage.provider.state().client_secret = "the new secret".into();
    stage.write("secrets/sso/keys", &format!("new-{KEY}\n{KEY}\n"));
    stage.write("secrets/sso/clientSecret", "the new secret\n");
    let works = async || match stage.agent.refresh(&login).await.status {
        status @ (200 | 503) => status == 200,
        status => panic!("the login is lost: {status}"),
    };
    eventually("the new secret is used", works).await;
}

#[tokio::test]
async fn a_gateway_that_is_stopped_mid_refresh_stores_the_rotated_token_first() {
    let mut stage = forwarding().await;
    let login = stage.agent.login().await;
    stage.provider.state().delay = Duration::from_secs(1);
    tokio::select! {
        reply = stage.agent.refresh(&login) => panic!("answered too early: {reply:?}"),
        () = eventually("the refresh is upstream", async || stage.provider.refreshes() == 1) => {}
    }
    stage.terminate().await;
    stage.provider.state().delay = Duration::ZERO;
    stage.serve(1).await;
    stage.agent.refreshed(&stage.agent.refreshed(&login).await).await;
}

/// CVE-2026-42559
#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_but_sign_in_is_open_to_any_origin() {
    let stage = forwarding().await;
    let (agent, login) = (&stage.agent, stage.agent.login().await);
    for (header, value, status) in [
        ("host", "mcp.example.com", 200),
        ("host", "evil.example.net", 403),
        ("origin", "https://evil.example.net", 403),
    ] {
        let call = agent.call_request().bearer_auth(&login.access).header(header, value);
        assert_eq!(agent.send(call).await.status, status, "{value}");
    }
    assert_eq!(
        agent.send(agent.refresh_request(&login).header("host", "evil.example.net")).await.status,
        403
    );
    let preflight = (agent.request(Method::OPTIONS, "/support/token"))
        .header("origin", "https://app.example.net")
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization");
    let allowed = agent.send(preflight).await;
    assert_eq!(
        (allowed.status, allowed.header("access-control-allow-headers")),
        (200, "authorization")
    );
}

/// CVE-2026-32871
#[tokio::test]
async fn a_path_value_cannot_take_the_users_token_to_another_route() {
    let stage = forwarding().await;
    let login = stage.agent.login().await;
    for id in ["..", ".", "../me", "a/b", "a?b", "a#b", "%2e%2e", "%2e", "..\\me", ""] {
        let reply = stage.call(&login.access, "read_ticket", json!({"id": id})).await;
        let Some((target, _)) = stage.received.lock().unwrap().pop() else {
            tool_error(&reply);
            continue;
        };
        let segment = target.strip_prefix("/tickets/").unwrap();
        assert!(!segment.contains(['/', '?', '#', '\\']), "{target}");
        assert!(
            !segment.to_lowercase().replace("%2e", ".").trim_matches('.').is_empty(),
            "{target}"
        );
    }
}

/// CVE-2026-29791
#[tokio::test]
async fn values_cannot_add_query_fields_or_headers() {
    let stage = forwarding().await;
    let login = stage.agent.login().await;
    stage.call(&login.access, "read_ticket", json!({"id": "1", "note": "a&admin=1#b"})).await;
    assert_eq!(
        stage.received.lock().unwrap().pop().unwrap().0,
        "/tickets/1?note=a%26admin%3D1%23b"
    );
    let injected = json!({"id": "1", "X-Note": "a\r\nAuthorization: Bearer other"});
    tool_error(&stage.call(&login.access, "read_ticket", injected).await);
    assert!(stage.received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn sign_in_events_are_logged_and_no_token_code_or_secret_is() {
    let mut stage = forwarding().await;
    let agent = &stage.agent;
    let registered = agent.register_with(json!({"redirect_uris": [REDIRECT_URI]})).await.json;
    let client_secret = registered["client_secret"].as_str().unwrap().to_owned();
    let first = agent.login().await;
    let code = agent.code(&first.client, &[]).await;
    agent.redeem(&first.client, &code, &[("code_verifier", "wrong")]).await;
    let second = agent.race(&first, 2).await;
    let jwt = stage.provider.jwt(json!({"aud": "other"}));
    for token in [&second.access, &second.refresh, &jwt] {
        stage.call(token, "status", json!({"code": 500})).await;
    }
    agent.revoke(&first.client, &first.access).await;
    stage.provider.state().answer = json!({"access_token": ["malformed"]});
    assert_eq!(agent.refresh(&second).await.status, 503);
    assert_eq!(agent.refresh(&second).await.status, 400, "and the provider quotes the spent token");
    stage.terminate().await;

    let log = stage.log();
    let ours =
        [first.access, first.refresh, second.access, second.refresh, code, jwt, client_secret];
    let settings = [CLIENT_SECRET, "canary", VERIFIER].map(String::from);
    for secret in ours.iter().chain(&settings).chain(&stage.provider.state().issued) {
        assert!(!log.contains(secret), "{secret} is in {log}");
    }
    let audit = stage.audit();
    for (event, outcome) in [
        ("sign_in", "ok"),
        ("token", "ok"),
        ("refresh", "ok"),
        ("refresh", "repeated"),
        ("revoke", "ok"),
        ("refresh", "refused"),
    ] {
        let line = audit.iter().find(|line| line["event"] == event && line["outcome"] == outcome);
        assert_eq!(line.unwrap()["user"], "ada@example.com");
        assert!(first.client.starts_with(line.unwrap()["client"].as_str().unwrap()));
    }
}
