//! The LIKE operator on one value.

use coppice_types::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// `%`
    AnyRun,
    /// `_`
    AnyOne,
    Byte(u8),
}

/// The unread part of a pattern.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a> {
    rest: &'a [u8],
    escape: Option<char>,
}

impl<'a> Pattern<'a> {
    pub(crate) fn new(pattern: &'a [u8], escape: Option<char>) -> Self {
        Self { rest: pattern, escape }
    }

    /// In text `_` is one character, and in bytes one byte.
    pub(crate) fn matches(mut self, mut subject: &[u8], is_text: bool) -> bool {
        let skip_one = |bytes: &[u8]| 1 + bytes[1..].iter().take_while(|byte| is_text && **byte & 0xC0 == 0x80).count();
        // Only the latest `%` ever needs to take more: the pattern after it, and where that was last tried.
        let mut retry = None;
        loop {
            match (self.next(), subject.first()) {
                (None, None) => return true,
                (Some(Token::AnyRun), _) if self.rest.is_empty() => return true,
                (Some(Token::AnyRun), _) => retry = Some((self, subject)),
                (Some(Token::AnyOne), Some(_)) => subject = &subject[skip_one(subject)..],
                (Some(Token::Byte(wanted)), Some(byte)) if wanted == *byte => subject = &subject[1..],
                (_, None) => return false,
                _ => {
                    let Some((pattern, tried)) = retry else { return false };
                    (self, subject) = (pattern, &tried[skip_one(tried)..]);
                    if let Some(Token::Byte(wanted)) = self.clone().next() {
                        let Some(at) = memchr::memchr(wanted, subject) else { return false };
                        subject = &subject[at..];
                    }
                    retry = Some((self, subject));
                }
            }
        }
    }
}

impl Iterator for Pattern<'_> {
    type Item = Token;

    #[inline]
    fn next(&mut self) -> Option<Token> {
        let escaped = match self.escape {
            Some(escape) if escape.is_ascii() => self.rest.strip_prefix(&[escape as u8]),
            Some(escape) => self.rest.strip_prefix(escape.encode_utf8(&mut [0; 4]).as_bytes()),
            None => None,
        };
        let token;
        (token, self.rest) = match (escaped, self.rest) {
            (_, [b'%', rest @ ..]) => (Token::AnyRun, rest),
            (Some([byte, rest @ ..]), _) => (Token::Byte(*byte), rest),
            (_, [b'_', rest @ ..]) => (Token::AnyOne, rest),
            (_, [byte, rest @ ..]) => (Token::Byte(*byte), rest),
            (_, []) => return None,
        };
        Some(token)
    }
}

pub(crate) fn like(subject: &Value, pattern: &Value, escape: Option<char>) -> Value {
    let is_text = matches!(subject, Value::Text(_));
    let operands = subject.as_bytes().zip(pattern.as_bytes());
    operands.map(|(subject, pattern)| Pattern::new(pattern, escape).matches(subject, is_text)).into()
}
