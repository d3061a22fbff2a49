//! AMD IBS.
