//! Reads stored tables, virtual tables and shared rows.

use std::future::ready;
use std::iter::{once, once_with};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use coppice_dialect::bind::{TableData, VirtualTable};
use coppice_dialect::plan::{Field, IdSet, Node, Plan, SortKey, Source};
use coppice_expr::Expr;
use coppice_table::{Batch, Scan, Table};
use coppice_types::SqlType;
use datafusion::error::Result;
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;

use super::carried;
use super::conditions::scan_filters;
use super::expression::position_of;
use super::lower::{CORES, Lowered, Lowering, Wanted, layout_of, schema_of};
use super::operator::{Batches, operator, record_batch, yielding};
use super::ranks::narrow_to_ranks;
use super::stages::spawned;

/// Fewer rows are not worth a second thread, and on one their results come in a steady order.
const ROWS_PER_PARTITION_MIN: u64 = 16_384;
/// Up to this size a table whose runs overlap is merged into key order even for a filtered scan that need not be.
const MERGED_ROWS_MAX: u64 = 200_000;
/// About a row group.
const BATCHES_AHEAD: usize = 8;

/// The columns that one scan gives.
#[derive(Clone)]
struct Columns {
    positions: Vec<usize>,
    layout: Vec<usize>,
    schema: SchemaRef,
}

impl Columns {
    fn new(scan: &Plan, wanted: &IdSet) -> Self {
        let Node::Scan { positions, .. } = &scan.node else { unreachable!("the caller matched it") };
        let columns = positions.iter().zip(&scan.columns).filter(|(_, field)| wanted.contains(&field.id));
        let (positions, fields): (_, Vec<&Field>) = columns.unzip();
        Self { positions, layout: layout_of(fields.iter().copied()), schema: schema_of(fields) }
    }

    fn stream<E: std::error::Error + Send + Sync + 'static>(
        &self,
        batches: Result<impl Iterator<Item = Result<Batch, E>> + Send + 'static, E>,
    ) -> Batches {
        let schema = self.schema.clone();
        let convert = move |batch: Result<Batch, E>| {
            batch.map_err(carried).and_then(|batch| record_batch(&schema, batch.columns, batch.row_count))
        };
        match batches {
            Ok(batches) => stream::iter(batches.map(convert)).boxed(),
            Err(error) => stream::iter([Err(carried(error))]).boxed(),
        }
    }

    /// Even a part that gives no rows is a chance to stop the query.
    fn read_part(&self, scan: &Arc<Scan>, part: usize) -> Batches {
        let (columns, scan) = (self.clone(), scan.clone());
        stream::once(tokio::task::coop::consume_budget())
            .flat_map(move |()| columns.stream(scan.read_part(part)))
            .boxed()
    }
}

fn partitions_for(rows: u64) -> usize {
    (rows / ROWS_PER_PARTITION_MIN).clamp(1, *CORES as u64) as usize
}

fn in_order_on_all_cores(parts: impl Stream<Item = Batches> + Send + 'static, schema: SchemaRef) -> Batches {
    let started = parts.map(move |part| ready(spawned(yielding(schema.clone(), part), BATCHES_AHEAD)));
    started.buffered(*CORES).flatten().boxed()
}

fn read_by(conditions: &[Expr]) -> IdSet {
    conditions.iter().flat_map(Expr::columns).collect()
}

impl Lowering {
    /// The rows of `scan` for which `conditions` hold.
    pub fn scan(&self, scan: &Plan, conditions: &[Expr], wanted: Wanted) -> Result<Lowered> {
        let Node::Scan { source, positions } = &scan.node else { unreachable!("the caller matched it") };
        let conditions = Expr::and(conditions.iter().map(|condition| self.folded(condition)));
        let conditions = if conditions == Expr::boolean(true) { &[] } else { conditions.conjuncts() };
        let columns = Columns::new(scan, &(&wanted.columns | &read_by(conditions)));
        let input = match *source {
            Source::Shared(index) => self.shared_rows(index, columns, wanted.is_ordered),
            Source::Table(slot) => match &self.tables[slot] {
                TableData::Stored(table) => return self.stored(scan, slot, table, None, conditions, wanted),
                TableData::Virtual(table) => {
                    let ids = layout_of(&scan.columns);
                    let hints = conditions.iter().filter(|condition| !condition.is_volatile());
                    let hints: Vec<_> =
                        hints.map(|hint| hint.map_columns(|id| positions[position_of(id, &ids)])).collect();
                    self.computed(slot, table.clone(), columns, hints, wanted.is_ordered)
                }
            },
        };
        self.filter(input, conditions, &wanted.columns)
    }

