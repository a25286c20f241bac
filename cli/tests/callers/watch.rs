//! `--watch`, behind sign-in.

use toolquay_testkit::{CLIENT_ID, CLIENT_SECRET, eventually};

use crate::stage::{KEY, OAUTH, Stage, lines};

const WATCH: [&str; 5] = ["-f", "profile.yaml", "-f", "sso.yaml", "--watch"];

/// Writes the Secret of sign-in as a manifest, with these keys beside the provider's.
fn write_secret(stage: &Stage, keys: &str) {
    let data =
        format!("clientId: {CLIENT_ID}, clientSecret: '{CLIENT_SECRET}', issuerUrl: PROVIDER_URL");
    let head = "apiVersion: v1, kind: Secret, metadata: {name: sso}";
    stage.write("sso.yaml", &format!("{{{head}, stringData: {{{data}, {keys}}}}}"));
}

async fn logged(stage: &Stage, text: &str) {
    eventually(text, async || stage.log().contains(text)).await;
}

#[tokio::test]
async fn a_reload_takes_up_changed_sign_in_secrets_and_stops_without_them() {
    let mut stage = Stage::new().await;
    stage.profile(&format!("auth: {{{OAUTH}}}"), "", &[]);
    write_secret(&stage, &format!("keys: {KEY}"));
    stage.serve_with(1, &WATCH).await;
    let old = stage.agent.login().await;

    write_secret(&stage, &format!("keys: another-{KEY}"));
    logged(&stage, "reloaded").await;
    assert_eq!(stage.agent.refresh(&old).await.json["error"], "invalid_client");
    let new = stage.agent.login().await;
    assert_eq!(stage.agent.call(&new.access).await.status, 200);

    write_secret(&stage, "");
    logged(&stage, "nothing is served").await;
    assert_eq!(stage.agent.call(&new.access).await.status, 503);
}

#[tokio::test]
async fn a_rule_that_is_revoked_beside_a_typo_stops_serving() {
    let mut stage = Stage::new().await;
    let ruled = |who| format!("auth: {{{OAUTH}}}, access: [{{who: {who}, tools: ['*']}}]");
    stage.profile(&ruled("{anyone: true}"), "", &[]);
    write_secret(&stage, &format!("keys: {KEY}"));
    stage.serve_with(1, &WATCH).await;
    let login = stage.agent.login().await;
    assert_eq!(stage.agent.call(&login.access).await.status, 200);

    stage.profile(&ruled("{groups: [leads]}"), "timout: 5s", &[]);
    logged(&stage, "nothing is served").await;
    assert_eq!(stage.agent.call(&login.access).await.status, 503);
}

#[tokio::test]
async fn log_lines_keep_the_targets_that_users_filter_by() {
    let mut stage = Stage::new().await;
    stage.profile("auth: {none: {}}", "", &[]);
    stage.serve_with(1, &["-f", "profile.yaml", "--watch"]).await;
    stage.profile("auth: {none: {}}, instructions: changed", "", &[]);
    logged(&stage, "reloaded").await;
    stage.terminate().await;

    let log = lines(&stage.log());
    for (message, target) in [
        ("serving", "toolquay::commands::serve"),
        ("reloaded", "toolquay::watch"),
        ("stopping", "toolquay::transport::listener"),
    ] {
        let line = log.iter().find(|line| line["message"] == message).unwrap();
        assert_eq!(line["target"], target);
    }
}
