//! How each kind of identity provider describes a user in its claims.

use toolquay_crds::{OAuth, Provider as Kind};

use super::Identity;
use super::verified::entra_sign_in_names;
use crate::Claims;

impl Identity {
    /// The user whom the provider of `spec`, which calls itself `issuer`, describes with `claims`.
    pub(crate) fn from_provider(spec: &OAuth, issuer: &str, claims: Claims) -> Self {
        let mut user = Self::from_claims(claims, spec.groups_claim.as_deref());
        let text = |name| user.claims.text(name).map(str::to_owned);
        match spec.provider {
            // Anyone can open a Google account under any address; only `hd` shows membership.
            Kind::Google => Self { issuer: issuer.to_owned(), domain: text("hd"), ..user },
            // A tenant's administrator can put anything in `email`, and is trusted for the
            // sign-in names of its own members only where the gateway serves that one tenant.
            Kind::Azure => {
                let member = text("idp").is_none_or(|idp| idp == user.issuer);
                let own_tenant = issuer == user.issuer && member;
                let verified = text("email").filter(|_| user.claims.is_true("xms_edov"));
                let sign_in_name =
                    user.name.clone().filter(|name| own_tenant && name.contains('@'));
                let sign_in_names =
                    if own_tenant { entra_sign_in_names(&user.claims) } else { Vec::new() };
                let subject = text("oid").unwrap_or_else(|| user.subject.clone());
                let name = user.name.take().filter(|_| own_tenant);
                Self { subject, name, sign_in_names, ..user }.with_email(verified.or(sign_in_name))
            }
            // Its groups mapper writes paths unless told not to, and rules may use either form.
            Kind::Keycloak => {
                let bare = user.groups.iter().filter_map(|path| path.strip_prefix('/'));
                let bare: Vec<_> = bare.map(str::to_owned).collect();
                user.groups.extend(bare);
                user
            }
            Kind::Github => Self { groups_ignore_case: true, ..user },
            Kind::Okta | Kind::Oidc => user,
        }
    }
}
