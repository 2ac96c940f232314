//! `remit inspect`: what each agent and plugin may do, read from the grants that are enforced.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use remit::catalog::ASSIGNABLE_TOOLS;
use remit::log::MemoryStore;
use remit::plugins::Components;
use remit::protocol::Rule;
use remit::protocol::text::visible;
use remit::sandbox::shell::Tier;
use remit::tools::{Caller, Tools};
use remit::{Host, Permission, Session};
use serde::Serialize;
use serde_json::json;

use crate::exit::{Exit, Outcome};
use crate::options::Options;
use crate::rules::Rules;
use crate::run::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// Show only this delegate
    #[arg(long = "as", value_name = "AGENT")]
    agent: Option<String>,
    /// A path that the delegate owns; may be repeated
    #[arg(long, value_name = "PATH", requires = "agent")]
    own: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Inspection {
    workspace: String,
    tier: Tier,
    unconfined: bool,
    /// The files of instructions that a prompt begins with.
    instructions: Vec<String>,
    agents: Vec<Holder>,
    plugins: Vec<Holder>,
    hard_denies: Vec<Row>,
    #[serde(flatten)]
    rules: Rules,
    /// What every command may read.
    toolchains: Vec<String>,
}

/// An agent, a plugin or an MCP server.
#[derive(Serialize)]
struct Holder {
    name: String,
    about: String,
    tools: Vec<String>,
    permissions: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    decision: &'static str,
    permission: String,
    rule: String,
}

fn rule(decision: &'static str, permission: impl ToString, rule: impl ToString) -> Row {
    Row { decision, permission: permission.to_string(), rule: rule.to_string() }
}

pub async fn run(options: &Options, args: Args) -> Outcome {
    let mut host = Host::from_env()?;
    // Looking starts no server and leaves no session behind.
    host.leave_out_servers();
    let options = Options { continue_latest: false, resume: None, ..options.clone() };
    let session = options.session_with_model(&host)?.store(Arc::new(MemoryStore::default())).build()?;
    let inspection = Inspection {
        workspace: session.tools().workspace().root().display().to_string(),
        tier: host.shell.tier(),
        unconfined: host.shell.settings().unconfined,
        instructions: session.instruction_files(),
        agents: agents(&host, &session, &args).await?,
        plugins: plugins(&host)?,
        hard_denies: hard_denies(session.tools()),
        rules: Rules::gather(&host, &options, &session)?,
        toolchains: host.shell.toolchains().readable.iter().map(|path| path.display().to_string()).collect(),
    };
    session.close().await;
    match args.json {
        true => print_json(&json!(inspection))?,
        false => write!(io::stdout(), "{}", visible(&describe(&inspection)))?,
    }
    Ok(Exit::Done)
}

async fn agents(host: &Host, session: &Session, args: &Args) -> anyhow::Result<Vec<Holder>> {
    let has_servers = !host.config.mcp_servers.is_empty();
    if let Some(name) = &args.agent {
        return Ok(vec![agent(session.tools(), session.tool_handle_as(name, &args.own).await?.caller(), has_servers)]);
    }
    let mut agents = vec![agent(session.tools(), session.tool_handle().await?.caller(), has_servers)];
    for definition in session.catalog().definitions {
        agents.push(match session.tool_handle_as(&definition.name, &[]).await {
            Ok(handle) => {
                let mut holder = agent(session.tools(), handle.caller(), has_servers && definition.tools.inherit);
                holder.tools.extend(
                    (!definition.delegates.is_empty()).then(|| format!("Task({})", definition.delegates.join(", "))),
                );
                holder
            }
            Err(refusal) => {
                Holder { name: definition.name, about: refusal.to_string(), tools: vec![], permissions: vec![] }
            }
        });
    }
    Ok(agents)
}

fn agent(tools: &Tools, caller: &Caller, has_servers: bool) -> Holder {
    let (grant, consent, names) = (caller.grant(), tools.consent(), tools.names(caller.grant()));
    let limits: Vec<_> = grant.limits().iter().map(|limit| limit.source().to_string()).collect();
    let has_others = names.iter().any(|name| {
        !ASSIGNABLE_TOOLS.contains(&&**name) && !["Task", "TaskWait", "TaskStop", "Apply", "Skill"].contains(&&**name)
    });
    let mut permissions = Vec::new();
    for kind in Permission::everything() {
        let has_a_use = match kind {
            Permission::Bash(_) | Permission::Git | Permission::Workspace => grant.has_tool("Bash"),
            Permission::Net(_) => grant.has_tool("Bash") || has_others,
            Permission::Tool(_) => has_servers || has_others,
            Permission::Edit(_) | Permission::Read(_) | Permission::Write(_) => true,
        };
        let is_of_kind = |held: &Permission| std::mem::discriminant(held) == std::mem::discriminant(&kind);
        let narrowed_by = grant.check(&kind).err().and_then(|refusal| refusal.rule);
        if !has_a_use {
            permissions.push(rule("deny", &kind, narrowed_by.unwrap_or_else(|| "no tool for it".into())));
            continue;
        }
        let (allowed, ceiling) =
            (grant.clamp(&consent.allowed(caller.name())), grant.clamp(std::slice::from_ref(&kind)));
        let unasked = |held: &Permission| consent.rule_for(caller.name(), held);
        permissions.extend(
            allowed.iter().filter(|held| is_of_kind(held)).filter_map(|held| Some(rule("allow", held, unasked(held)?))),
        );
        let askable = ceiling.iter().filter(|held| is_of_kind(held) && unasked(held).is_none());
        permissions.extend(askable.map(|held| rule("ask", held, "no allow rule")));
        permissions.extend(narrowed_by.map(|limit| rule("deny", &kind, limit)));
    }
    Holder { name: caller.name().to_string(), about: limits.join(", then "), tools: names, permissions }
}

