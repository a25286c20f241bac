//! Corporate proxies and private authorities, for every kind of outbound request.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::response::IntoResponse;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;
use crate::tls::Authority;

#[tokio::test]
async fn requests_go_through_the_proxy_unless_their_host_is_exempt() {
    let (proxy, backend) = (Backend::ok().await, Backend::ok().await);
    let files = Files::notes(&backend.url, json!({}), json!({}));
    for [proxies, exempts] in [["HTTP_PROXY", "NO_PROXY"], ["http_proxy", "no_proxy"]] {
        for (exempt, receiver, line) in [
            ("", &proxy, format!("GET {}/notes", backend.url)),
            ("*.test, 127.0.0.0/8", &backend, "GET /notes".into()),
        ] {
            let mut command = files.command(&["call", "list_notes", "-f", "."]);
            command.env(proxies, proxy.url.replace("//", "//ada:a%40b@")).env(exempts, exempt);
            let (code, seen) = (run(command, "").await.code, receiver.only());
            let password = seen.headers.get("proxy-authorization").map(|it| it.to_str().unwrap());
            let expected = exempt.is_empty().then_some("Basic YWRhOmFAYg==");
            assert_eq!((code, password, &seen.line), (0, expected, &line));
        }
    }
}

#[tokio::test]
async fn a_proxy_that_is_miswritten_or_down_is_named_and_not_gone_around() {
    let (backend, (_socket, refusing)) = (Backend::ok().await, refusing());
    let files = Files::notes(&backend.url, json!({}), json!({}));
    for (proxy, expected) in [
        ("http://ada:s3cret@127.0.0.1:port".to_owned(), "HTTP_PROXY: expected http://"),
        (refusing.replace("//", "//ada:s3cret@"), "nothing was sent: at the proxy"),
    ] {
        let mut command = files.command(&["call", "list_notes", "-f", "."]);
        command.env("HTTP_PROXY", proxy);
        let ran = run(command, "").await;
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains(expected) && !said.contains("s3cret"), "{said}");
    }
    assert_eq!(backend.take(), []);
}

async fn connect(url: &str) -> std::io::Result<TcpStream> {
    TcpStream::connect(url.split_once("//").unwrap().1).await
}

/// The URL of a proxy whose every tunnel leads to the URL that is in `target`.
async fn tunnelling_to(target: Arc<Mutex<String>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let target = target.lock().unwrap().clone();
            tokio::spawn(async move {
                let mut head = Vec::new();
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(client.read_u8().await?);
                }
                assert!(head.starts_with(b"CONNECT localhost:"));
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                copy_bidirectional(&mut client, &mut connect(&target).await?).await
            });
        }
    });
    url
}

/// The URL of `backend` behind a certificate of `authority`.
async fn secured(backend: &Backend, authority: &Authority) -> String {
    let plain = backend.url.clone();
    let relay = move |mut stream| {
        let plain = plain.clone();
        async move { copy_bidirectional(&mut stream, &mut connect(&plain).await?).await }
    };
    authority.listen("http/1.1", relay).await
}

/// Every party that a gateway talks to, under one origin.
async fn all_parties(origin: String) -> Backend {
    Backend::answering(move |seen| {
        let at = |path| format!("{origin}{path}");
        let answer = match seen.line.split(['?', ' ']).nth(1).unwrap() {
            "/notes.yaml" => NOTES.into_response(),
            "/token" => Json(json!({"access_token": "t", "token_type": "Bearer"})).into_response(),
            "/client.json" => Json(json!({
                "client_id": at("/client.json"), "client_name": "Desk", "redirect_uris": [at("/back")],
            }))
            .into_response(),
            "/.well-known/openid-configuration" => Json(json!({
                "issuer": origin, "authorization_endpoint": at("/authorize"),
                "token_endpoint": at("/token"), "jwks_uri": at("/keys"),
            }))
            .into_response(),
            _ => ().into_response(),
        };
        ([("connection", "close")], answer)
    })
    .await
}

