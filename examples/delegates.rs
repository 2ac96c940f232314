//! An agent with delegates, on any server that speaks Chat Completions:
//!
//!     cargo run --example delegates -- http://127.0.0.1:8080/v1 qwen3 "Explain this project"
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use remit::{ProviderConfig, Runtime, Session};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, model, prompt] = Vec::from_iter(std::env::args()).try_into().map_err(|_| "give URL MODEL PROMPT")?;
    let server = ProviderConfig { adapter: Some("openai-chat".into()), base_url: Some(url), ..Default::default() };
    let key = std::env::var("API_KEY").ok().map(Into::into);
    let session = Session::builder(".")
        .provider(Runtime::new(None).provider("mine", &server, key)?)
        .model(format!("mine/{model}"))
        .tools(["Read", "Glob", "Grep", "Edit", "Write", "Task"])
        .allow(["edit=src".parse()?])
        .build()?;
    let result = session.prompt(prompt).await;
    session.close().await;
    println!("{}", result.text);
    result.error.map_or(Ok(()), |error| Err(error.into()))
}
