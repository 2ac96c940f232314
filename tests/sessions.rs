//! Stored sessions: continuing, listing, interrupting, and long conversations.
