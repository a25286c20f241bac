//! What earlier releases stored still opens, whole. Never rewrite the files in `tests/stored`: when
//! the format grows, add others.

use std::io::Read;

use serde_json::Value;
use toolquay_crds::{NameRef, Provider as ProviderKind};
use toolquay_store::{Record, Redis, Store};

use super::authorize::{Pending, Request};
use super::callback::{Code, UsedState};
use super::clients::Registration;
use super::grant::{Grant, Kind, Token};
use super::*;
use crate::{Egress, Secrets, open_login_file};

/// The tokens that a client holds, and each record with its id, its key and its value in Redis.
const RECORDS: &str = include_str!("../../tests/stored/v1/records.json");
/// What else is sealed, with the context that it is sealed to.
const SEALED: &str = include_str!("../../tests/stored/v1/sealed.json");
const FILE: &[u8] = include_bytes!("../../tests/stored/v1/logins.redb.gz");
const MEMORY_LIMIT: usize = 512 << 20;

/// With GitHub, whose endpoints take no request to learn.
fn server(store: Store) -> Arc<Server> {
    let sso = NameRef { name: "sso".into() };
    let spec = OAuth { keys_ref: Some(sso.clone()), ..OAuth::new(ProviderKind::Github, sso) };
    let value = |key: &str| format!("a-value-for-tests-only-of-the-key-{key}").into();
    let settings = Settings {
        name: "support".into(),
        public_url: "https://mcp.example.com/support".parse().ok(),
        store: Some(store),
        scopes: Vec::new(),
        secrets: Secrets::new(move |key| (key.key != "issuerUrl").then(|| value(&key.key))),
        outbound: Egress::default(),
        untrusted_outbound: Egress::default(),
        memory_limit: MEMORY_LIMIT,
    };
    Server::new(&spec, &settings, Remote::new(&settings.outbound), Cache::new(0, |_, _| 0)).unwrap()
}

async fn opens_whole<R: Record>(server: &Server, stored: &Value) {
    let record = server.records.get::<R>(stored[R::KIND]["id"].as_str().unwrap()).await.unwrap();
    assert_eq!(serde_json::json!(*record.unwrap()), stored[R::KIND]["record"]);
}

async fn opens(store: Store) {
    let (server, stored) = (server(store), serde_json::from_str::<Value>(RECORDS).unwrap());
    opens_whole::<Grant>(&server, &stored).await;
    opens_whole::<Registration>(&server, &stored).await;
    opens_whole::<Code>(&server, &stored).await;
    let text = |name: &str| stored[name].as_str().unwrap();
    for (name, kind) in [("access_token", Kind::Access), ("refresh_token", Kind::Refresh)] {
        let token = Token::parse(text(name)).unwrap();
        let grant = server.grant_of(&token).await.unwrap().unwrap();
        assert_eq!(grant.token(token.grant, kind), text(name));
    }
    let unused = server.clients.authenticate(text("unused_client_id"), Some("secret")).await;
    assert_eq!(unused.unwrap().registration.name, "Unused");
}

#[tokio::test]
async fn a_file_of_the_first_format_opens() {
    let (file, mut bytes) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    flate2::read::GzDecoder::new(FILE).read_to_end(&mut bytes).unwrap();
    std::fs::write(&file, bytes).unwrap();
    opens(open_login_file(file.path(), MEMORY_LIMIT).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_records_of_the_first_format_open() {
    let server = toolquay_testkit::Redis::start().await;
    let (url, key) = (server.url(), NameRef { name: "redis".into() }.key("url"));
    let secrets = Secrets::new(move |_| Some(url.as_str().into()));
    let redis = Redis::connect(secrets, key, "support".into(), Egress::default()).await.unwrap();
    let stored: Value = serde_json::from_str(RECORDS).unwrap();
    for kind in [Grant::KIND, Registration::KIND, Code::KIND] {
        let value = crate::crypto::decode(stored[kind]["value"].as_str().unwrap());
        server.set(stored[kind]["key"].as_str().unwrap(), &value.unwrap());
    }
    opens(redis.into()).await;
}

/// A sign-in that one release begins, the next may have to finish.
#[tokio::test]
async fn forms_cookies_and_marks_of_the_first_format_open() {
    fn opens_whole<T: serde::Serialize + serde::de::DeserializeOwned>(
        server: &Server,
        sealed: &Value,
    ) {
        let value = crate::crypto::decode(sealed["value"].as_str().unwrap()).unwrap();
        let opened = server.records.keys().open::<T>(sealed["context"].as_str().unwrap(), &value);
        assert_eq!(serde_json::json!(opened.unwrap().unwrap()), sealed["record"]);
    }
    let directory = tempfile::tempdir().unwrap();
    let server =
        server(open_login_file(&directory.path().join("logins.redb"), MEMORY_LIMIT).unwrap());
    let sealed: Value = serde_json::from_str(SEALED).unwrap();
    opens_whole::<Request>(&server, &sealed["consent form"]);
    opens_whole::<Pending>(&server, &sealed["login cookie"]);
    opens_whole::<UsedState>(&server, &sealed["used state"]);
    opens_whole::<Grant>(&server, &sealed["unconfirmed grant"]);
    assert_eq!(sealed["login cookie"]["context"], Pending::context("s1"));
    assert_eq!(sealed["used state"]["context"], server.records.key(UsedState::KIND, "s1"));
    assert_eq!(sealed["lock"]["key"], server.records.key("lock", "g1"));
}

/// The first release wrote an end 14 days ahead into every client id.
#[tokio::test]
async fn a_client_id_whose_end_has_passed_works_where_the_profile_sets_no_lifetime() {
    let directory = tempfile::tempdir().unwrap();
    let server =
        server(open_login_file(&directory.path().join("logins.redb"), MEMORY_LIMIT).unwrap());
    let registration = serde_json::json!({"n": "Old", "r": ["https://a.example/"], "e": 1});
    let sealed = server.records.keys().seal("client id c3", &registration).unwrap();
    let client_id = format!("c3.{}", crate::crypto::encode(sealed));
    assert_eq!(server.clients.find(&client_id).await.unwrap().registration.name, "Old");
}
