//! Cuts a document down to some of its operations and what they refer to.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Document, MAX_VARIANTS, METHODS, Operation, Variant, each_reference};

/// The members of an operation that its tool is made from, beside its media types and base path.
const KEPT: [&str; 7] =
    ["operationId", "summary", "description", "deprecated", "tags", "parameters", "requestBody"];

impl Document {
    /// A document that gives the same tools for `operations`, each of which comes with the whole
    /// path that goes before its own. No edit to another operation changes it. `carried` is a base
    /// path that the document's paths start with, and that the cut one's must start with too.
    pub(crate) fn cut(
        &self,
        operations: &[(&Operation<'_>, String)],
        carried: Option<&str>,
        has_pins: bool,
    ) -> Value {
        // A tool lists few variants or none, but a pin is looked for in all of them.
        let most_heirs = if has_pins { usize::MAX } else { MAX_VARIANTS + 1 };
        let (field, version) =
            if self.is_swagger() { ("swagger", "2.0") } else { ("openapi", "3.2.0") };
        let mut cut = json!({field: version, "paths": {}});
        for (operation, base_path) in operations {
            let item = &mut cut["paths"][operation.path];
            let method = operation.method.as_str();
            let slot = if METHODS.contains(&method) {
                &mut item[method.to_ascii_lowercase()]
            } else {
                &mut item["additionalOperations"][method]
            };
            *slot = self.cut_operation(operation, base_path);
        }

        if let Some(path) = carried.filter(|path| cut["paths"][path].is_null()) {
            cut["paths"][path] = json!({});
        }

        // Targets keep their place, unless that is among the operations, which have changed.
        let mut targets = BTreeMap::new();
        let mut pending = self.relocate_references(&mut cut);
        while let Some((reference, path)) = pending.pop() {
            if !targets.contains_key(&path)
                && let Ok(target) = self.target(&reference)
            {
                // Nothing need refer to the variants of a discriminator that has no mapping.
                let heirs = target
                    .as_object()
                    .map(|schema| self.heirs(schema, most_heirs))
                    .unwrap_or_default();
                let placed = |heir: Variant| {
                    Some((heir.reference.clone(), self.path_of(&heir.reference).ok()?))
                };
                pending.extend(heirs.into_iter().filter_map(placed));
                let mut target = target.clone();
                pending.extend(self.relocate_references(&mut target));
                targets.insert(path, target);
            }
        }
        // A parent sorts before its children, which it already holds.
        let mut parent: Option<Vec<String>> = None;
        for (path, target) in targets {
            if !parent.as_ref().is_some_and(|parent| path.starts_with(parent)) {
                *path.iter().fold(&mut cut, |value, key| &mut value[key]) = target;
                parent = Some(path);
            }
        }
        cut
    }

    fn cut_operation(&self, operation: &Operation<'_>, base_path: &str) -> Value {
        if !operation.node.is_object() || operation.node.text("$ref").is_some() {
            return false.into();
        }
        let member =
            |key| Some((str::to_owned(key), operation.node.get(key)?.value().ok()?.clone()));
        let mut kept: Value = KEPT.into_iter().filter_map(member).collect::<Map<_, _>>().into();
        let mut owners = vec![operation.items[1], operation.items[0], operation.node];
        owners.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let parameters = owners.into_iter().flat_map(|owner| owner.each("parameters"));
        kept["parameters"] =
            parameters.filter_map(|(_, node)| node.value().ok().cloned()).collect();
        kept["consumes"] = self.inherited(operation, "consumes").into();
        kept["produces"] = self.produces(operation).into();
        // In a URL these would end the path. A request escapes them in the same way.
        let base_path = base_path.replace('?', "%3F").replace('#', "%23");
        kept["servers"] = json!([{"url": format!("{base_path}/")}]);
        kept
    }

    /// Each reference in `value`, with the place that its target takes in the cut document.
    fn relocate_references(&self, value: &mut Value) -> Vec<(String, Vec<String>)> {
        let mut found = Vec::new();
        each_reference(value, &mut |reference| {
            let Ok(mut path) = self.path_of(reference) else { return };
            let original = reference.clone();
            if path
                .first()
                .is_some_and(|key| ["paths", "openapi", "swagger"].contains(&key.as_str()))
            {
                path.insert(0, "x-toolquay-moved".into());
                *reference = reference.replacen("#/", "#/x-toolquay-moved/", 1);
            }
            found.push((original, path));
        });
        found
    }
}
