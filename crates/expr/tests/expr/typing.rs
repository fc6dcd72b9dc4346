//! What the constructors make of their operands.

use coppice_expr::{Comparison, Context, Expr, Narrowed, Op, Settings, TimeZone, narrow};
use coppice_types::{IntSize, SqlType, Value};
use rand::prelude::*;

use crate::generate::{COMPARISONS, TYPES, value};

fn compared(ty: SqlType, comparison: Comparison, other: Expr) -> Expr {
    Expr::compare(comparison, Expr::column(0, ty, true), other).unwrap()
}

#[test]
fn a_literal_takes_the_type_of_its_column() {
    let tiny = SqlType::Int { size: IntSize::Tiny, unsigned: false };
    let price = SqlType::Decimal { precision: 15, scale: 2 };
    let number = |text| Expr::number(text).unwrap();
    for (ty, comparison, literal, expected) in [
        (SqlType::INT, Comparison::Gt, Expr::literal("9.5"), "(#0 >= 10)"),
        (tiny.clone(), Comparison::Eq, number("7"), "(#0 = 7)"),
        (tiny, Comparison::Lt, number("1000"), "(#0 <= 127)"),
        (SqlType::BIGINT_UNSIGNED, Comparison::Gt, number("1").minus(), "(#0 >= 0)"),
        (SqlType::BIGINT, Comparison::Eq, Expr::literal("9007199254740993"), "(#0 = 9007199254740993)"),
        (price.clone(), Comparison::Lt, number("24"), "(#0 < 24.00)"),
        (price, Comparison::GtEq, number("0.051"), "(#0 > 0.05)"),
        (SqlType::Date, Comparison::Lt, Expr::literal("2024-01-31 10:00:00"), "(#0 <= '2024-01-31')"),
        (SqlType::Date, Comparison::Eq, number("20240131"), "(#0 = '2024-01-31')"),
    ] {
        assert_eq!(compared(ty, comparison, literal).to_string(), expected);
    }
}

#[test]
fn folding_moves_a_constant_to_utc_for_a_timestamp_column() {
    let settings = Settings { time_zone: TimeZone::parse("Europe/Oslo").unwrap(), ..Settings::default() };
    let test = compared(SqlType::Timestamp(0), Comparison::Lt, Expr::literal("2024-07-01 12:00:00"));
    assert_eq!(test.fold(&Context::new(settings, &[])).to_string(), "(#0 < '2024-07-01 10:00:00.000000')");
}

#[test]
fn a_narrowed_parameter_selects_the_rows_that_its_comparison_does() {
    let random = &mut StdRng::seed_from_u64(7);
    let mut narrowed_count = 0;
    for _ in 0..20_000 {
        let (ty, parameter_type) = (TYPES.choose(random).unwrap(), TYPES.choose(random).unwrap());
        let test =
            compared(ty.clone(), *COMPARISONS.choose(random).unwrap(), Expr::parameter(0, parameter_type.clone()));
        let (Op::Compare(comparison), [left, right]) = (test.op(), test.args()) else { panic!("{test}") };
        let parameters = [value(random, parameter_type, true)];
        let context = Context::new(Settings::default(), &parameters);
        let (
            Some(0),
            Ok(bound @ (Value::Int(_) | Value::Decimal(_) | Value::Double(_) | Value::DateTime(_) | Value::Bytes(_))),
        ) = (left.compared_column(), right.eval(&[], &context))
        else {
            continue;
        };
        let Some(narrowed) = narrow(*comparison, &bound, ty) else { continue };
        let nearest = if let Narrowed::Compare(_, nearest) = &narrowed { nearest.clone() } else { Value::Null };
        for stored in [value(random, ty, true), nearest].into_iter().filter(|stored| !stored.is_null()) {
            let is_selected = match &narrowed {
                Narrowed::Compare(comparison, bound) => comparison.holds(stored.cmp(bound)),
                Narrowed::Always(truth) => *truth,
            };
            assert_eq!(
                test.holds(std::slice::from_ref(&stored), &context),
                Ok(is_selected),
                "{test}: {stored} and {bound}"
            );
            narrowed_count += 1;
        }
    }
    assert!(narrowed_count > 5000, "only {narrowed_count} comparisons were narrowed");
}

#[test]
fn a_parameter_that_decides_a_type_asks_for_a_literal() {
    let price = Expr::column(0, SqlType::Decimal { precision: 8, scale: 3 }, false);
    assert!(Expr::call("round", vec![price.clone(), Expr::parameter(0, SqlType::BIGINT)]).unwrap_err().needs_literal());
    assert_eq!(Expr::call("ROUND", vec![price, Expr::literal(1_i64)]).unwrap().ty().scale(), 1);
}

#[test]
fn a_volatile_operand_is_evaluated_once() {
    let number = |number: i64| Expr::literal(number);
    let coin = Expr::call("round", vec![Expr::call("rand", vec![]).unwrap()]).unwrap();
    let branches = vec![(number(0), number(1)), (number(1), number(1))];
    let always_one = [
        Expr::case_of(coin.clone(), branches, Some(number(0))).unwrap(),
        Expr::coalesce(vec![Expr::call("nullif", vec![coin.clone(), number(0)]).unwrap(), number(1)]),
        coin.between(number(1), number(0)).unwrap().negated(),
    ];
    for expr in always_one {
        assert!(expr.fold(&Context::default()).is_volatile());
        assert!((0..100).all(|_| expr.eval(&[], &Context::default()).unwrap().to_string() == "1"), "{expr}");
    }
}

#[test]
fn unknown_functions_and_wrong_counts_are_refused_by_name() {
    let error = Expr::call("ST_Area", vec![]).unwrap_err();
    assert_eq!((error.code(), error.sql_state(), error.message()), (1305, "42000", "FUNCTION ST_Area does not exist"));
    assert_eq!(Expr::call("left", vec![Expr::null()]).unwrap_err().code(), 1582);
}

#[test]
fn nesting_that_doubles_the_tree_is_refused() {
    let nest = |inner: Expr, _| inner.between(Expr::column(1, SqlType::INT, true), Expr::column(2, SqlType::INT, true));
    assert_eq!((0..64).try_fold(Expr::column(0, SqlType::INT, true), nest).unwrap_err().code(), 1235);
}
