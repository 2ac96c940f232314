//! Remit's trusted core: grants, the capability workspace and the confined shell.