fn plugins(host: &Host) -> anyhow::Result<Vec<Holder>> {
    let holder = |name: &str, about: String, granted: Vec<String>, source: String| Holder {
        name: name.into(),
        about,
        tools: vec![],
        permissions: granted.iter().map(|permission| rule("allow", permission, &source)).collect(),
    };
    let mut holders = Vec::new();
    for plugin in &host.plugins {
        let (name, about) =
            (&plugin.definition().name, format!("tool component {}; never more than its caller", plugin.source()));
        holders.push(holder(name, about, plugin.granted(), format!("plugins.{name}.grant")));
    }
    for adapter in Components::new(&host.paths.config).adapters()? {
        let posts = adapter.about.paths.iter().map(|path| format!("POST {path}")).collect();
        let about = "model adapter; no key, files, variables or sockets".into();
        holders.push(holder(&adapter.about.name, about, posts, "its description, below base-url".into()));
    }
    for (name, server) in &host.config.mcp_servers {
        let about = match &server.command {
            Some(command) => format!("MCP server {}, in a sandbox that can read the workspace", command.display()),
            None => "MCP server on the web, which gets what calls send it".into(),
        };
        holders.push(holder(
            name,
            about,
            server.allow.iter().map(ToString::to_string).collect(),
            format!("mcp-servers.{name}.allow"),
        ));
    }
    Ok(holders)
}

fn hard_denies(tools: &Tools) -> Vec<Row> {
    let (workspace, policy) = (tools.workspace(), tools.workspace().policy());
    let each = |paths: &[PathBuf], decision, why: Rule| {
        paths.iter().map(|path| rule(decision, path.display(), &why)).collect::<Vec<_>>()
    };
    let mut rules = each(&policy.private, "hidden", Rule::HostData);
    rules.extend(each(&policy.read_only, "read-only", Rule::UserDefinitions));
    rules.extend(workspace.home_within().map(|home| rule("hidden", home.join(".*").display(), Rule::HomeDotEntry)));
    rules.push(rule("read-only", ".git (its hooks and config even with git)", Rule::GitData));
    let guards = workspace.guards(&workspace.top(), &[]).unwrap_or_default();
    let targets = guards.iter().filter_map(|guard| workspace.locate(&guard.path).ok());
    let secret = |target| {
        workspace
            .to_read(&target)
            .err()?
            .rule
            .filter(|rule| *rule == Rule::SecretFile)
            .map(|name| rule("hidden", target, name))
    };
    rules.extend(targets.filter_map(secret));
    rules
}

fn describe(inspection: &Inspection) -> String {
    let table = |rules: &[Row]| {
        let width = |column: fn(&Row) -> &str| rules.iter().map(|rule| column(rule).chars().count()).max().unwrap_or(0);
        let (first, second) = (width(|rule| rule.decision), width(|rule| &rule.permission).min(48));
        rules
            .iter()
            .map(|row| format!("  {:first$}  {:second$}  {}\n", row.decision, row.permission, row.rule))
            .collect::<String>()
    };
    let Inspection { workspace, tier, unconfined, .. } = inspection;
    let warning = if *unconfined { " (UNCONFINED: the kernel does not hold commands to any of this)" } else { "" };
    let mut text = format!(
        "Workspace: {workspace}\nTier: {tier}{warning}\nUnless a `deny` at the end covers a need, the first row that does decides it.\n"
    );
    if !inspection.instructions.is_empty() {
        text += &format!("\nInstructions loaded\n  {}\n", inspection.instructions.join("\n  "));
    }
    for holder in inspection.agents.iter().chain(&inspection.plugins) {
        text += &format!("\n{} ({})\n", holder.name, holder.about);
        text.extend((!holder.tools.is_empty()).then(|| format!("  tools: {}\n", holder.tools.join(", "))));
        text += &table(&holder.permissions);
    }
    text += &format!("\nFor all, whatever is allowed\n{}", table(&inspection.hard_denies));
    text += &inspection.rules.describe();
    text + &format!("\nEvery command can also read\n  {}\n", inspection.toolchains.join("\n  "))
}
