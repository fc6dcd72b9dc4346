//! Aggregates give the same result however their rows are split and merged.

use coppice_expr::{Accumulator, Aggregate, Context, Expr};
use coppice_types::{SqlType, Value};

/// The text of `name(column, more...)` over `values`, accumulated in `parts` parts.
fn aggregated(name: &str, distinct: bool, more: &[Expr], values: &[Value], parts: usize) -> String {
    let args = std::iter::once(Expr::column(0, SqlType::BIGINT, true)).chain(more.iter().cloned()).collect();
    let (context, mut results) = (Context::default(), Vec::new());
    let mut place = |aggregate: Aggregate| {
        let mut merged = Accumulator::new(&aggregate);
        for part in values.chunks(values.len().div_ceil(parts).max(1)) {
            let mut partial = Accumulator::new(&aggregate);
            for row in part.chunks(1) {
                let args: Vec<_> = aggregate.args.iter().map(|arg| arg.eval(row, &context).unwrap()).collect();
                partial.update(&aggregate, &args).unwrap();
            }
            merged.merge_state(&aggregate, &partial.state()).unwrap();
        }
        results.push(merged.finish(&aggregate).unwrap());
        Expr::column(results.len() - 1, aggregate.ty, aggregate.nullable)
    };
    let result = Aggregate::call(name, args, distinct, false, &mut place).unwrap();
    result.eval(&results, &context).unwrap().to_string()
}

#[test]
fn each_aggregate_gives_its_value_for_rows_and_for_none() {
    let values = [Some(4_i64), None, Some(2), Some(10), Some(4)].map(Value::from);
    for (name, distinct, expected, when_empty) in [
        ("count", false, "4", "0"),
        ("count", true, "3", "0"),
        ("sum", false, "20", "NULL"),
        ("avg", true, "5.3333", "NULL"),
        ("min", false, "2", "NULL"),
        ("max", false, "10", "NULL"),
        ("any_value", false, "4", "NULL"),
        ("stddev", false, "3", "NULL"),
        ("var_samp", false, "12", "NULL"),
        ("bit_and", false, "0", "18446744073709551615"),
        ("bit_or", false, "14", "0"),
        ("bit_xor", false, "8", "0"),
        ("group_concat", false, "4,2,10,4", "NULL"),
        ("group_concat", true, "2,4,10", "NULL"),
        ("json_arrayagg", false, "[4, null, 2, 10, 4]", "NULL"),
        ("median", false, "4", "NULL"),
        ("approx_count_distinct", false, "3", "0"),
    ] {
        for parts in [1, 2] {
            assert_eq!(aggregated(name, distinct, &[], &values, parts), expected, "{name} in {parts} parts");
        }
        assert_eq!(aggregated(name, distinct, &[], &[], 1), when_empty, "{name}");
    }
}

#[test]
fn quantiles_pick_or_interpolate() {
    let (values, fraction) = ([40_i64, 10, 30, 20].map(Value::from), [Expr::number("0.25").unwrap()]);
    assert_eq!(aggregated("quantile_disc", false, &fraction, &values, 2), "10");
    assert_eq!(aggregated("quantile_cont", false, &fraction, &values, 2), "17.5");
}

#[test]
fn approximate_counts_are_within_three_percent() {
    for count in [3000_i64, 40_000, 200_000] {
        let values: Vec<_> = (0..count).chain(0..count / 2).map(Value::from).collect();
        let estimate: i64 = aggregated("approx_count_distinct", false, &[], &values, 7).parse().unwrap();
        assert!((estimate - count).abs() * 100 < count * 3, "{estimate} for {count}");
    }
}
