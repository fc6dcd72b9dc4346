//! INSERT and REPLACE, one row at a time.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use coppice_dialect::parse::{Cell, Insert, InsertSource, OnDuplicate};
use coppice_expr::{Error, Expr, Result};
use coppice_table::Schema;
use coppice_types::{SqlType, Value};

use super::rules::TableRules;
use super::scope::{BindScalar, Scope, SourceColumn, without_insert_id};
use super::writer::{Step, Writer};
use crate::sql_error;

#[derive(Debug)]
pub struct InsertPlan {
    pub rules: Arc<TableRules>,
    /// The columns that are given values, in the statement's order, and the others.
    pub(super) given: Vec<usize>,
    pub(super) omitted: Vec<usize>,
    /// The cells of VALUES that are expressions, row by row.
    computed: Vec<Expr>,
    clash: Clash,
}

#[derive(Debug)]
enum Clash {
    Fail,
    Replace,
    /// The steps read the stored row, then the new one, then the row of the query that gave it.
    Update(Vec<Step>),
}

/// The AUTO_INCREMENT values that a statement has reserved and not yet used.
#[derive(Default)]
pub(super) struct Ids {
    reserved: Range<u64>,
    /// How many to reserve when none is left: the rows in sight, so that they get consecutive values.
    pub wanted: u64,
}

impl InsertPlan {
    /// `source` describes the rows of a query or file, and is empty for VALUES.
    pub fn new(
        rules: Arc<TableRules>,
        insert: &Insert,
        source: &[SourceColumn],
        bind: &mut BindScalar,
    ) -> Result<Self> {
        let rows = match &insert.source {
            InsertSource::Rows(rows) => rows.as_slice(),
            InsertSource::Query(_) => &[],
        };
        let source_width = source.iter().filter(|column| !column.is_extra).count();
        let width = rows.first().map_or(source_width, Vec::len);
        let given = match &insert.columns {
            Some(names) if !names.is_empty() => positions_of(&rules, names)?,
            _ if width == 0 => Vec::new(),
            _ => (0..rules.schema.columns.len()).collect(),
        };
        let mut widths = std::iter::once(width).chain(rows.iter().map(Vec::len).skip(1));
        if let Some(row) = widths.position(|width| width != given.len()) {
            let message = format!("Column count doesn't match value count at row {}", row + 1);
            return Err(Error::new(1136, "21S01", message));
        }
        let mut scope = Scope::of_table(&rules.name, &rules.schema);
        let mut computed = Vec::new();
        for (cell, position) in rows.iter().flat_map(|row| row.iter().zip(&given)) {
            match cell {
                Cell::Default => {}
                Cell::Computed(expr) => {
                    computed.push(rules.assignable(*position, scope.bind(expr, bind)?, insert.ignore)?)
                }
                _ => rules.require_assignable(*position)?,
            }
        }
        given[..source_width].iter().try_for_each(|position| rules.require_assignable(*position))?;
        let clash = match &insert.on_duplicate {
            OnDuplicate::Fail => Clash::Fail,
            OnDuplicate::Replace => Clash::Replace,
            OnDuplicate::Update(assignments) => {
                scope.add_new_row(insert.row_alias.as_ref(), &given, source)?;
                let mut steps = Vec::new();
                for assignment in assignments {
                    let position = rules.position(&assignment.column)?;
                    let (value, sets_insert_id) = assignment.value.as_ref().map(without_insert_id).unzip();
                    let value = value.map(|value| rules.assignable(position, scope.bind(value, bind)?, insert.ignore));
                    steps.push(Step {
                        position,
                        value: value.transpose()?,
                        sets_insert_id: sets_insert_id == Some(true),
                    });
                }
                Clash::Update(steps)
            }
        };
        let omitted = (0..rules.schema.columns.len()).filter(|position| !given.contains(position)).collect();
        Ok(Self { rules, given, omitted, computed, clash })
    }

