//! Manifests as people write them, and what is said when they are wrong.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

const ENDPOINT: &str = "http://127.0.0.1:9";
const PROFILE: &str = "apiVersion: toolquay.dev/v1alpha1
kind: McpProfile
metadata: {name: notes}
spec:
  backends:
    - name: notes
      endpoint: http://127.0.0.1:9
      openapi: {configMapKeyRef: {name: notes, key: notes.yaml}}
      include:
        - {methods: [GET]}
";

async fn names(files: &Files, args: &[&str]) -> Vec<String> {
    let ran = files.run(&[&["tools", "--json"], args].concat()).await;
    let list: Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    list["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect()
}

pub(crate) fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn manifests_may_be_piped_and_a_file_may_stand_in_for_a_url() {
    let files = Files::notes(
        ENDPOINT,
        json!({"openapi": {"url": "http://127.0.0.1:9/openapi"}}),
        json!({}),
    );
    let ran = run(
        files.command(&["tools", "-f", "-", "--document", "notes=notes.yaml"]),
        &files.read("profile.yaml"),
    )
    .await;
    assert!(ran.stdout.contains("DELETE /notes/{id}"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_bundle_in_parts_serves_unless_a_part_is_damaged() {
    let bundle = gzip(
        &Files::notes(ENDPOINT, json!({"openapi": {"inline": NOTES}}), json!({}))
            .read("profile.yaml"),
    );
    let files = Files::new();
    for (index, part) in bundle.chunks(bundle.len().div_ceil(3)).enumerate() {
        files.write(&format!("bundle.json.gz.{index:03}"), part);
    }
    assert_eq!(names(&files, &["-f", "."]).await.len(), 3);
    let other = files.run(&["tools", "-f", ".", "--manifest-digest", "sha256:00"]).await;
    assert!(other.stderr.contains("not the expected sha256:00"), "{}", other.stderr);
    let damaged = files.write("bundle.json.gz.001", "damaged").run(&["tools", "-f", "."]).await;
    assert!(
        damaged.stderr.contains("bundle.json.gz: the gzip data is damaged"),
        "{}",
        damaged.stderr
    );
}

#[tokio::test]
async fn references_reach_files_in_the_profiles_directory_and_no_others() {
    let operation = |id: &str, reference: &str| json!({"post": {"operationId": id, "requestBody": {"content": {"application/json": {"schema": {"$ref": reference}}}}}});
    let document = json!({"openapi": "3.1.0", "paths": {
        "/inside": {"$ref": "paths/inside.json"},
        "/outside": operation("outside", "../../outside.yaml"),
        "/linked": operation("linked", "link.yaml"),
        "/remote": operation("remote", "http://127.0.0.1:9/note.yaml"),
    }});
    let files = Files::new();
    files.write(
        "team/profile.yaml",
        PROFILE.replace("notes.yaml", "api/notes.json").replace("{methods: [GET]}", "{}"),
    );
    files.write("team/api/notes.json", document.to_string());
    files.write(
        "team/api/paths/inside.json",
        operation("inside", "../../schemas.yaml#/Note").to_string(),
    );
    files.write(
        "team/schemas.yaml",
        "Note: {properties: {parent: {$ref: '#/Note'}, text: {type: string}}}",
    );
    files.write("outside.yaml", "properties: {leak: {}}");
    std::os::unix::fs::symlink(files.path("outside.yaml"), files.path("team/api/link.yaml"))
        .unwrap();

    let list: Value =
        serde_json::from_str(&files.run(&["tools", "--json", "-f", "team"]).await.stdout).unwrap();
    assert_eq!(list["tools"][0]["inputSchema"]["properties"]["parent"]["$ref"], "#/$defs/Note");
    let skipped: Vec<&Value> =
        list["skipped"].as_array().unwrap().iter().map(|skipped| &skipped["operation"]).collect();
    assert_eq!(skipped, ["POST /outside", "POST /linked", "POST /remote"]);
}

#[tokio::test]
async fn a_mistake_is_named_with_its_file_its_place_and_the_near_miss() {
    let mut messages = String::new();
    for (from, to) in [
        ("include:", "inculde:"),
        ("{methods:", "{method:"),
        ("[GET]", "[GTE]"),
        ("[GET]", "GET"),
        ("{methods: [GET]}", "{tags: [note]}"),
        ("{methods: [GET]}", "{pathPattern: ^/ntoes}"),
        ("{methods: [GET]}", "{pathPattern: '('}"),
        ("{methods: [GET]}", "{}\n      exclude: [{tags: [Admin]}]"),
        (
            "{methods: [GET]}",
            "{}\n      tools: [{operation: list_note, output: {exclude: [secret]}}]",
        ),
        ("{methods: [GET]}", "{}\n      tools: [{operation: list_note}]"),
        ("{methods: [GET]}", "{}\n      timeout: 10"),
        ("{methods: [GET]}", "{}\n      headers: {Host: other}"),
        ("{methods: [GET]}", "{}\n      authRef: {name: absent}"),
        ("{methods: [GET]}", "{}\n      include: []"),
        ("key: notes.yaml", "key: note.yaml"),
        ("key: notes.yaml", "key: profile.yaml"),
        ("key: notes.yaml", "key: broken.json"),
        ("http://", "http://user:password@"),
        ("kind: McpProfile", "kind: MCPProfile"),
        ("v1alpha1", "v1"),
    ] {
        let files = Files::new();
        files
            .write("profile.yaml", PROFILE.replace(from, to))
            .write("notes.yaml", NOTES)
            .write("broken.json", "{\"openapi\": \"3.0.0\",\n \"paths\": {]}");
        let ran = files.run(&["tools", "-f", "profile.yaml"]).await;
        messages += &format!("{to:?} exits with {}\n{}\n", ran.code, ran.stderr);
    }
    insta::assert_snapshot!(messages);
}
