//! Slash commands.

use anyhow::{Result, anyhow, bail};
use remit::Session;
use remit::catalog::{self, Diagnostic};
use remit::protocol::Mode;
use remit::protocol::text::one_line;

use super::{App, Choice};
use crate::exit::Exit;
use crate::terminal::conversation::Conversation;
use crate::terminal::picker::{Item, Picker};
use crate::terminal::templates;
use crate::view::text::Page;
use crate::view::text::style::{ACCENT, FAINT, PLAIN, STRONG, span};
use crate::view::{ROOT, Tone, words};

pub struct Command {
    pub name: &'static str,
    pub about: &'static str,
    /// Whether it can be used while the agent works.
    any_time: bool,
    run: fn(&mut App, &str) -> Result<()>,
}

/// No template can have one of these names.
const FIXED: [Command; 12] = [
    Command { name: "help", about: "commands and keys", any_time: true, run: App::help },
    Command { name: "model", about: "choose the model of the next prompt", any_time: true, run: App::model },
    Command { name: "mode", about: "agent, plan or goal", any_time: true, run: App::mode },
    Command { name: "agents", about: "the delegates and skills on offer", any_time: true, run: App::agents },
    Command { name: "stop", about: "stop one delegate", any_time: true, run: App::stop },
    Command { name: "diff", about: "what the last prompt, or a delegate, changed", any_time: false, run: App::diff },
    Command { name: "undo", about: "roll that back; /undo redo takes it back", any_time: false, run: App::undo },
    Command { name: "cost", about: "tokens and cost, by agent", any_time: true, run: App::cost },
    Command {
        name: "compact",
        about: "shorten the conversation; say what to keep",
        any_time: false,
        run: App::compact,
    },
    Command { name: "resume", about: "go on with an earlier session", any_time: false, run: App::resume },
    Command { name: "clear", about: "begin a new session", any_time: false, run: App::clear },
    Command { name: "exit", about: "leave", any_time: true, run: App::leave },
];

/// A template of the same name takes the place of one of these.
const REPLACEABLE: [Command; 8] = [
    Command { name: "thinking", about: "how hard the model thinks", any_time: true, run: App::thinking },
    Command { name: "rewind", about: "go back to an earlier prompt", any_time: false, run: App::offer_turnings },
    Command { name: "copy", about: "copy the last answer", any_time: true, run: App::copy },
    Command { name: "review", about: "review the uncommitted changes", any_time: false, run: App::review },
    Command { name: "init", about: "write an AGENTS.md for this project", any_time: false, run: App::init },
    Command { name: "permissions", about: "what needs no asking; revoke it", any_time: true, run: App::permissions },
    Command { name: "name", about: "name this session", any_time: true, run: App::name },
    Command { name: "delete", about: "delete an earlier session", any_time: true, run: App::ask_to_delete },
];

const KEYS: [(&str, &str); 13] = [
    ("enter", "send; during a run, steer"),
    ("ctrl+j", "new line; also alt+enter, or \\ then enter"),
    ("↑ ↓", "earlier prompts"),
    ("ctrl+r", "search earlier prompts"),
    ("ctrl+g", "write in your own editor"),
    ("@", "attach a file; a pasted path attaches an image"),
    ("!", "run a command yourself, and show the model its output"),
    ("esc", "interrupt"),
    ("esc esc", "go back to an earlier prompt"),
    ("ctrl+o", "browse the transcript and open delegates"),
    ("ctrl+t", "fold or unfold the running delegates"),
    ("shift+tab", "next mode"),
    ("ctrl+d", "leave"),
];

/// The user's and the project's commands and skills.
pub fn templates(session: &Session) -> Vec<Result<catalog::Skill, Diagnostic>> {
    templates::load(session, |name| FIXED.iter().any(|command| command.is_called(name)))
}

/// Remit's own commands, less those that one of `templates` replaces.
pub fn own(templates: &[catalog::Skill]) -> impl Iterator<Item = &'static Command> {
    let is_replaced = |command: &Command| templates.iter().any(|it| it.name.eq_ignore_ascii_case(command.name));
    FIXED.iter().chain(REPLACEABLE.iter().filter(move |command| !is_replaced(command)))
}

impl Command {
    fn is_called(&self, name: &str) -> bool {
        const ALIASES: [(&str, &str); 2] = [("quit", "exit"), ("rename", "name")];
        self.name.eq_ignore_ascii_case(name) || ALIASES.contains(&(name, self.name))
    }
}

