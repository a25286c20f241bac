//! The variants of a discriminator that has no mapping: the named schemas which extend its own.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Document, Node, pointer_step};

/// With more variants than this, an object takes any further property in place of listing theirs.
pub(crate) const MAX_VARIANTS: usize = 32;

/// What Azure's generator and swagger-codegen write where a variant's tag is not its name.
const TAG_FIELDS: [&str; 2] = ["x-ms-discriminator-value", "x-discriminator-value"];

/// A schema that a discriminator selects.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Variant {
    /// The value that selects it.
    pub(crate) tag: String,
    pub(crate) reference: String,
}

/// By the address of a schema, the named ones that have it in their `allOf`.
pub(super) type Lineage = HashMap<usize, Vec<Variant>>;

fn address(schema: &Map<String, Value>) -> usize {
    std::ptr::from_ref(schema).addr()
}

impl Document {
    /// The heirs of a schema that leaves its variants to be found so, `most` at most.
    pub(crate) fn heirs(&self, schema: &Map<String, Value>, most: usize) -> Vec<Variant> {
        let lists_none = |discriminator: &Value| {
            discriminator["mapping"].as_object().is_none_or(Map::is_empty)
                && !schema.contains_key("oneOf")
                && !schema.contains_key("anyOf")
        };
        if !schema.get("discriminator").is_some_and(lists_none) {
            return Vec::new();
        }
        let lineage = self.lineage.get_or_init(|| self.read_lineage());
        let (mut heirs, mut seen, mut parents) = (Vec::new(), HashSet::new(), vec![schema]);
        while let Some(parent) = parents.pop() {
            let children = lineage.get(&address(parent)).into_iter().flatten();
            let room = most - heirs.len();
            for child in children.filter(|child| seen.insert(&child.reference)).take(room) {
                heirs.push(child.clone());
                parents.extend(self.definition_at(&child.reference));
            }
        }
        heirs
    }

    fn definition_at(&self, reference: &str) -> Option<&Map<String, Value>> {
        self.follow(self.node_at(reference).ok()?).ok()?.target().ok()?.as_object()
    }

    fn read_lineage(&self) -> Lineage {
        let (mut lineage, home) = (Lineage::new(), self.schema_home());
        for (name, node) in self.root.at(home).into_iter().flat_map(Node::children) {
            let Ok(node) = self.follow(node) else { continue };
            let references = node.each("allOf").filter_map(|(_, member)| member.text("$ref"));
            for parent in references.filter_map(|reference| self.definition_at(&reference)) {
                let stated = TAG_FIELDS.iter().find_map(|field| node.text(field));
                lineage.entry(address(parent)).or_default().push(Variant {
                    tag: stated.unwrap_or_else(|| name.clone()),
                    reference: format!("#/{}/{}", home.join("/"), pointer_step(name)),
                });
            }
        }
        lineage
    }
}
