//! A recording backend, a directory of files, and the binary as a command or as a server.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// A request as a backend got it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seen {
    /// The method, path and query: `GET /notes?tag=a`.
    pub(crate) line: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

pub(crate) struct Backend {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Backend {
    /// Answers every request with `{"ok": true}`.
    pub(crate) async fn ok() -> Self {
        Self::answering(|_| axum::Json(json!({"ok": true}))).await
    }

    pub(crate) async fn answering<R: IntoResponse>(
        answer: impl Fn(&Seen) -> R + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::serving(move |seen| std::future::ready(answer(&seen).into_response())).await
    }

    pub(crate) async fn serving<F>(
        answer: impl Fn(Seen) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response> + Send,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let backend = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let log = backend.seen.clone();
        let record = async move |request: Request| {
            let (parts, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let seen = Seen {
                line: format!("{} {}", parts.method, parts.uri),
                headers: parts.headers,
                body,
            };
            log.lock().unwrap().push(seen.clone());
            answer(seen).await
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(record)).into_future());
        backend
    }

    /// Answers only a request with "quick" in its URL. The function says how many requests are waiting.
    pub(crate) async fn hanging() -> (Self, impl Fn() -> usize) {
        let waiting = Arc::new(());
        let weak = Arc::downgrade(&waiting);
        let backend = Self::serving(move |seen| {
            let held = weak.upgrade().filter(|_| !seen.line.contains("quick"));
            async move {
                if let Some(_held) = held {
                    std::future::pending::<()>().await;
                }
                "fine".into_response()
            }
        });
        (backend.await, move || Arc::strong_count(&waiting) - 1)
    }

    /// The requests since the last look.
    pub(crate) fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    /// The one request since the last look.
    pub(crate) fn only(&self) -> Seen {
        let [seen] = self.take().try_into().unwrap();
        seen
    }
}

/// The URL of a port that refuses connections for as long as the socket is kept.
pub(crate) fn refusing() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// A small API with a read, a write and a delete.
pub(crate) const NOTES: &str = "
openapi: 3.1.0
info: {title: Notes, version: '1'}
paths:
  /notes:
    get:
      operationId: list_notes
      tags: [notes]
      parameters: [{name: tag, in: query, schema: {type: string}}]
    post:
      operationId: add_note
      tags: [notes]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, properties: {text: {type: string}, size: {type: number}}}
  /notes/{id}:
    delete:
      operationId: drop_note
      tags: [admin]
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
";

/// A working directory.
pub(crate) struct Files(tempfile::TempDir);

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Files {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `notes.yaml`, and `profile.yaml` with all of it selected, patched by `backend` and `spec`.
    pub(crate) fn notes(endpoint: &str, backend: Value, spec: Value) -> Self {
        let merged = |mut base: Value, patch: Value| {
            base.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
            base
        };
        let openapi = json!({"configMapKeyRef": {"name": "notes", "key": "notes.yaml"}});
        let backend = merged(
            json!({"name": "notes", "endpoint": endpoint, "openapi": openapi, "include": [{}]}),
            backend,
        );
        let profile = manifest("McpProfile", "notes", merged(json!({"backends": [backend]}), spec));
        let files = Self::new();
        files.write("notes.yaml", NOTES).write("profile.yaml", profile);
        files
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces a file in one step, as the kubelet does.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(".new"), content).unwrap();
        std::fs::rename(self.path(".new"), self.path(name)).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `toolquay ARGS` in this directory, with an empty environment.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolquay"));
        command.args(args).current_dir(self.0.path()).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Ran {
        run(self.command(args), "").await
    }

    /// Serves over HTTP on a free port.
    pub(crate) async fn serve(&self, args: &[&str]) -> Server {
        Server::start(self.command(args)).await
    }
}

/// A profile with two backends, whose tools begin with `sick_` and with nothing.
pub(crate) fn two_backends(sick: &Backend, well: &Backend) -> Files {
    let files = Files::notes(&well.url, json!({"timeout": "1h"}), json!({}));
    let mut profile: Value = files.read("profile.yaml").parse().unwrap();
    let mut other = profile["spec"]["backends"][0].clone();
    (other["name"], other["endpoint"]) = ("sick".into(), sick.url.clone().into());
    other["openapi"]["configMapKeyRef"]["key"] = "sick.yaml".into();
    profile["spec"]["backends"].as_array_mut().unwrap().push(other);
    files.write("sick.yaml", NOTES.replace("operationId: ", "operationId: sick_"));
    files.write("profile.yaml", profile.to_string());
    files
}

pub(crate) fn manifest(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "toolquay.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

/// Runs a command to its end, with `input` on standard input.
pub(crate) async fn run(mut command: Command, input: &str) -> Ran {
    let input = input.to_owned();
    let output = tokio::task::spawn_blocking(move || {
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let output = output.await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// A gateway process, which ends when this is dropped.
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) process: Child,
    pub(crate) client: reqwest::Client,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub(crate) async fn start(mut command: Command) -> Self {
        let mut process = command.args(["--port", "0"]).spawn().unwrap();
        let (lines, log) = (
            BufReader::new(process.stderr.take().unwrap()).lines(),
            Arc::<Mutex<String>>::default(),
        );
        let (announce, mut announced) = tokio::sync::mpsc::unbounded_channel();
        let kept = log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                *kept.lock().unwrap() += &format!("{line}\n");
                if let Some(url) =
                    serde_json::from_str::<Value>(&line).unwrap_or_default()["url"].as_str()
                {
                    announce.send(url.to_owned()).ok();
                }
            }
        });
        let url = announced
            .recv()
            .await
            .unwrap_or_else(|| panic!("did not start: {}", log.lock().unwrap()));
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url, process, client, log }
    }

    /// What it has written to standard error so far.
    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The URL of another path of this server.
    pub(crate) fn at(&self, path: &str) -> String {
        url::Url::parse(&self.url).unwrap().join(path).unwrap().into()
    }

    /// Posts a message, and gives the status and the answer, as JSON if it is.
    pub(crate) async fn post(&self, headers: &[(&str, &str)], message: &Value) -> (u16, Value) {
        let request = headers.iter().fold(self.client.post(&self.url), |request, (name, value)| {
            request.header(*name, *value)
        });
        let response = request.json(message).send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    /// Checks that a read, which [`Backend::hanging`] answers too, succeeds.
    pub(crate) async fn still_works(&self) {
        let result = self.call("list_notes", json!({"tag": "quick"})).await;
        assert_eq!(result["isError"], false, "{result}");
    }

    /// A connection of its own, on which `text` has been sent.
    pub(crate) async fn connect(&self, text: &str) -> tokio::net::TcpStream {
        let port = url::Url::parse(&self.url).unwrap().port().unwrap();
        let mut stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tokio::io::AsyncWriteExt::write_all(&mut stream, text.as_bytes()).await.unwrap();
        stream
    }

    /// The result of a tool call.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Value {
        let (status, mut answer) = self.post(&[], &call(tool, arguments)).await;
        assert!(status == 200 && answer["result"].is_object(), "{status} {answer}");
        answer["result"].take()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub(crate) fn call(tool: &str, arguments: Value) -> Value {
    request("tools/call", json!({"name": tool, "arguments": arguments}))
}

/// An HTTP request for `/mcp`, as text.
pub(crate) fn posting(message: &Value) -> String {
    let (head, body) = ("POST /mcp HTTP/1.1\r\nhost: localhost", message.to_string());
    format!(
        "{head}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// The text of a result that must be a tool error.
pub(crate) fn error_text(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap()
}

/// Waits for a condition that must come to hold.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("never happened: {what}");
}
