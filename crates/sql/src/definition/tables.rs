//! Creates, alters, renames and drops tables.

use arrow_array::ArrayRef;
use coppice_dialect::bind::{ROW_NUMBER_COLUMN, Relation, TableData};
use coppice_dialect::parse::{Alteration, CreateTable, Insert, InsertSource, OnDuplicate, TableName};
use coppice_expr::store;
use coppice_rows::sql_error;
use coppice_table::{Column, ColumnId, Schema, Table};
use coppice_types::{ColumnBuilder, SqlType, Value, quote_identifier, value_at};
use itertools::Itertools;
use sqlparser::ast::Query;

use super::edit::Edit;
use super::{check_table_name, table_exists};
use crate::access::Access;
use crate::run::{PlanCache, literals};
use crate::session::Sight;
use crate::{Error, Result, Session, Summary};

impl Session {
    pub(super) fn create_temporary_table(&mut self, create: &CreateTable, parameters: &[Value]) -> Result<Summary> {
        let (database, name) = (self.database_or_current(create.table.database.as_deref())?, &create.table.name);
        self.require(&database, Access::Create)?;
        let affected_rows = match self.temporary_home(&database, name) {
            Some(_) => self.fail_unless(create.if_not_exists, table_exists(name)).map(|()| 0),
            None => {
                self.create_temporary(&database, name, |session, home| session.create_table(home, create, parameters))
            }
        }?;
        Ok(Summary { affected_rows, ..Summary::default() })
    }

    /// Returns the number of rows that it inserted.
    pub(super) fn create_table(&mut self, database: &str, create: &CreateTable, parameters: &[Value]) -> Result<u64> {
        let name = create.table.name.as_str();
        check_table_name(name)?;
        self.writable(database, Access::Create)?;
        let root = self.root(database, Sight::Latest)?;
        if root.contains(name) {
            return self.fail_unless(create.if_not_exists, table_exists(name)).map(|()| 0);
        }
        let schema = create.like.as_ref().map(|model| self.schema_like(model, name)).transpose()?.unwrap_or_default();
        let selected = create.query.as_ref().map(|query| self.selected_columns(query, parameters)).transpose()?;
        let mut edit = Edit::new(self, database, name, schema, root, false);
        edit.apply(&create.parts, selected.as_deref().unwrap_or_default())?;
        let table = Table::create(edit.schema)
            .map_err(sql_error)?
            .with_next_auto_increment(edit.next_auto_increment.unwrap_or(1).max(1));
        self.writable(database, Access::Create)?.create_table(name, table).map_err(sql_error)?;
        let Some((query, selected)) = create.query.clone().zip(selected) else { return Ok(0) };
        if self.temporary_home(database, name).is_some() {
            return Err(Error::unsupported("filling a new table that a temporary one hides"));
        }
        let insert = Insert {
            table: TableName { database: Some(database.to_owned()), name: name.to_owned() },
            columns: Some(selected.into_iter().map(|column| column.name).collect()),
            source: InsertSource::Query(query),
            ignore: false,
            on_duplicate: OnDuplicate::Fail,
            row_alias: None,
        };
        Ok(self.insert(&insert, parameters, &mut PlanCache::default())?.affected_rows)
    }

    /// As in MySQL, a copy has no foreign keys, and its checks are named afresh.
    fn schema_like(&mut self, model: &TableName, name: &str) -> Result<Schema> {
        let Relation::Table(TableData::Stored(table)) =
            self.relation(&self.database_of(model)?, &model.name, None, Sight::Latest)?
        else {
            return Err(Error::new(1347, "HY000", format!("'{}' is not BASE TABLE", model.name)));
        };
        let mut schema = Schema::clone(table.schema());
        schema.foreign_keys.clear();
        for (number, check) in (1..).zip(&mut schema.checks) {
            check.name = format!("{name}_chk_{number}");
        }
        Ok(schema)
    }

