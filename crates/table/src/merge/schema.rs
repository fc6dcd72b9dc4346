//! Three-way merge of schemas.

use coppice_types::convert;

use super::view_as;
use crate::shape::Shape;
use crate::storage::Tree;
use crate::{Check, Column, ColumnId, ForeignKey, Index, Schema, Table, same_name};

/// Why two schemas cannot be merged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaConflict(pub String);

impl SchemaConflict {
    /// One side's `user` refers to `used`, which the other side dropped.
    pub fn over_dropped(user: &str, used: &str) -> Self {
        Self(format!("{user} needs {used}, which the other side dropped: remove that need, or restore {used}"))
    }
}

pub(super) struct MergedSchema {
    pub schema: Schema,
    /// For each merged column, its ids in the versions that have it.
    ids: Vec<Vec<ColumnId>>,
}

/// The side that changed, if the other did not or changed alike.
fn pick<T: PartialEq + Clone>(base: Option<&T>, ours: &T, theirs: &T) -> Option<T> {
    if ours == theirs || base == Some(theirs) {
        Some(ours.clone())
    } else {
        (base == Some(ours)).then(|| theirs.clone())
    }
}

pub(super) fn merge(base: &Schema, ours: &Schema, theirs: &Schema) -> Result<MergedSchema, SchemaConflict> {
    let mut merged = merge_columns(base, ours, theirs)?;
    let [base, ours, theirs] = [base, ours, theirs].map(|schema| merged.renumbered(schema));
    let has_other_key = |schema: &Schema| schema.primary_key != ours.primary_key;
    if has_other_key(&theirs) || (!base.columns.is_empty() && has_other_key(&base)) {
        return Err(SchemaConflict("the two sides have different primary keys".to_owned()));
    }
    let schema = &mut merged.schema;
    schema.primary_key = ours.primary_key.clone();
    schema.indexes = merge_named(&base.indexes, &ours.indexes, &theirs.indexes, |index: &Index| &index.name)?;
    schema.checks = merge_named(&base.checks, &ours.checks, &theirs.checks, |check: &Check| &check.name)?;
    schema.foreign_keys =
        merge_named(&base.foreign_keys, &ours.foreign_keys, &theirs.foreign_keys, |key: &ForeignKey| &key.name)?;
    schema.comment = pick(Some(&base.comment), &ours.comment, &theirs.comment).unwrap_or(ours.comment.clone());
    let indexes = schema.indexes.iter().map(|index| ("index", &index.name, &index.columns));
    for (kind, name, ids) in
        indexes.chain(schema.foreign_keys.iter().map(|key| ("foreign key", &key.name, &key.columns)))
    {
        if let Some(id) = ids.iter().find(|id| schema.position(**id).is_none()) {
            let column = [&ours, &theirs].map(|side| side.names(&[*id])).concat().concat();
            return Err(SchemaConflict::over_dropped(&format!("{kind} `{name}`"), &format!("column `{column}`")));
        }
    }
    schema.validate().map_err(|error| SchemaConflict(format!("in the merged schema, {error}")))?;
    let shape = Shape::of(schema);
    if ![base, ours, theirs]
        .iter()
        .all(|version| version.columns.is_empty() || Shape::of(version).has_same_keys(&shape))
    {
        return Err(SchemaConflict("the type of a primary key column changed".to_owned()));
    }
    Ok(merged)
}

fn merge_columns(base: &Schema, ours: &Schema, theirs: &Schema) -> Result<MergedSchema, SchemaConflict> {
    fn find<'a>(schema: &'a Schema, column: &Column, its_schema: &Schema) -> Option<&'a Column> {
        schema.counterpart(column, its_schema).map(|position| &schema.columns[position])
    }
    // A column that neither side got from the base is the other side's only if that is new too.
    let trace = |column: &Column, own: &'_ Schema, other: &'_ Schema| match find(base, column, own) {
        Some(original) => (Some(original.clone()), find(other, original, base).cloned()),
        None => (None, find(other, column, own).filter(|twin| find(base, twin, other).is_none()).cloned()),
    };
    let mut merged = Vec::new();
    for (own, other, is_ours) in [(ours, theirs, true), (theirs, ours, false)] {
        for column in &own.columns {
            let (original, twin) = trace(column, own, other);
            let result = match (&original, &twin) {
                (_, Some(twin)) if is_ours => merge_column(original.as_ref(), column, twin)?,
                (None, None) => column.clone(),
                (Some(original), None) if original.name != column.name || original.ty != column.ty => {
                    return Err(SchemaConflict(format!(
                        "column `{}` was dropped on one side and changed on the other",
                        original.name
                    )));
                }
                _ => continue,
            };
            let their_position = if is_ours { twin.as_ref() } else { Some(column) }
                .and_then(|theirs_own| theirs.position(theirs_own.id));
            let ids = [Some(column), original.as_ref(), twin.as_ref()]
                .into_iter()
                .flatten()
                .map(|column| column.id)
                .collect();
            merged.push((result, ids, their_position));
        }
    }
    if ours.columns.iter().map(|column| column.id).eq(base.columns.iter().map(|column| column.id)) {
        merged.sort_by_key(|(.., their_position)| *their_position);
    }
    let (columns, ids) = merged.into_iter().map(|(column, ids, _)| (column, ids)).unzip();
    Ok(MergedSchema { schema: Schema { columns, ..Schema::default() }, ids })
}

