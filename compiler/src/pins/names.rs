//! Which pins cover a name.
//!
//! Backends are lenient about names. Go and ASP.NET ignore letter case, and binders take `org_id`
//! for `orgId`. So a pin covers every name that such a backend might take for its own.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use toolquay_crds::{Pin, Pins};

use crate::document::Location;

/// A pin as the profile writes it.
#[derive(Debug, Serialize)]
pub(crate) struct Declared {
    /// Its key in the profile.
    pub(crate) key: String,
    pub(crate) source: Pin,
    /// The name, folded.
    name: String,
    /// With a suffix such as `__query`, a pin is for that one place alone.
    location: Option<Location>,
    /// Whether it belongs to one tool, and not to the backend.
    #[serde(skip)]
    pub(crate) is_own: bool,
}

impl Declared {
    pub(crate) fn applies_in(&self, location: Location) -> bool {
        self.location.is_none_or(|own| own == location)
    }

    /// Whether it covers the values inside other arguments too.
    pub(crate) fn is_deep(&self) -> bool {
        self.location.is_none()
    }

    /// Of two pins for one place, the greater one wins.
    pub(crate) fn precedence(&self) -> (bool, &str) {
        (self.is_own, &self.key)
    }
}

/// The pins of a backend, and those of one of its tools. Looking a name up takes the same time
/// however many pins there are.
#[derive(Clone, Debug, Default)]
pub(crate) struct PinNames(Vec<Arc<Layer>>);

#[derive(Debug, Default)]
struct Layer {
    by_name: HashMap<String, Vec<Arc<Declared>>>,
    by_key: HashMap<String, Arc<Declared>>,
    deep: usize,
}

impl PinNames {
    pub(crate) fn of_backend(pins: &Pins) -> Self {
        Self::default().with(pins, false)
    }

    pub(crate) fn with_own(&self, pins: &Pins) -> Self {
        self.clone().with(pins, true)
    }

    fn with(mut self, pins: &Pins, is_own: bool) -> Self {
        let mut layer = Layer::default();
        for (key, source) in pins {
            let suffixed = key
                .rsplit_once("__")
                .and_then(|(name, suffix)| Some((name, Some(Location::named(suffix)?))));
            let (name, location) = suffixed.unwrap_or((key, None));
            let (key, source, name) = (key.clone(), source.clone(), fold(name).collect());
            let pin = Arc::new(Declared { key, source, name, location, is_own });
            layer.deep += usize::from(pin.is_deep());
            layer.by_key.insert(pin.key.clone(), pin.clone());
            layer.by_name.entry(pin.name.clone()).or_default().push(pin);
        }
        self.0.extend((!pins.is_empty()).then(|| layer.into()));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many of the pins cover the values inside other arguments too.
    pub(crate) fn deep_count(&self) -> usize {
        self.0.iter().map(|layer| layer.deep).sum()
    }

    /// The same text for tools of one backend whose own pins have the same names.
    pub(crate) fn own_names(&self) -> String {
        let pins = self.0.last().into_iter().flat_map(|layer| layer.by_key.values());
        let mut own: Vec<&str> = Vec::new();
        own.extend(pins.take_while(|pin| pin.is_own).map(|pin| pin.key.as_str()));
        own.sort_unstable();
        own.join("\n")
    }

    /// The pins whose key is exactly the name of this argument.
    pub(crate) fn keyed(&self, argument: &str) -> impl Iterator<Item = &Arc<Declared>> {
        self.0.iter().filter_map(move |layer| layer.by_key.get(argument))
    }

    /// The pins that give the value of something with this name.
    pub(crate) fn filling(&self, name: &str) -> impl Iterator<Item = &Arc<Declared>> {
        self.named(name, segments(name).next_back().into_iter())
    }

    /// The pins on which something with this name could act, as `org[ne]` does on `org`.
    pub(crate) fn touched_by(&self, name: &str) -> impl Iterator<Item = &Arc<Declared>> {
        self.named(name, segments(name))
    }

    /// Whether something with this name, inside an argument, could act on a pin.
    pub(crate) fn is_touched_inside_by(&self, name: &str) -> bool {
        !self.is_empty() && self.touched_by(name).any(|pin| pin.is_deep())
    }

    fn named<'n>(
        &self,
        whole: &'n str,
        parts: impl Iterator<Item = &'n str>,
    ) -> impl Iterator<Item = &Arc<Declared>> {
        let names = parts.filter(move |part| part.len() < whole.len()).chain([whole]);
        names.flat_map(|name| {
            let folded: String = fold(name).collect();
            self.0.iter().filter_map(move |layer| layer.by_name.get(&folded)).flatten()
        })
    }
}

/// The characters of `name` without letter case and separators.
pub(crate) fn fold(name: &str) -> impl Iterator<Item = char> {
    // By way of upper case, as Go does, which takes `ſ` for `s`.
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// The parts of a name such as `filter[org]` or `filter.org`.
fn segments(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(['[', ']', '.']).filter(|segment| !segment.is_empty())
}
