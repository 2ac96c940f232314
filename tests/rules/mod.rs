//! Denies, an organisation's policy, hooks, and repositories that were laid out for another host.

mod claude;
mod denies;
mod hooks;
mod policy;
mod property;
mod trust;

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Ran, World};

/// An MCP server whose tools `run` and `other` evaluate their argument, and answer with what that printed.
const SERVER: &str = r#"
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"run","inputSchema":{}},{"name":"other","inputSchema":{}}]}' ;;
    *) [[ $line =~ \"script\":\"([^\"]*)\" ]]
       result='{"content":[{"type":"text","text":"'$(eval "${BASH_REMATCH[1]}" 2>&1 | tr -d '[:cntrl:]"\\')'"}]}' ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
done"#;

impl World {
    fn script(&self, path: impl AsRef<Path>, body: &str) -> &Self {
        self.write(&path, format!("#!/bin/bash\n{body}\n"));
        std::fs::set_permissions(self.workspace.join(path), std::fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Runs `script` in the workspace, as the user.
    fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.workspace).env("HOME", &self.home);
        Ran::from(command.output().unwrap()).exits(0).stdout
    }

    fn commit_all(&self) -> &Self {
        self.sh("git init -q; git config user.name T; git config user.email t@example.com; git add -A; git commit -qm first");
        self
    }

    fn has(&self, path: &str) -> bool {
        self.workspace.join(path).exists()
    }

    /// One call with no model. Returns its result.
    fn call(&self, flags: &[&str], tool: &str, arguments: Value) -> Value {
        let ran = self.remit(&[flags, &["tool", tool, &arguments.to_string()]].concat());
        assert!(!ran.stdout.is_empty(), "{ran:?}");
        ran.json()
    }

    /// What a command printed, and what the sandbox had to say.
    fn bash(&self, flags: &[&str], command: &str) -> String {
        let flags = [&["--allow", "bash"], flags].concat();
        self.call(&flags, "Bash", json!({"command": command}))["output"].as_str().unwrap().into()
    }

    /// The executable, in a mount namespace where `/etc/remit` is this world's `etc/remit`.
    fn managed(&self, args: &[&str]) -> Command {
        let plain = self.command(args);
        let mount = r#"mount -t overlay overlay -o "lowerdir=$0:/etc" /etc && exec "$@""#;
        let mut command = Command::new("unshare");
        command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        command.args(["--mount", "sh", "-c", mount]).arg(self.root.path().join("etc"));
        command.arg(plain.get_program()).args(args).current_dir(&self.workspace).env_clear();
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn policy(&self, yaml: impl AsRef<[u8]>) -> &Self {
        self.write(self.root.path().join("etc/remit/policy.yaml"), yaml)
    }

    fn under_policy(&self, args: &[&str]) -> Ran {
        self.managed(args).output().unwrap().into()
    }
}

/// A `hooks` setting with one command.
fn hooks(event: &str, matcher: &str, command: &str) -> Value {
    json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]})
}

/// A server on this machine that answers every request with `REACHED`. Returns its port.
fn web_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\nConnection: close\r\n\r\nREACHED");
        }
    });
    port
}

/// A command that asks the server at `port`, both directly and through the proxy.
fn fetch(port: u16) -> String {
    let request = format!("printf 'GET http://127.0.0.1:{port}/ HTTP/1.1\\r\\n\\r\\n' >&3; cat <&3");
    format!("for port in {port} ${{HTTP_PROXY##*:}}; do ({request}) 3<>/dev/tcp/127.0.0.1/$port; done")
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "`{part}` is in:\n{text}");
}
