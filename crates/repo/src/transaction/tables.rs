//! Writes that replace a whole table under its lock: bulk loads and changes of schema.

use coppice_store::ChunkWriter;
use coppice_table::{Conversion, ForeignKey, Load, LoadCounts, LoadMode, Schema, Table, same_name};

use super::Transaction;
use super::changes::{Change, table_conflict};
use super::coordinator::Counter;
use super::locks::Mode;
use crate::constraints::Audit;
use crate::{Error, Result, Root, View};

impl Transaction {
    /// Keeps every other transaction from writing the table. Call it before selecting the rows to change in bulk.
    pub fn lock_table(&mut self, name: &str) -> Result<()> {
        self.lock(name, Mode::Exclusive)?;
        // From here on, a change by another process must fail the transaction.
        self.writable(name).map(drop)
    }

    /// Keeps every other transaction from writing the table, which need not exist. If `is_alone`, it also keeps them
    /// from this call, so that a write that follows cannot deadlock with theirs.
    pub fn freeze_table(&mut self, name: &str, is_alone: bool) -> Result<()> {
        self.lock(name, if is_alone { Mode::Exclusive } else { Mode::Frozen })
    }

    /// Bounds the memory of a statement that writes many rows one by one: it locks the table in place of each row,
    /// and stores what was written so far.
    pub fn store_written_rows(&mut self, name: &str) -> Result<()> {
        const PENDING_ROWS_MAX: usize = 100_000;
        self.lock_table(name)?;
        let mut table = self.writable(name)?.clone();
        if table.pending_rows() >= PENDING_ROWS_MAX {
            table.save(&self.writer())?;
        }
        self.replace(name, Some(table))
    }

    /// `positions` are the columns that the rows will have.
    pub fn begin_load(&mut self, name: &str, mode: LoadMode, positions: &[usize]) -> Result<Load> {
        self.lock_table(name)?;
        let writer = self.writer();
        Ok(Load::new(self.writable(name)?, mode, positions, &writer)?)
    }

    /// Enforces every constraint. Foreign keys act as RESTRICT: only row writes cascade.
    pub fn finish_load(&mut self, name: &str, load: Load) -> Result<LoadCounts> {
        let (table, counts) = load.finish()?;
        if counts.added + counts.modified + counts.removed > 0 {
            self.replace_checked(name, table)?;
        }
        Ok(counts)
    }

    pub fn create_table(&mut self, name: &str, table: Table) -> Result<()> {
        self.claim_name(name)?;
        self.replace(name, Some(table))
    }

    /// See `Table::altered`. Checks new constraints, and follows renamed columns in children's foreign keys.
    pub fn alter_table(&mut self, name: &str, schema: Schema) -> Result<()> {
        self.alter_table_by(name, schema, &|_, _, _| None)
    }

    /// See `Table::altered_by`.
    pub fn alter_table_by(&mut self, name: &str, schema: Schema, conversion: &Conversion) -> Result<()> {
        let old = self.settled_table(name)?;
        let table = old.altered_by(schema, conversion, &self.writer())?;
        let (old, new) = (old.schema(), table.schema().clone());
        let before = (self.savepoint(), self.latest_root()?);
        self.replace(name, Some(table))?;
        let renamed = self.edit_references(name, |child, key| {
            for column in &mut key.parent_columns {
                let id = old.columns.iter().find(|old| same_name(&old.name, column)).map(|old| old.id);
                match id.map(|id| new.position(id)) {
                    Some(Some(position)) => column.clone_from(&new.columns[position].name),
                    Some(None) => return Err(referenced(name, child, &key.name)),
                    None => {}
                }
            }
            Ok(())
        });
        renamed.and_then(|()| self.audit(&before.1, name)).inspect_err(|_| self.roll_back_to(&before.0))
    }

