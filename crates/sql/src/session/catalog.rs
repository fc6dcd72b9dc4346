//! Answers the binder's questions about names: tables, views, variables and the session's own functions.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use coppice_dialect::bind::{Catalog, Relation, TableData, VirtualTable};
use coppice_expr::{Expr, Settings};
use coppice_repo::Root;
use coppice_rows::sql_error;
use coppice_types::{SqlType, Value};

use super::system_variables::VERSION;
use super::{Session, Sight};
use crate::access::Access;
use crate::engine::is_information_schema;
use crate::experiments::DYE_FUNCTION;
use crate::versioning::stored_name;
use crate::{Error, Result};

pub(crate) fn unknown_table(database: &str, name: &str) -> Error {
    Error::new(1146, "42S02", format!("Table '{database}.{name}' doesn't exist"))
}

impl Session {
    /// A database as it is now, or AS OF a revision.
    pub(crate) fn readable_root(&mut self, database: &str, revision: Option<&Value>, sight: Sight) -> Result<Root> {
        self.require(database, Access::Read)?;
        match revision {
            Some(revision) => self.root_as_of(database, revision),
            None => self.root(database, sight),
        }
    }

    pub(crate) fn relation(
        &mut self,
        database: &str,
        name: &str,
        revision: Option<&Value>,
        sight: Sight,
    ) -> Result<Relation> {
        if is_information_schema(database) {
            let unknown =
                || Error::new(1109, "42S02", format!("Unknown table '{}' in information_schema", name.to_uppercase()));
            return Ok(Relation::Table(self.information_schema(name)?.ok_or_else(unknown)?.into_table()));
        }
        let root = match self.temporary_home(database, name).map(str::to_owned) {
            Some(home) if revision.is_none() => self.readable_root(&home, None, sight)?,
            _ => self.readable_root(database, revision, sight)?,
        };
        if let Some(table) = root.table(stored_name(&root, name)).map_err(sql_error)? {
            return Ok(Relation::Table(TableData::Stored(table)));
        }
        if let Some(view) = root.view(name) {
            return Ok(Relation::View { sql: view.sql.clone(), columns: view.columns.clone() });
        }
        let system = self.system_table(database, name, revision)?;
        system.map(|table| Relation::Table(TableData::Virtual(table))).ok_or_else(|| unknown_table(database, name))
    }
}

pub(crate) struct SessionCatalog<'a> {
    pub session: &'a mut Session,
    pub sight: Sight,
}

impl Catalog for SessionCatalog<'_> {
    fn database(&self) -> Option<&str> {
        self.session.database()
    }

    fn relation(&mut self, database: &str, name: &str, revision: Option<&Value>) -> Result<Relation> {
        if revision.is_none() {
            self.session.prepare_to_read(database, name, self.sight)?;
        }
        self.session.relation(database, name, revision, self.sight)
    }

    fn table_function(&mut self, name: &str, args: &[Value]) -> Result<Arc<dyn VirtualTable>> {
        if name == DYE_FUNCTION {
            return self.session.experiment_dye(args, self.sight);
        }
        self.session.table_function(name, args)
    }

    fn variable(&mut self, name: &str) -> Result<Expr> {
        self.session.read_variable(name)
    }

    fn session_function(&mut self, name: &str, args: &[Expr]) -> Result<Option<Expr>> {
        let session = &mut *self.session;
        let value: Value = match (name, args) {
            ("database" | "schema", []) => {
                return Ok(Some(Expr::typed_literal(session.database().into(), SqlType::VarChar(255))));
            }
            ("current_user", []) => session.user.account().into(),
            ("user" | "session_user" | "system_user", []) => {
                format!("{}@{}", session.user.name, session.user.host).into()
            }
            ("current_role", []) => "NONE".into(),
            ("version", []) => VERSION.into(),
            ("connection_id", []) => u64::from(session.id()).into(),
            ("row_count", []) => session.history.affected_rows.into(),
            ("found_rows", []) => (session.process.found_rows.load(Ordering::Relaxed) as i64).into(),
            ("last_insert_id", []) => session.history.last_insert_id.into(),
            _ if crate::run::is_effect(name, args.len()) => {
                let name = name.to_uppercase();
                return Err(Error::unsupported(format_args!("{name} here; select it by itself, with no FROM")));
            }
            _ => return session.version_function(name, args),
        };
        Ok(Some(Expr::literal(value)))
    }

    fn settings(&self) -> Settings {
        self.session.settings
    }

    fn only_full_group_by(&self) -> bool {
        self.session.variables.only_full_group_by
    }
}
