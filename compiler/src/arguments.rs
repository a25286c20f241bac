//! Lays out an operation's parameters and body as one flat argument object, and plans where each
//! argument goes.

mod body;
mod pinning;

use std::collections::HashMap;

use serde_json::Value;
use toolquay_crds::is_transport_header;

pub(crate) use self::pinning::Pinning;
use crate::document::{Encoding, Flaw, Inputs, Location, Operation, Parameter, Style};
use crate::naming::{Names, is_portable, portable};
use crate::pins::{PinNames, Plan, ToolPins};
use crate::request::{Members, RequestPlan, Slot, Template, accept};
use crate::schema::{Additional, Schema, Schemas, Types};

/// What a backend's settings decide about all of its operations.
pub(crate) struct Context<'a, 'd> {
    pub(crate) schemas: &'a Schemas<'d>,
    /// Places that a credential or a fixed header fills.
    pub(crate) filled: Vec<(Location, String)>,
    pub(crate) pinning: Pinning<'d>,
}

/// The arguments of one operation.
pub(crate) struct Layout<'d> {
    arguments: Vec<Argument<'d>>,
    names: Vec<String>,
    additional: Additional<'d>,
    pub(crate) plan: Plan,
}

struct Argument<'d> {
    slot: Slot,
    schema: Schema<'d>,
    required: bool,
    /// Its schema as the document writes it, unless it is a field of a body's schema.
    raw: Option<&'d Value>,
    /// Whether it is a field that the input schema would leave out, but for a pin.
    is_for_pins: bool,
}

impl<'d> Layout<'d> {
    /// The schema of the argument object.
    pub(crate) fn schema(&self) -> Schema<'_> {
        let named = || {
            self.names
                .iter()
                .map(String::as_str)
                .zip(&self.arguments)
                .filter(|(_, argument)| !argument.slot.pinned)
        };
        Schema {
            properties: named().map(|(name, argument)| (name, argument.schema.clone())).collect(),
            required: named()
                .filter(|(_, argument)| argument.required)
                .map(|(name, _)| name)
                .collect(),
            additional: self.additional.clone(),
            ..Schema::of(Types::OBJECT)
        }
    }
}

