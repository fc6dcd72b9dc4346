//! Cuts MySQL text into lexemes, without allocating. It works on bytes, because dumps put BLOBs in quotes as they are.

use std::borrow::Cow;

use coppice_types::{Decimal, Value};

/// Version comments such as `/*!40100 ... */` are read up to this version, and skipped past it.
const VERSION_UNDERSTOOD: u32 = 99_999;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    QuotedName,
    Number,
    String,
    Hex,
    Bits,
    Variable,
    Placeholder,
    Symbol,
    /// A string, name or comment that the text ends inside.
    Unfinished,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lexeme<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    pub start: usize,
}

impl Lexeme<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this word, in any case, or this symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text.as_bytes())
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LexerState {
    pub offset: usize,
    in_version_comment: bool,
    /// Where the last name ended: a dot there starts no number.
    name_end: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    pub state: LexerState,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self::resume(text, LexerState::default())
    }

    pub fn resume(text: &'a [u8], state: LexerState) -> Self {
        Self { text, state }
    }

    fn run(&self, from: usize, accepts: impl Fn(u8) -> bool) -> usize {
        from + self.text[from..].iter().take_while(|byte| accepts(**byte)).count()
    }

    /// Returns false at a comment that never ends.
    fn skip_blanks(&mut self) -> bool {
        loop {
            let offset = self.run(self.state.offset, |byte| byte.is_ascii_whitespace() || byte == 0x0B);
            self.state.offset = offset;
            let rest = &self.text[offset..];
            let version_end = || self.run(offset + 3, |byte| byte.is_ascii_digit());
            self.state.offset = match rest {
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..] => self.run(offset, |byte| byte != b'\n'),
                [b'*', b'/', ..] if self.state.in_version_comment => {
                    self.state.in_version_comment = false;
                    offset + 2
                }
                [b'/', b'*', b'!', ..] if understands(&self.text[offset + 3..version_end()]) => {
                    // Fewer than five digits are no version.
                    let contents = Some(version_end()).filter(|end| end - offset >= 8).unwrap_or(offset + 3);
                    self.state.in_version_comment = true;
                    contents
                }
                [b'/', b'*', inside @ ..] => match memchr::memmem::find(inside, b"*/") {
                    Some(length) => offset + length + 4,
                    None => return false,
                },
                _ => return true,
            };
        }
    }

    fn quoted(&self, kind: Kind, opening: usize) -> (Kind, usize) {
        let quote = self.text[opening];
        let escape = if quote == b'`' { quote } else { b'\\' };
        let mut offset = opening + 1;
        while let Some(found) = self.text.get(offset..).and_then(|rest| memchr::memchr2(quote, escape, rest)) {
            offset += found;
            if self.text[offset] == quote && self.text.get(offset + 1) != Some(&quote) {
                return (kind, offset + 1);
            }
            offset += 2;
        }
        (Kind::Unfinished, self.text.len())
    }

    /// A name may start with digits: `1st` is one, `1e5` is not.
    fn number_or_word(&self, start: usize) -> (Kind, usize) {
        let digits = |from| self.run(from, |byte| byte.is_ascii_digit());
        let word_end = self.run(start, is_word_byte);
        match &self.text[start..word_end] {
            [b'0', b'x', hex @ ..] if !hex.is_empty() && hex.iter().all(u8::is_ascii_hexdigit) => {
                return (Kind::Hex, word_end);
            }
            [b'0', b'b', bits @ ..] if !bits.is_empty() && bits.iter().all(|bit| matches!(bit, b'0' | b'1')) => {
                return (Kind::Bits, word_end);
            }
            _ => {}
        }
        let whole_end = digits(start);
        let end = if self.text.get(whole_end) == Some(&b'.') { digits(whole_end + 1) } else { whole_end };
        match &self.text[end..] {
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
                (Kind::Number, digits(end + 2))
            }
            _ if end == whole_end && word_end > end => (Kind::Word, word_end),
            _ => (Kind::Number, end),
        }
    }

    fn variable(&self, start: usize) -> (Kind, usize) {
        let name = self.run(start, |byte| byte == b'@');
        let end = self.run(name, |byte| is_word_byte(byte) || byte == b'.');
        match self.text.get(end) {
            Some(b'\'' | b'"' | b'`') if end == name || self.text[end - 1] == b'.' => self.quoted(Kind::Variable, end),
            _ => (Kind::Variable, end),
        }
    }
}

