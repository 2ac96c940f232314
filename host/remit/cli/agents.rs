//! `remit agents`: the catalog.

use std::io::{self, Write};

use remit::Host;
use remit::catalog::{Catalog, Definition, Skill};
use remit::protocol::text::{one_line, visible};
use serde_json::json;

use crate::exit::{Exit, Outcome};
use crate::options::Options;
use crate::run::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let (host, workspace) = (Host::from_env()?, options.workspace()?);
    let (mut sources, mut rules) = (host.sources(), host.project_rules(&workspace)?);
    sources.disabled.append(&mut rules.disabled_agents);
    let Catalog { definitions, skills, commands, diagnostics } = Catalog::load(&sources, &workspace);
    if args.json {
        let agents: Vec<_> = definitions.iter().map(describe).collect();
        let brief =
            |skill: &Skill| json!({"name": skill.name, "description": skill.description, "source": skill.source});
        let [skills, commands] = [skills, commands].map(|list| Vec::from_iter(list.iter().map(brief)));
        print_json(&json!({"agents": agents, "skills": skills, "commands": commands, "diagnostics": diagnostics}))?;
        return Ok(Exit::Done);
    }
    let mut out = io::stdout().lock();
    for definition in &definitions {
        let Definition { name, description, source, tools, model, delegates, .. } = definition;
        let tools = Some(tools.labels().join(", ")).filter(|tools| !tools.is_empty()).unwrap_or_else(|| "none".into());
        let mut text = format!("{name} ({source})\n  {}\n  tools: {tools}", one_line(description, 100));
        text.extend(model.iter().map(|model| format!("\n  model: {model}")));
        text.extend((!delegates.is_empty()).then(|| format!("\n  delegates: {}", delegates.join(", "))));
        writeln!(out, "{}", visible(&text))?;
    }
    for warning in diagnostics.iter().map(ToString::to_string).chain(rules.notices) {
        writeln!(io::stderr(), "warning: {}", visible(&warning))?;
    }
    Ok(Exit::Done)
}

fn describe(definition: &Definition) -> serde_json::Value {
    json!({
        "name": definition.name,
        "description": definition.description,
        "tools": definition.tools.names,
        "source": definition.source,
        "commands": definition.tools.commands,
        "other_tools": definition.tools.others,
        "inherit": definition.tools.inherit,
        "model": definition.model,
        "thinking": definition.thinking,
        "fallback_models": definition.fallback_models,
        "max_turns": definition.max_turns,
        "idle_timeout": definition.idle_timeout.as_secs(),
        "max_duration": definition.max_duration.as_secs(),
        "max_cost": definition.max_cost,
        "delegates": definition.delegates,
    })
}
