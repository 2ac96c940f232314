//! One model at an endpoint: what is known of it, and how a request is fitted to that.

use std::borrow::Cow;
use std::sync::Arc;

use remit_protocol::{Content, Message, ModelInfo, Request, ThinkingLevel};
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use super::catalog;
use super::endpoint::Endpoint;

pub struct Served {
    pub endpoint: Arc<Endpoint>,
    pub info: ModelInfo,
    /// The well-known model that its name stands for.
    pub like: Option<String>,
    pub options: String,
    /// The window that the user or the server gave, once either has.
    pub real_window: OnceCell<Option<u64>>,
    takes_images: bool,
    thinking_levels: Option<Vec<ThinkingLevel>>,
}

impl Served {
    /// The model `name`, with the user's figures over the catalog's.
    pub fn new(endpoint: Arc<Endpoint>, name: &str) -> Self {
        let given = endpoint.models.get(name).cloned().unwrap_or_default();
        let known = catalog::find(endpoint.info.vendor.as_deref(), given.like.as_deref().unwrap_or(name));
        let options: Map<String, Value> = endpoint.options.clone().into_iter().chain(given.options).collect();
        let prices = match given.price {
            Some(price) => vec![(0, price.into())],
            None => known.prices(options.get("cache").is_some_and(|cache| cache == "1h")),
        };
        let mut prices = prices.into_iter();
        let info = ModelInfo {
            provider: endpoint.info.id.clone(),
            name: name.into(),
            context_window: given.context_window.or(known.context_window),
            max_output_tokens: given.max_output_tokens.or(known.max_output_tokens),
            price: prices.next().map(|(_, price)| price),
            price_tiers: prices.collect(),
        };
        Self {
            endpoint,
            info,
            like: given.like,
            options: Value::Object(options).to_string(),
            real_window: OnceCell::new_with(given.context_window.map(Some)),
            takes_images: given.images.or(known.images).unwrap_or(true),
            thinking_levels: given.thinking_levels.or(known.thinking_levels),
        }
    }

    /// `messages` without what the model cannot take. One image would otherwise fail every later request.
    pub fn legible<'a>(&self, messages: &'a [Message]) -> Cow<'a, [Message]> {
        let is_image = |piece: &Content| matches!(piece, Content::Image { .. });
        let mut legible = Cow::Borrowed(messages);
        for (index, message) in messages.iter().enumerate().filter(|_| !self.takes_images) {
            if let Message::User(content) | Message::ToolResult { content, .. } = message
                && content.iter().any(is_image)
                && let Message::User(content) | Message::ToolResult { content, .. } = &mut legible.to_mut()[index]
            {
                let images = content.iter_mut().filter(|piece| is_image(piece));
                images.for_each(|image| *image = Content::text("[An image, which this model cannot see.]"));
            }
        }
        legible
    }

    /// `request` within what the model is known to accept.
    pub fn fit<'a>(&self, request: &Request<'a>) -> Request<'a> {
        let nearest = |wanted: ThinkingLevel| {
            let Some(levels) = &self.thinking_levels else { return Some(wanted) };
            // Some thinking is nearer to any other amount than to none; other ties go to the cheaper level.
            let distance = |level: &ThinkingLevel| {
                let switches_off = *level == ThinkingLevel::Off && wanted != ThinkingLevel::Off;
                (switches_off, (*level as u8).abs_diff(wanted as u8), *level)
            };
            levels.iter().copied().min_by_key(distance)
        };
        let limit = self.info.max_output_tokens.unwrap_or(u64::MAX);
        Request {
            thinking: request.thinking.and_then(nearest),
            max_output_tokens: request.max_output_tokens.map(|cap| cap.min(limit)),
            ..*request
        }
    }
}
