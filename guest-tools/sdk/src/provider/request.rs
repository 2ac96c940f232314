//! What most encoders need of a request.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Content, Failure, FailureKind, Header, HttpRequest, Image, Part, Request, Thinking, ToolCall, ToolResult, ToolSpec,
    UserTurn,
};

impl Request {
    /// The user's `options` for this provider and model.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.options).map_err(|error| {
            Failure::new(FailureKind::InvalidRequest, format!("its `options` in config.yaml are wrong: {error}"))
        })
    }

    /// The cache key, if there is one of a length that APIs accept.
    pub fn cache_key(&self) -> Option<Cow<'_, str>> {
        (!self.cache_key.is_empty()).then(|| IdRule::Any(64).fit(&self.cache_key))
    }
}

impl UserTurn {
    /// The results' pictures and then what the user said, for APIs whose tool results hold only text.
    pub fn content_with_result_images(&self) -> Vec<&Content> {
        self.content_with_images_of(|_| true)
    }

    /// The pictures of the results that `cannot_hold_them`, and then what the user said.
    pub fn content_with_images_of(&self, cannot_hold_them: impl Fn(&ToolResult) -> bool) -> Vec<&Content> {
        let pieces = self.results.iter().filter(|result| cannot_hold_them(result)).flat_map(|result| &result.content);
        pieces.filter(|piece| piece.image().is_some()).chain(&self.content).collect()
    }
}

impl Part {
    /// The call, if this is one.
    pub fn call(&self) -> Option<&ToolCall> {
        if let Self::ToolCall(call) = self { Some(call) } else { None }
    }
}

impl HttpRequest {
    /// A request with a JSON body. `path` must be one that the adapter declares.
    pub fn json(path: &str, body: Vec<u8>) -> Self {
        Self { path: path.into(), headers: Vec::new(), body }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(Header { name: name.into(), value: value.into() });
        self
    }
}

impl Thinking {
    /// The level's usual name on the wire; `off` is `none`.
    pub fn effort(self) -> &'static str {
        ["none", "minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }

    /// A number of thinking tokens, for models that take a budget.
    pub fn budget(self) -> u32 {
        [0, 1024, 2048, 8192, 16_384, 24_576, 32_768][self as usize]
    }
}

impl Content {
    /// The picture, if this is one.
    pub fn image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }
}

impl Image {
    /// The picture as a `data:` URL.
    pub fn url(&self) -> String {
        ["data:", &self.media_type, ";base64,", &self.data].concat()
    }
}

/// The text of `content`, one piece a line, with a marker in place of each picture.
pub fn texts(content: &[Content]) -> Cow<'_, str> {
    fn text(piece: &Content) -> &str {
        if let Content::Text(text) = piece { text } else { "[image]" }
    }
    match content {
        [only] => text(only).into(),
        _ => content.iter().map(text).collect::<Vec<_>>().join("\n").into(),
    }
}

impl ToolSpec {
    /// The schema without `oneOf`, `anyOf` or `allOf` at its root, which several APIs refuse. The properties of those
    /// branches move to the root; the tool still checks its own arguments.
    pub fn plain_schema(&self) -> Cow<'_, str> {
        const COMBINATORS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
        let parsed = self.schema.contains("Of\"").then(|| serde_json::from_str(&self.schema));
        let Some(Ok(Value::Object(mut root))) = parsed else { return self.schema.as_str().into() };
        let branches: Vec<Value> = COMBINATORS.iter().filter_map(|name| root.remove(*name)).collect();
        if branches.is_empty() {
            return self.schema.as_str().into();
        }
        let mut properties = root.remove("properties").filter(Value::is_object).unwrap_or(serde_json::json!({}));
        for branch in branches.iter().filter_map(Value::as_array).flatten() {
            for (name, schema) in branch["properties"].as_object().into_iter().flatten() {
                if properties[name].is_null() {
                    properties[name] = schema.clone();
                }
            }
        }
        root.insert("properties".into(), properties);
        root.insert("type".into(), "object".into());
        Value::Object(root).to_string().into()
    }
}

/// An API's rule for the ids of tool calls.
#[derive(Clone, Copy)]
pub enum IdRule {
    /// Any characters, up to this many bytes.
    Any(usize),
    /// Up to 64 letters, digits, `_` and `-`.
    Word,
    /// Exactly nine letters and digits.
    Nine,
}

impl IdRule {
    /// `id` if it obeys the rule, or else a stand-in that does and is always the same for the same `id`.
    pub fn fit(self, id: &str) -> Cow<'_, str> {
        let fits = match self {
            Self::Any(limit) => id.len() <= limit,
            Self::Word => {
                id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            }
            Self::Nine => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        };
        if fits && !id.is_empty() {
            return id.into();
        }
        const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let fnv1a = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        let hash = id.bytes().fold(0xcbf2_9ce4_8422_2325, fnv1a);
        (0..9).map(|place| char::from(DIGITS[(hash / 62u64.pow(place) % 62) as usize])).collect::<String>().into()
    }
}
