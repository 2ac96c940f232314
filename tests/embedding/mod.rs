//! ACP, MCP and the library.
