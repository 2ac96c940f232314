//! Blots secrets out of a response before an adapter sees it. Servers do echo keys, above all in errors.

use memchr::memmem::Finder;

/// Shorter keys are placeholders for local servers, such as `none`, and blotting them would damage replies.
const SHORTEST_SECRET: usize = 8;

/// Whether `byte` can be part of a secret.
pub fn can_be_secret(byte: u8) -> bool {
    byte == b' ' || byte.is_ascii_graphic()
}

pub struct Scrubber {
    secrets: Vec<Finder<'static>>,
    /// The end of the previous chunk, which may be the start of a secret.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET).flat_map(|secret| {
            let in_json = secret.replace('\\', r"\\").replace('"', "\\\"");
            let in_url = secret.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D");
            // The JSON writers of PHP, .NET and Gson each escape one more of base64's characters.
            let escaped =
                [('/', r"\/"), ('+', r"\u002B"), ('=', r"\u003d")].map(|(from, to)| in_json.replace(from, to));
            [secret.to_owned(), in_json, in_url].into_iter().chain(escaped)
        });
        let mut spellings: Vec<String> = secrets.collect();
        spellings.sort();
        spellings.dedup();
        Self { secrets: spellings.iter().map(|secret| Finder::new(secret).into_owned()).collect(), held: Vec::new() }
    }

    /// Overwrites each secret with as many asterisks.
    pub fn blot(&self, bytes: &mut [u8]) {
        for secret in &self.secrets {
            let mut from = 0;
            while let Some(found) = secret.find(&bytes[from..]) {
                from += found + secret.needle().len();
                bytes[from - secret.needle().len()..from].fill(b'*');
            }
        }
    }

    /// The part of the stream so far that is safe to show. What is held back does not depend on whether it resembles
    /// a secret, or an adapter could test guesses. A chunk that ends a line is passed on whole.
    pub fn pass(&mut self, mut chunk: Vec<u8>, is_last: bool) -> Vec<u8> {
        if !self.held.is_empty() {
            chunk.splice(..0, self.held.drain(..));
        }
        self.blot(&mut chunk);
        if !is_last {
            let longest = self.secrets.iter().map(|secret| secret.needle().len()).max().unwrap_or(0);
            let doubtful = chunk.iter().rev().take(longest).take_while(|byte| can_be_secret(**byte)).count();
            self.held = chunk.split_off(chunk.len() - doubtful);
        }
        chunk
    }
}
