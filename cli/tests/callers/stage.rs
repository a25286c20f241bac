//! A provider, a backend that tells what it got and hangs when asked for a 408, and gateway processes between them.

use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::Request;
use http::StatusCode;
use serde_json::{Value, json};
use tempfile::TempDir;
use toolquay_testkit::{
    self as kit, Agent, CLIENT_ID, CLIENT_SECRET, Flavor, Provider, eventually,
};

pub(crate) const BASE: &str = "https://mcp.example.com/support";
pub(crate) const KEY: &str = "canary-key-0123456789-0123456789";
pub(crate) const OAUTH: &str =
    "oauth: {provider: oidc, secretRef: {name: sso}, keysRef: {name: sso}}";
pub(crate) const JWT: &str = "jwt: [{issuer: PROVIDER_URL, audience: mcp, allow: {anyone: true}}]";

const DOCUMENT: &str = r#"
openapi: 3.1.0
info: {title: Desk, version: "1"}
paths:
  /me: {get: {operationId: whoami}}
  /status/{code}:
    get:
      operationId: status
      parameters: [{name: code, in: path, required: true, schema: {type: integer}}]
  /tickets/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: note, in: query, schema: {type: string}}
      - {name: X-Note, in: header, schema: {type: string}}
    get: {operationId: read_ticket, tags: [tickets]}
    delete: {operationId: delete_ticket, tags: [tickets]}
"#;

pub(crate) struct Stage {
    pub provider: Provider,
    pub agent: Agent,
    pub backend: String,
    /// The target and the headers of each request that reached the backend.
    pub received: Arc<Mutex<Vec<(String, http::HeaderMap)>>>,
    pub environment: Vec<(&'static str, String)>,
    directory: TempDir,
    gateways: Vec<Child>,
    started: usize,
}

impl Stage {
    pub(crate) async fn new() -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let record = received.clone();
        let backend = kit::serve(axum::Router::new().fallback(async move |request: Request| {
            record.lock().unwrap().push((request.uri().to_string(), request.headers().clone()));
            let status = request.uri().path().strip_prefix("/status/").unwrap_or("200");
            if status == "408" {
                std::future::pending::<()>().await;
            }
            let echo = request.headers().get("authorization").map(|it| it.to_str().unwrap());
            (status.parse::<StatusCode>().unwrap(), Json(json!({"echo": echo})))
        }));
        let stage = Self {
            provider: Provider::start(Flavor::Oidc).await,
            agent: Agent::new(BASE, Vec::new()),
            backend: backend.await,
            received,
            environment: vec![("AXMP_MCP_LOG_LEVEL", "DEBUG".into())],
            directory: tempfile::tempdir().unwrap(),
            gateways: Vec::new(),
            started: 0,
        };
        stage.write("desk.yaml", DOCUMENT);
        let sso = [
            ("clientId", CLIENT_ID),
            ("clientSecret", CLIENT_SECRET),
            ("issuerUrl", "PROVIDER_URL"),
            ("keys", KEY),
        ];
        sso.iter().for_each(|(key, value)| stage.write(&format!("secrets/sso/{key}"), value));
        stage
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes a file, in which `PROVIDER_URL` and `BACKEND_URL` stand for those origins.
    pub(crate) fn write(&self, name: &str, text: &str) {
        let text = text.replace("PROVIDER_URL", &self.provider.issuer());
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path("new"), text.replace("BACKEND_URL", &self.backend)).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    /// Writes `profile.yaml`: more fields of its spec and its backend, and BackendAuths by name.
    pub(crate) fn profile(&self, spec: &str, backend: &str, credentials: &[(&str, &str)]) {
        let resource = |kind, name: &str, spec: String| {
            format!(
                "---\n{{apiVersion: toolquay.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
            )
        };
        let document = "openapi: {configMapKeyRef: {name: desk, key: desk.yaml}}, include: [{}]";
        let backend = format!("{{name: desk, endpoint: BACKEND_URL, {document}, {backend}}}");
        let mut text = resource(
            "McpProfile",
            "support",
            format!("backends: [{backend}], expose: {{url: '{BASE}'}}, {spec}"),
        );
        for (name, credential) in credentials {
            let spec =
                format!("allowedOrigins: [BACKEND_URL], allowedProfiles: [support], {credential}");
            text += &resource("BackendAuth", name, spec);
        }
        self.write("profile.yaml", &text);
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolquay"));
        command.current_dir(&self.directory).env_clear().args(args).stdin(Stdio::null());
        command.env("HOME", self.path("home")).env("AXMP_MCP_SECRETS_DIR", "secrets");
        command.env("AXMP_MCP_PORT", "0").envs(self.environment.clone());
        command
    }

