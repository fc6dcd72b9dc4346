//! Turns a plan into operators. Each step is told what the one above wants of it.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef, SortOptions};
use coppice_dialect::bind::TableData;
use coppice_dialect::plan::{Field, IdSet, Node, Plan, SortKey, TableSlot, row_limit};
use coppice_dialect::rewrite::Estimator;
use coppice_expr::{Context, Expr, Settings};
use coppice_operators::sort::{Sort, TOP_ROWS_MAX};
use coppice_table::Batch;
use coppice_types::Value;
use datafusion::error::Result;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::carried;
use super::expression::{column_name, physical};
use super::operator::{Operators, operator, partition_count, record_batch};
use super::sideways::{Sideways, Source};

pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub(super) struct Lowering {
    pub slots: Vec<TableSlot>,
    pub tables: Vec<TableData>,
    pub estimator: Estimator,
    pub settings: Settings,
    /// The rows of the shared plans that have run.
    pub shared: Vec<Arc<[RecordBatch]>>,
    /// The values of the constant subqueries that have run.
    pub parameters: Vec<Value>,
    /// The columns of which only the lengths are needed.
    pub measured: IdSet,
}

#[derive(Clone, Default)]
pub(super) struct Wanted {
    /// Others may be left out.
    pub columns: IdSet,
    /// Whether rows should keep the order that the plan gives them, if it gives one.
    pub is_ordered: bool,
    /// Rows that fail one of these may be left out.
    pub filters: Vec<Sideways>,
}

impl Wanted {
    /// What a step that passes columns on wants of its input, if it reads `read` itself.
    pub fn and(&self, read: IdSet) -> Self {
        Self { columns: &self.columns | &read, ..self.clone() }
    }

    pub fn keep_filters(mut self, is_kept: impl Fn(usize) -> bool) -> Self {
        self.filters.retain(|filter| is_kept(filter.column));
        self
    }
}

#[derive(Clone)]
pub(super) struct Lowered {
    pub operators: Operators,
    /// The id of each column.
    pub layout: Vec<usize>,
}

impl Lowered {
    pub fn is_parallel(&self) -> bool {
        partition_count(&self.operators) > 1
    }

    /// Under an operator that keeps its columns.
    pub fn under(self, wrap: impl FnOnce(Operators) -> Operators) -> Self {
        Self { operators: wrap(self.operators), layout: self.layout }
    }

    pub fn in_one_partition(self) -> Self {
        if self.is_parallel() { self.under(|input| Arc::new(CoalescePartitionsExec::new(input))) } else { self }
    }

    /// The rows with these numbers, counted from 0.
    fn at_ranks(self, ranks: Range<usize>) -> Self {
        if ranks == (0..usize::MAX) {
            return self;
        }
        let count = (ranks.end < usize::MAX).then_some(ranks.len());
        self.in_one_partition().under(|input| Arc::new(GlobalLimitExec::new(input, ranks.start, count)))
    }

    /// With the rows that agree on `keys` in the same partition.
    pub fn partitioned_by(self, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Self> {
        if keys.is_empty() || !self.is_parallel() {
            return Ok(self.in_one_partition());
        }
        Ok(Self {
            operators: Arc::new(RepartitionExec::try_new(self.operators, Partitioning::Hash(keys, *CORES))?),
            ..self
        })
    }
}

/// Every field is nullable: what the plan knows of NULLs is not DataFusion's to check.
pub(super) fn schema_of<'a>(fields: impl IntoIterator<Item = &'a Field>) -> SchemaRef {
    let field = |field: &Field| arrow_schema::Field::new(column_name(field.id), field.ty.arrow(), true);
    Arc::new(Schema::new(fields.into_iter().map(field).collect::<Vec<_>>()))
}

pub(super) fn layout_of<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Vec<usize> {
    fields.into_iter().map(|field| field.id).collect()
}

/// The places and ids of the columns of `layout` that are `wanted`.
pub(super) fn narrowed(layout: &[usize], wanted: &IdSet) -> (Vec<usize>, Vec<usize>) {
    layout.iter().copied().enumerate().filter(|(_, id)| wanted.contains(id)).unzip()
}

impl Lowering {
    pub fn new(slots: Vec<TableSlot>, tables: Vec<TableData>, estimator: Estimator, settings: Settings) -> Self {
        Self { slots, tables, estimator, settings, shared: Vec::new(), parameters: Vec::new(), measured: IdSet::new() }
    }