#[tokio::test]
async fn every_client_uses_the_proxy_and_follows_a_rotated_authority() {
    // Nothing answers there, so whatever arrives has come through the proxy.
    let (_socket, refusing) = refusing();
    let origin = refusing.replace("http://127.0.0.1", "https://localhost");
    let parties = all_parties(origin.clone()).await;
    let [old, new] = [Authority::new(), Authority::new()];
    let target = Arc::new(Mutex::new(secured(&parties, &old).await));
    let proxy = tunnelling_to(target.clone()).await;
    let start = async |files: &Files| {
        for (key, value) in
            [("clientId", "app"), ("clientSecret", "secret"), ("issuerUrl", &origin)]
        {
            files.write(&format!("secrets/app/{key}"), value);
        }
        let mut command =
            files.write("ca.crt", old.pem()).command(&["-f", ".", "--extra-ca-file", "ca.crt"]);
        command.args(["--secrets-dir", "secrets", "--storage-path", "logins"]);
        command.args(["--allowed-client-addresses", "localhost"]).env("https_proxy", &proxy);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &origin).env("OTEL_BSP_SCHEDULE_DELAY", "10");
        Server::start(command).await
    };
    let arrive = async |lines: &[&str]| {
        let mut seen = Vec::new();
        let have_arrived = async || {
            seen.extend(parties.take().into_iter().map(|request| request.line));
            lines.iter().all(|line| seen.iter().any(|it| it.starts_with(line)))
        };
        eventually(&lines.join(", "), have_arrived).await;
    };

    let oauth = json!({"provider": "oidc", "secretRef": {"name": "app"}});
    let files = Files::notes(&origin, json!({}), json!({"auth": {"oauth": oauth}}));
    let server = start(&files).await;
    let mut authorize: url::Url = server.at("/authorize").parse().unwrap();
    authorize.query_pairs_mut().extend_pairs([
        ("client_id", &*format!("{origin}/client.json")),
        ("redirect_uri", &format!("{origin}/back")),
        ("response_type", "code"),
        ("code_challenge", &"A".repeat(43)),
        ("code_challenge_method", "S256"),
    ]);
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let page = client.tls_certs_only([]).build().unwrap().get(authorize).send().await.unwrap();
    assert!(page.text().await.unwrap().contains("Desk"), "{}", server.log());
    arrive(&["GET /client.json", "GET /.well-known/openid-configuration"]).await;

    let files = crate::credentials::guarded(
        &origin,
        json!({"openapi": {"url": format!("{origin}/notes.yaml")}}),
        json!({"clientCredentials": {"tokenUrl": format!("{origin}/token"), "secretRef": {"name": "app"}}}),
    );
    let server = start(&files).await;
    server.still_works().await;
    arrive(&["GET /notes.yaml", "POST /token", "GET /notes?", "POST /v1/traces"]).await;

    let renewed = secured(&parties, &new).await;
    *target.lock().unwrap() = renewed;
    files.write("ca.crt", new.pem());
    let works = async || server.call("list_notes", json!({})).await["isError"] == false;
    eventually("the new authority is trusted", works).await;
    arrive(&["POST /token", "POST /v1/traces"]).await;
}

/// Whether `list_notes` gets through under these flags. A refusal must be the address policy's.
async fn is_reached(files: &Files, flags: &[&str]) -> bool {
    let ran = files.run(&[&["call", "list_notes", "-f", "."], flags].concat()).await;
    let said = ran.stdout + &ran.stderr;
    assert!(ran.code == 0 || said.contains("is not allowed by the address policy"), "{said}");
    ran.code == 0
}

#[tokio::test]
async fn with_private_endpoints_a_backend_is_reached_only_where_they_are_listed() {
    let backend = Backend::ok().await;
    for (host, listed, reached) in [
        ("127.0.0.1", "", false),
        ("localhost", "", false),
        ("127.1", "localhost,127.0.0.2", false),
        ("localhost", "*.localhost", false),
        ("localhost", "other.test,localhost", true),
        ("localhost", "127.0.0.0/8", true),
        ("127.0.0.1", "*", true),
    ] {
        let files = Files::notes(&backend.url.replace("127.0.0.1", host), json!({}), json!({}));
        let flag = format!("--private-endpoints={listed}");
        assert_eq!(is_reached(&files, &[&flag]).await, reached, "{host} {listed}");
        assert_eq!(backend.take().len(), usize::from(reached), "{host} {listed}");
    }
}

#[tokio::test]
async fn a_backend_auth_opens_its_origin_and_no_other_that_a_document_redirects_to() {
    let documents = Backend::answering(|_| NOTES).await;
    let moved = format!("{}/notes.yaml", documents.url);
    let backend = Backend::answering(move |seen| match seen.line.contains("/notes.yaml") {
        true => axum::response::Redirect::temporary(&moved).into_response(),
        false => ().into_response(),
    })
    .await;
    let fetched = json!({"openapi": {"url": format!("{}/notes.yaml", backend.url)}});
    for (settings, reached) in [(json!({}), true), (fetched, false)] {
        let key = json!({"bearer": {"secretKeyRef": {"name": "notes", "key": "token"}}});
        let files = crate::credentials::guarded(&backend.url, settings, key);
        let flags = ["--private-endpoints=", "--secrets-dir=secrets"];
        assert_eq!(is_reached(&files, &flags).await, reached);
        assert_eq!(backend.take().len(), 1);
    }
    assert_eq!(documents.take(), []);
}

#[tokio::test]
async fn the_keys_of_a_jwt_issuer_are_fetched_only_from_listed_private_endpoints() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let issuer = Backend::ok().await;
    let parts = [json!({"alg": "RS256"}), json!({"iss": issuer.url}), json!("signature")];
    let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let discovered = json!({"issuer": issuer.url, "audience": "mcp", "allow": {"anyone": true}});
    let mut named = discovered.clone();
    named["jwksUrl"] = json!(format!("{}/keys", issuer.url.replace("127.0.0.1", "localhost")));
    for jwt in [discovered, named] {
        let files = Files::notes("http://api.test", json!({}), json!({"auth": {"jwt": [jwt]}}));
        for (listed, is_asked) in [("", false), ("127.0.0.1", true)] {
            let server = files.serve(&["-f", ".", &format!("--private-endpoints={listed}")]).await;
            let authorization = ("authorization", &*format!("Bearer {token}"));
            server.post(&[authorization], &request("ping", json!({}))).await;
            assert_eq!(!issuer.take().is_empty(), is_asked, "{}", server.log());
        }
    }
}
