//! Names the select items that have no alias as MySQL does: after their text.

use std::convert::Infallible;
use std::ops::{ControlFlow, Range};

use sqlparser::ast::{Expr, Ident, Select, SelectItem, Value, VisitorMut};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::tokens::{INTO_MARK, Source, token_index};

/// The quote style of an alias that the statement did not write.
pub const GENERATED_ALIAS_QUOTE: char = '[';
const NAME_CHARACTERS_MAX: usize = 255;

pub(super) struct ItemNamer<'a> {
    pub parser: &'a Parser<'a>,
    pub source: &'a Source<'a>,
}

impl ItemNamer<'_> {
    fn keyword(&self, index: usize) -> Keyword {
        match &self.parser.token_at(index).token {
            Token::Word(word) => word.keyword,
            _ => Keyword::NoKeyword,
        }
    }

    /// The tokens of each item after the SELECT at `select`.
    fn items(&self, select: usize) -> Vec<Range<usize>> {
        use Keyword::*;
        #[rustfmt::skip]
        const MODIFIERS: &[Keyword] = &[
            ALL, DISTINCT, DISTINCTROW, HIGH_PRIORITY, STRAIGHT_JOIN, SQL_SMALL_RESULT, SQL_BIG_RESULT,
            SQL_BUFFER_RESULT, SQL_NO_CACHE, SQL_CALC_FOUND_ROWS,
        ];
        const ENDS: &[Keyword] =
            &[FROM, WHERE, GROUP, HAVING, WINDOW, QUALIFY, ORDER, LIMIT, UNION, EXCEPT, INTERSECT, FOR, ON];
        let mut start = select + 1;
        while MODIFIERS.contains(&self.keyword(start)) {
            start += 1;
        }
        let (mut items, mut depth) = (Vec::new(), 0);
        for index in start.. {
            let token = &self.parser.token_at(index).token;
            let is_operator_word = matches!(self.keyword(index - 1), DISTINCT | WITHIN);
            let is_clause = ENDS.contains(&self.keyword(index)) && !is_operator_word;
            match token {
                Token::LParen => depth += 1,
                Token::RParen if depth > 0 => depth -= 1,
                Token::Comma if depth == 0 => items.push(std::mem::replace(&mut start, index + 1)..index),
                _ if matches!(token, Token::RParen | Token::SemiColon | Token::EOF | &INTO_MARK)
                    || (is_clause && depth == 0) =>
                {
                    items.push(start..index);
                    break;
                }
                _ => {}
            }
        }
        items
    }

    fn name(&self, expr: &Expr, tokens: Range<usize>) -> Option<String> {
        match expr {
            Expr::Identifier(name) if !name.value.starts_with('@') || name.quote_style.is_some() => None,
            Expr::CompoundIdentifier(_) => None,
            Expr::Value(literal) => match &literal.value {
                Value::SingleQuotedString(text) => Some(text.trim_start().to_owned()),
                Value::Null => Some("NULL".to_owned()),
                _ => Some(self.source.text_of(tokens)),
            },
            Expr::Nested(inner) if matches!(**inner, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {
                Some(self.source.text_of(tokens.end - 2..tokens.end - 1).trim_matches('`').to_owned())
            }
            _ => Some(self.source.text_of(tokens)),
        }
    }
}

impl VisitorMut for ItemNamer<'_> {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let items = self.items(token_index(select.select_token.0.span));
        for (item, tokens) in select.projection.iter_mut().zip(items) {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Some(name) = self.name(expr, tokens)
            {
                let name: String = name.chars().take(NAME_CHARACTERS_MAX).collect();
                let alias = Ident::with_quote(GENERATED_ALIAS_QUOTE, name);
                *item = SelectItem::ExprWithAlias { expr: std::mem::replace(expr, Expr::Tuple(Vec::new())), alias };
            }
        }
        ControlFlow::Continue(())
    }
}
