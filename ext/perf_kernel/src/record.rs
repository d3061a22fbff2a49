//! The kernel's own samples.
