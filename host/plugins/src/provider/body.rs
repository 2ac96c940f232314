//! Reads a response's body in batches, with secrets blotted out.

use std::time::Duration;

use remit_protocol::{ErrorKind, ProviderError};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::scrub::Scrubber;
use crate::http::describe;

const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const BATCH_BYTES: usize = 64 << 10;
/// How long a batch waits for more. A fast stream then costs one call into the adapter for hundreds of events.
const BATCH_WINDOW: Duration = Duration::from_millis(1);
/// How long a finished reply waits for the end of its body, which lets the connection be used again.
const LINGER: Duration = Duration::from_millis(100);

type Batch = Result<Vec<u8>, ProviderError>;

/// Dropping it abandons the response.
pub struct Body {
    batches: mpsc::Receiver<Batch>,
    _reader: AbortOnDropHandle<()>,
}

impl Body {
    /// Reads on a task of its own: hyper hands over one chunk at a time, which is cheap only between two tasks of one
    /// thread, and the next batch can gather while the adapter decodes this one.
    pub fn read(response: reqwest::Response, scrubber: Scrubber, idle_timeout: Duration) -> Self {
        let (sender, batches) = mpsc::channel(1);
        let reader = async move {
            if let Err(error) = pump(response, scrubber, idle_timeout, &sender).await {
                let _ = sender.send(Err(error)).await;
            }
        };
        Self { batches, _reader: AbortOnDropHandle::new(tokio::spawn(reader)) }
    }

    pub async fn next(&mut self) -> Option<Batch> {
        self.batches.recv().await
    }

    pub async fn finish(mut self) {
        let _ = timeout(LINGER, async { while self.next().await.is_some() {} }).await;
    }
}

async fn pump(
    mut response: reqwest::Response,
    mut scrubber: Scrubber,
    idle_timeout: Duration,
    sender: &mpsc::Sender<Batch>,
) -> Result<(), ProviderError> {
    let is_reply = response.status().is_success();
    let mut room = if is_reply { MAX_REPLY_BYTES } else { MAX_ERROR_BYTES };
    loop {
        let mut batch = Vec::new();
        let mut more =
            timeout(idle_timeout, append(&mut response, &mut batch)).await.map_err(|_| stalled(idle_timeout))?;
        let gather = async {
            while matches!(more, Ok(true)) && batch.len() < BATCH_BYTES {
                more = append(&mut response, &mut batch).await;
            }
        };
        let _ = timeout(BATCH_WINDOW, gather).await;

        room = room.saturating_sub(batch.len());
        // What is held back is let go only at the true end: a body that is cut short may stop inside a secret.
        let batch = scrubber.pass(batch, matches!(more, Ok(false)));
        if !batch.is_empty() && sender.send(Ok(batch)).await.is_err() {
            return Ok(());
        }
        match more {
            Ok(true) if room > 0 => {}
            Ok(true) if is_reply => {
                let message = format!("the response passed the limit of {} MiB", MAX_REPLY_BYTES >> 20);
                return Err(ProviderError::new(ErrorKind::InvalidRequest, message));
            }
            Err(error) if is_reply => {
                let message = format!("the reply was cut off before its end: {}", describe(error));
                return Err(ProviderError::new(ErrorKind::Network, message));
            }
            _ => return Ok(()),
        }
    }
}

/// Whether there may be more.
async fn append(response: &mut reqwest::Response, batch: &mut Vec<u8>) -> reqwest::Result<bool> {
    Ok(response.chunk().await?.map(|chunk| batch.extend_from_slice(&chunk)).is_some())
}

pub fn stalled(idle_timeout: Duration) -> ProviderError {
    let message = format!("the server sent nothing for {idle_timeout:?}; if it is only slow, raise idle-timeout");
    ProviderError::new(ErrorKind::Network, message)
}
