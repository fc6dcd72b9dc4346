//! Version control through SQL: procedures, system tables, table functions and scalar functions.

use std::sync::Arc;

use coppice_dialect::bind::VirtualTable;
use coppice_dialect::parse::{Assignment, RowChoice};
use coppice_expr::Expr;
use coppice_repo::Root;
use coppice_rows::sql_error;
use coppice_types::Value;

use crate::{Error, Outcome, Result, Session, Summary};

impl Session {
    /// `name` is in lower case.
    pub(crate) fn call_procedure(&mut self, name: &str, _arguments: &[String]) -> Result<Outcome> {
        Err(Error::new(1305, "42000", format!("PROCEDURE {name} does not exist")))
    }

    pub(crate) fn root_as_of(&mut self, database: &str, revision: &Value) -> Result<Root> {
        self.transaction(database)?.root_at(&revision.to_string()).map_err(sql_error)
    }

    /// Asked for a name that is no table or view.
    pub(crate) fn system_table(
        &mut self,
        _database: &str,
        _name: &str,
        _revision: Option<&Value>,
    ) -> Result<Option<Arc<dyn VirtualTable>>> {
        Ok(None)
    }

    pub(crate) fn table_function(&mut self, name: &str, _arguments: &[Value]) -> Result<Arc<dyn VirtualTable>> {
        Err(Error::new(1305, "42000", format!("FUNCTION {name} does not exist")))
    }

    /// `None` if `name` is not one of version control's functions.
    pub(crate) fn version_function(&mut self, _name: &str, _arguments: &[Expr]) -> Result<Option<Expr>> {
        Ok(None)
    }

    /// Runs an UPDATE, or with no `assignments` a DELETE, if its target is a system table. Every one is asked here.
    pub(crate) fn change_system_table(
        &mut self,
        _rows: &RowChoice,
        _assignments: Option<&[Assignment]>,
        _parameters: &[Value],
    ) -> Result<Option<Summary>> {
        Ok(None)
    }
}