    pub fn set_next_auto_increment(&mut self, name: &str, next: u64) -> Result<()> {
        self.lock_table(name)?;
        let table = self.writable(name)?.clone();
        let next = next.max(table.number_after_auto_increments()?);
        self.repository.coordinator().counters.lock().insert((table.id(), Counter::AutoIncrement), next);
        self.replace(name, Some(table.with_next_auto_increment(next)))
    }

    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        self.settled_table(name)?;
        self.check_unreferenced(name)?;
        self.replace(name, None)
    }

    pub fn truncate_table(&mut self, name: &str) -> Result<()> {
        self.lock_table(name)?;
        self.check_unreferenced(name)?;
        let emptied = self.writable(name)?.emptied();
        self.replace(name, Some(emptied))?;
        self.set_next_auto_increment(name, 1)
    }

    pub fn rename_table(&mut self, from: &str, to: &str) -> Result<()> {
        self.settled_table(from)?;
        self.claim_name(to)?;
        self.edit_references(from, |_, key| {
            to.clone_into(&mut key.parent_table);
            Ok(())
        })?;
        let table = self.writable(from)?.clone();
        self.replace(from, None)?;
        self.replace(to, Some(table))
    }

    pub fn set_view(&mut self, name: &str, view: Option<View>) -> Result<()> {
        self.lock(name, Mode::Exclusive)?;
        if view.is_some() && self.latest_root()?.tables.contains_key(name) {
            return Err(Error::TableExists(name.to_owned()));
        }
        self.changes.views.insert(name.to_owned(), view);
        Ok(())
    }

    fn writer(&self) -> ChunkWriter {
        self.repository.published().chunks.writer(Default::default())
    }

    fn claim_name(&mut self, name: &str) -> Result<()> {
        self.lock(name, Mode::Exclusive)?;
        if self.latest_root()?.contains(name) { Err(Error::TableExists(name.to_owned())) } else { Ok(()) }
    }

    /// Locks a table whose name and schema no open conflict depends on.
    fn settled_table(&mut self, name: &str) -> Result<Table> {
        self.lock_table(name)?;
        let state = self.repository.published();
        let index =
            self.changes.version.as_ref().map_or(&state.working_set(&self.branch)?.index, |version| &version.index);
        if index.operation.as_ref().is_some_and(|operation| operation.unresolved.conflicts.contains_key(name)) {
            return Err(Error::Unresolved(vec![name.to_owned()]));
        }
        self.writable(name).cloned()
    }

    fn check_unreferenced(&mut self, name: &str) -> Result<()> {
        let child =
            self.child_tables(name)?.into_iter().find(|child| child != name).filter(|_| self.host.foreign_key_checks());
        let Some(child) = child else { return Ok(()) };
        let keys = &self.writable(&child)?.schema().foreign_keys;
        Err(referenced(name, &child, keys.iter().find(|key| key.parent_table == name).map_or("", |key| &key.name)))
    }

    /// Applies `edit` to each foreign key that names `parent`.
    fn edit_references(&mut self, parent: &str, edit: impl Fn(&str, &mut ForeignKey) -> Result<()>) -> Result<()> {
        for child in self.child_tables(parent)? {
            self.lock_table(&child)?;
            let table = self.writable(&child)?.clone();
            let mut schema = Schema::clone(table.schema());
            schema
                .foreign_keys
                .iter_mut()
                .filter(|key| key.parent_table == parent)
                .try_for_each(|key| edit(&child, key))?;
            if schema != **table.schema() {
                self.replace(&child, Some(table.altered(schema, &self.writer())?))?;
            }
        }
        Ok(())
    }

    fn replace_checked(&mut self, name: &str, table: Table) -> Result<()> {
        let before = (self.savepoint(), self.latest_root()?);
        self.replace(name, Some(table))?;
        self.audit(&before.1, name).inspect_err(|_| self.roll_back_to(&before.0))
    }

    /// Fails if the change to this table since `before` breaks a constraint, its own or a child's.
    fn audit(&mut self, before: &Root, name: &str) -> Result<()> {
        let after = self.latest_root()?;
        let audit = Audit {
            before,
            after: &after,
            host: &*self.host,
            limit: 1,
            checks_foreign_keys: self.host.foreign_key_checks(),
        };
        if let Some(violation) = audit.table(name)?.pop() {
            return Err(violation.into());
        }
        for child in after.children_of(name).filter(|child| *child != name) {
            if let Some(violation) = audit.table(child)?.pop() {
                return Err(Error::RowIsReferenced {
                    child: child.to_owned(),
                    constraint: violation.rule.name().to_owned(),
                });
            }
        }
        Ok(())
    }

    /// The table must be locked.
    fn replace(&mut self, name: &str, table: Option<Table>) -> Result<()> {
        let state = self.repository.published();
        let slot = state.working_set(&self.branch)?.root.tables.get(name);
        let stamp = match (self.changes.tables.get(name), slot) {
            (Some(Change::Whole { stamp, .. }), _) => *stamp,
            (Some(Change::Rows { epoch, .. }), Some(slot)) if slot.epoch == *epoch => Some(slot.stamp),
            (None, None) => None,
            _ => return Err(table_conflict(name)),
        };
        self.changes.tables.insert(name.to_owned(), Change::Whole { stamp, table });
        Ok(())
    }
}

fn referenced(table: &str, child: &str, constraint: &str) -> Error {
    Error::TableIsReferenced { table: table.to_owned(), child: child.to_owned(), constraint: constraint.to_owned() }
}
