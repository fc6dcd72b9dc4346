//! Turns lexemes into sqlparser's tokens, respelling what it would misread, and measures how deep they nest.

use std::ops::Range;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Word};

use super::lexer::{Kind, Lexeme, Lexer, unquote};
use super::{DEPTH_MAX, PARAMETERS_MAX, PARENTHESES_MAX, ParseError, STATEMENT_BYTES_MAX};

pub(super) struct Tokens<'a> {
    pub source: Source<'a>,
    pub tokens: Vec<TokenWithSpan>,
    pub parameter_count: usize,
    pub depth: usize,
}

/// A statement's text, and the part of it that each token came from.
pub(super) struct Source<'a> {
    text: &'a [u8],
    extents: Vec<Range<usize>>,
}

impl Source<'_> {
    /// The text of some tokens. Comments between them become spaces, since one may open before the first token.
    pub fn text_of(&self, tokens: Range<usize>) -> String {
        let mut text = Vec::new();
        let mut copied = None;
        for extent in &self.extents[tokens] {
            match copied {
                Some(end) if end > extent.start => continue,
                Some(end) if self.text[end..extent.start].trim_ascii().is_empty() => {
                    text.extend_from_slice(&self.text[end..extent.start]);
                }
                Some(_) => text.push(b' '),
                None => {}
            }
            text.extend_from_slice(&self.text[extent.clone()]);
            copied = Some(extent.end);
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    /// The text of one token, or none past the end.
    pub fn token_text(&self, token: usize) -> &[u8] {
        self.extents.get(token).map_or(&[], |extent| &self.text[extent.clone()])
    }

    pub fn syntax_error(&self, token: usize, problem: String) -> ParseError {
        syntax_error(self.text, self.extents.get(token).map_or(self.text.len(), |extent| extent.start), problem)
    }
}

fn syntax_error(text: &[u8], offset: usize, problem: String) -> ParseError {
    const SHOWN_BYTES: usize = 80;
    let near = String::from_utf8_lossy(&text[offset..text.len().min(offset + SHOWN_BYTES)]).into_owned();
    ParseError::Syntax { problem, near, line: memchr::memchr_iter(b'\n', &text[..offset]).count() + 1 }
}

/// A token's span holds its index, so that a node of the tree leads back to its text.
pub(super) fn token_index(span: Span) -> usize {
    span.start.column as usize - 1
}

/// The bytes of `text` that each span of its tree begins with.
pub(crate) fn extents_of(text: &str, spans: impl Iterator<Item = Span>) -> Result<Vec<Range<usize>>, ParseError> {
    let extents = tokenize(text.as_bytes())?.source.extents;
    Ok(spans.map(|span| extents[token_index(span)].clone()).collect())
}

/// Words of other dialects that sqlparser would act on, and that MySQL takes as names.
#[rustfmt::skip]
const FOREIGN_KEYWORDS: &[Keyword] = {
    use Keyword::*;
    &[
        ANTI, APPLY, ARRAY, ASOF, AT, BEFORE, CHANGES, CLUSTER, CONNECT, DISTRIBUTE, EXCLUDE, FORMAT, GLOBAL, ILIKE,
        MERGE, MINUS, OPEN, OPENJSON, OUTPUT, PIVOT, PREWHERE, RETURNING, SAMPLE, SEMI, SETTINGS, SORT, START,
        TABLESAMPLE, TOP, UNNEST, UNPIVOT, VALUE, VIEW, XMLTABLE,
    ]
};

/// Stands for the INTO of a SELECT. No text gives this token.
pub(super) const INTO_MARK: Token = Token::Colon;

const CHARACTER_SETS: &[&str] = &["_binary", "_utf8mb4", "_utf8mb3", "_utf8", "_ascii", "_latin1"];

pub(super) fn tokenize(text: &[u8]) -> Result<Tokens<'_>, ParseError> {
    if text.len() > STATEMENT_BYTES_MAX {
        return Err(ParseError::TooLong);
    }
    let source = Source { text, extents: Vec::new() };
    let mut tokens = Tokens { source, tokens: Vec::new(), parameter_count: 0, depth: 0 };
    let mut nesting = Nesting::default();
    let mut lexer = Lexer::new(text);
    while let Some(lexeme) = lexer.next() {
        let first = tokens.tokens.len();
        tokens.translate(lexeme, &mut lexer).map_err(|problem| syntax_error(text, lexeme.start, problem.into()))?;
        tokens.source.extents.resize(tokens.tokens.len(), lexeme.start..lexer.state.offset);
        tokens.tokens[first..].iter().try_for_each(|token| nesting.see(&token.token))?;
    }
    tokens.move_into_clause_last();
    for (index, token) in tokens.tokens.iter_mut().enumerate() {
        let location = Location::new(1, index as u64 + 1);
        token.span = Span::new(location, location);
    }
    while !nesting.outer.is_empty() {
        nesting.close();
    }
    tokens.depth = nesting.level.depth();
    if tokens.depth > DEPTH_MAX {
        return Err(ParseError::TooDeep);
    }
    if tokens.parameter_count > PARAMETERS_MAX {
        return Err(ParseError::TooManyParameters);
    }
    Ok(tokens)
}

