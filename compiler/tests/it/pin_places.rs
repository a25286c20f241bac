//! A pin is filled wherever the document declares it, and only with a value that fits there.

use proptest::prelude::*;
use serde_json::{Value, json};
use toolquay_compiler::Catalog;

use crate::support::*;

fn by_claim() -> Value {
    json!({"arguments": {"org_id": {"fromClaim": "org"}}})
}

/// The query and the JSON body that a caller with this claim sends.
fn send(catalog: &Catalog, arguments: Value, claim: Value) -> Result<(String, Value), String> {
    let request = guarded_request(catalog, 0, &arguments, &claim)?;
    let body = request.body.map(|body| serde_json::from_slice(&body).unwrap());
    Ok((request.query, body.unwrap_or_default()))
}

fn holder() -> Value {
    json!({"properties": {"org_id": {"type": "integer"}}})
}

/// `Event` with `count` variants, of which only the last has `own`.
fn events(count: usize, has_mapping: bool, own: &Value) -> Value {
    let mut schemas =
        json!({"Event": {"properties": {"kind": {}}, "discriminator": {"propertyName": "kind"}}});
    for index in 1..=count {
        let name = format!("V{index}");
        let own = if index == count { own } else { &json!({"properties": {"other": {}}}) };
        schemas[&name] = json!({"allOf": [named("Event"), own]});
        if has_mapping {
            schemas["Event"]["discriminator"]["mapping"][&name] = named(&name)["$ref"].clone();
        }
    }
    schemas
}

#[test]
fn a_pin_is_sent_however_many_variants_a_discriminator_has() {
    let (top, nested) = (named("Event"), json!({"properties": {"event": named("Event")}}));
    let within = json!({"properties": {"owner": holder()}});
    for (count, has_mapping) in [(32, true), (33, true), (33, false), (200, true), (200, false)] {
        for (schema, own, expected) in [
            (&top, holder(), json!({"org_id": 7})),
            (&top, within.clone(), json!({"owner": {"org_id": 7}})),
            (&nested, holder(), json!({"event": {"org_id": 7}})),
        ] {
            let document = document(
                "/",
                body("application/json", schema.clone()),
                events(count, has_mapping, &own),
            );
            let (whole, cut) = whole_and_cut(&document, by_claim());
            for catalog in [whole, cut] {
                assert_eq!(send(&catalog, json!({}), json!("7")).unwrap().1, expected, "{count}");
                assert!(
                    send(&catalog, json!({}), Value::Null).unwrap_err().contains("needs the claim")
                );
            }
        }
    }
}

#[test]
fn a_pin_is_found_where_the_input_schema_leaves_it_out() {
    let titled = |mut schema: Value| {
        schema["properties"]["title"] = json!({});
        schema
    };
    let narrowed = json!({"properties": {"data": {"type": "object"}}, "oneOf": [{"properties": {"data": holder()}}, {}]});
    for (schema, arguments, expected) in [
        (
            titled(json!({"if": {"required": ["title"]}, "then": holder()})),
            json!({}),
            json!({"org_id": 7}),
        ),
        (titled(json!({"dependentSchemas": {"title": holder()}})), json!({}), json!({"org_id": 7})),
        (titled(json!({"oneOf": [named("Event"), {}]})), json!({}), json!({"org_id": 7})),
        (
            titled(json!({"patternProperties": {"^x": holder()}})),
            json!({"x": {}}),
            json!({"x": {"org_id": 7}}),
        ),
        (
            json!({"type": "array", "contains": holder()}),
            json!({"body": [{}]}),
            json!([{"org_id": 7}]),
        ),
        (narrowed, json!({}), json!({"data": {"org_id": 7}})),
    ] {
        let document =
            document("/", body("application/json", schema.clone()), events(2, true, &holder()));
        let catalog = catalog(document, by_claim());
        assert_eq!(send(&catalog, arguments, json!(7)).unwrap().1, expected, "{schema}");
    }
}

