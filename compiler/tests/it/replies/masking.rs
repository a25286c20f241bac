//! A credential is masked after shaping, and the rest of the reply stays as it was.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn masked(secrets: &Secrets, status: u16, reply: Value) -> String {
    let result = result_with(secrets, &Value::Null, status, &[JSON], reply.to_string().as_bytes());
    let shown = text(&result);
    shown[shown.find('{').unwrap()..].to_owned()
}

fn basic(username: &str, password: &str) -> Secrets {
    Secrets::basic(username, password, &BASE64_STANDARD.encode(format!("{username}:{password}")))
}

#[test]
fn a_key_that_is_the_name_of_a_field_does_not_defeat_its_exclude() {
    let body = br#"{"social_security_number": "CANARY", "name": "x"}"#;
    for key in ["social_security_number", "security_number\"", "social"] {
        for status in [200, 409] {
            let output = json!({"exclude": ["social_security_number"]});
            let result = result_with(&Secrets::key("X-Key", key), &output, status, &[JSON], body);
            assert!(text(&result).ends_with(r#"{"name":"x"}"#), "{result}");
        }
    }
}

#[test]
fn masked_json_is_valid() {
    for (key, reply, expected) in [
        ("123456789012", json!({"n": [-91234567890129_i64]}), r#"{"n":["[redacted]"]}"#),
        ("nabc123", json!({"t": "a\nabc123"}), r#"{"t":"a[redacted]"}"#),
        ("abc\":\"def", json!({"abc": "def"}), r#"{"[redacted]":"[redacted]"}"#),
        ("abc123\\", json!({"t": "abc123\"é"}), r#"{"t":"[redacted]é"}"#),
    ] {
        assert_eq!(masked(&Secrets::key("key", key), 200, reply), expected);
    }
    let body = br#"{"t":"\ud83d\ude00-key"}"#;
    let result = result_with(&Secrets::key("key", "de00-key"), &Value::Null, 200, &[JSON], body);
    assert_eq!(result["structuredContent"]["t"], "[redacted]");
}

#[test]
fn a_secret_that_could_be_a_word_is_masked_in_errors_and_as_its_own_value() {
    let secrets = Secrets::key("api_key", "admin");
    let data =
        json!({"role": "admin", "url": "/api_key/admin?sort_api_key=admin", "t": "administer"});
    assert_eq!(masked(&secrets, 200, data.clone()), data.to_string());
    assert_eq!(
        masked(&secrets, 401, json!({"t": "bad key\nadmin; ask an administrator"})),
        r#"{"t":"bad key\n[redacted]; ask an administrator"}"#
    );
    for echo in [
        json!({"next": "/admin?api_key=@&page=2"}),
        json!({"next": "%2Fadmin%3Fapi_key%3D@"}),
        json!({"headers": {"Api-Key": ["@"]}}),
        json!({"HTTP_API_KEY": "@"}),
        json!({"name": "apiKey", "value": "@"}),
    ] {
        let reply = echo.to_string().replace('@', "admin").parse().unwrap();
        assert_eq!(masked(&secrets, 200, reply), echo.to_string().replace('@', "[redacted]"));
    }
    let reply = json!({"id": 42, "authorization": "Bearer 42"});
    assert_eq!(
        masked(&Secrets::key("authorization", "Bearer 42"), 200, reply),
        r#"{"id":42,"authorization":"[redacted]"}"#
    );
}

#[test]
fn a_key_is_masked_without_its_scheme_or_its_padding() {
    for stored in ["token @", "Token token=\"@\"", "account:@", "@=="] {
        let secrets = Secrets::key("authorization", &stored.replace('@', "canary0123456"));
        let shown = masked(&secrets, 200, json!({"token": "canary0123456"}));
        assert_eq!(shown, r#"{"token":"[redacted]"}"#, "{stored}");
    }
}

#[test]
fn a_word_ends_at_12_bytes_or_at_6_with_a_digit_in_it() {
    for (key, is_shown) in
        [("abcdefghijk", true), ("abcdefghijkl", false), ("abc12", true), ("abc123", false)]
    {
        let shown = masked(&Secrets::key("key", key), 200, json!({"t": key}));
        assert_eq!(shown.contains(key), is_shown, "{key}");
    }
}

#[test]
fn basic_masks_a_key_in_either_half_and_leaves_names_and_links_alone() {
    let link = [JSON, ("link", "</admin/users?page=2>")];
    let body = r#"{"by":"ann@example.com","url":"/admin","echo":"ann@example.com:admin"}"#;
    let secrets = basic("ann@example.com", "admin");
    let result = result_with(&secrets, &Value::Null, 200, &link, body.as_bytes());
    assert_eq!(text(&result), body.replace("ann@example.com:admin", "[redacted]"));
    assert_eq!(result["content"][1]["text"], "link: </admin/users?page=2>");

    let echo = masked(&basic("short", "X"), 200, json!({"user": "short", "size": "short"}));
    assert_eq!(echo, r#"{"user":"[redacted]","size":"short"}"#);
    for (username, password) in [
        ("sk_live_01", ""),
        ("sk_live_01", "X"),
        ("sk_live_01", "x-oauth-basic"),
        ("api", "sk_live_01"),
    ] {
        let shown = masked(&basic(username, password), 200, json!({"api": "X sk_live_01"}));
        assert_eq!(shown, r#"{"api":"X [redacted]"}"#);
    }
}

#[test]
fn neither_a_transform_nor_a_cut_brings_a_key_to_light() {
    let secrets = Secrets::key("key", "canary[0123456789]");
    let output = json!({"transforms": [{"field": "t", "type": "html_to_markdown"}]});
    let body = br#"{"t": "can<span>ary</span>[01234<!-- -->56789]"}"#;
    assert_eq!(text(&result_with(&secrets, &output, 200, &[JSON], body)), r#"{"t":"[redacted]"}"#);

    // Across the end of what an error shows, and across two pieces of the search.
    for (status, edge) in [(500, 8 << 10), (200, 256 << 10)] {
        for start in (edge - 20..=edge).step_by(5) {
            let body = format!("{}canary%5B0123456789%5D{}", "!".repeat(start), "!".repeat(99));
            let headers = [("content-type", "text/plain")];
            let result = result_with(&secrets, &Value::Null, status, &headers, body.as_bytes());
            assert!(!text(&result).contains("!c"), "{start}");
        }
    }
}

#[test]
fn a_file_keeps_its_length_and_loses_the_key() {
    let secrets = Secrets::key("key", "Canary01");
    let headers = [("content-type", "application/x-Canary01")];
    let result = result_with(&secrets, &Value::Null, 200, &headers, b"\xff\xa8Canary01\0");
    let file = &result["content"][0]["resource"];
    assert_eq!(file["blob"], BASE64_STANDARD.encode(b"\xff\xa8xxxxxxxx\0"));
    assert_eq!(file["mimeType"], "application/octet-stream");
}

#[test]
fn six_layers_of_escapes_are_undone_and_a_word_with_more_is_masked() {
    for (layers, other) in [(6, "other%25252525252F01"), (7, "[redacted]")] {
        let slash = format!("%{}2F", "25".repeat(layers - 1));
        let reply = json!({"t": format!("see canary{slash}01 and other{slash}01")});
        let shown = masked(&Secrets::key("key", "canary/01"), 200, reply);
        assert_eq!(shown, json!({"t": format!("see [redacted] and {other}")}).to_string());
    }
}
