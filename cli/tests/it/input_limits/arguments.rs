//! What a caller may send, and calls that are costly to check or to explain.

use super::*;
use crate::support::{Backend, Server, error_text, request};

/// The tool `op` of `document`, before a backend that takes everything.
struct Served(Server, #[expect(dead_code, reason = "removed when dropped")] Files);

impl Served {
    async fn start(document: Value, mut backend: Value) -> Self {
        backend["endpoint"] = Backend::ok().await.url.into();
        let files = profile(document.to_string(), backend);
        Self(
            Server::start(capped(
                &files,
                Caps { mebibytes: 512, ..SMALL },
                &["-f", "profile.yaml"],
            ))
            .await,
            files,
        )
    }

    /// With the one argument `v`.
    async fn taking(schema: Value, schemas: Value) -> Self {
        Self::start(taking(json!({"properties": {"v": schema}}), schemas), json!({})).await
    }

    async fn accepts(&self, arguments: Value) {
        let result = self.0.call("op", arguments).await;
        assert_eq!(result["isError"], false, "{result}");
    }

    async fn refuses(&self, arguments: Value, message: &str) {
        let result = self.0.call("op", arguments).await;
        assert!(error_text(&result).contains(message), "{result}");
    }
}

/// The argument `v`, as `levels` objects around `innermost`.
fn nested(levels: usize, innermost: Value) -> Value {
    (0..=levels).fold(innermost, |inner, _| json!({"v": inner}))
}

#[tokio::test]
async fn a_batch_has_100_messages() {
    let served = Served::taking(json!({}), json!({})).await;
    let batch = |count| Value::from(vec![request("ping", json!({})); count]);
    assert_eq!(served.0.post(&[], &batch(100)).await.1.as_array().unwrap().len(), 100);
    let (_, refusal) = served.0.post(&[], &batch(101)).await;
    assert!(refusal["error"]["message"].as_str().unwrap().contains("100"), "{refusal}");
}

#[tokio::test]
async fn an_argument_nests_32_levels() {
    let served = Served::taking(json!({}), json!({})).await;
    served.accepts(nested(32, 1.into())).await;
    served.refuses(nested(33, 1.into()), r#"argument "v": is nested more than 32 deep"#).await;
}

#[tokio::test]
async fn a_pin_is_filled_eight_levels_deep_and_no_call_goes_deeper() {
    let schemas = json!({"0": {"properties": {"org": {}, "v": named(0)}}});
    let served =
        Served::start(taking(named(0), schemas), json!({"arguments": {"org": {"value": 1}}})).await;
    served.accepts(nested(7, json!({}))).await;
    served.refuses(nested(8, json!({})), r#""v.v.v.v.v.v.v.v.v": is nested too deeply"#).await;
    served.accepts(json!({"v": {"free": nested(20, json!({}))}})).await;
}

#[tokio::test]
async fn a_pin_with_countless_places_is_filled_as_deep_as_all_of_them_are_known() {
    let mut properties = numbered(30, |_| named(0));
    (properties["org"], properties["v"]) = (json!({}), named(0));
    let document =
        taking(json!({"properties": {"v": named(0)}}), json!({"0": {"properties": properties}}));
    let served = Served::start(document, json!({"arguments": {"org": {"value": 1}}})).await;
    served.accepts(nested(2, json!({}))).await;
    served.refuses(nested(3, json!({})), r#""v.*.*.*": is nested too deeply"#).await;
}

#[tokio::test]
async fn a_form_repeats_16_mib_of_keys() {
    let form =
        json!({"schema": {"properties": {"v": {}}}, "encoding": {"v": {"style": "deepObject"}}});
    let mut document = taking(json!({}), json!({}));
    document["paths"]["/"]["post"]["requestBody"]["content"] =
        json!({"application/x-www-form-urlencoded": form});
    let served = Served::start(document, json!({})).await;
    let items = |count| json!({"v": {"k".repeat((16 << 10) - 1): vec![0; count]}});
    served.accepts(items(1024)).await;
    served
        .refuses(items(1025), r#"argument "v": would repeat its keys for more than 16 MiB"#)
        .await;
}

#[tokio::test]
async fn a_call_picks_100_fields_of_200_bytes() {
    let tools = json!({"tools": [{"operation": "op", "replies": {"pickFields": true}}]});
    let served = Served::start(taking(json!({}), json!({})), tools).await;
    let picking = |count, size| json!({"reply_fields": vec!["a".repeat(size); count]});
    served.accepts(picking(100, 200)).await;
    for past in [picking(101, 200), picking(100, 201)] {
        served.refuses(past, "up to 100 paths of up to 200 bytes").await;
    }
}

#[tokio::test]
async fn a_pattern_is_enforced_up_to_2000_atoms_and_a_tool_has_50_000() {
    let repeating = |count: usize| json!({"pattern": format!("a{{{count}}}")});
    let mut patterns = numbered(2000, |_| repeating(2000));
    patterns["0"] = repeating(2001);
    let served = Served::start(taking(json!({"properties": patterns}), json!({})), json!({})).await;
    served.accepts(json!({"0": "b", "26": "b"})).await;
    served.refuses(json!({"25": "b"}), "does not match").await;
}

#[tokio::test]
async fn faults_under_nested_alternatives_are_explained_only_while_they_are_few() {
    let form =
        |n: usize| json!({"type": "object", "properties": {"v": named(0), n.to_string(): {}}});
    let served =
        Served::taking(named(0), json!({"0": {"anyOf": Vec::from_iter((0..20).map(form))}})).await;
    served.accepts(nested(31, json!({}))).await;
    served.refuses(nested(2, 1.into()), r#"argument "v.v.v": the value is not of type"#).await;
    for levels in [4, 31] {
        served.refuses(nested(levels, 1.into()), "too many possible forms").await;
    }
    let link = |n: usize| {
        if n < 20 { json!({"anyOf": vec![named(n + 1); 8]}) } else { json!({"type": "string"}) }
    };
    let served = Served::taking(named(0), numbered(21, link)).await;
    served.refuses(json!({"v": 1}), "too many possible forms").await;
}

#[tokio::test]
async fn of_a_million_faults_only_the_first_is_looked_for() {
    let served =
        Served::taking(json!({"items": {"enum": Vec::from_iter(1..5000)}}), json!({})).await;
    served.refuses(json!({"v": vec![0; 1_000_000]}), r#"argument "v.0": must be one of"#).await;
}

#[tokio::test]
async fn a_number_of_any_size_is_checked_without_being_expanded() {
    let served =
        Served::taking(json!({"items": {"type": "integer", "multipleOf": 0.5}}), json!({})).await;
    let numbers = format!(r#"{{"v": [1e999999, {}.0]}}"#, "7".repeat(1 << 20));
    served.accepts(serde_json::from_str(&numbers).unwrap()).await;
}
