//! OAuth, against a mock that is an MCP server and its own issuer.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Ran, World, assert_has};

#[derive(Default)]
struct Issuer {
    base: String,
    page: Option<&'static str>,
    challenge: String,
    /// How many tokens it has given. Only the latest access token and refresh token work.
    issued: u32,
    has_expired: bool,
    is_revoked: bool,
    /// The path and the `authorization` of each request.
    heard: Vec<(String, String)>,
}

type Mock = Arc<Mutex<Issuer>>;

fn query(text: &str) -> HashMap<String, String> {
    Url::parse(&format!("x:?{text}")).unwrap().query_pairs().into_owned().collect()
}

impl Issuer {
    fn answer(&mut self, method: &str, path: &str, authorization: &str, body: &str) -> (u16, Value) {
        self.heard.push((path.into(), authorization.into()));
        let base = self.base.clone();
        match path {
            "/about" => (200, json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]})),
            "/.well-known/oauth-authorization-server" => {
                let page = self.page.map_or(format!("{base}/authorize"), Into::into);
                let metadata = json!({
                    "issuer": base, "authorization_endpoint": page, "token_endpoint": format!("{base}/token"),
                    "registration_endpoint": format!("{base}/register"), "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                });
                (200, metadata)
            }
            "/register" => {
                let asked: Value = serde_json::from_str(body).unwrap();
                (201, json!({"client_id": "registered", "redirect_uris": asked["redirect_uris"]}))
            }
            "/token" => self.token(&query(body)),
            "/mcp" | "/other" if self.has_expired || authorization != format!("Bearer access-{}", self.issued) => {
                (401, json!({}))
            }
            "/mcp" | "/other" if method == "POST" => call(&serde_json::from_str(body).unwrap()),
            "/mcp" => (405, json!({})),
            _ => (404, json!({})),
        }
    }

    fn token(&mut self, form: &HashMap<String, String>) -> (u16, Value) {
        let is_proven = match form.get("code_verifier") {
            Some(verifier) => BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)) == self.challenge,
            None => !self.is_revoked && form["refresh_token"] == format!("refresh-{}", self.issued),
        };
        if !is_proven || form["resource"] != format!("{}/mcp", self.base) {
            return (400, json!({"error": "invalid_grant"}));
        }
        (self.issued, self.has_expired) = (self.issued + 1, false);
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", self.issued));
        (200, json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}))
    }
}

