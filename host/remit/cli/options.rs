//! The flags that every subcommand shares, and how they become a session.

use std::path::PathBuf;

use remit::log::Place;
use remit::protocol::{Mode, Permission, ThinkingLevel};
use remit::{Host, Limits, SessionBuilder, log};

use crate::exit::usage;
use crate::monorepo::Monorepo;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Session options")]
pub struct Options {
    /// Work in DIR instead of the current folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// The model, or an alias
    #[arg(long, short, value_name = "PROVIDER/MODEL", global = true)]
    pub model: Option<String>,
    /// How hard the model thinks: off, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", global = true)]
    pub thinking: Option<ThinkingLevel>,
    /// agent does the work; plan and goal only read, and propose
    #[arg(long, value_name = "agent|plan|goal", global = true)]
    pub mode: Option<Mode>,
    /// Skip asking for: edit, bash, bash=PREFIX, git, net=HOST, net=any, read=PATH, write=PATH, workspace, tool=NAME
    #[arg(long, value_name = "LIST", value_delimiter = ',', global = true)]
    pub allow: Vec<Permission>,
    /// Offer only these tools, to delegates too; mcp__SERVER stands for all of a server's, and "" for none
    #[arg(long = "tools", value_name = "LIST", value_delimiter = ',', global = true)]
    pub only_tools: Option<Vec<String>>,
    /// Use TEXT in place of what Remit tells the main agent about its role
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, global = true)]
    pub system_prompt: Option<String>,
    /// Add TEXT at the end of the main agent's system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, global = true)]
    pub append_system_prompt: Vec<String>,
    /// Attach a PNG, JPEG, GIF or WebP file to the first prompt; can be repeated
    #[arg(long = "image", value_name = "PATH", global = true)]
    pub images: Vec<PathBuf>,
    /// Forbid, whatever is allowed or approved. Takes the items of --allow
    #[arg(long, value_name = "LIST", value_delimiter = ',', global = true)]
    pub deny: Vec<Permission>,
    /// Continue this workspace's latest session
    #[arg(long = "continue", short = 'c', global = true, conflicts_with_all = ["resume", "chosen_id"])]
    pub continue_latest: bool,
    /// Continue the session with this id or name; with none, choose from a list
    #[arg(long, short, value_name = "ID", num_args = 0..=1, default_missing_value = "", global = true)]
    pub resume: Option<String>,
    /// Continue the session with this id, wherever it worked before, or else start one with this id
    #[arg(long = "session-id", value_name = "ID", global = true, conflicts_with = "resume")]
    pub chosen_id: Option<String>,
    /// Give the session a name, by which it is listed and can be resumed
    #[arg(long = "name", value_name = "NAME", global = true)]
    pub session_name: Option<String>,
    /// The most that the agent and its delegates may spend
    #[arg(long, value_name = "USD", value_parser = dollars, global = true)]
    pub max_cost: Option<f64>,
    /// The most tokens, input included, that the agent and its delegates may use
    #[arg(long, value_name = "N", global = true)]
    pub max_tokens: Option<u64>,
    /// The most turns that the agent gets for a prompt, before one without tools to report
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), global = true)]
    pub max_turns: Option<u32>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount.filter(|amount: &f64| amount.is_finite() && *amount >= 0.0).ok_or("expected an amount such as 2.50")
}

impl Options {
    /// The workspace's canonical path.
    #[expect(clippy::disallowed_methods, reason = "the user's own choice of workspace")]
    pub fn workspace(&self) -> anyhow::Result<PathBuf> {
        let given = self.directory.clone().unwrap_or_else(|| ".".into());
        given.canonicalize().map_err(|error| usage(format!("cannot work in {}: {error}", given.display())))
    }

