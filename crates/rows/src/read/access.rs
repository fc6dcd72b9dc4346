//! Picks the key or index to read a table by, and turns comparisons into ranges of its keys.
//!
//! Invariant: a path only narrows what is read. Every condition is still tested on each row.

use coppice_expr::{Comparison, Context, Expr, Narrowed, Op, Result, narrow};
use coppice_table::{KeyRange, Schema};
use coppice_types::{SqlType, Value, key};

/// More combinations of listed values than this are not looked up one by one.
const RANGES_MAX: usize = 8192;

/// `column op value`, or `column IN (values)`. The values read the outer row, if they read any.
#[derive(Clone, Debug)]
pub(super) struct Constraint {
    pub column: usize,
    comparison: Comparison,
    values: Vec<Expr>,
}

impl Constraint {
    /// What `condition` demands of a column. `known` restates a value that is known before the column is read.
    pub fn from_condition(
        condition: &Expr,
        column_of: &impl Fn(usize) -> Option<usize>,
        known: &impl Fn(&Expr) -> Option<Expr>,
    ) -> Option<Self> {
        let constrain = |side: &Expr, comparison, values: &[Expr]| {
            let values = values.iter().map(known).collect::<Option<_>>()?;
            Some(Self { column: column_of(side.compared_column()?)?, comparison, values })
        };
        let args = condition.args();
        match condition.op() {
            Op::Compare(Comparison::NotEq) => None,
            Op::Compare(comparison) => constrain(&args[0], *comparison, &args[1..])
                .or_else(|| constrain(&args[1], comparison.swapped(), &args[..1])),
            Op::InList => constrain(&args[0], Comparison::Eq, &args[1..]),
            Op::IsNull if args[0].as_column().is_some() => constrain(&args[0], Comparison::NullSafeEq, &[Expr::null()]),
            Op::Or => {
                let mut branches = args.iter().map(|branch| Self::from_condition(branch, column_of, known));
                let first = branches.next()??;
                branches.try_fold(first, |mut all, branch| {
                    let alike = |branch: &Self| branch.column == all.column && branch.comparison == all.comparison;
                    let branch = branch.filter(|branch| alike(branch) && branch.comparison == Comparison::Eq)?;
                    all.values.extend(branch.values);
                    Some(all)
                })
            }
            _ => None,
        }
    }

    pub fn on_column(&self, column: usize) -> Self {
        Self { column, ..self.clone() }
    }

    fn reads_outer_row(&self) -> bool {
        self.values.iter().any(|value| !value.is_constant())
    }

    fn is_equality(&self) -> bool {
        matches!(self.comparison, Comparison::Eq | Comparison::NullSafeEq)
    }
}

/// The primary key or an index, with equalities on its first columns and bounds on the next.
#[derive(Clone, Debug)]
pub(super) struct AccessPath {
    pub index: Option<usize>,
    /// The positions and types of the key's columns.
    columns: Vec<(usize, SqlType)>,
    equalities: Vec<Constraint>,
    bounds: Vec<Constraint>,
    is_unique: bool,
}

/// The keys to read: whole keys of the table, or ranges, in ascending order.
pub(super) enum Keys {
    Exact(Vec<Vec<u8>>),
    Ranges(Vec<KeyRange>),
}

impl AccessPath {
    /// One path for the primary key and one for each index. `constraints` name columns by position.
    pub fn all(schema: &Schema, constraints: &[Constraint]) -> Vec<Self> {
        let indexes = (0..schema.indexes.len()).map(Some);
        std::iter::once(None).chain(indexes).map(|index| Self::new(schema, index, constraints)).collect()
    }

    fn new(schema: &Schema, index: Option<usize>, constraints: &[Constraint]) -> Self {
        let positions = index.map_or_else(|| schema.key_positions(), |index| schema.index_positions(index));
        let on = |position: usize| constraints.iter().filter(move |constraint| constraint.column == position);
        let narrowest = |position: &usize| on(*position).filter(|it| it.is_equality()).min_by_key(|it| it.values.len());
        let equalities: Vec<_> = positions.iter().map_while(narrowest).cloned().collect();
        let bounds = positions.get(equalities.len()).map_or_else(Vec::new, |position| on(*position).cloned().collect());
        let unique_width = match index.map(|index| &schema.indexes[index]) {
            Some(index) if index.unique => index.columns.len(),
            _ => positions.len(),
        };
        let excludes_null = equalities.iter().all(|equality| equality.comparison == Comparison::Eq);
        let is_unique = equalities.len() >= unique_width && excludes_null;
        let columns = positions.into_iter().map(|position| (position, schema.stored_type(position).clone())).collect();
        Self { index, columns, equalities, bounds, is_unique }
    }

    pub fn is_constrained(&self) -> bool {
        !self.equalities.is_empty() || !self.bounds.is_empty()
    }

    pub fn is_unique(&self) -> bool {
        self.is_unique
    }

    pub fn reads_outer_row(&self) -> bool {
        self.equalities.iter().chain(&self.bounds).any(Constraint::reads_outer_row)
    }

