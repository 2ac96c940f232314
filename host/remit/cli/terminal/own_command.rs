//! `!command`: the user's own command, with their environment and no sandbox. No model or tool can reach this.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use remit::Host;
use remit::protocol::text::head_and_tail;
use remit::tools::{LatestOutput, plain_output};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

/// How much of the output joins the conversation.
const MAX_CHARS: usize = 30_000;
/// Of endless output, the first and the last this many bytes are held.
const HELD_BYTES: usize = 1 << 20;
/// A shorter value is a placeholder, and hiding it would only garble the output.
const MIN_KEY_BYTES: usize = 8;

pub struct OwnCommand {
    pub text: String,
    pub folder: PathBuf,
    /// Values that must reach neither the log nor a model.
    pub keys: Vec<String>,
    pub latest: LatestOutput,
}

/// The model providers' keys that are in the environment.
pub fn keys(host: &Host) -> Vec<String> {
    let configured = host.config.providers.values().filter_map(|provider| provider.api_key_env.as_deref());
    let names = remit::plugins::key_variables().into_iter().map(str::to_owned).chain(configured.map(str::to_owned));
    names.flat_map(std::env::var).map(|key| key.trim().to_owned()).filter(|key| key.len() >= MIN_KEY_BYTES).collect()
}

impl OwnCommand {
    /// Returns what it printed, and its exit code unless a signal ended it.
    #[expect(clippy::disallowed_methods, reason = "the user typed this command")]
    pub async fn run(&self, cancel: &CancellationToken) -> io::Result<(String, Option<i32>)> {
        let (reader, writer) = io::pipe()?;
        let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into());
        // A group of its own, so that Esc reaches all that it starts.
        let mut child = tokio::process::Command::new(shell)
            .args(["-c", &self.text])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let (mut reader, mut buffer) = (pipe::Receiver::from_owned_fd(reader.into())?, vec![0; 64 << 10]);
        let (mut printed, mut is_open) = (Vec::new(), true);
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                () = cancel.cancelled() => {
                    group.into_iter().try_for_each(|group| kill_process_group(group, Signal::KILL))?;
                    break child.wait().await?;
                }
                length = reader.read(&mut buffer), if is_open => {
                    let bytes = &buffer[..length?];
                    is_open = !bytes.is_empty();
                    self.latest.add(bytes);
                    hold(&mut printed, bytes);
                }
            }
        };
        // What it left running may keep the pipe open, so only what is there already is read.
        let length = rustix::io::read(&reader, &mut buffer[..]).unwrap_or(0);
        hold(&mut printed, &buffer[..length]);
        Ok((self.for_the_conversation(&printed), status.code()))
    }

    fn for_the_conversation(&self, printed: &[u8]) -> String {
        let text = self.keys.iter().fold(plain_output(printed), |text, key| text.replace(key, "[a provider's key]"));
        head_and_tail(&text, MAX_CHARS, |_| "\n[the middle was cut]\n".into()).into()
    }
}

fn hold(printed: &mut Vec<u8>, bytes: &[u8]) {
    printed.extend(bytes);
    if printed.len() > 3 * HELD_BYTES {
        printed.drain(HELD_BYTES..printed.len() - HELD_BYTES);
    }
}
