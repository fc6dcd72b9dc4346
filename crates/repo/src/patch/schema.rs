//! The clauses of ALTER TABLE that lead from one version of a table to another.

use coppice_store::ChunkWriter;
use coppice_table::{Check, Column, Diff, Error, Index, Schema, Table, same_name};
use coppice_types::{SqlType, Value, quote_identifier, quote_string, sql_literal};

use crate::Result;
use crate::root::may_name;

/// Foreign keys are left to the caller.
#[derive(Clone, Default)]
pub(super) struct Alteration {
    /// What makes room for the new rows.
    pub before_rows: Vec<String>,
    /// What the old rows might not satisfy: narrower types, NOT NULL, new keys, constraints and generated columns.
    pub after_rows: Vec<String>,
    /// The two versions in the columns that the table has between those, unless no column changes.
    pub rows: Option<[Table; 2]>,
    /// The old names of the columns that are dropped, renamed or given another type.
    disturbed: Vec<String>,
    drops_index: bool,
}

impl Alteration {
    /// `None` if the table must be made again, as when its old rows could not be found or converted.
    pub fn new(from: &Table, to: &Table) -> Result<Option<Self>> {
        let mut alteration = Self::default();
        if from.schema() == to.schema() {
            return Ok(Some(alteration));
        }
        let columns = Columns::new(from.schema(), to.schema());
        if !Diff::new(Some(&from.emptied()), Some(&to.emptied()))?.matches_rows() || !columns.can_be_altered() {
            return Ok(None);
        }
        alteration.disturbed = columns.disturbed();
        let constraints = alteration.drop_constraints(&columns);
        alteration.drop_and_rename_columns(&columns);
        let interim = alteration.define_columns(&columns);
        alteration.after_rows.extend(constraints);
        if columns.old.comment != columns.new.comment {
            alteration.after_rows.push(format!("COMMENT={}", quote_string(&columns.new.comment)));
        }
        if columns.old.columns != columns.new.columns {
            let early = columns.early().map(|position| columns.new.columns[position].clone()).collect();
            alteration.rows = match with_columns(from, interim) {
                Err(Error::Misfit { .. }) => return Ok(None),
                from => Some([from?, with_columns(to, early)?]),
            };
        }
        Ok(Some(alteration))
    }

    /// Whether a foreign key on these columns, or to them, could be in its way.
    pub fn disturbs(&self, columns: &[String]) -> bool {
        self.drops_index || columns.iter().any(|column| self.disturbed.iter().any(|name| same_name(name, column)))
    }

    fn reads_disturbed(&self, sql: &str) -> bool {
        self.disturbed.iter().any(|name| may_name(sql, name))
    }

    /// Returns the clauses that add the new ones.
    fn drop_constraints(&mut self, columns @ Columns { old, new, .. }: &Columns) -> Vec<String> {
        let mut added = Vec::new();
        let staying = old.checks.iter().filter(|check| !self.reads_disturbed(&check.sql)).map(Check::definition);
        let (kept, rest) = new.checks.split_at(kept_in_order(staying, new.checks.iter().map(Check::definition)));
        let dropped = old.checks.iter().filter(|check| !kept.contains(check));
        self.before_rows.extend(dropped.map(|check| format!("DROP CHECK {}", quote_identifier(&check.name))));
        // Unique indexes are listed apart from the others.
        for unique in [true, false] {
            let [old_indexes, new_indexes] = [old, new]
                .map(|schema| schema.indexes.iter().filter(|index| index.unique == unique).collect::<Vec<_>>());
            let staying = old_indexes.iter().filter_map(|index| columns.carried_over(index));
            let (kept, rest) = new_indexes.split_at(kept_in_order(staying, new_indexes.iter().copied().cloned()));
            for index in old_indexes.iter().filter(|index| kept.iter().all(|kept| kept.name != index.name)) {
                self.before_rows.push(format!("DROP INDEX {}", quote_identifier(&index.name)));
                self.drops_index = true;
            }
            added.extend(rest.iter().map(|index| index.definition(new)));
        }
        added.into_iter().chain(rest.iter().map(Check::definition)).map(|it| format!("ADD {it}")).collect()
    }

    /// A column cannot go or change its name while an expression reads it.
    fn drop_and_rename_columns(&mut self, Columns { old, new, places }: &Columns) {
        let name = |column: &Column| quote_identifier(&column.name);
        for column in old.columns.iter().filter(|column| self.loses_default(column)).collect::<Vec<_>>() {
            self.before_rows.push(format!("ALTER COLUMN {} DROP DEFAULT", name(column)));
        }
        let dropped = old.columns.iter().zip(places).filter(|(_, place)| place.is_none()).map(|(column, _)| column);
        let (generated, plain): (Vec<_>, Vec<_>) = dropped.partition(|column| column.generated.is_some());
        self.before_rows
            .extend(generated.into_iter().rev().chain(plain).map(|column| format!("DROP {}", name(column))));
        let kept = old.columns.iter().zip(places).filter_map(|(column, place)| Some((column, &new.columns[(*place)?])));
        let renames = kept.filter(|(old, new)| old.name != new.name);
        let renames: Vec<_> =
            renames.map(|(old, new)| format!("RENAME COLUMN {} TO {}", name(old), name(new))).collect();
        // In one statement, two columns may trade names.
        self.before_rows.extend((!renames.is_empty()).then(|| renames.join(", ")));
    }

