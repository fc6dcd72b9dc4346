//! The expressions in a table's definition, which must mean the same in every session.

use std::sync::Arc;

use coppice_expr::{Error, Expr, Result, Settings};
use coppice_table::Schema;
use coppice_types::Value;

use super::{Catalog, NamedColumn, Relation, VirtualTable, bind_expr};
use crate::parse::parse_expr;

/// Binds the text of a default, CHECK or generated column to the positions of a stored row.
pub fn bind_stored_expr(table: &str, schema: &Schema, sql: &str) -> Result<Expr> {
    Ok(bind_expr(&parse_expr(sql).map_err(Error::syntax)?, &stored_columns(table, schema), &mut NoSession, &[])?.expr)
}

/// Every column may be NULL, since NOT NULL is checked only when a row is complete.
pub(super) fn stored_columns<'a>(table: &'a str, schema: &'a Schema) -> Vec<NamedColumn<'a>> {
    let named = schema.columns.iter().map(|column| NamedColumn {
        table,
        name: &column.name,
        ty: column.ty.clone(),
        nullable: true,
        needs_table: false,
    });
    named.collect()
}

pub(super) struct NoSession;

fn outside_row<T>(name: &str) -> Result<T> {
    Err(Error::new(3816, "HY000", format!("A constraint or generated column cannot refer to {name}")))
}

impl Catalog for NoSession {
    fn database(&self) -> Option<&str> {
        None
    }

    fn relation(&mut self, _: &str, name: &str, _: Option<&Value>) -> Result<Relation> {
        outside_row(name)
    }

    fn table_function(&mut self, name: &str, _: &[Value]) -> Result<Arc<dyn VirtualTable>> {
        outside_row(name)
    }

    fn variable(&mut self, name: &str) -> Result<Expr> {
        outside_row(name)
    }

    fn session_function(&mut self, _: &str, _: &[Expr]) -> Result<Option<Expr>> {
        Ok(None)
    }

    fn settings(&self) -> Settings {
        Settings::default()
    }

    fn only_full_group_by(&self) -> bool {
        true
    }
}
