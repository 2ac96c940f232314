//! Replies that arrive a piece at a time.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::pty::*;
use super::{assert_lacks, assert_once, between};
use crate::support::{World, assert_has};

/// A model server whose every event the test sends by hand.
pub struct Stream(TcpListener);

pub struct Response(TcpStream);

impl Stream {
    pub fn serve() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn for_world(world: &World) -> Self {
        let stream = Self::serve();
        let url = stream.origin();
        world.config(format!("model: slow/model\nproviders:\n  slow: {{adapter: openai-chat, base-url: '{url}'}}\n"));
        stream
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// The next request's head, and its open response.
    pub fn accept(&self) -> (String, Response) {
        self.0.set_nonblocking(true).unwrap();
        let mut accepted = None;
        crate::support::wait_until("a request comes", || self.0.accept().map(|it| accepted = Some(it.0)).is_ok());
        let mut socket = accepted.unwrap();
        let (mut reader, mut head) = (BufReader::new(&socket), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let length = between(&head, "content-length: ", "\r").replace("content-length: ", "").parse().unwrap();
        reader.read_exact(&mut vec![0; length]).unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").unwrap();
        (head, Response(socket))
    }
}

impl Response {
    pub fn event(&mut self, data: impl ToString) {
        self.0.write_all(format!("data: {}\n\n", data.to_string()).as_bytes()).unwrap();
    }

    fn delta(&mut self, delta: Value) {
        self.event(json!({"choices": [{"index": 0, "delta": delta}]}));
    }

    fn say(&mut self, text: &str) {
        self.delta(json!({"content": text}));
    }

    fn finish(mut self) {
        self.event(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}));
        self.event("[DONE]");
    }
}

const PIECES: [&str; 22] = [
    "\n",
    "\n\n",
    "\n\n",
    "\n- ",
    "\n1. ",
    "\n   ",
    "\n    ",
    "\n> ",
    "\n# ",
    "\n```\n",
    "\n```py\n",
    "\n---\n",
    "\n===\n",
    "\n| a | b |\n|-|-|\n| ",
    "**",
    "`",
    " some more words that fill up a line ",
    "日本語",
    "\t",
    "\n[ref]: /url\n",
    " [ref] ",
    "\n<div>\n",
];

#[test]
fn random_markdown_streamed_in_pieces_leaves_what_the_stored_session_shows() {
    let world = World::new();
    let stream = Stream::for_world(&world);
    let terminal = Terminal::sized(&world, &[], 100, 20);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..6 {
        terminal.send(&format!("round {round}"));
        let (_, mut reply) = stream.accept();
        reply.delta(json!({"reasoning_content": "A thought."}));
        for step in 0..15 {
            let pieces: String = (0..random.usize(1..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            let mark = format!("m{round}x{step}x");
            reply.say(&format!("{pieces}{mark}"));
            terminal.sees(&mark);
        }
        reply.finish();
        terminal.sees(IDLE);
    }
    let stored = world.remit(&["show"]).exits(0).stdout;
    let stored = Vec::from_iter(stored.lines().map(str::trim_end)).join("\n");
    assert_eq!(between(&terminal.history(), "› round 0", IDLE), between(&stored, "› round 0", IDLE));
}

#[test]
fn finished_paragraphs_reach_the_scrollback_while_the_rest_streams() {
    let world = World::new();
    let stream = Stream::for_world(&world);
    let terminal = Terminal::sized(&world, &[], 60, 12);
    terminal.send("write");
    let (_, mut reply) = stream.accept();
    (1..=20).for_each(|number| reply.say(&format!("Paragraph {number}.\n\n")));
    reply.say("Half a sen");
    terminal.sees("Half a sen");
    assert_has(&terminal.history(), "Paragraph 1.");
    terminal.press(ESC).settles_on("Interrupted.");
    assert_once(&terminal.history(), "Paragraph 1.");
    assert_once(&terminal.history(), "Half a sen");
}

#[test]
fn a_retry_drops_the_unfinished_text_and_prints_the_new_reply_whole() {
    let world = World::new();
    let stream = Stream::for_world(&world);
    let terminal = Terminal::open(&world, &[]);
    terminal.send("write");
    let (_, mut cut) = stream.accept();
    cut.say("Opening.\n\nVoid line\nand more");
    terminal.sees("and more");
    drop(cut);
    let (_, mut reply) = stream.accept();
    reply.say("Opening.\n\nThe real end.");
    reply.finish();
    let screen = terminal.settles_on("The real end.");
    assert_has(between(&screen, "Retrying", IDLE), "Opening.\n\nThe real end.");
    assert_lacks(&screen, "Void");
}