    fn loses_default(&self, column: &Column) -> bool {
        column.default.as_ref().is_some_and(|sql| is_expression(sql) && self.reads_disturbed(sql))
    }

    /// Adds, changes and moves columns. Returns those that the table has while it gets its rows.
    fn define_columns(&mut self, columns @ Columns { new, places, .. }: &Columns) -> Vec<Column> {
        let mut order: Vec<_> = places.iter().flatten().copied().collect();
        let (mut stored, mut defaults) = (Vec::new(), Vec::new());
        for (count, position) in columns.early().enumerate() {
            let (column, place) = (&new.columns[position], move_to(count, position, &mut order, new));
            let original = columns.original(position).map(|original| Column {
                name: column.name.clone(),
                default: original.default.clone().filter(|_| !self.loses_default(original)),
                ..original.clone()
            });
            let interim = original.as_ref().map_or_else(|| with_fill_as_default(column), |it| holding_both(it, column));
            match original.as_ref().map(Column::definition) {
                None => self.before_rows.push(format!("ADD {}{place}", interim.definition())),
                Some(original) if original == interim.definition() && place.is_empty() => {}
                Some(_) => self.before_rows.push(format!("MODIFY COLUMN {}{place}", interim.definition())),
            }
            let list = if column.default.as_ref().is_some_and(|sql| is_expression(sql)) {
                &mut defaults
            } else {
                &mut self.after_rows
            };
            list.extend((interim != *column).then(|| format!("MODIFY COLUMN {}", column.definition())));
            // Under its own id a new column would show what the rows held before it was dropped.
            let added = || Column { fill: column.fill.clone(), ..Column::new(&column.name, column.ty.clone()) };
            stored.push(original.map_or_else(added, |it| Column { ty: interim.ty, ..it }));
        }
        for (position, column) in new.columns.iter().enumerate().filter(|(position, _)| columns.is_late(*position)) {
            self.after_rows.push(format!(
                "ADD {}{}",
                column.definition(),
                move_to(position, position, &mut order, new)
            ));
        }
        self.after_rows.extend(defaults);
        stored
    }
}

/// Which columns of two schemas stay in the table throughout.
struct Columns<'a> {
    old: &'a Schema,
    new: &'a Schema,
    /// For each old column that stays, its new position.
    places: Vec<Option<usize>>,
}

impl<'a> Columns<'a> {
    /// Generated columns may read each other, so they stay only if all of them and all that they read are as before.
    fn new(old: &'a Schema, new: &'a Schema) -> Self {
        let places = old.columns.iter().map(|column| new.counterpart(column, old)).collect();
        let mut columns = Self { old, new, places };
        let is_generated = |column: &Column| column.generated.is_some();
        for (column, place) in old.columns.iter().zip(&mut columns.places) {
            place.take_if(|place| is_generated(column) != is_generated(&new.columns[*place]));
        }
        let disturbed = columns.disturbed();
        let generated = || old.columns.iter().zip(&columns.places).filter(|(column, _)| is_generated(column));
        let is_as_before = |(column, place): (&Column, &Option<usize>)| {
            place.is_some_and(|place| column.definition() == new.columns[place].definition())
                && !column.generated.iter().any(|it| disturbed.iter().any(|name| may_name(&it.sql, name)))
        };
        if !generated().all(is_as_before) || !generated().map(|(_, place)| place).is_sorted() {
            let places = old.columns.iter().zip(&mut columns.places);
            places.filter(|(column, _)| is_generated(column)).for_each(|(_, place)| *place = None);
        }
        columns
    }

