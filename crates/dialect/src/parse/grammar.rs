//! The cursor that our statement rules read tokens with. It hands queries and expressions to sqlparser.

use sqlparser::ast::{Expr, Query, VisitMut};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::dialect::is_reserved;
use super::names::ItemNamer;
use super::tokens::Source;
use super::{ParseError, TableName};

pub(super) type Result<T> = std::result::Result<T, ParseError>;

pub(super) struct Grammar<'a> {
    pub parser: Parser<'a>,
    pub source: Source<'a>,
    pub warnings: Vec<String>,
}

pub(super) fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(ParseError::Unsupported(what.into()))
}

impl Grammar<'_> {
    pub fn position(&self) -> usize {
        self.parser.index()
    }

    pub fn token(&self, ahead: usize) -> &Token {
        &self.parser.token_at(self.position() + ahead).token
    }

    fn is_at(&self, ahead: usize, text: &str) -> bool {
        match self.token(ahead) {
            Token::Word(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text),
            _ => self.source.token_text(self.position() + ahead) == text.as_bytes(),
        }
    }

    /// Whether the words and symbols of `phrase`, which spaces separate, come next.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, text)| self.is_at(ahead, text))
    }

    pub fn sees_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.sees(phrase))
    }

    pub fn sees_end(&self) -> bool {
        matches!(self.token(0), Token::EOF | Token::SemiColon)
    }

    /// Consumes `phrase` if it comes next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.sees(phrase);
        if found {
            phrase.split(' ').for_each(|_| self.parser.advance_token());
        }
        found
    }

    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { self.expected(phrase) }
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        Err(self.source.syntax_error(self.position(), format!("expected {what}")))
    }

    pub fn skip_to_end(&mut self) {
        while !self.sees_end() {
            self.parser.advance_token();
        }
    }

    /// Runs `rule` if `phrase` comes next.
    pub fn after<T>(&mut self, phrase: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in parentheses, which may be empty.
    pub fn group<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = if *self.token(0) == Token::RParen { Vec::new() } else { self.list(item)? };
        self.expect(")").map(|()| items)
    }

    pub fn sees_name(&self) -> bool {
        matches!(self.token(0), Token::Word(word) if !is_reserved(word.keyword))
    }

    pub fn name(&mut self) -> Result<String> {
        if self.sees_name() { self.word() } else { self.expected("a name") }
    }

    pub fn optional_name(&mut self) -> Result<Option<String>> {
        self.sees_name().then(|| self.word()).transpose()
    }

    /// Any word, even a reserved one, or a string.
    pub fn word(&mut self) -> Result<String> {
        let text = match self.token(0) {
            Token::Word(word) => word.value.clone(),
            Token::SingleQuotedString(text) => text.clone(),
            _ => return self.expected("a name"),
        };
        self.parser.advance_token();
        Ok(text)
    }

    pub fn string(&mut self) -> Result<String> {
        let text = match self.token(0) {
            Token::SingleQuotedString(text) => Some(text.clone()),
            Token::HexStringLiteral(digits) => hex::decode(digits).ok().and_then(|bytes| String::from_utf8(bytes).ok()),
            _ => None,
        };
        let Some(text) = text else { return self.expected("a string") };
        self.parser.advance_token();
        Ok(text)
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let Token::Number(digits, _) = self.token(0) else { return self.expected("a number") };
        let number = digits.parse().or_else(|_| self.expected("a smaller whole number"))?;
        self.parser.advance_token();
        Ok(number)
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let first = self.name()?;
        Ok(match self.after(".", Self::name)? {
            Some(name) => TableName { database: Some(first), name },
            None => TableName { database: None, name: first },
        })
    }

    /// Runs one of sqlparser's rules, and names the select items in what it returns.
    pub fn library<T: VisitMut>(
        &mut self,
        rule: impl FnOnce(&mut Parser) -> std::result::Result<T, ParserError>,
    ) -> Result<T> {
        let mut node = rule(&mut self.parser).map_err(|error| self.library_error(error))?;
        let _ = node.visit(&mut ItemNamer { parser: &self.parser, source: &self.source });
        Ok(node)
    }

    /// sqlparser ends its messages with the location of a token, whose column is the token's number.
    fn library_error(&self, error: ParserError) -> ParseError {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return ParseError::TooDeep;
        };
        let column = message.rsplit_once("Column: ").and_then(|(_, column)| column.parse::<usize>().ok());
        let problem = message.split(", found: ").next().unwrap_or_default();
        let problem = problem.split(" at Line: ").next().unwrap_or_default().replace("Expected:", "expected");
        self.source.syntax_error(column.map_or(usize::MAX, |column| column - 1), problem)
    }

    pub fn expr(&mut self) -> Result<Expr> {
        self.library(|parser| parser.parse_expr())
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        self.library(|parser| parser.parse_query())
    }

    pub fn sees_query(&self) -> bool {
        let parentheses = (0..).take_while(|ahead| *self.token(*ahead) == Token::LParen).count();
        ["SELECT", "WITH"].iter().any(|word| self.is_at(parentheses, word))
    }

    /// What `rule` returns, and the text that it read.
    pub fn with_text<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let start = self.position();
        let node = rule(self)?;
        Ok((node, self.source.text_of(start..self.position())))
    }

    /// The text of an expression in parentheses, without them.
    pub fn parenthesised_text(&mut self) -> Result<String> {
        self.expect("(")?;
        let (_, text) = self.with_text(Self::expr)?;
        self.expect(")").map(|()| text)
    }
}
