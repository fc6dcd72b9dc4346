//! What a repository needs from whoever runs a transaction.

use std::ops::Range;
use std::time::Duration;

use arrow_buffer::BooleanBuffer;
use coppice_table::{Batch, BoxError, Schema};

use crate::Root;

/// What the names in a piece of SQL are those of.
#[derive(Clone, Copy)]
pub enum Namespace<'a> {
    /// For a CHECK, a default or a generated column.
    Table(&'a Schema),
    /// For a view.
    Database(&'a Root),
}

/// The names that a piece of SQL uses, and those that it gives.
pub struct Names {
    /// In the order of the text.
    pub mentions: Vec<Mention>,
    /// Of a query's result.
    pub columns: Vec<String>,
}

/// Where SQL names a table or a column.
pub struct Mention {
    /// In bytes.
    pub place: Range<usize>,
    /// Empty within a table.
    pub table: String,
    /// The column's position, unless it is the table that is named.
    pub column: Option<usize>,
    /// Whether the rest of the text knows it by this name, so that under another it needs an alias.
    pub is_label: bool,
}

pub trait Host: Send + Sync {
    /// Which of `rows`, whose first columns are the schema's, make the CHECK expression `sql` false.
    fn check(&self, schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer, BoxError>;

    /// Computes the generated columns of `rows`, whose first columns are the schema's.
    fn generate(&self, _schema: &Schema, _rows: &mut Batch) -> Result<(), BoxError> {
        Err("nothing here can compute a generated column".into())
    }

    /// Fails if a name in `sql` is unknown.
    fn read_names(&self, _sql: &str, _namespace: Namespace) -> Result<Names, BoxError> {
        Err("nothing here can read SQL".into())
    }

    /// Runs something that waits for a lock or the disk.
    fn block(&self, wait: &mut dyn FnMut()) {
        wait();
    }

    /// Asked now and then while waiting for a lock.
    fn gives_up(&self, waited: Duration) -> bool {
        waited > Duration::from_secs(50)
    }

    fn foreign_key_checks(&self) -> bool {
        true
    }

    /// Whether a transaction may end with a merge's conflicts open.
    fn allows_conflicts(&self) -> bool {
        false
    }

    /// The account, for protected branches. `None` is the owner of the files, who may merge into any.
    fn user(&self) -> Option<String> {
        None
    }
}

pub(crate) fn blocking<R>(host: &dyn Host, work: impl FnOnce() -> R) -> R {
    let (mut work, mut result) = (Some(work), None);
    host.block(&mut || result = work.take().map(|work| work()));
    result.expect("a host runs what it is given, once")
}