    /// A session as the config and these flags describe it. It has a model only if `--model` or a resumed session
    /// names one.
    pub fn session(&self, host: &Host) -> anyhow::Result<SessionBuilder> {
        let workspace = self.workspace()?;
        let mut builder = host
            .session(&workspace)
            .allow(self.allow.iter().map(|permission| host.expand(permission.clone())))
            .allow(Monorepo::around(host, self).and_then(Monorepo::permission))
            .deny_as("--deny", self.deny.clone())
            .limits(Limits { max_cost: self.max_cost, max_tokens: self.max_tokens });
        builder = self.model.iter().fold(builder, SessionBuilder::model);
        builder = self.thinking.into_iter().fold(builder, SessionBuilder::thinking);
        builder = self.max_turns.into_iter().fold(builder, SessionBuilder::max_turns);
        builder = self.mode.into_iter().fold(builder, SessionBuilder::mode);
        builder = self.system_prompt.iter().fold(builder, SessionBuilder::system_prompt);
        if !self.append_system_prompt.is_empty() {
            builder = builder.instructions(self.append_system_prompt.join("\n\n"));
        }
        if let Some(lists) = &self.only_tools {
            builder = builder.only_tools(lists.iter().flat_map(|list| list.split_whitespace()));
        }
        match (self.continue_latest, &self.resume, &self.chosen_id) {
            (false, None, None) => Ok(builder),
            (true, None, None) => {
                let none = format!("{} has no session to continue; start one without --continue", workspace.display());
                Ok(builder.resume(log::latest(&host.store(), &workspace)?.ok_or_else(|| usage(none))?.id))
            }
            (false, Some(given), None) => Ok(builder.resume(self.find_session(host, given)?)),
            (false, None, Some(id)) => Ok(builder.session_id(id)),
            // Clap sees no conflict between flags on either side of a subcommand.
            _ => Err(usage("give only one of --continue, --resume and --session-id")),
        }
    }

    /// Whether the flags ask for a session that may have a past.
    pub fn names_a_session(&self) -> bool {
        self.continue_latest || self.resume.is_some() || self.chosen_id.is_some()
    }

    /// The id of the session that has this id or name.
    pub fn find_session(&self, host: &Host, given: &str) -> anyhow::Result<String> {
        if given.is_empty() {
            return Err(usage("name a session by its id or its name; `remit sessions` lists them"));
        }
        log::find(&host.store(), given, &Place::at(&self.workspace()?)).map_err(usage)
    }

    /// Like [`Self::session`], with the default model if there is one.
    pub fn session_with_model(&self, host: &Host) -> anyhow::Result<SessionBuilder> {
        Ok(host.default_model().into_iter().fold(self.session(host)?, SessionBuilder::default_model))
    }

    /// The session that `given` or a flag names, or else this workspace's most recently written one. A `/DELEGATE` after
    /// an id is kept.
    pub fn session_id(&self, host: &Host, given: Option<String>) -> anyhow::Result<String> {
        if let Some(given) = given.or_else(|| self.resume.clone()).or_else(|| self.chosen_id.clone()) {
            return self
                .find_session(host, &given)
                .or_else(|error| if given.contains('/') { Ok(given) } else { Err(error) });
        }
        let (store, workspace) = (host.store(), self.workspace()?);
        let here = Place::at(&workspace);
        let latest = log::summaries(&store)?.find(|session| session.place().is(&here));
        let none =
            || usage(format!("{} has no session yet; `remit sessions --all` lists the others", workspace.display()));
        Ok(latest.ok_or_else(none)?.id)
    }
}

/// What to set when there is no model.
pub fn no_model_advice(host: &Host) -> String {
    format!(
        "no model is configured. Set one of these variables:\n\n    {}\n\nor describe a server in {}:\n
    model: local/qwen3
    providers:
      local:
        adapter: openai-chat
        base-url: http://127.0.0.1:8080/v1\n\n`remit demo` needs neither.",
        remit::plugins::key_variables().join("\n    "),
        host.paths.config_file().display(),
    )
}
