//! The SQL that turns one revision into another. TIMESTAMP values are written in UTC.
//!
//! Whatever could stand in the way goes first and comes back last: views, and the foreign keys between tables that
//! change shape. Between those, each table is loosened, gets its rows, and is tightened.

mod rows;
mod schema;

use coppice_store::ChunkWriter;
use coppice_table::{Diff, ForeignKey, Schema, Table};
use coppice_types::quote_identifier;
use schema::{Alteration, kept_in_order};

use crate::{Result, Revision, Root, TableDelta};

type Statements<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

#[derive(Clone)]
pub struct PatchStatement {
    /// The table or view that it changes. Empty for a setting.
    pub name: String,
    pub changes_rows: bool,
    /// Ends with a semicolon.
    pub sql: String,
}

#[derive(Clone)]
enum Step {
    Statement(PatchStatement),
    Rows(Box<Change>),
}

#[derive(Clone)]
pub struct Patch(Vec<Step>);

#[derive(Clone)]
struct Change {
    delta: TableDelta,
    /// `None` if the table is dropped, made, or both.
    alteration: Option<Alteration>,
}

impl Change {
    fn new(delta: TableDelta) -> Result<Self> {
        let tables = delta.from_table().zip(delta.to_table());
        Ok(Self { alteration: tables.map(|(from, to)| Alteration::new(from, to)).transpose()?.flatten(), delta })
    }

    fn old_name(&self) -> Option<&str> {
        self.delta.from.as_ref().map(|(name, _)| name.as_str())
    }

    /// Whether a foreign key on these columns, or to them, could be in its way.
    fn disturbs(&self, columns: &[String]) -> bool {
        self.alteration.as_ref().is_none_or(|alteration| alteration.disturbs(columns))
    }

    fn rows(&self) -> Result<Statements<String>> {
        let Some((name, to)) = &self.delta.to else { return Ok(Box::new(std::iter::empty())) };
        let (schema, diff) = match &self.alteration {
            Some(Alteration { rows: None, .. }) => (to.schema(), self.delta.diff()?.clone()),
            Some(Alteration { rows: Some([from, to]), .. }) => (to.schema(), Diff::new(Some(from), Some(to))?),
            None => return rows::statements(name, to.schema().clone(), Vec::new(), &Diff::new(None, Some(to))?),
        };
        let unique = to.schema().indexes.iter().filter(|index| index.unique);
        let unique = unique.map(|index| schema.positions(&index.columns)).collect();
        rows::statements(name, schema.clone(), unique, &diff)
    }
}

impl TableDelta {
    /// The INSERT, UPDATE and DELETE statements of its patch.
    pub fn data_statements(&self) -> Result<Box<dyn Iterator<Item = Result<String>> + Send>> {
        Change::new(self.clone())?.rows()
    }
}

impl Patch {
    /// Of the tables of `deltas`, which lead from `from` to `to`, and of the views that `has_view` accepts.
    pub fn new(from: &Revision, to: &Revision, deltas: &[TableDelta], has_view: impl Fn(&str) -> bool) -> Result<Self> {
        let mut changes = deltas.iter().cloned().map(Change::new).collect::<Result<Vec<_>>>()?;
        // A table that stays as it is may have to let go of a parent that does not.
        let children = deltas.iter().flat_map(TableDelta::names).flat_map(|name| from.root.children_of(name));
        let children: std::collections::BTreeSet<_> = children.collect();
        for child in &children {
            let delta = TableDelta::of_table(from, to, child)?;
            changes.extend((!delta.differs()?).then(|| Change::new(delta)).transpose()?);
        }
        let is_child = |table: &Table| !table.schema().foreign_keys.is_empty();
        let has_foreign_keys = !children.is_empty()
            || deltas.iter().any(|delta| delta.from_table().into_iter().chain(delta.to_table()).any(is_child));

        let mut patch = Self(Vec::new());
        let is_new = |root: &Root, name: &str, view| has_view(name) && root.view(name) != Some(view);
        for (name, _) in from.root.views().filter(|(name, view)| is_new(&to.root, name, view)) {
            patch.push(name, format!("DROP VIEW {}", quote_identifier(name)));
        }
        // No order of tables suits every foreign key, and a cascade would change rows that the patch does not.
        if has_foreign_keys {
            patch.push("", "SET FOREIGN_KEY_CHECKS=0".to_owned());
        }
        patch.push_tables(&changes, [&from.root, &to.root])?;
        if has_foreign_keys {
            patch.push("", "SET FOREIGN_KEY_CHECKS=1".to_owned());
        }
        for (name, view) in to.root.views_in_order().into_iter().filter(|(name, view)| is_new(&from.root, name, view)) {
            patch.push(name, view.create_statement(name));
        }
        Ok(patch)
    }

    /// With at most `rows_max` statements on the rows of each table.
    pub fn statements(&self, rows_max: usize) -> impl Iterator<Item = Result<PatchStatement>> + Send + use<> {
        self.0.clone().into_iter().flat_map(move |step| -> Statements<_> {
            let change = match step {
                Step::Statement(statement) => return Box::new([Ok(statement)].into_iter()),
                Step::Rows(_) if rows_max == 0 => return Box::new(std::iter::empty()),
                Step::Rows(change) => change,
            };
            let rows = change.rows().unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
            let named = move |sql| PatchStatement { name: change.delta.name().to_owned(), changes_rows: true, sql };
            Box::new(rows.take(rows_max).map(move |sql| sql.map(&named)))
        })
    }

