//! What goes with a prompt from outside the workspace: piped input, and images that the user names.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use remit::Host;
use remit::catalog::decode;
use remit::protocol::Content;
use remit::sandbox::Workspace;
use remit::sandbox::workspace::Deny;
use rustix::event::{PollFd, PollFlags, poll};

use crate::exit::usage;
use crate::options::Options;

const MAX_BYTES: u64 = 16 << 20;
/// How long a pipe may take to begin. CI and other programs often leave one open that they never write to.
const PATIENCE: Duration = Duration::from_secs(3);

/// All of stdin, however long that takes.
pub fn read_stdin() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| usage(format!("stdin: {error}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(usage(format!("stdin is over {} MB; put it in a file that the agent can read", MAX_BYTES >> 20)));
    }
    Ok(decode(&bytes))
}

/// What is piped in beside a prompt. Unless it `must_wait`, a pipe that stays silent is given up.
pub fn piped(must_wait: bool) -> anyhow::Result<Vec<Content>> {
    if !must_wait && io::stdin().is_terminal() {
        return Ok(vec![]);
    }
    if !must_wait && poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&PATIENCE.try_into()?))? == 0 {
        let (seconds, remedy) = (PATIENCE.as_secs(), "Add --stdin to wait for it, or </dev/null not to wait at all");
        let _ =
            writeln!(io::stderr(), "remit: stdin was silent for {seconds} s, so the model does not get it. {remedy}.");
        return Ok(vec![]);
    }
    let text = read_stdin()?;
    Ok(if text.trim().is_empty() { vec![] } else { labelled("stdin", Content::text(text)) })
}

/// The files of `--image`.
pub fn images(options: &Options, host: &Host) -> anyhow::Result<Vec<Content>> {
    let paths = &options.images;
    if paths.is_empty() {
        return Ok(vec![]);
    }
    // They are read before there is a session, and are held to its denies all the same.
    let (root, mut policy) = (options.workspace()?, host.policy());
    policy.denies.extend(host.project_rules(&root)?.denies);
    policy.denies.extend(options.deny.iter().map(|denied| Deny::new(denied.clone(), "--deny")));
    let workspace = &Workspace::open(&root, policy)?;
    let attach =
        |path: &PathBuf| image(path, workspace).map_err(|error| usage(format!("--image {}: {error}", path.display())));
    Ok(paths.iter().map(attach).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The image at `path`, under its name.
#[expect(clippy::disallowed_methods, reason = "the user's own choice of file, which is sent only if it is an image")]
pub fn image(path: &Path, workspace: &Workspace) -> anyhow::Result<Vec<Content>> {
    workspace.refuse_denied(&std::path::absolute(path)?)?;
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let image = remit::tools::files::image(&bytes);
    let image = image.ok_or_else(|| anyhow::anyhow!("it is not a PNG, JPEG, GIF or WebP image"))??;
    Ok(labelled(&path.display().to_string(), image))
}

/// In the form that a mention has, so that it is shown like one.
fn labelled(name: &str, content: Content) -> Vec<Content> {
    vec![Content::text(format!("[@{name}]")), content]
}
