//! Lifts the literals out of a statement, so that statements that differ only in them share one plan.
//!
//! Invariant: a literal is lifted only where a parameter means the same. Those that name a result column, pick a
//! sort column, or decide a function's type stay.

use coppice_types::Value;

use super::lexer::{Kind, Lexeme, Lexer, number_value, unquote};

/// A longer statement is seldom repeated, and its plan would crowd out others.
const SHAPE_BYTES_MAX: usize = 8192;

/// A statement with `?` in place of literals, and their values. Reused from one statement to the next.
#[derive(Debug, Default)]
pub struct Shape {
    pub template: Vec<u8>,
    pub values: Vec<Value>,
    groups: Vec<Group>,
}

/// What a pair of parentheses holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Group {
    Condition,
    List,
    Fixed,
}

impl Shape {
    /// Returns false if the statement is no short SELECT, INSERT, REPLACE, UPDATE or DELETE.
    pub fn lift(&mut self, text: &[u8]) -> bool {
        self.template.clear();
        self.values.clear();
        self.groups.clear();
        let mut lexemes = Lexer::new(text).peekable();
        let Some(mut previous) = lexemes.next() else { return false };
        if text.len() > SHAPE_BYTES_MAX || !previous.is_any(&["SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE"]) {
            return false;
        }
        let (mut group, mut copied) = (Group::Fixed, 0);
        while let Some(lexeme) = lexemes.next() {
            match lexeme.kind {
                Kind::Placeholder | Kind::Unfinished => return false,
                Kind::Word if self.groups.is_empty() => group = clause(&lexeme, &previous).unwrap_or(group),
                Kind::Word if lexeme.is_any(&["SELECT", "WITH"]) => group = Group::Fixed,
                Kind::Symbol if lexeme.is("(") => {
                    self.groups.push(group);
                    group = opened(group, &previous, self.groups.len());
                }
                Kind::Symbol if lexeme.is(")") => group = self.groups.pop().unwrap_or(Group::Fixed),
                Kind::Number | Kind::String if group != Group::Fixed => {
                    if let Some(value) = lifted(&lexeme, &previous, lexemes.peek(), group) {
                        self.values.push(value);
                        self.template.extend_from_slice(&text[copied..lexeme.start]);
                        self.template.push(b'?');
                        copied = lexeme.end();
                    }
                }
                _ => {}
            }
            previous = lexeme;
        }
        self.template.extend_from_slice(&text[copied..]);
        true
    }
}

fn clause(word: &Lexeme, previous: &Lexeme) -> Option<Group> {
    if word.is_any(&["WHERE", "SET"]) {
        Some(Group::Condition)
    } else if word.is("VALUES") && (previous.is(")") || previous.kind != Kind::Symbol) {
        Some(Group::List)
    } else {
        let ends = ["SELECT", "GROUP", "HAVING", "ORDER", "LIMIT", "WINDOW", "QUALIFY", "INTO", "ON"];
        word.is_any(&ends).then_some(Group::Fixed)
    }
}

fn opened(outer: Group, previous: &Lexeme, depth: usize) -> Group {
    match outer {
        Group::List if depth == 1 => Group::List,
        Group::Condition if previous.is("IN") => Group::List,
        Group::Condition if previous.kind == Kind::Symbol || previous.is_any(&["WHERE", "AND", "OR", "NOT"]) => outer,
        _ => Group::Fixed,
    }
}

fn lifted(literal: &Lexeme, previous: &Lexeme, next: Option<&Lexeme>, group: Group) -> Option<Value> {
    let starts_operand = match group {
        Group::List => previous.is_any(&["(", ","]),
        _ => previous.is_any(&["=", "<", "<=", ">", ">=", "<>", "!=", "BETWEEN", "AND"]),
    };
    let ends_operand = next
        .is_none_or(|next| next.is_any(&[")", ",", ";", "AND", "OR", "WHERE", "ORDER", "GROUP", "LIMIT", "FOR", "ON"]));
    let value = match literal.kind {
        Kind::Number => number_value(str::from_utf8(literal.text).ok()?)?,
        _ => Value::from(str::from_utf8(&unquote(literal.text)).ok()?),
    };
    let is_addend = matches!(value, Value::Int(_)) && previous.is_any(&["+", "-"]);
    (ends_operand && (starts_operand || is_addend)).then_some(value)
}
