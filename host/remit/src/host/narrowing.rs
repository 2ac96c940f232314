//! The settings that a policy and a repository have in common, which can only narrow the user's.

use remit_sandbox::shell::{ShellSettings, Tier};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// The keys of `shell` that set a limit.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct ShellLimits {
    pub min_tier: Option<Tier>,
    max_processes: Option<u32>,
    max_memory_mib: Option<u64>,
    max_scratch_mib: Option<u64>,
}

impl ShellLimits {
    /// Makes each of `settings` the stricter of the two.
    pub fn narrow(&self, settings: &mut ShellSettings) {
        settings.min_tier = settings.min_tier.max(self.min_tier.unwrap_or(Tier::None));
        settings.max_processes = settings.max_processes.min(self.max_processes.unwrap_or(u32::MAX));
        settings.max_scratch_mib = settings.max_scratch_mib.min(self.max_scratch_mib.unwrap_or(u64::MAX));
        if let Some(most) = self.max_memory_mib {
            settings.max_memory_mib = Some(most.min(settings.memory_limit_mib()));
        }
    }
}

/// An amount that can be a limit.
pub(super) fn dollars<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(from)? {
        amount if amount.is_finite() && amount >= 0.0 => Ok(Some(amount)),
        _ => Err(D::Error::custom("expected an amount of dollars, such as 2.50")),
    }
}