    fn push(&mut self, name: &str, sql: String) {
        self.0.push(Step::Statement(PatchStatement { name: name.to_owned(), changes_rows: false, sql: sql + ";" }));
    }

    fn alter(&mut self, name: &str, clause: &str) {
        self.push(name, format!("ALTER TABLE {} {clause}", quote_identifier(name)));
    }

    /// Each table comes after the one that gives up its name.
    fn push_tables(&mut self, changes: &[Change], roots: [&Root; 2]) -> Result<()> {
        let mut waiting = Vec::new();
        for change in changes {
            let kept = lasting_foreign_keys(change, changes);
            let old_keys = change.delta.from_table().map_or(&[][..], |table| &table.schema().foreign_keys);
            let is_kept = |old: &&ForeignKey| kept.iter().any(|key| key.name == old.name);
            // Those of a table that is dropped go with it, but perhaps too late for a parent.
            let is_in_the_way =
                |key: &&ForeignKey| change.alteration.is_some() || is_parent_disturbed(key, changes, false);
            for key in old_keys.iter().filter(|key| change.alteration.is_none() || !is_kept(key)).filter(is_in_the_way)
            {
                let clause = format!("DROP FOREIGN KEY {}", quote_identifier(&key.name));
                self.alter(change.old_name().unwrap_or_default(), &clause);
            }
            waiting.push((change, change.old_name().map(str::to_owned), kept));
        }
        let counts: Vec<_> = waiting.iter().map(|(.., kept)| kept.len()).collect();
        while !waiting.is_empty() {
            let is_free = |index: &usize| {
                let (change, held, _) = &waiting[*index];
                let holds = |held: &Option<String>| held.as_deref() == Some(change.delta.name());
                holds(held) || !waiting.iter().any(|(_, held, _)| holds(held))
            };
            if let Some(index) = (0..waiting.len()).find(is_free) {
                let (change, held, kept) = waiting.remove(index);
                self.push_table(change, held.as_deref(), kept)?;
            } else if let Some((change, Some(held), _)) = waiting.iter_mut().find(|(_, held, _)| held.is_some()) {
                // The tables trade names, so one steps aside.
                let is_unused = |name: &String| !roots.iter().any(|root| root.contains(name));
                let aside =
                    (self.0.len()..).map(|number| format!("renamed_{number}")).find(is_unused).unwrap_or_default();
                self.push(change.delta.name(), rename(held, &aside));
                *held = aside;
            }
        }
        for (change, count) in changes.iter().zip(counts) {
            let Some((name, table)) = &change.delta.to else { continue };
            for key in &table.schema().foreign_keys[count..] {
                self.alter(name, &format!("ADD {}", key.definition(table.schema())));
            }
        }
        Ok(())
    }

    /// `held` is the name that the table has by now. A new one is made with `foreign_keys`.
    fn push_table(&mut self, change: &Change, held: Option<&str>, foreign_keys: &[ForeignKey]) -> Result<()> {
        let name = change.delta.name();
        if let Some(alteration) = &change.alteration {
            held.into_iter().filter(|held| *held != name).for_each(|held| self.push(name, rename(held, name)));
            alteration.before_rows.iter().for_each(|clause| self.alter(name, clause));
        } else {
            held.into_iter().for_each(|held| self.push(name, format!("DROP TABLE {}", quote_identifier(held))));
            if let Some(table) = change.delta.to_table() {
                let schema = Schema { foreign_keys: foreign_keys.to_vec(), ..Schema::clone(table.schema()) };
                let empty = table.emptied().altered(schema, &ChunkWriter::in_memory())?;
                self.push(name, empty.with_next_auto_increment(table.next_auto_increment()).create_statement(name));
            }
        }
        self.0.push(Step::Rows(Box::new(change.clone())));
        change.alteration.iter().flat_map(|it| &it.after_rows).for_each(|clause| self.alter(name, clause));
        Ok(())
    }
}

fn rename(from: &str, to: &str) -> String {
    format!("RENAME TABLE {} TO {}", quote_identifier(from), quote_identifier(to))
}

/// The first of the table's new foreign keys, which need not wait for the end: it has them, or is made with them.
fn lasting_foreign_keys<'a>(change: &'a Change, changes: &[Change]) -> &'a [ForeignKey] {
    let Some(new) = change.delta.to_table().map(Table::schema) else { return &[] };
    let keys = &new.foreign_keys;
    let Some(old) = change.delta.from_table().map(Table::schema).filter(|_| change.alteration.is_some()) else {
        return &keys[..keys.iter().take_while(|key| !is_parent_disturbed(key, changes, true)).count()];
    };
    let may_stay =
        |key: &&ForeignKey| !change.disturbs(&old.names(&key.columns)) && !is_parent_disturbed(key, changes, false);
    let staying = old.foreign_keys.iter().filter(may_stay).map(|key| key.definition(old));
    &keys[..kept_in_order(staying, keys.iter().map(|key| key.definition(new)))]
}

/// A new key may also need what its parent does not have yet.
fn is_parent_disturbed(key: &ForeignKey, changes: &[Change], is_new: bool) -> bool {
    let is_parent = |change: &&Change| change.delta.names().any(|name| name == key.parent_table);
    changes.iter().filter(is_parent).any(|change @ Change { delta, .. }| match delta.from {
        None => false,
        Some(_) => delta.is_renamed() || change.disturbs(&key.parent_columns) || (is_new && delta.has_schema_change()),
    })
}
