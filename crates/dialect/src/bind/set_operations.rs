//! UNION, INTERSECT and EXCEPT, as appending, grouping and joins.

use coppice_expr::{Comparison, Error, Expr, Result, common_type};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::query::Ending;
use super::{Binder, Label, Rows, faults};
use crate::plan::{JoinKind, Plan};

/// The operands of a chain of UNIONs, and how many of the first lose their duplicates.
pub(super) fn union_operands(mut body: &SetExpr) -> Result<(Vec<&SetExpr>, usize)> {
    let (mut operands, mut kept_whole) = (Vec::new(), None);
    while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = body {
        if !keeps_duplicates(*set_quantifier)? {
            kept_whole.get_or_insert(operands.len());
        }
        operands.push(&**right);
        body = left;
    }
    operands.push(body);
    operands.reverse();
    let distinct_count = kept_whole.map_or(0, |whole| operands.len() - whole);
    Ok((operands, distinct_count))
}

fn keeps_duplicates(quantifier: SetQuantifier) -> Result<bool> {
    match quantifier {
        SetQuantifier::All => Ok(true),
        SetQuantifier::Distinct | SetQuantifier::None => Ok(false),
        _ => Err(faults::unsupported("set operation", &quantifier)),
    }
}

pub(super) fn check_widths(first: &Plan, other: &Plan) -> Result<()> {
    if first.columns.len() != other.columns.len() {
        return Err(Error::new(1222, "21000", "The used SELECT statements have a different number of columns"));
    }
    Ok(())
}

impl Binder<'_> {
    pub(super) fn union(&mut self, body: &SetExpr) -> Result<Rows> {
        let (operands, distinct_count) = union_operands(body)?;
        let (mut inputs, labels) = self.operands(&operands)?;
        if distinct_count > 0 {
            let distinct = Plan::union(inputs.drain(..distinct_count).collect(), &mut self.ids).distinct(&mut self.ids);
            inputs.insert(0, distinct);
        }
        let plan = if inputs.len() == 1 { inputs.remove(0) } else { Plan::union(inputs, &mut self.ids) };
        Ok(Rows { plan, labels })
    }

    pub(super) fn intersect_or_except(
        &mut self,
        left: &SetExpr,
        operator: SetOperator,
        quantifier: SetQuantifier,
        right: &SetExpr,
    ) -> Result<Rows> {
        let kind = if operator == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
        let (mut inputs, labels) = self.operands(&[left, right])?;
        let (mut left, mut right) = (inputs.remove(0), inputs.remove(0));
        let columns = left.columns.clone();
        if keeps_duplicates(quantifier)? {
            // The nth copy of a row matches only the nth copy on the other side.
            [left, right] = [left, right].map(|side| {
                let partition = side.column_exprs();
                side.number_rows(partition, Vec::new(), &mut self.ids)
            });
        } else {
            left = left.distinct(&mut self.ids);
        }
        let pairs = left.column_exprs().into_iter().zip(right.column_exprs());
        let equal = pairs.map(|(left, right)| Expr::compare(Comparison::NullSafeEq, left, right));
        Ok(Rows { plan: left.join(kind, right, equal.collect::<Result<_>>()?).select(columns), labels })
    }

    /// Binds each operand, and casts their columns to the types that hold them all. The first gives the names.
    pub(super) fn operands(&mut self, operands: &[&SetExpr]) -> Result<(Vec<Plan>, Vec<Label>)> {
        let bound = operands.iter().map(|operand| self.body(operand, Ending::default())).collect::<Result<Vec<_>>>()?;
        bound.iter().try_for_each(|other| check_widths(&bound[0].plan, &other.plan))?;
        let labels: Vec<_> =
            bound[0].labels.iter().map(|label| Label { name: label.name.clone(), origin: None }).collect();
        let type_of = |column: usize| common_type(bound.iter().map(|rows| &rows.plan.columns[column].ty));
        let types: Vec<_> = (0..labels.len()).map(type_of).collect();
        let plans = bound.into_iter().map(|Rows { plan, .. }| {
            let cast = plan.columns.iter().zip(&types).map(|(field, ty)| field.expr().cast(ty)).collect();
            plan.project(cast, &mut self.ids)
        });
        Ok((plans.collect(), labels))
    }
}
