//! A tool result, and its JSON.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::write_json;

/// What a tool call gives the model.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult<'r> {
    pub(super) is_error: bool,
    pub(super) content: Content<'r>,
    /// Texts that follow the content.
    pub(super) notes: Vec<Cow<'r, str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content<'r> {
    /// A valid JSON object on one line.
    Json(Cow<'r, str>),
    Text(Cow<'r, str>),
    Bytes {
        media_type: String,
        bytes: Cow<'r, [u8]>,
    },
}

impl ToolResult<'_> {
    /// A failure, in words that the model can act on.
    pub fn error(text: impl ToString) -> Self {
        Self { is_error: true, content: Content::Text(text.to_string().into()), notes: Vec::new() }
    }

    /// A success that is this JSON object, on one line.
    pub(crate) fn object(json: String) -> Self {
        Self { is_error: false, content: Content::Json(json.into()), notes: Vec::new() }
    }

    /// The same, followed by one more text.
    pub fn with_note(mut self, note: &'static str) -> Self {
        self.notes.push(note.into());
        self
    }

    /// The same, without a copy of its texts.
    pub fn borrowed(&self) -> ToolResult<'_> {
        let content = match &self.content {
            Content::Json(json) => Content::Json(Cow::Borrowed(json)),
            Content::Text(text) => Content::Text(Cow::Borrowed(text)),
            Content::Bytes { media_type, bytes } => {
                Content::Bytes { media_type: media_type.clone(), bytes: Cow::Borrowed(bytes) }
            }
        };
        let notes = self.notes.iter().map(|note| Cow::Borrowed(&**note)).collect();
        ToolResult { is_error: self.is_error, content, notes }
    }

    /// The same, without borrowing from the reply, and without room to spare.
    pub fn into_owned(self) -> ToolResult<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(Box::<str>::from(text).into_string());
        let content = match self.content {
            Content::Json(json) => Content::Json(owned(json)),
            Content::Text(text) => Content::Text(owned(text)),
            Content::Bytes { media_type, bytes } => {
                Content::Bytes { media_type, bytes: bytes.into_owned().into() }
            }
        };
        let notes = self.notes.into_iter().map(owned).collect();
        ToolResult { is_error: self.is_error, content, notes }
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// At most how many bytes [`Self::write_members`] appends.
    pub fn max_json_bytes(&self) -> usize {
        // An escape has up to six bytes. Counting them pays only where that bound would be large.
        let escaped = |text: &str| {
            let is_escaped = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\');
            let is_long = text.len() > 1 << 20;
            let escapes =
                if is_long { text.bytes().filter(is_escaped).count() } else { text.len() };
            text.len() + 5 * escapes + 128
        };
        let content = match &self.content {
            // It has no control characters, and goes out twice: once as a string.
            Content::Json(json) => 3 * json.len() + 128,
            Content::Text(text) => escaped(text),
            Content::Bytes { media_type, bytes } => escaped(media_type) + 2 * bytes.len(),
        };
        content + self.notes.iter().map(|note| escaped(note)).sum::<usize>()
    }

    /// Appends the members of MCP's `CallToolResult`, without the braces around them.
    pub fn write_members(&self, out: &mut Vec<u8>) {
        let string = |out: &mut Vec<u8>, before: &str, text: &str| {
            out.extend(before.as_bytes());
            write_json::string(out, text);
        };
        out.extend(b"\"content\":[");
        match &self.content {
            Content::Json(text) | Content::Text(text) => {
                // Escaping adds about a fifth, and JSON goes out twice.
                let copies = if matches!(self.content, Content::Json(_)) { 2 } else { 1 };
                out.reserve(copies * text.len() + text.len() / 4 + 128);
                string(out, r#"{"type":"text","text":"#, text);
            }
            Content::Bytes { media_type, bytes } => {
                let (before, key, after) = match media_type.split('/').next() {
                    Some("image") => (r#"{"type":"image","mimeType":"#, r#","data":"#, ""),
                    Some("audio") => (r#"{"type":"audio","mimeType":"#, r#","data":"#, ""),
                    _ => (
                        r#"{"type":"resource","resource":{"uri":"toolquay://reply","mimeType":"#,
                        r#","blob":"#,
                        "}",
                    ),
                };
                string(out, before, media_type);
                string(out, key, &STANDARD.encode(bytes));
                out.extend(after.as_bytes());
            }
        }
        for note in &self.notes {
            string(out, r#"},{"type":"text","text":"#, note);
        }
        out.extend(b"}]");
        if let Content::Json(json) = &self.content {
            out.extend(b",\"structuredContent\":");
            out.extend(json.as_bytes());
        }
        out.extend(if self.is_error { &b",\"isError\":true"[..] } else { b",\"isError\":false" });
    }

    /// MCP's `CallToolResult`, as JSON text.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = vec![b'{'];
        self.write_members(&mut json);
        json.push(b'}');
        json
    }
}
