//! From a server's result to what the model is shown, of bounded size.

use remit_protocol::text::head_and_tail;
use remit_protocol::{Code, Content, ToolOutcome};
use remit_tools::Call;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

const MAX_TEXT_CHARS: usize = 30_000;
const MAX_IMAGES: usize = 4;

/// Blocks, if the text is so long that it goes to scratch.
pub(crate) fn outcome(call: &Call, result: CallToolResult) -> ToolOutcome {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for piece in result.content.into_iter().map(content) {
        match piece {
            Content::Text { text } => texts.push(text),
            _ if images.len() == MAX_IMAGES => texts.push(format!("[Left out: more than {MAX_IMAGES} pictures]")),
            image => images.push(image),
        }
    }
    if texts.is_empty() {
        texts.push(result.structured_content.map_or_else(|| "(no text)".into(), |value| value.to_string()));
    }
    let code = if result.is_error == Some(true) { Code::Failed } else { Code::Ok };
    let mut outcome = ToolOutcome::new(code, bounded(call, texts.join("\n")));
    outcome.content.append(&mut images);
    outcome
}

fn content(block: ContentBlock) -> Content {
    let left_out = |what: &str| Content::text(format!("[Left out: {what}]"));
    match block {
        ContentBlock::Text(text) => Content::text(text.text),
        ContentBlock::Image(image) => crate::mcp::image(&image.data).unwrap_or_else(|why| left_out(&why)),
        ContentBlock::ResourceLink(link) => Content::text(format!("[Resource {}: {}]", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Content::text(format!("[Resource {uri}]\n{text}"))
            }
            _ => left_out("a binary resource"),
        },
        _ => left_out("content that is neither text nor a picture"),
    }
}

fn bounded(call: &Call, text: String) -> String {
    if text.chars().nth(MAX_TEXT_CHARS).is_none() {
        return text;
    }
    let name = format!("mcp-{}.txt", &blake3::hash(text.as_bytes()).to_hex()[..12]);
    let whole = match call.workspace().scratch().and_then(|scratch| scratch.save(&name, text.as_bytes())) {
        Ok(path) => format!("all of it is in {}", path.display()),
        Err(error) => format!("it could not be saved: {error}"),
    };
    head_and_tail(&text, MAX_TEXT_CHARS, |left_out| format!("\n[{left_out} characters left out; {whole}]\n")).into()
}
