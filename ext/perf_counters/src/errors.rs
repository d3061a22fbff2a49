//! The gem's exceptions, whose classes are defined in Ruby.

use std::borrow::Cow;

use magnus::{Error, RModule, Ruby, prelude::*};

/// A `PerfCounters::StateError`.
pub fn state_error(ruby: &Ruby, message: impl Into<Cow<'static, str>>) -> Error {
    let class = ruby.class_object().const_get::<_, RModule>("PerfCounters").and_then(|gem| gem.const_get("StateError"));
    class.map_or_else(|error| error, |class| Error::new(class, message))
}
