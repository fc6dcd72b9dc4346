//! Reads MySQL text. We cut the tokens and parse the statements; sqlparser parses queries, with our operands.
//!
//! Invariant: no text overflows the stack here, and `Parsed::depth` tells later steps how much they need.

mod accounts;
mod changes;
mod columns;
mod definitions;
mod dialect;
mod grammar;
mod lexer;
mod names;
mod operand;
mod script;
mod session;
mod shape;
mod statement;
mod tokens;

use coppice_types::SqlType;
use sqlparser::ast::{Expr, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use dialect::CoppiceDialect;
use grammar::Grammar;
use lexer::Lexer;
pub use names::GENERATED_ALIAS_QUOTE;
pub use script::{Script, ScriptStatement, split_statement};
pub use shape::Shape;
pub use statement::*;
pub(crate) use tokens::extents_of;

/// As MySQL's default `max_allowed_packet`.
pub const STATEMENT_BYTES_MAX: usize = 64 << 20;
/// Of operators, set operations and joins that each take another as an operand. AND and OR do not count.
pub const DEPTH_MAX: usize = 500;
pub const PARENTHESES_MAX: usize = 100;
/// The protocol counts parameters in 16 bits.
pub const PARAMETERS_MAX: usize = 65_535;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("You have an error in your SQL syntax; {problem} near '{near}' at line {line}")]
    Syntax { problem: String, near: String, line: usize },
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A column type with impossible sizes or labels, and MySQL's code for it.
    #[error("{message}")]
    BadType { code: u16, message: String },
    #[error("The statement nests more than {PARENTHESES_MAX} parentheses or {DEPTH_MAX} operators")]
    TooDeep,
    #[error("The statement is longer than {} MiB", STATEMENT_BYTES_MAX >> 20)]
    TooLong,
    #[error("The statement has more than {PARAMETERS_MAX} placeholders")]
    TooManyParameters,
}

impl From<ParseError> for coppice_expr::Error {
    fn from(error: ParseError) -> Self {
        let (code, state) = match error {
            ParseError::Syntax { .. } => (1064, "42000"),
            ParseError::Unsupported(_) => (1235, "42000"),
            ParseError::BadType { code, .. } => (code, "42000"),
            ParseError::TooDeep => (1473, "HY000"),
            ParseError::TooLong => (1153, "08S01"),
            ParseError::TooManyParameters => (1390, "HY000"),
        };
        Self::new(code, state, error.to_string())
    }
}

#[derive(Clone, Debug)]
pub struct Parsed<T = Statement> {
    pub statement: T,
    pub parameter_count: usize,
    /// About how many levels its deepest tree has.
    pub depth: usize,
    /// What it asks for that is accepted and has no effect.
    pub warnings: Vec<String>,
}

/// One statement, which may end with semicolons.
pub fn parse_statement(text: &[u8]) -> Result<Parsed, ParseError> {
    parse_with(text, |grammar| grammar.statement())
}

pub fn parse_query(text: &str) -> Result<Box<Query>, ParseError> {
    parse_with(text.as_bytes(), |grammar| grammar.query()).map(|parsed| parsed.statement)
}

pub fn parse_expr(text: &str) -> Result<Expr, ParseError> {
    parse_with(text.as_bytes(), |grammar| grammar.expr()).map(|parsed| parsed.statement)
}

/// `column` is for errors.
pub(crate) fn parse_column_type(column: &str, text: &str) -> Result<SqlType, ParseError> {
    parse_with(text.as_bytes(), |grammar| grammar.column_type(column)).map(|parsed| parsed.statement)
}

/// Runs `work`, which recurses through a tree of `depth` levels, on a stack that has room for it.
pub fn with_stack_for<R>(depth: usize, work: impl FnOnce() -> R) -> R {
    const BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 256 << 10 } else { 48 << 10 };
    let bytes = (depth + 4) * BYTES_PER_LEVEL;
    stacker::maybe_grow(bytes, 2 * bytes, work)
}

/// Only a spare ON or USING shows that joins nest, so that reading is tried second.
fn parse_with<T>(text: &[u8], rule: impl Fn(&mut Grammar) -> grammar::Result<T>) -> Result<Parsed<T>, ParseError> {
    let is_condition =
        |near: &str| Lexer::new(near.as_bytes()).next().is_some_and(|word| word.is_any(&["ON", "USING"]));
    parse_once(text, &rule, false).or_else(|error| match &error {
        ParseError::Syntax { near, .. } if is_condition(near) => parse_once(text, &rule, true).or(Err(error)),
        _ => Err(error),
    })
}

fn parse_once<T>(
    text: &[u8],
    rule: impl Fn(&mut Grammar) -> grammar::Result<T>,
    nests_joins: bool,
) -> Result<Parsed<T>, ParseError> {
    let tokens::Tokens { source, tokens, parameter_count, depth } = tokens::tokenize(text)?;
    let dialect = CoppiceDialect::new(tokens.len(), nests_joins);
    let parser = Parser::new(&dialect).with_recursion_limit(4 * DEPTH_MAX).with_tokens_with_locations(tokens);
    let mut grammar = Grammar { parser, source, warnings: Vec::new() };
    with_stack_for(depth, || {
        let statement = rule(&mut grammar)?;
        while grammar.eat(";") {}
        if *grammar.token(0) != Token::EOF {
            return grammar.expected("the end of the statement");
        }
        Ok(Parsed { statement, parameter_count, depth, warnings: grammar.warnings })
    })
}
