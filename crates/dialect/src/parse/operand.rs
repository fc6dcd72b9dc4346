//! The operands of MySQL's expressions: literals, names, calls, and the forms that have words of their own.

use sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, Expr, ExtractSyntax, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, Interval, ObjectName, TimezoneInfo, TrimWhereField, TypedString,
    UnaryOperator,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Word};

use super::dialect::{Binding, is_reserved, keyword_at};

type Result<T> = std::result::Result<T, ParserError>;

/// Functions that may be called without parentheses.
#[rustfmt::skip]
const BARE_FUNCTIONS: &[&str] = &[
    "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE",
    "UTC_TIME", "UTC_TIMESTAMP",
];

#[rustfmt::skip]
const UNITS: &[&str] = &[
    "MICROSECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR", "SECOND_MICROSECOND",
    "MINUTE_MICROSECOND", "MINUTE_SECOND", "HOUR_MICROSECOND", "HOUR_SECOND", "HOUR_MINUTE", "DAY_MICROSECOND",
    "DAY_SECOND", "DAY_MINUTE", "DAY_HOUR", "YEAR_MONTH",
];

pub(super) fn parse_operand(parser: &mut Parser) -> Result<Expr> {
    match &parser.peek_token_ref().token {
        Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_) | Token::Placeholder(_) => {
            parser.parse_value().map(Expr::Value)
        }
        Token::Minus => unary(parser, UnaryOperator::Minus, Binding::Unary),
        Token::Plus => unary(parser, UnaryOperator::Plus, Binding::Unary),
        Token::Tilde => unary(parser, UnaryOperator::BitwiseNot, Binding::Unary),
        Token::ExclamationMark => unary(parser, UnaryOperator::Not, Binding::Unary),
        Token::LParen => parenthesised(parser),
        Token::LBrace => odbc_escape(parser),
        Token::Word(word) => {
            let word = word.clone();
            word_operand(parser, word)
        }
        _ => parser.expected_ref("an expression", parser.peek_token_ref()),
    }
}

fn unary(parser: &mut Parser, op: UnaryOperator, binding: Binding) -> Result<Expr> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(binding as u8)?) })
}

/// Whether the parenthesis that comes next holds a query, as in `(SELECT 1)` and `((SELECT 1) UNION (SELECT 2))`.
fn holds_query(parser: &Parser) -> bool {
    use Keyword::*;
    if parser.peek_nth_token_ref(1).token != Token::LParen {
        return matches!((keyword_at(parser, 1), keyword_at(parser, 2)), (SELECT | WITH, _) | (VALUES, ROW));
    }
    let mut depth = 0;
    for index in parser.index() + 1.. {
        match &parser.token_at(index).token {
            Token::LParen => depth += 1,
            Token::RParen if depth > 0 => depth -= 1,
            Token::Word(word) if depth == 0 => {
                return matches!(word.keyword, UNION | EXCEPT | INTERSECT | ORDER | LIMIT);
            }
            token if depth == 0 || *token == Token::EOF => break,
            _ => {}
        }
    }
    false
}

fn parenthesised(parser: &mut Parser) -> Result<Expr> {
    let holds_query = holds_query(parser);
    parser.expect_token(&Token::LParen)?;
    let expr = if holds_query {
        Expr::Subquery(parser.parse_query()?)
    } else {
        match <[Expr; 1]>::try_from(parser.parse_comma_separated(Parser::parse_expr)?) {
            Ok([only]) => Expr::Nested(Box::new(only)),
            Err(several) => Expr::Tuple(several),
        }
    };
    close(parser, expr)
}

/// The rest of `left IN (...)`, after the IN. Looking ahead spares sqlparser's first trying it as a query.
pub(super) fn parse_in(parser: &mut Parser, left: Expr, negated: bool) -> Result<Expr> {
    if !holds_list(parser) {
        return parser.parse_in(left, negated);
    }
    parser.expect_token(&Token::LParen)?;
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    close(parser, Expr::InList { expr: Box::new(left), list, negated })
}

/// The rest of `left > ANY (query)`, after the operator. sqlparser fails if the query starts with a parenthesis.
pub(super) fn parse_quantified(parser: &mut Parser, left: Expr, compare_op: BinaryOperator) -> Result<Expr> {
    let quantifier = keyword_at(parser, 0);
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let (left, right) = (Box::new(left), Box::new(Expr::Subquery(parser.parse_query()?)));
    match quantifier {
        Keyword::ALL => close(parser, Expr::AllOp { left, compare_op, right }),
        _ => close(parser, Expr::AnyOp { left, compare_op, right, is_some: quantifier == Keyword::SOME }),
    }
}

