//! MCP servers that misbehave.
