//! Running an adapter with no server: `check`, `encode` and `decode`.

use std::io::Read;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use remit::plugins::{Decoded, Finding, Sample, samples};
use remit::protocol::{ModelInfo, Part, Stop, ToolCall};
use serde_json::{Map, Value, json};

use super::{Workshop, describe, imports, say};
use crate::exit::{Exit, Outcome, usage};
use crate::options::Options;
use crate::run::print_json;

const MAX_RECORDING_BYTES: u64 = 256 << 20;
const CHUNK_BYTES: NonZero<usize> = NonZero::new(64 << 10).unwrap();

/// An adapter and what to give it.
#[derive(clap::Args)]
struct Subject {
    /// An adapter's name, or a .wasm file
    adapter: String,
    /// Bodies of successful responses, recorded from the API
    #[arg(value_name = "RECORDING")]
    recordings: Vec<PathBuf>,
    /// The provider's `options`, as a JSON object
    #[arg(long = "options", value_name = "JSON", default_value = "{}", value_parser = object)]
    adapter_options: String,
}

fn object(text: &str) -> serde_json::Result<String> {
    serde_json::from_str::<Map<String, Value>>(text).map(|_| text.into())
}

/// Here `--model` is only the name that the adapter is given.
fn model(options: &Options) -> ModelInfo {
    let name = options.model.clone().unwrap_or_else(|| "model".into());
    ModelInfo { provider: "sample".into(), name, ..ModelInfo::default() }
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    subject: Subject,
}

impl Check {
    pub async fn run(self, options: &Options) -> Outcome {
        let (Subject { adapter, recordings, adapter_options }, model) = (self.subject, model(options));
        let adapter = Workshop::open()?.adapter(&adapter).await?;
        say(&format!("{}{}\n", describe(adapter.description()), imports(adapter.imports())))?;
        let mut findings = adapter.check(&model, &adapter_options).await;
        for path in &recordings {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            findings.extend(adapter.check_recording(&model, &adapter_options, &name, &read(path)?).await);
        }
        for Finding { claim, fault } in &findings {
            say(&fault
                .as_ref()
                .map_or_else(|| format!("ok      {claim}"), |fault| format!("FAILED  {claim}: {fault}")))?;
        }
        if recordings.is_empty() {
            say("skipped decoding a reply: name files of recorded response bodies after the adapter")?;
        }
        Ok(if findings.iter().all(|finding| finding.fault.is_none()) { Exit::Done } else { Exit::Failed })
    }
}

#[derive(clap::Args)]
pub struct Encode {
    #[command(flatten)]
    subject: Subject,
}

impl Encode {
    pub async fn run(self, options: &Options) -> Outcome {
        let (Subject { adapter, recordings, adapter_options }, model) = (self.subject, model(options));
        let adapter = Workshop::open()?.adapter(&adapter).await?;
        let mut samples = samples(&model);
        for path in &recordings {
            samples.push(Sample::continuing(&model, adapter.replay(200, [&read(path)?[..]]).await.parts));
        }
        for sample in samples {
            let request = adapter.encode(&model, &adapter_options, &sample.request(options.thinking)).await?;
            let text = |bytes: &[u8]| Value::from(String::from_utf8_lossy(bytes));
            let headers: Map<_, _> =
                request.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect();
            let body = serde_json::from_slice(&request.body).unwrap_or_else(|_| text(&request.body));
            print_json(&json!({"sample": sample.name, "path": request.path, "headers": headers, "body": body}))?;
        }
        Ok(Exit::Done)
    }
}

#[derive(clap::Args)]
pub struct Decode {
    /// An adapter's name, or a .wasm file
    adapter: String,
    /// The response's body
    file: PathBuf,
    /// The response's status
    #[arg(long, value_name = "N", default_value = "200", value_parser = clap::value_parser!(u16).range(100..600))]
    status: u16,
    /// Feed the body in pieces of this size
    #[arg(long, value_name = "BYTES", default_value_t = CHUNK_BYTES)]
    chunk: NonZero<usize>,
}

impl Decode {
    /// A reply that decodes to an error has still been decoded, so that is no failure of this command.
    pub async fn run(self) -> Outcome {
        let (body, adapter) = (read(&self.file)?, Workshop::open()?.adapter(&self.adapter).await?);
        let Decoded { parts, usage, outcome } = adapter.replay(self.status, body.chunks(self.chunk.get())).await;
        let call = |ToolCall { name, arguments, .. }: &ToolCall| {
            let arguments: Value = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.as_str().into());
            json!({"name": name, "arguments": arguments})
        };
        let mut decoded = json!({
            "text": Part::joined(&parts),
            "tool_calls": Part::calls(&parts).map(call).collect::<Vec<_>>(),
            "stop": outcome.as_ref().unwrap_or(&Stop::Error),
            "output_tokens": usage.map(|usage| usage.output_tokens),
        });
        if let Err(error) = outcome {
            decoded["kind"] = json!(error.kind);
            super::notify(&error.message);
        }
        print_json(&decoded)?;
        Ok(Exit::Done)
    }
}

#[expect(clippy::disallowed_methods, reason = "the file is the user's own choice")]
fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_RECORDING_BYTES + 1).read_to_end(&mut body)) {
        Ok(length) if length as u64 <= MAX_RECORDING_BYTES => Ok(body),
        Ok(_) => Err(usage(format!("{} is larger than {} MiB", path.display(), MAX_RECORDING_BYTES >> 20))),
        Err(error) => Err(usage(format!("cannot read {}: {error}", path.display()))),
    }
}
