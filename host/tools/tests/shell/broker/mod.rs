//! The broker: that its calls behave as the kernel's do, and that no race or trick gets past it.
//!
//! Every file, socket and server that these aim at is the test's own.

mod calls;
mod races;
mod shared;
mod sockets;

use libtest_mimic::Trial;

pub fn all() -> Vec<Trial> {
    [calls::all, races::all, shared::all, sockets::all].iter().flat_map(|suite| suite()).collect()
}

/// A command that runs `script`.
fn python(script: &str) -> String {
    format!(
        "python3 - <<'END'\nimport ctypes, errno, os, signal, socket, subprocess, sys, threading, time\n{script}\nEND"
    )
}
