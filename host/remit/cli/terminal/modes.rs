//! The terminal's modes, which are put back however the program ends.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};

static IS_RAW: AtomicBool = AtomicBool::new(false);
static IS_FULL_SCREEN: AtomicBool = AtomicBool::new(false);
static IS_LENT: AtomicBool = AtomicBool::new(false);

/// Whether another program has the terminal, so that Ctrl-C there is meant for that.
pub fn is_lent() -> bool {
    IS_LENT.load(Ordering::SeqCst)
}

/// While this lives, keys arrive one by one and pastes arrive whole.
pub struct Modes(());

impl Modes {
    /// A panic on any thread restores the terminal, so that its message can be read, and then calls `after_panic`.
    pub fn enter(after_panic: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            after_panic();
        }));
        let modes = Self(());
        set()?;
        Ok(modes)
    }

    pub fn are_set(&self) -> bool {
        IS_RAW.load(Ordering::SeqCst)
    }

    pub fn set_full_screen(&self, wanted: bool) -> io::Result<()> {
        set_full_screen(wanted)
    }

    /// Puts the terminal back as it was while `program` runs.
    pub fn lend<T>(&self, program: impl FnOnce() -> T) -> io::Result<T> {
        IS_LENT.store(true, Ordering::SeqCst);
        restore();
        let result = program();
        // The runtime's thread takes in signals before it fires timers, so it has then seen any that was the program's.
        let caught_up = tokio::spawn(tokio::time::sleep(Duration::from_millis(20)));
        tokio::runtime::Handle::current().block_on(caught_up)?;
        set()?;
        IS_LENT.store(false, Ordering::SeqCst);
        Ok(result)
    }

    /// Stops as Ctrl-Z would, and returns when the shell brings the program back.
    pub fn suspend(&self) -> io::Result<()> {
        restore();
        // Sent from the runtime's thread, which is the main one: the kernel stops that thread first, so the call returns
        // only after the stop. From any other thread it would return before.
        let stop = tokio::spawn(async { rustix::process::kill_current_process_group(rustix::process::Signal::TSTP) });
        tokio::runtime::Handle::current().block_on(stop)??;
        set()
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        restore();
    }
}

fn set() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_RAW.store(true, Ordering::SeqCst);
    // Where the terminal knows this flag, Shift-Enter differs from Enter.
    let keys = PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES);
    execute!(io::stdout(), EnableBracketedPaste, EnableFocusChange, keys)
}

fn set_full_screen(wanted: bool) -> io::Result<()> {
    match (IS_FULL_SCREEN.swap(wanted, Ordering::SeqCst), wanted) {
        (false, true) => execute!(io::stdout(), EnterAlternateScreen, cursor::MoveTo(0, 0)),
        (true, false) => execute!(io::stdout(), LeaveAlternateScreen),
        _ => Ok(()),
    }
}

// Errors are ignored: the terminal may be gone.
fn restore() {
    if IS_RAW.swap(false, Ordering::SeqCst) {
        let _ = set_full_screen(false);
        let _ = execute!(
            io::stdout(),
            PopKeyboardEnhancementFlags,
            DisableFocusChange,
            DisableBracketedPaste,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}
