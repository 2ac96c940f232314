//! `remit trust`: shows what a project ships, binds trust to what was shown, and asks what each program may reach.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};

use remit::catalog::{Leave, Programs, Project};
use remit::protocol::text::visible;
use remit::{Host, Permission, Program};

use crate::exit::{Exit, Outcome};
use crate::options::Options;

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask. Hooks and servers then get nothing new to reach, and no variable
    #[arg(long, short)]
    yes: bool,
    /// Withdraw trust instead
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

pub fn run(options: &Options, args: Args) -> Outcome {
    let (host, workspace) = (Host::from_env()?, options.workspace()?);
    let (project, records) = (Project::find(&workspace, host.paths.user_agents().as_deref()), host.paths.trust());
    let folder = project.folder().display();
    if args.revoke {
        project.revoke(&records)?;
        say(&format!("{folder} is not trusted."))?;
        return Ok(Exit::Done);
    }
    let rules = host.project_rules(&workspace)?;
    let wishes = Vec::from_iter(rules.programs.iter().map(|program| wishes(&host, program, options)));
    show_files(&project)?;
    show_programs(&rules.programs, &wishes)?;
    rules.notices.iter().try_for_each(|notice| say(notice))?;
    if project.is_empty() && rules.programs.is_empty() {
        say(&format!("There is nothing to trust: {folder} holds no definitions, skills, commands, hooks or servers."))?;
        return Ok(Exit::Done);
    }

    let is_attended = !args.yes && io::stdin().is_terminal();
    if is_attended && !confirm("Let agents use these files?")? {
        say("Nothing was trusted.")?;
        return Ok(Exit::Failed);
    }
    let (earlier, mut programs) = (project.trusted_programs(&records), Programs::new());
    for (program, wished) in rules.programs.iter().zip(&wishes) {
        let kept = || earlier.get(&program.digest).cloned().unwrap_or_default();
        let leave = if is_attended { ask_about(program, wished)? } else { kept() };
        let granted = listed(&leave);
        let withheld = Vec::from_iter(listed(wished).into_iter().filter(|wish| !granted.contains(wish)));
        if !is_attended && !withheld.is_empty() {
            let (title, withheld) = (program.title(), withheld.join(", "));
            say(&format!("Not granted to {title}: {withheld}. Only `remit trust` at a terminal can grant that."))?;
        }
        programs.insert(program.digest.clone(), leave);
    }
    project.trust_with(&records, programs)?;
    say(&format!("Trusted {folder} as shown. Any change to these files needs `remit trust` again."))?;
    Ok(Exit::Done)
}

/// What `program` appears to need, and what the user offers with `--allow`.
fn wishes(host: &Host, program: &Program, options: &Options) -> Leave {
    use Permission::{Edit, Net, Read, Write};
    let mut wishes = host.wishes_of(program);
    wishes.allow.extend(options.allow.iter().filter(|_| program.is_local()).cloned());
    let mut seen = BTreeSet::new();
    wishes.allow.retain(|wish| matches!(wish, Edit(_) | Read(_) | Write(_) | Net(_)) && seen.insert(wish.to_string()));
    wishes
}

fn show_files(project: &Project) -> io::Result<()> {
    project.files.all().try_for_each(|file| match file {
        Ok(document) => quote(&document.source, &document.text),
        Err(diagnostic) => say(&format!("{diagnostic} (it will not load)\n")),
    })
}

fn show_programs(programs: &[Program], wishes: &[Leave]) -> io::Result<()> {
    let mut shown = BTreeSet::new();
    for script in programs.iter().flat_map(|program| &program.scripts).filter(|script| shown.insert(&script.path)) {
        let path = script.path.display().to_string();
        match script.bytes.contains(&0) {
            true => say(&format!("{path}\n  (a program of {} bytes, which cannot be shown)\n", script.bytes.len()))?,
            false => quote(&path, &String::from_utf8_lossy(&script.bytes))?,
        }
    }
    for (program, wished) in programs.iter().zip(wishes) {
        let reach = match program.is_local() {
            true => "It runs in a sandbox, where it can read the workspace.",
            false => "It runs elsewhere, and gets what calls send it.",
        };
        let wished = Some(listed(wished).join(", ")).filter(|list| !list.is_empty());
        let wished = wished.map(|list| format!(" It would also like: {list}.")).unwrap_or_default();
        say(&format!(
            "{}: {}\n  | {}\n  {reach}{wished}\n",
            program.file.display(),
            program.title(),
            program.settings()
        ))?;
    }
    if programs.iter().any(Program::is_local) {
        say("To be asked about more that they may need, such as a host, add `--allow net=HOST`.")?;
    }
    Ok(())
}

fn ask_about(program: &Program, wished: &Leave) -> io::Result<Leave> {
    let (mut leave, title) = (Leave::default(), program.title());
    for permission in &wished.allow {
        leave.allow.extend(confirm(&format!("Give {title} `{permission}`?"))?.then(|| permission.clone()));
    }
    for name in &wished.variables {
        leave.variables.extend(confirm(&format!("Give {title} the variable {name}?"))?.then(|| name.clone()));
    }
    Ok(leave)
}

/// Each item of `leave` in words.
pub fn listed(leave: &Leave) -> Vec<String> {
    let variables = leave.variables.iter().map(|name| format!("the variable {name}"));
    leave.allow.iter().map(ToString::to_string).chain(variables).collect()
}

fn confirm(question: &str) -> io::Result<bool> {
    // A line break in a name must not pass for the start of another question.
    say(&format!("{} [y/N]", question.replace('\n', " ")))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn quote(heading: &str, text: &str) -> io::Result<()> {
    say(&format!("{heading}\n  | {}\n", text.trim_end().replace('\n', "\n  | ")))
}

fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", visible(text))
}
