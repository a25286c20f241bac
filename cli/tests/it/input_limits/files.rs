//! The size of files, and what YAML and `.env` may expand to.

use std::io::Write;

use flate2::write::GzEncoder;

use super::*;

const FILE_BYTES: usize = 128 << 20;
const JSON: &str = r#"{"openapi": "3.1.0", "paths": {"/": {"get": {}}}}"#;
/// Nine keys and values.
const YAML: &str = "openapi: 3.1.0\npaths: {/: {get: {}}}\n";

/// JSON of this size, most of it one text.
fn padded(size: usize, rest: &str) -> String {
    format!(r#"{{"x": "{}", {}"#, "x".repeat(size - rest.len() - 9), &rest[1..])
}

#[test]
fn a_file_has_up_to_128_mib() {
    let message = "notes.yaml: the file is larger than the limit of 128 MiB";
    assert_limit(FILE_BYTES, LARGE, message, |size| of(padded(size, JSON)));
}

#[test]
fn gzip_is_expanded_only_up_to_that_limit() {
    let mut member = GzEncoder::new(Vec::new(), Default::default());
    member.write_all(&[b' '; 1 << 20]).unwrap();
    let error =
        tools(&profile(member.finish().unwrap().repeat(10_000), json!({})), LARGE).unwrap_err();
    assert!(error.contains("notes.yaml: the file is larger than the limit of 128 MiB"), "{error}");
}

#[test]
fn the_files_of_one_document_share_that_limit() {
    let root = taking(json!({"$ref": "other.json"}), json!({})).to_string();
    assert_limit(
        FILE_BYTES,
        LARGE,
        "with other.json, the files of the document are larger",
        |size| {
            let files = of(&root);
            files.write("other.json", padded(size - root.len(), r#"{"type": "object"}"#));
            files
        },
    );
}

#[test]
fn yaml_nests_120_levels() {
    assert_limit(
        120,
        SMALL,
        "line 3: the YAML is past the limit of 120 levels of nesting",
        |depth| of(format!("{YAML}x: {}{}", "{a: ".repeat(depth - 1), "}".repeat(depth - 1))),
    );
}

#[test]
fn a_file_has_10_000_yaml_documents() {
    assert_limit(10_000, SMALL, "past the limit of 10000 documents", |count| {
        of(format!("{YAML}{}", "---\na: 1\n".repeat(count - 1)))
    });
}

#[test]
#[ignore = "needs minutes of CPU time"]
fn yaml_has_ten_million_keys_and_values() {
    let caps = Caps { mebibytes: 2048, seconds: 600 };
    assert_limit(10_000_000, caps, "past the limit of 10000000 keys and values", |count| {
        of(format!("{YAML}x:\n{}", "- a\n".repeat(count - 11)))
    });
}

#[test]
fn aliases_stand_for_a_million_keys_and_values() {
    let message = "line 3: the YAML is past the limit of 1000000 keys and values that aliases";
    assert_limit(1_000_000, SMALL, message, |count| {
        let aliases = "*list, ".repeat(count / 1000) + &"*one, ".repeat(count % 1000);
        of(format!("{YAML}one: &one a\nlist: &list [{}]\nx: [{aliases}]", "a, ".repeat(998)))
    });
}

#[test]
fn aliases_of_aliases_and_of_long_texts_are_refused() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let laughs = format!("{YAML}a0: &a0 a\n{}", (0..12).map(level).collect::<String>());
    let long = format!("{YAML}a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(5000));
    for (text, limit) in [(laughs, "that aliases stand for"), (long, "128 MiB, with its aliases")] {
        let error = tools(&of(text), SMALL).unwrap_err();
        assert!(error.contains(limit), "{error}");
    }
}

#[test]
fn the_variables_of_dotenv_expand_to_a_mebibyte() {
    assert_limit(1 << 20, SMALL, ".env: line 3: the variables expand to more than 1 MiB", |size| {
        let variables = "${K}".repeat(size / 1024) + &"${B}".repeat(size % 1024);
        let files = of(JSON);
        files.write(".env", format!("B=x\nK={}\nALL={variables}\n", "x".repeat(1024)));
        files
    });
    let files = of(JSON);
    files.write(".env", format!("A=x\n{}", "A=${A}${A}\n".repeat(60)));
    assert!(tools(&files, SMALL).unwrap_err().contains(".env: line 21:"));
}
