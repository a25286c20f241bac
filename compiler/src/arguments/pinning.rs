//! Finds what pins fill: arguments of their names, and properties of those names within the others.
//!
//! A tool's input schema leaves out much that a model can do without, such as the fields of very
//! many variants. Pins are therefore looked for in an [exhaustive](Schemas::exhaustive) reading.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use toolquay_crds::Pins;

use super::{Argument, Context};
use crate::document::{Document, Encoding, Flaw, Location, Style};
use crate::pins::{Declared, PinNames, Pinned, Target, ToolPins};
use crate::schema::{Findings, Members, Schema, Schemas, Search, Step, Types};
use crate::validation::ValueSchema;

/// What the tools of one backend share while their pins are placed.
pub(crate) struct Pinning<'d> {
    pub(crate) names: PinNames,
    exhaustive: Schemas<'d>,
    /// By their text, since a pinned parameter commonly stands in every operation.
    value_schemas: RefCell<HashMap<String, Arc<ValueSchema>>>,
}

impl<'d> Pinning<'d> {
    pub(crate) fn new(document: &'d Document, pins: &Pins) -> Self {
        let (names, exhaustive) = (PinNames::of_backend(pins), Schemas::exhaustive(document));
        Self { names, exhaustive, value_schemas: RefCell::default() }
    }

