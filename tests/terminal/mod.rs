//! The interactive terminal and the review page.
