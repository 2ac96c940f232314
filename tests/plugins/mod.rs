//! Adapters and tool components.
