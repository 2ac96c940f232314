//! Writes JSON straight into a request's body, so that a long conversation is copied once and no tree is built.

use serde_json::{Map, Value};

pub use super::value::Json;
use super::{Content, Part, Request, Turn};

/// The body for `request`: the user's `extra` fields, then those that `fill` writes. An extra field replaces a written
/// one of the same name, and a null one only removes it.
pub fn body(request: &Request, extra: &Map<String, Value>, fill: impl FnOnce(&mut Object)) -> Vec<u8> {
    let mut out = Vec::with_capacity(size_hint(request));
    out.push(b'{');
    let mut body = Object { out: &mut out, replaced: None };
    for (name, value) in extra.iter().filter(|(_, value)| !value.is_null()) {
        body.field(name, value);
    }
    fill(&mut Object { replaced: Some(extra), ..body });
    out.push(b'}');
    out
}

/// An object that is being written.
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    replaced: Option<&'a Map<String, Value>>,
}

impl Object<'_> {
    /// Adds a field.
    pub fn field(&mut self, name: &str, value: &(impl Json + ?Sized)) -> &mut Self {
        if self.key(name) {
            value.write(self.out);
        }
        self
    }

    /// Adds a field if there is a value.
    pub fn optional(&mut self, name: &str, value: Option<impl Json>) -> &mut Self {
        match value {
            Some(value) => self.field(name, &value),
            None => self,
        }
    }

    /// Adds a field whose value is already valid JSON text, such as a schema or a call's arguments.
    pub fn raw(&mut self, name: &str, json: &str) -> &mut Self {
        if self.key(name) {
            self.out.extend_from_slice(json.as_bytes());
        }
        self
    }

    /// Adds an object.
    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Object)) -> &mut Self {
        if self.key(name) {
            object(self.out, fill);
        }
        self
    }

    /// Adds an array.
    pub fn array(&mut self, name: &str, fill: impl FnOnce(&mut Array)) -> &mut Self {
        if self.key(name) {
            self.out.push(b'[');
            fill(&mut Array { out: self.out });
            self.out.push(b']');
        }
        self
    }

    /// Starts a field, unless the user has replaced it.
    fn key(&mut self, name: &str) -> bool {
        if self.replaced.is_some_and(|extra| extra.contains_key(name)) {
            return false;
        }
        separate(self.out);
        name.write(self.out);
        self.out.push(b':');
        true
    }
}

/// An array that is being written.
pub struct Array<'a> {
    out: &'a mut Vec<u8>,
}

impl Array<'_> {
    /// Adds an object.
    pub fn object(&mut self, fill: impl FnOnce(&mut Object)) {
        separate(self.out);
        object(self.out, fill);
    }

    /// Adds an element that is already valid JSON text.
    pub fn raw(&mut self, json: &str) {
        separate(self.out);
        self.out.extend_from_slice(json.as_bytes());
    }
}

fn object(out: &mut Vec<u8>, fill: impl FnOnce(&mut Object)) {
    out.push(b'{');
    fill(&mut Object { out, replaced: None });
    out.push(b'}');
}

#[inline(never)]
fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

/// A little more than most bodies need, because growing the buffer copies it and doubles the instance's memory.
fn size_hint(request: &Request) -> usize {
    const MARKUP: usize = 128;
    let content = |content: &Content| match content {
        Content::Text(text) => MARKUP + text.len(),
        Content::Image(image) => MARKUP + image.data.len(),
    };
    let part = |part: &Part| match part {
        Part::Text(text) | Part::Reasoning(text) => {
            MARKUP + text.text.len() + text.opaque.as_deref().map_or(0, str::len)
        }
        Part::ToolCall(call) => MARKUP + call.arguments.len() + call.opaque.as_deref().map_or(0, str::len),
    };
    let turns = request.turns.iter().map(|turn| match turn {
        Turn::User(user) => {
            user.results.iter().flat_map(|result| &result.content).chain(&user.content).map(content).sum()
        }
        Turn::Assistant(parts) => parts.iter().map(part).sum::<usize>(),
    });
    let tools = request.tools.iter().map(|tool| MARKUP + tool.description.len() + tool.schema.len());
    let size = 4 * MARKUP + request.system.len() + turns.chain(tools).sum::<usize>();
    size + size / 8
}