    /// Operators that give exactly the plan's columns.
    pub fn whole(&self, plan: &Plan) -> Result<Operators> {
        let lowered = self.lower(plan, Wanted { columns: plan.ids(), is_ordered: true, filters: Vec::new() })?;
        Ok(self.select(lowered, &plan.columns)?.operators)
    }

    pub fn context(&self) -> Context<'_> {
        Context::new(self.settings, &self.parameters)
    }

    /// With the values of the constant subqueries in it.
    pub fn folded(&self, expr: &Expr) -> Expr {
        if self.parameters.is_empty() { expr.clone() } else { expr.fold(&self.context()) }
    }

    pub fn physical(&self, expr: &Expr, input: &Lowered) -> Arc<dyn PhysicalExpr> {
        physical(&self.folded(expr), &input.layout, self.settings)
    }

    pub fn lower(&self, plan: &Plan, wanted: Wanted) -> Result<Lowered> {
        let wanted = wanted.keep_filters(|id| plan.position(id).is_some());
        match &plan.node {
            Node::Scan { .. } => self.scan(plan, &[], wanted),
            Node::Filter(conditions) if matches!(plan.inputs[0].node, Node::Scan { .. }) => {
                self.scan(&plan.inputs[0], conditions, wanted)
            }
            Node::Filter(conditions) => {
                self.filter(self.lower(&plan.inputs[0], wanted.and(plan.node.reads()))?, conditions, &wanted.columns)
            }
            Node::Values(rows) => self.values(plan, rows),
            Node::Project(values) => {
                let values: Vec<_> =
                    plan.columns.iter().zip(values).filter(|(field, _)| wanted.columns.contains(&field.id)).collect();
                let columns = values.iter().flat_map(|(_, value)| value.columns()).collect();
                let input = self.lower(&plan.inputs[0], Wanted { columns, ..wanted })?;
                self.project(input, values.into_iter().map(|(field, value)| (field.id, value.clone())).collect())
            }
            Node::Join { kind, conditions } => self.join(plan, *kind, conditions, wanted),
            Node::Aggregate { keys, aggregates } => self.aggregate(plan, keys, aggregates, wanted),
            Node::Window(window) => self.window(plan, window, wanted),
            Node::Lines(text) => self.lines(plan, text, wanted),
            Node::Sort(keys) => self.sort(plan, keys, 0..usize::MAX, wanted),
            Node::Limit { offset, count } => {
                let number = |limit| row_limit(limit, &self.context()).map(|number| number as usize).map_err(carried);
                self.limit(&plan.inputs[0], number(offset)?, number(count)?, wanted.columns)
            }
            Node::Union => self.union(plan, wanted),
        }
    }

    pub fn project(&self, input: Lowered, values: Vec<(usize, Expr)>) -> Result<Lowered> {
        let layout: Vec<_> = values.iter().map(|(id, _)| *id).collect();
        if layout == input.layout && values.iter().all(|(id, value)| value.as_column() == Some(*id)) {
            return Ok(input);
        }
        let values: Vec<_> =
            values.iter().map(|(id, value)| (self.physical(value, &input), column_name(*id))).collect();
        Ok(Lowered { operators: Arc::new(ProjectionExec::try_new(values, input.operators)?), layout })
    }

    fn select<'a>(&self, input: Lowered, fields: impl IntoIterator<Item = &'a Field>) -> Result<Lowered> {
        self.project(input, fields.into_iter().map(|field| (field.id, field.expr())).collect())
    }

    pub fn filter(&self, input: Lowered, conditions: &[Expr], wanted: &IdSet) -> Result<Lowered> {
        if conditions.is_empty() {
            return Ok(input);
        }
        let (condition, (kept, layout)) =
            (self.physical(&Expr::and(conditions.to_vec()), &input), narrowed(&input.layout, wanted));
        let filter = FilterExecBuilder::new(condition, input.operators).apply_projection(Some(kept))?.build()?;
        Ok(Lowered { operators: Arc::new(filter), layout })
    }

    fn values(&self, plan: &Plan, rows: &[Vec<Expr>]) -> Result<Lowered> {
        let (schema, details) = (schema_of(&plan.columns), format!("{} rows", rows.len()));
        let (rows, settings, parameters) = (rows.to_vec(), self.settings, self.parameters.clone());
        let (types, batch_schema): (Vec<_>, _) =
            (plan.columns.iter().map(|field| field.ty.clone()).collect(), schema.clone());
        let operators = operator(("Values", details), Vec::new(), schema, 1, move |_, _, _| {
            let context = Context::new(settings, &parameters);
            let rows = rows.iter().map(|row| row.iter().map(|value| value.eval(&[], &context)).collect());
            let batch = Batch::from_rows(&types, &rows.collect::<Result<Vec<Vec<_>>, _>>().map_err(carried)?);
            Ok(stream::iter([record_batch(&batch_schema, batch.columns, batch.row_count)]).boxed())
        });
        Ok(Lowered { operators, layout: layout_of(&plan.columns) })
    }

    fn limit(&self, input: &Plan, offset: usize, count: usize, columns: IdSet) -> Result<Lowered> {
        let wanted = Wanted { columns, is_ordered: true, filters: Vec::new() };
        let ranks = offset..offset.saturating_add(count);
        match &input.node {
            _ if ranks.is_empty() => self.values(input, &[]),
            Node::Sort(keys) => self.sort(input, keys, ranks, wanted),
            _ => Ok(self.lower(input, wanted)?.at_ranks(ranks)),
        }
    }

    fn sort(&self, plan: &Plan, keys: &[SortKey], ranks: Range<usize>, wanted: Wanted) -> Result<Lowered> {
        let (input, mut asked) = (&plan.inputs[0], Wanted { is_ordered: false, ..wanted.and(plan.node.reads()) });
        let sorted = |input: Lowered, ranks, sieve| {
            let (output, layout) = narrowed(&input.layout, &wanted.columns);
            let sort = Sort { keys: self.sort_keys(keys, &input), wanted: ranks, sieve, output };
            Ok(Lowered { operators: sort.over(input.operators)?, layout })
        };
        if let Some(key) = keys.first()
            && let Some((scan, ranks)) = self.scan_at_ranks(input, key, &ranks, &asked)?
        {
            return sorted(scan, ranks, Arc::default());
        }
        if let Some(scan) = self.scan_in_key_order(input, keys, &wanted)? {
            return Ok(scan.at_ranks(ranks));
        }
        let bound = keys
            .first()
            .filter(|_| ranks.end <= TOP_ROWS_MAX)
            .and_then(|key| Some(Sideways::new(key.expr.as_column()?, Source::Top { descending: key.descending })));
        asked.filters.extend(bound.clone());
        sorted(self.lower(input, asked)?, ranks, bound.map(|bound| bound.sieve).unwrap_or_default())
    }

    pub fn sort_keys(&self, keys: &[SortKey], input: &Lowered) -> Vec<PhysicalSortExpr> {
        let key = |key: &SortKey| {
            PhysicalSortExpr::new(self.physical(&key.expr, input), SortOptions::new(key.descending, key.nulls_first))
        };
        keys.iter().map(key).collect()
    }

    /// Each partition reads that partition of each input in turn.
    fn union(&self, plan: &Plan, wanted: Wanted) -> Result<Lowered> {
        let (kept, layout) = narrowed(&layout_of(&plan.columns), &wanted.columns);
        let mut inputs = Vec::new();
        for input in &plan.inputs {
            let own = |id: usize| plan.position(id).map_or(id, |position| input.columns[position].id);
            let filters = wanted.filters.iter().map(|filter| filter.on(own(filter.column))).collect();
            let columns = layout.iter().copied().map(own).collect();
            let lowered = self.lower(input, Wanted { columns, is_ordered: wanted.is_ordered, filters })?;
            let lowered = self.select(lowered, kept.iter().map(|position| &input.columns[*position]))?;
            inputs.push(if wanted.is_ordered { lowered.in_one_partition() } else { lowered }.operators);
        }
        let schema = schema_of(kept.iter().map(|position| &plan.columns[*position]));
        let (partitions, renamed) = (inputs.iter().map(partition_count).max().unwrap_or(1), schema.clone());
        let operators = operator(
            ("Union", format!("{} inputs", inputs.len())),
            inputs,
            schema,
            partitions,
            move |inputs, partition, context| {
                let inputs: Vec<_> =
                    inputs.iter().filter(|input| partition < partition_count(input)).cloned().collect();
                let batches =
                    stream::iter(inputs).map(move |input| input.execute(partition, context.clone())).try_flatten();
                let renamed = renamed.clone();
                Ok(batches
                    .map(move |batch| {
                        batch.and_then(|batch| record_batch(&renamed, batch.columns().to_vec(), batch.num_rows()))
                    })
                    .boxed())
            },
        );
        Ok(Lowered { operators, layout })
    }
}
