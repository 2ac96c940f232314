//! AWS's binary event stream. A frame is its length, its headers' length and a CRC of those two; then the headers,
//! the payload, and a CRC of all before it. Numbers are big-endian.

use remit_sdk::provider::{Failure, FailureKind};

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const STRING: u8 = 7;

pub struct Frame<'a> {
    headers: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes a frame off the front of `bytes`, if all of it is there.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Option<Self>, Failure> {
        let Some(prelude) = bytes.get(..PRELUDE) else { return Ok(None) };
        let lengths = checked(prelude)?;
        let (total, headers) = (number(&lengths[..4]), number(&lengths[4..]));
        let Some(frame) = bytes.split_off(..total) else { return Ok(None) };
        let parts = checked(frame)?.get(PRELUDE..).and_then(|content| content.split_at_checked(headers));
        parts.map(|(headers, payload)| Some(Self { headers, payload })).ok_or_else(damaged)
    }

    /// The header called `wanted`, if it is a string.
    pub fn header(&self, wanted: &str) -> Option<&'a str> {
        let mut rest = self.headers;
        loop {
            let length = number(rest.split_off(..1)?);
            let (name, kind) = (rest.split_off(..length)?, *rest.split_off_first()?);
            let length = match kind {
                0 | 1 => 0,
                2 => 1,
                3 => 2,
                4 => 4,
                5 | 8 => 8,
                9 => 16,
                6 | STRING => number(rest.split_off(..2)?),
                _ => return None,
            };
            let value = rest.split_off(..length)?;
            if kind == STRING && name == wanted.as_bytes() {
                return str::from_utf8(value).ok();
            }
        }
    }
}

/// `bytes` without the checksum at their end, if it is right.
fn checked(bytes: &[u8]) -> Result<&[u8], Failure> {
    let parts = bytes.split_last_chunk::<CHECKSUM>();
    let sound = parts.filter(|(content, checksum)| crc32fast::hash(content) == u32::from_be_bytes(**checksum));
    sound.map(|(content, _)| content).ok_or_else(damaged)
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn damaged() -> Failure {
    Failure::new(FailureKind::Server, "the reply is damaged, or is not an AWS event stream")
}
