//! The `Bash` tool.
