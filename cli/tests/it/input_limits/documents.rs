//! What one document may hold, and documents whose parts multiply.

use super::*;

fn with_paths(paths: Value) -> Value {
    json!({"openapi": "3.1.0", "paths": paths})
}

#[test]
fn a_schema_nests_127_levels() {
    assert_limit(
        127,
        SMALL,
        "POST / is skipped: a schema is nested more than 127 levels",
        |depth| {
            let deep = format!("{}{{}}{}", r#"{"items":"#.repeat(depth - 1), "}".repeat(depth - 1));
            of(taking("DEEP".into(), json!({})).to_string().replace(r#""DEEP""#, &deep))
        },
    );
}

#[test]
fn a_reference_leads_through_64_others() {
    assert_limit(64, SMALL, "or through more than 64 others", |hops| {
        let to = |n: usize| json!({"$ref": format!("#/x/{n}")});
        let mut document = with_paths(json!({"/": {"get": {"parameters": [to(1)]}}}));
        document["x"] = numbered(hops + 1, |n| {
            if n < hops { to(n + 1) } else { json!({"name": "a", "in": "query"}) }
        });
        of(document)
    });
}

#[test]
fn a_schema_extends_128_others() {
    assert_limit(128, SMALL, r#"schemas/128" is past the limit of 128 that one schema"#, |count| {
        let link = |n: usize| {
            let parents = Vec::from_iter((n + 1 < count).then(|| named(n + 1)));
            json!({"allOf": parents, "properties": {format!("p{n}"): named(n)}})
        };
        of(taking(named(0), numbered(count, link)))
    });
}

#[test]
fn a_tool_has_5000_arguments() {
    let message = "is skipped: it has more than 5000 arguments";
    assert_limit(5000, SMALL, message, |count| {
        let required = Vec::from_iter((0..count).map(|n| n.to_string()));
        of(taking(
            json!({"properties": numbered(count, |_| json!({})), "required": required}),
            json!({}),
        ))
    });
    assert_limit(5000, SMALL, message, |count| {
        let parameters = Vec::from_iter((0..count).map(|n| json!({"name": n, "in": "query"})));
        of(with_paths(json!({"/": {"get": {"parameters": parameters}}})))
    });
}

#[test]
fn a_path_has_8192_bytes() {
    assert_limit(8192, SMALL, "its path is longer than 8192 bytes", |size| {
        of(with_paths(json!({format!("{:/<size$}", "/{a}".repeat(2000)): {"get": {}}})))
    });
}

#[test]
fn a_document_has_100_000_operations() {
    let message =
        "/last is skipped: it and all later paths are past the limit of 100000 operations";
    assert_limit(100_000, SMALL, message, |count| {
        let item =
            |n| if n < (count - 1) / 100 { json!({"$ref": "#/x"}) } else { json!({"get": {}}) };
        let mut document = with_paths(numbered((count - 1) / 100 + (count - 1) % 100, item));
        document["paths"]["/last"] = json!({"get": {}});
        document["x"] = json!({"additionalOperations": numbered(100, |_| json!({}))});
        profile(document.to_string(), json!({"include": [{"pathPattern": "last"}]}))
    });
}

#[test]
#[ignore = "needs minutes of CPU time"]
fn the_tools_of_a_profile_take_a_gibibyte() {
    let caps = Caps { mebibytes: 2048, seconds: 600 };
    assert_limit(1024, caps, "GET 1024: with this one the tools take more than 1 GiB", |count| {
        let mut document = with_paths(numbered(count, |_| json!({"$ref": "#/x"})));
        let schema = json!({"const": "x".repeat((1 << 20) - 1024)});
        document["x"] =
            json!({"get": {"parameters": [{"name": "a", "in": "query", "schema": schema}]}});
        of(document)
    });
}

#[test]
fn a_path_pattern_compiles_to_10_mib() {
    let matching = |pattern| {
        profile(
            taking(json!({}), json!({})).to_string(),
            json!({"include": [{"pathPattern": pattern}]}),
        )
    };
    tools(&matching(r"/\w{0,150}"), SMALL).unwrap();
    let error = tools(&matching(r"/\w{0,300}"), SMALL).unwrap_err();
    assert!(error.contains("include[0].pathPattern") && error.contains("size limit"), "{error}");
}

#[test]
fn references_that_fan_out_give_a_schema_of_bounded_size() {
    let level = |n: usize| json!({"properties": numbered(10, |_| named((n + 1) % 1000))});
    let mut document = taking(named(0), numbered(1000, level));
    document["paths"]["/"]["post"]["parameters"] = json!([{"name": "org", "in": "query"}]);
    let files = profile(document.to_string(), json!({"arguments": {"org": {"value": 1}}}));
    let ran = capped(&files, SMALL, &["tools", "--json", "-f", "profile.yaml"]).output().unwrap();
    let listed: Value = serde_json::from_slice(&ran.stdout).unwrap();
    let schema = &listed["tools"][0]["inputSchema"];
    assert!(schema.to_string().len() < 32 << 10);
    assert!(schema["$defs"]["24"].is_object() && schema["$defs"]["25"].is_null());
}

#[test]
fn wide_choices_take_work_in_proportion_to_their_width() {
    let many = |branch: fn(usize) -> Value| Vec::from_iter((0..30_000).map(branch));
    for body in [
        json!({"properties": {"a": {"enum": many(|n| n.into())}}}),
        json!({"properties": {"a": {"oneOf": many(|n| json!({"const": n}))}}}),
        json!({"properties": {"a": {}}, "oneOf": many(|n| json!({"properties": {"b": {"maximum": n}}}))}),
        json!({"properties": numbered(4000, |_| json!({})), "anyOf": many(|n| json!({"required": [n.to_string()]}))}),
    ] {
        tools(&of(taking(body, json!({}))), SMALL).unwrap();
    }
}