impl<'d> Context<'_, 'd> {
    pub(crate) fn lay_out(
        &self,
        operation: &Operation<'d>,
        inputs: Inputs<'d>,
        base_path: &str,
        pins: PinNames,
    ) -> Result<Layout<'d>, Flaw> {
        let Inputs { mut parameters, body, produces } = inputs;
        let template = Template::parse(base_path, operation.path, &mut parameters)?;
        let accept = accept(
            &produces,
            parameters.iter().any(|listed| listed.name.eq_ignore_ascii_case("accept")),
        );
        let mut protected = self.filled.clone();
        protected.extend(template.query_keys().map(|key| (Location::Query, key.to_owned())));

        let mut arguments = Vec::new();
        for parameter in parameters.iter().filter(|parameter| is_open(parameter, &protected)) {
            arguments.push(self.parameter(parameter)?);
        }
        for name in template.variables() {
            if !arguments
                .iter()
                .any(|Argument { slot, .. }| slot.location == Location::Path && slot.name == name)
            {
                arguments.push(self.parameter(&Parameter::undeclared(name))?);
            }
        }
        let mut additional = Additional::Nothing;
        let raw_body = body.as_ref().map(|body| body.schema);
        let body = match body {
            Some(body) => Some(self.body(body, &mut arguments, &mut additional, &pins)?),
            None => None,
        };
        let has_fields = body.as_ref().is_some_and(|body| !body.whole);
        let fields = match raw_body.filter(|_| has_fields && !pins.is_empty()) {
            Some(raw) => self.add_pinned_fields(raw, &mut arguments, &pins)?,
            None => Default::default(),
        };

        let names = name_arguments(&arguments);
        let pins = match pins.is_empty() {
            true => ToolPins::default(),
            false => self.place_pins(pins, &names, &mut arguments, fields)?,
        };
        let pinned = arguments.iter().filter(|argument| argument.slot.pinned);
        protected.extend(pinned.map(|Argument { slot, .. }| (slot.location, slot.name.clone())));
        let slots =
            names.iter().cloned().zip(arguments.iter().map(|argument| argument.slot.clone()));
        let method = operation.method.clone();
        let request =
            RequestPlan { method, template, slots: slots.collect(), protected, body, accept };
        Ok(Layout { arguments, names, additional, plan: Plan { request, pins } })
    }

    fn parameter(&self, parameter: &Parameter<'d>) -> Result<Argument<'d>, Flaw> {
        let mut schema = self.schemas.read(parameter.schema)?;
        // Generators write a type that they do not know as an object, which no path can hold.
        let opened = (parameter.location == Location::Path).then(|| self.schemas.opened(&schema));
        if let Some(opened) = opened.filter(Schema::is_shapeless_object) {
            schema = Schema { types: Types::STRING, ..opened };
        }
        if let Some(text) =
            parameter.description.as_deref().map(str::trim).filter(|text| !text.is_empty())
        {
            schema.description = Some(match schema.description.take() {
                Some(own) if own.contains(text) => own,
                Some(own) if !text.contains(&*own) => format!("{text}\n{own}").into(),
                _ => text.to_owned().into(),
            });
        }
        schema.read_only = false;
        let Parameter { name, location, encoding, required, .. } = parameter;
        let argument = self.argument(name, *location, encoding.clone(), schema, *required);
        Ok(Argument { raw: Some(parameter.schema), ..argument })
    }

    fn argument(
        &self,
        name: &str,
        location: Location,
        encoding: Encoding,
        schema: Schema<'d>,
        required: bool,
    ) -> Argument<'d> {
        let any = |test: &dyn Fn(&Schema<'d>) -> bool| self.schemas.any_branch(&schema, test);
        let is_open = |schema: &Schema<'d>| match schema.additional {
            Additional::Values(_) => true,
            Additional::Unstated => schema.is_shapeless_object(),
            Additional::Nothing => false,
        };
        let spreads =
            encoding.style == Style::Form && encoding.explode || location == Location::QueryString;
        let members =
            (spreads && any(&|schema| schema.types.has(Types::OBJECT))).then(|| Members {
                listed: self
                    .schemas
                    .all_properties(&schema)
                    .into_keys()
                    .map(str::to_owned)
                    .collect(),
                open: any(&is_open),
            });
        let slot = Slot {
            name: name.to_owned(),
            location,
            encoding,
            members,
            required,
            nullable: schema.nullable
                || any(&|schema| schema.nullable || schema.types.has(Types::NULL)),
            types: self.schemas.types(&schema),
            pinned: false,
            file: false,
            file_map: false,
        };
        Argument { slot, schema, required, raw: None, is_for_pins: false }
    }
}

/// Whether a model may fill this parameter.
fn is_open(parameter: &Parameter<'_>, protected: &[(Location, String)]) -> bool {
    let name = parameter.name.as_str();
    // OpenAPI has the first three ignored; the others would undo a cookie or a decoding of ours.
    let is_ours = ["accept", "authorization", "content-type", "accept-encoding", "cookie"]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(name));
    let is_closed_header =
        is_ours || is_transport_header(name) || http::HeaderName::try_from(name).is_err();
    let is_taken = |(location, taken): &(Location, String)| {
        *location == parameter.location && taken.eq_ignore_ascii_case(name)
    };
    !(parameter.location == Location::Header && is_closed_header || protected.iter().any(is_taken))
}

/// A parameter that shares its name gets its location as a suffix; the body keeps the plain name.
fn name_arguments(arguments: &[Argument<'_>]) -> Vec<String> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    arguments.iter().for_each(|argument| *counts.entry(&argument.slot.name).or_default() += 1);
    let wish = |Argument { slot, .. }: &Argument<'_>| match slot.location {
        location if location != Location::Body && counts[slot.name.as_str()] > 1 => {
            (1, portable(&format!("{}__{}", slot.name, location.name()), "value"))
        }
        _ if is_portable(&slot.name) => (0, slot.name.clone()),
        _ => (2, portable(&slot.name, "value")),
    };
    Names::default().assign(&arguments.iter().map(wish).collect::<Vec<_>>())
}
