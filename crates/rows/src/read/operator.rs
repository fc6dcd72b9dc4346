//! The row path's operators. Each pushes its rows, one reused buffer at a time, into the one above it.

use std::cell::Cell;
use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::mem::take;
use std::ops::Range;

use coppice_dialect::plan::row_limit;
use coppice_expr::{Accumulator, Aggregate, Context, Error, Expr};
use coppice_table::{KeyRange, Table};
use coppice_types::Value;
use hashbrown::HashTable;

use super::access::{AccessPath, Keys};
use crate::{RowBuffer, sql_error};

/// What reading one row costs, where testing one pair of rows in a join costs 1.
pub(super) const ROW_COST: u64 = 8;
/// A range that is still going after this many rows is measured, so that a long one is given up early.
const ROWS_BEFORE_MEASURING: u64 = 256;

/// Why rows stopped flowing.
pub(super) enum Stop {
    Enough,
    OverBudget,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Flow = Result<(), Stop>;
/// May take the values out of the row.
type Sink<'a> = dyn FnMut(&mut [Value]) -> Flow + 'a;

pub(super) struct Run<'a> {
    pub tables: &'a [Table],
    pub context: &'a Context<'a>,
    pub budget: Cell<u64>,
}

impl Run<'_> {
    fn spend(&self, cost: u64) -> Flow {
        self.budget.get().checked_sub(cost).map(|left| self.budget.set(left)).ok_or(Stop::OverBudget)
    }

    fn holds(&self, conditions: &[Expr], row: &[Value]) -> Result<bool, Error> {
        for condition in conditions {
            if !condition.holds(row, self.context)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[derive(Debug)]
pub(super) enum Operator {
    Read(Read),
    Values(Vec<Vec<Expr>>),
    Filter(Box<Operator>, Vec<Expr>),
    Project(Box<Operator>, Vec<Output>),
    Join(Box<Join>),
    /// Its input's rows are the keys, then the aggregates' arguments.
    Group {
        input: Box<Operator>,
        key_count: usize,
        aggregates: Vec<(Aggregate, Range<usize>)>,
    },
    /// Its input's rows are `width` columns to pass on, then any that serve only as keys.
    Sort {
        input: Box<Operator>,
        keys: Vec<SortColumn>,
        width: usize,
    },
    Limit {
        input: Box<Operator>,
        offset: Expr,
        count: Expr,
    },
    Union(Vec<Operator>),
}

#[derive(Debug)]
pub(super) struct Read {
    pub table: usize,
    pub positions: Vec<usize>,
    /// Where there are several, each run takes the one with the fewest rows.
    pub paths: Vec<AccessPath>,
    pub descending: bool,
    /// Whether a LIMIT may end it early, so that its length says little.
    pub is_limited: bool,
}

#[derive(Debug)]
pub(super) enum Output {
    /// A column that no later output reads.
    Take(usize),
    Compute(Expr),
}

#[derive(Debug)]
pub(super) struct SortColumn {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Matching {
    Inner,
    /// An inner join that its right side drives.
    InnerSwapped,
    Left,
    Semi,
    Anti,
    Mark,
}

/// For each row of `driver`, the matching rows of `probed`.
#[derive(Debug)]
pub(super) struct Join {
    pub matching: Matching,
    pub driver: Operator,
    pub probed: Operator,
    pub probed_width: usize,
    /// Whether `probed` runs for each driving row, looking it up. Otherwise it runs once.
    pub looks_up: bool,
    pub conditions: Vec<Expr>,
}

impl Operator {
    /// `width` is that of this operator's rows.
    pub fn project(self, exprs: Vec<Expr>, width: usize) -> Self {
        if exprs.iter().map(Expr::as_column).eq((0..width).map(Some)) {
            return self;
        }
        let mut read_later = foldhash::HashSet::default();
        let mut outputs: Vec<_> = (exprs.into_iter().rev())
            .map(|expr| {
                let is_last_use = expr.as_column().filter(|column| !read_later.contains(column));
                read_later.extend(expr.columns());
                is_last_use.map_or(Output::Compute(expr), Output::Take)
            })
            .collect();
        outputs.reverse();
        Self::Project(Box::new(self), outputs)
    }

    /// `outer` is the driving row of the join that this operator is probed by.
    pub fn run(&self, run: &Run, outer: &[Value], sink: &mut Sink) -> Flow {
        match self {
            Self::Read(read) => read.run(run, outer, sink),
            Self::Values(rows) => {
                let mut row = Vec::new();
                rows.iter().try_for_each(|exprs| {
                    run.spend(1)?;
                    row.clear();
                    exprs.iter().try_for_each(|expr| expr.eval(&[], run.context).map(|value| row.push(value)))?;
                    sink(&mut row)
                })
            }
            Self::Filter(input, conditions) => {
                input.run(run, outer, &mut |row| if run.holds(conditions, row)? { sink(row) } else { Ok(()) })
            }
            Self::Project(input, outputs) => {
                let mut projected = Vec::with_capacity(outputs.len());
                input.run(run, outer, &mut |row| {
                    projected.clear();
                    for output in outputs {
                        projected.push(match output {
                            Output::Take(column) => take(&mut row[*column]),
                            Output::Compute(expr) => expr.eval(row, run.context)?,
                        });
                    }
                    sink(&mut projected)
                })
            }
            Self::Join(join) => join.run(run, outer, sink),
            Self::Group { input, key_count, aggregates } => group(input, *key_count, aggregates, run, outer, sink),
            Self::Sort { input, keys, width } => {
                let mut rows = input.collect(run, outer)?;
                let mut order: Vec<_> = (0..rows.len()).collect();
                order.sort_by(|left, right| compare_rows(keys, rows.row(*left), rows.row(*right)));
                order.into_iter().try_for_each(|index| sink(&mut rows.row_mut(index)[..*width]))
            }
            Self::Limit { input, offset, count } => {
                let (offset, count) = (row_limit(offset, run.context)?, row_limit(count, run.context)?);
                if count == 0 {
                    return Ok(());
                }
                let mut seen = 0;
                input.run_while(run, outer, |row| {
                    seen += 1;
                    if seen > offset {
                        sink(row)?;
                    }
                    Ok(seen < offset.saturating_add(count))
                })
            }
            Self::Union(inputs) => inputs.iter().try_for_each(|input| input.run(run, outer, sink)),
        }
    }

    /// Runs until `wants_more` says false.
    fn run_while(
        &self,
        run: &Run,
        outer: &[Value],
        mut wants_more: impl FnMut(&mut [Value]) -> Result<bool, Stop>,
    ) -> Flow {
        let mut is_satisfied = false;
        let flow = self.run(run, outer, &mut |row| {
            is_satisfied = !wants_more(row)?;
            if is_satisfied { Err(Stop::Enough) } else { Ok(()) }
        });
        if is_satisfied { Ok(()) } else { flow }
    }

    pub fn collect(&self, run: &Run, outer: &[Value]) -> Result<RowBuffer, Stop> {
        let mut rows = RowBuffer::default();
        self.run(run, outer, &mut |row| {
            rows.push(row.iter_mut().map(take));
            Ok(())
        })?;
        Ok(rows)
    }
}

fn compare_rows(keys: &[SortColumn], left: &[Value], right: &[Value]) -> Ordering {
    let compare = |key: &SortColumn| {
        let (left, right) = (&left[key.column], &right[key.column]);
        let is_reversed = if left.is_null() || right.is_null() { !key.nulls_first } else { key.descending };
        if is_reversed { right.cmp(left) } else { left.cmp(right) }
    };
    keys.iter().map(compare).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

/// Groups come out in the order in which they first appear.
fn group(
    input: &Operator,
    key_count: usize,
    aggregates: &[(Aggregate, Range<usize>)],
    run: &Run,
    outer: &[Value],
    sink: &mut Sink,
) -> Flow {
    let fresh = || aggregates.iter().map(|(aggregate, _)| Accumulator::new(aggregate));
    let hasher = foldhash::fast::RandomState::default();
    let (mut keys, mut accumulators) = (RowBuffer::default(), Vec::new());
    let mut groups = HashTable::<(u64, usize)>::new();
    if key_count == 0 {
        keys.push([]);
        accumulators.extend(fresh());
    }
    input.run(run, outer, &mut |row| {
        let mut group = 0;
        if key_count > 0 {
            let key = &mut row[..key_count];
            let hash = hasher.hash_one(&*key);
            let entry = groups.entry(hash, |(_, group)| keys.row(*group) == key, |(hash, _)| *hash);
            group = entry.or_insert((hash, keys.len())).get().1;
            if group == keys.len() {
                keys.push(key.iter_mut().map(take));
                accumulators.extend(fresh());
            }
        }
        for (accumulator, (aggregate, arguments)) in accumulators[group * aggregates.len()..].iter_mut().zip(aggregates)
        {
            accumulator.update(aggregate, &row[arguments.clone()])?;
        }
        Ok(())
    })?;
    let mut row = Vec::new();
    (0..keys.len()).try_for_each(|group| {
        row.clear();
        row.extend(keys.row_mut(group).iter_mut().map(take));
        for (accumulator, (aggregate, _)) in accumulators[group * aggregates.len()..].iter().zip(aggregates) {
            row.push(accumulator.finish(aggregate)?);
        }
        sink(&mut row)
    })
}

impl Read {
    fn run(&self, run: &Run, outer: &[Value], sink: &mut Sink) -> Flow {
        let table = &run.tables[self.table];
        let (path, keys) = self.shortest_path(table, outer, run.context)?;
        let mut row = Vec::with_capacity(self.positions.len());
        match keys {
            Keys::Exact(keys) => self.in_order(keys).try_for_each(|key| {
                run.spend(ROW_COST)?;
                if table.get(&key, &self.positions, &mut row).map_err(sql_error)? { sink(&mut row) } else { Ok(()) }
            }),
            Keys::Ranges(ranges) => self.in_order(ranges).try_for_each(|range| {
                run.spend(ROW_COST)?;
                let measure_at = if path.is_constrained() { ROWS_BEFORE_MEASURING } else { 0 };
                let mut cursor = None;
                for count in 0.. {
                    if count == measure_at && !self.is_limited {
                        let rows = estimated_rows(table, path, std::slice::from_ref(&range))?;
                        if rows.saturating_sub(count) > run.budget.get() / ROW_COST {
                            return Err(Stop::OverBudget);
                        }
                    }
                    let cursor = match &mut cursor {
                        Some(cursor) => cursor,
                        none => none.insert(
                            table
                                .cursor(path.index, range.clone(), self.descending, &self.positions)
                                .map_err(sql_error)?,
                        ),
                    };
                    if !cursor.next(&mut row).map_err(sql_error)? {
                        break;
                    }
                    run.spend(ROW_COST)?;
                    sink(&mut row)?;
                }
                Ok(())
            }),
        }
    }

    fn in_order<T>(&self, mut ascending: Vec<T>) -> impl Iterator<Item = T> {
        if self.descending {
            ascending.reverse();
        }
        ascending.into_iter()
    }

    fn shortest_path(&self, table: &Table, outer: &[Value], context: &Context) -> Result<(&AccessPath, Keys), Error> {
        let mut shortest = (&self.paths[0], self.paths[0].keys(outer, context)?);
        let length = |(path, keys): &(&AccessPath, Keys)| match keys {
            Keys::Exact(keys) => Ok(keys.len() as u64),
            Keys::Ranges(ranges) => estimated_rows(table, path, ranges),
        };
        for path in &self.paths[1..] {
            let candidate = (path, path.keys(outer, context)?);
            if length(&candidate)? < length(&shortest)? {
                shortest = candidate;
            }
        }
        Ok(shortest)
    }
}

fn estimated_rows(table: &Table, path: &AccessPath, ranges: &[KeyRange]) -> Result<u64, Error> {
    if !path.is_constrained() {
        return table.estimated_rows().map_err(sql_error);
    }
    ranges.iter().map(|range| table.estimated_rows_in(path.index, range).map_err(sql_error)).sum()
}

impl Join {
    fn run(&self, run: &Run, outer: &[Value], sink: &mut Sink) -> Flow {
        let keeps_pairs = matches!(self.matching, Matching::Inner | Matching::InnerSwapped | Matching::Left);
        let (mut stored, mut pair, mut output) = (None, Vec::new(), Vec::new());
        self.driver.run(run, outer, &mut |driving| {
            let is_swapped = self.matching == Matching::InnerSwapped;
            let (driving_at, probed_at) = if is_swapped { (self.probed_width, 0) } else { (0, driving.len()) };
            pair.resize(driving.len() + self.probed_width, Value::Null);
            pair[driving_at..][..driving.len()].clone_from_slice(driving);
            let mut is_matched = false;
            // Says whether more matches are wanted.
            let mut test = |probed: &[Value]| -> Result<bool, Stop> {
                run.spend(1)?;
                pair[probed_at..][..probed.len()].clone_from_slice(probed);
                if !run.holds(&self.conditions, &pair)? {
                    return Ok(true);
                }
                is_matched = true;
                if keeps_pairs {
                    output.clone_from(&pair);
                    sink(&mut output)?;
                }
                Ok(keeps_pairs)
            };
            if self.looks_up {
                self.probed.run_while(run, driving, |probed| test(probed))?;
            } else {
                let stored = match &mut stored {
                    Some(stored) => stored,
                    none => none.insert(self.probed.collect(run, &[])?),
                };
                for probed in stored.iter() {
                    if !test(probed)? {
                        break;
                    }
                }
            }
            let (filler, count) = match (self.matching, is_matched) {
                (Matching::Semi, true) | (Matching::Anti, false) => return sink(driving),
                (Matching::Left, false) => (Value::Null, self.probed_width),
                (Matching::Mark, _) => (is_matched.into(), 1),
                _ => return Ok(()),
            };
            output.clear();
            output.extend(driving.iter_mut().map(take).chain(std::iter::repeat_n(filler, count)));
            sink(&mut output)
        })
    }
}
