//! Who a user is, according to an OpenID Connect provider.

use toolquay_crds::Provider as Kind;

use super::discovery::Endpoints;
use super::{Account, Proof, Provider, Tokens};
use crate::jwks::{Jwks, unverified_claims};
use crate::principal::CONTACT_CLAIMS;
use crate::{Claims, Failure, Identity, Unavailable};

/// Claims that describe a token and not its user.
const TOKEN_CLAIMS: [&str; 14] = [
    "aio", "at_hash", "aud", "azp", "c_hash", "exp", "iat", "jti", "nbf", "nonce", "rh", "scope",
    "scp", "typ",
];

/// Claims that are settled at sign-in, and so cannot grow stale.
const SIGN_IN_CLAIMS: [&str; 8] =
    ["acr", "amr", "auth_time", "idp", "iss", "session_state", "sid", "sub"];

impl Account {
    /// Whether anything that may change is known only from the ID token.
    pub(super) fn rests_on_id_token(&self) -> bool {
        let is_current =
            |name: &String| self.fetched.contains(name) || SIGN_IN_CLAIMS.contains(&&**name);
        !self.identity.claims.0.keys().all(is_current)
    }
}

impl Provider {
    /// Takes the ID token's claims, and adds those that providers give only elsewhere: in
    /// userinfo, or, as with Keycloak's roles, in the access token.
    pub(super) async fn read_claims(
        &self,
        endpoints: &Endpoints,
        keys: &Jwks,
        tokens: &Tokens,
        id_token: Option<&str>,
        proof: Proof<'_>,
    ) -> Result<Account, Failure> {
        let mut claims = match (id_token, proof) {
            (Some(id_token), _) => self.verify_id_token(endpoints, keys, id_token, proof).await?,
            (None, Proof::Nonce(_)) => {
                return Err(Failure::refused("the provider sent no ID token"));
            }
            (None, Proof::Earlier(Account { identity, fetched, .. })) => {
                let mut claims = identity.claims.clone();
                claims.0.retain(|name, _| !fetched.contains(name));
                claims
            }
        };

        let access_token = tokens.access.secret();
        let userinfo = self.userinfo(endpoints, access_token).await?;
        // It needs no signature check, since it came straight from the token endpoint.
        let in_access_token = matches!(self.spec.provider, Kind::Keycloak | Kind::Okta)
            .then(|| unverified_claims::<Claims>(access_token.as_bytes()));
        let userinfo = userinfo.filter(|info| info.get("sub") == claims.get("sub"));
        let lacks_userinfo = endpoints.userinfo.is_some() && userinfo.is_none();
        let sources: Vec<_> = userinfo.into_iter().chain(in_access_token.flatten()).collect();
        let names = sources.iter().flat_map(|source| source.0.keys());
        let fetched: Vec<_> =
            names.filter(|name| *name != "iss" && *name != "sub").cloned().collect();
        if id_token.is_none() {
            claims.0.retain(|name, _| !fetched.contains(name));
        }
        sources.into_iter().for_each(|source| fill_in(&mut claims, source));
        claims.0.retain(|name, _| !TOKEN_CLAIMS.contains(&name.as_str()));
        // The provider has just accepted the login. Claims that userinfo now withholds are unknown,
        // and to take them as gone could end that login.
        if let Proof::Earlier(Account { identity, fetched, .. }) = proof
            && lacks_userinfo
            && (fetched.iter())
                .any(|name| identity.claims.0.contains_key(name) && !claims.0.contains_key(name))
        {
            return Err(Unavailable("userinfo no longer describes the user".into()).into());
        }
        Ok(Account {
            identity: Identity::from_provider(&self.spec, &endpoints.issuer, claims),
            fetched,
            unconfirmed_since: None,
        })
    }

    async fn verify_id_token(
        &self,
        endpoints: &Endpoints,
        keys: &Jwks,
        id_token: &str,
        proof: Proof<'_>,
    ) -> Result<Claims, Failure> {
        // After a refresh, a bad ID token is the provider's fault, and no reason to end a login.
        let unsound = |why: &str| {
            let message = format!("the provider's ID token is {why}");
            match proof {
                Proof::Nonce(_) => Failure::Refused(message),
                Proof::Earlier(_) => Unavailable(message).into(),
            }
        };
        let client_id = self.client_id()?;
        let claims = match keys.verify(id_token, &client_id).await {
            Err(Failure::Refused(why)) => return Err(unsound(&why)),
            verified => verified?,
        };
        let (iss, tenant) = (claims.text("iss").unwrap_or(""), claims.text("tid").unwrap_or(""));
        let without_scheme =
            self.spec.provider == Kind::Google && endpoints.issuer.split("://").nth(1) == Some(iss);
        if !endpoints.is_issuer(iss, tenant) && !without_scheme {
            return Err(unsound("from another issuer"));
        }
        if claims.text("azp").is_some_and(|party| party != client_id) {
            return Err(unsound("meant for another client"));
        }
        if matches!(proof, Proof::Nonce(nonce) if claims.text("nonce") != Some(nonce)) {
            return Err(unsound("from another sign-in"));
        }
        Ok(claims)
    }

    /// What userinfo says, unless there is none or it refuses the token.
    pub(super) async fn userinfo(
        &self,
        endpoints: &Endpoints,
        access_token: &str,
    ) -> Result<Option<Claims>, Unavailable> {
        let Some(url) = &endpoints.userinfo else { return Ok(None) };
        let reply = self.remote.get_as(url, access_token).await?;
        if reply.refuses_token() {
            return Ok(None);
        }
        // OpenID Connect Core, section 5.3.2, lets the answer be signed.
        let signed = || unverified_claims(&reply.body).filter(|_| reply.status.is_success());
        let info: Claims = reply.json().or_else(|cause| signed().ok_or(cause))?;
        let subject = if self.spec.provider == Kind::Github { "id" } else { "sub" };
        match info.get(subject) {
            Some(_) => Ok(Some(info)),
            None => Err(Unavailable(format!("{} named no user", reply.source))),
        }
    }
}

/// Adds what `claims` lack. A flag such as `email_verified` speaks only of the value that it came with.
fn fill_in(claims: &mut Claims, mut source: Claims) {
    for name in CONTACT_CLAIMS {
        let flag = format!("{name}_verified");
        if claims.get(name).is_none() {
            claims.0.remove(&flag);
        } else if claims.get(name) != source.get(name) {
            source.0.remove(&flag);
        }
    }
    for (name, value) in source.0 {
        claims.0.entry(name).or_insert(value);
    }
}
