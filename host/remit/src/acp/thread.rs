//! One session that an editor has open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Client, Result};
use parking_lot::Mutex;
use remit_protocol::{Content, RunStatus};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::approval::EditorApprover;
use super::sdk::Program;
use super::updates::Updates;
use super::{Agent, failed, prompt, refused, settings};
use crate::{Prompt, Session, SessionBuilder, log, mcp};

/// What the editor asks to open.
pub(super) struct Opening {
    pub cwd: PathBuf,
    pub mcp_servers: Vec<McpServer>,
    /// How a program describes the session; `None` from an editor.
    pub options: Option<Value>,
    pub resume: Option<SessionId>,
    pub replay: bool,
}

pub(super) struct Thread {
    pub session: Session,
    /// A program gets the events themselves, so for one these are never begun.
    updates: Arc<Mutex<Updates>>,
    program: Option<Program>,
    alive: CancellationToken,
    /// Shared by every prompt since the last cancellation, so that one cannot be missed by a prompt yet to begin.
    turn: Mutex<CancellationToken>,
}

impl Thread {
    /// Blocks while a stored session is read.
    pub(super) fn open(
        agent: &Agent,
        opening: Opening,
        editor: ConnectionTo<Client>,
        shows_notices: bool,
        alive: CancellationToken,
    ) -> Result<Self> {
        if !opening.cwd.is_absolute() {
            return Err(refused(format!("cwd must be an absolute path, and {} is not", opening.cwd.display())));
        }
        let updates = Arc::new(Mutex::new(Updates::new(editor.clone(), opening.cwd.clone(), shows_notices)));
        let (program, mut builder) = match (opening.options, &agent.sdk) {
            (None, _) => (None, for_editor(agent, &opening.cwd, &updates)?),
            (Some(options), Some(sdk)) => {
                let (program, builder) = Program::describe(sdk, options, &opening.cwd, editor)?;
                (Some(program), builder)
            }
            (Some(_), None) => return Err(refused("a session takes Remit's own options only from `remit acp --sdk`")),
        };
        for server in opening.mcp_servers {
            builder = match connect(&agent.mcp, server) {
                Ok(source) => builder.tool_source(source),
                Err(problem) => builder.notice(problem),
            };
        }
        if let Some(id) = &opening.resume {
            builder = builder.resume(id.to_string());
        }
        let session = builder.build().map_err(refused)?;
        let id = SessionId::new(session.id());
        if let Some(program) = &program {
            program.begin(id);
        } else {
            let past = opening.replay.then(|| log::transcript(&*agent.store, session.id()));
            updates.lock().begin(id, session.mode(), &past.transpose().map_err(failed)?.unwrap_or_default());
        }
        Ok(Self { session, updates, program, turn: Mutex::new(alive.child_token()), alive })
    }

    pub(super) fn id(&self) -> SessionId {
        SessionId::new(self.session.id())
    }

    pub(super) fn program(&self) -> Result<&Program> {
        self.program.as_ref().ok_or_else(|| refused("this session was opened without `_meta.remit`"))
    }

    /// The answer to `session/new`, or else to `session/load` and `session/resume`, which have one shape.
    pub(super) fn opened(&self, is_new: bool) -> Value {
        let modes = settings::modes(self.session.mode());
        let options = self.program.is_none().then(|| settings::options(&self.session));
        if is_new {
            json!(NewSessionResponse::new(self.id()).modes(modes).config_options(options))
        } else {
            json!(LoadSessionResponse::new().modes(modes).config_options(options))
        }
    }

    pub(super) fn offer_commands(&self) {
        let commands = vec![AvailableCommand::new("compact", "Shorten the conversation")];
        self.updates.lock().send(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)));
    }

    /// Changes the mode or the model, and returns the options as they then are.
    pub(super) fn set(&self, option: &str, value: &str) -> Result<Vec<SessionConfigOption>> {
        match option {
            settings::MODE => self.session.set_mode(value.parse().map_err(refused)?),
            settings::MODEL => drop(self.session.set_model(value).map_err(refused)?),
            settings::APPROVE => self.session.tools().set_approval(settings::approval(value).map_err(refused)?),
            _ => {
                return Err(refused(format!("there is no option `{option}`; the options are mode, model and approve")));
            }
        }
        self.updates.lock().show_mode(self.session.mode());
        Ok(self.show_options())
    }

    fn show_options(&self) -> Vec<SessionConfigOption> {
        let options = settings::options(&self.session);
        self.updates.lock().send(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(options.clone())));
        options
    }

    pub(super) fn turn(&self) -> CancellationToken {
        self.turn.lock().clone()
    }

    pub(super) fn cancel(&self) {
        std::mem::replace(&mut *self.turn.lock(), self.alive.child_token()).cancel();
    }

    pub(super) async fn prompt(&self, blocks: Vec<ContentBlock>, turn: CancellationToken) -> Result<PromptResponse> {
        let content = prompt::content(&self.session, blocks).await?;
        if let Some(program) = &self.program {
            return program.prompt(&self.session, content, turn).await;
        }
        if matches!(&content[..], [Content::Text { text }] if text.trim() == "/compact") {
            return self.compact(&turn).await.map(PromptResponse::new);
        }
        let mode = self.session.mode();
        let result = self.session.prompt(Prompt::new(content).cancelled_by(turn)).await;
        if self.session.mode() != mode {
            self.show_options();
        }
        let error = result.error.unwrap_or_default();
        match result.status {
            RunStatus::Failed => return Err(failed(error)),
            RunStatus::OverBudget | RunStatus::Refused => self.updates.lock().notice(&error),
            _ => {}
        }
        Ok(PromptResponse::new(stop_reason(result.status)))
    }

    async fn compact(&self, turn: &CancellationToken) -> Result<StopReason> {
        let Some(compacted) = turn.run_until_cancelled(self.session.compact()).await else {
            return Ok(StopReason::Cancelled);
        };
        if !compacted.map_err(failed)? {
            self.updates.lock().notice("There is nothing to compact yet.");
        }
        Ok(StopReason::EndTurn)
    }
}

fn for_editor(agent: &Agent, workspace: &Path, updates: &Arc<Mutex<Updates>>) -> Result<SessionBuilder> {
    let observed = updates.clone();
    Ok((agent.describe)(workspace)
        .map_err(refused)?
        .store(agent.store.clone())
        .approver(Arc::new(EditorApprover(updates.clone())))
        .on_event(move |event| observed.lock().show(event)))
}

pub(super) fn stop_reason(status: RunStatus) -> StopReason {
    match status {
        RunStatus::Interrupted => StopReason::Cancelled,
        RunStatus::OverBudget | RunStatus::Truncated => StopReason::MaxTokens,
        RunStatus::OutOfTurns => StopReason::MaxTurnRequests,
        RunStatus::Refused => StopReason::Refusal,
        _ => StopReason::EndTurn,
    }
}

/// The protocol has no way to declare a grant, so a program that the editor names gets the least.
fn connect(client: &mcp::Client, server: McpServer) -> Result<Arc<dyn crate::ToolSource>, String> {
    let (name, config) = match server {
        McpServer::Stdio(McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            (name, mcp::ServerConfig { command: Some(command), args, env, ..Default::default() })
        }
        McpServer::Http(McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
            (name, mcp::ServerConfig { url: Some(url), headers, ..Default::default() })
        }
        _ => return Err("One of the editor's MCP servers is left out: only stdio and streamable HTTP work.".into()),
    };
    client.server(&name, &config).map_err(|error| format!("{error}. Its tools are not offered."))
}
