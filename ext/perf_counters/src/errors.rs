//! The gem's exceptions, whose classes are defined in Ruby.

use std::borrow::Cow;

use magnus::{Error, Exception, RModule, Ruby, TryConvert, prelude::*};

/// A constant under `PerfCounters`, private or not.
pub fn gem_constant<T: TryConvert>(ruby: &Ruby, name: &str) -> Result<T, Error> {
    ruby.class_object().const_get::<_, RModule>("PerfCounters")?.const_get(name)
}

/// A `PerfCounters::StateError`.
pub fn state_error(ruby: &Ruby, message: impl Into<Cow<'static, str>>) -> Error {
    gem_constant(ruby, "StateError").map_or_else(|error| error, |class| Error::new(class, message))
}

/// An `ArgumentError` that includes `PerfCounters::Error`.
pub fn bad_argument(ruby: &Ruby, message: &str) -> Error {
    let exception = gem_constant::<RModule>(ruby, "Bad").and_then(|bad| bad.funcall("argument", (message,)));
    exception.map_or_else(|error| error, |exception: Exception| exception.into())
}
