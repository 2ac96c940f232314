//! From a name, as a user or a definition writes it, to exactly one model. None is ever guessed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use remit_protocol::{Model, Provider};

/// A model name that does not lead to exactly one usable model.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot use the model `{name}`: {cause}")]
pub struct ModelError {
    pub(crate) name: String,
    pub(crate) cause: String,
}

#[derive(Default)]
pub(crate) struct Models {
    pub(crate) providers: Vec<Arc<dyn Provider>>,
    pub(crate) aliases: BTreeMap<String, String>,
    /// The session's fallback models, as the user named them.
    pub(crate) fallbacks: Vec<String>,
}

impl Models {
    /// `name` is `PROVIDER/MODEL`, an alias, or a bare name.
    pub(crate) fn resolve(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let alias = self.aliases.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
        let wanted = alias.map_or(name, |(_, target)| target).trim();
        let found = match wanted.split_once('/') {
            Some((provider, model)) => self.qualified(provider, model),
            None => self.bare(wanted),
        };
        found.map_err(|cause| ModelError { name: name.into(), cause })
    }

    /// Those of `names` that can be fallen back to, in order.
    pub(crate) fn resolve_fallbacks(&self, names: &[String]) -> VecDeque<Arc<dyn Model>> {
        names.iter().filter_map(|name| self.resolve(name).ok()).collect()
    }

    /// `PROVIDER/MODEL` for every model known to be usable.
    pub(crate) fn usable(&self) -> Vec<String> {
        self.listed().map(|(provider, model)| format!("{}/{model}", provider.info().id)).collect()
    }

    fn listed(&self) -> impl Iterator<Item = (&Arc<dyn Provider>, String)> {
        self.providers.iter().flat_map(|provider| provider.models().into_iter().map(move |model| (provider, model)))
    }

    fn qualified(&self, name: &str, model: &str) -> Result<Arc<dyn Model>, String> {
        let named = self.providers.iter().filter(|provider| {
            let info = provider.info();
            [Some(&info.id), info.vendor.as_ref(), info.display_name.as_ref()]
                .into_iter()
                .flatten()
                .any(|known| known.eq_ignore_ascii_case(name))
        });
        let (mut usable, mut refusal) = (vec![], None);
        for provider in named {
            match provider.model(model) {
                Ok(found) if provider.info().id.eq_ignore_ascii_case(name) => return Ok(found),
                Ok(found) => usable.push(found),
                Err(error) => refusal = refusal.or(Some(error.message)),
            }
        }
        only(usable, || {
            let ids: Vec<_> = self.providers.iter().map(|provider| provider.info().id.as_str()).collect();
            refusal.unwrap_or_else(|| format!("no provider is called {name}; the providers are: {}", ids.join(", ")))
        })
    }

    /// A model of exactly that name, or else one whose name holds those words, as `claude-sonnet-4-5` holds `sonnet`.
    fn bare(&self, name: &str) -> Result<Arc<dyn Model>, String> {
        let wanted = words(name);
        // `gpt-5` must not come to mean `gpt-5-pro`, nor `sonnet-4` mean `sonnet-4-5`.
        let is_family = !wanted.trim().contains(' ');
        let (exact, partial): (Vec<_>, Vec<_>) = self
            .listed()
            .filter(|(_, model)| {
                words(model).split_once(&wanted).is_some_and(|(_, rest)| is_family || is_release(rest))
            })
            .partition(|(_, model)| words(model) == wanted);
        let matches = if exact.is_empty() { partial } else { exact };
        let usable = matches.iter().filter_map(|(provider, model)| provider.model(model).ok()).collect();
        only(usable, || {
            "no provider with a key lists it; write PROVIDER/MODEL, or add it to `aliases` in the config".into()
        })
    }
}

fn only(mut models: Vec<Arc<dyn Model>>, if_none: impl FnOnce() -> String) -> Result<Arc<dyn Model>, String> {
    if models.len() > 1 {
        let ids: Vec<_> = models.iter().take(8).map(|model| model.info().id()).collect();
        return Err(format!(
            "it matches {} models ({}); name one, or add it to `aliases` in the config",
            models.len(),
            ids.join(", ")
        ));
    }
    models.pop().ok_or_else(if_none)
}

/// Whether the words that end a model's name only say which release it is, if there are any.
fn is_release(rest: &str) -> bool {
    let is_date = |word: &str| word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    rest.split_whitespace().next().is_none_or(|word| word == "latest" || is_date(word))
}

/// Lower-case words with a space on both sides of each, so that `contains` matches whole words.
fn words(name: &str) -> String {
    format!(" {} ", name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), " "))
}