/// A server that has only MCP 2026-07-28.
fn call(request: &Value) -> (u16, Value) {
    let mut result = match request["method"].as_str().unwrap() {
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
        "tools/list" => json!({"tools": [{"name": "hi", "inputSchema": {}}]}),
        "tools/call" => json!({"content": [{"type": "text", "text": "hello"}]}),
        _ => {
            return (
                400,
                json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32020, "message": "too old"}}),
            );
        }
    };
    (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
    (200, json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
}

fn serve(mock: &Mock, stream: &TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head = Vec::from_iter((&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = String::new();
    reader.take(header("content-length: ").parse().unwrap_or(0)).read_to_string(&mut body).ok()?;
    let mut first = head.first()?.split(' ');
    let mut issuer = mock.lock();
    let (status, answer) = issuer.answer(first.next()?, first.next()?, header("authorization: "), &body);
    let challenge = format!("www-authenticate: Bearer resource_metadata=\"{}/about\"", issuer.base);
    let head = format!("HTTP/1.1 {status} X\r\n{challenge}\r\ncontent-type: application/json\r\nconnection: close");
    write!(&*stream, "{head}\r\ncontent-length: {}\r\n\r\n{answer}", answer.to_string().len()).ok()
}

fn world_with_mock() -> (World, Mock) {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let base = format!("http://{}", listener.local_addr().unwrap());
    let server = |path| json!({"url": format!("{base}/{path}"), "start-timeout": 120});
    world.config(json!({"mcp-servers": {"wiki": server("mcp"), "other": server("other")}}).to_string());
    let mock = Mock::new(Issuer { base, ..Issuer::default() }.into());
    let served = mock.clone();
    std::thread::spawn(move || listener.incoming().for_each(|stream| _ = serve(&served, &stream.unwrap())));
    (world, mock)
}

/// Starts to sign in, and returns the address to which the issuer would send the browser back, less its outcome.
fn begin(world: &World, mock: &Mock, flags: &[&str]) -> (Child, String) {
    let mut command = world.command(&[&["mcp", "login", "wiki"], flags].concat());
    let mut child = command.env("BROWSER", "true").env("SECRET", "hush").stdin(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let page = said.find(|line| line.starts_with("http") || line.starts_with("remit:")).unwrap();
    let asked = query(page.split_once('?').unwrap_or_else(|| panic!("{page}")).1);
    mock.lock().challenge.clone_from(&asked["code_challenge"]);
    (child, format!("{}?state={}", asked["redirect_uri"], asked["state"]))
}

fn browse(address: &str) -> String {
    let (host, path) = address.trim_start_matches("http://").split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    write!(stream, "GET /{path} HTTP/1.1\r\nhost: {host}\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}

fn end(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn greet(world: &World) -> Ran {
    world.remit(&["tool", "--allow", "tool=any", "mcp__wiki__hi", "{}"])
}

#[test]
fn a_login_is_used_renewed_kept_from_other_servers_and_forgotten() {
    let (world, mock) = world_with_mock();
    assert_has(&greet(&world).exits(1).stderr, "remit mcp login wiki");
    let (login, back) = begin(&world, &mock, &[]);
    assert_has(&browse(&format!("{back}-forged&code=1")), "not the sign-in");
    assert_has(&browse(&format!("{back}&code=1")), "return to Remit");
    end(login).exits(0);
    assert_eq!(greet(&world).exits(0).json()["output"], "hello");

    for issued in [2, 3] {
        mock.lock().has_expired = true;
        greet(&world).exits(0);
        assert_eq!(mock.lock().issued, issued);
    }
    assert!(mock.lock().heard.iter().all(|(path, authorization)| path == "/mcp" || authorization.is_empty()));

    assert_has(&world.remit(&["mcp", "logout", "wiki"]).exits(0).stderr, "Signed out");
    assert_has(&greet(&world).exits(1).stderr, "remit mcp login wiki");
}

#[test]
fn no_tool_can_read_the_tokens_and_a_revoked_login_says_what_to_do() {
    let (world, mock) = world_with_mock();
    let (login, back) = begin(&world, &mock, &["--client-id", "mine", "--client-secret-env", "SECRET"]);
    writeln!(login.stdin.as_ref().unwrap(), "{back}&code=1").unwrap();
    end(login).exits(0);
    let file = std::fs::read_dir(world.remit_home.join("mcp-logins")).unwrap().flatten().map(|file| file.path());
    let file = file.into_iter().find(|file| file.extension().unwrap() == "json").unwrap();
    assert_has(&world.read(&file), "access-1");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for (tool, args) in
        [("Read", json!({"path": file})), ("Bash", json!({"command": format!("cat {}", file.display())}))]
    {
        let allow = format!("bash,read={}", world.root.path().display());
        let ran = world.remit(&["tool", "--allow", &allow, tool, &args.to_string()]).exits(1);
        assert!(!format!("{ran:?}").contains("access-1"));
    }

    mock.lock().has_expired = true;
    greet(&world).exits(0);
    let renewal = mock.lock().heard.iter().rfind(|(path, _)| path == "/token").unwrap().1.clone();
    assert_eq!(renewal, "Basic bWluZTpodXNo");
    let mut issuer = mock.lock();
    (issuer.has_expired, issuer.is_revoked) = (true, true);
    drop(issuer);
    assert_has(&greet(&world).exits(1).stderr, "remit mcp login wiki");
}

#[test]
fn a_refusal_or_a_page_that_is_no_web_page_ends_the_login() {
    let (world, mock) = world_with_mock();
    let (login, back) = begin(&world, &mock, &[]);
    browse(&format!("{back}&error=access_denied"));
    assert_has(&end(login).exits(1).stderr, "access_denied");

    mock.lock().page = Some("file:///sign-in");
    let ran = Ran::from(world.command(&["mcp", "login", "wiki"]).env("BROWSER", "true").output().unwrap()).exits(1);
    assert!(!ran.stderr.contains("Open this page"), "{ran:?}");
    assert_has(&world.remit(&["mcp", "login", "nobody"]).exits(2).stderr, "no MCP server named nobody");
    assert!(
        !world.remit_home.join("mcp-logins").read_dir().is_ok_and(|mut files| files.any(|file| file
            .unwrap()
            .path()
            .extension()
            .unwrap()
            == "json"))
    );
}
