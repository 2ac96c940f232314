//! A command that is stopped gets the chance to put things back, as after Ctrl-C.

use libtest_mimic::Trial;
use remit_protocol::Code;
use serde_json::json;

use crate::support::{Bench, assert_has, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: a_program_may_tidy_up_after_its_shell_has_died, what_ignores_the_interruption_is_killed;
    }
}

fn a_program_may_tidy_up_after_its_shell_has_died(bench: Bench) {
    let ready = bench.tools().workspace().scratch().unwrap().path().join("ready");
    // The first perl dies of the signal, as git does while its hook runs.
    let hook = format!(
        "$SIG{{INT}} = sub {{ select undef, undef, undef, 0.3; print q(tidied); exit }}; mkdir q({}); sleep 999",
        ready.display()
    );
    let agent = bench.main();
    let finish = agent.begin("Bash", json!({"command": format!("perl -e 'fork and sleep 999; {hook}'")}));
    wait_until("the hook is running", || ready.exists());
    agent.caller.cancellation().cancel();
    assert_has(&expect(Code::Aborted, finish()), "tidied");
}

fn what_ignores_the_interruption_is_killed(bench: Bench) {
    let command = format!("trap '' INT; {}", bench.sleep());
    expect(Code::TimedOut, bench.main().call("Bash", json!({"command": command, "timeout": 1})));
    assert_eq!(bench.sleepers(), 0);
    assert_eq!(bench.main().ok("printf next"), "next");
}