#[test]
fn what_cannot_be_read_is_not_sent_without_the_pin() {
    let missing = json!({"$ref": "elsewhere.yaml"});
    let mut document = document(
        "/",
        body("application/json", json!({"properties": {"owner": missing, "title": {}}})),
        events(1100, true, &holder()),
    );
    document["paths"]["/variant"]["post"] =
        body("application/json", json!({"properties": {"a": {}}, "oneOf": [missing, {}]}));
    document["paths"]["/many"]["post"] = body("application/json", named("Event"));
    document["paths"]["/known"]["post"] =
        body("application/json", json!({"properties": {"owner": missing, "org_id": {}}}));
    let catalog = catalog(document, by_claim());

    assert!(send(&catalog, json!({"title": "a"}), json!(7)).is_ok());
    assert!(
        send(&catalog, json!({"owner": {}}), json!(7)).unwrap_err().contains("too little is known")
    );
    let skipped: Vec<_> =
        catalog.skipped().iter().map(|it| (it.operation.as_str(), it.reason.as_str())).collect();
    let reason = "part of its body cannot be read, and may have a pinned argument";
    assert_eq!(skipped, [("POST /variant", reason), ("POST /many", reason)]);
    // Where the pin has a place, the request carries it whatever else the body holds.
    let known = guarded_request(&catalog, 1, &json!({"owner": {}}), &json!(7));
    assert_eq!(known.unwrap().body.unwrap(), br#"{"owner":{},"org_id":7}"#);
}

fn with_query_pin(mut operation: Value, schema: Value) -> Value {
    operation["parameters"] = json!([{"name": "org_id", "in": "query", "schema": schema}]);
    document("/", operation, json!({}))
}

#[test]
fn no_spelling_of_an_edit_points_at_a_pin() {
    let catalog =
        catalog(with_query_pin(body("application/json", json!({})), json!({})), by_claim());
    for edit in [
        json!({"Op": "replace", "Path": "/org_id"}),
        json!({"OP": "move", "FROM": "/owner/orgId", "path": "/title"}),
        json!({"operationType": 2, "path": "org_id"}),
        json!({"op": "replace", "path": ["owner", "org_id"]}),
        json!({"op": "replace", "path": "urn:example:2.0:User:org_id"}),
        json!({"op": "remove", "path": "members[org_id eq 7]"}),
        json!({"op": "replace", "path": "", "value": {}}),
    ] {
        for body in [json!([edit]), json!({"Operations": [edit]})] {
            assert!(
                send(&catalog, json!({"body": body}), json!(7))
                    .unwrap_err()
                    .contains("set by the server"),
                "{edit}"
            );
        }
    }
    for harmless in
        [json!({"Op": "replace", "Path": "/title"}), json!({"path": "/org_id/logo.png"})]
    {
        assert!(send(&catalog, json!({"body": [harmless]}), json!(7)).is_ok(), "{harmless}");
    }
}

#[test]
fn an_edit_is_recognised_by_its_media_type_and_as_a_whole_body() {
    let listed = catalog(
        with_query_pin(body("application/json-patch+json", json!({})), json!({})),
        by_claim(),
    );
    assert!(send(&listed, json!({"body": [{"path": "/org_id"}]}), json!(7)).is_err());
    let one = body("application/json", json!({"properties": {"op": {}, "path": {}}}));
    let one = catalog(with_query_pin(one, json!({})), by_claim());
    assert!(send(&one, json!({"op": "remove", "path": "/org_id"}), json!(7)).is_err());
    assert!(send(&one, json!({"op": "remove", "path": "/title"}), json!(7)).is_ok());
}

#[test]
fn a_form_that_is_given_as_text_cannot_name_a_pin() {
    let form = body("application/x-www-form-urlencoded", json!({"type": "string"}));
    let catalog =
        catalog(with_query_pin(form, json!({})), json!({"arguments": {"org_id": {"value": 7}}}));
    assert!(request(&catalog, json!({"body": "a=1&org%5Fid=8"})).is_err());
    assert!(request(&catalog, json!({"body": "a=1;org_id=8"})).is_err());
    assert!(request(&catalog, json!({"body": "a=org_id"})).is_ok());
}

#[test]
fn another_spelling_of_the_object_that_holds_a_pin_is_refused() {
    let schema = json!({"properties": {"query": {"properties": {"filter": holder()}}}, "additionalProperties": true});
    let catalog = catalog(document("/", body("application/json", schema), json!({})), by_claim());
    for arguments in
        [json!({"query": {}, "Query": null}), json!({"query": {"filter": {}, "FILTER": {}}})]
    {
        assert!(send(&catalog, arguments, json!(7)).unwrap_err().contains("did you mean"));
    }
}

#[test]
fn a_fixed_value_that_does_not_fit_its_schema_stops_the_profile() {
    let fault = |schema: Value, value: Value| {
        let compiled = try_compile(
            with_query_pin(json!({}), schema),
            json!({"arguments": {"org_id": {"value": value}}}),
        );
        let prefix =
            "backend api: arguments.org_id: its value does not fit op's argument \"org_id\": ";
        compiled.err().map(|error| error.to_string().strip_prefix(prefix).unwrap().to_owned())
    };
    let (integer, list) = (
        json!({"type": "integer", "maximum": 9}),
        json!({"type": "array", "items": {"type": "integer"}}),
    );
    for (schema, value, expected) in [
        (&integer, json!("acme"), Some("it is not of type \"integer\"")),
        (&integer, json!(10), Some("it is greater than the maximum of 9")),
        (
            &json!({"enum": ["full", "brief"]}),
            json!("ful"),
            Some("it must be one of [\"full\",\"brief\"]"),
        ),
        (&list, json!([]), Some("an empty list or object would not be sent")),
        (&integer, json!("9"), None),
        (&list, json!("7"), None),
        (&json!({"type": "string"}), json!(7), None),
    ] {
        assert_eq!(fault(schema.clone(), value).as_deref(), expected);
    }
    let nested = document("/", body("application/json", json!({"items": holder()})), json!({}));
    let error =
        try_compile(nested, json!({"arguments": {"org_id": {"value": "acme"}}})).unwrap_err();
    assert!(error.to_string().contains("argument \"body.org_id\""), "{error}");
}

#[test]
fn a_tools_own_pin_wins_over_a_value_of_its_backend_that_would_not_fit() {
    let own = json!([{"operation": "op", "arguments": {"org_id": {"value": 7}}}]);
    let backend = json!({"arguments": {"org_id": {"value": "acme"}}, "tools": own});
    let catalog = catalog(with_query_pin(json!({}), json!({"type": "integer"})), backend);
    assert_eq!(request(&catalog, json!({})).unwrap().query, "org_id=7");
}

#[test]
fn a_claim_that_does_not_fit_its_schema_refuses_the_call_and_is_not_quoted() {
    let schema = json!({"type": "string", "pattern": "^[a-z]+$"});
    let catalog = catalog(with_query_pin(json!({}), schema), by_claim());
    assert_eq!(send(&catalog, json!({}), json!("acme")).unwrap().0, "org_id=acme");
    assert_eq!(
        send(&catalog, json!({}), json!("*")).unwrap_err(),
        "this tool needs the claim \"org\" of your sign-in, which has no usable value: it does not match \"^[a-z]+$\""
    );
}

/// Keycloak has a `realm` in its paths, and an object of that name within some bodies.
#[test]
fn an_unrelated_field_of_a_pins_name_refuses_only_the_calls_that_have_its_object() {
    let fields = json!({"properties": {"title": {}, "roles": holder()}});
    let document = with_query_pin(body("application/json", fields), json!({"type": "string"}));
    let catalog = catalog(&document, by_claim());
    let sent = send(&catalog, json!({"title": "a"}), json!("acme")).unwrap();
    assert_eq!(sent, ("org_id=acme".into(), json!({"title": "a"})));
    let refusal = send(&catalog, json!({"roles": {}}), json!("acme")).unwrap_err();
    assert!(refusal.ends_with("it is not of type \"integer\""), "{refusal}");

    let fixed = |key: &str| try_compile(&document, json!({"arguments": {key: {"value": "acme"}}}));
    let error = fixed("org_id").unwrap_err().to_string();
    assert!(error.ends_with("pin only the argument, as org_id__query"), "{error}");
    assert!(fixed("org_id__query").is_ok());
}

/// Schemas that declare `org_id` somewhere, behind any mix of what can hide a property.
fn hiding_places() -> impl Strategy<Value = Value> {
    let leaves =
        [holder(), named("Event"), json!({"allOf": [{"properties": {"a": {}}}, holder()]})];
    prop::sample::select(leaves.to_vec()).prop_recursive(4, 8, 1, |inner| {
        (0..8, inner).prop_map(|(kind, inner)| match kind {
            0 | 1 => json!({"properties": {"a": inner}}),
            2 => json!({"type": "array", "items": inner}),
            3 => json!({"additionalProperties": inner}),
            4 => json!({"oneOf": [{"type": "string"}, inner]}),
            5 => json!({"properties": {"b": {}}, "anyOf": [inner, {}]}),
            6 => json!({"properties": {"b": {}}, "else": inner}),
            _ => json!({"patternProperties": {".": inner}}),
        })
    })
}

#[test]
fn every_request_of_a_pinned_tool_carries_the_pin_or_is_not_sent() {
    const KEYS: &[&str] = &["a", "a", "b", "body", "A", "org_id", "OrgId"];
    let arguments = prop::collection::vec((prop::sample::select(KEYS), json_of(KEYS)), 0..3);
    let calls = prop::collection::vec(arguments.prop_map(Value::from_iter), 20);
    let sent = std::cell::Cell::new(0);
    proptest!(seeded(200), |(schema in hiding_places(), has_mapping: bool, calls in calls)| {
        let document = document("/", body("application/json", schema), events(33, has_mapping, &holder()));
        // Some mixes contradict themselves, and are refused because the pin has no place.
        prop_assume!(try_compile(&document, by_claim()).is_ok());
        let (whole, cut) = whole_and_cut(&document, by_claim());
        for arguments in calls {
            prop_assert!(send(&whole, arguments.clone(), Value::Null).is_err());
            let outcome = send(&whole, arguments.clone(), json!(4711));
            prop_assert_eq!(&send(&cut, arguments, json!(4711)), &outcome);
            let Ok((_, body)) = outcome else { continue };
            let body = body.to_string().to_lowercase().replace('_', "");
            let pins = body.matches("\"orgid\":4711").count();
            prop_assert!(pins > 0 && pins == body.matches("\"orgid\":").count(), "{}", body);
            sent.set(sent.get() + 1);
        }
    });
    assert!(sent.get() > 300, "only {sent:?} requests were built");
}
