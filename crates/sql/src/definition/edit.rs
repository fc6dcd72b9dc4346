//! Applies the clauses of CREATE TABLE or ALTER TABLE to a schema, and checks the result as MySQL would.

use std::ops::ControlFlow;
use std::sync::Arc;

use coppice_dialect::bind::bind_stored_expr;
use coppice_dialect::parse::{Alteration, parse_expr};
use coppice_repo::Root;
use coppice_rows::sql_error;
use coppice_table::{Column, ColumnId, Schema, same_name};
use sqlparser::ast;

use crate::{Error, Result, Session};

pub(super) struct Edit<'a> {
    pub session: &'a mut Session,
    pub database: &'a str,
    pub table: &'a str,
    pub schema: Schema,
    /// The other tables.
    pub root: Root,
    pub has_rows: bool,
    /// Columns whose value must be computed for each existing row.
    pub computed: Vec<ColumnId>,
    pub next_auto_increment: Option<u64>,
    /// Those that said NULL outright, and so cannot be in the primary key.
    pub declared_nullable: Vec<ColumnId>,
}

/// The names in an expression of the table's definition.
pub(super) fn names_in(sql: &str) -> Vec<String> {
    parse_expr(sql).as_ref().map(names_of).unwrap_or_default()
}

/// In lower case.
pub(crate) fn names_of(expr: &ast::Expr) -> Vec<String> {
    let mut names = Vec::new();
    let _ = ast::visit_expressions(expr, |expr| {
        match expr {
            ast::Expr::Identifier(name) => names.push(name.value.to_lowercase()),
            ast::Expr::CompoundIdentifier(parts) => names.extend(parts.last().map(|name| name.value.to_lowercase())),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    names
}

impl<'a> Edit<'a> {
    pub fn new(
        session: &'a mut Session,
        database: &'a str,
        table: &'a str,
        schema: Schema,
        root: Root,
        has_rows: bool,
    ) -> Self {
        let (computed, declared_nullable) = (Vec::new(), Vec::new());
        Self {
            session,
            database,
            table,
            schema,
            root,
            has_rows,
            computed,
            next_auto_increment: None,
            declared_nullable,
        }
    }

    /// Whatever their order in the statement, constraints are dropped first, and added once the columns are settled.
    /// `selected` are the columns of CREATE TABLE ... SELECT.
    pub fn apply(&mut self, changes: &[Alteration], selected: &[Column]) -> Result<()> {
        let original = self.schema.clone();
        for change in changes {
            if let Alteration::Drop(kind, name) = change {
                self.drop_constraint(*kind, name)?;
            }
        }
        changes.iter().try_for_each(|change| self.change_column(change, &original))?;
        self.add_selected(selected)?;
        changes.iter().try_for_each(|change| self.change_table(change))?;
        for change in changes {
            if let Alteration::AddForeignKey(key) = change {
                self.add_foreign_key(key)?;
            }
        }
        self.schema.validate().map_err(|error| sql_error(coppice_table::Error::from(error)))?;
        self.check_auto_increment()?;
        self.check_foreign_keys(&original)?;
        self.check_expressions()?;
        self.session.rules_of(self.database, self.table, &Arc::new(self.schema.clone())).map(drop)
    }

    fn change_table(&mut self, change: &Alteration) -> Result<()> {
        match change {
            Alteration::AddPrimaryKey(columns) => self.add_primary_key(columns)?,
            Alteration::AddIndex { name, columns, unique } => self.add_index(name.as_deref(), columns, *unique)?,
            Alteration::AddCheck { name, sql, enforced } => self.add_check(name.as_deref(), sql, *enforced)?,
            Alteration::EnforceCheck { name, enforced } => {
                let check = self.schema.checks.iter_mut().find(|check| same_name(&check.name, name));
                check.ok_or_else(|| super::constraints::unknown_check(name))?.enforced = *enforced;
            }
            Alteration::RenameIndex { from, to } => self.rename_index(from, to)?,
            Alteration::AutoIncrement(next) => self.next_auto_increment = Some(*next),
            Alteration::Comment(comment) => self.schema.comment.clone_from(comment),
            _ => {}
        }
        Ok(())
    }

    /// Declared columns that the query does not give come first.
    fn add_selected(&mut self, selected: &[Column]) -> Result<()> {
        let mut declared = std::mem::take(&mut self.schema.columns);
        for column in selected {
            super::check_name("column", 1166, &column.name)?;
            let twin = declared.iter().position(|it| same_name(&it.name, &column.name));
            self.schema.columns.push(twin.map_or_else(|| column.clone(), |twin| declared.remove(twin)));
        }
        self.schema.columns.splice(0..0, declared);
        Ok(())
    }

    fn check_auto_increment(&self) -> Result<()> {
        let mut counted = self.schema.columns.iter().filter(|column| column.auto_increment);
        match (counted.next(), counted.next()) {
            (Some(column), None) if self.has_index_on(&[column.id]) => Ok(()),
            (None, _) => Ok(()),
            _ => {
                let message =
                    "Incorrect table definition; there can be only one auto column and it must be defined as a key";
                Err(Error::new(1075, "42000", message))
            }
        }
    }

    fn check_expressions(&self) -> Result<()> {
        let columns = &self.schema.columns;
        for check in &self.schema.checks {
            let name = &check.name;
            let expr = bind_stored_expr(self.table, &self.schema, &check.sql).map_err(|error| match error.code() {
                1054 => Error::new(
                    3820,
                    "HY000",
                    format!("Check constraint '{name}' refers to a non-existing column: {error}"),
                ),
                _ => error,
            })?;
            if !expr.is_deterministic() {
                return Err(Error::new(
                    3814,
                    "HY000",
                    format!("An expression of check constraint '{name}' depends on more than its row"),
                ));
            }
        }
        for (position, Column { name, generated, .. }) in columns.iter().enumerate() {
            let Some(generated) = generated else { continue };
            let expr = bind_stored_expr(self.table, &self.schema, &generated.sql)?;
            if !expr.is_deterministic() {
                return Err(Error::new(
                    3763,
                    "HY000",
                    format!("Expression of generated column '{name}' depends on more than its row"),
                ));
            }
            if expr.columns().into_iter().any(|read| read >= position && columns[read].generated.is_some()) {
                return Err(Error::new(
                    3107,
                    "HY000",
                    "Generated column can refer only to generated columns defined prior to it.",
                ));
            }
        }
        Ok(())
    }
}