/// Consumes `words` if they come next.
fn skip(lexer: &mut Lexer, words: &[&str]) -> bool {
    let mut ahead = lexer.clone();
    let found = words.iter().all(|word| ahead.next().is_some_and(|lexeme| lexeme.is(word)));
    if found {
        *lexer = ahead;
    }
    found
}

fn next_if<'a>(lexer: &mut Lexer<'a>, kinds: &[Kind]) -> Option<Lexeme<'a>> {
    let mut ahead = lexer.clone();
    let lexeme = ahead.next().filter(|lexeme| kinds.contains(&lexeme.kind))?;
    *lexer = ahead;
    Some(lexeme)
}

fn name_text(bytes: &[u8]) -> Result<&str, &'static str> {
    str::from_utf8(bytes).map_err(|_| "a name is not valid UTF-8")
}

impl Tokens<'_> {
    fn push(&mut self, token: Token) {
        self.tokens.push(TokenWithSpan::wrap(token));
    }

    /// MySQL takes `SELECT a INTO @x FROM t` and `SELECT a FROM t INTO @x`; sqlparser takes neither. With the
    /// clause last, and `INTO_MARK` for its first word, the query ends before it.
    fn move_into_clause_last(&mut self) {
        use Keyword::*;
        let is = |token: &TokenWithSpan, keywords: &[Keyword]| match &token.token {
            Token::Word(word) => keywords.contains(&word.keyword),
            _ => false,
        };
        if !self.tokens.first().is_some_and(|first| is(first, &[SELECT, WITH])) {
            return;
        }
        let end = self.tokens.iter().position(|token| token.token == Token::SemiColon).unwrap_or(self.tokens.len());
        let Some(into) = self.tokens[..end].iter().position(|token| is(token, &[INTO])) else { return };
        self.tokens[into].token = INTO_MARK;
        let clauses = [FROM, WHERE, GROUP, HAVING, ORDER, LIMIT, FOR];
        if let Some(length) = self.tokens[into..end].iter().position(|token| is(token, &clauses)) {
            self.tokens[into..end].rotate_left(length);
            self.source.extents[into..end].rotate_left(length);
        }
    }

    fn may_start_query(&self) -> bool {
        use Keyword::*;
        self.tokens.last().is_none_or(|last| match &last.token {
            Token::Word(word) => matches!(word.keyword, UNION | EXCEPT | INTERSECT | ALL | DISTINCT | AS),
            token => matches!(token, Token::LParen | Token::RParen),
        })
    }

    /// Whether a comma here, with `rest` after it, separates plain tables in parentheses: `LEFT JOIN (b, c) ON ...`.
    fn is_in_table_list(&self, rest: &Lexer) -> bool {
        use Keyword::*;
        let keyword =
            |token: &TokenWithSpan| if let Token::Word(word) = &token.token { Some(word.keyword) } else { None };
        let is_table_part = |token: &&TokenWithSpan| match keyword(token) {
            Some(keyword) => matches!(keyword, AS | CROSS | JOIN) || !super::dialect::is_reserved(keyword),
            None => token.token == Token::Period,
        };
        let inside = self.tokens.iter().rev().take_while(is_table_part).count();
        let [.., before, opener, parenthesis] = &self.tokens[..self.tokens.len() - inside] else { return false };
        let opens_tables = matches!(keyword(opener), Some(JOIN | FROM)) && keyword(before) != Some(DISTINCT);
        // A comma binds more loosely than the joins after it, which only matters to these.
        let is_plain =
            || !rest.clone().take_while(|it| !it.is(")")).any(|it| it.is_any(&["RIGHT", "FULL", "NATURAL", "USING"]));
        parenthesis.token == Token::LParen && opens_tables && is_plain()
    }

    fn push_words(&mut self, words: &[&str]) {
        words.iter().for_each(|word| self.push(Token::make_keyword(word)));
    }

    fn translate<'a>(&mut self, lexeme: Lexeme<'a>, lexer: &mut Lexer<'a>) -> Result<(), &'static str> {
        let token = match lexeme.kind {
            Kind::Word => return self.translate_word(lexeme, lexer),
            Kind::String | Kind::Hex | Kind::Bits => return self.translate_string(lexeme, lexer, None),
            Kind::QuotedName => Token::make_word(name_text(&unquote(lexeme.text))?, Some('`')),
            Kind::Number => Token::Number(name_text(lexeme.text)?.to_owned(), false),
            Kind::Variable => Token::make_word(&variable_name(lexeme.text)?, None),
            Kind::Placeholder => {
                self.parameter_count += 1;
                Token::Placeholder(format!("?{}", self.parameter_count - 1))
            }
            Kind::Symbol if lexeme.is(",") && self.is_in_table_list(lexer) => {
                self.push_words(&["CROSS"]);
                Token::make_keyword("JOIN")
            }
            Kind::Symbol => symbol(lexeme.text).ok_or("unexpected character")?,
            Kind::Unfinished => return Err("a string, name or comment is not closed"),
        };
        self.push(token);
        Ok(())
    }

    fn translate_word<'a>(&mut self, lexeme: Lexeme<'a>, lexer: &mut Lexer<'a>) -> Result<(), &'static str> {
        if lexeme.text.starts_with(b"$$") {
            return Err("dollar quotes are not supported");
        }
        if lexeme.text[0] == b'_'
            && lexeme.is_any(CHARACTER_SETS)
            && let Some(string) = next_if(lexer, &[Kind::String, Kind::Hex, Kind::Bits])
        {
            return self.translate_string(string, lexer, Some(lexeme));
        }
        let value = name_text(lexeme.text)?;
        let Token::Word(mut word) = Token::make_word(value, None) else { return Err("expected a word") };
        let follows_dot = self.tokens.last().is_some_and(|last| last.token == Token::Period);
        match word.keyword {
            keyword if follows_dot || FOREIGN_KEYWORDS.contains(&keyword) => word.keyword = Keyword::NoKeyword,
            Keyword::AS if skip(lexer, &["OF"]) => {
                self.push_words(&["FOR", "SYSTEM_TIME", "AS"]);
                word = Word { value: "OF".into(), quote_style: None, keyword: Keyword::OF };
            }
            Keyword::LOCK if skip(lexer, &["IN", "SHARE", "MODE"]) => {
                self.push_words(&["FOR"]);
                word = Word { value: "SHARE".into(), quote_style: None, keyword: Keyword::SHARE };
            }
            Keyword::FROM if skip(lexer, &["DUAL"]) => return Ok(()),
            Keyword::TABLE if self.may_start_query() => {
                self.push_words(&["SELECT"]);
                self.push(Token::Mul);
                word = Word { value: "FROM".into(), quote_style: None, keyword: Keyword::FROM };
            }
            _ => {}
        }
        self.push(Token::Word(word));
        Ok(())
    }

    /// Joins adjacent strings. Bytes that are not text become `BINARY X'..'`.
    fn translate_string<'a>(
        &mut self,
        first: Lexeme<'a>,
        lexer: &mut Lexer<'a>,
        character_set: Option<Lexeme>,
    ) -> Result<(), &'static str> {
        let mut bytes = match first.kind {
            Kind::String => unquote(first.text).into_owned(),
            _ => literal_bytes(first).ok_or("malformed hexadecimal or bit literal")?,
        };
        while first.kind == Kind::String
            && let Some(next) = next_if(lexer, &[Kind::String])
        {
            bytes.extend_from_slice(&unquote(next.text));
        }
        let text = match character_set {
            None if first.kind != Kind::String => {
                self.push(Token::HexStringLiteral(hex::encode_upper(bytes)));
                return Ok(());
            }
            Some(name) if name.is("_binary") => Err(bytes),
            Some(name) if name.is("_latin1") => Ok(bytes.into_iter().map(char::from).collect()),
            _ => String::from_utf8(bytes).map_err(|error| error.into_bytes()),
        };
        match text {
            Ok(text) => self.push(Token::SingleQuotedString(text)),
            Err(bytes) => {
                self.push_words(&["BINARY"]);
                self.push(Token::HexStringLiteral(hex::encode_upper(bytes)));
            }
        }
        Ok(())
    }
}

