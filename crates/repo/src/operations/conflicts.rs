//! Settling what a merge left unresolved, and checking constraints on request.

use coppice_table::{Conflict, Resolution};

use crate::constraints::Audit;
use crate::generated::regenerate;
use crate::merge_roots::violation_table;
use crate::working_set::Index;
use crate::{Draft, Error, Host, Operation, Result, Root, Snapshot, Unresolved, Violation};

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
        self.check_may_merge(&self.branch)?;
        let mut set = self.working_set()?.clone();
        if let Some(Operation { unresolved: Unresolved { conflicts, .. }, .. }) = &mut set.change_index().operation {
            conflicts.get_mut(table).into_iter().for_each(|open| open.rows.retain(|row| !dismissed.contains(row)));
            conflicts.retain(|_, open| !open.rows.is_empty());
        }
        self.set_working_set(set);
        Ok(())
    }

    /// As `verify_constraints`. What it finds replaces what was recorded for those tables, and must be dismissed
    /// before the next commit.
    pub fn record_violations(&mut self, tables: &[String], checks_all_rows: bool) -> Result<Vec<Violation>> {
        let (violations, mut set) =
            (self.verify_constraints(tables, checks_all_rows, &*self.host)?, self.working_set()?.clone());
        if violations.is_empty() && set.index.findings.is_empty() {
            return Ok(violations);
        }
        self.check_may_merge(&self.branch)?;
        let findings = &mut set.change_index().findings;
        findings.retain(|name, _| !tables.is_empty() && !tables.contains(name));
        for found in violations.chunk_by(|left, right| left.table == right.table) {
            let name = &found[0].table;
            findings.insert(
                name.clone(),
                violation_table(self.working_root()?.existing_table(name)?.schema(), found.to_vec())?,
            );
        }
        self.set_working_set(set);
        Ok(violations)
    }

    /// Deletes records of violations, by their keys in `Snapshot::unresolved`. The commit of a merge checks the rows
    /// again.
    pub fn dismiss_violations(&mut self, table: &str, keys: &[Vec<u8>]) -> Result<()> {
        self.check_may_merge(&self.branch)?;
        let mut set = self.working_set()?.clone();
        let Index { operation, findings, .. } = set.change_index();
        let of_merge = operation.iter_mut().map(|operation| &mut operation.unresolved.violations);
        if let Some((mut records, all)) = of_merge.chain([findings]).find_map(|all| Some((all.remove(table)?, all))) {
            for key in keys {
                records.write_row(records.get_row(key)?.as_ref(), None);
            }
            all.extend((records.row_count()? > 0).then(|| (table.to_owned(), records)));
        }
        self.set_working_set(set);
        Ok(())
    }
}