    fn selected_columns(&mut self, query: &Query, parameters: &[Value]) -> Result<Vec<Column>> {
        let (bound, _) = self.bind(query, &literals(parameters), Sight::Latest)?;
        let columns = bound.columns.iter().map(|selected| {
            let ty = match &selected.ty {
                SqlType::Null => SqlType::VarBinary(0),
                SqlType::Truth => SqlType::INT,
                ty => ty.clone(),
            };
            let mut column = Column { nullable: selected.nullable, ..Column::new(&selected.name, ty) };
            if let Some(shown) =
                selected.origin.as_ref().and_then(|it| bound.tables[it.slot].schema.columns.get(it.position))
            {
                column.default = shown.default.clone().filter(|default| !default.starts_with('('));
                column.comment.clone_from(&shown.comment);
            }
            column
        });
        Ok(columns.collect())
    }

    pub(super) fn alter_table(&mut self, table: &TableName, changes: &[Alteration]) -> Result<()> {
        let (database, _) = self.stored_table(table, Access::Alter)?;
        let name = table.name.as_str();
        self.writable(&database, Access::Alter)?.lock_table(name).map_err(sql_error)?;
        let (_, old) = self.stored_table(table, Access::Alter)?;
        let (root, has_rows) = (self.root(&database, Sight::Latest)?, old.row_count().map_err(sql_error)? > 0);
        let mut edit = Edit::new(self, &database, name, Schema::clone(old.schema()), root, has_rows);
        edit.apply(changes, &[])?;
        let Edit { schema, computed, next_auto_increment, .. } = edit;
        if !computed.is_empty() {
            self.compute_columns(&database, name, old.schema(), &schema, &computed)?;
        }
        if schema != **old.schema() || !computed.is_empty() {
            self.change_schema(&database, name, schema)?;
        }
        if let Some(next) = next_auto_increment {
            self.writable(&database, Access::Alter)?.set_next_auto_increment(name, next).map_err(sql_error)?;
        }
        let new_name =
            changes.iter().rev().find_map(|change| if let Alteration::Rename(to) = change { Some(to) } else { None });
        new_name.filter(|to| to.name != name || to.database.is_some()).map_or(Ok(()), |to| self.rename_table(table, to))
    }

    /// A value goes into another type as INSERT would put it there: a TIMESTAMP by the session's zone, an ENUM by its
    /// number.
    fn change_schema(&mut self, database: &str, name: &str, schema: Schema) -> Result<()> {
        let settings = self.settings;
        let conversion = |values: &ArrayRef, from: &SqlType, to: &SqlType| {
            let stored = || (0..values.len()).map(|row| store(value_at(values, row), from, to, &settings));
            let converted =
                || stored().collect::<Result<Vec<_>, _>>().map(|values| ColumnBuilder::collect(to, &values));
            (!from.widens_to(to)).then(converted)
        };
        self.writable(database, Access::Alter)?.alter_table_by(name, schema, &conversion).map_err(alter_error)
    }

    /// Gives existing rows their values in columns that no one value can fill. The columns go in as plain ones,
    /// under none of the constraints that involve them, and an UPDATE computes them.
    fn compute_columns(
        &mut self,
        database: &str,
        name: &str,
        old: &Schema,
        new: &Schema,
        computed: &[ColumnId],
    ) -> Result<()> {
        let mut interim = Schema { columns: new.columns.clone(), ..Schema::default() };
        if old.primary_key.iter().all(|id| new.position(*id).is_some() && !computed.contains(id)) {
            interim.primary_key.clone_from(&old.primary_key);
        }
        let mut assignments = Vec::new();
        for column in &mut interim.columns {
            column.on_update = None;
            column.nullable = !interim.primary_key.contains(&column.id);
            if computed.contains(&column.id) {
                let target = format!("{}.{}", quote_identifier(name), quote_identifier(&column.name));
                let value = column.generated.take().map(|generated| generated.sql).or(column.default.take());
                assignments.push((target, value));
                column.auto_increment = false;
            }
        }
        let key_names = interim
            .key_positions()
            .into_iter()
            .map(|at| interim.columns.get(at).map_or(ROW_NUMBER_COLUMN, |it| &it.name));
        let key: Vec<_> = key_names.map(quote_identifier).collect();
        self.change_schema(database, name, interim)?;
        let table = format!("{}.{}", quote_identifier(database), quote_identifier(name));
        for (target, value) in assignments {
            self.run_text(&match value {
                Some(value) => format!("UPDATE {table} SET {target} = {value}"),
                None => numbering(&table, &quote_identifier(name), &key, &target),
            })?;
        }
        Ok(())
    }

