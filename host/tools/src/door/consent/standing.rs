//! What the user is asked about, and the answers that outlast their question.

use std::io;
use std::path::{Path, PathBuf};

use remit_protocol::{Permission, Rule};
use serde::Deserialize;

use super::Consent;
use crate::Tools;

/// "All edits and sandboxed commands".
pub(super) const EDITS_AND_COMMANDS: [Permission; 2] = [Permission::Edit(None), Permission::Bash(None)];

/// What the user is asked about, when a command is not allowed beforehand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    /// Each command, before it runs.
    #[default]
    Commands,
    /// Only the changes of a command that needs nothing more, before they reach the workspace.
    Effects,
}

/// An answer that still spares the user questions.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// All edits and sandboxed commands, always in this project.
    Project,
    /// The same for this session.
    Session,
    /// This permission, for the agents of this name in this session.
    Agent(String, Permission),
}

#[derive(Default)]
pub(super) struct Terms {
    approval: Approval,
    pub allows_all_for_session: bool,
    /// The file whose presence allows all in this project, and the project's path, which it holds.
    project: Option<(PathBuf, PathBuf)>,
}

impl Tools {
    /// Sets what the user is asked about. It stays [`Approval::Commands`] where nobody can be asked or commands are not
    /// confined. [`Standing::Project`] and [`Standing::Session`] are offered and heeded only under the other.
    pub fn set_approval(&self, approval: Approval) {
        let is_unconfined =
            self.registry.read().iter().filter_map(|tool| tool.shell_config()).any(|it| it.settings().unconfined);
        let is_possible = self.consent.is_attended() && !is_unconfined;
        self.consent.terms.lock().approval = if is_possible { approval } else { Approval::Commands };
    }
}

#[expect(clippy::disallowed_methods, reason = "the user's own answers, in a folder that no tool can reach")]
impl Consent {
    /// Keeps the answer "always in this project" for the workspace at `root` in the private `folder`.
    #[must_use]
    pub fn remembering_project(self, root: &Path, folder: &Path) -> Self {
        let name = blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex();
        self.terms.lock().project = Some((folder.join(&name[..32]), root.into()));
        self
    }

    /// What the user is asked about.
    pub fn approval(&self) -> Approval {
        self.terms.lock().approval
    }

    /// The answers that stand.
    pub fn standing(&self) -> Vec<Standing> {
        let terms = self.terms.lock();
        let wide =
            [(terms.allows_all_in_project(), Standing::Project), (terms.allows_all_for_session, Standing::Session)];
        drop(terms);
        let mut all: Vec<_> = wide.into_iter().filter_map(|(stands, answer)| stands.then_some(answer)).collect();
        all.extend(self.remembered.lock().iter().map(|(agent, held)| Standing::Agent(agent.to_string(), held.clone())));
        all
    }

    /// Takes an answer back. What is running goes on.
    pub fn revoke(&self, answer: &Standing) -> io::Result<()> {
        match answer {
            Standing::Agent(agent, permission) => {
                self.remembered.lock().retain(|(name, held)| **name != **agent || held != permission);
            }
            Standing::Session => self.terms.lock().allows_all_for_session = false,
            Standing::Project => {
                let terms = self.terms.lock();
                if let Some((file, _)) = terms.project.as_ref().filter(|_| terms.allows_all_in_project()) {
                    std::fs::remove_file(file)?;
                }
            }
        }
        Ok(())
    }

    /// The rule by which all edits and sandboxed commands need no asking, if they need none.
    pub(super) fn rule_for_all(&self) -> Option<Rule> {
        let terms = self.terms.lock();
        match terms.approval {
            Approval::Effects if terms.allows_all_for_session => Some(Rule::AllForSession),
            Approval::Effects if terms.allows_all_in_project() => Some(Rule::AllInProject),
            Approval::Effects | Approval::Commands => None,
        }
    }

    pub(super) fn allow_all_in_project(&self) -> io::Result<()> {
        let terms = self.terms.lock();
        let (file, root) = terms.project.as_ref().ok_or_else(|| io::Error::other("this host keeps no such answers"))?;
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(file, root.as_os_str().as_encoded_bytes())
    }
}

impl Terms {
    /// Looked up each time, so that to revoke it in one session does so in all.
    #[expect(clippy::disallowed_methods, reason = "the user's own answers, in a folder that no tool can reach")]
    fn allows_all_in_project(&self) -> bool {
        self.project.as_ref().is_some_and(|(file, _)| file.exists())
    }
}
