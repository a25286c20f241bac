//! What a client is offered: the listed tools and, in Search mode, the fixed ones that reach the
//! rest. Whatever those find, describe or call goes through the same functions of
//! [`Gateway`] as a listed tool, and so meets the same rules.

use toolquay_compiler::{Arguments, Ask, FixedTool, Tool, ToolResult, did_you_mean};

use crate::caller::Caller;
use crate::gateway::{Gateway, Outcome};

/// What a `tools/call` names.
#[derive(Clone, Copy)]
pub(crate) enum Target<'g> {
    Tool(&'g Tool),
    Fixed(FixedTool),
}

impl Gateway {
    /// The entries of `tools/list`, as JSON.
    pub(crate) fn definitions(&self, caller: &Caller) -> impl Iterator<Item = &str> {
        self.catalog.definitions(|| self.tools(caller))
    }

    /// A tool that is not listed can still be called by its name.
    pub(crate) fn target(&self, name: &str, caller: &Caller) -> Option<Target<'_>> {
        let fixed = || self.catalog.fixed_tools().iter().find(|fixed| fixed.name() == name);
        self.tool(name, caller).map(Target::Tool).or_else(|| fixed().copied().map(Target::Fixed))
    }

    /// Records the attempt to call it, and gives the same words for a tool that does not exist and for one
    /// that `caller` may not see.
    pub(crate) fn unknown_tool(&self, name: &str, caller: &Caller) -> String {
        self.record_refusal(name, &Arguments::new(), caller);
        self.no_such_tool(name, caller)
    }

    fn no_such_tool(&self, name: &str, caller: &Caller) -> String {
        let name = &name[..name.floor_char_boundary(128)];
        let hint = did_you_mean(name, self.tools(caller).map(Tool::name));
        format!("Unknown tool {name:?}{hint}")
    }

    pub(crate) async fn invoke<'g>(
        &'g self,
        target: Target<'g>,
        arguments: Arguments,
        caller: &Caller,
    ) -> Outcome<'g> {
        let (tool, arguments) = match target {
            Target::Tool(tool) => (tool, arguments),
            Target::Fixed(fixed) => match self.read_fixed(fixed, arguments, caller) {
                Ok(Next::Call(tool, arguments)) => (tool, arguments),
                Ok(Next::Answer(result)) => return Outcome::Answered(result),
                Err(reason) => return Outcome::Failed(reason),
            },
        };
        self.call(tool, arguments, caller).await
    }

    fn read_fixed(
        &self,
        fixed: FixedTool,
        arguments: Arguments,
        caller: &Caller,
    ) -> Result<Next<'_>, String> {
        Ok(match fixed.ask(arguments)? {
            Ask::Search { query, limit } => {
                let found = self.catalog.search(&query);
                let visible = found.filter(|tool| self.shows(tool, caller));
                Next::Answer(ToolResult::found(visible.take(limit)))
            }
            Ask::Describe { name } => {
                let shown = self.tool(&name, caller).filter(|tool| self.shows(tool, caller));
                Next::Answer(ToolResult::described(
                    shown.ok_or_else(|| self.no_such_tool(&name, caller))?,
                ))
            }
            Ask::Call { name, arguments } => {
                let tool =
                    self.tool(&name, caller).ok_or_else(|| self.unknown_tool(&name, caller))?;
                if fixed == FixedTool::CallRead && !tool.is_read_only() {
                    self.record_refusal(tool.name(), &arguments, caller);
                    let right = FixedTool::to_call(tool).name();
                    return Err(format!(
                        "{name} was not called: it is not read-only. Use {right}."
                    ));
                }
                Next::Call(tool, arguments)
            }
        })
    }
}

/// What a call of a fixed tool leads to.
enum Next<'g> {
    Answer(ToolResult<'static>),
    Call(&'g Tool, Arguments),
}
