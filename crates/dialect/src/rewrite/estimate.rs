//! Guesses how many rows a plan gives, from the tables' statistics. A bad guess costs time, never a wrong row.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use coppice_expr::{Comparison, Expr, Op};
use coppice_table::Statistics;
use coppice_types::Value;

use crate::bind::TableData;
use crate::plan::{JoinKind, Node, Plan, Source};

/// The share of rows that pass a condition of which nothing is known.
const UNKNOWN_SHARE: f64 = 0.3;
const LIKE_SHARE: f64 = 0.1;
const VIRTUAL_TABLE_ROWS: f64 = 10_000.0;

/// A slot, and a position in its table.
type Place = (usize, usize);

pub struct Estimator {
    tables: Vec<TableData>,
    /// The size of each shared plan so far.
    pub shared_rows: Vec<f64>,
    /// Of each column that comes straight from a table.
    origins: HashMap<usize, Place>,
    statistics: Mutex<HashMap<Place, Option<Arc<Statistics>>>>,
}

impl Estimator {
    pub(super) fn new(tables: Vec<TableData>) -> Self {
        Self { tables, shared_rows: Vec::new(), origins: HashMap::new(), statistics: Mutex::default() }
    }

    /// Learns where the columns of `plan` come from.
    pub(super) fn trace(&mut self, plan: &Plan) {
        if let Node::Scan { source: Source::Table(slot), positions } = &plan.node {
            self.origins
                .extend(plan.columns.iter().zip(positions).map(|(field, position)| (field.id, (*slot, *position))));
        }
        plan.inputs.iter().for_each(|input| self.trace(input));
    }

    /// Those of the whole table column that `expr` is. A table that cannot be read fails later, in its scan.
    pub(super) fn statistics(&self, expr: &Expr) -> Option<Arc<Statistics>> {
        let (slot, position) = *self.origins.get(&expr.compared_column()?)?;
        let TableData::Stored(table) = &self.tables[slot] else { return None };
        let mut known = self.statistics.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry((slot, position)).or_insert_with(|| table.statistics(position).ok().map(Arc::new)).clone()
    }

    /// At least 1.
    pub fn rows(&self, plan: &Plan) -> f64 {
        let input = |side: usize| self.rows(&plan.inputs[side]);
        let rows = match &plan.node {
            Node::Scan { source: Source::Table(slot), .. } => match &self.tables[*slot] {
                TableData::Stored(table) => table.estimated_rows().unwrap_or(0) as f64,
                TableData::Virtual(table) => table.estimated_rows().map_or(VIRTUAL_TABLE_ROWS, |rows| rows as f64),
            },
            Node::Scan { source: Source::Shared(index), .. } => self.shared_rows.get(*index).copied().unwrap_or(1.0),
            Node::Values(rows) => rows.len() as f64,
            Node::Filter(conditions) => {
                let rows = input(0);
                rows * self.share(conditions, rows)
            }
            // Nothing tells how long the texts are.
            Node::Lines(_) => input(0) * 10.0,
            Node::Project(_) | Node::Window(_) | Node::Sort(_) => input(0),
            Node::Limit { count, .. } => input(0).min(count.as_literal().and_then(number).unwrap_or(f64::MAX)),
            Node::Aggregate { keys, .. } => {
                let rows = input(0);
                keys.iter().map(|key| self.distinct(key, rows)).product::<f64>().min(rows)
            }
            Node::Union => (0..plan.inputs.len()).map(input).sum(),
            Node::Join { kind, conditions } => {
                let (left, right) = (input(0), input(1));
                left * rows_per_left_row(*kind, right * self.join_share(conditions, left.min(right)))
            }
        };
        rows.max(1.0)
    }

    /// How many values `expr` may take, whatever the filters. `rows` stands in for a column of which nothing is known.
    pub fn distinct(&self, expr: &Expr, rows: f64) -> f64 {
        match self.statistics(expr) {
            Some(statistics) => (statistics.distinct as f64).max(1.0),
            None if expr.as_column().is_some() => rows,
            None => expr.args().iter().map(|arg| self.distinct(arg, rows)).product(),
        }
    }

    /// The share of all pairs of rows that a join's conditions keep.
    pub(super) fn join_share(&self, conditions: &[Expr], rows: f64) -> f64 {
        let (keys, others): (Vec<_>, Vec<_>) = conditions.iter().cloned().partition(is_key);
        self.share(&others, rows) / self.key_values(&keys, rows)
    }