impl App {
    /// Runs a command, or sends a message.
    pub fn submit(&mut self, text: String) {
        let (first, arguments) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
        // `/usr/bin/env fails` is a message.
        let Some(name) = first.strip_prefix('/').filter(|name| !name.contains('/')) else {
            return self.send(text);
        };
        let ran = self.run_command(name, arguments.trim());
        self.report(ran);
    }

    pub fn choose(&mut self, choice: Choice) {
        let ran = match choice {
            Choice::Run(name, argument) => self.run_command(name, &argument),
            Choice::Revoke(answer) => self.revoke(&answer),
            Choice::Undo(plan, unconfirmed) => self.roll_back(plan, unconfirmed),
            Choice::Turning(turning) => self.ask_about_files(turning),
            Choice::Rewind(turning, files) => self.rewind(turning, files),
            Choice::Delete(id) => self.delete(&id),
            Choice::Recall(text) => return self.editor.put_before(&text),
        };
        self.report(ran);
    }

    pub fn report(&mut self, ran: Result<()>) {
        if let Err(error) = ran {
            self.note(Tone::Bad, &format!("{error:#}"));
        }
    }

    fn run_command(&mut self, name: &str, arguments: &str) -> Result<()> {
        let template =
            templates(&self.conversation.session).into_iter().flatten().find(|it| it.name.eq_ignore_ascii_case(name));
        let Some(template) = template else {
            let command = own(&[]).find(|command| command.is_called(name)).ok_or_else(|| {
                anyhow!("there is no command /{name}; /help lists them, and a space before it makes it a message")
            })?;
            if self.conversation.work.is_some() && !command.any_time {
                bail!("/{name} must wait until the agent is done; esc interrupts it");
            }
            return (command.run)(self, arguments);
        };
        if template.body.is_empty() && arguments.is_empty() {
            bail!("the template /{name} is empty");
        }
        self.send(format!("/{name} {arguments}"));
        Ok(())
    }

    /// Offers arguments for `command`: each a label, a detail and the argument.
    pub fn offer(&mut self, title: &str, command: &'static str, entries: Vec<(String, String, String)>) -> Result<()> {
        let item = |(label, detail, argument)| Item { label, detail, value: Choice::Run(command, argument) };
        self.picker = Some(Picker::new(title, entries.into_iter().map(item).collect()));
        Ok(())
    }

    fn help(&mut self, _: &str) -> Result<()> {
        let templates = Vec::from_iter(templates(&self.conversation.session).into_iter().flatten());
        self.print(|page| {
            glossary(
                page,
                "Commands",
                own(&templates).map(|command| (format!("/{}", command.name), command.about.into())),
            );
            glossary(
                page,
                "Your templates and skills",
                templates.into_iter().map(|it| (format!("/{}", it.name), it.description)),
            );
            glossary(page, "Keys", KEYS.map(|(key, about)| (key.into(), about.into())));
        });
        Ok(())
    }

    fn model(&mut self, name: &str) -> Result<()> {
        let session = &self.conversation.session;
        if name.is_empty() {
            let current = session.model().map(|model| model.id());
            let others = session.usable_models().into_iter().filter(|model| Some(model) != current.as_ref());
            let entry = |model: String, detail: &str| (model.clone(), detail.into(), model);
            let entries = current.clone().map(|model| entry(model, "in use")).into_iter();
            return self.offer("Model:", "model", entries.chain(others.map(|model| entry(model, ""))).collect());
        }
        let model = session.set_model(name)?.id();
        self.note(Tone::Good, &format!("The next prompt goes to {model}."));
        Ok(())
    }

    fn mode(&mut self, name: &str) -> Result<()> {
        const MODES: [(Mode, &str); 3] = [
            (Mode::Agent, "does the work"),
            (Mode::Plan, "only reads, and proposes steps"),
            (Mode::Goal, "only reads, and proposes criteria to meet"),
        ];
        if name.is_empty() {
            let entries = MODES.map(|(mode, about)| (mode.as_str().into(), about.into(), mode.as_str().into()));
            return self.offer("Mode:", "mode", entries.into());
        }
        self.conversation.session.set_mode(name.parse().map_err(anyhow::Error::msg)?);
        Ok(())
    }

