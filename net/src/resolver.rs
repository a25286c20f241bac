//! Resolves names, anew for each connection, to the addresses that a policy allows.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use dns_lookup::{AddrInfoHints, SockType, getaddrinfo};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Semaphore;

use crate::proxy::Proxies;
use crate::{AddressPolicy, Reach, Refused};

/// A look-up holds a thread and cannot be cancelled, so one whose name server hangs must not be
/// able to take all threads.
const MOST_AT_ONCE: usize = 32;

/// The flag of `getaddrinfo` that asks for the canonical name. It is the same on every platform.
const AI_CANONNAME: i32 = 2;

/// Gives the addresses of a name.
type Ask = fn(&str) -> io::Result<Vec<SocketAddr>>;

/// The system's resolver, for a bounded number of look-ups at a time.
#[derive(Clone)]
pub(crate) struct Names {
    ask: Ask,
    /// Gives no address for a name that is an alias of another.
    ask_unless_alias: Ask,
    turns: Arc<Semaphore>,
}

impl Default for Names {
    fn default() -> Self {
        Self::asking(|host| Ok((host, 0).to_socket_addrs()?.collect()), addresses_unless_alias)
    }
}

fn addresses_unless_alias(name: &str) -> io::Result<Vec<SocketAddr>> {
    let socktype = SockType::Stream.into();
    let hints = AddrInfoHints { flags: AI_CANONNAME, socktype, ..AddrInfoHints::default() };
    let found: Vec<_> = getaddrinfo(Some(name), None, Some(hints))?.collect::<Result<_, _>>()?;
    let canonical = found.first().and_then(|first| first.canonname.as_deref()).unwrap_or_default();
    let is_own = canonical.trim_end_matches('.').eq_ignore_ascii_case(name.trim_end_matches('.'));
    Ok(found.iter().filter(|_| is_own).map(|it| it.sockaddr).collect())
}

impl Names {
    pub(crate) fn asking(ask: Ask, ask_unless_alias: Ask) -> Self {
        Self { ask, ask_unless_alias, turns: Arc::new(Semaphore::new(MOST_AT_ONCE)) }
    }

    /// The same resolver, with turns of its own.
    pub(crate) fn apart(&self) -> Self {
        Self::asking(self.ask, self.ask_unless_alias)
    }

    pub(crate) async fn look_up(&self, host: &str) -> io::Result<Vec<SocketAddr>> {
        self.in_turn(self.ask, host).await
    }

    /// The addresses of the Service that `host` stands for, if `policy` allows one.
    async fn of_service(&self, host: &str, policy: &AddressPolicy) -> Option<Vec<SocketAddr>> {
        let name = policy.service_at(host)?;
        let mut addresses = self.in_turn(self.ask_unless_alias, name).await.ok()?;
        addresses.retain(|it| AddressPolicy::new(Reach::Internal).allows(None, it.ip()));
        (!addresses.is_empty()).then_some(addresses)
    }

    async fn in_turn(&self, ask: Ask, host: &str) -> io::Result<Vec<SocketAddr>> {
        let host = host.to_owned();
        let turn = self.turns.clone().acquire_owned().await;
        let asking = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            ask(&host)
        });
        asking.await?
    }
}

/// Hands the connector only allowed addresses, so that the address vetted is the address used.
#[derive(Clone)]
pub(crate) struct VettingResolver {
    pub(crate) names: Names,
    pub(crate) policy: Arc<AddressPolicy>,
    /// The installer chose these, so they may be anywhere.
    pub(crate) proxies: Arc<Proxies>,
}

impl Resolve for VettingResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { names, policy, proxies } = self.clone();
        Box::pin(async move {
            let host = name.as_str();
            if let Some(addresses) = names.of_service(host, &policy).await {
                return Ok(Box::new(addresses.into_iter()) as Addrs);
            }
            let mut addresses = names.look_up(host).await?;
            addresses.retain(|it| proxies.include(host) || policy.allows(Some(host), it.ip()));
            if addresses.is_empty() {
                return Err(Refused(host.to_owned()).into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
