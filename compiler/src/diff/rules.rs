//! Which changes to the fields of a resource widen access.
//!
//! A field that no rule names fails closed: any change to it counts as wider access, so that a
//! guard which is added later cannot change unnoticed. Fixed headers, keys and the identity of the
//! pods are left out on purpose, since no change to them is known to be safe.

use self::Rule::*;

/// When a change to a field widens access.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// Never, since the field guards nothing.
    Never,
    /// Another part of the diff judges it, from the compiled tools or the typed profile.
    Elsewhere,
    /// When it gets a value, or another one.
    Set,
    /// When it loses its value, or gets another one.
    Unset,
    /// When it turns true. It has this default.
    On(bool),
    /// When the duration grows. It has this default.
    Longer(&'static str),
    /// When the list gains an entry. It has this default.
    More(&'static [&'static str]),
    /// The same, for a list of patterns in which `*` stands for any text.
    MorePatterns(&'static [&'static str]),
    /// By its fields, when both sides have it. That it comes or goes is judged elsewhere.
    IfBoth,
    /// When it is new, and otherwise by its fields.
    Opening,
    /// For a list whose entries are told apart by these fields: by the rule of each entry.
    Keyed(&'static [&'static str]),
}

/// The default of a duration that has no end.
pub(super) const FOREVER: &str = "forever";

/// Rules by the patterns of [`toolquay_crds::FieldPath::is`].
pub(super) type Table = [(&'static str, Rule)];

pub(super) const PROFILE: &Table = &[
    ("instructions", Never),
    ("catalog", Never),
    ("replies", Never),
    ("logLevel", Never),
    ("suspend", Never),
    ("backends", Elsewhere),
    ("auth", IfBoth),
    ("auth.none", Elsewhere),
    ("auth.oauth", IfBoth),
    ("auth.oauth.provider", Elsewhere),
    ("auth.oauth.secretRef", Elsewhere),
    ("auth.oauth.tenant", Elsewhere),
    ("auth.oauth.groupsClaim", Elsewhere),
    ("auth.oauth.clientAuthentication", Never),
    ("auth.oauth.skipConsent", On(false)),
    ("auth.oauth.clients.dynamicRegistration", On(true)),
    ("auth.oauth.clients.metadataHosts", MorePatterns(&["*"])),
    (
        "auth.oauth.clients.redirectSchemes",
        More(&["cursor", "vscode", "vscode-insiders", "windsurf"]),
    ),
    ("auth.oauth.clients.registered", Keyed(&["id"])),
    ("auth.oauth.clients.registered.*", Opening),
    ("auth.oauth.clients.registered.*.name", Never),
    ("auth.oauth.clients.registered.*.redirectUris", More(&[])),
    ("auth.oauth.lifetimes.accessToken", Longer("1h")),
    ("auth.oauth.lifetimes.refreshToken", Longer("12h")),
    ("auth.oauth.lifetimes.replayWindow", Longer("60s")),
    ("auth.oauth.lifetimes.verifyCache", Longer("60s")),
    ("auth.oauth.lifetimes.client", Longer(FOREVER)),
    ("auth.oauth.lifetimes.expiryThreshold", Never),
    ("auth.jwt", Keyed(&["issuer", "audience"])),
    ("auth.jwt.*", IfBoth),
    ("auth.jwt.*.groupsClaim", Elsewhere),
    ("redis", Unset),
    ("access.*.scopes", Elsewhere),
    ("rateLimits.*.per", Elsewhere),
    ("rateLimits.*.calls", Elsewhere),
    ("rateLimits.*.window", Elsewhere),
    ("audit.calls", Elsewhere),
    ("expose", IfBoth),
    ("expose.url", Elsewhere),
    ("expose.httpRoute", Opening),
    ("expose.httpRoute.parentRefs", More(&[])),
    ("expose.ingress", Opening),
    ("expose.ingress.tlsSecretName", Unset),
    ("networkPolicy", IfBoth),
    ("networkPolicy.from.*.namespace", Elsewhere),
    ("networkPolicy.from.*.podLabels", Elsewhere),
    ("deployment.replicas", Elsewhere),
    ("deployment.resources", Never),
    ("deployment.nodeSelector", Never),
    ("deployment.nodeAffinity", Never),
    ("deployment.tolerations", Never),
    ("deployment.spreadAcross", Never),
    ("deployment.priorityClassName", Never),
    ("deployment.imagePullSecrets", Never),
];

pub(super) const BACKEND: &Table = &[
    ("name", Never),
    ("timeout", Never),
    ("endpoint", Elsewhere),
    ("toolPrefix", Elsewhere),
    ("authRef", Elsewhere),
    ("machineAuthRef", Elsewhere),
    ("tls.insecureSkipVerify", On(false)),
    ("tls.caRef", Set),
    ("openapi.inline", Elsewhere),
    ("openapi.configMapKeyRef", Elsewhere),
    ("openapi.url", Elsewhere),
    ("openapi.digest", Elsewhere),
    ("openapi.interval", Never),
    ("include.*.tags", Elsewhere),
    ("include.*.methods", Elsewhere),
    ("include.*.pathPattern", Elsewhere),
    ("exclude.*.tags", Elsewhere),
    ("exclude.*.methods", Elsewhere),
    ("exclude.*.pathPattern", Elsewhere),
    ("arguments.*.value", Elsewhere),
    ("arguments.*.fromClaim", Elsewhere),
    ("tools.*.operation", Elsewhere),
    ("tools.*.name", Elsewhere),
    ("tools.*.description", Never),
    ("tools.*.listed", Never),
    ("tools.*.replies", Never),
    ("tools.*.arguments.*.value", Elsewhere),
    ("tools.*.arguments.*.fromClaim", Elsewhere),
    ("tools.*.output.include", Elsewhere),
    ("tools.*.output.exclude", Elsewhere),
    ("tools.*.output.transforms", Never),
];

pub(super) const BACKEND_AUTH: &Table = &[
    ("allowedOrigins", Elsewhere),
    ("allowedProfiles", Elsewhere),
    ("allowProfileTls", Elsewhere),
];

/// The fields of a set of callers and of a set of tools that `access` compares, and their places.
pub(super) const SETS: [(&[&str], &[&str]); 2] = [
    (
        &["users", "groups", "domains", "claims", "issuer", "anyone"],
        &["auth.oauth.allow", "auth.jwt.*.allow", "access.*.who"],
    ),
    (&["tools", "tags", "backends", "readOnly"], &["access.*", "rateLimits.*"]),
];
