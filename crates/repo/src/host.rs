//! What a repository needs from whoever runs a transaction.

use std::time::Duration;

use arrow_buffer::BooleanBuffer;
use coppice_table::{Batch, BoxError, Schema};

pub trait Host: Send + Sync {
    /// Which of `rows`, whose first columns are the schema's, make the CHECK expression `sql` false.
    fn check(&self, schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer, BoxError>;

    /// Computes the generated columns of `rows`, whose first columns are the schema's.
    fn generate(&self, _schema: &Schema, _rows: &mut Batch) -> Result<(), BoxError> {
        Err("nothing here can compute a generated column".into())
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