    /// `input` in the order of `keys`, if the table's own order serves.
    pub fn scan_in_key_order(&self, input: &Plan, keys: &[SortKey], wanted: &Wanted) -> Result<Option<Lowered>> {
        let scan = if matches!(input.node, Node::Filter(_)) { &input.inputs[0] } else { input };
        let Node::Scan { source: Source::Table(slot), positions } = &scan.node else { return Ok(None) };
        let TableData::Stored(table) = &self.tables[*slot] else { return Ok(None) };
        let is_key = |(key, position): (&SortKey, usize)| {
            !key.descending
                && key.expr.as_column().and_then(|id| scan.position(id)).map(|column| positions[column])
                    == Some(position)
        };
        let is_filtered = matches!(input.node, Node::Filter(_));
        if !keys.iter().zip(table.schema().key_positions()).all(is_key)
            || (is_filtered && !can_read_in_key_order(table)?)
        {
            return Ok(None);
        }
        self.lower(input, Wanted { columns: wanted.columns.clone(), is_ordered: true, filters: Vec::new() }).map(Some)
    }

    /// If `input` is a whole table, its groups that can hold the rows at `ranks` of a sort that starts with `key`, and
    /// those rows' ranks among theirs. `None` unless that leaves out rows before them.
    pub fn scan_at_ranks(
        &self,
        input: &Plan,
        key: &SortKey,
        ranks: &Range<usize>,
        wanted: &Wanted,
    ) -> Result<Option<(Lowered, Range<usize>)>> {
        let Node::Scan { source: Source::Table(slot), positions } = &input.node else { return Ok(None) };
        // The order of values is not SQL's where -0 and 0 can meet.
        let column = key.expr.as_column().filter(|_| ranks.start > 0 && !key.expr.ty().arrow().is_floating());
        let (TableData::Stored(table), Some(column)) = (&self.tables[*slot], column.and_then(|id| input.position(id)))
        else {
            return Ok(None);
        };
        let parts =
            table.scan(&[], Vec::new()).and_then(|scan| scan.part_statistics(positions[column])).map_err(carried)?;
        let Some(narrowed) = narrow_to_ranks(&parts, key, ranks).filter(|narrowed| narrowed.ranks != *ranks) else {
            return Ok(None);
        };
        let wanted = Wanted { columns: wanted.columns.clone(), ..Wanted::default() };
        Ok(Some((self.stored(input, *slot, table, Some(&narrowed.parts), &[], wanted)?, narrowed.ranks)))
    }

    fn leaf(
        &self,
        slot: usize,
        details: &str,
        columns: Columns,
        partitions: usize,
        read: impl Fn(&Columns) -> Batches + Send + Sync + 'static,
    ) -> Lowered {
        let table = &self.slots[slot];
        let name = |(position, id): (&usize, &usize)| {
            format!("{}#{id}", table.schema.columns.get(*position).map_or("", |column| &column.name))
        };
        let names: Vec<_> = columns.positions.iter().zip(&columns.layout).map(name).collect();
        let details = format!("{} [{}]{details}", table.name, names.join(", "));
        let (schema, layout) = (columns.schema.clone(), columns.layout.clone());
        Lowered {
            operators: operator(("Scan", details), Vec::new(), schema, partitions, move |_, _, _| Ok(read(&columns))),
            layout,
        }
    }

