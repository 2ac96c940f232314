//! What can be asked of any adapter without knowing its API.

mod samples;

use remit_protocol::{ErrorKind, ModelInfo, Part, ThinkingLevel};

pub use samples::{Sample, samples};

use crate::adapter::{Adapter, Decoded, TIME_LIMIT};

const CHUNK_SIZES: [usize; 4] = [1, 2, 7, 509];

/// The result of one check.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// What should hold.
    pub claim: String,
    /// Why it does not.
    pub fault: Option<String>,
}

fn finding(claim: impl Into<String>, result: Result<(), String>) -> Finding {
    Finding { claim: claim.into(), fault: result.err() }
}

impl Adapter {
    /// Checks encoding, and the handling of errors and nonsense. `options` is a JSON object.
    pub async fn check(&self, model: &ModelInfo, options: &str) -> Vec<Finding> {
        let checker = Checker { adapter: self, model, options };
        let mut findings = Vec::new();
        for sample in samples(model) {
            findings.push(finding(format!("encodes {}", sample.name), checker.encodes(&sample).await));
        }
        findings.extend([
            finding("takes every thinking level", checker.thinks().await),
            finding("gives the same request for the same conversation", checker.is_pure().await),
            finding("begins each request like the one before", checker.keeps_its_prefix().await),
            finding("classifies error responses", checker.classifies().await),
            finding("takes neither nothing nor nonsense for a reply", checker.rejects_nonsense().await),
        ]);
        findings
    }

    /// Checks decoding, with the `body` of a response that succeeded.
    pub async fn check_recording(&self, model: &ModelInfo, options: &str, name: &str, body: &[u8]) -> Vec<Finding> {
        let whole = self.replay(200, [body]).await;
        if let Err(error) = &whole.outcome {
            return vec![finding(format!("decodes {name}"), Err(error.to_string()))];
        }
        let checker = Checker { adapter: self, model, options };
        let continued = Sample::continuing(model, whole.parts.clone());
        vec![
            finding(format!("decodes {name} alike under any split"), checker.ignores_splits(body, whole).await),
            finding(
                format!("does not take the start of {name} for all of it"),
                checker.fails(&body[..body.len() / 8]).await,
            ),
            finding(format!("encodes a conversation that holds {name}"), checker.encodes(&continued).await),
        ]
    }
}

struct Checker<'a> {
    adapter: &'a Adapter,
    model: &'a ModelInfo,
    options: &'a str,
}

impl Checker<'_> {
    async fn body(&self, sample: &Sample, thinking: Option<ThinkingLevel>) -> Result<bytes::Bytes, String> {
        let encoded = self.adapter.encode(self.model, self.options, &sample.request(thinking)).await;
        let encoded = encoded.map_err(|error| error.to_string())?;
        if encoded.headers[http::header::CONTENT_TYPE] == "application/json" {
            let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(&encoded.body);
            parsed.map_err(|error| format!("the body is not JSON: {error}"))?;
        }
        Ok(encoded.body)
    }

    async fn encodes(&self, sample: &Sample) -> Result<(), String> {
        let body = self.body(sample, None).await?;
        match sample.marks.iter().find(|mark| !holds(&body, mark)) {
            Some(mark) => Err(format!("the body lacks the words `{mark}`")),
            None => Ok(()),
        }
    }

    async fn thinks(&self) -> Result<(), String> {
        use ThinkingLevel::*;
        for level in [Off, Minimal, Low, Medium, High, XHigh, Max] {
            self.body(&Sample::rounds(self.model, 1), Some(level)).await?;
        }
        Ok(())
    }

    /// A fresh instance against one that has done other work.
    async fn is_pure(&self) -> Result<(), String> {
        let (mut idle, mut last) = (None, None);
        for sample in [3, 2].map(|count| Sample::rounds(self.model, count)) {
            let mut job = self.adapter.job(&mut idle, TIME_LIMIT);
            last = job.encode(self.model, None, self.options, &sample.request(None)).await.ok();
        }
        match last.map(|request| request.body) == Some(self.body(&Sample::rounds(self.model, 2), None).await?) {
            true => Ok(()),
            false => Err("two requests differ; encode must use no clock, no randomness and no earlier state".into()),
        }
    }

    /// The last rounds may differ, because cache breakpoints move.
    async fn keeps_its_prefix(&self) -> Result<(), String> {
        let earlier = self.body(&Sample::rounds(self.model, 8), None).await?;
        let later = self.body(&Sample::rounds(self.model, 9), None).await?;
        let shared = earlier.iter().zip(&later).take_while(|(ours, theirs)| ours == theirs).count();
        match holds(&later[..shared], "mark-round-4.") {
            true => Ok(()),
            false => Err(format!("they part at byte {shared}, before their shared history, so prompt caches miss")),
        }
    }

    async fn classifies(&self) -> Result<(), String> {
        for (status, kind) in [(401, ErrorKind::Auth), (429, ErrorKind::RateLimit), (500, ErrorKind::Server)] {
            for body in [&br#"{"error":{"message":"No."}}"#[..], b"<html>No.</html>", b""] {
                let outcome = self.adapter.replay(status, [body]).await.outcome;
                if !outcome.as_ref().is_err_and(|error| error.kind == kind) {
                    return Err(format!("HTTP {status} should be of the kind {kind:?}, but gave {outcome:?}"));
                }
            }
        }
        Ok(())
    }

    async fn rejects_nonsense(&self) -> Result<(), String> {
        for body in [&b""[..], b"<html>Sign in</html>\n\n", b"data: {\"cut\n\n", b"\xff\x00\xfe\n\n"] {
            self.fails(body).await.map_err(|why| format!("`{}`: {why}", body.escape_ascii()))?;
        }
        Ok(())
    }

    async fn fails(&self, body: &[u8]) -> Result<(), String> {
        match self.adapter.replay(200, [body]).await.outcome {
            Ok(_) => Err("it gave `finish`, so the calls of a cut reply would run".into()),
            Err(error) if error.kind == ErrorKind::Adapter => Err(error.to_string()),
            Err(_) => Ok(()),
        }
    }

    async fn ignores_splits(&self, body: &[u8], whole: Decoded) -> Result<(), String> {
        let whole = without_ids(whole);
        for size in CHUNK_SIZES {
            let split = without_ids(self.adapter.replay(200, body.chunks(size)).await);
            if split != whole {
                let cause = split.outcome.err().map(|error| format!(": {error}")).unwrap_or_default();
                return Err(format!("in chunks of {size} bytes it decodes to something else{cause}"));
            }
        }
        Ok(())
    }
}

fn holds(body: &[u8], words: &str) -> bool {
    memchr::memmem::find(body, words.as_bytes()).is_some()
}

/// The host invents missing ids at random.
fn without_ids(mut decoded: Decoded) -> Decoded {
    for part in &mut decoded.parts {
        if let Part::ToolCall(call) = part {
            call.id.clear();
        }
    }
    decoded
}
