//! From the blocks of an editor's prompt to what the model is shown.

use agent_client_protocol::Result;
use agent_client_protocol::v1::schema::{BlobResourceContents, ContentBlock, EmbeddedResourceResource};
use base64::prelude::{BASE64_STANDARD, Engine};
use remit_protocol::Content;
use reqwest::Url;

use super::refused;
use crate::Session;

/// The user's words, then the attachments. A link becomes an `@path` mention, so it is read through the grant.
pub(super) async fn content(session: &Session, blocks: Vec<ContentBlock>) -> Result<Vec<Content>> {
    let (mut words, mut attached) = (String::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(text) => words += &text.text,
            ContentBlock::ResourceLink(link) => add_word(&mut words, &mention(session, &link.uri)),
            ContentBlock::Image(image) => {
                attached.push(crate::mcp::image(&image.data).map_err(refused)?);
            }
            ContentBlock::Resource(embedded) => {
                let (uri, contents) = unpack(embedded.resource)?;
                let name = format!("[{}]", name_of(session, &uri));
                match contents {
                    Content::Text { text } => attached.push(Content::text(format!("{name}\n{text}"))),
                    picture => attached.extend([Content::text(&name), picture]),
                }
                add_word(&mut words, &name);
            }
            _ => return Err(refused("a prompt can hold only text, pictures and files")),
        }
    }
    if words.trim().is_empty() {
        return if attached.is_empty() { Err(refused("the prompt is empty")) } else { Ok(attached) };
    }
    let mut content = session.with_mentions(&words).await;
    content.append(&mut attached);
    Ok(content)
}

/// An embedded file's address, and its text or picture. Of any other file the model gets only a note.
fn unpack(resource: EmbeddedResourceResource) -> Result<(String, Content)> {
    let BlobResourceContents { uri, blob, .. } = match resource {
        EmbeddedResourceResource::TextResourceContents(file) => return Ok((file.uri, Content::text(file.text))),
        EmbeddedResourceResource::BlobResourceContents(file) => file,
        _ => return Err(refused("an embedded file must hold text or a blob")),
    };
    let bytes = BASE64_STANDARD.decode(blob).map_err(|_| refused(format!("the blob of {uri} is not base64")))?;
    let left_out = |why: &str| Content::text(format!("[Left out: {why}]"));
    let contents = match remit_tools::files::image(&bytes) {
        Some(picture) => picture.unwrap_or_else(|error| left_out(&error.message)),
        None => match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Content::text(text),
            _ => left_out("a binary file, which cannot be shown"),
        },
    };
    Ok((uri, contents))
}

fn add_word(words: &mut String, word: &str) {
    if words.ends_with(|last: char| !last.is_whitespace()) {
        words.push(' ');
    }
    words.extend([word, " "]);
}

/// A link as `@path`, quoted if need be, and with the lines of a selection.
fn mention(session: &Session, uri: &str) -> String {
    let Some((path, lines)) = file_of(session, uri) else { return format!("@{uri}") };
    let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    match (is_plain, path.contains(['"', '\n'])) {
        (true, _) => format!("@{path}{lines}"),
        (false, false) => format!("@\"{path}\"{lines}"),
        (false, true) => format!("@{uri}"),
    }
}

fn name_of(session: &Session, uri: &str) -> String {
    file_of(session, uri).map_or_else(|| uri.into(), |(path, lines)| format!("{path} {lines}").trim_end().into())
}

/// A file's path, from the workspace if it is inside, and a selection's `#L1:9`.
fn file_of(session: &Session, uri: &str) -> Option<(String, String)> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?;
    let path = path.strip_prefix(session.tools().workspace().root()).unwrap_or(&path).display().to_string();
    Some((path, url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default()))
}