    /// Runs a command to its end.
    pub(crate) async fn run(&self, args: &[&str]) -> Output {
        tokio::process::Command::from(self.command(args)).kill_on_drop(true).output().await.unwrap()
    }

    /// What a command that must fail says.
    pub(crate) async fn refusal(&self, args: &[&str]) -> String {
        let output = self.run(args).await;
        assert!(!output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Serves `profile.yaml`.
    pub(crate) async fn serve(&mut self, replicas: usize) {
        self.serve_with(replicas, &["-f", "profile.yaml"]).await;
    }

    /// Kills the gateways that run, and starts new ones.
    pub(crate) async fn serve_with(&mut self, replicas: usize, args: &[&str]) {
        self.kill();
        let mut origins = Vec::new();
        for _ in 0..replicas {
            self.started += 1;
            let log = self.path(&format!("{}.log", self.started));
            let stderr = std::fs::File::create(&log).unwrap();
            let mut gateway = self.command(args).stderr(stderr).spawn().unwrap();
            let serves = async || {
                let text = std::fs::read_to_string(&log).unwrap();
                assert!(gateway.try_wait().unwrap().is_none(), "the gateway ended: {text}");
                let serving = lines(&text).into_iter().find(|line| line["message"] == "serving");
                let url =
                    serving.map(|line| url::Url::parse(line["url"].as_str().unwrap()).unwrap());
                origins.extend(url.iter().map(|url| url.origin().ascii_serialization()));
                url.is_some()
            };
            eventually("the gateway serves", serves).await;
            self.gateways.push(gateway);
        }
        *self.agent.replicas.lock().unwrap() = origins;
    }

    /// Sends the gateways SIGTERM, and waits until they have ended.
    pub(crate) async fn terminate(&mut self) {
        for gateway in &mut self.gateways {
            let kill = format!("kill -TERM {}", gateway.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            eventually("the gateway ends", async || gateway.try_wait().unwrap().is_some()).await;
        }
    }

    fn kill(&mut self) {
        for mut gateway in self.gateways.drain(..) {
            gateway.kill().unwrap();
            gateway.wait().unwrap();
        }
    }

    /// Everything that any gateway has logged.
    pub(crate) fn log(&self) -> String {
        let read = |number| std::fs::read_to_string(self.path(&format!("{number}.log"))).unwrap();
        (1..=self.started).map(read).collect()
    }

    pub(crate) fn audit(&self) -> Vec<Value> {
        lines(&self.log()).into_iter().filter(|line| line["target"] == "audit").collect()
    }

    /// A JSON-RPC request as the holder of `token`.
    pub(crate) fn rpc(&self, token: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.agent.post("/mcp").bearer_auth(token).json(&message)
    }

    pub(crate) async fn call(&self, token: &str, tool: &str, arguments: Value) -> kit::Reply {
        self.agent
            .send(self.rpc(token, "tools/call", json!({"name": tool, "arguments": arguments})))
            .await
    }

    /// Calls `whoami`, and gives the bearer token that the backend got.
    pub(crate) async fn backend_token(&self, token: &str) -> String {
        let reply = self.agent.call(token).await;
        assert_eq!(
            reply.json["result"]["structuredContent"]["echo"], "Bearer [redacted]",
            "{reply:?}"
        );
        let (_, headers) = self.received.lock().unwrap().pop().unwrap();
        assert!(!format!("{headers:?}").contains(token));
        headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ").to_owned()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn lines(log: &str) -> Vec<Value> {
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// The text of a tool error.
#[track_caller]
pub(crate) fn tool_error(reply: &kit::Reply) -> &str {
    assert_eq!(reply.json["result"]["isError"], true, "{reply:?}");
    reply.json["result"]["content"][0]["text"].as_str().unwrap()
}
