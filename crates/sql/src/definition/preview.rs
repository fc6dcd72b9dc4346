//! What a CREATE TABLE would create.

use coppice_dialect::parse::{Definition, Statement, parse_statement};
use coppice_table::Schema;

use super::edit::Edit;
use crate::session::Sight;
use crate::{Error, Outcome, Result, Session};

impl Session {
    /// The schema that `text` defines, for a table called `name` in the current database. `None` if it is another
    /// kind of statement.
    pub fn schema_defined_by(&mut self, text: &[u8], name: &str) -> Result<Option<Schema>> {
        let Statement::Define(definition) = parse_statement(text)?.statement else { return Ok(None) };
        let Definition::CreateTable(create) = *definition else { return Ok(None) };
        if create.like.is_some() || create.query.is_some() {
            return Err(Error::unsupported("LIKE or a query here; list the columns"));
        }
        let mut schema = None;
        self.statement(text, false, |session| {
            let database = session.database_or_current(None)?;
            let root = session.readable_root(&database, None, Sight::Latest)?;
            let mut edit = Edit::new(session, &database, name, Schema::default(), root, false);
            edit.apply(&create.parts, &[])?;
            schema = Some(edit.schema);
            Ok(Outcome::done())
        })?;
        Ok(schema)
    }
}
