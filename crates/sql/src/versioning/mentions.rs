//! Finds the names in a repository's stored SQL, for a merge that must follow renames.

use std::sync::Arc;

use coppice_dialect::bind::{
    self, Catalog, Relation, TableData, VirtualTable, mentions_in_query, mentions_in_stored_expr,
};
use coppice_expr::{Expr, Settings};
use coppice_repo::{Mention, Names, Namespace, Root};
use coppice_rows::sql_error;
use coppice_types::Value;

use crate::{Error, Result};

/// What `Host::read_names` gives.
pub fn read_names(sql: &str, namespace: Namespace) -> Result<Names> {
    let (found, columns) = match namespace {
        Namespace::Table(schema) => (mentions_in_stored_expr(sql, schema)?, Vec::new()),
        Namespace::Database(root) => mentions_in_query(sql, &mut RootCatalog(root))?,
    };
    let convert = |bind::Mention { place, table, column, is_label }| Mention { place, table, column, is_label };
    Ok(Names { mentions: found.into_iter().map(convert).collect(), columns })
}

/// One version of a database, which does not know its own name. It has no session.
struct RootCatalog<'a>(&'a Root);

fn unknown(name: &str) -> Error {
    Error::other(format_args!("'{name}' is not in this version of the database"))
}

impl Catalog for RootCatalog<'_> {
    fn database(&self) -> Option<&str> {
        Some("")
    }

    fn relation(&mut self, database: &str, name: &str, revision: Option<&Value>) -> Result<Relation> {
        let table = self.0.table(name).map_err(sql_error)?.map(|table| Relation::Table(TableData::Stored(table)));
        let view =
            self.0.view(name).map(|view| Relation::View { sql: view.sql.clone(), columns: view.columns.clone() });
        table.or(view).filter(|_| database.is_empty() && revision.is_none()).ok_or_else(|| unknown(name))
    }

    fn table_function(&mut self, name: &str, _: &[Value]) -> Result<Arc<dyn VirtualTable>> {
        Err(unknown(name))
    }

    fn variable(&mut self, _: &str) -> Result<Expr> {
        Ok(Expr::null())
    }

    fn session_function(&mut self, _: &str, _: &[Expr]) -> Result<Option<Expr>> {
        Ok(None)
    }

    fn settings(&self) -> Settings {
        Settings::default()
    }

    fn only_full_group_by(&self) -> bool {
        false
    }
}
