//! What a headless run shows on stderr: moving progress on a terminal, and plain lines in a log.

mod log;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::Mutex;
use remit::protocol::text::visible;
use remit::protocol::{Event, EventKind, RunResult};

use crate::view::text::style::{FAINT, Paint, STRONG};
use crate::view::text::{Feed, Level, PROGRESS_INTERVAL, Page, Region, Size};
use crate::view::{End, Reply, Row, View, words};

#[derive(Clone)]
pub struct Progress {
    paint: Paint,
    began: u64,
    painter: Arc<Mutex<Option<Painter>>>,
}

/// On a terminal, the thread that draws, so that a slow terminal never holds up an agent.
type Painter = (Sender<Event>, JoinHandle<()>);

impl Progress {
    /// The parent's rows, and a line or two for each delegate.
    pub fn new() -> Self {
        Self::at(Level::Outline)
    }

    /// Also each delegate's brief, steps and report.
    pub fn detailed() -> Self {
        Self::at(Level::Steps)
    }

    fn at(level: Level) -> Self {
        let paint = Paint::of(&io::stderr());
        let painter = (paint != Paint::None).then(|| {
            let (sender, events) = mpsc::channel();
            (sender, std::thread::spawn(move || draw_until_closed(&events, paint, level)))
        });
        Self { paint, began: words::now(), painter: Arc::new(painter.into()) }
    }

    pub fn show(&self, event: &Event) {
        if self.paint == Paint::None {
            return log::line(event).into_iter().for_each(|line| print(&line));
        }
        let mut painter = self.painter.lock();
        if let Some((events, _)) = &*painter {
            let _ = events.send(event.clone());
        }
        // The answer is printed next, so the moving lines must be gone.
        if let Some((events, thread)) = painter.take_if(|_| matches!(event.kind, EventKind::Result(_))) {
            drop(events);
            let _ = thread.join();
        }
    }

    /// Ends the display, after the answer has been printed.
    pub fn finish(&self, result: &RunResult) {
        let end = End { result: result.clone(), elapsed: words::now().saturating_sub(self.began) };
        if self.paint == Paint::None {
            return print(&log::ending(&end));
        }
        let mut page = Page::scrolling(Size::of(io::stderr()).columns);
        page.blank();
        page.end(&end);
        print(&self.paint.text(&page.lines));
    }
}

/// Says what is about to run.
pub fn introduce(title: &str, about: &str, prompt: &str) {
    let mut page = Page::scrolling(Size::of(io::stderr()).columns);
    page.say(title, STRONG);
    page.say(about, FAINT);
    page.blank();
    page.request(prompt, STRONG, true);
    print(&Paint::of(&io::stderr()).text(&page.lines));
}

/// An answer as it goes to stdout: laid out for a terminal, and otherwise, or if it is JSON, as it was written.
pub fn answer(text: &str) -> String {
    let paint = Paint::of(&io::stdout());
    if paint == Paint::None || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
        // Escaped in a pipe too, since CI logs and pagers obey escapes.
        return format!("{}\n", visible(text));
    }
    let mut page = Page::scrolling(Size::of(io::stdout()).columns);
    page.markdown(text);
    paint.text(&page.lines)
}

fn print(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn draw_until_closed(events: &Receiver<Event>, paint: Paint, level: Level) {
    let (mut view, mut feed, mut region) = (View::default(), Feed::new(level, 0), Region::new(paint));
    // The answer goes to stdout, and the summary comes after it.
    let wanted = |row: &Row| match row {
        Row::Reply(reply) => !reply.is_answer,
        Row::Prompt(_) | Row::End(_) => false,
        _ => true,
    };
    let began = words::now();
    loop {
        let is_over = !take_for_a_while(events, &mut view);
        let size = Size::of(io::stderr());
        let mut printed = Page::scrolling(size.columns);
        feed.print_rows(&view, &mut printed, wanted);
        if is_over {
            // A line between the steps and the answer.
            if let [before @ .., Row::Reply(Reply { is_answer: true, .. }), Row::End(_)] = &view.root().rows[..]
                && before.iter().any(wanted)
            {
                printed.blank();
            }
            return print(&region.frame(size, &printed.lines, vec![], (0, 0)));
        }
        let (mut live, now) = (feed.progress(&view, Size { rows: size.rows.saturating_sub(4), ..size }), words::now());
        let facts = format!("Working · {} · {}", words::duration(now.saturating_sub(began)), words::cost(&view.spent));
        live.working(now, &facts);
        live.blank();
        let cursor = (live.lines.len() - 1, 0);
        print(&region.frame(size, &printed.lines, live.lines, cursor));
    }
}

/// Applies events until the next frame is due. False once there will be no more.
fn take_for_a_while(events: &Receiver<Event>, view: &mut View) -> bool {
    let due = Instant::now() + PROGRESS_INTERVAL;
    while let Some(left) = due.checked_duration_since(Instant::now()) {
        match events.recv_timeout(left) {
            Ok(event) => view.apply(event),
            Err(error) => return error == RecvTimeoutError::Timeout,
        }
    }
    true
}
