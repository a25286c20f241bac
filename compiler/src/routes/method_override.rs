//! Finds what frameworks take for a request's real method, such as `_method=DELETE` in a form.

use std::collections::BTreeMap;

use http::Method;
use memchr::memmem;
use serde_json::value::RawValue;
use url::form_urlencoded;

use crate::document::METHODS;
use crate::request::{Request, SentBody};

/// Their names in a query, a body or a header, in lower case and with `_` as the only separator.
const NAMES: [&str; 7] = [
    "_method",
    "__method",
    "_httpmethod",
    "$httpmethod",
    "x_http_method",
    "x_http_method_override",
    "x_method_override",
];

pub(super) struct Override {
    pub(super) key: String,
    pub(super) method: Method,
}

/// The overrides in a request that name another method than its own.
pub(super) fn find(request: &Request) -> Vec<Override> {
    let own = &request.method;
    let mut found = in_form(request.query.as_bytes(), own);
    for (name, value) in &request.headers {
        found.extend(read(name.as_str(), value.as_bytes(), own));
    }
    match request.sent_body() {
        SentBody::Form(form) => found.extend(in_form(form, own)),
        SentBody::Multipart(parts) => {
            found.extend(parts.into_iter().flat_map(|(name, value)| read(name, value, own)));
        }
        // Laravel and Express read it from JSON too. Few bodies need to be parsed for it.
        SentBody::Json(json) if memmem::find(json, b"_method\"").is_some() => {
            let members: BTreeMap<String, &RawValue> =
                serde_json::from_slice(json).unwrap_or_default();
            let value = members.get("_method").map(|raw| raw.get().replace(['"', '[', ']'], ""));
            found.extend(value.iter().flat_map(|value| read("_method", value.as_bytes(), own)));
        }
        SentBody::Json(_) | SentBody::Other => {}
    }
    found
}

pub(super) fn in_form(form: &[u8], own: &Method) -> Vec<Override> {
    // Decoding every value of a large form would take as long as writing it did.
    let may_be_override = |pair: &&[u8]| {
        let key = pair.split(|byte| *byte == b'=').next().unwrap_or_default();
        form_urlencoded::parse(key).any(|(key, _)| is_override(&key))
    };
    let pairs = form.split(|byte| *byte == b'&').filter(may_be_override);
    let pairs = pairs.flat_map(form_urlencoded::parse);
    pairs.flat_map(|(key, value)| read(&key, value.as_bytes(), own)).collect()
}

fn is_override(key: &str) -> bool {
    // PHP drops spaces before a name, reads `.` and a space in it as `_`, and ends it at NUL.
    let name =
        key.trim_start_matches([' ', '[']).split(['[', ']', '\0']).next().unwrap_or_default();
    let spelt = |byte: u8| if b".- ".contains(&byte) { b'_' } else { byte.to_ascii_lowercase() };
    NAMES.iter().any(|known| name.bytes().map(spelt).eq(known.bytes()))
}

fn read(key: &str, value: &[u8], own: &Method) -> Vec<Override> {
    if !is_override(key) {
        return Vec::new();
    }
    let value = String::from_utf8_lossy(value).to_uppercase();
    let named =
        METHODS.into_iter().filter(|method| value.split(',').any(|it| it.trim() == *method));
    let others = named.filter(|method| own != *method).filter_map(|method| method.parse().ok());
    others.map(|method| Override { key: key.to_owned(), method }).collect()
}
