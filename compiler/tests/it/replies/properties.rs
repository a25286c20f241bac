//! No excluded value and no credential is in a result, however the backend encodes it, and a
//! transform loses no text.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

type Encoder = fn(&str) -> String;

fn escaping(text: &str, is_plain: fn(&u8) -> bool, escape: fn(u8) -> String) -> String {
    text.bytes().map(|it| if is_plain(&it) { char::from(it).into() } else { escape(it) }).collect()
}

const ESCAPES: [Encoder; 8] = [
    |text| text.into(),
    |text| escaping(text, u8::is_ascii_alphanumeric, |byte| format!("%{byte:02X}")),
    |text| escaping(text, |_| false, |byte| format!("%{byte:02x}")),
    |text| text.replace('\\', r"\\").replace('"', "\\\"").replace('/', r"\/"),
    |text| text.encode_utf16().map(|unit| format!(r"\u{unit:04x}")).collect(),
    |text| {
        text.replace('&', "&amp;")
            .replace('"', "&quot;")
            .replace('+', "&plus;")
            .replace('é', "&eacute;")
    },
    |text| text.chars().map(|c| format!("&#{};", u32::from(c))).collect(),
    |text| text.chars().map(|c| format!("&#x{:X};", u32::from(c))).collect(),
];

const WRAPPINGS: [Encoder; 4] = [
    |text| text.into(),
    |text| BASE64_STANDARD.encode(text),
    |text| BASE64_URL_SAFE_NO_PAD.encode(text),
    |text| {
        let encoded = BASE64_STANDARD.encode(text);
        let lines: Vec<_> = encoded.as_bytes().chunks(60).map(String::from_utf8_lossy).collect();
        lines.join("\n")
    },
];

/// A value escaped, perhaps put in base64 at some alignment, and escaped again.
#[derive(Clone, Debug)]
struct Encoding {
    inner: usize,
    shift: usize,
    wrapping: usize,
    outer: usize,
}

impl Encoding {
    fn of(&self, value: &str) -> String {
        let inner = format!("{}{}~", "~".repeat(self.shift), ESCAPES[self.inner](value));
        ESCAPES[self.outer](&WRAPPINGS[self.wrapping](&inner))
    }
}

fn encoding() -> impl Strategy<Value = Encoding> {
    // Within base64, a value is looked for as encoders write it: with its letters unescaped.
    let plain = (0..ESCAPES.len(), 0..1_usize);
    let wrapped = (select(&[0, 1, 3, 5][..]), 1..WRAPPINGS.len());
    (prop_oneof![plain, wrapped], 0..60_usize, 0..ESCAPES.len())
        .prop_map(|((inner, wrapping), shift, outer)| Encoding { inner, shift, wrapping, outer })
}

/// Each value with another that differs from it in every place, and is escaped in the same places.
fn value_and_twin() -> impl Strategy<Value = (String, String)> {
    let pieces = select(&["k", "Z", "7", "x4", "Qm", "-", "+", "/", "&", "\"", "é", "=", "?>"][..]);
    prop::collection::vec(pieces, 4..24).prop_map(|pieces| {
        let value = format!("9{}b", pieces.concat());
        let shift = |c: char| if c.is_ascii_alphanumeric() { char::from(c as u8 - 1) } else { c };
        let twin = value.chars().map(shift).collect();
        (value, twin)
    })
}

const ELEMENTS: [&str; 16] = [
    "a href=x",
    "b",
    "blockquote",
    "br",
    "code",
    "div",
    "h2",
    "hr",
    "i",
    "li",
    "ol",
    "pre",
    "table",
    "td",
    "tr",
    "ul",
];

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// The media type and the bytes of a reply with this text.
fn sent(format: usize, text: &str) -> (&'static str, Vec<u8>) {
    match format {
        0 => ("application/json", text.into()),
        1 => ("text/plain", text.into()),
        2 => ("application/json; charset=utf-16le", utf16(text, u16::to_le_bytes)),
        3 => ("application/json", utf16(&format!("\u{feff}{text}"), u16::to_be_bytes)),
        _ => ("text/plain", utf16(&text.replace('é', r"\u00e9"), u16::to_le_bytes)),
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    /// A result that is the same for two values tells nothing of either, in any encoding.
    #[test]
    fn a_result_does_not_depend_on_the_credential(
        (key, twin) in value_and_twin(),
        encoding in encoding(),
        status in select(&[200, 401][..]),
        format in 0..5_usize,
        kind in 0..3,
    ) {
        let [first, second] = [key, twin].map(|key| {
            let secrets = match kind {
                0 => Secrets::key("x-key", &key),
                1 => Secrets::key("authorization", &format!("Bearer {key}")),
                _ => Secrets::basic(&key, "", "dG9rZW4="),
            };
            let echo = encoding.of(&key);
            let (label, body) = sent(format, &json!({"echo": echo}).to_string());
            let link = format!("<?c={}>", echo.replace('\n', ""));
            result_with(&secrets, &Value::Null, status, &[("content-type", label), ("link", &link)], &body)
        });
        prop_assert_eq!(first, second);
    }

    #[test]
    fn a_result_does_not_depend_on_an_excluded_value(
        (value, twin) in value_and_twin(),
        encoding in encoding(),
        status in select(&[200, 409][..]),
        format in 0..5_usize,
        name in select(&["tax_id", "TaxID", "tax-id"][..]),
        path in select(&["items.tax_id", "Items.taxId"][..]),
        records in 0..3,
    ) {
        let [first, second] = [value, twin].map(|value| {
            let link = format!("/p?after={}", encoding.of(&value).replace('\n', ""));
            let items = match records {
                0 => json!([{name: value}]),
                1 => json!({name: {"number": value}}),
                _ => json!([[{"id": 1, name: [value]}]]),
            };
            let (label, body) = sent(format, &json!({"next": link, "items": items}).to_string());
            // Of a body that cannot be read, only the names of the fields are known.
            let link = if format == 4 { format!("/p?after_{name}={}", ESCAPES[1](&value)) } else { link };
            result(&json!({"exclude": [path]}), status, &[("content-type", label), ("link", &link)], &body)
        });
        prop_assert_eq!(first, second);
    }

    #[test]
    fn markdown_has_every_word_of_any_tag_soup_in_order(
        pieces in prop::collection::vec((select(&ELEMENTS[..]), 0..3), 0..80),
    ) {
        let (mut html, mut words) = (String::new(), String::new());
        for (index, (element, kind)) in pieces.into_iter().enumerate() {
            match kind {
                0 => html += &format!("<{element}>"),
                1 => html += &format!("</{element}>"),
                _ => {
                    let word = char::from_u32(0x4e00 + index as u32).unwrap();
                    html += &format!("{word}` ");
                    words.push(word);
                }
            }
        }
        let output = json!({"transforms": [{"field": "t", "type": "html_to_markdown"}]});
        let markdown = shaped(output, json!({"t": html}))["t"].to_string();
        prop_assert_eq!(markdown.replace(|c: char| c.is_ascii(), ""), words);
    }
}
