//! Which addresses a client may connect to.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use url::{Host, Url};
use wildmatch::WildMatch;

/// The addresses that a policy allows before its exceptions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// Only the public internet: for URLs that a less trusted party chose.
    Public,
    /// Private networks and loopback too, but no link-local or cloud metadata address.
    #[default]
    Internal,
}

/// A decision on each address that a name resolves to.
#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    reach: Reach,
    networks: Vec<IpNet>,
    hosts: Vec<WildMatch>,
    /// Absolute names of Kubernetes Services, each with its final dot.
    services: Vec<String>,
}

/// A host that the policy does not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the address of {0} is not allowed by the address policy")]
pub struct Refused(pub String);

fn networks(list: &[&str]) -> Vec<IpNet> {
    list.iter().map(|network| network.parse().expect("a valid network")).collect()
}

/// Link-local ranges, and the metadata services of AWS (IPv6), Google (IPv6), Alibaba and Azure.
static METADATA: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "169.254.0.0/16",
        "fe80::/10",
        "fd00:ec2::/32",
        "fd20:ce::254/128",
        "100.100.100.200/32",
        "168.63.129.16/32",
    ])
});

/// Names of those services that only a machine in their cloud, as a proxy may be, can resolve.
const METADATA_NAMES: [&str; 5] = [
    "metadata",
    "metadata.google.internal",
    "metadata.goog",
    "instance-data",
    "instance-data.ec2.internal",
];

/// The IANA special-purpose ranges that are not globally reachable, multicast, and all of IPv6
/// outside global unicast.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        "::/3",
        "4000::/2",
        "8000::/1",
        "2001::/23",
        "2001:db8::/32",
        "3fff::/20",
    ])
});

/// The IPv4 address inside a mapped, NAT64 or 6to4 address, which is where packets end up.
fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

impl AddressPolicy {
    /// A policy without exceptions.
    pub fn new(reach: Reach) -> Self {
        Self { reach, ..Self::default() }
    }

    /// Adds exceptions, each an address, a CIDR range, or a host name that may hold `*`.
    /// `*` alone stands for addresses in URLs too.
    ///
    /// A link-local or metadata address is opened only by a range that holds nothing else, and so
    /// neither by a name nor by `0.0.0.0/0`.
    pub fn allowing(mut self, exceptions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for exception in exceptions {
            let exception = exception.as_ref().trim();
            match exception.parse().or_else(|_| exception.parse::<IpAddr>().map(IpNet::from)) {
                Ok(network) => self.networks.push(network),
                Err(_) if exception.is_empty() => {}
                Err(_) => self.hosts.push(WildMatch::new_case_insensitive(exception)),
            }
        }
        self
    }

    /// Adds Kubernetes Services by their full names, such as `api.team.svc.cluster.local`.
    ///
    /// A URL may shorten such a name. It is looked up in full, so that the search path cannot lead
    /// elsewhere, and it is an exception only while it is no alias, as an ExternalName Service is.
    pub fn allowing_services(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let absolute = |name: &str| format!("{}.", name.trim().trim_end_matches('.'));
        self.services.extend(names.into_iter().map(|name| absolute(name.as_ref())));
        self
    }

    /// The absolute name of the allowed Service that `host` stands for.
    pub(crate) fn service_at(&self, host: &str) -> Option<&str> {
        let start = format!("{}.", host.trim_end_matches('.'));
        // A search path adds at most the namespace, so `db` does not stand for the pod `db.set`.
        let is_search_domain = |rest: &str| {
            rest.split_once(".svc.").is_none_or(|(namespace, _)| !namespace.contains('.'))
        };
        (self.services.iter().map(String::as_str))
            .find(|name| name.strip_prefix(&start).is_some_and(is_search_domain))
    }

    /// Whether a connection may go to `address`, which `host` resolved to.
    pub fn allows(&self, host: Option<&str>, address: IpAddr) -> bool {
        let address = destination(address);
        let within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        if let Some(metadata) = METADATA.iter().find(|range| range.contains(&address)) {
            return self.networks.iter().any(|it| it.contains(&address) && metadata.contains(it));
        }
        self.reach == Reach::Internal
            || !within(&NOT_PUBLIC)
            || within(&self.networks)
            || self.names(host.unwrap_or_default())
    }

    /// Whether an exception has the name `host`.
    pub fn names(&self, host: &str) -> bool {
        self.hosts.iter().any(|glob| glob.matches(host.trim_end_matches('.')))
    }

    /// Whether a proxy may be asked for `host`, which has these `addresses` here, or none.
    ///
    /// The proxy resolves the name again, and its owner may answer otherwise then. So a stranger's
    /// name must be public here and `is_verified` by a certificate, which no private host has for it.
    pub(crate) fn allows_by_proxy(
        &self,
        host: &str,
        addresses: &[IpAddr],
        is_verified: bool,
    ) -> bool {
        let is_trusted = self.reach == Reach::Internal || self.names(host);
        if addresses.is_empty() {
            return is_trusted && !METADATA_NAMES.contains(&host.trim_end_matches('.'));
        }
        (is_trusted || is_verified) && addresses.iter().all(|it| self.allows(Some(host), *it))
    }

