//! Where a provider's endpoints are.

use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde::Deserialize;
use toolquay_crds::{ClientAuthentication, HttpUrl, PERSONAL_ENTRA_TENANT, Provider as Kind};
use url::Url;
use wildmatch::WildMatch;

use super::{Provider, github};
use crate::Unavailable;
use crate::jwks::{Jwks, KeySource};
use crate::openid_configuration::{WELL_KNOWN, discover, ensure_no_downgrade};
use crate::remote::below;

const LIFETIME: Duration = Duration::from_secs(3600);
/// Issuers at which anyone can open an account.
const PUBLIC_ISSUERS: [&str; 14] = [
    "accounts.google.com",
    "api.login.yahoo.com",
    "appleid.apple.com",
    "codeberg.org",
    "gitea.com",
    "gitlab.com",
    "huggingface.co",
    "id.twitch.tv",
    "login.live.com",
    "login.salesforce.com",
    "orcid.org",
    "slack.com",
    "www.facebook.com",
    "www.linkedin.com",
];

pub(crate) struct Endpoints {
    /// With Entra for many tenants, this holds the placeholder `{tenantid}`.
    pub issuer: String,
    pub authorization: Url,
    pub token: Url,
    /// Describes the user of an access token.
    pub userinfo: Option<Url>,
    pub introspection: Option<Url>,
    /// The keys of ID tokens, which only GitHub does not issue.
    pub keys: Option<Jwks>,
    pub scopes: Vec<String>,
    pub authentication: ClientAuthentication,
    /// Whether the provider promises an `iss` in its answers.
    pub names_itself: bool,
}

#[derive(Deserialize)]
struct Configuration {
    issuer: String,
    authorization_endpoint: HttpUrl,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    introspection_endpoint: Option<Url>,
    scopes_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    authorization_response_iss_parameter_supported: Option<bool>,
}

impl Endpoints {
    /// Whether `iss` is this provider, speaking for a tenant that matches the glob `tenant`.
    pub(super) fn is_issuer(&self, iss: &str, tenant: &str) -> bool {
        WildMatch::new(&self.issuer.replace("{tenantid}", tenant)).matches(iss)
    }
}

impl Provider {
    /// The issuer as configured. It comes from the Secret, whose owner thus says where it is sent.
    pub(crate) fn issuer(&self) -> Result<Url, Unavailable> {
        let key = self.spec.secret_ref.key("issuerUrl");
        let text = match (self.secrets.find(&key), self.spec.provider) {
            (Some(given), _) => given,
            (None, Kind::Google) => "https://accounts.google.com".into(),
            (None, Kind::Github) => "https://github.com".into(),
            (None, Kind::Azure) => "https://login.microsoftonline.com".into(),
            (None, _) => self.secrets.get(&key)?,
        };
        let url = text.expose_secret().trim_end_matches(WELL_KNOWN).parse::<HttpUrl>();
        let url = url.map_err(|error| Unavailable(format!("the issuer URL: {error}")))?;
        // The provider azure has a stricter check of its own for this tenant.
        let is_personal_entra = self.spec.provider != Kind::Azure
            && url.url().path().to_ascii_lowercase().contains(PERSONAL_ENTRA_TENANT);
        let public =
            (url.url().domain()).filter(|host| is_personal_entra || PUBLIC_ISSUERS.contains(host));
        if let Some(host) = public.filter(|_| self.spec.allow.is_none()) {
            return Err(Unavailable(format!(
                "{host} admits the whole world; say who may sign in with \
                 spec.auth.oauth.allow or AXMP_OAUTH_ALLOW, if need be with anyone: true"
            )));
        }
        match self.spec.provider {
            Kind::Azure => self.entra_issuer(url.url()),
            _ => Ok(url.url().clone()),
        }
    }

