//! What JSON-RPC asks of a server and rmcp leaves out: batches, which MCP 2025-03-26 requires, and an answer to a line
//! that is not JSON. This stands between the client's streams and rmcp's.

use std::io;

use parking_lot::Mutex;
use rmcp::model::ClientJsonRpcMessage;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};

const BUFFER_BYTES: usize = 64 << 10;
/// A longer line is read in pieces, none of which is JSON.
const MAX_LINE_BYTES: u64 = 64 << 20;

/// Returns the streams for rmcp to serve, and the work of relaying them, which ends once rmcp has let go of them.
pub(super) fn frame(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> ((DuplexStream, DuplexStream), impl Future<Output = ()>) {
    let ((to_server, servers_input), (servers_output, from_server)) =
        (tokio::io::duplex(BUFFER_BYTES), tokio::io::duplex(BUFFER_BYTES));
    let relay = async move {
        let relay = Relay { output: output.into(), batches: Mutex::default() };
        let requests = async {
            // However the input ends, rmcp sees its end, and the answers that are due still go out.
            let _ = relay.requests(input, to_server).await;
            std::future::pending().await
        };
        tokio::select! {
            _ = relay.answers(from_server) => {}
            () = requests => {}
        }
    };
    ((servers_input, servers_output), relay)
}

struct Relay<W> {
    output: tokio::sync::Mutex<W>,
    batches: Mutex<Vec<Batch>>,
}

/// A batch is answered all at once.
#[derive(Default)]
struct Batch {
    /// The ids of its requests that have no answer yet.
    awaited: Vec<Value>,
    answers: Vec<Value>,
}

impl<W: AsyncWrite + Unpin> Relay<W> {
    async fn requests(&self, input: impl AsyncRead + Unpin, mut server: DuplexStream) -> io::Result<()> {
        let mut input = BufReader::new(input);
        loop {
            let mut line = Vec::new();
            if (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            let messages = match serde_json::from_slice(line) {
                _ if line.is_empty() => continue,
                Err(_) => self.send(&refusal(-32700, "Parse error")).await.map(|()| vec![])?,
                Ok(Value::Array(batch)) if batch.is_empty() => self.send(&invalid()).await.map(|()| vec![])?,
                Ok(Value::Array(batch)) => self.open_batch(batch),
                Ok(message) => vec![message],
            };
            for message in messages {
                // A request that is cancelled is never answered.
                if message["method"] == "notifications/cancelled" {
                    self.settle(&message["params"]["requestId"], None);
                }
                server.write_all(format!("{message}\n").as_bytes()).await?;
            }
            self.send_finished_batches().await?;
        }
    }

    async fn answers(&self, server: DuplexStream) -> io::Result<()> {
        let mut lines = BufReader::new(server).lines();
        while let Some(line) = lines.next_line().await? {
            let message: Value = serde_json::from_str(&line)?;
            if message.get("method").is_none() && self.settle(&message["id"], Some(&message)) {
                self.send_finished_batches().await?;
            } else {
                self.send(&message).await?;
            }
        }
        Ok(())
    }

    /// Returns the messages that are fit to be passed on.
    fn open_batch(&self, mut messages: Vec<Value>) -> Vec<Value> {
        let mut batch = Batch::default();
        messages.retain(|message| {
            let parsed = serde_json::from_value(message.clone());
            match parsed {
                Ok(ClientJsonRpcMessage::Request(_)) => batch.awaited.push(message["id"].clone()),
                Ok(_) => {}
                Err(_) => batch.answers.push(invalid()),
            }
            parsed.is_ok()
        });
        self.batches.lock().push(batch);
        messages
    }

    /// Returns whether a batch was waiting for the request with this id.
    fn settle(&self, id: &Value, answer: Option<&Value>) -> bool {
        for batch in self.batches.lock().iter_mut() {
            if let Some(index) = batch.awaited.iter().position(|awaited| awaited == id) {
                batch.awaited.remove(index);
                batch.answers.extend(answer.cloned());
                return true;
            }
        }
        false
    }

    async fn send_finished_batches(&self) -> io::Result<()> {
        let finished = Vec::from_iter(self.batches.lock().extract_if(.., |batch| batch.awaited.is_empty()));
        for batch in finished.into_iter().filter(|batch| !batch.answers.is_empty()) {
            self.send(&batch.answers.into()).await?;
        }
        Ok(())
    }

    async fn send(&self, message: &Value) -> io::Result<()> {
        let mut output = self.output.lock().await;
        output.write_all(format!("{message}\n").as_bytes()).await?;
        output.flush().await
    }
}

fn invalid() -> Value {
    refusal(-32600, "Invalid request")
}

fn refusal(code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": message}})
}
