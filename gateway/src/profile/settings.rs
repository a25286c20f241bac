//! The `AXMP_*` settings that stand for fields of a profile: sign-in for a JSON one, and Redis.

mod overruled;

use std::num::NonZeroU32;

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use toolquay_compiler::text;
use toolquay_crds::{
    Auth, Blanks, Clients, Duration, Lifetimes, NameRef, OAuth, Provider, Redis, Who,
};
use url::Url;

use super::{Profile, fields};
use crate::cli::ProfileArgs;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Sign-in for a JSON profile")]
pub(crate) struct OAuthArgs {
    /// keycloak, okta, google, github, azure or oidc [default: keycloak]
    #[arg(long, value_name = "NAME", env = "AXMP_OAUTH_PROVIDER")]
    oauth_provider: Option<String>,

    /// The provider's issuer, for keycloak, okta and oidc
    #[arg(long, value_name = "URL", env = "AXMP_OAUTH_ISSUER_URL")]
    oauth_issuer_url: Option<String>,

    /// The Entra tenant, for azure
    #[arg(long, value_name = "ID", env = "AXMP_OAUTH_TENANT_ID")]
    oauth_tenant_id: Option<String>,

    /// The gateway's client at the provider
    #[arg(long, value_name = "ID", env = "AXMP_OAUTH_CLIENT_ID")]
    oauth_client_id: Option<String>,

    /// That client's secret
    #[arg(long, value_name = "SECRET", env = "AXMP_OAUTH_CLIENT_SECRET")]
    oauth_client_secret: Option<String>,

    /// The scopes to ask the provider for
    #[arg(long, value_name = "JSON", env = "AXMP_OAUTH_REQUIRED_SCOPES")]
    oauth_required_scopes: Option<String>,

    /// Who may sign in, such as {"domains": ["example.com"]}
    #[arg(long, value_name = "JSON", env = "AXMP_OAUTH_ALLOW")]
    oauth_allow: Option<String>,

    /// The claim that lists a user's groups [default: groups]
    #[arg(long, value_name = "CLAIM", env = "AXMP_OAUTH_GROUPS_CLAIM")]
    oauth_groups_claim: Option<String>,

    /// Show the consent page [default: true]
    #[arg(long, value_name = "BOOL", env = "AXMP_OAUTH_REQUIRE_AUTHORIZATION_CONSENT", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    oauth_require_authorization_consent: Option<bool>,

    /// Keys that encrypt stored logins, the first of them new ones [default: the client secret]
    #[arg(long, value_name = "KEY,...", env = "AXMP_OAUTH_KEYS")]
    oauth_keys: Option<String>,

    /// How long an access token lasts [default: 3600]
    #[arg(long, value_name = "SECONDS", env = "AXMP_OAUTH_FALLBACK_ACCESS_TOKEN_EXPIRY_SECONDS")]
    oauth_access_token_expiry: Option<NonZeroU32>,

    /// How long a login may lie idle, where the provider does not say [default: 43200]
    #[arg(long, value_name = "SECONDS", env = "AXMP_OAUTH_FALLBACK_REFRESH_TOKEN_EXPIRY_SECONDS")]
    oauth_refresh_token_expiry: Option<NonZeroU32>,

    /// Refresh the provider's token this long before it ends [default: 30]
    #[arg(long, value_name = "SECONDS", env = "AXMP_OAUTH_TOKEN_EXPIRY_THRESHOLD_SECONDS")]
    oauth_token_expiry_threshold: Option<u32>,

    /// How long a used refresh token gets the same answer again [default: 60]
    #[arg(long, value_name = "SECONDS", env = "AXMP_OAUTH_REPLAY_WINDOW_SECONDS")]
    oauth_replay_window: Option<u32>,

    /// The longest that a token revoked at the provider still works [default: 60]
    #[arg(long, value_name = "SECONDS", env = "AXMP_MCP_VERIFY_CACHE_TTL_SECONDS")]
    verify_cache_ttl: Option<u32>,

    /// How long a registered client may lie idle [default: no limit]
    #[arg(long, value_name = "DAYS", env = "AXMP_MCP_REDIS_CLIENT_TTL_DAYS")]
    client_ttl: Option<NonZeroU32>,
}

const ALLOW: &str = "AXMP_OAUTH_ALLOW";
const SCOPES: &str = "AXMP_OAUTH_REQUIRED_SCOPES";

/// The variable that stands for each field, for errors.
const PLACES: [(&str, &str); 3] = [
    ("spec.auth.oauth.allow", ALLOW),
    ("spec.auth.oauth.scopes", SCOPES),
    ("spec.auth.oauth.tenant", "AXMP_OAUTH_TENANT_ID"),
];