fn merge_column(base: Option<&Column>, ours: &Column, theirs: &Column) -> Result<Column, SchemaConflict> {
    macro_rules! merged {
        ($field:ident) => {
            pick(base.map(|base| &base.$field), &ours.$field, &theirs.$field).ok_or_else(|| {
                SchemaConflict(format!(
                    "our side has column {} and their side has {}",
                    ours.definition(),
                    theirs.definition()
                ))
            })?
        };
    }
    let ty: coppice_types::SqlType = merged!(ty);
    Ok(Column {
        id: ours.id,
        name: if base.is_none() { ours.name.clone() } else { merged!(name) },
        fill: convert(ours.fill.clone(), &ty).unwrap_or_default(),
        ty,
        nullable: merged!(nullable),
        default: merged!(default),
        on_update: merged!(on_update),
        generated: merged!(generated),
        auto_increment: merged!(auto_increment),
        comment: pick(base.map(|base| &base.comment), &ours.comment, &theirs.comment).unwrap_or(ours.comment.clone()),
    })
}

fn merge_named<T: PartialEq + Clone>(
    base: &[T],
    ours: &[T],
    theirs: &[T],
    name: impl Fn(&T) -> &String,
) -> Result<Vec<T>, SchemaConflict> {
    let mut merged = Vec::new();
    let only_theirs = theirs.iter().filter(|item| !ours.iter().any(|ours| same_name(name(ours), name(item))));
    for wanted in ours.iter().chain(only_theirs).map(&name) {
        let [base, ours, theirs] =
            [base, ours, theirs].map(|items| items.iter().find(|item| same_name(name(item), wanted)));
        let conflict = || SchemaConflict(format!("the two sides define `{wanted}` differently"));
        merged.extend(pick(Some(&base), &ours, &theirs).ok_or_else(conflict)?.cloned());
    }
    Ok(merged)
}

impl MergedSchema {
    fn own_position(&self, position: usize, version: &Schema) -> Option<usize> {
        self.ids[position].iter().find_map(|id| version.position(*id))
    }

    fn merged_position(&self, id: ColumnId) -> Option<usize> {
        self.ids.iter().position(|ids| ids.contains(&id))
    }

    /// A version's schema, with the ids that its columns have in the merged one.
    fn renumbered(&self, version: &Schema) -> Schema {
        let mut schema = version.clone();
        let columns = schema.columns.iter_mut().map(|column| &mut column.id);
        let indexes = schema.indexes.iter_mut().flat_map(|index| &mut index.columns);
        let foreign_keys = schema.foreign_keys.iter_mut().flat_map(|key| &mut key.columns);
        for id in columns.chain(&mut schema.primary_key).chain(indexes).chain(foreign_keys) {
            *id = self.merged_position(*id).map_or(*id, |position| self.schema.columns[position].id);
        }
        schema
    }

    pub fn view(&self, version: &Table) -> Tree {
        view_as(version, &self.schema, |position| self.own_position(position, version.schema()))
    }

    /// The base's schema with the types that both sides changed to, if they do not hold all of its values.
    pub fn retyped_base(&self, base: &Schema, sides: [&Schema; 2]) -> Option<Schema> {
        let mut retyped = Schema { indexes: Vec::new(), ..base.clone() };
        for (position, column) in self.schema.columns.iter().enumerate() {
            let holds = |version: &Schema| self.holds_values_of(position, version);
            if let Some(own) =
                self.own_position(position, base).filter(|_| !holds(base) && sides.into_iter().all(holds))
            {
                retyped.columns[own].ty = column.ty.clone();
            }
        }
        (retyped.columns != base.columns).then_some(retyped)
    }

    fn holds_values_of(&self, position: usize, version: &Schema) -> bool {
        let ty = &self.schema.columns[position].ty;
        self.own_position(position, version).is_none_or(|own| version.columns[own].ty.widens_to(ty))
    }

    /// The name of a column whose merged type does not hold all of this version's values.
    pub fn first_narrowed(&self, version: &Schema) -> Option<&str> {
        let position = (0..self.schema.columns.len()).find(|position| !self.holds_values_of(*position, version))?;
        Some(&self.schema.columns[position].name)
    }

    /// The columns that a side kept from the base and the merge drops, by their positions in the two.
    pub fn dropped_from(&self, base: &Schema, side: &Schema) -> Vec<(usize, usize)> {
        let is_dropped = |column: &Column| self.merged_position(column.id).is_none() && column.generated.is_none();
        let dropped = side.columns.iter().enumerate().filter(|(_, column)| is_dropped(column));
        dropped.filter_map(|(position, column)| Some((base.counterpart(column, side)?, position))).collect()
    }
}
