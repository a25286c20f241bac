//! A slip in a file opens nothing: a guard that is left empty, or written twice, is an error.

use serde_json::{Value, json};

use crate::support::{Files, NOTES, Ran, run};

const MANIFESTS: &str = "\
apiVersion: toolquay.dev/v1alpha1
kind: BackendAuth
metadata: {name: notes}
spec:
  allowedOrigins: [https://notes.test]
  allowedProfiles: [notes]
  userToken: {exchange: {audience: notes, scopes: [read]}}
---
apiVersion: toolquay.dev/v1alpha1
kind: McpProfile
metadata: {name: notes}
spec:
  backends:
    - name: notes
      endpoint: https://notes.test
      authRef: {name: notes}
      openapi: {configMapKeyRef: {name: notes, key: notes.yaml}}
      include: [{methods: [GET, POST]}]
      exclude: [{pathPattern: id}]
      arguments: {tag: {value: public}}
      tools: [{operation: list_notes, output: {exclude: [secret]}}]
  auth:
    oauth:
      provider: okta
      secretRef: {name: sso}
      allow: {groups: [staff], claims: {acr: mfa}}
  rateLimits: [{per: User, calls: 5, window: 1m}]
  access:
    - {who: {groups: [staff]}, tools: [list_notes], readOnly: true}
";

async fn tools(manifests: &str) -> Ran {
    let files = Files::new();
    files.write("notes.yaml", NOTES).write("profile.yaml", manifests);
    files.run(&["tools", "-f", "profile.yaml"]).await
}

/// The manifests as one JSON `List`.
fn as_list(manifests: &str) -> Value {
    let items = toolquay_compiler::text::values(manifests.to_owned().into()).unwrap();
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

#[track_caller]
fn assert_refused(ran: &Ran, words: &str) {
    assert!(ran.code == 2 && ran.stderr.contains(words), "{words}: {}{}", ran.stdout, ran.stderr);
}

#[tokio::test]
async fn a_guard_that_is_left_empty_is_refused_with_its_file_and_place() {
    assert_eq!(tools(MANIFESTS).await.code, 0);
    for (from, to, place) in [
        ("    - {who", "    # - {who", "access"),
        ("tools: [list_notes]", "tools: ", "access[0].tools"),
        ("tools: [list_notes]", "tools: ['']", "access[0].tools[0]"),
        ("readOnly: true", "readOnly: ~", "access[0].readOnly"),
        ("[GET, POST]", "", "backends[0].include[0].methods"),
        ("[GET, POST]", "[]", "backends[0].include[0].methods"),
        ("{methods: [GET, POST]}", "{pathPattern: ''}", "backends[0].include[0].pathPattern"),
        ("[{pathPattern: id}]", "", "backends[0].exclude"),
        ("{value: public}", "", "backends[0].arguments.tag"),
        ("value: public", "value: ''", "backends[0].arguments.tag.value"),
        ("{exclude: [secret]}", "null", "backends[0].tools[0].output"),
        ("[secret]", "", "backends[0].tools[0].output.exclude"),
        ("notes.yaml}", "notes.yaml}, digest: ", "backends[0].openapi.digest"),
        ("acr: mfa", "acr: ", "auth.oauth.allow.claims.acr"),
        ("{acr: mfa}", "{}", "auth.oauth.allow.claims"),
        ("{groups: [staff], claims: {acr: mfa}}", "", "auth.oauth.allow"),
        ("[{per: User, calls: 5, window: 1m}]", "", "rateLimits"),
        ("{audience: notes, scopes: [read]}", "", "userToken.exchange"),
    ] {
        let yaml = MANIFESTS.replace(from, to);
        let kind = if place.starts_with("userToken") { "BackendAuth" } else { "McpProfile" };
        for text in [as_list(&yaml).to_string(), yaml] {
            let words = format!("profile.yaml: {kind} notes: spec.{place}: ");
            assert_refused(&tools(&text).await, &words);
        }
    }
}

#[tokio::test]
async fn a_key_that_is_written_twice_is_refused() {
    let json = as_list(MANIFESTS).to_string();
    for (before, again, place) in [
        (r#""rateLimits""#, r#""auth": {"none": {}}"#, "items[1].spec.auth"),
        (r#""rateLimits""#, r#""\u0061uth": {"none": {}}"#, "items[1].spec.auth"),
        (r#""arguments""#, r#""exclude": [{"tags": ["a"]}]"#, "items[1].spec.backends[0].exclude"),
        (r#""userToken""#, r#""allowedProfiles": ["*"]"#, "items[0].spec.allowedProfiles"),
    ] {
        let ran = tools(&json.replace(before, &format!("{again},\n {before}"))).await;
        assert_refused(&ran, &format!("profile.yaml: {place}: the key is written twice"));
    }
    for again in ["auth", "'auth'", "!!str auth"] {
        let ran = tools(&format!("{MANIFESTS}  {again}: {{none: {{}}}}\n")).await;
        assert_refused(&ran, "auth");
    }
}

#[tokio::test]
async fn a_guard_that_has_slipped_out_of_the_spec_is_refused() {
    let split = "the document after McpProfile notes has no kind";
    for (before, slip, words) in [
        ("  access:", "---\n", split),
        ("  rateLimits:", "...\n", split),
        ("  access:", "---\n# Who may call\n---\n", split),
        ("  access:", "status:\n", "status.access: no such field; is it meant to be under spec?"),
    ] {
        assert_refused(&tools(&MANIFESTS.replace(before, &format!("{slip}{before}"))).await, words);
    }
    let appended = format!("{MANIFESTS}status:\n  rateLimits: [{{calls: 1, window: 1h}}]\n");
    assert_refused(&tools(&appended).await, "status.rateLimits: no such field");
    let ran = tools(&MANIFESTS.replace("metadata: {", "metadata: {access: [], ")).await;
    assert_refused(&ran, "metadata.access: no such field");

    let status = "{backends: [], rateLimits: PerPod}";
    let sound = format!("{MANIFESTS}status: {status}\n---\n---\nkind: Service\n---\n");
    assert_eq!(tools(&sound).await.code, 0);
}

#[tokio::test]
async fn a_document_beside_the_manifests_may_repeat_a_key() {
    let document = r#"{"openapi": "3.1.0", "x-apiVersion": 1, "x-apiVersion": 2, "paths": {}}"#;
    let files = Files::notes("https://notes.test", json!({}), json!({}));
    let ran = files.write("other.json", document).run(&["tools", "-f", "."]).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

#[tokio::test]
async fn what_kubectl_helm_and_kustomize_print_still_loads() {
    let rendered = MANIFESTS
        .replace("metadata: {", "status: {}\nmetadata: {creationTimestamp: null, labels: {}, ")
        .replace("[{per: User, calls: 5, window: 1m}]", "[]")
        .replace("  auth:\n", "  instructions: ''\n  deployment: {resources: {}}\n  auth:\n");
    let exported =
        rendered.replace("labels: {}", "uid: 7c1d, managedFields: [{fieldsV1: {'f:spec': {}}}]");
    let clean = tools(MANIFESTS).await.stdout;
    for text in [as_list(&exported).to_string(), rendered, exported] {
        let ran = tools(&text).await;
        assert_eq!(ran.stdout, clean, "{}", ran.stderr);
    }
}

/// A JSON profile with this text for its `tool_config`, and these lines of `.env`.
fn json_profile(tool_config: &str, settings: &str) -> Files {
    let files = Files::new();
    let backend = r#""server_name": "a", "endpoint": "https://a.test", "spec_file_path": "a.yaml""#;
    let profile = format!(r#"{{"backends": [{{{backend}, "tool_config": {tool_config}}}]}}"#);
    files.write("a.yaml", NOTES).write("mcp_profile_a.json", profile);
    files.write(".env", format!("AXMP_MCP_PROFILE_BASE_PATH=.\nAXMP_MCP_PROFILE_ID=a\n{settings}"));
    files
}

#[tokio::test]
async fn a_json_profile_keeps_its_nulls_and_loses_no_output_to_a_repeat() {
    let maps = |methods: &str| {
        format!(r#"{{"api_maps": [{{"path": "/notes", "methods": [{methods}]}}]}}"#)
    };
    let get = |output: &str| format!(r#"{{"method": "get", "output": {output}}}"#);
    let hiding = get(r#"{"exclude": ["secret"]}"#);
    for documented in [
        maps(&get(r#"{"include": null, "exclude": [], "transforms": null}"#)),
        r#"{"api_maps": null, "route_maps": [{"pattern": "", "methods": [], "tags": null}]}"#
            .into(),
    ] {
        let ran = json_profile(&documented, "").run(&["tools"]).await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    }
    let files = json_profile(&maps(&format!("{hiding}, {}", get("{}"))), "");
    files.run(&["import"]).await;
    assert!(files.read("a/profile.yaml").contains("secret"));

    for (methods, words) in [
        (get(r#"{"exclude": ["secret"], "exclude": []}"#), "output.exclude: the key is written"),
        (get(r#"{"exclude": [""]}"#), "api_maps[0].methods[0].output.exclude[0]: an empty string"),
        (format!("{hiding}, {}", get(r#"{"exclude": ["a"]}"#)), "methods[1].output: an earlier"),
    ] {
        assert_refused(&json_profile(&maps(&methods), "").run(&["tools"]).await, words);
    }
}

#[tokio::test]
async fn a_variable_that_guards_may_be_neither_empty_nor_set_twice() {
    let signing_in = |more: &str| {
        let settings = "AXMP_OAUTH_ISSUER_URL=https://id.test\nAXMP_OAUTH_CLIENT_ID=a\n\
                        AXMP_OAUTH_CLIENT_SECRET=b\nAXMP_MCP_USE_AUTHORIZATION=on\n";
        json_profile(r#"{"route_maps": [{}]}"#, &format!("{settings}{more}"))
    };
    assert_eq!(signing_in("AXMP_OAUTH_ALLOW={groups: [a]}").run(&["import"]).await.code, 0);
    for (lines, words) in [
        ("AXMP_OAUTH_ALLOW=", "AXMP_OAUTH_ALLOW: has no value"),
        ("AXMP_OAUTH_ALLOW=${UNSET}", "AXMP_OAUTH_ALLOW: has no value"),
        ("AXMP_OAUTH_ALLOW={groups: [a], claims: {acr: }}", "ALLOW.claims.acr: has no value"),
        (r#"AXMP_OAUTH_ALLOW={"groups": null, "claims": {"a": 1}}"#, "ALLOW.groups: has no value"),
        (r#"AXMP_OAUTH_ALLOW={"users": ["a"], "users": ["*"]}"#, "users: the key is written twice"),
        ("AXMP_OAUTH_ALLOW={users: [a]}\naxmp_oauth_allow={anyone: true}", "line 8: an earlier"),
        ("AXMP_MCP_USE_AUTHORIZATION=", "an earlier line gives AXMP_MCP_USE_AUTHORIZATION"),
    ] {
        assert_refused(&signing_in(lines).run(&["import"]).await, words);
    }

    let files = Files::notes("https://notes.test", json!({}), json!({}));
    for (name, words) in [
        ("AXMP_MCP_USE_AUTHORIZATION", "--use-authorization"),
        ("AXMP_MCP_MANIFEST_DIGEST", "the manifests have the digest"),
        ("AXMP_MCP_ALLOWED_HOSTS", "allowed host \"\""),
    ] {
        let mut command = files.command(&["-f", "profile.yaml", "--port", "0"]);
        command.env(name, "");
        assert_refused(&run(command, "").await, words);
    }
}

#[tokio::test]
async fn a_leftover_issuer_does_not_get_the_secret_of_another_provider() {
    for (provider, issuer, code) in [
        ("google", "https://sso.test/realms/main", 2),
        ("azure", "https://acme.okta.com", 2),
        ("azure", "https://login.acme.test/oauth2/default", 2),
        ("azure", "https://login.microsoftonline.com/t-1/oauth2/v2.0", 0),
        ("github", "https://git.oktave.test", 0),
        ("github", "https://github.corp.test", 0),
        ("keycloak", "https://sso.test/realms/main", 0),
    ] {
        let settings = format!(
            "AXMP_MCP_USE_AUTHORIZATION=on\nAXMP_OAUTH_CLIENT_ID=a\nAXMP_OAUTH_CLIENT_SECRET=b\n\
             AXMP_OAUTH_ALLOW={{users: [a]}}\nAXMP_OAUTH_PROVIDER={provider}\n\
             AXMP_OAUTH_ISSUER_URL={issuer}"
        );
        let ran = json_profile(r#"{"route_maps": [{}]}"#, &settings).run(&["import"]).await;
        assert_eq!((ran.code, ran.stderr.contains("remove it")), (code, code == 2), "{provider}");
    }
}
