//! Lets a program that embeds a session load a table through it, with rows that no statement could carry.

use coppice_dialect::parse::TableName;
use coppice_repo::Transaction;

use super::check_table_name;
use crate::access::Access;
use crate::{Outcome, Result, Session};

impl Session {
    /// Runs `load` as one statement, in the transaction of the table `name`, which it may create or replace.
    pub fn load_table<R>(&mut self, name: &str, load: impl FnOnce(&mut Transaction) -> Result<R>) -> Result<R> {
        let (mut load, mut loaded) = (Some(load), None);
        self.statement(format!("Loading {name}").as_bytes(), false, |session| {
            check_table_name(name)?;
            let database = session.database_of(&TableName { database: None, name: name.to_owned() })?;
            let transaction = session.writable(&database, Access::Create)?;
            loaded = load.take().map(|load| load(transaction)).transpose()?;
            session.process.check_interrupt().map(|()| Outcome::done())
        })?;
        Ok(loaded.expect("a statement that is not repeated runs once"))
    }
}