impl Profile {
    pub(super) fn apply_settings(&mut self, args: &ProfileArgs) -> anyhow::Result<()> {
        let must_sign_in = args.use_authorization == Some(true);
        if must_sign_in && args.files.is_empty() {
            let oauth = Some(self.oauth(&args.oauth)?);
            self.spec.auth = Some(Auth { oauth, ..Auth::default() });
            self.places.splice(..0, PLACES.map(|(ours, theirs)| (ours.into(), theirs.into())));
        }
        ensure!(
            !must_sign_in || self.spec.auth.as_ref().is_some_and(Auth::signs_in),
            "AXMP_MCP_USE_AUTHORIZATION is on, but manifests sign in by spec.auth, and this one does not"
        );
        if !args.files.is_empty() {
            self.refuse_overruled_settings(args)?;
        }
        if self.spec.redis.is_none() && self.spec.shares_state() {
            let secret_ref = args.redis_url.as_ref().map(|url| self.give("redis", "url", url));
            self.spec.redis = secret_ref.map(|secret_ref| Redis { secret_ref });
        }
        Ok(())
    }

    pub(crate) fn without_sign_in(mut self) -> Self {
        self.spec.auth = None;
        self
    }

    /// Adds a key to a Secret that is named after the profile and `purpose`.
    fn give(&self, purpose: &str, key: &str, value: &str) -> NameRef {
        let secret = NameRef { name: format!("{}.{purpose}", self.name) };
        self.mounts.give(secret.key(key), value);
        secret
    }

    fn oauth(&self, args: &OAuthArgs) -> anyhow::Result<OAuth> {
        let provider = args.oauth_provider.as_deref().unwrap_or("keycloak").trim().to_lowercase();
        let provider = fields::read(provider.into(), "AXMP_OAUTH_PROVIDER")?;
        let required = |value: &Option<String>, name| {
            value.clone().with_context(|| format!("sign-in needs AXMP_OAUTH_{name}"))
        };
        match (provider, &args.oauth_issuer_url) {
            (Provider::Google | Provider::Github | Provider::Azure, Some(url))
                if is_keycloak_or_okta(url) =>
            {
                anyhow::bail!(
                    "AXMP_OAUTH_ISSUER_URL names a Keycloak or Okta server, which would get the \
                     client secret of another provider; remove it"
                )
            }
            (_, Some(url)) => drop(self.give("provider", "issuerUrl", url)),
            (Provider::Google | Provider::Github, None) => {}
            (Provider::Azure, None) => drop(required(&args.oauth_tenant_id, "TENANT_ID")?),
            (_, None) => drop(required(&None, "ISSUER_URL")?),
        }
        self.give("provider", "clientId", &required(&args.oauth_client_id, "CLIENT_ID")?);
        let secret = required(&args.oauth_client_secret, "CLIENT_SECRET")?;

        let seconds =
            |count: Option<u32>| Some(Duration(std::time::Duration::from_secs(count?.into())));
        let positive = |count: Option<NonZeroU32>| seconds(count.map(NonZeroU32::get));
        // These settings cannot list clients, so turning the consent page off means all of them.
        let skip_consent = args.oauth_require_authorization_consent == Some(false);
        let clients = Clients {
            dynamic_registration: skip_consent.then_some(true),
            metadata_hosts: skip_consent.then(|| vec!["*".into()]),
            ..Clients::default()
        };
        Ok(OAuth {
            tenant: args.oauth_tenant_id.clone(),
            scopes: scopes(&args.oauth_required_scopes)?.unwrap_or_default(),
            allow: allow(&args.oauth_allow)?,
            groups_claim: args.oauth_groups_claim.clone(),
            skip_consent,
            clients,
            keys_ref: (args.oauth_keys.as_ref())
                .map(|keys| self.give("keys", "keys", &keys.replace(',', "\n"))),
            lifetimes: Lifetimes {
                access_token: positive(args.oauth_access_token_expiry),
                refresh_token: positive(args.oauth_refresh_token_expiry),
                replay_window: seconds(args.oauth_replay_window),
                verify_cache: seconds(args.verify_cache_ttl),
                expiry_threshold: seconds(args.oauth_token_expiry_threshold),
                client: seconds(args.client_ttl.map(|days| days.get().saturating_mul(24 * 3600))),
            },
            ..OAuth::new(provider, self.give("provider", "clientSecret", &secret))
        })
    }
}

/// The Python server reads the issuer only for these two, so its `.env` may hold a leftover one.
fn is_keycloak_or_okta(issuer: &str) -> bool {
    let Ok(url) = Url::parse(issuer) else { return false };
    let domain = url.domain().and_then(|name| name.rsplit('.').nth(1));
    matches!(domain, Some("okta" | "okta-emea" | "okta-gov" | "oktapreview"))
        || url.path().starts_with("/oauth2/")
        || url.path().contains("/realms/")
}

fn scopes(text: &Option<String>) -> anyhow::Result<Option<Vec<String>>> {
    text.as_ref().map(|text| fields::read(json(text, SCOPES)?, SCOPES)).transpose()
}

fn allow(text: &Option<String>) -> anyhow::Result<Option<Who>> {
    let read = |text| fields::read_strictly(json(text, ALLOW)?, ALLOW, &Blanks::NONE);
    text.as_deref().map(read).transpose()
}

/// Reads YAML too, so that a shell which has eaten the quotes does no harm.
fn json(text: &str, name: &'static str) -> anyhow::Result<serde_json::Value> {
    text::value(text.to_owned().into()).context(name)
}
