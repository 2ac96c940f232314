//! Asking a local server for its real window.

use std::path::Path;

use remit_protocol::Progress;
use serde_json::{Value, json};

use crate::support::*;

/// The window, what the user was told, and what was asked of the server, when two agents want to know.
async fn ask_twice(id: &str, answer: Value, models: Value) -> (Option<u64>, String, Vec<String>) {
    let server = Server::start([Response::ok(answer.to_string())]).await;
    let entry = json!({"adapter": "openai-chat", "base-url": format!("{}/v1", server.origin), "models": models});
    let model = provider_in(Path::new("/nonexistent"), json!({id: entry}), &[], id).model("qwen3").unwrap();
    let (mut window, mut told) = (None, String::new());
    for _ in 0..2 {
        let mut listen =
            |progress: Progress| told.extend(if let Progress::Notice(text) = progress { Some(text) } else { None });
        window = model.open().ask_window(&mut listen).await;
    }
    (window, told, server.received().iter().map(|request| format!("{} {}", request.method, request.target)).collect())
}

#[tokio::test]
async fn ollama_loads_the_model_and_is_asked_once() {
    let running =
        json!({"models": [{"name": "other", "context_length": 9}, {"name": "qwen3:latest", "context_length": 4096}]});
    let (window, told, asked) = ask_twice("ollama", running, json!({})).await;
    assert_eq!((window, asked), (Some(4096), vec!["POST /api/generate".into(), "GET /api/ps".to_owned()]));
    assert_eq!(told.matches("OLLAMA_CONTEXT_LENGTH").count(), 1, "{told}");
}

#[tokio::test]
async fn a_roomy_window_needs_no_word_and_an_unknown_one_does() {
    let props = json!({"default_generation_settings": {"n_ctx": 32768}});
    assert_eq!(ask_twice("llama.cpp", props, json!({})).await, (Some(32768), String::new(), vec!["GET /props".into()]));
    let (window, told, _) = ask_twice("ollama", json!("something else"), json!({})).await;
    assert!(window.is_none() && told.contains("window of ollama/qwen3 is unknown"), "{told}");
}

#[tokio::test]
async fn nothing_is_asked_of_other_servers_or_if_the_user_has_said() {
    assert_eq!(ask_twice("other", Value::Null, json!({})).await, (None, String::new(), vec![]));
    let given = json!({"qwen3": {"context-window": 5000}});
    assert_eq!(ask_twice("ollama", Value::Null, given).await, (Some(5000), String::new(), vec![]));
}
