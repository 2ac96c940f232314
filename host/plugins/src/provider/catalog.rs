//! Windows, prices and thinking levels of well-known models. The table is searched in place, never parsed whole.

use memchr::memmem;

use super::{ModelConfig, PriceConfig};

static TABLE: &str = include_str!("../../data/models.tsv");

/// The names of the models that `vendor` serves.
pub fn models(vendor: &str) -> Vec<String> {
    let start = format!("\n{vendor}\t");
    let names =
        memmem::find_iter(TABLE.as_bytes(), &start).filter_map(|at| TABLE[at + start.len()..].split('\t').next());
    names.map(Into::into).collect()
}

/// What is known of `name` at `vendor`.
pub fn at_vendor(vendor: &str, name: &str) -> Option<ModelConfig> {
    row(&format!("\n{vendor}\t{name}\t"))
}

/// What is known of `name` at its maker, for gateways, which write `claude-opus-4-6` as `anthropic/claude-opus-4.6`.
pub fn anywhere(name: &str) -> Option<ModelConfig> {
    let name = name.rsplit('/').next().filter(|name| name.starts_with(char::is_alphabetic))?;
    row(&format!("\t{name}\t")).or_else(|| row(&format!("\t{}\t", name.replace('.', "-"))))
}

/// The cells that follow `start`.
fn row(start: &str) -> Option<ModelConfig> {
    let at = memmem::find(TABLE.as_bytes(), start.as_bytes())? + start.len();
    let cells: Vec<&str> = TABLE[at..].lines().next()?.split('\t').collect();
    let [window, reply, input, cache_read, cache_write, output, images, levels] = cells[..] else { return None };
    let (cache_read, cache_write) = (cache_read.parse().ok(), cache_write.parse().ok());
    let prices = input.parse().ok().zip(output.parse().ok());
    Some(ModelConfig {
        context_window: window.parse().ok(),
        max_output_tokens: reply.parse().ok(),
        price: prices.map(|(input, output)| PriceConfig { input, output, cache_read, cache_write }),
        images: images.parse().ok(),
        thinking_levels: (!levels.is_empty()).then(|| levels.split(',').flat_map(str::parse).collect()),
        options: Default::default(),
    })
}
