//! Windows, prices and thinking levels of well-known models. The table is searched in place, never parsed whole.

use std::time::SystemTime;

use memchr::memmem;
use remit_protocol::{Price, ThinkingLevel};

static TABLE: &str = include_str!("../../data/models.tsv");
/// The rows after this line are other makers' models under their own names, at one host's price and limits.
const HOSTED: &str = "\n# hosted\n";
/// Vendors that serve others' models at the maker's price, under much the same name.
const GATEWAYS: [&str; 3] = ["openrouter", "azure", "vercel"];

/// What is known of a model.
#[derive(Default)]
pub struct Known {
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: Option<bool>,
    pub thinking_levels: Option<Vec<ThinkingLevel>>,
    /// Its rates, each after the time from which it holds and the size of input above which it does.
    rates: &'static str,
}

/// The names of the models that `vendor` serves.
pub fn models(vendor: &str) -> impl Iterator<Item = &'static str> {
    let start = format!("\n{vendor}\t");
    let places: Vec<usize> = memmem::find_iter(TABLE.as_bytes(), &start).map(|at| at + start.len()).collect();
    places.into_iter().filter_map(|at| TABLE[at..].split('\t').next())
}

/// What is known of `name` at `vendor`, or at its maker if the vendor is a gateway or unknown. A model that is newer
/// than the table gets the limits of the newest of its family, but no price.
pub fn find(vendor: Option<&str>, name: &str) -> Known {
    let asks_maker = vendor.is_none_or(|vendor| GATEWAYS.contains(&vendor));
    // Gateways write `claude-opus-4-6` as `anthropic/claude-opus-4.6`.
    let bare = name.rsplit('/').next().filter(|bare| asks_maker && bare.starts_with(char::is_alphabetic));
    let at_vendor = |name: &str| row(TABLE, &format!("\n{}\t{name}\t", vendor?));
    let at_maker = |name: &str| row(makers(), &format!("\t{name}\t"));
    let listed = at_vendor(name).or_else(|| at_maker(bare?)).or_else(|| at_maker(&bare?.replace('.', "-")));
    let relative = || {
        let makers_models = || makers().lines().filter_map(|line| line.split('\t').nth(1));
        let elder = vendor.and_then(|vendor| at_vendor(elder(name, models(vendor))?));
        let elder = elder.or_else(|| at_maker(self::elder(bare?, makers_models())?))?;
        Some(Known { rates: "", ..elder })
    };
    listed.or_else(relative).unwrap_or_default()
}

fn makers() -> &'static str {
    memmem::rfind(TABLE.as_bytes(), HOSTED.as_bytes()).map_or(TABLE, |end| &TABLE[..end])
}

/// The newest of `names` that has the same words as `name` and is no newer than it.
fn elder(name: &str, names: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let wanted = Some(version(name)).filter(|version| !version.is_empty())?;
    let family = names.filter(|other| words(other).eq(words(name)));
    family.filter(|other| version(other) <= wanted).max_by_key(|other| version(other))
}

/// `claude` and `sonnet`, for `claude-sonnet-4-5-20250929`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !["", "preview", "latest"].contains(word))
}

/// 4 and 5, for the same. A longer number is a date or a size.
fn version(name: &str) -> Vec<u8> {
    let numbers = name.split(|letter: char| !letter.is_ascii_digit()).filter(|number| !number.is_empty());
    numbers.take_while(|number| number.len() <= 2).flat_map(str::parse).collect()
}

/// The cells that follow `start`.
fn row(table: &'static str, start: &str) -> Option<Known> {
    let at = memmem::find(table.as_bytes(), start.as_bytes())? + start.len();
    let cells: Vec<&str> = table[at..].lines().next()?.split('\t').collect();
    let [window, reply, images, levels, rates] = cells[..] else { return None };
    Some(Known {
        context_window: window.parse().ok(),
        max_output_tokens: reply.parse().ok(),
        images: images.parse().ok(),
        thinking_levels: (!levels.is_empty()).then(|| levels.split(',').flat_map(str::parse).collect()),
        rates,
    })
}

impl Known {
    /// Today's prices, each with the size of input above which it holds. The first, if there is any, is for 0.
    pub fn prices(&self, caches_for_an_hour: bool) -> Vec<(u64, Price)> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let mut prices = Vec::new();
        for rate in self.rates.split(' ') {
            let numbers: Vec<f64> = rate.split(',').flat_map(str::parse).collect();
            let [from, above, input, cache_read, write, write_for_an_hour, output] = numbers[..] else { continue };
            if from > now {
                break;
            }
            if above == 0.0 {
                prices.clear();
            }
            let cache_write = if caches_for_an_hour { write_for_an_hour } else { write };
            prices.push((above as u64, Price { input, cache_read, cache_write, output }));
        }
        prices
    }
}
