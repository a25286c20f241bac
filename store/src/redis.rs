//! One connection to a Redis, to the master that Sentinels name, or to a cluster. It is made anew
//! when it fails, when the master moves and when the URL changes.

mod sentinels;
mod url;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, FromRedisValue, IntoConnectionInfo,
    RedisConnectionInfo, RedisResult, Script, ScriptInvocation, TlsCertificates,
};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use toolquay_crds::{KeyRef, Secrets};
use toolquay_net::Egress;

use self::sentinels::{Master, Sentinels};
use self::url::{Login, RedisUrl, Topology};
use crate::storage::{Entry, Storage};
use crate::{StoreError, Time};

const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// After a failure to connect, callers get that failure at once for this long.
const RECONNECT_BACKOFF: Duration = Duration::from_millis(200);
/// A master that was replaced goes on answering, from stale data, until the Sentinels get to it.
const MASTER_CHECK: Duration = Duration::from_millis(250);

const FAILOVER: &str = "a failover is under way";

static GET: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('GET', KEYS[1])"));

/// Compare-and-swap, in which an empty string stands for no value. It also succeeds if the key
/// already holds the new value, so that a write can be sent again after its reply was lost.
static SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local held, old, new = redis.call('GET', KEYS[1]) or '', ARGV[1], ARGV[2]
         if held ~= old and (held ~= new or new == '') then return 0 end
         if new == '' then redis.call('DEL', KEYS[1])
         else redis.call('SET', KEYS[1], new, 'PX', ARGV[3]) end
         return 1",
    )
});

/// A connection to the Redis that replicas share, for a [`Store`](crate::Store) and for
/// [`Counters`](crate::Counters). Its clones use the same connection.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    secrets: Secrets,
    url: KeyRef,
    prefix: String,
    egress: Egress,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    link: Option<Arc<Link>>,
    /// The last failure to connect, and its time.
    failure: Option<(StoreError, Time)>,
}

/// An open connection, and the URL that it was made from.
struct Link {
    url: SecretString,
    hosts: String,
    connection: Connection,
    /// The Sentinels, and the master that they named.
    watch: Option<(Sentinels, Master)>,
    broken: AtomicBool,
}

#[derive(Clone)]
enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Redis {
    /// Connects to the URL in the Secret key `url`, and fails if Redis does not answer.
    /// `prefix` keeps this server's keys apart from those of others. With TLS, the certificate
    /// authorities of `egress` are trusted beside the system's.
    pub async fn connect(
        secrets: Secrets,
        url: KeyRef,
        prefix: String,
        egress: Egress,
    ) -> Result<Self, StoreError> {
        let state = Mutex::default();
        let redis = Self(Arc::new(Shared { secrets, url, prefix, egress, state }));
        redis.get("ping").await?;
        tracing::info!("connected to Redis at {}", redis.link().await?.hosts);
        Ok(redis)
    }

    /// The full key for `name`.
    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.0.prefix.trim_end_matches(':'))
    }

    /// Runs a script, whose keys must share a hash slot. It runs a second time if the connection
    /// turns out to have been closed, as idle ones are.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        Ok(self.run_on_link(script).await?.0)
    }

    async fn run_on_link<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<(T, Arc<Link>), StoreError> {
        let mut first = true;
        loop {
            let link = self.link().await?;
            let result = match link.connection.clone() {
                Connection::Single(mut single) => script.invoke_async(&mut single).await,
                Connection::Cluster(mut cluster) => script.invoke_async(&mut cluster).await,
            };
            let error = match result {
                Ok(value) => return Ok((value, link)),
                Err(error) => error,
            };
            link.broken.store(true, Ordering::Relaxed);
            if !std::mem::take(&mut first) || error.is_timeout() {
                return Err(redis_error(&link.hosts, error));
            }
        }
    }

    /// A working connection. One made from an earlier URL serves until the new URL works, since
    /// a Secret and the server never change at the same moment.
    async fn link(&self) -> Result<Arc<Link>, StoreError> {
        let url = self.0.secrets.get(&self.0.url)?;
        let mut state = self.0.state.lock().await;
        let working = state.link.clone().filter(|link| !link.broken.load(Ordering::Relaxed));
        let backoff = if working.is_some() { 2 * CONNECT_TIMEOUT } else { RECONNECT_BACKOFF };
        match (working, &state.failure) {
            (Some(link), _) if link.url.expose_secret() == url.expose_secret() => Ok(link),
            (working, Some((failure, at))) if !(*at + backoff).has_passed() => {
                working.ok_or_else(|| failure.clone())
            }
            (working, _) => match Link::open(url, self.0.egress.now().authorities_pem()).await {
                Ok(link) => Ok(state.link.insert(link).clone()),
                Err(failure) => {
                    state.failure = Some((failure.clone(), Time::now()));
                    working
                        .inspect(|_| tracing::warn!("keeping the old connection: {failure}"))
                        .ok_or(failure)
                }
            },
        }
    }
}