    /// Reads all parts, unless `parts` names some.
    fn stored(
        &self,
        scan: &Plan,
        slot: usize,
        table: &Table,
        parts: Option<&[usize]>,
        conditions: &[Expr],
        wanted: Wanted,
    ) -> Result<Lowered> {
        let rows = table.estimated_rows().map_err(carried)?;
        let is_merged =
            wanted.is_ordered && (conditions.is_empty() || rows <= MERGED_ROWS_MAX) && !has_ordered_parts(table)?;
        let is_pushed = |condition: &Expr| {
            !is_merged
                && !condition.is_constant()
                && !condition.is_volatile()
                && !condition.can_fail(self.settings.strict)
        };
        let (pushed, left): (Vec<_>, Vec<_>) = conditions.iter().cloned().partition(is_pushed);
        let columns = Columns::new(scan, &(&wanted.columns | &read_by(&left)));
        let table = table.clone();
        if is_merged {
            let input = self.leaf(slot, ", in key order", columns, 1, move |columns| {
                columns.stream(table.sorted_batches(&columns.positions))
            });
            return self.filter(input, &left, &wanted.columns);
        }
        let all = Columns::new(scan, &scan.ids());
        let position = |id: usize| all.positions[position_of(id, &all.layout)];
        let mut details: String = pushed.iter().map(|condition| format!(", where {condition}")).collect();
        details.extend(wanted.filters.iter().map(|filter| format!(", {filter}")));
        let mut filters = scan_filters(pushed.iter().map(|condition| condition.map_columns(position)), self.settings);
        let key = table.schema().key_positions()[0];
        let is_reversed = wanted.filters.iter().any(|filter| filter.wants_greatest() && position(filter.column) == key);
        let field = |id: usize| &scan.columns[position_of(id, &all.layout)];
        filters.extend(wanted.filters.iter().map(|filter| filter.at(position(filter.column), field(filter.column))));
        let measured: Vec<_> = self.measured.intersection(&scan.ids()).map(|id| position(*id)).collect();
        let is_unscaled = |column: &usize| {
            let stored = table.schema().columns.get(columns.positions[*column]);
            field(columns.layout[*column]).ty.is_integer()
                && stored.is_some_and(|stored| matches!(stored.ty, SqlType::Decimal { .. }))
        };
        let unscaled: Vec<_> = (0..columns.layout.len()).filter(is_unscaled).collect();
        let opened = table
            .scan(&columns.positions, filters)
            .map_err(carried)?
            .wanting_only_lengths(&measured)
            .unscaled(&unscaled);
        let opened = Arc::new(match parts {
            Some(parts) => opened.only_parts(parts),
            None => opened,
        });
        let (next_part, is_ordered) = (Arc::new(AtomicUsize::new(0)), wanted.is_ordered);
        let input =
            self.leaf(slot, &details, columns, if is_ordered { 1 } else { partitions_for(rows) }, move |columns| {
                let (scan, columns, next_part) = (opened.clone(), columns.clone(), next_part.clone());
                let count = scan.part_count();
                let parts = std::iter::from_fn(move || {
                    Some(next_part.fetch_add(1, Ordering::Relaxed)).filter(|part| *part < count)
                });
                let schema = columns.schema.clone();
                let parts = stream::iter(parts)
                    .map(move |part| columns.read_part(&scan, if is_reversed { count - 1 - part } else { part }));
                if is_ordered && count > 1 { in_order_on_all_cores(parts, schema) } else { parts.flatten().boxed() }
            });
        self.filter(input, &left, &wanted.columns)
    }

    fn computed(
        &self,
        slot: usize,
        table: Arc<dyn VirtualTable>,
        columns: Columns,
        hints: Vec<Expr>,
        is_ordered: bool,
    ) -> Lowered {
        let threads = partitions_for(table.estimated_rows().unwrap_or(0));
        let positions = columns.positions.clone();
        let open = move || {
            table.read_parts(&positions, &hints).unwrap_or_else(|error| Box::new(once(Box::new(once(Err(error))) as _)))
        };
        let parts = Arc::new(Mutex::new(once_with(open).flatten()));
        self.leaf(slot, "", columns, if is_ordered { 1 } else { threads }, move |columns| {
            let (parts, columns, schema) = (parts.clone(), columns.clone(), columns.schema.clone());
            let parts = stream::iter(std::iter::from_fn(move || parts.lock().next()));
            let parts = parts.map(move |part| columns.stream(Ok(part)));
            if is_ordered && threads > 1 { in_order_on_all_cores(parts, schema) } else { parts.flatten().boxed() }
        })
    }

    fn shared_rows(&self, index: usize, columns: Columns, is_ordered: bool) -> Lowered {
        let batches = self.shared[index].clone();
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let partitions = if is_ordered { 1 } else { partitions_for(rows) };
        let (schema, layout) = (columns.schema.clone(), columns.layout.clone());
        let operators =
            operator(("Scan", format!("shared {index}")), Vec::new(), schema, partitions, move |_, partition, _| {
                let pick = |batch: &RecordBatch| {
                    let picked = columns.positions.iter().map(|position| batch.column(*position).clone());
                    record_batch(&columns.schema, picked.collect(), batch.num_rows())
                };
                Ok(stream::iter(batches.iter().skip(partition).step_by(partitions).map(pick).collect::<Vec<_>>())
                    .boxed())
            });
        Lowered { operators, layout }
    }
}

pub(super) fn has_ordered_parts(table: &Table) -> Result<bool> {
    Ok(table.scan(&[], Vec::new()).map_err(carried)?.is_in_key_order())
}

/// Whether an ordered scan with filters gives key order.
fn can_read_in_key_order(table: &Table) -> Result<bool> {
    Ok(table.estimated_rows().map_err(carried)? <= MERGED_ROWS_MAX || has_ordered_parts(table)?)
}