    pub(super) fn rename_table(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let database = self.database_of(from)?;
        if self.database_of(to)? != database {
            return Err(Error::unsupported("moving a table to another database, or renaming a temporary one"));
        }
        check_table_name(&to.name)?;
        self.require(&database, Access::Create)?;
        self.writable(&database, Access::Alter)?;
        let root = self.root(&database, Sight::Latest)?;
        let transaction = self.writable(&database, Access::Drop)?;
        let renamed = match root.view(&from.name) {
            Some(_) if root.contains(&to.name) => return Err(table_exists(&to.name)),
            Some(view) => {
                transaction.set_view(&to.name, Some(view.clone())).and_then(|()| transaction.set_view(&from.name, None))
            }
            None => transaction.rename_table(&from.name, &to.name),
        };
        renamed.map_err(sql_error)
    }

    pub(super) fn drop_tables(&mut self, tables: &[TableName], if_exists: bool, temporary: bool) -> Result<()> {
        let mut pending = Vec::new();
        for table in tables {
            let database = self.database_or_current(table.database.as_deref())?;
            if let Some(home) = self.temporary_home(&database, &table.name).map(str::to_owned) {
                self.drop_temporary(&home);
                continue;
            }
            match (!temporary).then(|| self.stored_table(table, Access::Drop)) {
                Some(Ok((database, _))) => pending.push((database, &table.name)),
                Some(Err(error)) if !matches!(error.code(), 1049 | 1146 | 1347) => return Err(error),
                _ => self.fail_unless(
                    if_exists,
                    Error::new(1051, "42S02", format!("Unknown table '{database}.{}'", table.name)),
                )?,
            }
        }
        // Children go before their parents, in whatever order they were named.
        while !pending.is_empty() {
            let (count, mut refusal) = (pending.len(), None);
            for (database, name) in std::mem::take(&mut pending) {
                match self.writable(&database, Access::Drop)?.drop_table(name) {
                    Err(error @ coppice_repo::Error::TableIsReferenced { .. }) => {
                        refusal = Some(error);
                        pending.push((database, name));
                    }
                    dropped => dropped.map_err(sql_error)?,
                }
            }
            if let Some(refusal) = refusal.filter(|_| pending.len() == count) {
                return Err(sql_error(refusal));
            }
        }
        Ok(())
    }
}

/// An UPDATE that numbers a table's rows from 1, in the order of its key.
fn numbering(table: &str, alias: &str, key: &[String], target: &str) -> String {
    let selected = key.iter().enumerate().map(|(index, column)| format!("{column} AS k{index}")).join(", ");
    let matched =
        key.iter().enumerate().map(|(index, column)| format!("`#numbered`.k{index} = {alias}.{column}")).join(" AND ");
    let numbered = format!("SELECT {selected}, ROW_NUMBER() OVER (ORDER BY {}) AS n FROM {table}", key.join(", "));
    format!("UPDATE {table} JOIN ({numbered}) `#numbered` ON {matched} SET {target} = `#numbered`.n")
}

fn alter_error(error: coppice_repo::Error) -> Error {
    match sql_error(error) {
        error if error.code() == 1048 => Error::new(1138, "22004", format!("Invalid use of NULL value: {error}")),
        error => error,
    }
}