fn variable_name(text: &[u8]) -> Result<String, &'static str> {
    match text.iter().position(|byte| matches!(byte, b'\'' | b'"' | b'`')) {
        Some(quote) => Ok(format!("{}{}", name_text(&text[..quote])?, name_text(&unquote(&text[quote..]))?)),
        None => name_text(text).map(str::to_owned),
    }
}

/// The bytes of `X'41'`, `0x41`, `b'1'` or `0b1`.
fn literal_bytes(lexeme: Lexeme) -> Option<Vec<u8>> {
    let is_quoted = lexeme.text[1] == b'\'';
    let digits = &lexeme.text[2..lexeme.text.len() - usize::from(is_quoted)];
    match lexeme.kind {
        Kind::Hex if !is_quoted && digits.len() % 2 == 1 => hex::decode([b"0", digits].concat()).ok(),
        Kind::Hex => hex::decode(digits).ok(),
        _ => digits.rchunks(8).rev().map(|bits| u8::from_str_radix(str::from_utf8(bits).ok()?, 2).ok()).collect(),
    }
}

fn symbol(text: &[u8]) -> Option<Token> {
    Some(match text {
        b"," => Token::Comma,
        b"(" => Token::LParen,
        b")" => Token::RParen,
        b"." => Token::Period,
        b";" => Token::SemiColon,
        b"=" => Token::Eq,
        b"<>" | b"!=" => Token::Neq,
        b"<" => Token::Lt,
        b"<=" => Token::LtEq,
        b">" => Token::Gt,
        b">=" => Token::GtEq,
        b"<=>" => Token::Spaceship,
        b"+" => Token::Plus,
        b"-" => Token::Minus,
        b"*" => Token::Mul,
        b"/" => Token::Div,
        b"%" => Token::Mod,
        b"&" => Token::Ampersand,
        b"|" => Token::Pipe,
        b"^" => Token::Caret,
        b"~" => Token::Tilde,
        b"!" => Token::ExclamationMark,
        b"<<" => Token::ShiftLeft,
        b">>" => Token::ShiftRight,
        b"->" => Token::Arrow,
        b"->>" => Token::LongArrow,
        b":=" => Token::Assignment,
        b"{" => Token::LBrace,
        b"}" => Token::RBrace,
        b"||" => Token::make_keyword("OR"),
        b"&&" => Token::make_keyword("AND"),
        _ => return None,
    })
}

