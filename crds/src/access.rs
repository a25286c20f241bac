//! Who may call what, how often, and what is recorded of it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::oauth::validate_scopes;
use crate::validation::ensure;
use crate::who::not_empty;
use crate::{Duration, InvalidField, McpProfileSpec, Who, is_default};

/// Some of a profile's tools. Every criterion that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolSet {
    /// The tool has one of these names. `*` stands for any text.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub tools: Vec<String>,

    /// The tool's operation has all of these tags.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub tags: Vec<String>,

    /// The tool belongs to one of these backends.
    #[serde(default, deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub backends: Vec<String>,

    /// The tool's HTTP method changes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// Grants tools to callers.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.tools) || has(self.tags) || has(self.backends) || (has(self.readOnly) && self.readOnly)",
    "message": "say which tools the rule grants; all of them are tools: ['*']",
}]))]
pub struct AccessRule {
    /// The callers. With several issuers, it also names its `issuer`.
    pub who: Who,

    /// Scopes that the caller's token must have too. A client asks for its own, so they grant
    /// nothing; a client that lacks one is told to ask the user for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub scopes: Vec<String>,

    #[serde(flatten)]
    #[expect(missing_docs, reason = "its fields are the rule's own")]
    pub set: ToolSet,
}

/// At most `calls` in any `window`, of the tools that it names together, or else of all.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RateLimit {
    /// Whether each user has their own allowance, or all callers share one.
    pub per: Per,

    /// How many calls.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub calls: i32,

    /// In how long a time.
    pub window: Duration,

    #[serde(flatten)]
    #[expect(missing_docs, reason = "its fields are the limit's own")]
    pub set: ToolSet,
}

/// Whose calls count together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[expect(missing_docs, reason = "variant docs would turn the schema's enum into a oneOf")]
pub enum Per {
    User,
    Profile,
}

/// The record of tool calls: one JSON line each, in the gateway's log.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Audit {
    /// Whether calls are recorded. Defaults to true. Sign-in events always are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<bool>,

    /// The arguments whose values are recorded, by name; `*` stands for any text. Defaults to none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub arguments: Vec<String>,
}

impl McpProfileSpec {
    /// The scopes that access rules ask for, and so that clients may.
    pub fn scopes(&self) -> BTreeSet<&String> {
        self.access.iter().flatten().flat_map(|rule| &rule.scopes).collect()
    }

    pub(crate) fn validate_rules(&self) -> Result<(), InvalidField> {
        let auth = self.auth.clone().unwrap_or_default();
        let no_callers =
            "needs auth.oauth or auth.jwt, since an open server does not know its callers";
        ensure(self.access.is_none() || auth.signs_in(), "spec.access", no_callers)?;
        let of_machines: BTreeSet<_> = auth.jwt.iter().map(|jwt| &jwt.issuer).collect();
        let issuers = of_machines.len() + usize::from(auth.oauth.is_some());
        for (index, AccessRule { who, scopes, set }) in self.access.iter().flatten().enumerate() {
            let place = format!("spec.access[{index}]");
            who.validate(&format!("{place}.who"))?;
            ensure(
                issuers == 1 || who.issuer.is_some() || who.anyone,
                format_args!("{place}.who.issuer"),
                "name the issuer, or any of the profile's issuers could claim these users and groups",
            )?;
            ensure(
                !auth.oauth.as_ref().is_some_and(|oauth| oauth.lets_any_tenant_claim(who)),
                format_args!("{place}.who.claims.tid"),
                "list tenants, or any Entra tenant could claim these groups and claims",
            )?;
            let problem = "say which tools the rule grants; all of them are tools: ['*']";
            ensure(!is_default(set), &place, problem)?;
            validate_scopes(scopes, &place)?;
        }
        for (index, backend) in self.backends.iter().enumerate() {
            let of_tools = backend.tools.iter().flat_map(|tool| &tool.arguments);
            for (name, _) in
                backend.arguments.iter().chain(of_tools).filter(|(_, pin)| pin.from_claim.is_some())
            {
                ensure(
                    auth.signs_in(),
                    format_args!("spec.backends[{index}]: fromClaim of {name}"),
                    no_callers,
                )?;
            }
        }
        for (index, limit) in self.rate_limits.iter().enumerate() {
            let place = |field| format!("spec.rateLimits[{index}].{field}");
            ensure(
                (1..=1_000_000).contains(&limit.calls),
                place("calls"),
                "expected 1 to 1000000",
            )?;
            ensure(limit.per == Per::Profile || auth.signs_in(), place("per"), no_callers)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str) -> Result<McpProfileSpec, serde_saphyr::Error> {
        serde_saphyr::from_str(&format!("{{backends: [], {yaml}}}"))
    }

    #[test]
    fn each_mistake_is_named_with_its_place() {
        let oauth = "oauth: {provider: okta, secretRef: {name: sso}}";
        let jwt = "jwt: [{issuer: ci, audience: mcp, allow: {anyone: true}}]";
        let (one, two) = (format!("auth: {{{oauth}}}"), format!("auth: {{{oauth}, {jwt}}}"));
        for (auth, rules, place) in [
            ("auth: {none: {}}", "access: []", "spec.access"),
            (&one, "access: [{who: {}, readOnly: true}]", "spec.access[0].who"),
            (&one, "access: [{who: {anyone: true}, readOnly: false}]", "spec.access[0]"),
            (&two, "access: [{who: {groups: [a]}, readOnly: true}]", "spec.access[0].who.issuer"),
            (&one, "rateLimits: [{per: User, calls: 0, window: 1m}]", "spec.rateLimits[0].calls"),
            (
                "auth: {none: {}}",
                "rateLimits: [{per: User, calls: 1, window: 1m}]",
                "spec.rateLimits[0].per",
            ),
        ] {
            let spec = read(&format!("{auth}, {rules}")).unwrap();
            assert_eq!(spec.validate_rules().unwrap_err().place, place, "{rules}");
        }
    }

    #[test]
    fn with_entra_for_many_tenants_a_rule_on_groups_or_claims_needs_a_list_of_tenants() {
        for (tenant, allow, who, is_valid) in [
            ("common", "anyone: true", "groups: [admins]", false),
            ("Organizations", "domains: [example.com]", "claims: {roles: Admin}", false),
            ("common", "anyone: true", "groups: [admins], claims: {tid: t-1}", true),
            ("common", "anyone: true", "domains: [example.com]", true),
            ("common", "claims: {tid: [t-1]}", "groups: [admins]", true),
            ("t-1", "anyone: true", "groups: [admins]", true),
        ] {
            let oauth = format!(
                "provider: azure, secretRef: {{name: sso}}, tenant: {tenant}, allow: {{{allow}}}"
            );
            let rules = format!("access: [{{who: {{{who}}}, readOnly: true}}]");
            let spec = read(&format!("auth: {{oauth: {{{oauth}}}}}, {rules}")).unwrap();
            let place = spec.validate_rules().err().map(|invalid| invalid.place);
            let expected = (!is_valid).then_some("spec.access[0].who.claims.tid");
            assert_eq!(place.as_deref(), expected, "{tenant}, {allow}, {who}");
        }
    }

    #[test]
    fn a_list_that_a_template_left_empty_does_not_widen_a_rule() {
        assert!(read("access: [{who: {anyone: true}, tools: [], readOnly: true}]").is_err());
        assert!(read("access: [{who: {groups: [], claims: {a: b}}, readOnly: true}]").is_err());
        assert_eq!(serde_json::json!(read("access: []").unwrap())["access"], serde_json::json!([]));
    }
}