    /// Vets a URL whose host is an address. [`Outbound::vet`](crate::Outbound::vet) does names too.
    pub fn check(&self, url: &Url) -> Result<(), Refused> {
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            Some(Host::Domain(_)) | None => return Ok(()),
        };
        if self.allows(None, address) { Ok(()) } else { Err(Refused(address.to_string())) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reach_allows_what_it_says() {
        for (address, public, internal) in [
            ("93.184.216.34", true, true),
            ("2606:2800:220:1::1", true, true),
            ("64:ff9b::5db8:d822", true, true),
            ("127.0.0.1", false, true),
            ("0.0.0.0", false, true),
            ("::1", false, true),
            ("10.1.2.3", false, true),
            ("172.31.0.1", false, true),
            ("100.64.0.1", false, true),
            ("fd12::1", false, true),
            ("::ffff:192.168.0.1", false, true),
            ("2002:a00:1::", false, true),
            ("169.254.169.254", false, false),
            ("::ffff:169.254.169.254", false, false),
            ("64:ff9b::a9fe:a9fe", false, false),
            ("fe80::1", false, false),
            ("fd00:ec2::254", false, false),
            ("100.100.100.200", false, false),
            ("168.63.129.16", false, false),
        ] {
            let allows = |reach| AddressPolicy::new(reach).allows(None, address.parse().unwrap());
            assert_eq!(
                (allows(Reach::Public), allows(Reach::Internal)),
                (public, internal),
                "{address}"
            );
        }
    }

    #[test]
    fn exceptions_open_only_what_they_name() {
        let policy = AddressPolicy::new(Reach::Public).allowing([
            "*.team.svc",
            "10.9.0.0/16",
            "169.254.1.1",
        ]);
        for (host, address, allowed) in [
            ("api.team.svc", "10.96.0.7", true),
            ("API.team.svc.", "10.96.0.7", true),
            ("api.other.svc", "10.96.0.7", false),
            ("api.other.svc", "10.9.0.7", true),
            ("api.team.svc", "169.254.169.254", false),
            ("any.example", "169.254.1.1", true),
        ] {
            assert_eq!(
                policy.allows(Some(host), address.parse().unwrap()),
                allowed,
                "{host} {address}"
            );
        }
    }

    #[test]
    fn a_wide_exception_opens_private_addresses_and_no_metadata_service() {
        for (exception, private, metadata) in [
            ("0.0.0.0/0", "10.0.0.1", "169.254.169.254"),
            ("*", "10.0.0.1", "169.254.169.254"),
            ("100.64.0.0/10", "100.100.100.201", "100.100.100.200"),
            ("fd00::/8", "fd00:ec3::254", "fd00:ec2::254"),
        ] {
            let policy = AddressPolicy::new(Reach::Public).allowing([exception]);
            let verdicts = [private, metadata].map(|it| policy.allows(None, it.parse().unwrap()));
            assert_eq!(verdicts, [true, false], "{exception}");
        }
    }

    #[test]
    fn a_pod_is_not_taken_for_the_service_of_its_name() {
        let (pod, service) = ("db.set.team.svc.test.", "db.team.svc.test.");
        let of_pod = AddressPolicy::new(Reach::Public).allowing_services([pod]);
        assert_eq!(of_pod.service_at("db"), None);
        let of_both = of_pod.allowing_services([service]);
        for (host, name) in
            [("db", service), ("db.team", service), ("db.set", pod), ("db.set.team.svc", pod)]
        {
            assert_eq!(of_both.service_at(host), Some(name), "{host}");
        }
    }

    #[test]
    fn a_proxy_is_asked_only_for_what_the_policy_allows() {
        for (host, addresses, is_verified, public, internal) in [
            ("a.example", &["93.184.216.34"][..], true, true, true),
            ("a.example", &["93.184.216.34"], false, false, true),
            ("a.example", &["93.184.216.34", "10.0.0.1"], true, false, true),
            ("a.example", &["169.254.169.254"], true, false, false),
            ("a.example", &[], true, false, true),
            ("named.example", &[], false, true, true),
            ("metadata.google.internal.", &[], false, false, false),
        ] {
            let addresses: Vec<IpAddr> = addresses.iter().map(|it| it.parse().unwrap()).collect();
            let allows = |reach| {
                let policy = AddressPolicy::new(reach).allowing(["named.example"]);
                policy.allows_by_proxy(host, &addresses, is_verified)
            };
            let verdicts = (allows(Reach::Public), allows(Reach::Internal));
            assert_eq!(verdicts, (public, internal), "{host} {addresses:?}");
        }
    }

    #[test]
    fn addresses_in_urls_are_vetted_in_every_spelling() {
        let policy = AddressPolicy::new(Reach::Public);
        for url in
            ["http://127.1/", "http://2130706433/", "http://0x7f.0.0.1/", "http://[::ffff:7f00:1]/"]
        {
            assert!(policy.check(&url.parse().unwrap()).is_err(), "{url}");
        }
    }
}
