//! Remit's WASM component host: model providers and tool plugins.