    /// How many values a key of several equalities takes. Its parts are seldom independent: there are no more than
    /// the rows of a table that has them all.
    pub(super) fn key_values(&self, keys: &[Expr], rows: f64) -> f64 {
        let values = |key: &Expr| key.args().iter().map(|side| self.distinct(side, rows)).fold(1.0, f64::max);
        let slot = |side: &Expr| Some(self.origins.get(&side.compared_column()?)?.0);
        let has_all = |side: &&Expr| keys.iter().all(|key| key.args().iter().any(|other| slot(other) == slot(side)));
        let tables = keys.iter().flat_map(Expr::args).filter(has_all).filter_map(|side| self.statistics(side));
        let smallest_table = tables.map(|statistics| statistics.row_count as f64).fold(f64::MAX, f64::min);
        let widest_part = keys.iter().map(values).fold(1.0, f64::max);
        keys.iter().map(values).product::<f64>().min(smallest_table).max(widest_part)
    }

    /// The share of rows for which all of `conditions` hold.
    pub(super) fn share(&self, conditions: &[Expr], rows: f64) -> f64 {
        // Two bounds on one column cut from either end of the same range.
        let mut ranges: BTreeMap<usize, (f64, f64)> = BTreeMap::new();
        let mut share = 1.0;
        for condition in conditions {
            match (condition.op(), self.share_below(condition)) {
                (Op::Compare(comparison), Some((column, below))) => {
                    let (low, high) = ranges.entry(column).or_insert((0.0, 1.0));
                    if matches!(comparison, Comparison::Lt | Comparison::LtEq) {
                        *high = high.min(below);
                    } else {
                        *low = low.max(below);
                    }
                }
                _ => share *= self.share_of(condition, rows),
            }
        }
        share * ranges.values().map(|(low, high)| (high - low).max(0.0)).product::<f64>()
    }

    /// For a bound on a column: the column, and the share of its values that are under the bound.
    fn share_below(&self, condition: &Expr) -> Option<(usize, f64)> {
        use Comparison::{Gt, GtEq, Lt, LtEq};
        let (Op::Compare(comparison @ (Lt | LtEq | Gt | GtEq)), [column, bound]) = (condition.op(), condition.args())
        else {
            return None;
        };
        let (id, bound, statistics) = (column.as_column()?, number(bound.as_literal()?)?, self.statistics(column)?);
        let (min, max) = (number(statistics.min.as_ref()?)?, number(statistics.max.as_ref()?)?);
        let step = ((max - min) / (statistics.distinct as f64 - 1.0).max(1.0)).max(f64::MIN_POSITIVE);
        let included = if matches!(comparison, LtEq | Gt) { step } else { 0.0 };
        Some((id, ((bound - min + included) / (max - min + step)).clamp(0.0, 1.0)))
    }

    fn share_of(&self, condition: &Expr, rows: f64) -> f64 {
        let args = condition.args();
        let one_value = || match args.iter().any(|arg| self.statistics(arg).is_some()) {
            true => 1.0 / args.iter().take(2).map(|arg| self.distinct(arg, rows)).fold(1.0, f64::max),
            false => LIKE_SHARE,
        };
        match condition.op() {
            Op::And => self.share(args, rows),
            Op::Or => 1.0 - args.iter().map(|arg| 1.0 - self.share(arg.conjuncts(), rows)).product::<f64>(),
            Op::Not => 1.0 - self.share(args, rows),
            Op::Compare(Comparison::Eq | Comparison::NullSafeEq) => one_value(),
            Op::Compare(Comparison::NotEq) => 1.0 - one_value().min(0.5),
            Op::InList => (one_value() * (args.len() - 1) as f64).min(1.0),
            Op::Like { .. } => LIKE_SHARE,
            Op::IsNull => {
                let share =
                    |statistics: Arc<Statistics>| statistics.null_count as f64 / statistics.row_count.max(1) as f64;
                self.statistics(&args[0]).map(share).filter(|share| *share > 0.0).unwrap_or(LIKE_SHARE)
            }
            _ => UNKNOWN_SHARE,
        }
    }
}

/// Whether it equates two things that both vary.
pub(super) fn is_key(condition: &Expr) -> bool {
    matches!(condition.op(), Op::Compare(Comparison::Eq | Comparison::NullSafeEq))
        && !condition.args().iter().any(Expr::is_constant)
}

/// `matches` is the number of right rows that a left row has on average.
pub(super) fn rows_per_left_row(kind: JoinKind, matches: f64) -> f64 {
    match kind {
        JoinKind::Inner => matches,
        JoinKind::Left | JoinKind::Full => matches.max(1.0),
        JoinKind::Semi => matches.min(1.0),
        JoinKind::Anti => (1.0 - matches).max(UNKNOWN_SHARE),
        JoinKind::Mark => 1.0,
    }
}

fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some((*number).into()),
        Value::Double(number) => Some(*number),
        _ => value.stored_integer().map(|number| number as f64),
    }
}