    /// Whether its rows may go in together. A load can skip rows for their primary key, and for nothing else.
    pub(super) fn allows_bulk(&self, writer: &Writer) -> bool {
        let Schema { indexes, checks, foreign_keys, .. } = &*self.rules.schema;
        let has_other_rules =
            indexes.iter().any(|index| index.unique) || !checks.is_empty() || !foreign_keys.is_empty();
        matches!(self.clash, Clash::Fail) && !(writer.ignores_faults && has_other_rules)
    }

    /// `rows` are those of the statement that the plan was made from.
    pub fn insert_values(&self, rows: &[Vec<Cell>], writer: &mut Writer) -> Result<()> {
        let mut computed = self.computed.iter();
        let mut next_row = |cells: &[Cell], writer: &mut Writer| {
            let mut row = self.start_row(writer);
            for (cell, position) in cells.iter().zip(&self.given) {
                let value = match cell {
                    Cell::Literal(value) => value,
                    Cell::Parameter(index) => &writer.context.parameters[*index],
                    Cell::Default => {
                        row[*position] = self.rules.default_value(*position, &row, writer)?;
                        continue;
                    }
                    Cell::Computed(_) => {
                        let expr = computed.next().expect("each computed cell was bound");
                        self.fill_defaults(expr.columns().into_iter(), &mut row, writer)?;
                        self.rules.assign(*position, expr, &mut row, writer)?;
                        continue;
                    }
                };
                row[*position] = self.rules.fit(*position, value.clone(), &value.natural_type(), writer)?;
            }
            Ok(row)
        };
        let mut ids = Ids::for_rows(rows.len());
        if rows.len() >= super::BULK_ROWS_MIN && writer.commits_at_once && self.allows_bulk(writer) {
            let mut load = self.begin_load(writer)?;
            self.load_rows(&mut load, rows.len(), &mut ids, writer, |index, writer| next_row(&rows[index], writer))?;
            return self.finish_load(load, writer);
        }
        writer.claim(&self.rules)?;
        rows.iter().try_for_each(|cells| self.write_row(next_row(cells, writer)?, &[], &mut ids, writer))
    }

    fn start_row(&self, writer: &mut Writer) -> Vec<Value> {
        writer.tally.records += 1;
        let mut row = Vec::with_capacity(self.rules.schema.stored_width());
        row.resize(self.rules.schema.columns.len(), Value::Null);
        row
    }

    /// The start of a row, from the values that a query or file gives.
    pub(super) fn fit_row(&self, values: &[Value], types: &[SqlType], writer: &mut Writer) -> Result<Vec<Value>> {
        let mut row = self.start_row(writer);
        for ((position, value), ty) in self.given.iter().zip(values).zip(types) {
            row[*position] = self.rules.fit(*position, value.clone(), ty, writer)?;
        }
        Ok(row)
    }

    /// Gives those of `positions` that the statement omits their defaults.
    fn fill_defaults(
        &self,
        positions: impl Iterator<Item = usize>,
        row: &mut [Value],
        writer: &mut Writer,
    ) -> Result<()> {
        for position in positions.filter(|position| self.omitted.binary_search(position).is_ok()) {
            row[position] = self.rules.default_value(position, row, writer)?;
        }
        Ok(())
    }

    /// Fills in all that the statement does not give. Returns the AUTO_INCREMENT value, if one was generated.
    pub(super) fn complete(&self, row: &mut [Value], ids: &mut Ids, writer: &mut Writer) -> Result<Option<u64>> {
        self.fill_defaults(self.omitted.iter().copied(), row, writer)?;
        let mut generated_id = None;
        if let Some(position) = self.rules.auto_increment {
            let given = row[position].as_integer().filter(|id| *id != 0 || writer.keeps_zero_ids);
            match given {
                Some(id) => ids.pass(id.max(0) as u64),
                None => {
                    let id = ids.take(1, &self.rules.name, writer)?.start;
                    row[position] = self.id_value(position, id)?;
                    generated_id = Some(id);
                }
            }
        }
        self.rules.generate(row, &writer.context)?;
        self.rules.require_values(row, writer)?;
        Ok(generated_id)
    }

    pub(super) fn id_value(&self, position: usize, id: u64) -> Result<Value> {
        let column = &self.rules.schema.columns[position];
        let exhausted = |_| Error::new(1467, "HY000", format!("AUTO_INCREMENT column '{}' is used up", column.name));
        coppice_types::convert(Value::UInt(id), &column.ty).map_err(exhausted)
    }

