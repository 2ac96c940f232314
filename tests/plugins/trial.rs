//! `remit provider test`.

use remit::scripted::{Reply, Request, Server};

use crate::support::{World, assert_has};

/// A model that does as it is asked, but neither thinks nor caches.
fn obliging(request: &Request) -> Reply {
    let (asked, results) = (request.texts("user").pop().unwrap(), request.texts("tool"));
    let is_answered = request.messages().last().unwrap()["role"] == "tool";
    match asked {
        _ if is_answered || asked.contains("again") => Reply::text(results.join(" ")),
        _ if asked.contains("north and south") => {
            Reply::call("Code", r#"{"door":"north"}"#).and_call("Code", r#"{"door":"south"}"#)
        }
        _ if asked.contains("Code tool") => Reply::call("Code", r#"{"door":"north"}"#),
        _ if request.body.to_string().contains("data:image/png") => Reply::text("Red."),
        _ => Reply::text("Paris."),
    }
}

fn verdicts(stdout: &str) -> Vec<String> {
    let lines = stdout.lines().filter(|line| ["pass", "FAIL", "skip"].iter().any(|word| line.starts_with(word)));
    lines.map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn each_check_passes_fails_or_is_skipped_on_its_own_evidence_and_shows_its_cost() {
    let (world, server) = (World::new(), Server::start(obliging).unwrap());
    world.use_model(&server, "    models: {model: {price: {input: 1, output: 1}}}\n");
    let stdout = world.remit(&["provider", "test", "scripted"]).exits(1).stdout;
    let expected = ["pass text", "pass tools", "skip thinking", "pass image", "FAIL cache", "pass compaction"];
    assert_eq!(verdicts(&stdout), expected, "{stdout}");
    assert_eq!(stdout.matches("tokens, $0.0").count(), 7, "{stdout}");
    assert!(!world.sessions().exists());
    world.remit(&["provider", "test", "scripted/model", "--only", "text,image"]).exits(0);
}

#[test]
fn a_model_that_ignores_what_it_is_asked_fails() {
    let (world, server) = (World::new(), Server::start(|_| Reply::text("Well.")).unwrap());
    world.use_model(&server, "");
    let stdout = world.remit(&["provider", "test", "scripted"]).exits(1).stdout;
    assert!(verdicts(&stdout).len() == 6 && verdicts(&stdout).iter().all(|line| line.starts_with("FAIL")), "{stdout}");
}

#[test]
fn a_provider_that_cannot_answer_at_all_is_asked_only_once() {
    let (world, server) = (World::new(), Server::start(|_| Reply::error(401, "wrong key")).unwrap());
    world.use_model(&server, "");
    assert_has(&world.remit(&["provider", "test", "scripted"]).exits(1).stdout, "wrong key");
    assert_eq!(server.requests().len(), 1);
    assert_has(&world.remit(&["provider", "test", "groq"]).exits(2).stderr, "set GROQ_API_KEY");
    assert_has(&world.remit(&["provider", "test", "ollama"]).exits(2).stderr, "ollama/MODEL");
}

#[test]
#[ignore = "needs llama.cpp at REMIT_REAL_SERVER; .ci/checks/plugins starts it"]
fn a_real_server_tells_its_window_and_that_its_model_cannot_see() {
    let (world, url) = (World::new(), std::env::var("REMIT_REAL_SERVER").unwrap());
    world.config(format!("providers: {{llama.cpp: {{base-url: '{url}'}}}}"));
    let ran = world.remit(&["provider", "test", "llama.cpp/smol", "--only", "image"]).exits(1);
    assert_eq!(verdicts(&ran.stdout), ["FAIL image"]);
    assert_has(&ran.stderr, "a window of only 8192 tokens");
    assert_has(&ran.stderr, "Going on without the images");
}
