//! Groupings: on our own operator where it serves, and otherwise on DataFusion's, which calls our aggregates.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use coppice_dialect::plan::Plan;
use coppice_expr::{Aggregate, AggregateKind, Expr};
use coppice_kernels::group::{Call, Function, Grouping};
use coppice_operators::aggregate::GroupBy;
use coppice_types::SqlType;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};

use super::accumulators::{Method, Totals, sum_out_of_range};
use super::expression::column_name;
use super::lower::{Lowered, Lowering, Wanted, layout_of, schema_of};

impl Lowering {
    pub fn aggregate(&self, plan: &Plan, keys: &[Expr], aggregates: &[Aggregate], wanted: Wanted) -> Result<Lowered> {
        let wanted = wanted.keep_filters(|id| keys.iter().any(|key| key.as_column() == Some(id)));
        let wanted = Wanted { columns: plan.node.reads(), is_ordered: plan.node.sees_order(false), ..wanted };
        let mut input = self.lower(&plan.inputs[0], wanted)?;
        if let Some(group_by) = self.group_by(plan, keys, aggregates, &input) {
            let named = keys.iter().map(Expr::to_string).chain(aggregates.iter().map(Aggregate::to_string));
            let named: Vec<_> =
                named.zip(&plan.columns).map(|(text, field)| format!("{text} as #{}", field.id)).collect();
            let over =
                if self.comes_sorted(&plan.inputs[0], keys, &input)? { GroupBy::over_sorted } else { GroupBy::over };
            let operators = over(group_by, input.operators, named.join(", "));
            return Ok(Lowered { operators, layout: layout_of(&plan.columns) });
        }
        let (layout, schema) = (layout_of(&plan.columns), input.operators.schema());
        let keys: Vec<_> =
            keys.iter().zip(&layout).map(|(key, id)| (self.physical(key, &input), column_name(*id))).collect();
        let calls = aggregates
            .iter()
            .zip(&layout[keys.len()..])
            .map(|(aggregate, id)| self.call(aggregate, *id, keys.is_empty(), &input));
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let step = |mode, keys: PhysicalGroupBy, input: Lowered| {
            let grouping = AggregateExec::try_new(
                mode,
                keys,
                calls.clone(),
                vec![None; calls.len()],
                input.operators,
                schema.clone(),
            )?;
            Ok(Lowered { operators: Arc::new(grouping), layout: layout.clone() })
        };
        let keys = PhysicalGroupBy::new_single(keys);
        // A state that holds its rows is no smaller than they are, so they go straight to their group's partition.
        if aggregates.iter().any(holds_rows)
            && !keys.is_empty()
            && !plan.node.exprs().iter().any(|expr| expr.is_volatile())
        {
            input = input.partitioned_by(keys.input_exprs())?;
            return step(AggregateMode::SinglePartitioned, keys, input);
        }
        if !input.is_parallel() {
            return step(AggregateMode::Single, keys, input);
        }
        let (final_keys, mode) =
            (keys.as_final(), if keys.is_empty() { AggregateMode::Final } else { AggregateMode::FinalPartitioned });
        let partial: Result<Lowered> = step(AggregateMode::Partial, keys, input);
        let partial = partial?.partitioned_by(final_keys.input_exprs())?;
        step(mode, final_keys, partial)
    }

    /// Our own operator, if it covers every key and aggregate.
    fn group_by(&self, plan: &Plan, keys: &[Expr], aggregates: &[Aggregate], input: &Lowered) -> Option<GroupBy> {
        let mut columns: Vec<&Expr> = keys.iter().collect();
        let mut calls = Vec::new();
        for aggregate in aggregates {
            let function = match aggregate.kind {
                _ if aggregate.distinct => return None,
                AggregateKind::Count => Function::Count,
                AggregateKind::Sum => Function::Sum,
                AggregateKind::Min if aggregate.ty != SqlType::Json => Function::Min,
                AggregateKind::Max if aggregate.ty != SqlType::Json => Function::Max,
                AggregateKind::AnyValue => Function::Any,
                _ => return None,
            };
            let arguments = aggregate.args.iter().map(|arg| {
                columns.iter().position(|column| *column == arg && !arg.is_volatile()).unwrap_or_else(|| {
                    columns.push(arg);
                    columns.len() - 1
                })
            });
            calls.push(Call { function, arguments: arguments.collect(), result: aggregate.ty.arrow() });
        }
        let grouping = Grouping { keys: keys.iter().map(|key| key.ty().arrow()).collect(), calls };
        let aggregates = aggregates.to_vec();
        grouping.is_supported().then(|| GroupBy {
            grouping: Arc::new(grouping),
            columns: columns.into_iter().map(|column| self.physical(column, input)).collect(),
            schema: schema_of(&plan.columns),
            overflow: Box::new(move |call| sum_out_of_range(&aggregates[call])),
        })
    }

    fn call(
        &self,
        aggregate: &Aggregate,
        id: usize,
        is_one_group: bool,
        input: &Lowered,
    ) -> Result<Arc<AggregateFunctionExpr>> {
        let is_ordinary = !aggregate.distinct && !matches!(aggregate.ty, SqlType::Json | SqlType::Null);
        let function = match aggregate.kind {
            AggregateKind::Count if is_ordinary && aggregate.args.len() <= 1 => count_udaf(),
            AggregateKind::Min if is_ordinary => min_udaf(),
            AggregateKind::Max if is_ordinary => max_udaf(),
            _ => Arc::new(AggregateUDF::new_from_impl(SqlAggregate {
                aggregate: aggregate.clone(),
                method: Method::of(aggregate, is_one_group),
                signature: Signature::variadic_any(Volatility::Immutable),
            })),
        };
        let mut args: Vec<_> = aggregate.args.iter().map(|arg| self.physical(arg, input)).collect();
        if args.is_empty() {
            args.push(lit(1_i8));
        }
        let call = AggregateExprBuilder::new(function, args).schema(input.operators.schema());
        Ok(Arc::new(call.alias(column_name(id)).human_display(format!("{aggregate} as {}", column_name(id))).build()?))
    }
}

fn holds_rows(aggregate: &Aggregate) -> bool {
    use AggregateKind::{GroupConcat, JsonArray, JsonObject, Quantile};
    aggregate.distinct || matches!(aggregate.kind, GroupConcat { .. } | JsonArray | JsonObject | Quantile { .. })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SqlAggregate {
    aggregate: Aggregate,
    method: Method,
    signature: Signature,
}

impl AggregateUDFImpl for SqlAggregate {
    fn name(&self) -> &str {
        "aggregate"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.aggregate.ty.arrow())
    }

    fn state_fields(&self, args: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let ty = if self.method == Method::RowByRow { DataType::BinaryView } else { self.aggregate.ty.arrow() };
        Ok(vec![Arc::new(Field::new(args.name, ty, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Totals::new(&self.aggregate, self.method)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals::new(&self.aggregate, self.method)))
    }
}
