//! A value cannot take a call to an operation that is closed to its caller.

use serde_json::json;

use crate::stage::{JWT, Stage, tool_error};

const DOCUMENT: &str = r#"
openapi: 3.1.0
paths:
  /users/{id}: {get: {operationId: get_user}}
  /users/export: {get: {operationId: export_users}}
  /users/{id}/keys: {get: {operationId: list_keys}}
  /users/{id}/tokens: {get: {operationId: list_tokens}}
"#;

async fn stage(more: &str) -> Stage {
    let mut stage = Stage::new().await;
    stage.write("desk.yaml", DOCUMENT);
    let access = "access: [
        {who: {groups: [support]}, tools: [get_user]},
        {who: {groups: [support]}, tools: [list_keys], scopes: [keys]},
        {who: {groups: [admins]}, tools: ['*']}]";
    stage.profile(
        &format!("auth: {{{JWT}}}, {access}, {more}"),
        "exclude: [{pathPattern: tokens}]",
        &[],
    );
    stage.serve(1).await;
    stage
}

#[tokio::test]
async fn a_value_reaches_only_what_the_caller_may_call_and_a_refusal_is_audited() {
    let mut stage = stage("").await;
    let [support, admin] =
        ["support", "admins"].map(|it| stage.provider.jwt(json!({"groups": [it]})));
    for (token, id) in [(&support, "export"), (&support, "7/keys"), (&admin, "7/tokens")] {
        assert_eq!(
            tool_error(&stage.call(token, "get_user", json!({"id": id})).await),
            "get_user was not called: with these values, a server could take the request for \
             another operation, which is not available to you."
        );
    }
    stage.call(&support, "get_user", json!({"id": "group/ada"})).await;
    stage.call(&admin, "get_user", json!({"id": "export"})).await;
    let received: Vec<String> =
        stage.received.lock().unwrap().iter().map(|it| it.0.clone()).collect();
    assert_eq!(received, ["/users/group%2Fada", "/users/export"]);

    stage.terminate().await;
    let outcomes: Vec<_> = stage.audit().iter().map(|line| line["outcome"].clone()).collect();
    assert_eq!(outcomes, ["forbidden", "forbidden", "forbidden", "ok", "ok"]);
}

#[tokio::test]
async fn search_and_the_command_line_refuse_the_same() {
    let stage = stage("catalog: {mode: Search}").await;
    let token = stage.provider.jwt(json!({"groups": ["support"]}));
    let call = json!({"name": "get_user", "arguments": {"id": "export.json"}});
    assert!(
        tool_error(&stage.call(&token, "call_read_tool", call).await).contains("another operation")
    );

    let call = ["call", "get_user", "-f", "profile.yaml", "--args", r#"{"id": "7/tokens"}"#];
    assert!(
        stage.refusal(&[&call[..], &["--dry-run"]].concat()).await.contains("another operation")
    );
    assert!(
        String::from_utf8(stage.run(&call).await.stdout).unwrap().contains("another operation")
    );
    assert!(stage.received.lock().unwrap().is_empty());
}
