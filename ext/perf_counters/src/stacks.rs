//! Ruby stacks, interned.
