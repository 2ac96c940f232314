//! For `remit inspect`: each rule that holds in a workspace, with the file or flag behind it.

use std::fmt::Display;

use remit::sandbox::workspace::Deny;
use remit::{Host, Permission, Session};
use serde::Serialize;

use crate::options::Options;
use crate::trust::listed;

#[derive(Serialize)]
pub struct Rules {
    pub rules: Vec<Rule>,
    /// One line for each thing that was found and is not honoured.
    pub not_honoured: Vec<String>,
}

#[derive(Serialize)]
pub struct Rule {
    /// The setting, such as `deny`.
    key: &'static str,
    value: String,
    /// A file or a flag.
    source: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
}

fn rule(key: &'static str, value: impl Display, source: impl Display) -> Rule {
    Rule { key, value: value.to_string(), source: source.to_string(), note: String::new() }
}

impl Rules {
    pub fn gather(host: &Host, options: &Options, session: &Session) -> anyhow::Result<Self> {
        let workspace = session.tools().workspace();
        let (project, config) = (host.project_rules(workspace.root())?, host.paths.config_file());
        let config = config.display();
        let mut rules = Vec::from_iter(workspace.policy().denies.iter().map(denial));
        if let Some(organisation) = &host.organisation {
            let file = organisation.file.display();
            let only = |names: Vec<String>| {
                if names.is_empty() { "none".into() } else { format!("only {}", names.join(", ")) }
            };
            rules.extend(organisation.lists().into_iter().map(|(key, names)| rule(key, only(names), &file)));
            rules.extend(organisation.secrets().iter().map(|pattern| rule("secrets", pattern, &file)));
            rules.extend(organisation.min_tier().map(|tier| rule("min-tier", tier, &file)));
            rules.extend(organisation.max_cost().map(|dollars| rule("max-cost", dollars, &file)));
        }
        rules.extend(project.secrets.iter().map(|(pattern, file)| rule("secrets", pattern, file.display())));
        rules.extend(project.min_tiers.iter().map(|(tier, file)| rule("min-tier", tier, file.display())));
        rules.extend(project.max_costs.iter().map(|(dollars, file)| rule("max-cost", dollars, file.display())));
        rules.extend(host.config.secrets.iter().map(|pattern| rule("secrets", pattern, &config)));
        rules.extend(host.config.allow.iter().map(|permission| rule("allow", permission, &config)));
        rules.extend(options.allow.iter().map(|permission| rule("allow", permission, "--allow")));

        for hook in host.own_hooks() {
            rules.push(Rule {
                note: hook.written.clone(),
                ..rule("runs", format!("the {}", hook.title()), hook.file.display())
            });
        }
        let trusted = host.trusted_programs(workspace.root());
        for program in &project.programs {
            let (key, note) = match trusted.get(&program.digest).map(listed) {
                None if program.blocks_until_trusted(&trusted) => {
                    ("not trusted", "its script has changed, so it blocks its calls; see `remit trust`".into())
                }
                None => ("not trusted", "it is not run; see `remit trust`".into()),
                Some(granted) if granted.is_empty() => ("runs", "nothing is granted to it".into()),
                Some(granted) => ("runs", format!("granted: {}", granted.join(", "))),
            };
            rules.push(Rule { note, ..rule(key, program.title(), program.file.display()) });
        }
        let of_catalog = session.catalog().diagnostics.into_iter().map(|diagnostic| diagnostic.to_string());
        Ok(Self {
            rules,
            not_honoured: host.notices().iter().cloned().chain(project.notices).chain(of_catalog).collect(),
        })
    }

    pub fn describe(&self) -> String {
        let mut text = String::new();
        let mut sources: Vec<&str> = vec![];
        for Rule { source, .. } in &self.rules {
            sources.extend((!sources.contains(&&**source)).then_some(&**source));
        }
        for source in sources {
            text += &format!("\nRules from {source}\n");
            for Rule { key, value, note, .. } in self.rules.iter().filter(|rule| rule.source == source) {
                let note = if note.is_empty() { String::new() } else { format!(" ({note})") };
                text += &format!("  {key:11}  {value}{note}\n");
            }
        }
        if !self.not_honoured.is_empty() {
            text += &format!("\nFound and not honoured\n  {}\n", self.not_honoured.join("\n  "));
        }
        text
    }
}

fn denial(deny: &Deny) -> Rule {
    let note = match deny.permission {
        Permission::Bash(Some(_)) => "only limits what is typed: a script can still run the program",
        _ => "",
    };
    Rule { note: note.into(), ..rule("deny", &deny.permission, &deny.source) }
}
