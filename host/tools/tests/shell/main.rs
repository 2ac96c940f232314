//! Bash and its sandbox, driven through the door. Each test runs in every tier that it applies to, as `TIER::NAME`.

#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up real files, processes and servers")]

mod commands;
mod git;
mod guards;
mod interrupts;
mod network;
mod permissions;
mod property;
mod secrets;
mod server;
mod support;
mod views;
mod work;

use libtest_mimic::{Arguments, Completion, Trial};
use remit_sandbox::shell::{Support, Tier};

const BOTH: &[Tier] = &[Tier::Full, Tier::Reduced];
const FULL: &[Tier] = &[Tier::Full];
const REDUCED: &[Tier] = &[Tier::Reduced];

/// Trials of these functions, which take a `Bench`.
#[macro_export]
macro_rules! tests {
    ($($tiers:ident: $($test:ident),+;)+) => {{
        let mut trials = Vec::new();
        $($(
            let name = concat!(module_path!(), "::", stringify!($test)).trim_start_matches("shell::");
            trials.extend($crate::trials($crate::$tiers, name, |tier| {
                $test($crate::support::Bench::new(tier));
                None
            }));
        )+)+
        trials
    }};
}

/// `test` returns why it had to be skipped, if it had.
fn trials(tiers: &[Tier], name: &str, test: impl Fn(Tier) -> Option<String> + Clone + Send + 'static) -> Vec<Trial> {
    let trial = |&tier: &Tier| {
        let test = test.clone();
        Trial::ignorable_test(format!("{tier}::{name}"), move || {
            let skipped = Support::of_machine().obstacle(tier).or_else(|| test(tier));
            Ok(skipped.map_or(Completion::Completed, Completion::ignored_with))
        })
    };
    tiers.iter().map(trial).collect()
}

fn main() -> std::process::ExitCode {
    let suites = [
        commands::all,
        git::all,
        guards::all,
        interrupts::all,
        network::all,
        permissions::all,
        property::all,
        secrets::all,
        views::all,
        work::all,
    ];
    libtest_mimic::run(&Arguments::from_args(), suites.iter().flat_map(|suite| suite()).collect()).exit_code()
}
