//! From the bytes of a response to text for a model.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use remit_sdk::tool::Failure;
use url::Url;

/// How far into a page its type and its encoding are looked for.
const HEAD_BYTES: usize = 1024;
/// The converter recurses, and a guest's stack is small.
const MAX_DEPTH: usize = 200;
const UNSEEN: [&str; 8] = ["script", "style", "template", "svg", "canvas", "iframe", "object", "select"];

pub fn text(url: &Url, content_type: &str, body: &[u8]) -> Result<String, Failure> {
    let content_type = content_type.to_ascii_lowercase();
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_ascii_lowercase();
    let is_html = content_type.contains("html") || (content_type.is_empty() && head.contains("<html"));
    let declared = charset(&content_type).or_else(|| charset(&head).filter(|_| is_html).map(Encoding::output_encoding));
    let usual = if str::from_utf8(body).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (text, ..) = declared.unwrap_or(usual).decode(body);
    if text.starts_with("%PDF-") || text.chars().take(HEAD_BYTES).any(|character| character == '\0') {
        return Err(Failure::new(format!("{url} is not text ({content_type}, {} bytes).", body.len())));
    }
    match is_html {
        true => markdown(url, &text).map_err(|error| Failure::new(format!("{url} cannot be converted: {error}."))),
        false => Ok(text.into_owned()),
    }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
}

fn markdown(url: &Url, html: &str) -> std::io::Result<String> {
    let tree = HtmlToMarkdown::new().html_to_tree(html)?;
    let base = tree.root().find(|node| node.tag_name() == Some("base"));
    let base = base.and_then(|base| url.join(&base.attr("href")?).ok()).unwrap_or_else(|| url.clone());
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let link = move |handlers: &dyn Handlers, element: &Element| link(&base, handlers, element);
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNSEEN.into()).scripting_enabled(false);
    converter.add_handler(vec!["a"], link).add_handler(vec!["img"], picture).build().convert(&tree)
}

/// A link that can be fetched as it stands, or else only its words.
fn link(base: &Url, handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let target = element.node.attr("href").filter(|href| !href.starts_with('#')).and_then(|href| base.join(&href).ok());
    let words = content.trim();
    Some(match target.filter(|target| target.scheme().starts_with("http") && !words.is_empty()) {
        Some(target) if words.contains('\n') => format!("{content}<{target}>\n\n").into(),
        Some(target) => content.replacen(words, &format!("[{words}]({target})"), 1).into(),
        None => content.into(),
    })
}

/// Only what it is said to show: its address is of no use, and may be a whole file.
fn picture(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let said = element.node.attr("alt").filter(|said| !said.trim().is_empty())?;
    Some(format!("(image: {})", said.trim()).into())
}
