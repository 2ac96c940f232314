//! Reading the user's settings and environment.

use std::time::Duration;

pub type Env<'a> = dyn Fn(&str) -> Option<String> + 'a;

/// A variable that is set to something.
pub fn variable(env: &Env, name: &str) -> Option<String> {
    env(name).filter(|value| !value.trim().is_empty())
}

/// The time that `setting` gives, if it is set.
pub fn seconds(setting: &str, value: Option<f64>) -> Result<Option<Duration>, String> {
    const DAY: f64 = 86_400.0;
    match value {
        None => Ok(None),
        Some(value @ 0.0..=DAY) => Ok(Some(Duration::from_secs_f64(value))),
        Some(_) => Err(format!("{setting} must be from 0 to {DAY} seconds")),
    }
}
