//! Reads and compares the claims of a token.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What an issuer says about a caller.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Claims(pub Map<String, Value>);

impl Claims {
    /// The claim at `path`, in which dots reach nested claims. A name may hold dots itself, as in
    /// `kubernetes.io.namespace`.
    pub fn get(&self, path: &str) -> Option<&Value> {
        find(&self.0, path)
    }

    /// The claim at `path`, if it is text and not empty.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str().filter(|text| !text.is_empty())
    }

    /// The texts of the claim at `path`, which may be one or a list.
    pub fn texts(&self, path: &str) -> Vec<String> {
        let values = self.get(path).map(each).unwrap_or_default();
        values.iter().filter_map(scalar).map(Cow::into_owned).collect()
    }

    /// Whether the claim at `path` is or holds `wanted`, or one of `wanted` if that is a list.
    pub fn holds(&self, path: &str, wanted: &Value) -> bool {
        self.get(path).is_some_and(|actual| satisfies(actual, wanted))
    }

    /// Whether the claim at `path` is true.
    pub(crate) fn is_true(&self, path: &str) -> bool {
        self.get(path).and_then(truth) == Some(true)
    }
}

/// The value as a boolean, if it is one. Some providers send the word in quotes, and Entra a digit.
pub(crate) fn truth(value: &Value) -> Option<bool> {
    match scalar(value)?.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn find<'a>(object: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    object.get(path).or_else(|| {
        let below = |(dot, _)| find(object.get(&path[..dot])?.as_object()?, &path[dot + 1..]);
        path.rmatch_indices('.').find_map(below)
    })
}

/// The items of a list, or the value itself.
pub(crate) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Scalars compare as text, because YAML reads `id: 42` as a number where a token has "42".
fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

fn satisfies(actual: &Value, wanted: &Value) -> bool {
    let same = |actual: &Value, wanted: &Value| match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => (wanted.iter())
            .all(|(path, wanted)| find(actual, path).is_some_and(|it| satisfies(it, wanted))),
        _ => scalar(actual).is_some_and(|actual| Some(actual) == scalar(wanted)),
    };
    each(actual).iter().any(|actual| each(wanted).iter().any(|wanted| same(actual, wanted)))
}
