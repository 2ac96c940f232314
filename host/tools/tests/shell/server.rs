//! A web server on the machine's loopback, which serves a folder and counts its visitors.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Server {
    pub port: u16,
    visits: Arc<AtomicUsize>,
}

impl Server {
    pub fn new(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), visits: Arc::default() };
        let visits = server.visits.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                visits.fetch_add(1, Ordering::SeqCst);
                let folder = folder.clone();
                std::thread::spawn(move || answer(client, &folder));
            }
        });
        server
    }

    pub fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}

fn answer(mut client: TcpStream, folder: &Path) -> Option<()> {
    let head: Vec<_> =
        BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = folder.join(head.first()?.split([' ', '?']).nth(1)?.trim_start_matches('/'));
    let (kind, file) =
        if path.is_dir() { ("text/html", path.join("index.html")) } else { ("application/octet-stream", path) };
    let (status, body) = std::fs::read(file).map_or(("404 Not Found", vec![]), |body| ("200 OK", body));
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.write_all(&[head.into_bytes(), body].concat()).ok()
}
