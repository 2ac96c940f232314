//! The providers that need no configuration.

use std::collections::BTreeMap;

use super::{Env, ProviderConfig, variable};
use crate::Auth;

pub struct Preset {
    pub id: &'static str,
    display_name: &'static str,
    adapter: &'static str,
    base_url: &'static str,
    /// The variable in which the vendor's own SDK takes another address, and what that address lacks.
    pub base_url_env: Option<(&'static str, &'static str)>,
    /// None for a local server.
    pub key_env: Option<&'static str>,
    dialect: Option<&'static str>,
    default_model: Option<&'static str>,
}

const fn local(id: &'static str, display_name: &'static str, base_url: &'static str) -> Preset {
    let adapter = "openai-chat";
    Preset {
        id,
        display_name,
        adapter,
        base_url,
        base_url_env: None,
        key_env: None,
        dialect: None,
        default_model: None,
    }
}

/// A hosted service with its own dialect of Chat Completions.
const fn chat(
    id: &'static str,
    name: &'static str,
    url: &'static str,
    key: &'static str,
    model: &'static str,
) -> Preset {
    Preset { dialect: Some(id), ..hosted(id, name, url, key, model) }
}

const fn hosted(
    id: &'static str,
    name: &'static str,
    url: &'static str,
    key: &'static str,
    model: &'static str,
) -> Preset {
    Preset { key_env: Some(key), default_model: Some(model), ..local(id, name, url) }
}

/// In the order in which their keys choose the default model.
pub static PRESETS: [Preset; 12] = [
    Preset {
        adapter: "anthropic",
        base_url_env: Some(("ANTHROPIC_BASE_URL", "/v1")),
        ..hosted("anthropic", "Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-5-5")
    },
    Preset {
        adapter: "openai-responses",
        base_url_env: Some(("OPENAI_BASE_URL", "")),
        ..hosted("openai", "OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol")
    },
    Preset {
        adapter: "gemini",
        ..hosted(
            "gemini",
            "Gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "GEMINI_API_KEY",
            "gemini-3.8-flash",
        )
    },
    chat(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "anthropic/claude-sonnet-5.5",
    ),
    chat("deepseek", "DeepSeek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek-v4-pro"),
    chat("xai", "xAI", "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.7"),
    chat("mistral", "Mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest"),
    chat("groq", "Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    Preset {
        adapter: "bedrock",
        ..hosted("bedrock", "Amazon Bedrock", "", "AWS_BEARER_TOKEN_BEDROCK", "global.anthropic.claude-sonnet-5-5")
    },
    Preset {
        adapter: "openai-responses",
        base_url_env: Some(("AZURE_OPENAI_ENDPOINT", "/openai/v1")),
        key_env: Some("AZURE_OPENAI_API_KEY"),
        // Its models go by the names of the user's deployments, so none can be the default.
        ..local("azure", "Azure OpenAI", "")
    },
    local("ollama", "Ollama", "http://127.0.0.1:11434/v1"),
    local("llama.cpp", "llama.cpp", "http://127.0.0.1:8080/v1"),
];

impl Preset {
    pub fn is_named(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id)
    }

    /// `config` with this preset in its gaps.
    pub fn fill(&self, mut config: ProviderConfig, env: &Env) -> ProviderConfig {
        // Such an entry may be a local server that only borrows the name.
        let stands_alone = config.adapter.is_some() && config.base_url.is_some();
        if config.adapter.get_or_insert_with(|| self.adapter.into()).eq_ignore_ascii_case(self.adapter)
            && let Some(dialect) = self.dialect
        {
            config.options.entry("dialect").or_insert(dialect.into());
        }
        config.vendor.get_or_insert_with(|| self.id.into());
        config.display_name.get_or_insert_with(|| self.display_name.into());
        if config.api_key_file.is_none() && config.api_key_command.is_none() && config.api_key_env.is_none() {
            config.api_key_env =
                self.key_env.filter(|name| !stands_alone || variable(env, name).is_some()).map(Into::into);
        }
        let mut usual_url = Some(self.base_url.to_owned()).filter(|url| !url.is_empty());
        match self.id {
            "azure" => config.auth = config.auth.or(Some(Auth::ApiKey)),
            "bedrock" => {
                let region = || variable(env, "AWS_REGION").or_else(|| variable(env, "AWS_DEFAULT_REGION"));
                let region = config.aws_region.get_or_insert_with(|| region().unwrap_or("us-east-1".into()));
                usual_url = Some(format!("https://bedrock-runtime.{region}.amazonaws.com"));
            }
            _ => {}
        }
        let from_env = self.base_url_env.and_then(|(name, suffix)| {
            Some(format!("{}{suffix}", variable(env, name)?.trim_end_matches('/').trim_end_matches(suffix)))
        });
        config.base_url = config.base_url.or(from_env).or(usual_url);
        config
    }
}

/// `PROVIDER/MODEL` for the first of the [`key_variables`] that is set.
pub fn default_model(env: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    PRESETS.iter().find_map(|preset| {
        let model = preset.default_model?;
        variable(env, preset.key_env?).map(|_| format!("{}/{model}", preset.id))
    })
}

/// The names by which agent definitions written for other hosts pin a model, if Anthropic's key is set.
pub fn default_aliases(env: &dyn Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let families = variable(env, "ANTHROPIC_API_KEY").into_iter().flat_map(|_| ["haiku", "sonnet", "opus"]);
    families.map(|family| (family.into(), format!("anthropic/claude-{family}-5-5"))).collect()
}

/// The variables, any one of which is enough to start with no configuration.
pub fn key_variables() -> Vec<&'static str> {
    PRESETS.iter().filter_map(|preset| preset.default_model.and(preset.key_env)).collect()
}
