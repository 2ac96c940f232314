//! Remit's agent loop, delegation and session log.
