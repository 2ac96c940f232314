//! The providers that need no configuration: the rows of `data/presets.tsv`, and what a table cannot say of them.

use std::collections::BTreeMap;

use super::address;
use super::config::ProviderConfig;
use crate::adapter::Auth;
use crate::settings::{Env, variable};

static TABLE: &str = include_str!("../../data/presets.tsv");
const ALIASES: [(&str, &str); 3] =
    [("haiku", "claude-haiku-5-5"), ("sonnet", "claude-sonnet-5-6"), ("opus", "claude-opus-5-6")];

pub struct Preset {
    pub id: &'static str,
    display_name: &'static str,
    adapter: &'static str,
    dialect: Option<&'static str>,
    base_url: Option<&'static str>,
    /// The variable in which the vendor's own SDK takes another address.
    base_url_env: Option<&'static str>,
    /// The variables that may hold a key, separated by commas.
    key_env: Option<&'static str>,
    /// The variable that may hold a bearer token instead.
    token_env: Option<&'static str>,
    default_model: Option<&'static str>,
}

/// A vendor's own program, which prints a bearer token for whoever has signed in to it.
#[derive(Clone, Copy)]
pub struct Login {
    pub token_command: &'static str,
    pub sign_in_command: &'static str,
}

const GOOGLE: Login = Login {
    token_command: "gcloud auth application-default print-access-token",
    sign_in_command: "gcloud auth application-default login",
};
const ENTRA: Login = Login {
    token_command: "az account get-access-token --resource https://cognitiveservices.azure.com --output json",
    sign_in_command: "az login",
};

/// An entry of the configuration, with a preset in its gaps.
#[derive(Default)]
pub struct Filled {
    pub config: ProviderConfig,
    /// Where the key comes from, if the entry names no place.
    pub login: Option<Login>,
    /// Whether the base URL is only a guess, which one that comes with the key replaces.
    pub has_usual_address: bool,
    /// The variable to set if there is no base URL.
    pub address_variable: Option<&'static str>,
}

pub fn all() -> impl Iterator<Item = Preset> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut cells = line.split('\t');
        let mut next = || cells.next().filter(|cell| *cell != "-");
        Some(Preset {
            id: next()?,
            display_name: next()?,
            adapter: next()?,
            dialect: next(),
            base_url: next(),
            base_url_env: next(),
            key_env: next(),
            token_env: next(),
            default_model: next(),
        })
    })
}

pub fn named(id: &str) -> Option<Preset> {
    all().find(|preset| preset.is_named(id))
}

