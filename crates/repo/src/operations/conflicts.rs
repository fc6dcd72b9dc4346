//! Settling what a merge left unresolved, and checking constraints on request.

use coppice_table::{Conflict, Resolution};

use crate::constraints::Audit;
use crate::generated::regenerate;
use crate::{Draft, Error, Host, Result, Root, Snapshot, Unresolved, Violation};

impl Snapshot {
    /// The working rows that break a constraint: among all rows, or only those changed since HEAD.
    pub fn verify_constraints(
        &self,
        tables: &[String],
        checks_all_rows: bool,
        host: &dyn Host,
    ) -> Result<Vec<Violation>> {
        let (before, after) =
            (if checks_all_rows { Root::default() } else { self.head()?.root()? }, self.working_root()?);
        let audit = Audit { before: &before, after, host, limit: usize::MAX, checks_foreign_keys: true };
        let names: Vec<_> =
            if tables.is_empty() { after.table_names().collect() } else { tables.iter().map(String::as_str).collect() };
        Ok(names.into_iter().map(|name| audit.table(name)).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Draft {
    /// Settles every row conflict in these tables, or in all for the name `.`.
    pub fn resolve_conflicts(&mut self, tables: &[String], resolution: Resolution) -> Result<()> {
        let unresolved = self.operation()?.map(|operation| operation.unresolved.clone()).unwrap_or_default();
        for name in if tables.iter().any(|name| name == ".") { unresolved.table_names() } else { tables.to_vec() } {
            if unresolved.schema_clashes.contains_key(&name) {
                return Err(Error::SchemaConflict(name));
            }
            let ours = self.working_root()?.existing_table(&name)?;
            if let Some(conflicts) = unresolved.conflicts.get(&name) {
                let mut set = self.working_set()?.clone();
                let resolved = conflicts.resolve(&ours, resolution, &self.writer)?;
                set.root.set_table(&name, Some(regenerate(resolved, &ours, &*self.host, &self.writer)?));
                self.set_working_set(set);
                self.dismiss_conflicts(&name, &conflicts.rows)?;
            }
        }
        Ok(())
    }

    /// Marks conflicts as resolved, leaving the rows as they are.
    pub fn dismiss_conflicts(&mut self, table: &str, dismissed: &[Conflict]) -> Result<()> {
        let dismissed: foldhash::HashSet<_> = dismissed.iter().collect();
        self.edit_unresolved(|unresolved| {
            unresolved
                .conflicts
                .get_mut(table)
                .into_iter()
                .for_each(|conflicts| conflicts.rows.retain(|row| !dismissed.contains(row)));
            unresolved.conflicts.retain(|_, conflicts| !conflicts.rows.is_empty());
            Ok(())
        })
    }

    /// Deletes records of violations, by their keys in `Unresolved::violations`. A commit checks the rows again.
    pub fn dismiss_violations(&mut self, table: &str, keys: &[Vec<u8>]) -> Result<()> {
        self.edit_unresolved(|unresolved| {
            let Some(mut records) = unresolved.violations.remove(table) else { return Ok(()) };
            for key in keys {
                records.write_row(records.get_row(key)?.as_ref(), None);
            }
            unresolved.violations.extend((records.row_count()? > 0).then(|| (table.to_owned(), records)));
            Ok(())
        })
    }

    fn edit_unresolved(&mut self, edit: impl FnOnce(&mut Unresolved) -> Result<()>) -> Result<()> {
        self.check_may_merge(&self.branch)?;
        let mut set = self.working_set()?.clone();
        set.change_index().operation.as_mut().map_or(Ok(()), |operation| edit(&mut operation.unresolved))?;
        self.set_working_set(set);
        Ok(())
    }
}
