//! What a script can give a headless run: piped input, images, a system prompt and a choice of tools.

use std::io::Write;
use std::process::Stdio;

use remit::scripted::{Reply, Script, Server};
use serde_json::json;

use crate::support::{Ran, World, assert_has};

/// One transparent pixel.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
    \0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

fn agreeable() -> (World, Server) {
    let (world, model) = (World::new(), Server::start(|_| Reply::text("ok")).unwrap());
    world.use_model(&model, "");
    (world, model)
}

#[test]
fn piped_input_follows_the_prompt_and_attaches_no_file() {
    let (world, model) = agreeable();
    world.write("notes.txt", "the note");
    world.remit_with_input(&["run", "review this"], "+ see @notes.txt\r\n").exits(0);
    let said = model.requests()[0].texts("user").concat();
    assert!(said.starts_with("review this") && said.ends_with("+ see @notes.txt\n"), "{said}");
    assert!(!said.contains("the note"));

    world.remit_with_input(&["run", "review this"], "\n").exits(0);
    assert_eq!(model.requests()[1].texts("user"), ["review this"]);
}

#[test]
fn a_silent_pipe_is_given_up_unless_the_run_is_told_to_wait() {
    let (world, model) = agreeable();
    let mut patient = world.command(&["run", "--stdin", "patient"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut begun = world.command(&["run", "begun"]).stdin(Stdio::piped()).spawn().unwrap();
    begun.stdin.as_ref().unwrap().write_all(b"early ").unwrap();
    let mut hasty = world.command(&["run", "hasty"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = hasty.stdin.take();
    assert_has(&Ran::from(hasty.wait_with_output().unwrap()).exits(0).stderr, "--stdin");
    assert_eq!(model.requests().len(), 1);

    for child in [&mut patient, &mut begun] {
        child.stdin.take().unwrap().write_all(b"late").unwrap();
        assert!(child.wait().unwrap().success());
    }
    assert!(model.requests()[1].texts("user").concat().ends_with("late"));
    assert!(model.requests()[2].texts("user").concat().ends_with("early late"));
}

#[test]
fn a_system_prompt_replaces_the_role_and_an_appended_one_comes_last() {
    let (world, model) = agreeable();
    world.write("AGENTS.md", "Use tabs.");
    let system = |args: &[&str]| {
        world.remit(&[&["run", "go"], args].concat()).exits(0);
        model.requests().pop().unwrap().texts("system").concat()
    };
    let own = system(&["--system-prompt", "- You are a poet.", "--append-system-prompt", "Rhyme."]);
    assert!(own.starts_with("- You are a poet.") && own.ends_with("Rhyme.") && !own.contains("Remit"), "{own}");
    assert_has(&own, "Use tabs.");
    assert_has(&system(&["--append-system-prompt", "Rhyme."]), "You are Remit");
    assert_has(&system(&["--system-prompt", "You are a poet.", "--mode", "plan"]), "SubmitPlan");
}

#[test]
fn tools_that_were_not_selected_are_neither_offered_nor_run_nor_delegated() {
    let world = World::new();
    let write = || Reply::call("Write", json!({"path": "new.txt", "content": "new"}));
    let delegate = Reply::call("Task", json!({"agent": "worker", "task": "help"}));
    let script = Script::new().on("go", [write(), delegate, Reply::text("done")]);
    let model = world.model(script.on("help", [write(), Reply::text("could not")]).on("talk", [Reply::text("hm")]));
    world.remit(&["run", "--allow", "edit", "--tools", "read, Task", "go"]).exits(0);
    let requests = model.requests();
    assert_eq!(Vec::from_iter(requests[0].tools().into_iter().filter(|name| !name.starts_with("Task"))), ["Read"]);
    assert!(requests.iter().all(|request| !request.tools().contains(&"Write")));
    assert!(!world.workspace.join("new.txt").exists());

    world.remit(&["run", "--tools", "", "talk"]).exits(0);
    assert!(model.requests().pop().unwrap().tools().is_empty());
    assert_has(&world.remit(&["run", "--tools", "Raed", "go"]).exits(2).stderr, "no tool is named Raed");
}

#[test]
fn an_image_from_anywhere_is_attached_and_anything_else_is_refused() {
    let (world, model) = agreeable();
    world.write(world.home.join("a shot.png"), PNG).write("cut.png", &PNG[..40]).write("text.png", "words");
    world.remit(&["run", "--image", "../home/a shot.png", "what is this"]).exits(0);
    assert_has(&model.requests()[0].body.to_string(), "data:image/png;base64,iVBOR");
    for (file, cause) in [("cut.png", "damaged"), ("text.png", "not a PNG"), ("none.png", "No such file")] {
        assert_has(&world.remit(&["run", "--image", file, "look"]).exits(2).stderr, cause);
    }
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_short_flags_of_other_agents_work() {
    let (world, model) = agreeable();
    let id = world.remit(&["-p", "one", "--json", "-m", "scripted/other"]).exits(0).json()["session_id"].clone();
    assert_eq!(world.remit(&["-c", "-p", "two"]).exits(0).stdout, "ok\n");
    world.remit_with_input(&["-p", "-r", id.as_str().unwrap()], "three").exits(0);
    let last = model.requests().pop().unwrap();
    assert_eq!((last.texts("user").join(" "), &last.body["model"]), ("one two three".into(), &json!("other")));
    assert_has(&world.remit(&["--json", "one"]).exits(2).stderr, "-p");
    assert_has(&world.remit(&["run", "four", "-r"]).exits(2).stderr, "remit sessions");
}

#[test]
fn the_exit_code_is_3_if_allow_would_have_let_a_command_work() {
    // Outside /tmp, of which each agent has its own.
    let world = World::inside(tempfile::tempdir_in("/var/tmp").unwrap());
    let outside = world.root.path().join("outside").display().to_string();
    world.write(format!("{outside}/note"), "a note").write(".env", "KEY=hush");
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let model = Server::start(|request| match request.texts("tool").is_empty() {
        true => Reply::call("Bash", json!({"command": request.texts("user")[0]})),
        false => Reply::text("done"),
    });
    world.use_model(model.as_ref().unwrap(), "");
    for (command, permission) in [
        (format!("cat {outside}/note"), format!("read={outside}")),
        (format!("echo new > {outside}/new"), format!("write={outside}")),
        (format!("touch {outside}/other"), format!("write={outside}")),
        (format!("echo > /dev/tcp/127.0.0.1/{port}"), format!("net=localhost:{port}")),
    ] {
        world.remit(&["run", "--allow", "bash", &command]).exits(3);
        world.remit(&["run", "--allow", "bash", "--allow", &permission, &command]).exits(0);
    }
    let own_config = format!("cat {}/config.yaml", world.remit_home.display());
    for hopeless in ["false", "cat .env", &format!("cat {outside}/missing"), &own_config] {
        world.remit(&["run", "--allow", "bash", hopeless]).exits(0);
    }
}
