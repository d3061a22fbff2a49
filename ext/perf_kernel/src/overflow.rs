//! Overflow signals.
