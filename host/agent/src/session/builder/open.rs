//! Opening the session that a builder describes: its workspace, its tools and its grant.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use remit_protocol::{Code, Rule, ToolError};
use remit_sandbox::workspace::Policy;
use remit_sandbox::{Grant, Limit, Workspace};
use remit_tools::bash::Bash;
use remit_tools::draft::Drafts;
use remit_tools::journal::Journal;
use remit_tools::{Caller, Consent, Tool, Tools};

use super::SessionBuilder;
use crate::agent::Inbox;
use crate::ask::AskTool;
use crate::budget::Budget;
use crate::delegation::{self, Lanes, Shared};
use crate::log::{MemoryStore, Place, Recorder, StoreError};
use crate::modes::{self, Negotiation};
use crate::names::{MODE_TOOLS, WITH_TASK};
use crate::prompts::OwnWords;
use crate::session::past::Past;
use crate::session::selection::no_such_tool;
use crate::session::{Controls, Inner, Session, SessionError};
use crate::skill::SkillTool;

const DEFAULT_LANES: usize = 4;

impl SessionBuilder {
    /// Opens the session. A new one writes nothing until something happens in it; a resumed one is read now.
    pub fn build(mut self) -> Result<Session, SessionError> {
        if let Some(reason) = self.refusal {
            return Err(SessionError::Refused(reason));
        }
        let mut policy = self.policy.take().unwrap_or_default();
        policy.read_only.append(&mut self.definition_folders);
        policy.denies.append(&mut self.denied);
        self.close_own_files(&mut policy);
        let workspace = Arc::new(Workspace::open(&self.workspace, policy)?.with_shell(self.shell.clone()));
        let store = self.store.unwrap_or_else(|| Arc::new(MemoryStore::default()));
        let now = jiff::Timestamp::now();
        let fresh_id = || format!("{}-{:08x}", now.strftime("%Y%m%d-%H%M%S"), fastrand::u32(..));
        let id = self.opening.id().cloned().unwrap_or_else(fresh_id);
        let recorder = Recorder::new(store.clone(), id.clone(), Place::at(workspace.root()), self.observers);
        let (mut past, log) = Past::open(&recorder, &self.opening)?;

        let allowed = workspace.resolve(self.allowed)?;
        let ceiling = Limit::new(Rule::Session).only(allowed.iter().cloned().chain(workspace.resolve(self.askable)?));
        let mut journal = store.undo_folder(&id).map(Journal::open).unwrap_or_default();
        if let Some(folder) = self.undo_baselines {
            journal = journal.sharing_baselines(folder);
        }
        let can_ask = self.approver.as_ref().is_some_and(|approver| approver.takes_choices());
        let drafts = Arc::new(Drafts::new(workspace.clone(), store.drafts_folder(&id), self.in_draft));
        let lanes = Arc::new(Lanes::new(self.lanes.unwrap_or(DEFAULT_LANES), &past.delegates));
        let mut consent = Consent::new(allowed, self.approver, self.approval_expiry);
        if let Some(folder) = &self.project_answers {
            consent = consent.remembering_project(workspace.root(), folder);
        }
        let tools = Tools::new(workspace, consent, journal);
        tools.set_hooks(id.clone(), self.hooks);
        let mut agents_own: Vec<Arc<dyn Tool>> = vec![Arc::new(Bash::new(self.shell))];
        agents_own.extend(delegation::tools(&drafts, &lanes));
        agents_own.push(Arc::new(SkillTool::default()));
        let inbox = Arc::new(Inbox::default());
        let negotiation = Arc::new(Negotiation::default());
        let mode_tools = modes::tools(&recorder, &negotiation, &inbox);
        for tool in remit_tools::files::all().into_iter().chain(agents_own).chain(self.own_tools).chain(mode_tools) {
            tools.register(tool)?;
        }
        tools.set_approval(self.approval);
        if can_ask {
            tools.register(Arc::new(AskTool))?;
        }
        let known = tools.names(&Grant::new(ceiling.clone()));
        let selection = &self.deferred.selection;
        // What the sources bring is known only later.
        let unselectable = selection.unknown(&known).filter(|_| self.deferred.sources.is_empty());
        if let Some(unknown) = self.granted_tools.iter().filter(|name| !known.contains(name)).chain(unselectable).next()
        {
            return Err(ToolError::new(Code::UnknownTool, no_such_tool(unknown, &known)).into());
        }
        if !selection.goes_beyond(&known) {
            self.deferred.sources.clear();
        }
        // Stated as what is withheld, because the tools of a source have no names yet.
        let is_granted = |name: &String| {
            (self.all_tools || self.granted_tools.contains(name)) && selection.has(name)
                || MODE_TOOLS.contains(&&**name)
                || WITH_TASK.contains(&&**name)
        };
        let ceiling = Grant::new(ceiling.without_tools(known.into_iter().filter(|name| !is_granted(name))));
        let ceiling = tools.workspace().denies().narrow(ceiling);

        past.follow_move(&recorder, &log)?;
        let mut main = Caller::new(ceiling.clone()).logging_to(log.clone());
        if self.in_draft {
            main = main.in_draft(drafts.open_for_session().map_err(StoreError::from)?);
        }
        let (models, sources, thinking, date) =
            (self.models, self.sources, self.thinking.into(), now.strftime("%F").to_string());
        let mode = self.mode.or(past.mode).unwrap_or_default();
        let overview = past.overview.map_or_else(OnceLock::new, OnceLock::from);
        let agent_mode = recorder.alive.child_token();
        let session = Session(Arc::new(Inner {
            shared: Arc::new(Shared {
                tools,
                recorder,
                ceiling,
                models,
                sources,
                lanes,
                drafts,
                thinking,
                max_turns: self.max_turns,
                date,
                overview,
            }),
            log,
            main,
            inbox,
            negotiation,
            budget: self.caps.into_iter().fold(Budget::default().within(self.limits), |budget, cap| budget.within(cap)),
            own_words: OwnWords { instead: self.system_prompt, appended: self.instructions },
            explore_while_planning: self.explore_while_planning,
            may_have_old_drafts: (!past.delegates.is_empty()).into(),
            deferred: self.deferred,
            conversation: Arc::new(past.history.into()),
            controls: Mutex::new(Controls {
                mode,
                model: None,
                agent_mode,
                running: None,
                announced: None,
                warned: Default::default(),
            }),
        }));
        if let Some(model) = self.model.or(past.model).or(self.default_model) {
            session.set_model(&model)?;
        }
        Ok(session)
    }

    /// An embedder may well keep these in the workspace, where a tool could otherwise plant code or read a key.
    fn close_own_files(&self, policy: &mut Policy) {
        let of_providers = self.models.providers.iter().flat_map(|provider| provider.private_paths());
        let of_store = self.store.iter().flat_map(|store| store.private_paths());
        let of_tools = self.own_tools.iter().flat_map(|tool| tool.private_paths());
        let of_sources = self.deferred.sources.iter().flat_map(|source| source.private_paths());
        let own = self.undo_baselines.iter().chain(&self.project_answers).cloned();
        let paths = of_providers.chain(of_store).chain(of_tools).chain(of_sources).chain(own);
        for path in paths.flat_map(std::path::absolute) {
            if !policy.private.contains(&path) {
                policy.private.push(path);
            }
        }
    }
}
