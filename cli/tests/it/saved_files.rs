//! Files as people save them give the tools and the requests of the clean ones.

use serde_json::{Value, json};

use crate::manifests::gzip;
use crate::support::{Backend, Files, NOTES};

const AUTH: &str = "\
apiVersion: toolquay.dev/v1alpha1
kind: BackendAuth
metadata: {name: notes}
spec:
  allowedOrigins: [ENDPOINT]
  allowedProfiles: [notes]
  bearer: {secretKeyRef: {name: notes, key: token}}
";

const PROFILE: &str = "\
apiVersion: toolquay.dev/v1alpha1
kind: McpProfile
metadata: {name: notes}
spec:
  backends:
    - name: notes
      endpoint: ENDPOINT
      authRef: {name: notes}
      openapi:
        configMapKeyRef: {name: notes, key: notes.yaml}
      include: [{methods: [GET, POST]}]
      tools:
        - operation: GET /notes
          description: |
            Two
            lines.
";

type Saver = fn(&str) -> Vec<u8>;

/// What editors and shells do to any text.
const SAVERS: [(&str, Saver); 6] = [
    ("a BOM", |text| format!("\u{feff}{text}").into()),
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("a BOM and CRLF", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
    ("UTF-16", |text| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }),
    ("gzip", gzip),
    ("blank lines at the end", |text| format!("{text}\n\n").into()),
];

struct Setup {
    backend: Backend,
}

impl Setup {
    /// A clean set of files, each of them written by `save`.
    fn files(&self, save: Saver) -> Files {
        let tools = json!({"route_maps": [{"methods": ["GET", "POST"]}]});
        let auth = json!({"type": "BearerToken", "bearer_token": "old"});
        let backend = json!({"server_name": "notes", "endpoint": "ENDPOINT", "spec_file_path": "notes.yaml", "auth_config": auth, "tool_config": tools});
        let settings = "AXMP_MCP_SECRETS_DIR=secrets\nAXMP_MCP_PROFILE_BASE_PATH=.\nAXMP_MCP_PROFILE_ID=notes\n\
                        AXMP_MCP_BACKEND_SERVER_AUTH_CONFIGS=notes:bearer_token=t0ken\n";
        let files = Files::new();
        for (name, text) in [
            ("profile.yaml", &*format!("{AUTH}---\n{PROFILE}")),
            ("mcp_profile_notes.json", &format!("{:#}\n", json!({"backends": [backend]}))),
            ("notes.yaml", NOTES),
            ("secrets/notes/token", "t0ken\n"),
            (".env", settings),
        ] {
            files.write(name, save(&self.filled(text)));
        }
        files
    }

    fn filled(&self, text: &str) -> String {
        text.replace("ENDPOINT", &self.backend.url)
    }

    /// The tools with their digest, and the credential that a call sends.
    async fn outcome(&self, files: &Files, source: &[&str]) -> (Value, String) {
        let listed = files.run(&[&["tools", "--json"], source].concat()).await;
        let called = files.run(&[&["call", "list_notes"], source].concat()).await;
        assert_eq!((listed.code, called.code), (0, 0), "{}{}", listed.stderr, called.stderr);
        let credential = self.backend.only().headers["authorization"].to_str().unwrap().into();
        (serde_json::from_str(&listed.stdout).unwrap(), credential)
    }

    /// Each text, saved in place of the file `name`, gives what the clean file does.
    async fn assert_alike(&self, name: &str, texts: &[String]) {
        let (files, source) = (self.files(|text| text.into()), ["-f", "profile.yaml"]);
        let clean = self.outcome(&files, &source).await;
        for text in texts {
            assert_ne!(files.read(name), self.filled(text));
            files.write(name, self.filled(text));
            assert_eq!(self.outcome(&files, &source).await, clean, "{text}");
        }
    }
}

async fn setup() -> Setup {
    Setup { backend: Backend::ok().await }
}

