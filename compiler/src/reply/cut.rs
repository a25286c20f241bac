//! Cuts a reply down to a size limit, at the boundary of a record wherever there is one.

use serde_json::json;

use super::json::{items, members};
use crate::shorten::shorten;

/// Each level that is cut into is read once more, so deeper ones are left out whole.
const MAX_DEPTH: usize = 16;
/// A member that takes more than this part of the room is cut into, and not kept or left out whole.
const LARGE: usize = 4;

/// A valid JSON object of at most `limit` bytes, whose member `_truncated` says what is missing.
pub(super) fn object(json: &str, limit: usize, advice: &str) -> String {
    let mut room = limit;
    loop {
        let mut cutter = Cutter::default();
        cutter.write(json, room, &mut Vec::new());
        let Cutter { mut out, losses } = cutter;
        let losses = losses.join("; ");
        let notice = json!({"shown": shorten(&losses, 300), "advice": advice});
        out.pop();
        let comma = if out.len() > 1 { "," } else { "" };
        let kept = out.len();
        out.extend([comma, "\"_truncated\":", &notice.to_string(), "}"]);
        if out.len() <= limit || room == 0 {
            return out;
        }
        room = room.min(kept).saturating_sub(out.len() - limit);
    }
}

/// The whole lines of `text` that fit, or as much of the first as does.
pub(super) fn lines(text: &str, limit: usize) -> &str {
    let head = &text[..text.floor_char_boundary(limit)];
    head.rfind('\n').filter(|end| *end > limit / LARGE).map_or(head, |end| &head[..=end])
}

#[derive(Default)]
struct Cutter {
    out: String,
    losses: Vec<String>,
}

impl Cutter {
    /// Writes as much of the value at `path` as `room` bytes hold, and at least an empty one.
    fn write<'j>(&mut self, json: &'j str, room: usize, path: &mut Vec<&'j str>) {
        let goes_deeper = path.len() < MAX_DEPTH;
        let shown = match json.as_bytes().first() {
            _ if json.len() <= room => return self.out.push_str(json),
            Some(b'{') if goes_deeper => self.members(json, room, path),
            Some(b'[') if goes_deeper => self.items(json, room, path),
            Some(b'"') => self.text(json, room),
            _ => {
                self.out.push_str("null");
                Some("nothing".into())
            }
        };
        let place = if path.is_empty() { "the reply".into() } else { path.join(".") };
        self.losses.extend(shown.map(|shown| format!("{}: {shown}", shorten(&place, 80))));
    }

    /// Small members are kept whole, since counts and cursors are among them. The large ones share
    /// the room that is left.
    fn members<'j>(
        &mut self,
        json: &'j str,
        room: usize,
        path: &mut Vec<&'j str>,
    ) -> Option<String> {
        let is_large = |value: &str| value.len() > room / LARGE;
        let least = |(key, value): (&str, &str)| {
            key.len() + ":,".len() + if is_large(value) { "null".len() } else { value.len() }
        };
        let (count, mut spare) = fitting(members(json).map(least), room);
        let mut rest = members(json);
        let kept: Vec<_> = rest.by_ref().take(count).collect();
        let mut large: Vec<usize> = (0..count).filter(|at| is_large(kept[*at].1)).collect();
        large.sort_by_key(|at| kept[*at].1.len());
        let mut rooms = vec![usize::MAX; count];
        for (rank, at) in large.iter().enumerate() {
            let share = kept[*at].1.len().min(spare / (large.len() - rank));
            (rooms[*at], spare) = (share + "null".len(), spare - share);
        }

        self.out.push('{');
        for (at, (key, value)) in kept.iter().enumerate() {
            self.out.extend([&","[..at.min(1)], key, ":"]);
            path.push(key.trim_matches('"'));
            self.write(value, rooms[at], path);
            path.pop();
        }
        self.out.push('}');
        let total = count + rest.count();
        (count < total).then(|| format!("the first {count} of {total} fields"))
    }

    /// Only a first record that is too large by itself is cut into.
    fn items<'j>(&mut self, json: &'j str, room: usize, path: &mut Vec<&'j str>) -> Option<String> {
        let (mut count, spare) = fitting(items(json).map(|item| item.len() + 1), room);
        let mut rest = items(json);
        self.out.push('[');
        for (at, item) in rest.by_ref().take(count).enumerate() {
            self.out.extend([&","[..at.min(1)], item]);
        }
        if count == 0
            && let Some(first) = rest.next()
        {
            path.push("0");
            self.write(first, spare, path);
            path.pop();
            count = 1;
        }
        self.out.push(']');
        let total = count + rest.count();
        (count < total).then(|| format!("the first {count} of {total} records"))
    }

    fn text(&mut self, json: &str, room: usize) -> Option<String> {
        // An end within an escape, or between the halves of a surrogate pair, is no valid string.
        let ends = (1..room.saturating_sub(1)).rev().take(r"\ud83d\ude00".len() + 1);
        let mut heads = ends.filter_map(|end| Some(format!("{}\"", json.get(..end)?)));
        let head = heads.find(|head| serde_json::from_str::<String>(head).is_ok());
        let head = head.as_deref().unwrap_or("\"\"");
        self.out.push_str(head);
        Some(format!("the first {} of {} bytes", head.len() - 2, json.len() - 2))
    }
}

/// How many of the first `sizes` fit between two brackets, and the room that they leave.
fn fitting(sizes: impl Iterator<Item = usize>, room: usize) -> (usize, usize) {
    let start = room.saturating_sub(2);
    let left = sizes.scan(start, |left, size| left.checked_sub(size).inspect(|rest| *left = *rest));
    left.fold((0, start), |(count, _), left| (count + 1, left))
}