/// An upper bound on the depth of the tree, but for the few levels of a balanced chain of AND or OR.
/// A parser builds `1+1+...` in a loop, yet everything that walks the result recurses.
#[derive(Default)]
struct Nesting {
    level: Level,
    outer: Vec<Level>,
}

/// What lies inside one pair of parentheses, or between CASE and END.
#[derive(Default)]
struct Level {
    is_case: bool,
    open_betweens: usize,
    /// Set operations, joins and XORs, each of which wraps all that came before.
    wrappers: usize,
    /// The operators of the present operand, and the depth of its deepest group.
    operators: usize,
    deepest_group: usize,
    deepest_operand: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.wrappers + self.open_betweens + self.deepest_operand.max(self.operators + self.deepest_group) + 1
    }

    fn end_operand(&mut self) {
        self.deepest_operand = self.deepest_operand.max(self.operators + self.deepest_group);
        (self.operators, self.deepest_group) = (0, 0);
    }
}

impl Nesting {
    fn see(&mut self, token: &Token) -> Result<(), ParseError> {
        use Keyword::*;
        match token {
            Token::LParen | Token::LBrace => self.open(false),
            Token::RParen | Token::RBrace => self.close(),
            Token::Comma | Token::SemiColon => self.level.end_operand(),
            Token::Word(word) => match word.keyword {
                CASE => self.open(true),
                END if self.level.is_case => self.close(),
                BETWEEN => self.level.open_betweens += 1,
                AND if self.level.open_betweens > 0 => {
                    self.level.open_betweens -= 1;
                    self.level.operators += 1;
                }
                AND | OR | WHEN | THEN | ELSE | SELECT | WHERE | ON => self.level.end_operand(),
                UNION | EXCEPT | INTERSECT | JOIN | STRAIGHT_JOIN | XOR => self.level.wrappers += 1,
                NOT | IS | IN | LIKE | REGEXP | RLIKE | DIV | MOD | BINARY | INTERVAL | COLLATE | MEMBER => {
                    self.level.operators += 1;
                }
                _ => {}
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_) => {}
            Token::Placeholder(_) | Token::Period => {}
            _ => self.level.operators += 1,
        }
        if self.outer.len() > PARENTHESES_MAX || self.level.depth() > DEPTH_MAX {
            return Err(ParseError::TooDeep);
        }
        Ok(())
    }

    fn open(&mut self, is_case: bool) {
        self.outer.push(std::mem::replace(&mut self.level, Level { is_case, ..Level::default() }));
    }

    fn close(&mut self) {
        if let Some(outer) = self.outer.pop() {
            let depth = std::mem::replace(&mut self.level, outer).depth();
            self.level.deepest_group = self.level.deepest_group.max(depth);
        }
    }
}
