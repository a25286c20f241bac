//! Checks `Host` and `Origin`, so that a web page cannot use a browser to reach the server.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use toolquay_crds::Origin;

const FOREIGN_HOST: &str = "this Host is not allowed; add it to AXMP_MCP_ALLOWED_HOSTS";

pub(super) struct Guard {
    /// Without a port, an entry matches any.
    hosts: Vec<Authority>,
    /// On a public address with no list, the server does not know its own names.
    accepts_any_host: bool,
    origins: Vec<Origin>,
}

impl Guard {
    pub(super) fn new(
        bound: IpAddr,
        hosts: &[String],
        origins: Vec<Origin>,
    ) -> anyhow::Result<Self> {
        let parse = |host: &String| {
            host.trim()
                .parse()
                .map_err(|_| anyhow::anyhow!("allowed host {host:?}: expected HOST or HOST:PORT"))
        };
        let hosts: Vec<Authority> = hosts.iter().map(parse).collect::<anyhow::Result<_>>()?;
        Ok(Self { accepts_any_host: hosts.is_empty() && !bound.is_loopback(), hosts, origins })
    }

    /// Accepts the host of the server's public URL too.
    pub(super) fn known_as(mut self, public: Option<&url::Url>) -> Self {
        self.hosts.extend(public.and_then(|url| url.host_str()?.parse().ok()));
        self
    }

    pub(super) fn host_refusal(&self, headers: &HeaderMap) -> Option<&'static str> {
        let is_allowed = |host: Authority| self.accepts_any_host || self.is_ours(&host);
        (!host(headers).is_some_and(is_allowed)).then_some(FOREIGN_HOST)
    }

    /// The same for what a web page could read. A GET from the page's own origin has no `Origin`,
    /// so only its `Host` gives DNS rebinding away, even on a server that knows none of its names.
    pub(super) fn page_refusal(&self, headers: &HeaderMap) -> Option<&'static str> {
        let is_allowed = |host: Authority| self.is_ours(&host) || is_beyond_public_dns(host.host());
        (!host(headers).is_some_and(is_allowed)).then_some(FOREIGN_HOST)
    }

    /// Why the request is refused, if it is.
    pub(super) fn refusal(&self, headers: &HeaderMap) -> Option<&'static str> {
        if let Some(refusal) = self.host_refusal(headers) {
            return Some(refusal);
        }
        let is_allowed = |origin: &http::HeaderValue| {
            let Some(Ok(origin)) = origin.to_str().ok().map(str::parse::<Origin>) else {
                return false;
            };
            let authority = origin
                .to_string()
                .split_once("://")
                .and_then(|(_, authority)| authority.parse().ok());
            self.origins.contains(&origin)
                || authority.is_some_and(|authority| self.is_ours(&authority))
        };
        (!headers.get_all(ORIGIN).iter().all(is_allowed))
            .then_some("this Origin is not allowed; add it to AXMP_MCP_ALLOWED_ORIGINS")
    }

    fn is_ours(&self, authority: &Authority) -> bool {
        let host = authority.host().trim_end_matches('.');
        let is_listed = |allowed: &Authority| {
            allowed.host().eq_ignore_ascii_case(host)
                && allowed.port_u16().is_none_or(|port| Some(port) == authority.port_u16())
        };
        self.hosts.iter().any(is_listed)
            || host.eq_ignore_ascii_case("localhost")
            || host
                .trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback())
    }
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    Authority::try_from(headers.get(HOST)?.as_bytes()).ok()
}

/// Whether this is an address, or a name that nobody on the internet can point anywhere.
fn is_beyond_public_dns(host: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let is_private = |(_, last)| matches!(last, "internal" | "local" | "localhost" | "svc");
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.rsplit_once('.').is_none_or(is_private)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(bound: &str, hosts: &[&str], host: &str, origin: Option<&str>) -> bool {
        let hosts: Vec<String> = hosts.iter().map(|host| (*host).to_owned()).collect();
        let guard = Guard::new(
            bound.parse().unwrap(),
            &hosts,
            vec!["https://app.example".parse().unwrap()],
        )
        .unwrap();
        let headers = [(HOST, host)].into_iter().chain(origin.map(|origin| (ORIGIN, origin)));
        guard
            .refusal(&headers.map(|(name, value)| (name, value.parse().unwrap())).collect())
            .is_none()
    }

    #[test]
    fn a_foreign_host_is_refused_wherever_the_server_knows_its_names() {
        for (bound, hosts, host, expected) in [
            ("127.0.0.1", &[][..], "localhost:21000", true),
            ("127.0.0.1", &[], "[::1]:21000", true),
            ("127.0.0.1", &[], "evil.example", false),
            ("127.0.0.1", &[], "localhost.evil.example", false),
            ("0.0.0.0", &[], "any.example", true),
            ("0.0.0.0", &["mcp.example"], "MCP.example:8443", true),
            ("0.0.0.0", &["mcp.example:80"], "mcp.example:81", false),
            ("0.0.0.0", &["mcp.example"], "evil.example", false),
        ] {
            assert_eq!(passes(bound, hosts, host, None), expected, "{bound} {host}");
        }
    }

    #[test]
    fn without_a_list_the_page_is_shown_only_under_names_that_cannot_be_rebound() {
        let guard = Guard::new([0, 0, 0, 0].into(), &[], Vec::new()).unwrap();
        let guard = guard.known_as(Some(&"https://mcp.example".parse().unwrap()));
        for (host, expected) in [
            ("192.0.2.7:8000", true),
            ("[2001:db8::7]", true),
            ("gateway:8000", true),
            ("host.docker.INTERNAL.", true),
            ("support.team.svc.cluster.local", true),
            ("mcp.example", true),
            ("evil.example", false),
            ("local.evil.example.", false),
            ("192.0.2.7.evil.example", false),
        ] {
            let headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
            assert_eq!(guard.page_refusal(&headers).is_none(), expected, "{host}");
        }
        assert!(guard.refusal(&HeaderMap::new()).is_some());
    }

    #[test]
    fn a_foreign_origin_is_always_refused() {
        for (origin, expected) in [
            ("http://localhost:6274", true),
            ("https://app.example", true),
            ("http://app.example", false),
            ("https://any.example", false),
            ("null", false),
        ] {
            assert_eq!(passes("0.0.0.0", &[], "any.example", Some(origin)), expected, "{origin}");
        }
    }
}
