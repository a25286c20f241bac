//! What strangers and callers may send to sign-in, and a disk that has no room for their logins.

use std::collections::BTreeSet;

use futures::StreamExt;
use rlimit::Resource;
use tokio::io::AsyncReadExt;
use toolquay_testkit::{Agent, CLIENT_ID, CLIENT_SECRET, Flavor, Provider, REDIRECT_URI};

use super::*;
use crate::support::{Server, request};

const BASE: &str = "https://mcp.example.com";
const SERVE: [&str; 6] = ["-f", "profile.yaml", "--secrets-dir", ".", "--storage-path", "logins"];

/// A profile that admits the provider's users, and the tokens that it signs.
fn signing_in(provider: &Provider) -> Files {
    let oauth = json!({"provider": "oidc", "secretRef": {"name": "sso"}});
    let jwt = json!({"issuer": provider.issuer(), "audience": "mcp", "allow": {"anyone": true}});
    let spec = json!({"auth": {"oauth": oauth, "jwt": [jwt]}, "expose": {"url": BASE}});
    let files = Files::notes("http://127.0.0.1:9", json!({}), spec);
    files.write("sso/clientId", CLIENT_ID).write("sso/clientSecret", CLIENT_SECRET);
    files.write("sso/issuerUrl", provider.issuer());
    files
}

fn agent_of(server: &Server) -> Agent {
    Agent::new(BASE, vec![server.at("/").trim_end_matches('/').into()])
}

async fn ping(agent: &Agent, token: &str) -> u16 {
    let request = agent.post("/mcp").bearer_auth(token).json(&request("ping", json!({})));
    agent.send(request).await.status
}

#[tokio::test]
async fn a_request_has_32_kib_and_its_redirect_uris_2048_bytes() {
    let files = signing_in(&Provider::start(Flavor::Oidc).await);
    let server = Server::start(capped(&files, SMALL, &SERVE)).await;
    let agent = agent_of(&server);

    for (size, status) in [(32 << 10, 201), ((32 << 10) + 1, 413)] {
        let metadata = json!({"redirect_uris": [REDIRECT_URI]}).to_string();
        let request = agent.post("/register").body(format!("{metadata:size$}"));
        assert_eq!(agent.send(request).await.status, status);
    }
    let with_uri = |size| json!({"redirect_uris": [format!("{REDIRECT_URI:a<size$}")]});
    assert_eq!(agent.register_with(with_uri(2048)).await.status, 201);
    let refusal = agent.register_with(with_uri(2049)).await;
    assert!(refusal.text.contains("the redirect URIs exceed 2048 bytes"), "{refusal:?}");
}

/// Sends `count` different tokens with these groups, while a person calls too.
async fn stays_within(mebibytes: usize, count: usize, groups: Value) {
    let provider = Provider::start(Flavor::Oidc).await;
    let (files, limit) = (signing_in(&provider), (mebibytes << 20).to_string());
    let server = files.serve(&[&SERVE[..], &["--memory-limit", &limit]].concat()).await;
    let agent = agent_of(&server);
    let person = agent.login().await;
    let call = async |number: usize| {
        let token = provider.jwt(json!({"sub": format!("job-{number}"), "groups": groups}));
        assert_eq!(ping(&agent, &token).await, 200);
        if number.is_multiple_of(count / 10) {
            assert_eq!(ping(&agent, &person.access).await, 200);
        }
    };
    futures::stream::iter(0..count).for_each_concurrent(4, call).await;
    server.kept_within(mebibytes << 20);
}

fn uuids(count: usize) -> Value {
    (0..count).map(|number| format!("0b9c1f0e-6a53-4c0f-9d55-{number:012}")).collect()
}

#[tokio::test]
async fn many_tokens_with_200_groups_stay_within_a_small_memory_limit() {
    stays_within(48, 1200, uuids(200)).await;
}

#[tokio::test]
async fn tokens_that_take_megabytes_once_they_are_parsed_stay_within_the_memory_limit() {
    stays_within(96, 60, vec![json!({"a": 0}); 5000].into()).await;
}

#[tokio::test]
async fn requests_that_stall_cannot_keep_more_claims_than_fit_in_memory() {
    const LIMIT: usize = 96 << 20;
    let provider = Provider::start(Flavor::Oidc).await;
    let files = signing_in(&provider);
    let server = files.serve(&[&SERVE[..], &["--memory-limit", &LIMIT.to_string()]].concat()).await;
    let (mut stalled, mut statuses) = (Vec::new(), BTreeSet::new());
    for number in 0..60 {
        let token = provider.jwt(json!({"jti": number, "groups": vec![json!({"a": 0}); 5000]}));
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Content-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        );
        let (mut connection, mut status) = (server.connect(&head).await, [0; 12]);
        connection.read_exact(&mut status).await.unwrap();
        statuses.insert(status);
        stalled.push(connection);
    }
    assert_eq!(statuses, [*b"HTTP/1.1 100", *b"HTTP/1.1 503"].into());
    let agent = agent_of(&server);
    assert_eq!(ping(&agent, &agent.login().await.access).await, 200);
    server.kept_within(LIMIT);
}

#[tokio::test]
#[ignore = "slow"]
async fn fourteen_thousand_tokens_with_200_groups_stay_within_the_default_memory_limit() {
    stays_within(512, 14_000, uuids(200)).await;
}

/// A limit on the size of files makes writes fail as a full disk does, and needs no privilege.
#[tokio::test]
async fn sign_in_works_again_without_a_restart_once_the_disk_has_room() {
    let provider = Provider::start(Flavor::Oidc).await;
    let files = signing_in(&provider);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"trap '' XFSZ && exec "$@""#, "sh", env!("CARGO_BIN_EXE_toolquay")]);
    command.args(SERVE).env_clear().current_dir(files.path("")).stderr(Stdio::piped());
    let server = Server::start(command).await;
    let limit_files_to = |bytes| {
        let (process, (_, hard)) = (server.process.id() as i32, Resource::FSIZE.get().unwrap());
        rlimit::prlimit(process, Resource::FSIZE, Some((hard.min(bytes), hard)), None).unwrap();
    };
    let agent = agent_of(&server);
    let mut login = agent.login().await;
    provider.state().user["biography"] = "x".repeat(200_000).into();

    // First no write succeeds; then only those that do not make the file grow.
    let file = std::fs::read_dir(files.path("logins")).unwrap().next().unwrap().unwrap();
    for may_overwrite in [false, true] {
        limit_files_to(if may_overwrite { file.metadata().unwrap().len() } else { 0 });
        let mut status = 303;
        for _ in 0..100 {
            status = agent.browse(&login.client, &[]).await.status;
            if status != 303 {
                break;
            }
        }
        assert_eq!(status, 503);
        let meanwhile = ping(&agent, &login.access).await;
        assert!(meanwhile == 200 || meanwhile == 503 && !may_overwrite, "{meanwhile}");

        limit_files_to(u64::MAX);
        login = agent.refreshed(&login).await;
        assert_eq!(ping(&agent, &agent.login().await.access).await, 200);
    }
    assert!(server.log().contains("the file of logins: I/O error"), "{}", server.log());
}