    fn agents(&mut self, _: &str) -> Result<()> {
        let catalog = self.conversation.session.catalog();
        let about = |text: &str| one_line(text, 200);
        self.print(|page| {
            glossary(page, "Delegates", catalog.definitions.iter().map(|it| (it.name.clone(), about(&it.description))));
            glossary(page, "Skills", catalog.skills.iter().map(|it| (it.name.clone(), about(&it.description))));
            catalog.diagnostics.iter().for_each(|diagnostic| page.note(Tone::Warning, &diagnostic.to_string()));
        });
        Ok(())
    }

    fn stop(&mut self, id: &str) -> Result<()> {
        let Conversation { view, session, .. } = &self.conversation;
        let active = view.delegates().iter().filter(|agent| agent.state.is_active());
        let entries: Vec<_> =
            active.map(|agent| (agent.id.clone(), agent.description.clone(), agent.id.clone())).collect();
        match id {
            _ if entries.is_empty() => bail!("no delegate is running"),
            "" => self.offer("Stop:", "stop", entries),
            id if session.stop_delegate(id) => Ok(()),
            id => bail!("{id} is not running; /stop lists those that are"),
        }
    }

    fn cost(&mut self, _: &str) -> Result<()> {
        let view = &self.conversation.view;
        let row = |name: String, spent: &remit::protocol::Spend, style| {
            let cells = [name].into_iter().chain(words::breakdown(spent));
            cells.map(|cell| vec![span(cell, style)]).collect()
        };
        let heading = ["Agent"].into_iter().chain(words::BREAKDOWN).map(|title| vec![span(title, STRONG)]).collect();
        let agents = view.tree(ROOT).into_iter().map(|index| &view.agents[index]);
        let agents = agents.map(|agent| row("  ".repeat(agent.depth) + &agent.id, &agent.spent, PLAIN));
        let rows = [heading].into_iter().chain(agents).chain([row("Total".into(), &view.spent, STRONG)]).collect();
        self.print(|page| page.table(rows));
        Ok(())
    }

    fn compact(&mut self, instructions: &str) -> Result<()> {
        self.conversation.compact(instructions.into());
        Ok(())
    }

    fn thinking(&mut self, level: &str) -> Result<()> {
        const LEVELS: [&str; 8] = ["default", "off", "minimal", "low", "medium", "high", "xhigh", "max"];
        if level.is_empty() {
            let current = self.thinking_level().unwrap_or("default".into());
            let entry = |level: &str| (level.into(), if level == current { "in use" } else { "" }.into(), level.into());
            return self.offer("Thinking:", "thinking", LEVELS.map(entry).into());
        }
        let chosen = (!level.eq_ignore_ascii_case("default")).then(|| level.parse()).transpose();
        self.conversation.session.set_thinking(chosen.map_err(anyhow::Error::msg)?);
        self.note(Tone::Good, &format!("From the next prompt on, thinking is: {}.", level.to_lowercase()));
        Ok(())
    }

    /// As `--thinking` spells it; `None` if it is left to the model.
    pub fn thinking_level(&self) -> Option<String> {
        Some(serde_json::to_value(self.conversation.session.thinking()?).ok()?.as_str()?.into())
    }

    fn init(&mut self, wishes: &str) -> Result<()> {
        self.send([include_str!("prompts/init.md").trim(), wishes].join("\n\n").trim().into());
        Ok(())
    }

    fn review(&mut self, subject: &str) -> Result<()> {
        self.send([include_str!("prompts/review.md").trim(), subject].join("\n\n").trim().into());
        Ok(())
    }

    fn leave(&mut self, _: &str) -> Result<()> {
        self.exit = Some(Exit::Done);
        Ok(())
    }
}

/// Terms and their meanings under a title, or nothing if there are none.
fn glossary(page: &mut Page, title: &str, entries: impl IntoIterator<Item = (String, String)>) {
    let entries: Vec<_> = entries.into_iter().map(|(term, meaning)| (one_line(&term, 24), meaning)).collect();
    let Some(width) = entries.iter().map(|(term, _)| term.chars().count()).max() else { return };
    if page.lines.last().is_some_and(|line| line.width() > 0) {
        page.blank();
    }
    page.say(title, STRONG);
    for (term, meaning) in entries {
        page.hanging(span(format!("  {term:width$}  "), ACCENT), |page| page.say(&meaning, FAINT));
    }
}