impl Link {
    async fn open(text: SecretString, authorities: &[u8]) -> Result<Arc<Self>, StoreError> {
        let url = RedisUrl::parse(text.expose_secret()).map_err(StoreError::RedisUrl)?;
        let hosts = url.describe();
        let (connection, watch) = match timeout(CONNECT_TIMEOUT, connect(&url, authorities)).await {
            Ok(Ok(connected)) => connected,
            Ok(Err(error)) => return Err(redis_error(&hosts, error)),
            Err(_) => return Err(redis_error(&hosts, "timed out")),
        };
        let link = Arc::new(Self { url: text, hosts, connection, watch, broken: false.into() });
        if link.watch.is_some() {
            tokio::spawn(watch_master(Arc::downgrade(&link)));
        }
        Ok(link)
    }

    /// Fails, and breaks the link, if Sentinels say that its server is no longer the master. It
    /// also fails if they time out, since a failover may be under way. Sentinels that refuse the
    /// connection are not running, so they cannot start one.
    async fn confirm_master(&self) -> Result<(), StoreError> {
        let Some((sentinels, known)) = &self.watch else { return Ok(()) };
        let why = match sentinels.master().await {
            Ok(master) if master != *known => {
                self.broken.store(true, Ordering::Relaxed);
                FAILOVER
            }
            Err(error) if error.is_timeout() => "no Sentinel confirms the master",
            _ => return Ok(()),
        };
        Err(redis_error(&self.hosts, why))
    }
}

fn redis_error(hosts: &str, cause: impl ToString) -> StoreError {
    StoreError::Redis { hosts: hosts.to_owned(), cause: cause.to_string() }
}

async fn watch_master(link: Weak<Link>) {
    loop {
        sleep(MASTER_CHECK).await;
        let Some(link) = link.upgrade() else { return };
        if link.confirm_master().await.is_err() && link.broken.load(Ordering::Relaxed) {
            return;
        }
    }
}

/// A connection and, with Sentinels, what it takes to notice that the master moves.
async fn connect(
    url: &RedisUrl,
    authorities: &[u8],
) -> RedisResult<(Connection, Option<(Sentinels, Master)>)> {
    let trust = url.tls.then(|| root_certificates(authorities));
    let node = |(host, port): (String, u16), login: &Login, database| {
        let mut settings = RedisConnectionInfo::default().set_db(database);
        settings = login.username.iter().fold(settings, RedisConnectionInfo::set_username);
        settings = login.password.iter().fold(settings, RedisConnectionInfo::set_password);
        let address = match url.tls {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        RedisResult::Ok(address.into_connection_info()?.set_redis_settings(settings))
    };
    let client = |node| match trust.clone() {
        Some(trust) => Client::build_with_tls(node, trust),
        None => Client::open(node),
    };
    let hosts = url.hosts.iter().cloned();
    let (server, watch) = match &url.topology {
        Topology::Single => (url.hosts[0].clone(), None),
        Topology::Sentinel { master, login } => {
            let clients = hosts.map(|host| client(node(host, login, 0)?));
            let sentinels = Sentinels::new(master, clients.collect::<RedisResult<_>>()?)?;
            let master = sentinels.master().await?;
            let Master::At(host, port) = &master else {
                return Err(std::io::Error::other(FAILOVER).into());
            };
            ((host.clone(), *port), Some((sentinels, master)))
        }
        Topology::Cluster => {
            let nodes = hosts.map(|host| node(host, &url.login, url.database));
            let builder = ClusterClient::builder(nodes.collect::<RedisResult<Vec<_>>>()?)
                .response_timeout(REPLY_TIMEOUT)
                .overall_response_timeout(Some(REPLY_TIMEOUT));
            let cluster = trust.into_iter().fold(builder, ClusterClientBuilder::certs).build()?;
            return Ok((Connection::Cluster(cluster.get_async_connection().await?), None));
        }
    };
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(REPLY_TIMEOUT));
    let client = client(node(server, &url.login, url.database)?)?;
    let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
    Ok((Connection::Single(connection), watch))
}

/// The client takes a list of roots in place of the system's, so the list includes those.
fn root_certificates(authorities: &[u8]) -> TlsCertificates {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let with_system_roots = || {
        let system = rustls_native_certs::load_native_certs().certs.into_iter();
        let pem = system.map(|root| BASE64_STANDARD.encode(root)).flat_map(|root| {
            format!("-----BEGIN CERTIFICATE-----\n{root}\n-----END CERTIFICATE-----\n").into_bytes()
        });
        pem.chain(authorities.iter().copied()).collect()
    };
    TlsCertificates {
        client_tls: None,
        root_cert: (!authorities.is_empty()).then(with_system_roots),
    }
}

impl Storage for Redis {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Vec<u8>>, StoreError>> {
        Box::pin(async move { self.run(&GET.key(self.key(key))).await })
    }

    fn swap<'a>(
        &'a self,
        key: &'a str,
        old: Option<&'a [u8]>,
        new: Option<Entry<'a>>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        let (value, lifetime) = new.unwrap_or_default();
        let mut swap = SWAP.key(self.key(key));
        swap.arg(old.unwrap_or_default()).arg(value).arg(lifetime.as_millis().max(1).to_string());
        Box::pin(async move {
            let (swapped, link) = self.run_on_link(&swap).await?;
            // A write counts only if the server was still the master after it.
            link.confirm_master().await.map(|()| swapped)
        })
    }
}