fn close(parser: &mut Parser, expr: Expr) -> Result<Expr> {
    parser.expect_token(&Token::RParen).map(|_| expr)
}

/// `{d '2024-01-31'}`, `{fn now()}` and the like, which BI tools send.
fn odbc_escape(parser: &mut Parser) -> Result<Expr> {
    parser.advance_token();
    let expr = match parser.parse_identifier()?.value.to_ascii_lowercase().as_str() {
        "d" => typed_string(parser, DataType::Date),
        "t" => typed_string(parser, DataType::Time(None, TimezoneInfo::None)),
        "ts" => typed_string(parser, DataType::Timestamp(None, TimezoneInfo::None)),
        _ => parser.parse_expr(),
    }?;
    parser.expect_token(&Token::RBrace).map(|_| expr)
}

fn typed_string(parser: &mut Parser, data_type: DataType) -> Result<Expr> {
    Ok(Expr::TypedString(TypedString { data_type, value: parser.parse_value()?, uses_odbc_syntax: false }))
}

fn word_operand(parser: &mut Parser, word: Word) -> Result<Expr> {
    use Keyword::*;
    match word.keyword {
        NULL | TRUE | FALSE => return parser.parse_value().map(Expr::Value),
        NOT => return unary(parser, UnaryOperator::Not, Binding::Not),
        _ => {}
    }
    let name = word.to_ident(parser.next_token().span);
    let next = &parser.peek_token_ref().token;
    let (is_call, is_typed) = (*next == Token::LParen, matches!(next, Token::SingleQuotedString(_)));
    match word.keyword {
        CASE => parser.parse_case_expr(),
        EXISTS => parser.parse_exists_expr(false),
        INTERVAL => interval(parser, name),
        BINARY => Ok(cast_to(parser.parse_subexpr(Binding::Unary as u8)?, DataType::Binary(None))),
        DATE if is_typed => typed_string(parser, DataType::Date),
        TIME if is_typed => typed_string(parser, DataType::Time(None, TimezoneInfo::None)),
        TIMESTAMP if is_typed => typed_string(parser, DataType::Timestamp(None, TimezoneInfo::None)),
        MATCH if is_call => parser.parse_match_against(),
        ROW if is_call => parenthesised(parser),
        CAST | CONVERT if is_call => cast(parser),
        EXTRACT if is_call => extract(parser),
        TRIM if is_call => trim(parser),
        POSITION if is_call => position(parser),
        LEFT | RIGHT | INSERT | MOD | VALUES | DEFAULT if is_call => parser.parse_function(vec![name].into()),
        keyword if is_reserved(keyword) => {
            parser.prev_token();
            parser.expected_ref("an expression", parser.peek_token_ref())
        }
        _ if is_call && is_one_of(&name, &["SUBSTRING", "SUBSTR", "MID", "CHAR", "JSON_VALUE"]) => {
            worded_call(parser, name)
        }
        _ if is_call => parser.parse_function(vec![name].into()),
        _ if is_one_of(&name, BARE_FUNCTIONS) => Ok(call(name, Vec::new())),
        _ if name.value.starts_with('@') && parser.consume_token(&Token::Assignment) => Ok(Expr::BinaryOp {
            left: Box::new(Expr::Identifier(name)),
            op: BinaryOperator::Assignment,
            right: Box::new(parser.parse_expr()?),
        }),
        _ => column(parser, name),
    }
}

fn is_one_of(name: &Ident, words: &[&str]) -> bool {
    name.quote_style.is_none() && words.iter().any(|word| name.value.eq_ignore_ascii_case(word))
}

fn column(parser: &mut Parser, first: Ident) -> Result<Expr> {
    if parser.peek_token_ref().token != Token::Period {
        return Ok(Expr::Identifier(first));
    }
    let mut parts = vec![first];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.parse_identifier()?);
    }
    match parser.peek_token_ref().token {
        Token::LParen => parser.parse_function(parts.into()),
        _ => Ok(Expr::CompoundIdentifier(parts)),
    }
}

