//! Asks Sentinels which server is the master.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, RedisResult};

/// Short, because each write waits for every Sentinel.
const TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Sentinels {
    master: String,
    connections: Vec<ConnectionManager>,
}

#[derive(PartialEq)]
pub(super) enum Master {
    At(String, u16),
    /// The old master may take writes that the new one will never see.
    Moving,
}

impl Sentinels {
    pub(super) fn new(master: &str, clients: Vec<Client>) -> RedisResult<Self> {
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let connect = |client| ConnectionManager::new_lazy_with_config(client, config.clone());
        let connections = clients.into_iter().map(connect).collect::<RedisResult<_>>()?;
        Ok(Self { master: master.to_owned(), connections })
    }

    /// Asks all, since only the one that leads a failover knows of it at first. It fails only if
    /// none answers, and then with a time-out if there was one.
    pub(super) async fn master(&self) -> RedisResult<Master> {
        let ask = |mut connection: ConnectionManager| async move {
            let mut command = redis::cmd("SENTINEL");
            command.arg("MASTER").arg(&self.master).query_async::<View>(&mut connection).await
        };
        let answers = join_all(self.connections.iter().cloned().map(ask)).await;
        let number = |view: &View, name| view.get(name)?.parse::<u64>().ok();
        let moving =
            |view: &View| view.get("flags").is_some_and(|it| it.contains("failover_in_progress"));
        let newest = (answers.into_iter())
            .max_by_key(|view| match view {
                Ok(view) => (Some((moving(view), number(view, "config-epoch"))), false),
                Err(error) => (None, error.is_timeout()),
            })
            .expect("a URL has a host")?;
        let address =
            newest.get("ip").zip(number(&newest, "port").and_then(|port| port.try_into().ok()));
        let address = address.filter(|_| !moving(&newest));
        Ok(address.map_or(Master::Moving, |(host, port)| Master::At(host.clone(), port)))
    }
}

/// What one Sentinel says of the master.
type View = HashMap<String, String>;