    /// A guess from the path's form alone, so that a cached choice does not depend on its first values.
    pub fn guessed_rows(&self, table_rows: f64) -> f64 {
        let lookups: f64 = self.equalities.iter().map(|equality| equality.values.len() as f64).product();
        let per_lookup = match (self.equalities.len(), self.bounds.len()) {
            _ if self.is_unique => 1.0,
            (0, 0) => table_rows,
            (0, 1) => 300.0,
            (0, _) => 100.0,
            (equalities, bounds) => 2.0 + 20.0 / (equalities + bounds) as f64,
        };
        lookups * per_lookup
    }

    /// Whether it yields rows ordered by the columns at `positions`.
    pub fn is_ordered_by(&self, positions: &[usize]) -> bool {
        let is_fixed = |position: usize| self.equalities.iter().any(|it| it.column == position && it.values.len() == 1);
        let mut columns = self.columns.iter().map(|(position, _)| *position).filter(|position| !is_fixed(*position));
        // Past the key's last column no two rows tie, so any further order holds.
        let mut wanted = positions.iter().filter(|position| !is_fixed(**position));
        wanted.all(|position| columns.next().is_none_or(|column| column == *position))
    }

    /// For EXPLAIN.
    pub fn describe(&self, schema: &Schema) -> String {
        let name = self.index.map_or("PRIMARY", |index| &schema.indexes[index].name);
        match (self.equalities.len(), self.bounds.len()) {
            (0, 0) => format!("all of {name}"),
            (_, 0) => format!("lookup in {name}"),
            _ => format!("range of {name}"),
        }
    }

    pub fn keys(&self, outer: &[Value], context: &Context<'_>) -> Result<Keys> {
        let whole = |prefixes: Vec<Vec<u8>>| Keys::Ranges(prefixes.iter().map(|key| KeyRange::prefix(key)).collect());
        let mut prefixes = vec![Vec::with_capacity(32)];
        for (equality, (_, ty)) in self.equalities.iter().zip(&self.columns) {
            let count = prefixes.len() * equality.values.len();
            if count > RANGES_MAX || !extend_keys(&mut prefixes, equality, ty, outer, context)? {
                return Ok(whole(prefixes));
            }
        }
        match self.columns.get(self.equalities.len()) {
            None if self.index.is_none() => Ok(Keys::Exact(prefixes)),
            Some((_, ty)) if !self.bounds.is_empty() => {
                let Some(suffixes) = self.bounded(ty, outer, context)? else { return Ok(Keys::Ranges(Vec::new())) };
                let range = |prefix: &Vec<u8>| KeyRange {
                    start: [prefix.as_slice(), &suffixes.start].concat(),
                    end: [prefix.as_slice(), &suffixes.end].concat(),
                };
                Ok(Keys::Ranges(prefixes.iter().map(range).collect()))
            }
            _ => Ok(whole(prefixes)),
        }
    }

    /// The range of one column's encoded values that the bounds leave, if they leave any.
    fn bounded(&self, ty: &SqlType, outer: &[Value], context: &Context<'_>) -> Result<Option<KeyRange>> {
        let mut after_null = key::of_values([&Value::Null]);
        after_null.push(key::AFTER_ALL);
        let mut range = KeyRange { start: after_null, end: vec![key::AFTER_ALL] };
        for bound in &self.bounds {
            let (comparison, value) = match narrow(bound.comparison, &*bound.values[0].eval_ref(outer, context)?, ty) {
                Some(Narrowed::Compare(_, Value::Null) | Narrowed::Always(false)) => return Ok(None),
                Some(Narrowed::Compare(comparison, value)) => (comparison, value),
                _ => continue,
            };
            let mut edge = key::of_values([&value]);
            if matches!(comparison, Comparison::Gt | Comparison::LtEq) {
                edge.push(key::AFTER_ALL);
            }
            match comparison {
                Comparison::Gt | Comparison::GtEq => range.start = edge.max(range.start),
                _ => range.end = edge.min(range.end),
            }
        }
        Ok((range.start < range.end).then_some(range))
    }
}

/// Follows each key with each value of `equality`. Returns false, and changes nothing, if a value has no exact
/// counterpart in the column's type.
fn extend_keys(
    keys: &mut Vec<Vec<u8>>,
    equality: &Constraint,
    ty: &SqlType,
    outer: &[Value],
    context: &Context<'_>,
) -> Result<bool> {
    let mut values = smallvec::SmallVec::<[Value; 2]>::new();
    for value in &equality.values {
        match narrow(equality.comparison, &*value.eval_ref(outer, context)?, ty) {
            Some(Narrowed::Compare(Comparison::Eq, Value::Null) | Narrowed::Always(_)) => {}
            Some(Narrowed::Compare(_, value)) => values.push(value),
            None => return Ok(false),
        }
    }
    if let [only] = values.as_slice() {
        keys.iter_mut().for_each(|key| key::push_value(only, key));
        return Ok(true);
    }
    values.sort_unstable();
    values.dedup();
    let extended = |(prefix, value): (&Vec<u8>, &Value)| {
        let mut key = prefix.clone();
        key::push_value(value, &mut key);
        key
    };
    *keys = keys.iter().flat_map(|key| values.iter().map(move |value| (key, value))).map(extended).collect();
    Ok(true)
}