    pub(super) fn id_of(&self, row: &[Value]) -> u64 {
        self.rules.auto_increment.and_then(|position| row[position].as_integer()).unwrap_or(0) as u64
    }

    pub(super) fn write_row(
        &self,
        mut row: Vec<Value>,
        source: &[Value],
        ids: &mut Ids,
        writer: &mut Writer,
    ) -> Result<()> {
        let generated_id = self.complete(&mut row, ids, writer)?;
        let id = self.id_of(&row);
        let is_inserted = self.rules.passes_checks(&row, writer)?
            && match &self.clash {
                Clash::Fail => {
                    let is_inserted = writer.attempt(|transaction| transaction.insert_row(&self.rules.name, row))?;
                    writer.tally.duplicates += u64::from(!is_inserted);
                    is_inserted
                }
                _ => self.insert_or_resolve(&row, source, writer)?,
            };
        if is_inserted {
            writer.tally.affected += 1;
            writer.tally.last_id = id;
            writer.tally.insert_id = writer.tally.insert_id.or(generated_id);
        } else if let Some(unused) = generated_id {
            ids.reserved.start = unused;
        }
        Ok(())
    }

    /// Returns whether the row went in as a new one.
    fn insert_or_resolve(&self, row: &[Value], source: &[Value], writer: &mut Writer) -> Result<bool> {
        let table = self.rules.name.as_str();
        loop {
            let holder = match writer.transaction.insert_row(table, row.to_vec()) {
                Ok(()) => return Ok(true),
                Err(coppice_repo::Error::DuplicateKey { holder, .. }) => holder,
                Err(error) => return writer.attempt(|_| Err(error)),
            };
            // Another transaction may have deleted it meanwhile.
            let Some(old) = writer.transaction.lock_row(table, &holder).map_err(sql_error)? else { continue };
            if let Clash::Update(steps) = &self.clash {
                let values = old.iter().chain(row).chain(source).cloned().collect();
                if writer.update(&self.rules, &old, values, steps)? {
                    writer.tally.affected += 2;
                    writer.tally.duplicates += 1;
                    writer.tally.last_id = self.id_of(&old);
                }
                return Ok(false);
            }
            writer.transaction.delete_row(table, &old).map_err(sql_error)?;
            // MySQL does not count a row that is replaced by its equal.
            let is_different = u64::from(old[..row.len()] != *row);
            writer.tally.affected += is_different;
            writer.tally.duplicates += is_different;
        }
    }
}

fn positions_of(rules: &TableRules, names: &[String]) -> Result<Vec<usize>> {
    let mut seen = HashSet::new();
    let position = |name: &String| match rules.position(name)? {
        position if seen.insert(position) => Ok(position),
        _ => Err(Error::new(1110, "42000", format!("Column '{name}' specified twice"))),
    };
    names.iter().map(position).collect()
}

impl Ids {
    pub fn for_rows(count: usize) -> Self {
        Self { reserved: 0..0, wanted: count as u64 }
    }

    /// Notes a value that the statement gave: those generated later are greater.
    pub fn pass(&mut self, id: u64) {
        self.reserved.start = self.reserved.start.max(id.saturating_add(1));
        self.wanted = self.wanted.saturating_sub(u64::from(self.reserved.end > 0));
    }

    /// `count` consecutive values.
    pub fn take(&mut self, count: u64, table: &str, writer: &mut Writer) -> Result<Range<u64>> {
        if self.reserved.end.saturating_sub(self.reserved.start) < count {
            let wanted = self.wanted.max(count);
            let first = writer.transaction.reserve_auto_increment(table, wanted).map_err(sql_error)?;
            // A bulk load tells the table of the values that it was given only when it ends.
            let first = first.max(self.reserved.start);
            self.reserved = first..first.saturating_add(wanted);
        }
        self.wanted = self.wanted.saturating_sub(count);
        let first = self.reserved.start;
        self.reserved.start = first.saturating_add(count);
        Ok(first..self.reserved.start)
    }
}
