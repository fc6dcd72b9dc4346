//! The text of LOAD DATA and INTO OUTFILE: MySQL's own format, in which a backslash escapes and `\N` is NULL.

use std::io::{self, Read};

use coppice_dialect::parse::TextLayout;
use coppice_types::{SqlType, Value, write_mysql_text};

use crate::{Error, Result, STATEMENT_BYTES_MAX};

const READ_BYTES: usize = 64 << 10;

/// A `TextLayout` that is known to be usable.
pub(super) struct Layout {
    field_end: Vec<u8>,
    line_start: Vec<u8>,
    line_end: Vec<u8>,
    enclosure: Option<u8>,
    escape: Option<u8>,
    encloses_only_text: bool,
}

impl Layout {
    pub(super) fn new(layout: &TextLayout) -> Result<Self> {
        let single = |text: &str| match text.as_bytes() {
            [_, _, ..] => {
                Err(Error::new(1083, "42000", "Field separator argument is not what is expected; check the manual"))
            }
            bytes => Ok(bytes.first().copied()),
        };
        if layout.field_end.is_empty() || layout.line_end.is_empty() {
            return Err(Error::unsupported("fields or lines that are terminated by nothing"));
        }
        Ok(Self {
            field_end: layout.field_end.clone().into(),
            line_start: layout.line_start.clone().into(),
            line_end: layout.line_end.clone().into(),
            enclosure: single(&layout.enclosure)?,
            escape: single(&layout.escape)?,
            encloses_only_text: layout.encloses_only_text,
        })
    }

    pub(super) fn write_line<'a>(&self, row: impl Iterator<Item = (&'a Value, &'a SqlType)>, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.line_start);
        for (position, (value, ty)) in row.enumerate() {
            if position > 0 {
                out.extend_from_slice(&self.field_end);
            }
            match (value, self.escape) {
                (Value::Null, Some(escape)) => out.extend_from_slice(&[escape, b'N']),
                (Value::Null, None) => out.extend_from_slice(b"NULL"),
                _ => self.write_field(value, ty, out),
            }
        }
        out.extend_from_slice(&self.line_end);
    }

    fn write_field(&self, value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
        let enclosure = self.enclosure.filter(|_| !self.encloses_only_text || !ty.is_numeric());
        let mut text = Vec::new();
        write_mysql_text(value, ty, &mut text);
        out.extend(enclosure);
        for byte in text {
            let ends_field = byte == enclosure.unwrap_or(self.field_end[0]) || byte == self.line_end[0];
            match self.escape {
                Some(escape) if byte == 0 => out.extend_from_slice(&[escape, b'0']),
                Some(escape) if byte == escape || ends_field => out.extend_from_slice(&[escape, byte]),
                _ => out.push(byte),
            }
        }
        out.extend(enclosure);
    }
}

pub(super) struct Lines<'a> {
    layout: &'a Layout,
    input: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    is_exhausted: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn new(layout: &'a Layout, input: &'a mut dyn Read) -> Self {
        Self { layout, input, buffer: Vec::new(), start: 0, is_exhausted: false }
    }

    /// Replaces `fields` with those of the next line: text if they are UTF-8, otherwise bytes. False at the end.
    pub(super) fn next(&mut self, fields: &mut Vec<Value>) -> Result<bool> {
        self.advance(|scanner| {
            fields.clear();
            scanner.line(fields)
        })
    }

    /// Passes over a line, which need not have the prefix of the others.
    pub(super) fn skip(&mut self) -> Result<bool> {
        self.advance(|scanner| {
            let has_line = !scanner.rest.is_empty();
            while !scanner.eat(&scanner.layout.line_end)
                && let Some(byte) = scanner.byte()
            {
                if Some(byte) == scanner.layout.escape {
                    scanner.byte();
                }
            }
            has_line
        })
    }

    /// A scan that reaches the end of the buffer may have been cut short, so it is repeated with more.
    fn advance(&mut self, mut scan: impl FnMut(&mut Scanner<'_>) -> bool) -> Result<bool> {
        loop {
            let mut scanner = Scanner { layout: self.layout, rest: &self.buffer[self.start..] };
            let found = scan(&mut scanner);
            if !scanner.rest.is_empty() || self.is_exhausted {
                self.start = self.buffer.len() - scanner.rest.len();
                return Ok(found);
            }
            self.read_more().map_err(Error::other)?;
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() > STATEMENT_BYTES_MAX {
            return Err(io::Error::other(format!("A line of the file is longer than {STATEMENT_BYTES_MAX} bytes")));
        }
        let wanted = READ_BYTES.max(self.buffer.len());
        self.is_exhausted = self.input.take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }
}

struct Scanner<'a> {
    layout: &'a Layout,
    rest: &'a [u8],
}

impl Scanner<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    #[inline]
    fn eat(&mut self, expected: &[u8]) -> bool {
        let matches = self.rest.first() == expected.first() && self.rest.starts_with(expected);
        self.rest = &self.rest[if matches { expected.len() } else { 0 }..];
        matches
    }

    fn line(&mut self, fields: &mut Vec<Value>) -> bool {
        let prefix = &self.layout.line_start;
        let start = memchr::memmem::find(self.rest, prefix).map_or(self.rest.len(), |at| at + prefix.len());
        self.rest = &self.rest[start..];
        let mut text = Vec::new();
        let has_line = !self.rest.is_empty();
        while has_line && !self.field(&mut text, fields) {}
        has_line
    }

    /// Whether the line ends with this field.
    fn field(&mut self, text: &mut Vec<u8>, fields: &mut Vec<Value>) -> bool {
        let Layout { field_end, line_end, enclosure, escape, .. } = self.layout;
        let is_enclosed = enclosure.is_some_and(|quote| self.eat(&[quote]));
        let mut has_null_escape = false;
        text.clear();
        let ends_line = loop {
            if !is_enclosed && self.eat(line_end) {
                break true;
            }
            if !is_enclosed && self.eat(field_end) {
                break false;
            }
            match self.byte() {
                None => {
                    // As in MySQL, a quote that never closes is part of the value.
                    text.splice(..0, enclosure.filter(|_| is_enclosed));
                    break true;
                }
                Some(byte) if Some(byte) == *enclosure && is_enclosed => {
                    if self.rest.is_empty() || self.eat(line_end) {
                        break true;
                    }
                    if self.eat(field_end) {
                        break false;
                    }
                    self.eat(&[byte]);
                    text.push(byte);
                }
                Some(byte) if Some(byte) == *escape && escape != enclosure => {
                    let escaped = self.byte().unwrap_or(byte);
                    has_null_escape |= escaped == b'N';
                    text.push(unescaped(escaped));
                }
                Some(byte) => text.push(byte),
            }
        };
        let is_null = (has_null_escape && text == b"N") || (enclosure.is_some() && !is_enclosed && text == b"NULL");
        fields.push(match str::from_utf8(text) {
            _ if is_null => Value::Null,
            Ok(text) => text.into(),
            Err(_) => text[..].into(),
        });
        ends_line
    }
}

fn unescaped(byte: u8) -> u8 {
    match byte {
        b'0' => 0,
        b'b' => 0x08,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 0x1a,
        other => other,
    }
}
