//! Refuses arguments that could replace, remove or avoid a pinned value.

use serde_json::Value;

use super::{PinNames, Plan, dotted, fold};
use crate::document::Location;
use crate::request::{Request, SentBody, form_fields};
use crate::schema::Step;
use crate::{ArgumentError, Arguments};

/// What JSON Patch, SCIM and their relatives call the kind of an edit, and the place of one.
const EDIT_KINDS: [&str; 4] = ["op", "operation", "operationtype", "action"];
const EDIT_PLACES: [&str; 2] = ["path", "from"];

fn is_pinned(argument: &str, name: &str) -> ArgumentError {
    ArgumentError::new(argument, &format!("{name:?} is set by the server; leave it out"))
}

/// Refuses arguments that mention what is pinned, or that have an object which cannot be filled.
pub(crate) fn refuse_overrides(plan: &Plan, arguments: &Arguments) -> Result<(), ArgumentError> {
    let names = &plan.pins.names;
    if names.is_empty() {
        return Ok(());
    }
    let is_patch = plan.body.as_ref().is_some_and(|body| body.content_type.contains("json-patch"));
    for (argument, value) in arguments {
        let found = match plan.slots.get(argument) {
            Some(slot) if slot.pinned => Some(argument.as_str()),
            None if names.touched_by(argument).next().is_some() => Some(argument.as_str()),
            _ => mention(names, value, is_patch),
        };
        if let Some(name) = found {
            return Err(is_pinned(argument, name));
        }
        let is_given =
            |path: &&Vec<Step>| path[0].leads_to(argument) && has_object(value, &path[1..]);
        if let Some(path) = plan.pins.out_of_reach.iter().find(is_given) {
            let problem =
                "is nested too deeply, or too little is known of it, for the server to complete it";
            return Err(ArgumentError::new(&dotted(path), problem));
        }
    }
    // The fields of a body that is one edit are arguments of their own.
    let in_body = arguments.iter().filter_map(|(argument, value)| match plan.slots.get(argument) {
        Some(slot) => (slot.location == Location::Body).then_some((&slot.name, value)),
        None => Some((argument, value)),
    });
    edited(names, in_body, is_patch).map_or(Ok(()), |name| Err(is_pinned("path", name)))
}

/// Refuses a form that was given as one text, in which no key can be told from the arguments.
pub(crate) fn refuse_in_form_text(plan: &Plan, request: &Request) -> Result<(), ArgumentError> {
    let names = &plan.pins.names;
    let is_whole = plan.body.as_ref().is_some_and(|body| body.whole);
    if is_whole
        && !names.is_empty()
        && !plan.pins.fills_the_body(plan)
        && let SentBody::Form(form) = request.sent_body()
        && let Some((key, _)) = form_fields(form, |key| names.is_touched_inside_by(key)).next()
    {
        return Err(is_pinned("body", &key));
    }
    Ok(())
}

/// The first name within `value` that could act on a pin.
fn mention<'v>(names: &PinNames, value: &'v Value, is_patch: bool) -> Option<&'v str> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| mention(names, item, is_patch)),
        Value::Object(members) => edited(names, members.iter(), is_patch).or_else(|| {
            members.iter().find_map(|(key, member)| {
                let own = names.is_touched_inside_by(key).then_some(key.as_str());
                own.or_else(|| mention(names, member, is_patch))
            })
        }),
        _ => None,
    }
}

/// If these members describe an edit, the part of its path that could act on a pin.
fn edited<'v>(
    names: &PinNames,
    members: impl Iterator<Item = (&'v String, &'v Value)> + Clone,
    is_patch: bool,
) -> Option<&'v str> {
    let is_among = |key: &str, all: &[&str]| all.iter().any(|name| fold(key).eq(name.chars()));
    if !is_patch && !members.clone().any(|(key, _)| is_among(key, &EDIT_KINDS)) {
        return None;
    }
    let is_json_patch = is_patch || members.clone().any(|(key, _)| is_among(key, &["op"]));
    let places = members.filter(|(key, _)| is_among(key, &EDIT_PLACES)).map(|(_, place)| place);
    // Some libraries write a path as a list of keys.
    let texts = places.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    texts.filter_map(Value::as_str).find_map(|path| {
        // An edit of the whole record would take its pinned fields with it.
        if is_json_patch
            && names.deep_count() > 0
            && path.trim().trim_matches(['/', '#']).is_empty()
        {
            return Some(path);
        }
        // SCIM writes `urn:example:User:org` and `emails[org eq "a"]`.
        let mut parts = path.split(['/', ':', '[', ']', '(', ')', ' ', '=']);
        parts.find(|part| names.is_touched_inside_by(part))
    })
}

fn has_object(within: &Value, path: &[Step]) -> bool {
    match (within, path) {
        (Value::Array(items), _) => items.iter().any(|item| has_object(item, path)),
        (Value::Object(_), []) => true,
        (Value::Object(members), [Step::Property(name), rest @ ..]) => {
            members.get(&**name).is_some_and(|member| has_object(member, rest))
        }
        (Value::Object(members), [unlisted, rest @ ..]) => {
            members.iter().any(|(key, member)| unlisted.leads_to(key) && has_object(member, rest))
        }
        _ => false,
    }
}