fn understands(version: &[u8]) -> bool {
    let version = str::from_utf8(version).ok().and_then(|digits| digits.parse::<u32>().ok());
    version.is_none_or(|version| version <= VERSION_UNDERSTOOD)
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Lexeme<'a>;

    fn next(&mut self) -> Option<Lexeme<'a>> {
        let finished = self.skip_blanks();
        let start = self.state.offset;
        let follows_dot = start > 0 && self.state.name_end == Some(start - 1) && self.text[start - 1] == b'.';
        let (kind, end) = match &self.text[start..] {
            _ if !finished => (Kind::Unfinished, self.text.len()),
            [] => return None,
            [b'\'' | b'"', ..] => self.quoted(Kind::String, start),
            [b'`', ..] => self.quoted(Kind::QuotedName, start),
            [b'x' | b'X', b'\'', ..] => self.quoted(Kind::Hex, start + 1),
            [b'b' | b'B', b'\'', ..] => self.quoted(Kind::Bits, start + 1),
            [b'n' | b'N', b'\'', ..] => self.quoted(Kind::String, start + 1),
            [b'0'..=b'9', ..] if !follows_dot => self.number_or_word(start),
            [b'.', b'0'..=b'9', ..] if self.state.name_end != Some(start) => self.number_or_word(start),
            [first, ..] if is_word_byte(*first) => (Kind::Word, self.run(start, is_word_byte)),
            [b'@', ..] => self.variable(start),
            [b'?', ..] => (Kind::Placeholder, start + 1),
            [b'<', b'=', b'>', ..] | [b'-', b'>', b'>', ..] => (Kind::Symbol, start + 3),
            [b'<' | b'>' | b'!' | b':', b'=', ..] | [b'<' | b'>' | b'-', b'>', ..] => (Kind::Symbol, start + 2),
            [b'<', b'<', ..] | [b'|', b'|', ..] | [b'&', b'&', ..] => (Kind::Symbol, start + 2),
            _ => (Kind::Symbol, start + 1),
        };
        self.state.offset = end;
        if matches!(kind, Kind::Word | Kind::QuotedName) {
            self.state.name_end = Some(end);
        }
        Some(Lexeme { kind, text: &self.text[start..end], start })
    }
}

/// The contents of a string or quoted name. `\%` and `\_` keep their backslash, for LIKE.
pub(super) fn unquote(text: &[u8]) -> Cow<'_, [u8]> {
    let quote = text[text.len() - 1];
    let opening = text.iter().position(|byte| *byte == quote).unwrap_or(0);
    let inside = &text[opening + 1..text.len() - 1];
    let escape = if quote == b'`' { quote } else { b'\\' };
    if memchr::memchr2(quote, escape, inside).is_none() {
        return inside.into();
    }
    let mut contents = Vec::with_capacity(inside.len());
    let mut bytes = inside.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != quote && byte != escape {
            contents.push(byte);
            continue;
        }
        match bytes.next() {
            Some(b'0') => contents.push(0),
            Some(b'b') => contents.push(0x08),
            Some(b'n') => contents.push(b'\n'),
            Some(b'r') => contents.push(b'\r'),
            Some(b't') => contents.push(b'\t'),
            Some(b'Z') => contents.push(0x1A),
            Some(wildcard @ (b'%' | b'_')) => contents.extend([b'\\', wildcard]),
            other => contents.extend(other),
        }
    }
    contents.into()
}

/// The value of a numeric literal, unless it needs more than a BIGINT, a DECIMAL or a finite DOUBLE.
pub(super) fn number_value(text: &str) -> Option<Value> {
    if let Ok(number) = text.parse::<i64>() {
        Some(Value::Int(number))
    } else if text.contains(['e', 'E']) {
        text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::Double)
    } else if text.contains('.') {
        Decimal::parse(text).map(Value::Decimal)
    } else {
        None
    }
}
