//! `toolquay call`: one call from the command line.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::Args;
use http::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use toolquay_compiler::{Request, RequestError, Requester, Tool, did_you_mean};
use toolquay_crds::{CredentialPlace, json};
use toolquay_gateway::{Access, Caller, NetworkSettings, Profile, call_tool};

use crate::args::{AsArgs, ProfileArgs};
use crate::terminal::{self, visible};

const MASK: &str = "***";

#[derive(Args)]
pub(crate) struct CallArgs {
    /// The name of the tool
    tool: String,
    /// The arguments, such as '{"id": 7}'
    #[arg(long, value_name = "JSON", default_value = "{}")]
    args: String,
    /// Print the request, with its credential masked, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the whole MCP result, and not only its content
    #[arg(long, conflicts_with = "dry_run")]
    json: bool,
    /// A header as a client would send it, for a backend that takes the caller's own key
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
    #[command(flatten)]
    caller: AsArgs,
    #[command(flatten)]
    profile: ProfileArgs,
}

/// Exits with 1 if the result is a tool error.
pub(crate) async fn run(args: CallArgs, network: &NetworkSettings) -> anyhow::Result<ExitCode> {
    let Value::Object(arguments) =
        json::from_slice(args.args.as_bytes()).context("--args is not JSON")?
    else {
        bail!(r#"--args: expected an object, such as '{{"id": 7}}'"#);
    };
    let headers = args.headers.iter().map(|line| header(line)).collect::<Option<_>>();
    let headers = headers.context("--header: expected NAME: VALUE")?;
    let (profile, catalog) = super::load(&args.profile, network).await?;
    let unknown = format!(
        "no tool {:?}{}",
        args.tool,
        did_you_mean(&args.tool, catalog.tools().iter().map(Tool::name))
    );
    let caller = Caller::new(headers, args.caller.principal(&profile.spec)?);
    if let Some(position) = catalog.position(&args.tool) {
        let access = Access::new(&profile.spec, &catalog, caller.principal.as_deref());
        let verdict = access.verdict(position);
        if let Some(why) = access.refusal(verdict) {
            terminal::report(format!("{} is refused: {why}", args.tool));
            return Ok(ExitCode::FAILURE);
        }
        access.reason(verdict).inspect(|rule| terminal::report(format!("allowed by {rule}")));
        if args.dry_run {
            let requester = Requester {
                claims: &|name| caller.claim(name),
                may_call: &|other| access.may_call(other),
                has_room: &mut |_| true,
            };
            let request = catalog.request(position, arguments, requester);
            return dry_run(&profile, &catalog.tools()[position], request.map(|(it, _)| it));
        }
    } else {
        let is_fixed = catalog.fixed_tools().iter().any(|fixed| fixed.name() == args.tool);
        ensure!(is_fixed, unknown);
        ensure!(!args.dry_run, "--dry-run takes the name of the tool itself");
    }

    let result = call_tool(profile, catalog, network, &args.tool, arguments, &caller).await?;
    let result = result.context(unknown)?;
    print_result(&result.json, args.json)?;
    Ok(if result.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The call has run, so its result is printed even if it cannot be read as a tree.
fn print_result(result: &[u8], is_whole: bool) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Content {
        content: Vec<Value>,
    }
    if is_whole {
        let indented = json::from_slice(result).map(|tree: Value| format!("{tree:#}"));
        return Ok(terminal::print(
            indented.unwrap_or_else(|_| String::from_utf8_lossy(result).into()),
        )?);
    }
    for block in serde_json::from_slice::<Content>(result)?.content {
        show(&block["text"].as_str().map_or_else(|| block.to_string(), str::to_owned))?;
    }
    Ok(())
}

/// Not left to clap, whose errors would quote the key.
fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

fn dry_run(
    profile: &Profile,
    tool: &Tool,
    request: Result<Request, RequestError>,
) -> anyhow::Result<ExitCode> {
    match request {
        Ok(request) => {
            print_request(profile, tool, request)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            error.to_string().lines().for_each(terminal::report);
            Ok(ExitCode::FAILURE)
        }
    }
}

/// Needs no Secret: the credential's place is known without its value.
fn print_request(
    profile: &Profile,
    tool: &Tool,
    Request { method, path, mut query, headers, body }: Request,
) -> std::io::Result<()> {
    let backend = &profile.spec.backends[tool.backend()];
    let is_fixed = |name: &HeaderName| {
        backend.headers.keys().any(|fixed| fixed.eq_ignore_ascii_case(name.as_str()))
    };
    let own = headers.iter().filter(|(name, _)| !is_fixed(name));
    let mut lines: Vec<String> = own
        .map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))
        .collect();
    lines.extend(
        backend.headers.iter().map(|(name, value)| format!("{}: {value}", name.to_lowercase())),
    );
    match backend
        .auth_ref
        .as_ref()
        .and_then(|reference| profile.credential(reference).ok()?.place())
    {
        Some(CredentialPlace::Header(name)) => {
            lines.push(format!("{}: {MASK}", name.to_lowercase()))
        }
        Some(CredentialPlace::Cookie(name)) => lines.push(format!("cookie: {name}={MASK}")),
        Some(CredentialPlace::Query(name)) => {
            query = format!("{query}&{name}={MASK}").trim_start_matches('&').to_owned()
        }
        None => {}
    }
    let mark = if query.is_empty() { "" } else { "?" };
    show(&format!("{method} {}{path}{mark}{query}", backend.endpoint.origin()))?;
    lines.iter().try_for_each(|line| show(line))?;
    body.iter().try_for_each(|body| show(&format!("\n{}", String::from_utf8_lossy(body))))
}

/// A pipe gets the text as it is. A terminal gets none of the control characters in it.
fn show(text: &str) -> std::io::Result<()> {
    if std::io::stdout().is_terminal() {
        text.lines().try_for_each(|line| terminal::print(visible(line)))
    } else {
        terminal::print(text)
    }
}
