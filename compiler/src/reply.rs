//! Turns a backend's reply into a tool result: decode, then shape, then mask. Whatever cuts a text
//! short comes after all three, so that no part of a secret is left behind.
//!
//! JSON is never built into a tree: it is checked, and passed on as text. That keeps every digit
//! of every number, and is what makes large replies cheap.

mod check;
mod cut;
mod encodings;
mod escapes;
mod json;
mod links;
mod markdown;
mod mask;
mod names;
mod paths;
mod prose;
mod result;
mod secrets;
mod shape;
mod trim;

use std::borrow::Cow;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};

pub(crate) use self::check::check_output;
use self::links::Hidden;
use self::result::Content;
pub use self::result::ToolResult;
use self::secrets::Masker;
pub use self::secrets::Secrets;
pub(crate) use self::shape::Shape;
use self::shape::Unshapeable;
pub use self::trim::Picked;
pub(crate) use self::trim::Trim;
use crate::media_type::{essence, is_json, is_text};
use crate::shorten::shorten;

/// How much of a backend's error reaches the model.
const MAX_ERROR_BYTES: usize = 8 * 1024;
const UNKNOWN_BYTES: &str = "application/octet-stream";

/// What a backend answered.
#[derive(Clone, Copy, Debug)]
pub struct Reply<'r> {
    /// The status.
    pub status: StatusCode,
    /// The headers, of which only those about paging, rate limits and location reach the model.
    pub headers: &'r HeaderMap,
    /// The whole body, decompressed.
    pub body: &'r [u8],
    /// The credential that the request had.
    pub secrets: &'r Secrets,
}

/// Whether a model needs this header to page, to wait, or to find what it made.
fn is_useful(name: &str) -> bool {
    let name = name.strip_prefix("x-").unwrap_or(name);
    matches!(
        name,
        "link"
            | "location"
            | "retry-after"
            | "content-range"
            | "total"
            | "total-count"
            | "total-pages"
            | "wp-total"
            | "wp-totalpages"
            | "page"
            | "per-page"
            | "next-page"
            | "next-cursor"
            | "hasmore"
            | "has-more"
    ) || ["ratelimit", "rate-limit", "pagination"].iter().any(|family| name.starts_with(family))
}

/// A body as text, and what it is taken for.
struct Decoded<'r> {
    text: Cow<'r, str>,
    format: Format,
    /// The media type that the backend gave, without its parameters.
    essence: String,
}

enum Format {
    Json,
    Text,
    Bytes,
}

impl<'r> Reply<'r> {
    pub(crate) fn to_result(self, shape: &Shape) -> ToolResult<'r> {
        // 303 is how a write says where its outcome is, and 304 answers a conditional request.
        let is_success = self.status.is_success() || matches!(self.status.as_u16(), 303 | 304);
        let masker = self.secrets.in_reply(!is_success);
        let Decoded { text, format, essence } = self.decode(!shape.is_empty());

        let mut hidden = shape.hidden();
        let shaped = match format {
            Format::Json if shape.is_empty() => Ok(None),
            Format::Json if is_success => shape.apply(&text, &mut hidden).map(Some),
            Format::Json => shape.apply_to_error(&text, &mut hidden).map(Some),
            _ if self.body.is_empty() || may_pass(shape, &text, &format, &essence) => Ok(None),
            _ => Err(Unshapeable),
        };
        let notes = self.useful_headers(&hidden, masker);
        drop(hidden);