fn call(name: Ident, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// `SUBSTRING(s FROM 2 FOR 3)`, `CHAR(65 USING utf8mb4)` and `JSON_VALUE(j, '$' RETURNING DATE)`.
fn worded_call(parser: &mut Parser, name: Ident) -> Result<Expr> {
    parser.advance_token();
    let mut arguments = vec![parser.parse_expr()?];
    while parser.consume_token(&Token::Comma) || parser.parse_one_of_keywords(&[Keyword::FROM, Keyword::FOR]).is_some()
    {
        arguments.push(parser.parse_expr()?);
    }
    let mut expr = call(name, arguments);
    if parser.parse_keyword(Keyword::USING) {
        expr = cast_to(expr, character_set_type(parser)?);
    } else if matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value.eq_ignore_ascii_case("RETURNING"))
    {
        parser.advance_token();
        expr = cast_to(expr, parser.parse_data_type()?);
    }
    close(parser, expr)
}

fn position(parser: &mut Parser) -> Result<Expr> {
    parser.advance_token();
    let needle = parser.parse_subexpr(Binding::Predicate as u8)?;
    parser.expect_keyword_is(Keyword::IN)?;
    let haystack = parser.parse_expr()?;
    close(parser, call(Ident::new("locate"), vec![needle, haystack]))
}

fn trim(parser: &mut Parser) -> Result<Expr> {
    parser.advance_token();
    let side = parser.parse_one_of_keywords(&[Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING]);
    let trim_where = side.map(|side| match side {
        Keyword::LEADING => TrimWhereField::Leading,
        Keyword::TRAILING => TrimWhereField::Trailing,
        _ => TrimWhereField::Both,
    });
    let pads_with_spaces = side.is_some() && parser.parse_keyword(Keyword::FROM);
    let mut expr = Box::new(parser.parse_expr()?);
    let mut trim_what = None;
    if !pads_with_spaces && parser.parse_keyword(Keyword::FROM) {
        trim_what = Some(std::mem::replace(&mut expr, Box::new(parser.parse_expr()?)));
    }
    close(parser, Expr::Trim { expr, trim_where, trim_what, trim_characters: None })
}

fn cast_to(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

fn character_set_type(parser: &mut Parser) -> Result<DataType> {
    let is_binary = parser.parse_identifier()?.value.eq_ignore_ascii_case("binary");
    Ok(if is_binary { DataType::Binary(None) } else { DataType::Char(None) })
}

fn cast(parser: &mut Parser) -> Result<Expr> {
    use Keyword::*;
    parser.advance_token();
    let expr = parser.parse_expr()?;
    if parser.parse_keyword(USING) {
        let data_type = character_set_type(parser)?;
        return close(parser, cast_to(expr, data_type));
    }
    if !parser.consume_token(&Token::Comma) {
        parser.expect_keyword_is(AS)?;
    }
    let mut data_type = parser.parse_data_type()?;
    if matches!(data_type, DataType::Signed | DataType::Unsigned) {
        let _ = parser.parse_keyword(INT);
    }
    if (parser.parse_keywords(&[CHARACTER, SET]) || parser.parse_keyword(CHARSET))
        && let binary @ DataType::Binary(_) = character_set_type(parser)?
    {
        data_type = binary;
    }
    close(parser, cast_to(expr, data_type))
}

fn unit(parser: &mut Parser) -> Result<DateTimeField> {
    let token = parser.next_token();
    let found = match &token.token {
        Token::Word(word) => UNITS.iter().find(|unit| unit.eq_ignore_ascii_case(&word.value)),
        _ => None,
    };
    found.map_or_else(|| parser.expected("a unit of time", token), |unit| Ok(DateTimeField::Custom(Ident::new(*unit))))
}

fn extract(parser: &mut Parser) -> Result<Expr> {
    parser.advance_token();
    let field = unit(parser)?;
    parser.expect_keyword_is(Keyword::FROM)?;
    let expr = Box::new(parser.parse_expr()?);
    close(parser, Expr::Extract { field, syntax: ExtractSyntax::From, expr })
}

/// `INTERVAL 1 DAY`, or the function `INTERVAL(n, bound, ...)`.
fn interval(parser: &mut Parser, name: Ident) -> Result<Expr> {
    if parser.peek_token_ref().token == Token::LParen && holds_list(parser) {
        return parser.parse_function(vec![name].into());
    }
    Ok(Expr::Interval(Interval {
        value: Box::new(parser.parse_expr()?),
        leading_field: Some(unit(parser)?),
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}

/// Whether the parenthesis that comes next holds several expressions.
fn holds_list(parser: &Parser) -> bool {
    let mut depth = 0;
    for index in parser.index() + 1.. {
        match parser.token_at(index).token {
            Token::LParen => depth += 1,
            Token::RParen if depth > 0 => depth -= 1,
            Token::Comma if depth == 0 => return !holds_query(parser),
            Token::RParen | Token::EOF => break,
            _ => {}
        }
    }
    false
}
