//! Single values as JSON. Strings are nearly all of a long request, so they are not left to serde, which in WASM is
//! several times slower at them.

use std::borrow::Cow;

use serde_json::Value;

/// What a field can hold.
pub trait Json {
    /// Appends the JSON text.
    fn write(&self, out: &mut Vec<u8>);
}

impl Json for str {
    /// Copies a word at a time, and takes back what lies past the first byte that needs an escape.
    #[inline(never)]
    fn write(&self, out: &mut Vec<u8>) {
        let mut rest = self.as_bytes();
        out.push(b'"');
        while let Some((word, after)) = rest.split_first_chunk::<8>() {
            out.extend_from_slice(word);
            let special = special_bytes(u64::from_le_bytes(*word));
            if special == 0 {
                rest = after;
                continue;
            }
            let plain = special.trailing_zeros() as usize / 8;
            out.truncate(out.len() - 8 + plain);
            write_byte(rest[plain], out);
            rest = &rest[plain + 1..];
        }
        rest.iter().for_each(|byte| write_byte(*byte, out));
        out.push(b'"');
    }
}

/// Zero if `word` has no control character, quote or backslash. Otherwise its lowest bit lies in the first of them.
fn special_bytes(word: u64) -> u64 {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    let below = |word: u64, limit: u8| word.wrapping_sub(each(limit)) & !word & each(0x80);
    below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1)
}

#[inline(always)]
fn write_byte(byte: u8, out: &mut Vec<u8>) {
    let letter = match byte {
        b'\n' => b'n',
        b'\t' => b't',
        b'\r' => b'r',
        b'"' | b'\\' => byte,
        b' '.. => return out.push(byte),
        _ => return out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
    };
    out.extend_from_slice(&[b'\\', letter]);
}

impl<T: Json + ?Sized> Json for &T {
    fn write(&self, out: &mut Vec<u8>) {
        (**self).write(out);
    }
}

impl<T: Json> Json for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

macro_rules! written {
    ($($type:ty),+ => |$value:ident, $out:ident| $how:expr) => {$(
        impl Json for $type {
            fn write(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $how;
            }
        }
    )+};
}

written!(String, Cow<'_, str> => |text, out| str::write(text, out));
written!(bool, u32, Value => |value, out| out.extend_from_slice(value.to_string().as_bytes()));