        let status = || {
            let reason = self.status.canonical_reason().unwrap_or_default();
            format!("{} {reason}", self.status.as_u16())
        };
        let failure = |detail: &str| {
            Content::Text(format!("The backend answered {}{detail}", status().trim_end()).into())
        };
        let Ok(shaped) = shaped else {
            let content = failure(
                ", but the body is withheld: it is not whole JSON, so this tool's hidden fields cannot be removed.",
            );
            return ToolResult { is_error: true, content, notes };
        };
        let text = shaped.map_or(text, Cow::Owned);
        let quote = |text: &str| failure(&format!(": {}", shorten(text, MAX_ERROR_BYTES)));
        let content = match (format, is_success) {
            (_, true) if self.body.is_empty() => Content::Text(status().into()),
            (Format::Json, true) => {
                let json = if shape.is_empty() { json::wrapped(json::compact(text)) } else { text };
                Content::Json(edited(json, |json| masker.json(json, usize::MAX)))
            }
            (Format::Text, true) => {
                Content::Text(edited(text, |text| masker.text(text, usize::MAX)))
            }
            (Format::Bytes, true) => {
                drop(text);
                let has_secret = masker.spans(self.content_type().as_bytes()).next().is_some();
                let media_type =
                    if essence.is_empty() || has_secret { UNKNOWN_BYTES.into() } else { essence };
                Content::Bytes { media_type, bytes: masker.bytes(self.body) }
            }
            (Format::Json, false) => quote(&masker.json(&json::compact(text), MAX_ERROR_BYTES)),
            (Format::Text, false) if !self.body.is_empty() => {
                quote(&masker.text(text.trim(), MAX_ERROR_BYTES))
            }
            (_, false) => failure("."),
        };
        ToolResult { is_error: !is_success, content, notes }
    }

    fn content_type(self) -> &'r str {
        let value = self.headers.get(CONTENT_TYPE);
        value.and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Shaping trusts no label, so for a tool that `is_shaped`, JSON under any content type is JSON.
    fn decode(self, is_shaped: bool) -> Decoded<'r> {
        let content_type = self.content_type();
        let essence = essence(content_type);
        let charset =
            content_type.contains(';').then(|| content_type.parse::<mime::Mime>().ok()).flatten();
        let charset = charset.and_then(|parsed| {
            encoding_rs::Encoding::for_label(parsed.get_param("charset")?.as_str().as_bytes())
        });
        let (text, _, is_damaged) = charset.unwrap_or(encoding_rs::UTF_8).decode(self.body);

        let may_be_json = is_json(&essence)
            || (essence.is_empty() || is_shaped) && text.trim_start().starts_with(['{', '[']);
        if may_be_json && json::check(&text).is_ok() {
            let text = json::without_lone_surrogates(text);
            return Decoded { text, format: Format::Json, essence };
        }
        let is_binary = || {
            is_media(&essence) || essence == "application/pdf" || is_damaged || text.contains('\0')
        };
        let format = if is_text(&essence) || !is_binary() { Format::Text } else { Format::Bytes };
        Decoded { text, format, essence }
    }

    fn useful_headers(self, hidden: &Hidden<'_>, masker: Masker<'_>) -> Vec<Cow<'r, str>> {
        // A backend makes up the ends of these names, as in `x-pagination-last-ssn`.
        let is_of_hidden_field = |name: &str| {
            name.split_once("pagination").is_some_and(|(_, end)| hidden.is_named_in(end))
        };
        let useful = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        let lines: Vec<String> = useful
            .filter(|(name, _)| is_useful(name) && !is_of_hidden_field(name))
            .map(|(name, value)| {
                format!("{name}: {}", hidden.mask(&String::from_utf8_lossy(value.as_bytes())))
            })
            .collect();
        if lines.is_empty() {
            return Vec::new();
        }
        vec![edited(lines.join("\n").into(), |lines| masker.text(lines, usize::MAX))]
    }
}

fn is_media(essence: &str) -> bool {
    essence.starts_with("image/") || essence.starts_with("audio/")
}

/// Whether a body that is not valid JSON may be shown unshaped. Of a tool that hides fields, only
/// prose, images and audio may: any other format could hold those fields.
fn may_pass(shape: &Shape, text: &str, format: &Format, essence: &str) -> bool {
    if shape.is_empty() {
        return true;
    }
    let is_cut_json = text.trim_start().starts_with(['{', '['])
        && (is_json(essence) || json::check(text).is_err_and(|error| error.is_eof()));
    let is_undecodable = || text.contains(char::REPLACEMENT_CHARACTER);
    !is_cut_json
        && match format {
            _ if !shape.hides() => true,
            Format::Bytes => is_media(essence) && (is_undecodable() || shape.lets_pass(text)),
            _ => prose::may_be_prose(essence) && shape.lets_pass(text),
        }
}

/// `text` after `edit`, without a copy if that changes nothing.
fn edited<'r>(text: Cow<'r, str>, edit: impl FnOnce(&str) -> Cow<'_, str>) -> Cow<'r, str> {
    match edit(&text) {
        Cow::Owned(edited) => edited.into(),
        Cow::Borrowed(_) => text,
    }
}
