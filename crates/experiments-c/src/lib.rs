//! The experiment reader for C. `include/coppice_experiments.h` declares it, and states what callers must keep to.
#![expect(clippy::missing_safety_doc, reason = "the header is the contract")]

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use coppice_experiments::{Attributes, Moment, Reader, SharedError, Value};

const OK: c_int = 0;
const UNKNOWN_PARAMETER: c_int = 1;
const NOT_UTF8: c_int = 2;
const REJECTED: c_int = 3;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    data: *const u8,
    length: usize,
}

#[repr(C)]
pub struct Attribute {
    name: Text,
    value: Text,
}

#[repr(C)]
pub struct Answer {
    ty: i32,
    source: i32,
    integer: i64,
    number: f64,
    text: Text,
    layer: Text,
    experiment: Text,
    group: Text,
    group_index: i32,
    bucket: i32,
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        // C's string functions want a real address even for no bytes.
        Self { data: if text.is_empty() { c"".as_ptr().cast() } else { text.as_ptr() }, length: text.len() }
    }
}

impl Text {
    fn bytes(&self) -> &[u8] {
        // SAFETY: a `Text` that is read comes from a caller, who keeps its bytes alive during the call.
        unsafe { slice(self.data, self.length) }
    }
}

/// # Safety
/// Unless `length` is 0, `data` must point to that many items that last for `'a`.
unsafe fn slice<'a, T>(data: *const T, length: usize) -> &'a [T] {
    // SAFETY: our caller vouches for it.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, length) } }
}

/// Checks only the values that are asked for.
struct Unit<'a> {
    attributes: &'a [Attribute],
    is_utf8: Cell<bool>,
}

impl Attributes for Unit<'_> {
    fn get(&self, name: &[u8]) -> &str {
        let Some(found) = self.attributes.iter().find(|attribute| attribute.name.bytes() == name) else { return "" };
        str::from_utf8(found.value.bytes()).inspect_err(|_| self.is_utf8.set(false)).unwrap_or_default()
    }
}

/// # Safety
/// `buffer` must be NULL, or have room for `size` bytes.
unsafe fn write_error(error: &SharedError, buffer: *mut u8, size: usize) {
    if buffer.is_null() || size == 0 {
        return;
    }
    let message = error.to_string();
    let length = message.floor_char_boundary(size - 1);
    // SAFETY: `length` is less than `size`.
    unsafe {
        buffer.copy_from_nonoverlapping(message.as_ptr(), length);
        buffer.add(length).write(0);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reader_open(
    folder: *const c_char,
    error: *mut u8,
    size: usize,
) -> Option<Box<Reader>> {
    // SAFETY: the caller gives a terminated string.
    let folder = OsStr::from_bytes(unsafe { CStr::from_ptr(folder) }.to_bytes());
    // SAFETY: the caller gives NULL or a buffer of that size.
    Reader::open(folder).inspect_err(|cause| unsafe { write_error(cause, error, size) }).ok().map(Box::new)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_reader_refresh(reader: &mut Reader, error: *mut u8, size: usize) -> c_int {
    reader.current();
    let Some(cause) = reader.rejection() else { return OK };
    // SAFETY: the caller gives NULL or a buffer of that size.
    unsafe { write_error(cause, error, size) };
    REJECTED
}

#[unsafe(no_mangle)]
pub extern "C" fn coppice_reader_generation(reader: &Reader) -> u64 {
    reader.generation()
}

#[unsafe(no_mangle)]
pub extern "C" fn coppice_reader_revision(reader: &Reader) -> Text {
    reader.image().revision().into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_evaluate(
    reader: &Reader,
    parameter: Text,
    attributes: *const Attribute,
    attribute_count: usize,
    unix_seconds: i64,
    answer: &mut MaybeUninit<Answer>,
) -> c_int {
    let Ok(parameter) = str::from_utf8(parameter.bytes()) else { return NOT_UTF8 };
    // SAFETY: the caller gives that many attributes.
    let unit = Unit { attributes: unsafe { slice(attributes, attribute_count) }, is_utf8: Cell::new(true) };
    let Some(found) = reader.image().evaluate(parameter, &unit, Moment::at(unix_seconds)) else {
        return UNKNOWN_PARAMETER;
    };
    if !unit.is_utf8.get() {
        return NOT_UTF8;
    }
    let (ty, integer, number, text) = match found.value {
        Value::Boolean(truth) => (0, truth.into(), 0.0, ""),
        Value::Integer(number) => (1, number, 0.0, ""),
        Value::Double(number) => (2, 0, number, ""),
        Value::String(text) => (3, 0, 0.0, text),
        Value::Json(text) => (4, 0, 0.0, text),
    };
    let place = found.assignment;
    answer.write(Answer {
        ty,
        source: found.source as i32,
        integer,
        number,
        text: text.into(),
        layer: place.map_or("", |place| place.layer()).into(),
        experiment: place.map_or("", |place| place.experiment()).into(),
        group: place.map_or("", |place| place.group()).into(),
        group_index: place.map_or(-1, |place| place.group_index.into()),
        bucket: place.and_then(|place| place.bucket).map_or(-1, i32::from),
    });
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn coppice_reader_close(reader: Option<Box<Reader>>) {
    drop(reader);
}
