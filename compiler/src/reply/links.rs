//! Keeps excluded values out of links and cursors. An API that pages by a field puts the last
//! record's value of it into the way to the next page, as in `?after_ssn=…`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::encodings::{Sought, occurrences};
use super::names::{Name, folded, words};
use super::secrets::{SHORTEST_KEY, Secrets};
use super::{json, mask};
use crate::walk_json::Cursor;

/// A cursor is made from the first or the last record, so this many values from each end are kept.
const KEPT_VALUES: usize = 32;
/// The same for the members that `include` leaves out, of which one record has many.
const KEPT_MEMBERS: usize = 256;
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
    let is_known =
        |word: &[u8]| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    words(key).any(is_known)
}

/// The first and the last `N` of a series.
struct Ends<T, const N: usize>(Vec<T>, VecDeque<T>);

impl<T, const N: usize> Ends<T, N> {
    fn new() -> Self {
        Self(Vec::new(), VecDeque::new())
    }

    fn push(&mut self, item: T) {
        let Self(first, last) = self;
        if first.len() < N {
            return first.push(item);
        }
        if last.len() == N {
            last.pop_front();
        }
        last.push_back(item);
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().chain(&self.1)
    }
}

/// What an `output` hides of one reply.
pub(super) struct Hidden<'a> {
    /// The names of the excluded fields, and the values that they had.
    names: &'a [Name],
    removed: Ends<&'a str, KEPT_VALUES>,
    /// The keys and values of the members of records that `include` left out.
    left_out: Ends<(Cow<'a, str>, &'a str), KEPT_MEMBERS>,
    /// What links are searched for, of `removed` and of `left_out`. Most replies need neither.
    values: OnceCell<Secrets>,
    telling: OnceCell<Vec<(Cow<'a, str>, Cow<'a, str>)>>,
}

impl<'a> Hidden<'a> {
    pub(super) fn new(names: &'a [Name]) -> Self {
        Self {
            names,
            removed: Ends::new(),
            left_out: Ends::new(),
            values: OnceCell::new(),
            telling: OnceCell::new(),
        }
    }

    /// Takes note of a JSON value that was removed.
    pub(super) fn removed(&mut self, json: &'a str) {
        if could_order_a_list(json) {
            self.removed.push(json);
        }
    }

    /// Takes note of a member of a record that `include` left out.
    pub(super) fn left_out(&mut self, key: Cow<'a, str>, json: &'a str) {
        if could_order_a_list(json) && !json.starts_with(['{', '[']) {
            self.left_out.push((key, json));
        }
    }

    /// The length of the value that `rest` starts with, if a member that was left out had it and
    /// the parameter `name` is named after that member. An `include` is often only there to shorten
    /// a reply, so paging by an id or a cursor goes on.
    fn left_out_value(&self, name: &str, rest: &[u8]) -> Option<usize> {
        let value = rest.strip_prefix(b"\"").unwrap_or(rest);
        // A form writes a space as a plus.
        let is_same = |(own, sent): (u8, &u8)| own == *sent || own == b' ' && *sent == b'+';
        let telling = self.telling.get_or_init(|| {
            let members = self.left_out.iter().filter_map(|(key, json)| {
                Some((key.clone(), scalar_text(json).filter(|text| is_telling(text))?))
            });
            members.collect()
        });
        let lengths = telling.iter().filter_map(|(key, text)| {
            let is_given_away = text.len() <= value.len()
                && text.bytes().zip(value).all(is_same)
                && !folded(key).eq("id".chars())
                && !is_about_paging(key)
                && Name::loose(key).is_in(name);
            is_given_away.then(|| rest.len() - value.len() + text.len())
        });
        lengths.max()
    }

    /// Whether `text` has the name of an excluded field among its words.
    pub(super) fn is_named_in(&self, text: &str) -> bool {
        self.names.iter().any(|name| name.is_in(text))
    }

    /// `link` without the removed values, and without that of any parameter named after a field.
    pub(super) fn mask<'l>(&self, link: &'l str) -> Cow<'l, str> {
        let hides_nothing = self.names.is_empty() && self.left_out.iter().next().is_none();
        if hides_nothing || link.len() < SHORTEST_KEY {
            return link.into();
        }
        let values = self.values.get_or_init(|| {
            let mut values = Secrets::default();
            for json in self.removed.iter() {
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

fn could_order_a_list(json: &str) -> bool {
    (SHORTEST_KEY..=LARGEST_VALUE).contains(&json.len())
}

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
    found.extend(scalar_text(json).filter(|text| is_telling(text)));
}

fn scalar_text(json: &str) -> Option<Cow<'_, str>> {
    if json.starts_with('"') { json::unquoted(json).ok() } else { Some(json.into()) }
}

/// A word or a URL tells nothing, since a link has them for reasons of its own.
fn is_telling(text: &str) -> bool {
    let is_word = text.chars().all(|c| c.is_ascii_lowercase());
    text.len() >= SHORTEST_KEY && !is_word && !text.starts_with('/') && !text.contains("://")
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
            let name = String::from_utf8_lossy(name.as_bytes());
            let length = match self.is_named_in(&name) {
                true => VALUE.find(&text[at..]).map(|value| value.end()),
                false => self.left_out_value(&name, &text[at..]),
            };
            if let Some(length) = length {
                found.push(at..at + length);
                at += length;
            }
        }
    }
}
