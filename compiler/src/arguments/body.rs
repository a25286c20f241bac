//! Lays out a body: as one argument for each of its fields, or else as one for all of it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Argument, Context};
use crate::document::{Body, Encoding, Flaw, Location, Style, check_argument_count};
use crate::pins::PinNames;
use crate::request::{BodyPlan, Format};
use crate::schema::{Additional, Schema, Types};

const FILE_NOTE: &str =
    "A file: its bytes in base64, or data:<media type>;name=<file name>;base64,<bytes>";

/// A longer choice of required fields is no use in words.
const MAX_CHOICES: usize = 64;

impl<'d> Context<'_, 'd> {
    pub(super) fn body(
        &self,
        body: Body<'d>,
        arguments: &mut Vec<Argument<'d>>,
        additional: &mut Additional<'d>,
        pins: &PinNames,
    ) -> Result<BodyPlan, Flaw> {
        let site = self.schemas.read(body.schema)?;
        let schema = self.schemas.opened(&site);
        let (format, content_type) = Format::choose(&body.media_type, &schema);
        let unlisted_files = format == Format::Multipart && self.maps_files(&schema);
        let mut plan = BodyPlan {
            format,
            content_type,
            required: body.required,
            whole: false,
            unlisted_files,
        };

        if !format.has_fields() && self.pinning.is_inside(body.schema, pins)? {
            return Err(Flaw::Malformed(format!(
                "a pinned argument cannot be enforced inside {}",
                body.media_type
            )));
        }

        let mut fields = Vec::new();
        for field in &body.fields {
            fields.push(self.parameter(field)?);
        }
        let properties = self.flattened(&schema, format);
        check_argument_count(arguments.len() + fields.len() + properties.len())?;
        let (chosen, choice) = choice_in_words(&schema);
        for (name, mut property) in properties {
            let required = schema.required.contains(&name);
            if chosen.contains(name) {
                self.schemas.note(&mut property, &choice);
            }
            // In a merge patch, null removes a field (RFC 7396).
            property.nullable |= plan.content_type.contains("merge-patch") && !required;
            let encoding =
                body.encodings.get(name).cloned().unwrap_or(Encoding::styled(Style::Content));
            fields.push(self.argument(name, Location::Body, encoding, property, required));
        }

        let is_empty =
            schema.types == Types::OBJECT && matches!(schema.additional, Additional::Nothing);
        if fields.is_empty() && !(is_empty && format.has_fields()) {
            plan.whole = true;
            fields.push(self.whole_body(&body, site, &schema, format));
        } else if let Additional::Values(_) = &schema.additional {
            *additional = schema.additional.clone();
        } else if schema.has_unlisted_variants() {
            *additional = Additional::Values(Box::default());
        }
        for mut field in fields {
            if format == Format::Multipart {
                self.mark_file(&mut field);
            }
            field.required &= body.required;
            if field.slot.required && !field.required {
                self.schemas.note(&mut field.schema, "Required if any field of the body is given.");
            }
            arguments.push(field);
        }
        Ok(plan)
    }

    /// The properties of a body that become arguments of their own. Those of its variants do too,
    /// as optional ones, since model APIs refuse alternatives at the top of a schema.
    fn flattened(&self, schema: &Schema<'d>, format: Format) -> IndexMap<&'d str, Schema<'d>> {
        let only_a_choice = schema.properties.is_empty()
            && schema.discriminator.is_none()
            && format == Format::Json;
        if !format.has_fields() || only_a_choice || !schema.types.allows(Types::OBJECT) {
            return IndexMap::new();
        }
        let mut properties = self.schemas.all_properties(schema);
        for name in &schema.required {
            if !properties.is_empty() {
                properties.entry(name).or_default();
            }
        }
        properties
    }

    fn whole_body(
        &self,
        body: &Body<'d>,
        site: Schema<'d>,
        opened: &Schema<'d>,
        format: Format,
    ) -> Argument<'d> {
        let name = opened
            .title
            .filter(|title| title.contains(|c: char| c.is_ascii_alphanumeric()))
            .map_or("body".into(), |title| {
                title.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            });
        let name =
            if name.starts_with(|c: char| !c.is_ascii_digit()) { &name } else { "body_data" };
        let mut schema = match format {
            Format::Text if opened.types == Types::STRING => {
                Schema { binary: false, ..opened.clone() }
            }
            Format::Text => Schema::of(Types::STRING),
            Format::Bytes => Schema { binary: true, ..Schema::of(Types::STRING) },
            // Java generators write a stream of JSON as a binary string.
            Format::Json if opened.binary => Schema::default(),
            _ => site,
        };
        schema.read_only = false;
        schema.description =
            opened.description.clone().or(body.description.clone().map(Cow::Owned));
        match format {
            Format::Text if opened.properties.is_empty() => {
                schema.note(&format!("Text of type {}.", body.media_type))
            }
            Format::Text => {
                let mut fields: Vec<&str> = opened.properties.keys().copied().collect();
                fields.sort_unstable();
                let fields = fields.join(", ");
                schema
                    .note(&format!("Text of type {}, with the fields {fields}.", body.media_type));
            }
            Format::Bytes => schema.note(FILE_NOTE),
            _ => {}
        }
        let encoding = Encoding::styled(Style::Content);
        let argument = self.argument(name, Location::Body, encoding, schema, body.required);
        Argument { raw: Some(body.schema), ..argument }
    }

    fn mark_file(&self, field: &mut Argument<'d>) {
        // OpenAPI 3.1 writes a file as a schema without a type, and gives its media type apart.
        let opened = self.schemas.opened(&field.schema);
        let media_type = field.slot.encoding.media_type.as_deref();
        if opened.types == Types::ANY
            && opened.alternatives.is_empty()
            && media_type.is_some_and(|name| !name.contains("json"))
        {
            field.schema = Schema { binary: true, ..opened };
        }
        field.slot.file = self.holds_files(&field.schema);
        field.slot.file_map =
            self.maps_files(&field.schema) && self.schemas.all_properties(&field.schema).is_empty();
        if field.slot.file {
            self.schemas.note(&mut field.schema, FILE_NOTE);
        } else if field.slot.file_map {
            self.schemas.note(&mut field.schema, &format!("Files by name. {FILE_NOTE}"));
        }
    }

    /// Whether it is a file or a list of them.
    fn holds_files(&self, schema: &Schema<'d>) -> bool {
        let is_binary = |items: &Schema<'d>| self.schemas.any_branch(items, &|it| it.binary);
        self.schemas
            .any_branch(schema, &|it| it.binary || it.items.as_deref().is_some_and(is_binary))
    }

    /// Whether it is an object whose unlisted members are files.
    fn maps_files(&self, schema: &Schema<'d>) -> bool {
        self.schemas.any_branch(
            schema,
            &|it| matches!(&it.additional, Additional::Values(values) if self.holds_files(values)),
        )
    }
}

/// `anyOf: [{required: [a]}, {required: [b]}]` cannot stand at the top of a schema. Gives the
/// fields that it concerns, and a sentence for their descriptions.
fn choice_in_words<'d>(schema: &Schema<'d>) -> (BTreeSet<&'d str>, String) {
    let demands =
        schema.branches().filter(|it| it.properties.is_empty() && !it.required.is_empty());
    let choices: Vec<BTreeSet<&str>> =
        demands.map(|it| it.required.iter().copied().collect()).collect();
    if !(2..=MAX_CHOICES).contains(&choices.len()) {
        return Default::default();
    }
    let worded: BTreeSet<String> =
        choices.iter().map(|names| Vec::from_iter(names.iter().copied()).join(" and ")).collect();
    (
        choices.into_iter().flatten().collect(),
        format!("Give {}.", Vec::from_iter(worded).join(", or ")),
    )
}
