//! Batch evaluation gives the values of row evaluation.

use arrow_array::{Array, ArrayRef};
use coppice_expr::{Arithmetic, Comparison, Context, Expr, Result, Settings, TimeZone};
use coppice_types::{ColumnBuilder, SqlType, Value, value_at};
use rand::prelude::*;

use crate::generate::{Generator, TYPES, text, value};

fn values_of(array: &ArrayRef) -> Vec<Value> {
    (0..array.len()).map(|row| value_at(array.as_ref(), row)).collect()
}

#[test]
fn generated_expressions_agree_with_their_row_definitions() {
    let mut succeeded = 0;
    for seed in 0..75 {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows: Vec<Vec<_>> =
            (0..40).map(|_| TYPES.iter().map(|ty| value(random, ty, seed % 3 == 0)).collect()).collect();
        // Slicing gives the arrays an offset.
        let column =
            |(index, ty)| ColumnBuilder::collect(ty, rows.iter().map(|row: &Vec<Value>| &row[index])).slice(3, 37);
        let columns: Vec<_> = TYPES.iter().enumerate().map(column).collect();
        let time_zone = TimeZone::parse(if seed % 5 == 0 { "America/New_York" } else { "UTC" }).unwrap();
        let context = Context::new(Settings { now_micros: 1 << 50, time_zone, strict: seed % 4 == 0 }, &[]);
        for attempt in 0..60 {
            let Ok(expr) = Generator(random).any(1 + attempt % 3) else { continue };
            let expected: Result<Vec<_>> = rows[3..].iter().map(|row| expr.eval(row, &context)).collect();
            assert!(expected.is_ok() || expr.can_fail(context.settings.strict), "seed {seed}: {expr} failed");
            assert!(expr.nullable() || !expected.iter().flatten().any(Value::is_null), "seed {seed}: {expr} was NULL");
            for form in [expr.clone(), expr.fold(&context)] {
                let Ok(array) = form.eval_arrays(&columns, 37, &context) else {
                    assert!(expected.is_err(), "seed {seed}: {form} failed only in a batch");
                    continue;
                };
                array.to_data().validate_full().unwrap();
                assert_eq!(*array.data_type(), expr.ty().arrow(), "seed {seed}: {form}");
                // Folding may drop a failing operand of AND or OR that cannot change the answer.
                if expected.is_ok() || form == expr {
                    assert_eq!(Ok(values_of(&array)), expected, "seed {seed}: {form}");
                    succeeded += 1;
                }
            }
        }
    }
    assert!(succeeded > 6000, "only {succeeded} expressions gave values");
}

#[test]
fn like_finds_rare_runs_without_matching_across_strings() {
    let random = &mut StdRng::seed_from_u64(1);
    let strings: Vec<_> = (0..2000)
        .map(|row| text(random, [3, 9, 40, 1200][row % 7 % 4], &["a", "b", "c", "d", "e", "f", "g"]))
        .collect();
    let array = ColumnBuilder::collect(
        &SqlType::LONGTEXT,
        &strings.iter().map(|text| text.as_str().into()).collect::<Vec<_>>(),
    );
    for needle in ["abcd", "aaaa", "gfedc"] {
        let like = Expr::column(0, SqlType::LONGTEXT, false).like(Expr::literal(format!("%{needle}%")), None).unwrap();
        let found = like.eval_arrays(std::slice::from_ref(&array), strings.len(), &Context::default()).unwrap();
        assert_eq!(values_of(&found), strings.iter().map(|text| text.contains(needle).into()).collect::<Vec<Value>>());
    }
}

#[test]
fn an_error_in_an_untaken_branch_does_not_surface() {
    let number = Expr::column(0, SqlType::BIGINT, false);
    let is_small = Expr::compare(Comparison::Lt, number.clone(), Expr::literal(100_i64)).unwrap();
    let doubled = Expr::arithmetic(Arithmetic::Add, number.clone(), number);
    let columns = [ColumnBuilder::collect(&SqlType::BIGINT, &[Value::Int(4), Value::Int(i64::MAX)])];
    assert_eq!(doubled.eval_arrays(&columns, 2, &Context::default()).unwrap_err().code(), 1690);
    let guarded = Expr::case(vec![(is_small, doubled)], None);
    assert_eq!(
        values_of(&guarded.eval_arrays(&columns, 2, &Context::default()).unwrap()),
        [Value::Int(8), Value::Null]
    );
}
