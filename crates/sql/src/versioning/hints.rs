//! What a query's filters say about the commits and keys worth reading. They may let more through, never less.

use std::collections::BTreeSet;

use coppice_expr::{Comparison, Expr, Narrowed, Op, narrow};
use coppice_table::{KeyRange, Schema};
use coppice_types::{SqlType, Value, key};

/// Beyond this many ranges, later key columns are not looked at.
const RANGES_MAX: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Hints<'a> {
    schema: &'a Schema,
    filters: &'a [Expr],
}

/// Columns that hold the same value wherever they are not NULL, such as `from_id` and `to_id`.
struct Subject<'a> {
    positions: &'a [usize],
    ty: &'a SqlType,
}

impl<'a> Hints<'a> {
    pub fn new(schema: &'a Schema, filters: &'a [Expr]) -> Self {
        Self { schema, filters }
    }

    /// The only texts that the last column of this name can have, if the filters list them. System columns follow
    /// a table's own, which may have the same names.
    pub fn texts(self, name: &str) -> Option<BTreeSet<String>> {
        let position = self.schema.columns.iter().rposition(|column| column.name == name)?;
        let subject = Subject { positions: &[position], ty: &self.schema.columns[position].ty };
        Some(subject.values_in_all(self.filters)?.iter().map(Value::to_string).collect())
    }

    /// The ranges of `table`'s primary key that hold every wanted row. Its columns appear from each of `starts` on.
    pub fn key_ranges(self, table: &Schema, starts: &[usize]) -> Vec<KeyRange> {
        let places = |column: usize| starts.iter().map(|start| start + column).collect::<Vec<_>>();
        let key: Vec<_> = table.positions(&table.primary_key).into_iter().map(|at| (places(at), at)).collect();
        let key: Vec<_> = key.iter().map(|(positions, at)| Subject { positions, ty: &table.columns[*at].ty }).collect();
        let mut prefixes = vec![Vec::new()];
        for subject in &key {
            let Some(values) = subject.values_in_all(self.filters).filter(|it| it.len() * prefixes.len() <= RANGES_MAX)
            else {
                return prefixes.iter().map(|prefix| subject.range_after(prefix, self.filters)).collect();
            };
            let extended = |prefix: &Vec<u8>| values.iter().map(|value| followed_by(prefix, value)).collect::<Vec<_>>();
            prefixes = prefixes.iter().flat_map(extended).collect();
        }
        prefixes.iter().map(|prefix| KeyRange::prefix(prefix)).collect()
    }
}

fn followed_by(prefix: &[u8], value: &Value) -> Vec<u8> {
    [prefix, &key::of_values([value])].concat()
}

impl Subject<'_> {
    fn is(&self, expr: &Expr) -> bool {
        expr.compared_column().is_some_and(|position| self.positions.contains(&position))
            || (*expr.op() == Op::Coalesce && expr.args().iter().all(|arg| self.is(arg)))
    }

    /// `self comparison other`, restated in the subject's own type.
    fn compared(&self, comparison: Comparison, side: &Expr, other: &Expr) -> Option<Narrowed> {
        narrow(comparison, other.as_literal().filter(|value| self.is(side) && !value.is_null())?, self.ty)
    }

    fn values_in_all(&self, conditions: &[Expr]) -> Option<BTreeSet<Value>> {
        conditions.iter().filter_map(|condition| self.values_in(condition)).reduce(|all, more| &all & &more)
    }

    /// The only values for which the condition can hold.
    fn values_in(&self, condition: &Expr) -> Option<BTreeSet<Value>> {
        let mut values = BTreeSet::new();
        match (condition.op(), condition.args()) {
            (Op::And, conditions) => return self.values_in_all(conditions),
            (Op::Or, conditions) => {
                conditions.iter().try_for_each(|condition| self.values_in(condition).map(|it| values.extend(it)))?;
            }
            (Op::Compare(Comparison::Eq | Comparison::NullSafeEq) | Op::InList, [side, items @ ..]) => {
                for item in items {
                    if let Narrowed::Compare(_, value) = self.compared(Comparison::Eq, side, item)? {
                        values.insert(value);
                    }
                }
            }
            _ => return None,
        }
        Some(values)
    }

    /// The keys that start with `prefix` and go on within the bounds that the conditions set, taken as inclusive.
    fn range_after(&self, prefix: &[u8], conditions: &[Expr]) -> KeyRange {
        let mut range = KeyRange::prefix(prefix);
        for condition in conditions {
            let (Op::Compare(comparison), [side, other]) = (condition.op(), condition.args()) else { continue };
            let Some(Narrowed::Compare(comparison, value)) = self.compared(*comparison, side, other) else { continue };
            let bound = KeyRange::prefix(&followed_by(prefix, &value));
            match comparison {
                Comparison::Gt | Comparison::GtEq => range.start = range.start.max(bound.start),
                Comparison::Lt | Comparison::LtEq => range.end = range.end.min(bound.end),
                _ => {}
            }
        }
        range
    }
}