    fn original(&self, position: usize) -> Option<&'a Column> {
        self.places.iter().position(|place| *place == Some(position)).map(|at| &self.old.columns[at])
    }

    /// Whether the new column is added only once the rows that it is computed from are there.
    fn is_late(&self, position: usize) -> bool {
        self.new.columns[position].generated.is_some() && self.original(position).is_none()
    }

    fn early(&self) -> impl Iterator<Item = usize> {
        (0..self.new.columns.len()).filter(|position| !self.is_late(*position))
    }

    fn pairs(&self) -> impl Iterator<Item = (&'a Column, Option<&'a Column>)> {
        self.old.columns.iter().zip(self.places.iter().map(|place| place.map(|at| &self.new.columns[at])))
    }

    fn disturbed(&self) -> Vec<String> {
        let pairs = self.pairs().filter(|(old, new)| new.is_none_or(|new| old.name != new.name || old.ty != new.ty));
        pairs.map(|(old, _)| old.name.clone()).collect()
    }

    fn can_be_altered(&self) -> bool {
        let Self { old, new, places } = self;
        let keeps_key = old.positions(&old.primary_key).into_iter().all(|position| places[position].is_some());
        // With no key a row is found by its values, which a conversion may change.
        let keeps_values = |(old, new): (&Column, Option<&Column>)| {
            new.is_none_or(|Column { ty, .. }| {
                old.ty == *ty || (old.ty.widens_to(ty) && (ty.is_integer() || ty.is_text()))
            })
        };
        // Such a column must have its index at every step.
        let counts_by_index = |schema: &Schema| {
            schema.columns.iter().any(|column| column.auto_increment && !schema.primary_key.starts_with(&[column.id]))
        };
        let keeps_counter = || {
            old.indexes == new.indexes
                && self.disturbed().is_empty()
                && (0..new.columns.len()).all(|at| {
                    new.columns[at].auto_increment == self.original(at).is_some_and(|column| column.auto_increment)
                })
        };
        // The rows are foreseen by a conversion that knows no session, and that takes a label for its text.
        let is_plain = |ty: &SqlType| {
            ty.is_integer()
                || matches!(ty, SqlType::Decimal { .. } | SqlType::Char(_) | SqlType::VarChar(_) | SqlType::Text(_))
        };
        let is_foreseen =
            |[old, new]: [&SqlType; 2]| old.widens_to(new) || new.widens_to(old) || (is_plain(old) && is_plain(new));
        keeps_key
            && self.pairs().all(|(old, new)| new.is_none_or(|new| is_foreseen([&old.ty, &new.ty])))
            && self.pairs().any(|(old, new)| new.is_some() && old.generated.is_none())
            && (!new.is_keyless() || self.pairs().all(keeps_values))
            && (!(counts_by_index(old) || counts_by_index(new)) || keeps_counter())
    }

    /// An old index on the new columns, if they stay. Under a unique one they must also keep their values apart.
    fn carried_over(&self, index: &Index) -> Option<Index> {
        let column = |position: usize| {
            let (old, new) = (&self.old.columns[position], &self.new.columns[self.places[position]?]);
            (!index.unique || old.ty.widens_to(&new.ty)).then_some(new.id)
        };
        let columns = self.old.positions(&index.columns).into_iter().map(column).collect::<Option<_>>()?;
        Some(Index { columns, ..index.clone() })
    }
}

/// How many of the first of `wanted` there are among `present`, in order. What is added goes last, so only they stay.
pub(super) fn kept_in_order<T: PartialEq>(
    mut present: impl Iterator<Item = T>,
    wanted: impl Iterator<Item = T>,
) -> usize {
    wanted.take_while(|wanted| present.any(|item| item == *wanted)).count()
}

/// Makes the column at `position` of `new` the one at `index` of `order`, and gives the words that ask for that.
fn move_to(index: usize, position: usize, order: &mut Vec<usize>, new: &Schema) -> String {
    let is_in_place = order.get(index).is_none_or(|found| *found == position);
    order.retain(|other| *other != position);
    order.insert(index, position);
    match index.checked_sub(1) {
        _ if is_in_place => String::new(),
        Some(previous) => format!(" AFTER {}", quote_identifier(&new.columns[order[previous]].name)),
        None => " FIRST".to_owned(),
    }
}

fn with_columns(table: &Table, columns: Vec<Column>) -> coppice_table::Result<Table> {
    let schema = Schema { columns, primary_key: table.schema().primary_key.clone(), ..Schema::default() };
    table.altered(schema, &ChunkWriter::in_memory())
}

fn is_expression(default: &str) -> bool {
    default.starts_with('(')
}

/// The new definition, loosened so that the old rows fit it too. A new expression may read columns that come later.
fn holding_both(original: &Column, column: &Column) -> Column {
    let is_narrowed = column.ty != original.ty && column.ty.widens_to(&original.ty);
    let ty = if is_narrowed { original } else { column }.ty.clone();
    let on_update = column.on_update.clone().filter(|_| !is_narrowed);
    let is_usable = |sql: &String| original.default.as_ref() == Some(sql) || !(is_narrowed || is_expression(sql));
    let default = column.default.clone().filter(is_usable);
    let auto_increment = column.auto_increment && original.auto_increment;
    Column { ty, nullable: original.nullable || column.nullable, default, on_update, auto_increment, ..column.clone() }
}

/// Adding this gives the old rows the value that they were given, which the default may no longer be.
fn with_fill_as_default(column: &Column) -> Column {
    let (fill, literal) = (&column.fill, sql_literal(&column.fill, &column.ty));
    let gives_fill = match &column.default {
        Some(default) => *default == literal || *default == quote_string(&literal),
        None if column.nullable => fill.is_null(),
        None => column.ty.zero().as_ref() == Some(fill),
    };
    match fill {
        _ if gives_fill => column.clone(),
        Value::Null => Column { default: None, nullable: true, auto_increment: false, ..column.clone() },
        _ => Column { default: Some(format!("({literal})")), auto_increment: false, ..column.clone() },
    }
}