#[tokio::test]
async fn encodings_and_line_ends_change_nothing() {
    let setup = setup().await;
    // Without `-f`, `.env` names the JSON profile.
    for source in [&["-f", "."][..], &[]] {
        let clean = setup.outcome(&setup.files(|text| text.into()), source).await;
        assert_eq!(clean.1, "Bearer t0ken");
        for (change, save) in SAVERS {
            assert_eq!(setup.outcome(&setup.files(save), source).await, clean, "{change}");
        }
    }
}

#[tokio::test]
async fn manifests_may_be_joined_listed_and_abridged() {
    let both = format!("{AUTH}---\n{PROFILE}");
    let item = |manifest: &str| format!("- {}\n", manifest.trim_end().replace('\n', "\n  "));
    let texts = [
        format!("---\n---\n# nothing\n---\n{AUTH}...\n---\nnull\n--- # next\n{PROFILE}---\n"),
        format!("{both}---\napiVersion: apps/v1\nkind: Deployment\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n{}{}", item(AUTH), item(PROFILE)),
        both.replace("[GET, POST]", "[get, Post]").replace("GET /notes", "get  /notes"),
        format!(
            "{AUTH}---\n{}",
            PROFILE
                .replace("metadata: {", "metadata: &notes {")
                .replace("authRef: {name: notes}", "authRef: *notes")
                .replace("{name: notes, key", "{<<: *notes, key")
        ),
        both.replace("      tools:", "      timeout:\n      tools:"),
    ];
    setup().await.assert_alike("profile.yaml", &texts).await;
}

#[tokio::test]
async fn documents_may_be_written_loosely() {
    let texts = [
        NOTES.replace("get:", "GET:").replace("post:", "Post:").replace("in: query", "in: Query"),
        NOTES.replace("3.1.0", "3.1").replace("'1'", "1.10"),
        NOTES.replace("tags: [notes]", "tags: [notes]\n      responses: {200: {description: OK}}"),
        NOTES.replace("required: true", "required: yes"),
        format!(
            "x-text: &text {{type: string}}\nx-tags: &tags {{tags: [notes]}}{}",
            NOTES.replace("{type: string}", "*text").replace("tags: [notes]", "<<: *tags")
        ),
        format!("%YAML 1.2\n---\n---{NOTES}---\n"),
    ];
    setup().await.assert_alike("notes.yaml", &texts).await;
}

#[tokio::test]
async fn what_cannot_be_read_is_named_with_its_cause() {
    let setup = setup().await;
    let text = |text: String| setup.filled(&text).into_bytes();
    for (name, content, message) in [
        (
            "notes.yaml",
            [NOTES.as_bytes(), b"# caf\xe9"].concat(),
            "notes.yaml: the file is not UTF-8 text",
        ),
        ("notes.yaml", Vec::new(), "notes.yaml: not an OpenAPI document"),
        ("notes.yaml", text(NOTES.replace("  /notes:", "\t/notes:")), "line 5"),
        ("profile.yaml", text(format!("{AUTH}{PROFILE}")), "duplicate mapping key"),
        (
            "profile.yaml",
            text(PROFILE.replace("- name: notes", "- name: 1.10")),
            "backends[0].name: expected a string; quote it",
        ),
        (
            "profile.yaml",
            text(PROFILE.replace("metadata: {name: notes}", "metadata: {name: 2024}")),
            "metadata.name: expected a string",
        ),
        (
            "profile.yaml",
            text(format!("{AUTH}---\n\u{feff}{PROFILE}")),
            "a BOM must not appear inside a document at line 9",
        ),
        ("profile.yaml", NOTES.into(), "`toolquay init` writes one"),
        (".env", b"A=1\nB='open\n".into(), ".env: line 2"),
    ] {
        let files = setup.files(|text| text.into());
        let ran = files.write(name, content).run(&["tools", "-f", "profile.yaml"]).await;
        assert!(ran.code == 2 && ran.stderr.contains(message), "{message}: {}", ran.stderr);
    }
}
