//! Splits a script into statements as its bytes arrive.

use super::lexer::{Kind, Lexer, LexerState};
use super::{ParseError, STATEMENT_BYTES_MAX};

/// The first statement of `text` without its semicolon, and what follows it if that holds another.
pub fn split_statement(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let semicolon = memchr::memchr(b';', text).and_then(|_| Lexer::new(text).find(|lexeme| lexeme.is(";")));
    let Some(semicolon) = semicolon else { return (text, None) };
    let rest = &text[semicolon.end()..];
    (&text[..semicolon.start], Lexer::new(rest).any(|lexeme| !lexeme.is(";")).then_some(rest))
}

#[derive(Debug, Default)]
pub struct Script {
    buffer: Vec<u8>,
    /// Where the unread part of the buffer starts, and the number of lines before it.
    start: usize,
    lines_read: usize,
    /// How far the unread part is known to hold no semicolon.
    scanned: LexerState,
    is_finished: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    pub text: &'a [u8],
    /// The line that it starts on, from 1.
    pub line: usize,
}

impl Script {
    /// Call once `next_statement` has returned `None`.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), ParseError> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() > STATEMENT_BYTES_MAX {
            return Err(ParseError::TooLong);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Says that no more bytes will come, so that the last statement needs no semicolon.
    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    /// Whether a statement has begun and not ended.
    pub fn is_inside_statement(&self) -> bool {
        Lexer::new(&self.buffer[self.start..]).next().is_some()
    }

    /// The next whole statement. Those that hold only comments are passed over.
    pub fn next_statement(&mut self) -> Option<ScriptStatement<'_>> {
        loop {
            let (length, consumed) = self.scan()?;
            let start = self.start;
            let lines_in = |length: usize| memchr::memchr_iter(b'\n', &self.buffer[start..start + length]).count();
            let first = Lexer::new(&self.buffer[start..start + length]).next();
            let line = first.map(|first| self.lines_read + lines_in(first.start) + 1);
            self.lines_read += lines_in(consumed);
            self.start += consumed;
            self.scanned = LexerState::default();
            if let Some(line) = line {
                return Some(ScriptStatement { text: self.buffer[start..start + length].trim_ascii(), line });
            }
        }
    }

    /// The length of the next statement, without and with its semicolon.
    fn scan(&mut self) -> Option<(usize, usize)> {
        let unread = &self.buffer[self.start..];
        let mut lexer = Lexer::resume(unread, self.scanned);
        while let Some(lexeme) = lexer.next() {
            if lexeme.is(";") {
                return Some((lexeme.start, lexeme.end()));
            }
            // More bytes may change how the last few are read: `-` may turn out to start a comment.
            if lexeme.kind != Kind::Unfinished && lexeme.end() + 2 < unread.len() {
                self.scanned = lexer.state;
            }
        }
        (self.is_finished && !unread.is_empty()).then_some((unread.len(), unread.len()))
    }
}