    fn find(&self, schema: &Schema<'d>, names: &PinNames) -> Findings<'d> {
        let is_wanted = |name: &str| names.filling(name).any(|pin| pin.is_deep());
        self.exhaustive.find(schema, &Search { key: &names.own_names(), is_wanted: &is_wanted })
    }

    /// Whether a pin has a place within the values of a schema.
    pub(super) fn is_inside(&self, raw: &'d Value, names: &PinNames) -> Result<bool, Flaw> {
        Ok(names.deep_count() > 0
            && !self.find(&self.exhaustive.read(raw)?, names).found.is_empty())
    }

    fn value_schema(&self, schemas: &Schemas<'d>, schema: &Schema<'d>) -> Arc<ValueSchema> {
        // Without its description, a schema is more often the same as another.
        let schema = Schema { description: None, ..schema.clone() };
        let properties = [(ValueSchema::ARGUMENT, schema)].into();
        let arguments = Schema { properties, ..Schema::of(Types::OBJECT) };
        let json = serde_json::to_string(&schemas.input_schema(&arguments, false, &|_| false));
        let mut known = self.value_schemas.borrow_mut();
        let entry = known.entry(json.expect("a schema is JSON"));
        entry.or_insert_with_key(|json| ValueSchema::new(json.clone()).into()).clone()
    }
}

/// The places of one tool's pins, as they are found.
#[derive(Default)]
struct Places {
    by_pin: BTreeMap<(bool, String), Pinned>,
    /// The pins that fill an argument, and not only something within one.
    at_top: HashSet<(bool, String)>,
}

fn identity(pin: &Declared) -> (bool, String) {
    (pin.is_own, pin.key.clone())
}

impl Places {
    /// Gives `pins` one more place. Only the value of the one that wins is checked.
    fn add(
        &mut self,
        mut pins: Vec<&Arc<Declared>>,
        schema: Arc<ValueSchema>,
        mut target: impl FnMut(&Self, &Declared) -> Target,
    ) {
        pins.sort_by_key(|pin| pin.precedence());
        pins.dedup_by_key(|pin| Arc::as_ptr(pin));
        for (index, pin) in pins.iter().enumerate() {
            let schema = (index + 1 == pins.len()).then(|| schema.clone());
            let target = Target { schema, ..target(self, pin) };
            let new = || Pinned { declared: Arc::clone(pin), targets: Vec::new() };
            self.by_pin.entry(identity(pin)).or_insert_with(new).targets.push(target);
        }
    }
}

impl<'d> Context<'_, 'd> {
    /// The members of a body whose fields are arguments. Those that a pin needs and that the input
    /// schema leaves out are added to `arguments`.
    pub(super) fn add_pinned_fields(
        &self,
        raw: &'d Value,
        arguments: &mut Vec<Argument<'d>>,
        names: &PinNames,
    ) -> Result<Members<'d>, Flaw> {
        let exhaustive = &self.pinning.exhaustive;
        let members = exhaustive.members(&exhaustive.read(raw)?, &mut |_, _| true);
        let in_body = arguments.iter().filter(|it| it.slot.location == Location::Body);
        let listed: HashSet<String> = in_body.map(|it| it.slot.name.clone()).collect();
        for (name, schema) in members.properties.iter().filter(|(name, _)| !listed.contains(**name))
        {
            let is_filled = names.filling(name).any(|pin| pin.applies_in(Location::Body));
            if is_filled || !self.pinning.find(schema, names).is_empty() {
                let encoding = Encoding::styled(Style::Content);
                let mut field =
                    self.argument(name, Location::Body, encoding, Schema::default(), false);
                (field.slot.types, field.is_for_pins) = (exhaustive.types(schema), true);
                arguments.push(field);
            }
        }
        Ok(members)
    }

    /// `body` holds the members of a body whose fields are arguments.
    pub(super) fn place_pins(
        &self,
        pins: PinNames,
        names: &[String],
        arguments: &mut [Argument<'d>],
        body: Members<'d>,
    ) -> Result<ToolPins, Flaw> {
        let Pinning { exhaustive, .. } = &self.pinning;
        let step = |name: &String| Step::Property(name.as_str().into());
        let field = |name: &str| body.properties.get(name).cloned().unwrap_or_default();
        let mut places = Places::default();
        let mut open = Vec::new();
        for (name, Argument { slot, schema, raw, is_for_pins, .. }) in names.iter().zip(arguments) {
            let applies = |pin: &&Arc<Declared>| pin.applies_in(slot.location);
            let filling: Vec<_> =
                pins.filling(&slot.name).filter(applies).chain(pins.keyed(name)).collect();
            let is_touched = pins.touched_by(&slot.name).any(|pin| applies(&pin));
            slot.pinned = is_touched || !filling.is_empty();
            if !filling.is_empty() {
                let schema = match is_for_pins {
                    true => self.pinning.value_schema(exhaustive, &field(&slot.name)),
                    false => self.pinning.value_schema(self.schemas, schema),
                };
                places.at_top.extend(filling.iter().map(|pin| identity(pin)));
                places.add(filling, schema, |_, _| Target {
                    path: vec![step(name)],
                    types: slot.types,
                    makes_parents: false,
                    schema: None,
                });
            } else if !slot.pinned && pins.deep_count() > 0 {
                let schema =
                    raw.map_or_else(|| Ok(field(&slot.name)), |raw| exhaustive.read(raw))?;
                open.push((step(name), schema));
            }
        }
        if let Some(values) = body.unlisted.filter(|_| pins.deep_count() > 0) {
            open.push((Step::unlisted(names.iter().map(String::as_str)), values));
        }

        let (mut out_of_reach, mut unknown) = (Vec::new(), Vec::new());
        for (first, schema) in open {
            let findings = self.pinning.find(&schema, &pins);
            let from_top = |rest: Vec<Step>| [first.clone()].into_iter().chain(rest).collect();
            let mut nearest = HashMap::new();
            for found in findings.found {
                let filling = pins.filling(found.name).filter(|pin| pin.is_deep()).collect();
                let schema = self.pinning.value_schema(exhaustive, &found.schema);
                let (depth, types) = (found.path.len(), exhaustive.types(&found.schema));
                let is_single = matches!(first, Step::Property(_)) && !found.is_repeated;
                let path: Vec<Step> = from_top(found.path);
                places.add(filling, schema, |places, pin| {
                    let is_nearest = *nearest.entry(identity(pin)).or_insert(depth) == depth;
                    // Where the pin has no other place, leaving out an optional filter must not
                    // leave it out.
                    let makes_parents =
                        is_single && is_nearest && !places.at_top.contains(&identity(pin));
                    Target { path: path.clone(), types, makes_parents, schema: None }
                });
            }
            out_of_reach.extend(findings.unsearched.into_iter().map(from_top));
            unknown.extend(findings.unknown.into_iter().map(from_top));
        }

        // What the document does not describe may be the only place of a pin that has none yet.
        let filled: Vec<Pinned> = places.by_pin.into_values().collect();
        if filled.iter().filter(|pin| pin.declared.is_deep()).count() < pins.deep_count() {
            if body.is_unknown {
                let problem = "part of its body cannot be read, and may have a pinned argument";
                return Err(Flaw::Malformed(problem.into()));
            }
            out_of_reach.extend(unknown);
        }
        Ok(ToolPins { filled, names: pins, out_of_reach })
    }
}
