//! Describes databases, tables and the server: SHOW and information_schema, from one set of facts.

mod information_schema;
mod server;
mod show;
mod tables;

use crate::access::Access;
use crate::{Result, Session};

const CHARACTER_SET: &str = "utf8mb4";
const COLLATION: &str = "utf8mb4_0900_bin";

impl Session {
    pub(crate) fn visible_databases(&self) -> Result<Vec<String>> {
        let mut names = self.engine.database_names()?;
        names.retain(|name| self.require(name, Access::Read).is_ok());
        Ok(names)
    }
}
