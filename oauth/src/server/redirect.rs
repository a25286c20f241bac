//! Where a browser may be sent with a code.

use url::Url;

use crate::remote::is_loopback;

const APP_SCHEMES: [&str; 4] = ["cursor", "vscode", "vscode-insiders", "windsurf"];
/// Schemes that no profile can list, because they run or show what the URI holds.
const NEVER: [&str; 7] = ["about", "blob", "data", "file", "filesystem", "javascript", "vbscript"];

/// The URI, if it is HTTPS, loopback or one of `schemes`, without a fragment or a user.
pub(super) fn parse(uri: &str, schemes: Option<&[String]>) -> Option<Url> {
    let url = Url::parse(uri).ok()?;
    let allowed = match url.scheme() {
        "https" => true,
        "http" => is_loopback(&url),
        scheme if NEVER.contains(&scheme) => false,
        scheme => schemes.map_or(APP_SCHEMES.contains(&scheme), |listed| {
            listed.iter().any(|it| it.trim_end_matches([':', '/']).eq_ignore_ascii_case(scheme))
        }),
    };
    let plain = url.fragment().is_none()
        && url.username().is_empty()
        && url.password().is_none()
        && !uri.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\');
    (allowed && plain).then_some(url)
}

/// Whether `given` is the `registered` URI. A program on the user's computer listens on whichever
/// port is free, so there the port does not count (RFC 8252 section 7.3).
pub(super) fn matches(registered: &str, given: &Url) -> bool {
    Url::parse(registered).is_ok_and(|mut registered| {
        if is_loopback(&registered) {
            let _ = registered.set_port(given.port());
        }
        registered == *given
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_schemes_replaces_the_default_but_opens_no_dangerous_one() {
        let listed = ["myapp://".to_owned(), "javascript".to_owned(), "http".to_owned()];
        assert!(parse("myapp://callback", Some(&listed)).is_some());
        for uri in ["cursor://app/callback", "javascript:alert(1)", "http://example.com/callback"] {
            assert_eq!(parse(uri, Some(&listed)), None, "{uri}");
        }
    }
}
