//! Images for a model. One that a provider refuses stays in the conversation and fails every later request too, so
//! whatever can be checked is checked first.

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use remit_protocol::{Code, Content, ToolError};

use crate::files::text;

/// The least that any provider takes: 5 MB in base64, and this many pixels a side.
const MAX_BYTES: usize = 3_750_000;
const MAX_PIXELS: usize = 8000;

/// `bytes` as an image for a model, or why they cannot be one. `None` if they do not begin as a PNG, JPEG, GIF or WebP.
/// The type comes from the content, since a provider also refuses a wrong one.
pub fn image(bytes: &[u8]) -> Option<Result<Content, ToolError>> {
    let holds = |ending: &[u8]| memmem::rfind(bytes, ending).is_some();
    let (media_type, is_whole) = match *bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => ("image/png", holds(b"IEND\xae\x42\x60\x82")),
        [0xff, 0xd8, 0xff, ..] => ("image/jpeg", holds(b"\xff\xd9")),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if text::is_binary(bytes) => ("image/gif", holds(b"\0;")),
        [b'R', b'I', b'F', b'F', a, b, c, d, b'W', b'E', b'B', b'P', ..] => {
            ("image/webp", u32::from_le_bytes([a, b, c, d]) as usize <= bytes.len() - 8)
        }
        _ => return None,
    };
    let too_large = |how: String| Err(ToolError::new(Code::TooLarge, format!("The image {how}. Shrink a copy.")));
    Some(match imagesize::blob_size(bytes) {
        _ if bytes.len() > MAX_BYTES => too_large(format!("is over the limit of {MAX_BYTES} bytes")),
        Ok(size) if size.width.max(size.height) > MAX_PIXELS => {
            too_large(format!("is {}x{} pixels; the limit is {MAX_PIXELS} a side", size.width, size.height))
        }
        Ok(size) if is_whole && size.width.min(size.height) > 0 => {
            Ok(Content::Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) })
        }
        _ => Err(ToolError::new(Code::Failed, "The image is damaged or cut short, and is not shown. Make it again.")),
    })
}
