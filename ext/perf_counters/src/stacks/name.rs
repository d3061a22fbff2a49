//! What code is called. Names are copied out of Ruby's heap, so they keep nothing alive.

use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{RString, Ruby, Value};
use rb_sys::VALUE;

/// The bytes of a String, and their encoding.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Text {
    bytes: Vec<u8>,
    /// Ruby's index for it; `None` is UTF-8.
    encoding: Option<i32>,
}

impl Text {
    /// A copy of `string`.
    pub fn of(string: RString) -> Self {
        // SAFETY: the bytes are copied before Ruby runs again.
        let bytes = unsafe { string.as_slice() }.to_vec();
        let encoding = (!bytes.is_ascii()).then(|| {
            // SAFETY: `string` is a live String.
            unsafe { rb_sys::rb_enc_get_index(string.as_raw()) }
        });
        Self { bytes, encoding }
    }

    /// A copy of what `getter` returns for `object`, if that is a String.
    ///
    /// # Safety
    /// `object` is alive, and of the kind that `getter` takes.
    pub unsafe fn get(getter: unsafe extern "C" fn(VALUE) -> VALUE, object: VALUE) -> Option<Self> {
        // SAFETY: the caller's promise. Joining names in clashing encodings raises, which `protect` stops.
        let value = unsafe { Value::from_raw(protect(|| getter(object)).ok()?) };
        RString::from_value(value).map(Self::of)
    }

    /// `#<Class:0x00007f5e4c0a1b28>` as `#<Class>`. An address differs from run to run, and splits equal stacks.
    pub fn without_addresses(mut self) -> Self {
        const PREFIX: &[u8] = b":0x";
        const LENGTH: usize = PREFIX.len() + 16;
        let is_address = |text: &[u8]| {
            text.starts_with(PREFIX)
                && text[PREFIX.len()..LENGTH].iter().all(u8::is_ascii_hexdigit)
                && text[LENGTH] == b'>'
        };
        while let Some(at) = self.bytes.windows(LENGTH + 1).position(is_address) {
            self.bytes.drain(at..at + LENGTH);
        }
        self
    }

    /// A new String.
    pub fn to_ruby(&self, ruby: &Ruby) -> RString {
        let Some(encoding) = self.encoding else { return ruby.enc_str_new(&self.bytes, ruby.utf8_encoding()) };
        let string = ruby.str_from_slice(&self.bytes);
        // SAFETY: the index came from a String, and Ruby never drops an encoding.
        unsafe { rb_sys::rb_enc_associate_index(string.as_raw(), encoding) };
        string
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { bytes: text.into(), encoding: None }
    }
}

/// A frame, but for its line.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub label: Text,
    pub path: Option<Text>,
}

impl Name {
    /// Allocates Ruby objects, but runs no Ruby code.
    ///
    /// # Safety
    /// `code` came from `rb_profile_frames`, and has been kept alive since.
    pub unsafe fn of(code: VALUE) -> Self {
        // SAFETY: the caller's promise.
        let get = |getter| unsafe { Text::get(getter, code) };
        let label = get(rb_sys::rb_profile_frame_full_label).or_else(|| get(rb_sys::rb_profile_frame_method_name));
        Self {
            label: label.map_or_else(|| "(unknown)".into(), Text::without_addresses),
            path: get(rb_sys::rb_profile_frame_path),
        }
    }
}
