//! Decides who may call which tool.

use toolquay_compiler::{Catalog, Rules, Tool};
use toolquay_crds::{AccessRule, McpProfileSpec};
use toolquay_oauth::Principal;

/// What the rules say of one caller and one tool.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// The profile has no rules, or the caller is on this machine and holds its credentials.
    Unrestricted,
    /// The rule of this index grants the tool.
    Granted(usize),
    /// The rule of this index would grant it, if the token had its scopes.
    NeedsScopes(usize),
    /// No rule grants the tool to the caller.
    Forbidden,
}

impl Verdict {
    pub(crate) fn rule(self) -> Option<usize> {
        match self {
            Self::Granted(index) | Self::NeedsScopes(index) => Some(index),
            Self::Unrestricted | Self::Forbidden => None,
        }
    }
}

/// The rules as they stand for one caller. A tool is known by its position in the catalog.
pub struct Access<'a> {
    subject: Option<(&'a [AccessRule], &'a Principal)>,
    by_tool: &'a Rules,
    /// Which rules name the caller, where that is worth working out once.
    named: Option<Vec<bool>>,
}

impl<'a> Access<'a> {
    /// Without a `caller`, every tool is allowed.
    pub fn new(
        spec: &'a McpProfileSpec,
        catalog: &'a Catalog,
        caller: Option<&'a Principal>,
    ) -> Self {
        Self { subject: spec.access.as_deref().zip(caller), by_tool: catalog.rules(), named: None }
    }

    /// The first rule that grants the tool, or else the one that lacks the fewest scopes.
    pub fn verdict(&self, position: usize) -> Verdict {
        let Some((rules, caller)) = self.subject else { return Verdict::Unrestricted };
        let names_caller = |index: &usize| match &self.named {
            Some(named) => named[*index],
            None => caller.matches(&rules[*index].who),
        };
        let mut nearest: Option<(usize, usize)> = None;
        for index in self.by_tool.access(position).iter().copied().filter(names_caller) {
            match rules[index].scopes.iter().filter(|it| !caller.scopes.contains(it)).count() {
                0 => return Verdict::Granted(index),
                missing if nearest.is_none_or(|(least, _)| missing < least) => {
                    nearest = Some((missing, index));
                }
                _ => {}
            }
        }
        nearest.map_or(Verdict::Forbidden, |(_, index)| Verdict::NeedsScopes(index))
    }

    /// Whether the caller may call the tool with the token that they have.
    pub fn may_call(&self, position: usize) -> bool {
        matches!(self.verdict(position), Verdict::Unrestricted | Verdict::Granted(_))
    }

    /// Whether the tool is listed for the caller. A person also sees the tools that need more
    /// scopes, because their client asks for those scopes only after it has tried the tool.
    pub fn shows(&self, position: usize) -> bool {
        match self.verdict(position) {
            Verdict::NeedsScopes(_) => self.subject.is_some_and(|(_, caller)| !caller.machine),
            verdict => verdict != Verdict::Forbidden,
        }
    }

    /// The tools that it [`Self::shows`].
    pub(crate) fn shown<'c>(
        mut self,
        catalog: &'c Catalog,
    ) -> impl Iterator<Item = &'c Tool> + use<'c> {
        let shown = self.subject.map(|(rules, caller)| {
            self.named = Some(rules.iter().map(|rule| caller.matches(&rule.who)).collect());
            (0..catalog.tools().len()).map(|position| self.shows(position)).collect::<Vec<bool>>()
        });
        let tools = catalog.tools().iter().enumerate();
        tools.filter(move |(at, _)| shown.as_ref().is_none_or(|it| it[*at])).map(|(_, tool)| tool)
    }

    /// Why a call may not go on, if it may not.
    pub fn refusal(&self, verdict: Verdict) -> Option<String> {
        match verdict {
            Verdict::Unrestricted | Verdict::Granted(_) => None,
            Verdict::NeedsScopes(index) => {
                Some(format!("it needs a token with the scopes {}", self.scopes(index)))
            }
            Verdict::Forbidden => Some("no access rule grants it to this caller".into()),
        }
    }

    /// The rule behind a verdict, for the author of the profile.
    pub fn reason(&self, verdict: Verdict) -> Option<String> {
        match verdict {
            Verdict::Granted(index) => Some(format!("access[{index}]")),
            Verdict::NeedsScopes(index) => {
                Some(format!("access[{index}] with scopes {}", self.scopes(index)))
            }
            Verdict::Unrestricted | Verdict::Forbidden => None,
        }
    }

    fn scopes(&self, index: usize) -> String {
        self.subject.map(|(rules, _)| rules[index].scopes.join(" ")).unwrap_or_default()
    }
}
