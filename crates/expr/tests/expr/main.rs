//! Tests of typing, evaluation and aggregates.

use coppice_expr::{Comparison, Expr};
use coppice_types::SqlType;

#[test]
fn a_constant_takes_the_type_of_its_column() {
    let test = Expr::compare(Comparison::Gt, Expr::column(0, SqlType::INT, true), Expr::literal("9.5")).unwrap();
    assert_eq!(test.to_string(), "(#0 >= 10)");
}
