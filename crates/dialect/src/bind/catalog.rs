//! What the binder asks of a session.

use std::sync::Arc;

use coppice_expr::{Expr, Result, Settings};
use coppice_table::{Batch, Schema, Table};
use coppice_types::Value;

pub trait Catalog {
    /// The database of names that give none.
    fn database(&self) -> Option<&str>;

    /// `revision` is the value after AS OF: text, or a time. Fails if there is no such table or view.
    fn relation(&mut self, database: &str, name: &str, revision: Option<&Value>) -> Result<Relation>;

    /// `name` is in lower case.
    fn table_function(&mut self, name: &str, args: &[Value]) -> Result<Arc<dyn VirtualTable>>;

    /// The value of `@name` or `@@name`, given with its at signs.
    fn variable(&mut self, name: &str) -> Result<Expr>;

    /// A call such as `DATABASE()`, or `None` if `name`, in lower case, is not the session's to answer.
    fn session_function(&mut self, name: &str, args: &[Expr]) -> Result<Option<Expr>>;

    /// For the constants that are computed while binding.
    fn settings(&self) -> Settings;

    /// Whether `sql_mode` has ONLY_FULL_GROUP_BY.
    fn only_full_group_by(&self) -> bool;
}

pub enum Relation {
    Table(TableData),
    /// A SELECT, and the names of its columns unless they are its own.
    View {
        sql: String,
        columns: Vec<String>,
    },
}

/// The rows that a slot of a bound query stands for.
#[derive(Clone)]
pub enum TableData {
    Stored(Table),
    Virtual(Arc<dyn VirtualTable>),
}

pub type Batches = Box<dyn Iterator<Item = Result<Batch>> + Send>;
/// Stretches of rows, in order. The work is done as each is iterated, so that several threads can share it.
pub type Parts = Box<dyn Iterator<Item = Batches> + Send>;

/// Rows that are computed when they are read, such as a diff or a system table.
pub trait VirtualTable: Send + Sync {
    /// Only the names, types and nullability of the columns matter, and a primary key if there is one.
    fn schema(&self) -> Arc<Schema>;

    /// The columns at `positions`, which may be none. `filters` name columns by position and hold no parameters.
    /// They are a hint: rows that fail one may be left out.
    fn read(&self, positions: &[usize], filters: &[Expr]) -> Result<Batches>;

    /// The rows of `read`. They are shared out among the cores if `estimated_rows` shows that to be worth it.
    fn read_parts(&self, positions: &[usize], filters: &[Expr]) -> Result<Parts> {
        Ok(Box::new(std::iter::once(self.read(positions, filters)?)))
    }

    fn estimated_rows(&self) -> Option<u64> {
        None
    }
}

impl TableData {
    pub fn schema(&self) -> Arc<Schema> {
        match self {
            Self::Stored(table) => table.schema().clone(),
            Self::Virtual(table) => table.schema(),
        }
    }
}
