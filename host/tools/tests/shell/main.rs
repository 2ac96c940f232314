//! Bash and its sandbox, driven through the door. Each test runs in every setting that it applies to, as
//! `SETTING::NAME`.
//!
//! The tests of a setting that this machine lacks fail. To have them reported as skipped, name it, as in
//! `REMIT_TEST_WITHOUT=full`.

#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set up real files, processes and servers")]

mod broker;
mod commands;
mod copy;
mod differential;
mod drafts;
mod effects;
mod git;
mod git_settings;
mod guards;
mod interrupts;
mod network;
mod permissions;
mod ports;
mod property;
mod publishing;
mod publishing_git;
mod secret_layouts;
mod secrets;
mod server;
mod support;
mod tool_setup;
mod views;
mod watching;
mod work;
mod world;

use libtest_mimic::{Arguments, Completion, Trial};
use remit_sandbox::shell::{Support, Tier};

/// How commands are confined.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    /// The full tier.
    Full,
    /// The reduced tier as most machines have it.
    Reduced,
    /// The reduced tier where no broker can be had.
    Brokerless,
}

/// Both tiers, with a broker and without.
const BOTH: &[Setting] = &[Setting::Full, Setting::Reduced, Setting::Brokerless];
const FULL: &[Setting] = &[Setting::Full];
const REDUCED: &[Setting] = &[Setting::Reduced, Setting::Brokerless];
/// Where the main agent works on the real files, and commands have a network.
const GUARDED: &[Setting] = &[Setting::Full, Setting::Reduced];
const BROKER: &[Setting] = &[Setting::Reduced];
const BROKERLESS: &[Setting] = &[Setting::Brokerless];

impl Setting {
    fn name(self) -> &'static str {
        ["full", "reduced", "brokerless"][self as usize]
    }

    fn tier(self) -> Tier {
        if self == Self::Full { Tier::Full } else { Tier::Reduced }
    }

    fn obstacle(self) -> Option<String> {
        let machine = Support::of_machine();
        machine.obstacle(self.tier()).or_else(|| if self == Self::Reduced { machine.broker_obstacle() } else { None })
    }
}

/// Trials of these functions, which take a `Bench`.
#[macro_export]
macro_rules! tests {
    ($($settings:ident: $($test:ident),+;)+) => {{
        let mut trials = Vec::new();
        $($(
            let name = concat!(module_path!(), "::", stringify!($test)).trim_start_matches("shell::");
            trials.extend($crate::trials($crate::$settings, name, |setting| {
                $test($crate::support::Bench::new(setting));
                None
            }));
        )+)+
        trials
    }};
}

/// `test` returns why it had to be skipped, if it had.
fn trials(
    settings: &[Setting],
    name: &str,
    test: impl Fn(Setting) -> Option<String> + Clone + Send + 'static,
) -> Vec<Trial> {
    let trial = |&setting: &Setting| {
        let (test, label) = (test.clone(), setting.name());
        Trial::ignorable_test(format!("{label}::{name}"), move || {
            let is_excused =
                std::env::var("REMIT_TEST_WITHOUT").is_ok_and(|list| list.split(',').any(|it| it == label));
            match setting.obstacle() {
                Some(why) if is_excused => Ok(Completion::ignored_with(why)),
                Some(why) => Err(format!("cannot run here: {why}. To skip it, set REMIT_TEST_WITHOUT={label}").into()),
                None => Ok(test(setting).map_or(Completion::Completed, Completion::ignored_with)),
            }
        })
    };
    settings.iter().map(trial).collect()
}

fn main() -> std::process::ExitCode {
    let suites = [
        broker::all,
        commands::all,
        copy::all,
        differential::all,
        drafts::all,
        effects::all,
        git::all,
        git_settings::all,
        guards::all,
        interrupts::all,
        network::all,
        world::all,
        permissions::all,
        ports::all,
        property::all,
        publishing::all,
        publishing_git::all,
        secrets::all,
        secret_layouts::all,
        tool_setup::all,
        views::all,
        watching::all,
        work::all,
    ];
    libtest_mimic::run(&Arguments::from_args(), suites.iter().flat_map(|suite| suite()).collect()).exit_code()
}
