//! `toolquay demo`: a small REST API in this process, served as tools like any other.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use toolquay_gateway::{NetworkSettings, ServerSettings, Transport};

use super::serve::{Settings, serve};
use crate::args::{CommonArgs, ProfileArgs};
use crate::{profile, terminal};

const BERTHS: u8 = 8;

pub(crate) async fn run(
    server: ServerSettings,
    network: NetworkSettings,
    common: &CommonArgs,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut profile = profile::from_manifests("demo", include_str!("../../demo/harbour.yaml"))?;
    profile.spec.backends[0].endpoint = format!("http://{}", listener.local_addr()?).parse()?;
    tokio::spawn(axum::serve(listener, api()).into_future());
    // No proxy could reach a backend that runs in this process.
    let network = NetworkSettings { ignores_proxy: true, ..network };
    let settings = Settings { source: ProfileArgs::default(), server, network, watch: false };
    // The server is of use even if nobody reads this.
    let announce = |url: &str| drop(terminal::print(greeting(url, settings.server.transport)));
    serve(profile, &settings, common, announce).await
}

fn greeting(url: &str, transport: Transport) -> String {
    let transport = if transport == Transport::Sse { "sse" } else { "http" };
    let settings = json!({"mcpServers": {"harbour": {"type": transport, "url": url}}});
    format!(
        "The demo harbour is open at {url}

  Claude Code:    claude mcp add --transport {transport} harbour {url}
  Other clients:  {settings}

Then ask: which ships are in the harbour, and is there a free berth?"
    )
}

#[derive(Clone, Deserialize, Serialize)]
struct Ship {
    name: String,
    cargo: String,
    #[serde(default)]
    berth: u8,
}

#[derive(Deserialize)]
struct Filter {
    cargo: Option<String>,
}

/// The ships, by berth.
type Harbour = State<Arc<Mutex<BTreeMap<u8, Ship>>>>;
type Answer<T> = Result<T, (StatusCode, Json<Value>)>;

fn refusal(status: StatusCode, message: &str) -> (StatusCode, Json<Value>) {
    (status, Json(json!({"message": message})))
}

fn api() -> Router {
    let ships = [
        (1, "Northern Star", "timber"),
        (2, "Albatross", "grain"),
        (5, "Morning Tide", "containers"),
    ];
    let ships = ships.map(|(berth, name, cargo)| {
        (berth, Ship { name: name.into(), cargo: cargo.into(), berth })
    });
    Router::new()
        .route("/ships", get(list).post(dock))
        .route("/berths/{berth}/ship", get(show).delete(depart))
        .with_state(Arc::new(Mutex::new(BTreeMap::from(ships))))
}

async fn list(harbour: Harbour, Query(filter): Query<Filter>) -> Json<Value> {
    let harbour = harbour.lock().await;
    let ships: Vec<&Ship> = harbour
        .values()
        .filter(|ship| filter.cargo.as_ref().is_none_or(|cargo| *cargo == ship.cargo))
        .collect();
    let free: Vec<u8> = (1..=BERTHS).filter(|berth| !harbour.contains_key(berth)).collect();
    Json(json!({"ships": ships, "free_berths": free}))
}

async fn dock(harbour: Harbour, Json(ship): Json<Ship>) -> Answer<(StatusCode, Json<Ship>)> {
    let mut harbour = harbour.lock().await;
    let berth = (1..=BERTHS).find(|berth| !harbour.contains_key(berth));
    let ship = Ship {
        berth: berth.ok_or_else(|| refusal(StatusCode::CONFLICT, "every berth is taken"))?,
        ..ship
    };
    harbour.insert(ship.berth, ship.clone());
    Ok((StatusCode::CREATED, Json(ship)))
}

async fn show(harbour: Harbour, Path(berth): Path<u8>) -> Answer<Json<Ship>> {
    moored(harbour.lock().await.get(&berth).cloned())
}

async fn depart(harbour: Harbour, Path(berth): Path<u8>) -> Answer<Json<Ship>> {
    moored(harbour.lock().await.remove(&berth))
}

fn moored(ship: Option<Ship>) -> Answer<Json<Ship>> {
    ship.map(Json).ok_or_else(|| refusal(StatusCode::NOT_FOUND, "no ship lies at this berth"))
}
