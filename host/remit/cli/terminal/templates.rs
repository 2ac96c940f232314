//! The templates, commands and skills that can be sent as `/name`. The session turns one into its prompt.

use remit::Session;
use remit::catalog::{Diagnostic, Skill};
use remit::protocol::text::one_line;

/// Those that are on offer now, and a diagnostic for each whose name `is_taken`.
pub fn load(session: &Session, is_taken: impl Fn(&str) -> bool) -> Vec<Result<Skill, Diagnostic>> {
    let check = |mut command: Skill| {
        if is_taken(&command.name) {
            let message = format!("/{} is one of Remit's own commands; rename this one", command.name);
            return Err(Diagnostic { file: command.source, line: None, message });
        }
        command.description = one_line(&command.description, 100);
        Ok(command)
    };
    session.catalog().commands.into_iter().map(check).collect()
}
