//! Headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::World;

/// What every expression may use.
const HELPERS: &str = "
    const all = selector => [...document.querySelectorAll(selector)];
    const openAll = () => all('details').forEach(details => details.open = true);
    const follow = async link => {
        await new Promise(resolve => { onhashchange = resolve; link.click(); });
        await new Promise(requestAnimationFrame);
        const target = document.querySelector(':target'), {top} = target.getBoundingClientRect();
        return target.checkVisibility() && top >= 0 && top < innerHeight && target.innerText;
    };";

pub struct Chromium {
    process: Child,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
}

impl Chromium {
    pub fn start(world: &World) -> Self {
        let mut process = Command::new("sh")
            .args(["-c", "exec timeout 200 chromium \"$@\" 3<&0 4>&1 >/dev/null 2>&1", "sh", "--remote-debugging-pipe"])
            .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
            .args(["--disable-background-networking", "--disable-component-update"])
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", world.home.join("chromium").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut browser = Self { messages: BufReader::new(process.stdout.take().unwrap()), process, session: None };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        browser
    }

    /// Loads `page` at this width and in this colour scheme, and returns the value of `expression` there.
    pub fn inspect(&mut self, world: &World, page: &str, width: u32, scheme: &str, expression: &str) -> Value {
        let name = format!("{width}-{scheme}.html");
        let url = format!("file://{}", world.write(&name, page).workspace.join(&name).display());
        let screen = json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        self.call("Page.navigate", json!({"url": url}));
        let loaded = "document.readyState == 'complete' || await new Promise(resolve => onload = resolve)";
        let expression = format!("(async () => {{ {loaded}; {HELPERS} return {expression}; }})()");
        let arguments = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut reply = self.call("Runtime.evaluate", arguments);
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": parameters});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        let messages = (&mut self.messages).split(0).map(|bytes| serde_json::from_slice::<Value>(&bytes.unwrap()));
        let mut reply = messages.flatten().find(|message| message["id"] == 1).expect("chromium is on PATH and answers");
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }
}

/// Chromium ends when its pipe closes, which waiting does.
impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