    fn entra_issuer(&self, given: &Url) -> Result<Url, Unavailable> {
        let named = given.path().split('/').find(|segment| !segment.is_empty());
        let tenant = named.or(self.spec.tenant.as_deref()).ok_or_else(|| {
            Unavailable("the provider azure needs a tenant, or an issuer URL that names one".into())
        })?;
        (self.spec.validate_tenant(tenant, "spec.auth.oauth"))
            .map_err(|invalid| Unavailable(invalid.to_string()))?;
        let mut issuer = given.clone();
        issuer.set_path(&format!("{tenant}/v2.0"));
        Ok(issuer)
    }

    pub(crate) async fn endpoints(&self) -> Result<Arc<Endpoints>, Unavailable> {
        let issuer = self.issuer()?;
        let fetch = || async {
            let endpoints = match self.spec.provider {
                Kind::Github => github::endpoints(&issuer),
                _ => self.configured(&issuer).await?,
            };
            Ok((Arc::new(endpoints), LIFETIME))
        };
        self.endpoints.get(issuer.clone(), fetch).await
    }

    async fn configured(&self, issuer: &Url) -> Result<Endpoints, Unavailable> {
        let found: Configuration = discover(&self.remote, issuer).await?;
        let kind = self.spec.provider;
        let same = found.issuer.parse().is_ok_and(|named: Url| match kind {
            // Entra answers with the tenant's id, whatever it was called in the request.
            Kind::Azure => named.origin() == issuer.origin(),
            _ => below(&named, "") == below(issuer, ""),
        });
        if !same {
            let named = found.issuer;
            return Err(Unavailable(format!("the provider at {issuer} calls itself {named:?}")));
        }
        [found.authorization_endpoint.url(), &found.token_endpoint, &found.jwks_uri]
            .into_iter()
            .chain(&found.userinfo_endpoint)
            .chain(&found.introspection_endpoint)
            .try_for_each(|endpoint| ensure_no_downgrade(issuer, endpoint))?;
        let offers_basic = (found.token_endpoint_auth_methods_supported)
            .is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        Ok(Endpoints {
            issuer: found.issuer,
            authorization: found.authorization_endpoint.url().clone(),
            token: found.token_endpoint,
            // Entra's is part of Graph: it refuses tokens for other APIs, and ignores revocation.
            userinfo: found.userinfo_endpoint.filter(|_| kind != Kind::Azure),
            introspection: found.introspection_endpoint,
            keys: Some(Jwks::fetched(self.remote.clone(), KeySource::Jwks(found.jwks_uri))),
            scopes: found.scopes_supported.unwrap_or_default(),
            authentication: match kind {
                Kind::Keycloak | Kind::Okta | Kind::Oidc if offers_basic => {
                    ClientAuthentication::Basic
                }
                _ => ClientAuthentication::Body,
            },
            names_itself: found.authorization_response_iss_parameter_supported == Some(true),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::remote::Remote;
    use crate::{Egress, Secrets};

    #[test]
    fn a_public_issuer_needs_an_allow_rule_whatever_the_kind_of_provider() {
        for (issuer, allow, starts) in [
            ("https://accounts.google.com", json!(null), false),
            ("https://GitLab.com/", json!(null), false),
            ("https://login.salesforce.com", json!(null), false),
            (
                &*format!("https://login.microsoftonline.com/{PERSONAL_ENTRA_TENANT}/v2.0"),
                json!(null),
                false,
            ),
            ("https://login.microsoftonline.com/t-1/v2.0", json!(null), true),
            ("https://gitlab.com", json!({"groups": ["acme"]}), true),
            ("https://gitlab.example.com", json!(null), true),
        ] {
            let spec = json!({"provider": "oidc", "secretRef": {"name": "sso"}, "allow": allow});
            let spec = serde_json::from_value(spec).unwrap();
            let secret = issuer.to_owned();
            let (secrets, remote) = (
                Secrets::new(move |_| Some(secret.as_str().into())),
                Remote::new(&Egress::default()),
            );
            let provider = Provider::new(&spec, &secrets, remote, issuer.parse().unwrap());
            assert_eq!(provider.is_ok(), starts, "{issuer}");
        }
    }
}