impl Preset {
    pub fn is_named(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id)
    }

    fn key_variables(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.key_env.into_iter().flat_map(|names| names.split(',')).chain(self.token_env)
    }

    fn set_key_variable(&self, env: &Env) -> Option<&'static str> {
        self.key_variables().find(|name| variable(env, name).is_some())
    }

    pub fn fill(&self, mut config: ProviderConfig, env: &Env) -> Result<Filled, String> {
        // Such an entry may be a local server that only borrows the name.
        let stands_alone = config.adapter.is_some() && config.base_url.is_some();
        let adapter = config.adapter.get_or_insert_with(|| self.adapter.into());
        let has_usual_adapter = adapter.eq_ignore_ascii_case(self.adapter);
        config.vendor.get_or_insert_with(|| self.id.into());
        config.display_name.get_or_insert_with(|| self.display_name.into());
        if self.id == "bedrock" {
            fill_aws(&mut config, env);
        }
        let is_gov_cloud = config.aws_region.as_ref().is_some_and(|region| region.starts_with("us-gov"));
        if let Some(dialect) = self.dialect.or(is_gov_cloud.then_some("plain")).filter(|_| has_usual_adapter) {
            config.options.entry("dialect").or_insert(dialect.into());
        }
        if !stands_alone {
            self.fill_headers(&mut config, env);
        }
        let login = self.fill_key(&mut config, env, stands_alone);

        let given = self.base_url_env.and_then(|name| variable(env, name));
        let has_usual_address = config.base_url.is_none() && given.is_none();
        if config.base_url.is_none() {
            config.base_url = self.address(given, &config, env)?;
        }
        Ok(Filled { config, login, has_usual_address, address_variable: self.address_variable() })
    }

    /// Names the key's variable and header, and returns the login to use if there is no key.
    fn fill_key(&self, config: &mut ProviderConfig, env: &Env, stands_alone: bool) -> Option<Login> {
        let mut login = None;
        if config.api_key_file.is_none() && config.api_key_command.is_none() && config.api_key_env.is_none() {
            let mut name = self.set_key_variable(env);
            if name.is_none() && !stands_alone {
                name = self.key_variables().next();
                login = match self.id {
                    "azure" => Some(ENTRA),
                    "vertex" | "vertex-claude" => Some(GOOGLE),
                    _ => None,
                };
            }
            if name.is_some() && name == self.token_env {
                config.auth.get_or_insert(Auth::Bearer);
            }
            config.api_key_env = name.map(Into::into);
        }
        let usual = match self.id {
            "azure" => Some(Auth::ApiKey),
            "vertex" | "vertex-claude" => Some(Auth::Bearer),
            _ => None,
        };
        config.auth = config.auth.or(usual);
        login
    }

    /// Adds the headers that the vendor's SDK takes from variables. The user's own entry wins.
    fn fill_headers(&self, config: &mut ProviderConfig, env: &Env) {
        let (listed, single): (_, &[_]) = match self.id {
            "anthropic" | "vertex-claude" => ("ANTHROPIC_CUSTOM_HEADERS", &[]),
            "openai" => (
                "OPENAI_CUSTOM_HEADERS",
                &[("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")],
            ),
            _ => return,
        };
        let listed = variable(env, listed).unwrap_or_default();
        let listed =
            listed.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name, value.to_owned()));
        let single = single.iter().filter_map(|(header, name)| Some((*header, variable(env, name)?)));
        for (name, value) in listed.chain(single) {
            if !config.headers.keys().any(|own| own.eq_ignore_ascii_case(name.trim())) {
                config.headers.insert(name.trim().into(), value.trim().into());
            }
        }
    }

    fn address_variable(&self) -> Option<&'static str> {
        match self.id {
            "vertex" => Some("GOOGLE_CLOUD_PROJECT"),
            "vertex-claude" => Some("ANTHROPIC_VERTEX_PROJECT_ID"),
            "cloudflare" => Some("CLOUDFLARE_ACCOUNT_ID"),
            _ => self.base_url_env,
        }
    }

    /// The base URL. `given` is the value of the vendor's variable, whose form is the one that its SDK expects.
    fn address(&self, given: Option<String>, config: &ProviderConfig, env: &Env) -> Result<Option<String>, String> {
        let account = || self.address_variable().and_then(|name| variable(env, name));
        Ok(Some(match (self.id, given) {
            ("anthropic", Some(given)) => address::ending_in(&given, "/v1"),
            ("gemini", Some(given)) => address::ending_in(&given, "/v1beta"),
            ("azure", Some(given)) => address::azure(&given)?,
            ("ollama", Some(given)) => address::ollama(&given)?,
            ("vertex" | "vertex-claude", given) => {
                let Some(project) = account().or_else(|| variable(env, "GOOGLE_CLOUD_PROJECT")) else {
                    return Ok(None);
                };
                let (publisher, location) = match self.id {
                    "vertex" => ("google", variable(env, "GOOGLE_CLOUD_LOCATION")),
                    _ => ("anthropic", variable(env, "CLOUD_ML_REGION")),
                };
                let location = location.unwrap_or("global".into());
                let service = address::ending_in(&given.map_or_else(|| address::vertex(&location), Ok)?, "/v1");
                format!("{service}/projects/{project}/locations/{location}/publishers/{publisher}")
            }
            ("cloudflare", _) => {
                let Some(account) = account() else { return Ok(None) };
                format!("https://api.cloudflare.com/client/v4/accounts/{}/ai/v1", address::plain("account", &account)?)
            }
            ("bedrock", None) => address::bedrock(config.aws_region.as_deref().unwrap_or(address::DEFAULT_AWS_REGION))?,
            (_, given) => return Ok(given.or(self.base_url.map(Into::into))),
        }))
    }
}

/// As in AWS's SDKs, keys in variables come before `AWS_PROFILE`, and a profile may hold the region.
fn fill_aws(config: &mut ProviderConfig, env: &Env) {
    if config.aws_profile.is_none() && variable(env, "AWS_ACCESS_KEY_ID").is_none() {
        config.aws_profile = variable(env, "AWS_PROFILE").filter(|_| config.aws_credentials_command.is_none());
    }
    let named = || variable(env, "AWS_REGION").or_else(|| variable(env, "AWS_DEFAULT_REGION"));
    let usual = config.aws_profile.is_none().then(|| address::DEFAULT_AWS_REGION.into());
    config.aws_region = config.aws_region.take().or_else(named).or(usual);
}

/// `PROVIDER/MODEL` for the first preset that has a default model and whose key is set.
pub fn default_model(env: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    all().find_map(|preset| {
        let model = preset.default_model?;
        preset.set_key_variable(env).map(|_| format!("{}/{model}", preset.id))
    })
}

/// The default model of the preset `id`, without the provider's name.
pub fn preset_model(id: &str) -> Option<&'static str> {
    named(id)?.default_model
}

/// The names by which agent definitions written for other hosts pin a model, if Anthropic's key is set.
pub fn default_aliases(env: &dyn Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let has_key = named("anthropic").is_some_and(|preset| preset.set_key_variable(env).is_some());
    let aliases = ALIASES.into_iter().filter(|_| has_key);
    aliases.map(|(alias, model)| (alias.into(), format!("anthropic/{model}"))).collect()
}

/// For each preset with a default model, the usual variable for its key. Any one is enough to start with.
pub fn key_variables() -> Vec<&'static str> {
    all().filter_map(|preset| preset.default_model.and(preset.key_variables().next())).collect()
}

/// Every variable in which a preset looks for a key, a token or a cloud's secret.
pub fn secret_variables() -> Vec<&'static str> {
    let of_aws = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    all().flat_map(|preset| preset.key_variables()).chain(of_aws).collect()
}

/// Whether a provider called `id` needs no configuration.
pub fn is_preset(id: &str) -> bool {
    named(id).is_some()
}
