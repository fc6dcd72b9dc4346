//! CREATE, ALTER, DROP, RENAME and TRUNCATE. Each commits the open transaction first, and is then one of its own;
//! creating and dropping a TEMPORARY table do not.

mod columns;
mod constraints;
mod edit;
mod loading;
mod preview;
mod tables;
mod views;

use coppice_dialect::parse::{Definition, TableName};
use coppice_rows::sql_error;
use coppice_types::Value;

use crate::access::Access;
use crate::listing::{Listing, row};
use crate::session::{Sight, split_revision, unknown_table};
use crate::{Error, Outcome, Result, Session, Summary};
pub(crate) use edit::names_of;

const NAME_CHARACTERS_MAX: usize = 64;

/// `code` is MySQL's for a bad name of this `kind`.
fn check_name(kind: &str, code: u16, name: &str) -> Result<()> {
    if name.chars().count() > NAME_CHARACTERS_MAX {
        return Err(Error::new(1059, "42000", format!("Identifier name '{name:.100}' is too long")));
    }
    if name.is_empty() || name.ends_with(' ') || name.contains('\0') {
        return Err(Error::new(code, "42000", format!("Incorrect {kind} name '{name}'")));
    }
    Ok(())
}

fn check_table_name(name: &str) -> Result<()> {
    if name.to_lowercase().starts_with("dolt_") {
        return Err(Error::new(
            1103,
            "42000",
            format!("Incorrect table name '{name}': dolt_ starts the names of system tables"),
        ));
    }
    check_name("table", 1103, name)
}

fn table_exists(name: &str) -> Error {
    Error::new(1050, "42S01", format!("Table '{name}' already exists"))
}

impl Session {
    pub(crate) fn define(&mut self, definition: &Definition, parameters: &[Value]) -> Result<Summary> {
        self.settings.strict = true;
        match definition {
            Definition::CreateTable(create) if create.temporary => {
                return self.create_temporary_table(create, parameters);
            }
            Definition::DropTables { tables, if_exists, temporary: true } => {
                return self.drop_tables(tables, *if_exists, true).map(|()| Summary::default());
            }
            _ if self.in_transaction() => self.commit()?,
            _ => {}
        }
        let affected_rows = self.apply_definition(definition, parameters).inspect_err(|_| self.roll_back())?;
        self.commit()?;
        Ok(Summary { affected_rows, ..Summary::default() })
    }

    fn apply_definition(&mut self, definition: &Definition, parameters: &[Value]) -> Result<u64> {
        match definition {
            Definition::CreateDatabase { name, if_not_exists } => {
                self.require(name, Access::Create)?;
                let created = self.engine.create_database(name);
                return created
                    .or_else(|error| self.fail_unless(*if_not_exists && error.code() == 1007, error))
                    .map(|()| 1);
            }
            Definition::DropDatabase { name, if_exists } => self.drop_database(name, *if_exists)?,
            Definition::NoEffect => {}
            Definition::CreateTable(create) => {
                return self.create_table(
                    &self.database_or_current(create.table.database.as_deref())?,
                    create,
                    parameters,
                );
            }
            Definition::AlterTable { table, changes } => self.alter_table(table, changes)?,
            Definition::DropTables { tables, if_exists, temporary } => {
                self.drop_tables(tables, *if_exists, *temporary)?
            }
            Definition::RenameTables(renames) => {
                renames.iter().try_for_each(|(from, to)| self.rename_table(from, to))?
            }
            Definition::Truncate(table) => {
                let (database, _) = self.stored_table(table, Access::Drop)?;
                self.writable(&database, Access::Drop)?.truncate_table(&table.name).map_err(|error| match error {
                    coppice_repo::Error::TableIsReferenced { .. } => {
                        Error::new(1701, "42000", format!("Cannot truncate: {error}"))
                    }
                    _ => sql_error(error),
                })?;
            }
            Definition::CreateView { view, columns, query, sql, or_replace } => {
                self.create_view(view, columns, query, sql, *or_replace)?;
            }
            Definition::DropViews { views, if_exists } => {
                views.iter().try_for_each(|view| self.drop_view(view, *if_exists))?
            }
        }
        Ok(0)
    }

    fn drop_database(&mut self, name: &str, if_exists: bool) -> Result<()> {
        self.require(name, Access::Drop)?;
        self.engine.drop_database(name).or_else(|error| self.fail_unless(if_exists && error.code() == 1008, error))?;
        if self.database().is_some_and(|current| split_revision(current).0 == name) {
            self.set_database(None);
        }
        Ok(())
    }

    /// A table's database and latest version, for a statement that needs `access` to it.
    fn stored_table(&mut self, table: &TableName, access: Access) -> Result<(String, coppice_table::Table)> {
        let database = self.database_of(table)?;
        self.writable(&database, access)?;
        let root = self.root(&database, Sight::Latest)?;
        match root.table(&table.name).map_err(sql_error)? {
            Some(stored) => Ok((database, stored)),
            None if root.contains(&table.name) => {
                Err(Error::new(1347, "HY000", format!("'{database}.{}' is not BASE TABLE", table.name)))
            }
            None => Err(unknown_table(&database, &table.name)),
        }
    }

    /// CHECK TABLE reads every row. The others have nothing to do: statistics and compaction come with writes.
    pub(crate) fn maintain(&mut self, operation: &str, tables: &[TableName]) -> Result<Outcome> {
        let mut rows = Vec::new();
        for table in tables {
            let database = self.database_of(table)?;
            let stored = self.readable_root(&database, None, Sight::Snapshot)?.table(&table.name).map_err(sql_error)?;
            let verdict = stored.ok_or_else(|| unknown_table(&database, &table.name)).and_then(|stored| {
                let positions: Vec<_> = (0..stored.schema().stored_width()).collect();
                let read = || stored.sorted_batches(&positions)?.try_for_each(|batch| batch.map(drop));
                if operation == "check" { read().map_err(sql_error) } else { Ok(()) }
            });
            let (kind, text) =
                verdict.map_or_else(|error| ("error", error.to_string()), |()| ("status", "OK".to_owned()));
            rows.push(row![format!("{database}.{}", table.name), operation, kind, text]);
        }
        Ok(Listing::new("Table, Op, Msg_type, Msg_text", rows).into_outcome())
    }
}
