//! A route's path as a pattern, to match the readings of a request's path against.

use super::readings::{OPTIONAL_SLASH, Reading, decoded};
use crate::document::INTEGER_MARK;
use crate::request::{form_fields, split_query, split_variables};

#[derive(Debug)]
pub(super) struct Pattern {
    pieces: Vec<Piece>,
    /// The query that the document writes into the path. A key may come without a value: `?acl`.
    query: Vec<(String, String)>,
}

#[derive(Debug, PartialEq)]
enum Piece {
    /// Decoded, and without letter case.
    Text(String),
    Variable(Span),
}

/// What a variable can stand for. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Span {
    /// `{id}`: anything between two real slashes. Many servers let a file path or a `group/project`
    /// fill it, though their documents do not say so.
    Value,
    /// `{id:integer}`
    Digits,
    /// The `*` of `{name=shelves/*}`.
    Segment,
    /// `{path+}`, and the `**` of `{name=shelves/**}`.
    Anything,
}

impl Pattern {
    pub(super) fn new(base_path: &str, path: &str) -> Self {
        // A variable is written as one of these, so that the whole path is decoded at once.
        const MARKS: [(char, Span); 4] = [
            ('\u{f8f0}', Span::Value),
            ('\u{f8f1}', Span::Digits),
            ('\u{f8f2}', Span::Segment),
            ('\u{f8f3}', Span::Anything),
        ];
        let [value, digits, segment, anything] = MARKS.map(|(mark, _)| mark.to_string());
        let (path, query) = split_query(path);
        let mut marked = format!("{base_path}/");
        for (text, variable) in split_variables(path) {
            // What is left of a variable with braces of its own, as in `{id:[0-9]{3}}`.
            marked.push_str(text.trim_start_matches('}'));
            let Some(variable) = variable else { continue };
            match variable.split_once('=').filter(|(name, _)| !name.contains(':')) {
                Some((_, shape)) => {
                    marked += &shape.replace("**", &anything).replace('*', &segment)
                }
                None if variable.ends_with(INTEGER_MARK) => marked += &digits,
                None if spans_segments(variable) => marked += &anything,
                None => marked += &value,
            }
        }

        let mut pieces = Vec::new();
        for c in decoded(&marked).replace(OPTIONAL_SLASH, "/").chars() {
            match (MARKS.iter().find(|(mark, _)| *mark == c), pieces.last_mut()) {
                (Some((_, span)), _) => pieces.push(Piece::Variable(*span)),
                (None, Some(Piece::Text(text))) => text.push(c),
                (None, _) => pieces.push(Piece::Text(c.into())),
            }
        }
        let query = form_fields(query.as_bytes(), |_| true)
            .map(|(key, it)| (key.into_owned(), it.into_owned()));
        Self { pieces, query: query.filter(|(_, value)| !value.starts_with('{')).collect() }
    }

    /// The last segment that has no variable in it, which every matching path has too.
    pub(super) fn last_fixed_segment(&self) -> &str {
        let mut texts = self.pieces.iter().enumerate().rev();
        let found = texts.find_map(|(index, piece)| {
            let Piece::Text(text) = piece else { return None };
            // What comes before the first slash, or after the last, may belong to a variable.
            let (_, whole) = text.split_once('/')?;
            let is_last = index + 1 == self.pieces.len();
            whole.rsplit('/').nth(if is_last { 0 } else { 1 })
        });
        found.unwrap_or_default()
    }

    /// How every reading of a matching path begins.
    pub(super) fn beginning(&self) -> String {
        let Some(Piece::Text(text)) = self.pieces.first() else { return String::new() };
        text.split(['.', ';', '%']).next().unwrap_or_default().trim_end_matches('/').to_owned()
    }

    pub(super) fn matches(&self, reading: &Reading) -> bool {
        let path = reading.path().as_bytes();
        // The places at which the next piece may start, in ascending order.
        let mut starts = vec![0];
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => starts.retain_mut(|at| {
                    let is_there = starts_with(&path[*at..], text.as_bytes());
                    *at += text.len();
                    is_there
                }),
                Piece::Variable(span) => starts = span.ends(path, &starts),
            }
            if starts.is_empty() {
                return false;
            }
        }
        starts.last() == Some(&path.len())
    }

    /// Whether `query` has all that this route's path writes after its `?`.
    pub(super) fn matches_query(&self, query: &str) -> bool {
        self.query.iter().all(|(key, value)| {
            form_fields(query.as_bytes(), |given| given.eq_ignore_ascii_case(key))
                .any(|(_, given)| value.is_empty() || given.eq_ignore_ascii_case(value))
        })
    }
}

/// Whether a router's decoration lets a variable hold slashes: `{+path}`, `{*path}`, `{path:.*}`.
fn spans_segments(variable: &str) -> bool {
    match variable.split_once(':') {
        Some((_, kind)) => matches!(kind.trim(), ".*" | ".+" | "*" | "path"),
        None => variable.starts_with(['+', '*']) || variable.ends_with(['+', '*']),
    }
}

fn starts_with(path: &[u8], text: &[u8]) -> bool {
    let is_same = |(given, wanted): (&u8, &u8)| {
        given == wanted || *wanted == b'/' && *given == OPTIONAL_SLASH as u8
    };
    path.len() >= text.len() && path.iter().zip(text).all(is_same)
}

impl Span {
    /// Where the variable may end, if it starts at one of `starts`.
    fn ends(self, path: &[u8], starts: &[usize]) -> Vec<usize> {
        let takes = |byte: &&u8| match self {
            Self::Value => **byte != b'/',
            Self::Digits => byte.is_ascii_digit() || matches!(byte, b'-' | b'+'),
            Self::Segment => **byte != b'/' && **byte != OPTIONAL_SLASH as u8,
            Self::Anything => true,
        };
        let mut ends = Vec::with_capacity(path.len());
        for &start in starts {
            // An earlier start that gets past this one has given all of its ends.
            if ends.last().is_none_or(|last| *last <= start) {
                ends.extend(start + 1..=start + path[start..].iter().take_while(takes).count());
            }
        }
        ends
    }
}
