//! Keeps excluded values out of links and cursors. An API that pages by a field puts the last
//! record's value of it into the way to the next page, as in `?after_ssn=…`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::encodings::{Sought, occurrences};
use super::names::Name;
use super::secrets::{SHORTEST_KEY, Secrets};
use super::{json, mask};
use crate::walk_json::Cursor;

/// A cursor is made from the first or the last record, so this many values from each end are kept.
const KEPT_VALUES: usize = 32;
/// A larger value is not what a list is ordered by.
const LARGEST_VALUE: usize = 512;
/// Nor are more than this many parts of one value.
const SCALARS_PER_VALUE: usize = 8;

/// Whether a member of this name holds a link or a cursor, or an object of them.
pub(super) fn is_about_paging(key: &str) -> bool {
    const WORDS: [&str; 15] = [
        "after",
        "before",
        "continuation",
        "continue",
        "cursor",
        "cursors",
        "link",
        "links",
        "marker",
        "next",
        "pagination",
        "paging",
        "prev",
        "previous",
        "token",
    ];
    let key = key.as_bytes();
    // Splits `next_url`, `nextURL` and `NextUrl` alike.
    let continues_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic() && b.is_ascii_lowercase()
            || a.is_ascii_uppercase() && b.is_ascii_uppercase()
    };
    let is_known =
        |word: &[u8]| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    key.chunk_by(continues_word).any(is_known)
}

/// What `exclude` hides of one reply: the names of the fields, and the values that it removed.
pub(super) struct Hidden<'a> {
    names: &'a [Name],
    first: Vec<&'a str>,
    last: VecDeque<&'a str>,
    values: OnceCell<Secrets>,
}

impl<'a> Hidden<'a> {
    pub(super) fn new(names: &'a [Name]) -> Self {
        Self { names, first: Vec::new(), last: VecDeque::new(), values: OnceCell::new() }
    }

    /// Takes note of a JSON value that was removed.
    pub(super) fn removed(&mut self, json: &'a str) {
        if !(SHORTEST_KEY..=LARGEST_VALUE).contains(&json.len()) {
            return;
        }
        if self.first.len() < KEPT_VALUES {
            return self.first.push(json);
        }
        if self.last.len() == KEPT_VALUES {
            self.last.pop_front();
        }
        self.last.push_back(json);
    }

    /// Whether `text` has the name of an excluded field among its words.
    pub(super) fn is_named_in(&self, text: &str) -> bool {
        self.names.iter().any(|name| name.is_in(text))
    }

    /// `link` without the removed values, and without that of any parameter named after a field.
    pub(super) fn mask<'l>(&self, link: &'l str) -> Cow<'l, str> {
        if self.names.is_empty() || link.len() < SHORTEST_KEY {
            return link.into();
        }
        let values = self.values.get_or_init(|| {
            let mut values = Secrets::default();
            for json in self.first.iter().chain(&self.last) {
                let mut scalars = Vec::new();
                find_scalars(json, &mut scalars);
                scalars.iter().take(SCALARS_PER_VALUE).for_each(|text| values.add(text, None));
            }
            values
        });
        let (values, bytes) = (values.in_reply(false), link.as_bytes());
        let mut spans: Vec<_> = occurrences(self, bytes).chain(values.spans(bytes)).collect();
        spans.sort_unstable_by_key(|span| span.start);
        mask::text(link, spans.into_iter(), usize::MAX)
    }
}

/// Words and URLs are left out: a link has them for reasons of its own.
fn find_scalars<'j>(json: &'j str, found: &mut Vec<Cow<'j, str>>) {
    if json.starts_with(['{', '[']) {
        let mut entries = Cursor::new(json);
        while entries.next_entry() {
            if json.starts_with('{') {
                entries.key();
            }
            find_scalars(entries.value(), found);
        }
        return;
    }
    let text = json::unquoted(json).unwrap_or(json.into());
    let is_word = text.chars().all(|c| c.is_ascii_lowercase());
    if text.len() >= SHORTEST_KEY && !is_word && !text.starts_with('/') && !text.contains("://") {
        found.push(text);
    }
}

/// The value of a parameter, or of a member in a cursor's JSON, that is named after a hidden field.
impl Sought for Hidden<'_> {
    fn find(&self, text: &[u8], is_noise: bool, found: &mut Vec<Range<usize>>) {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)[\w.\[\]-]+(=|"\s*:\s*)"#).expect("valid"));
        static VALUE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)^("[^"]*"?|[^&#>}"\s]+)"#).expect("valid"));
        let mut at = 0;
        while !is_noise && let Some(name) = NAME.find_at(text, at) {
            at = name.end();
            if self.is_named_in(&String::from_utf8_lossy(name.as_bytes()))
                && let Some(value) = VALUE.find(&text[at..])
            {
                found.push(at..at + value.end());
                at += value.end();
            }
        }
    }
}
