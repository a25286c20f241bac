//! Each limit on an input, at its value and one past it, and inputs within the limits that are built
//! to be costly. The binary runs under caps on its memory and its CPU time, which load on the
//! machine does not use up.

mod arguments;
mod documents;
mod files;
mod replies;
mod sign_in;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::Files;

/// For a build without optimization.
#[derive(Clone, Copy)]
struct Caps {
    mebibytes: usize,
    seconds: usize,
}

const SMALL: Caps = Caps { mebibytes: 256, seconds: 40 };
const LARGE: Caps = Caps { mebibytes: 1024, seconds: 90 };

/// `toolquay ARGS` under the caps, in the directory of the files.
fn capped(files: &Files, Caps { mebibytes, seconds }: Caps, args: &[&str]) -> Command {
    let script = format!(
        r#"ulimit -d {} && ulimit -t {seconds} && ulimit -c 0 && exec "$@""#,
        mebibytes << 10
    );
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_toolquay")]).args(args);
    // Stacks and the allocator's reserve count as memory, whether or not they are used.
    command.env_clear().envs([("TOKIO_WORKER_THREADS", "2"), ("MIMALLOC_ARENA_RESERVE", "0")]);
    command
        .current_dir(files.path(""))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// A profile that selects all of `document`, with further fields for its backend.
fn profile(document: impl AsRef<[u8]>, backend: Value) -> Files {
    let files = Files::notes("http://127.0.0.1:9", backend, json!({}));
    files.write("notes.yaml", document);
    files
}

fn of(document: impl ToString) -> Files {
    profile(document.to_string(), json!({}))
}

/// What `toolquay tools` prints if it succeeds, or else its error. Hitting a cap fails the test.
fn tools(files: &Files, caps: Caps) -> Result<String, String> {
    let ran = capped(files, caps, &["tools", "-f", "profile.yaml"]).output().unwrap();
    let text = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
    match ran.status.code() {
        Some(0) => Ok(text),
        Some(_) => Err(text),
        None => panic!("stopped by {}: {text}", ran.status),
    }
}

/// The input of size `limit` loads, and the next is refused with `message`.
#[track_caller]
fn assert_limit(limit: usize, caps: Caps, message: &str, input: impl Fn(usize) -> Files) {
    tools(&input(limit), caps).unwrap();
    let error = tools(&input(limit + 1), caps).unwrap_err();
    assert!(error.contains(message), "{error}");
}

fn named(name: usize) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn numbered(count: usize, value: impl Fn(usize) -> Value) -> Value {
    (0..count).map(|n| (n.to_string(), value(n))).collect()
}

/// A document whose one tool, `op`, takes a JSON body.
fn taking(body: Value, schemas: Value) -> Value {
    let operation = json!({"operationId": "op", "requestBody": {"content": {"application/json": {"schema": body}}}});
    json!({"openapi": "3.1.0", "paths": {"/": {"post": operation}}, "components": {"schemas": schemas}})
}

#[test]
fn the_cap_on_memory_is_in_force() {
    let files = of(" ".repeat(100 << 20));
    let ran = capped(&files, Caps { mebibytes: 64, ..SMALL }, &["tools", "-f", "profile.yaml"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&ran.stderr).contains("memory"), "{ran:?}");
}
