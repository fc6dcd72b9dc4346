//! Our sqlparser dialect: MySQL's precedence, its reserved words, and the hooks into our own rules.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::dialect::{Dialect, MySqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::operand::{parse_in, parse_operand, parse_quantified};

/// MySQL's order of operators, loosest first.
#[derive(Clone, Copy)]
pub(super) enum Binding {
    Or = 1,
    Xor,
    And,
    Not,
    Comparison,
    Predicate,
    BitOr,
    BitAnd,
    Shift,
    Sum,
    Product,
    BitXor,
    Unary,
    JsonPath,
}

/// The words that need backticks to be names. MySQL reserves more, but only these could be misread.
#[rustfmt::skip]
pub(super) fn is_reserved(keyword: Keyword) -> bool {
    use Keyword::*;
    matches!(
        keyword,
        ALL | AND | AS | ASC | BETWEEN | BY | CASE | CHECK | COLLATE | CONSTRAINT | CREATE | CROSS | DEFAULT | DELETE
            | DESC | DISTINCT | DIV | DROP | ELSE | EXCEPT | EXISTS | FALSE | FETCH | FOR | FORCE | FOREIGN | FROM
            | GROUP | HAVING | IGNORE | IN | INDEX | INNER | INSERT | INTERSECT | INTERVAL | INTO | IS | JOIN | KEY
            | LATERAL | LEFT | LIKE | LIMIT | LOCK | MOD | NATURAL | NOT | NULL | ON | OR | ORDER | OUTER | OVER
            | PARTITION | PRIMARY | QUALIFY | REGEXP | RIGHT | RLIKE | SELECT | SEPARATOR | SET | STRAIGHT_JOIN | TABLE
            | THEN | TRUE | UNION | UNIQUE | UPDATE | USE | USING | VALUES | WHEN | WHERE | WINDOW | WITH | XOR
    )
}

pub(super) fn keyword_at(parser: &Parser, ahead: usize) -> Keyword {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

#[derive(Debug)]
pub(super) struct CoppiceDialect {
    /// sqlparser backtracks, which nested parentheses can make exponential. This bounds its work.
    operands_left: Cell<usize>,
    /// Whether a join with no condition of its own takes the next as its right side: `a JOIN b JOIN c ON p ON q`.
    nests_joins: bool,
}

impl CoppiceDialect {
    pub fn new(token_count: usize, nests_joins: bool) -> Self {
        Self { operands_left: Cell::new(10_000 + 16 * token_count), nests_joins }
    }
}

macro_rules! supported {
    ($($feature:ident),* $(,)?) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for CoppiceDialect {
    /// sqlparser turns some of MySQL's syntax on by the dialect's type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<MySqlDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        MySqlDialect {}.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        MySqlDialect {}.is_identifier_part(character)
    }

    supported!(
        supports_bitwise_shift_operators,
        supports_cross_join_constraint,
        supports_data_type_signed_suffix,
        supports_filter_during_aggregation,
        supports_group_by_with_modifier,
        supports_limit_comma,
        supports_parens_around_table_factor,
        supports_select_modifiers,
        supports_table_hints,
        supports_table_versioning,
        supports_window_clause_named_window_reference,
    );

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        !self.nests_joins
    }

    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !is_reserved(*keyword)
    }

    fn is_table_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        let starts_join = *keyword == Keyword::FULL && matches!(keyword_at(parser, 0), Keyword::JOIN | Keyword::OUTER);
        !is_reserved(*keyword) && !starts_join
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Between | Precedence::Like => Binding::Predicate as u8,
            _ => Binding::JsonPath as u8,
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Keyword::*;
        let binding = match &parser.peek_token_ref().token {
            Token::Word(word) => match (word.keyword, keyword_at(parser, 1)) {
                (OR, _) => Binding::Or,
                (XOR, _) => Binding::Xor,
                (AND, _) => Binding::And,
                (IS, _) => Binding::Comparison,
                (IN | BETWEEN | LIKE | REGEXP | RLIKE, _) | (MEMBER, OF) => Binding::Predicate,
                (NOT, IN | BETWEEN | LIKE | REGEXP | RLIKE) => Binding::Predicate,
                (DIV | MOD, _) => Binding::Product,
                _ => return Some(Ok(0)),
            },
            token if *token == Token::Spaceship || comparison(token).is_some() => Binding::Comparison,
            Token::Pipe => Binding::BitOr,
            Token::Ampersand => Binding::BitAnd,
            Token::ShiftLeft | Token::ShiftRight => Binding::Shift,
            Token::Plus | Token::Minus => Binding::Sum,
            Token::Mul | Token::Div | Token::Mod => Binding::Product,
            Token::Caret => Binding::BitXor,
            Token::Arrow | Token::LongArrow => Binding::JsonPath,
            _ => return Some(Ok(0)),
        };
        Some(Ok(binding as u8))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        match self.operands_left.get().checked_sub(1) {
            Some(left) => self.operands_left.set(left),
            None => return Some(Err(ParserError::RecursionLimitExceeded)),
        }
        Some(parse_operand(parser))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::*;
        let keyword = keyword_at(parser, 0);
        let op = match keyword {
            AND => BinaryOperator::And,
            OR => BinaryOperator::Or,
            DIV => BinaryOperator::MyIntegerDivide,
            MOD => BinaryOperator::Modulo,
            IS => return parse_distinct_from(parser, left, precedence),
            IN | NOT => {
                let negated = parser.parse_keywords(&[NOT, IN]);
                return (negated || parser.parse_keyword(IN)).then(|| parse_in(parser, left.clone(), negated));
            }
            _ if matches!(keyword_at(parser, 1), ANY | SOME | ALL)
                && parser.peek_nth_token_ref(2).token == Token::LParen =>
            {
                let op = comparison(&parser.peek_token_ref().token)?;
                parser.advance_token();
                return Some(parse_quantified(parser, left.clone(), op));
            }
            _ => return None,
        };
        let mut operands = vec![left.clone()];
        while (operands.len() == 1 || matches!(keyword, AND | OR)) && parser.parse_keyword(keyword) {
            match parser.parse_subexpr(precedence) {
                Ok(operand) => operands.push(operand),
                Err(error) => return Some(Err(error)),
            }
        }
        Some(Ok(balanced(operands, &op)))
    }
}

fn comparison(token: &Token) -> Option<BinaryOperator> {
    Some(match token {
        Token::Eq => BinaryOperator::Eq,
        Token::Neq => BinaryOperator::NotEq,
        Token::Lt => BinaryOperator::Lt,
        Token::LtEq => BinaryOperator::LtEq,
        Token::Gt => BinaryOperator::Gt,
        Token::GtEq => BinaryOperator::GtEq,
        _ => return None,
    })
}

/// sqlparser would let the right side swallow a following AND.
fn parse_distinct_from(parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
    use Keyword::{DISTINCT, FROM, IS, NOT};
    let build = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
        Expr::IsDistinctFrom
    } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
        Expr::IsNotDistinctFrom
    } else {
        return None;
    };
    Some(parser.parse_subexpr(precedence).map(|right| build(Box::new(left.clone()), Box::new(right))))
}

/// Programs write thousands of terms joined by OR. As a balanced tree they need no deep recursion.
fn balanced(mut operands: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if operands.len() == 1 {
        return operands.swap_remove(0);
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    Expr::BinaryOp { left: Box::new(balanced(operands, op)), op: op.clone(), right: Box::new(balanced(right, op)) }
}
