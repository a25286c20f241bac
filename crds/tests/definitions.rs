//! Generates the CustomResourceDefinitions from the Rust types, and holds the checked-in copies to
//! them. `UPDATE_CRDS=1 cargo test -p toolquay-crds` rewrites the copies.

mod blanks;
mod reference;

use std::{env, fs, path::Path};

use kube::CustomResourceExt;
use serde_json::{Value, json};
use toolquay_crds::{BackendAuth, Blanks, FieldPath, McpProfile};

/// Helm reads only files inside the chart, and kustomize only files beside the kustomization.
const COPIES: [&str; 2] = ["definitions.yaml", "../charts/toolquay/files/definitions.yaml"];

const HEADER: &str = "# Generated from crds/src by `UPDATE_CRDS=1 cargo test -p toolquay-crds`.\n";

fn definitions() -> [Value; 2] {
    let kinds = [(McpProfile::crd(), Blanks::PROFILE), (BackendAuth::crd(), Blanks::BACKEND_AUTH)];
    kinds.map(|(definition, allowed)| {
        let mut definition = json!(definition);
        let root = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        each_schema(root, "", &mut tidy);
        blanks::refuse(&mut root["properties"]["spec"], &FieldPath::default(), &allowed);
        definition
    })
}

/// Visits `schema` and those below it, each with its path. Items and map values end in `[]`.
fn each_schema(schema: &mut Value, path: &str, visit: &mut impl FnMut(&mut Value, &str)) {
    visit(schema, path);
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (name, property) in properties {
            each_schema(property, &format!("{path}.{name}"), visit);
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner @ Value::Object(_)) = schema.get_mut(keyword) {
            each_schema(inner, &format!("{path}[]"), visit);
        }
    }
}

fn tidy(schema: &mut Value, path: &str) {
    let Value::Object(schema) = schema else { return };
    // Without `nullable`, the API server reads `field:` with no value as an absent field.
    // `blanks` brings it back for guards.
    schema.remove("nullable");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    // `kubectl explain` shows the description of a list, and that of its items would repeat it.
    if path.ends_with("[]") {
        schema.remove("description");
    }
    // `kubectl explain` wraps lines itself. Later paragraphs are for readers of the source.
    if let Some(Value::String(description)) = schema.get_mut("description") {
        let first = description.split("\n\n").next().unwrap_or_default();
        *description = first.split_whitespace().collect::<Vec<_>>().join(" ");
    }
}

fn yaml() -> String {
    let documents = definitions().map(|definition| {
        // Through text, because only JSON can write serde_json's arbitrary-precision numbers.
        let plain: serde_value::Value =
            serde_saphyr::from_str(&definition.to_string()).expect("JSON is YAML");
        let unfolded = serde_saphyr::ser_options! { prefer_block_scalars: false };
        format!(
            "---\n{}",
            serde_saphyr::to_string_with_options(&plain, unfolded).expect("plain data")
        )
    });
    HEADER.to_owned() + &documents.concat()
}

#[test]
fn checked_in_definitions_and_reference_pages_are_current() {
    let pages = definitions().map(|definition| {
        let name = definition["spec"]["names"]["singular"].as_str().unwrap();
        (format!("../docs/reference/{name}.md"), reference::page(&definition))
    });
    for (copy, text) in COPIES.map(|copy| (copy.to_owned(), yaml())).iter().chain(&pages) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(copy);
        if env::var_os("UPDATE_CRDS").is_some() {
            fs::write(&path, text).unwrap();
        }
        let current = fs::read_to_string(&path).unwrap() == *text;
        assert!(current, "{copy} is stale; run UPDATE_CRDS=1 cargo test -p toolquay-crds");
    }
}

#[test]
fn definitions_stay_far_below_the_limit_of_client_side_apply() {
    assert!(yaml().len() < 150_000, "{} bytes", yaml().len());
}

#[test]
fn every_field_is_described() {
    for mut definition in definitions() {
        let root = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        each_schema(root, "", &mut |schema, path| {
            let described = schema["description"].as_str().is_some_and(|text| !text.is_empty());
            assert!(described || path.ends_with("[]"), "{path} has no description");
        });
    }
}
