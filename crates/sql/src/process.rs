//! The part of a session that other threads see: what it is doing, and the means to stop it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use coppice_dialect::bind::bind_stored_expr;
use coppice_expr::{Context, Settings, TimeZone};
use coppice_repo::{Host, Names, Namespace};
use coppice_table::{Batch, BoxError, Schema};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// How much of a statement the process list shows.
const SHOWN_BYTES_MAX: usize = 1024;

#[derive(Default)]
pub(crate) struct Processes {
    last_id: AtomicU32,
    by_id: Mutex<BTreeMap<u32, Weak<Process>>>,
}

impl Processes {
    pub fn register(&self) -> Arc<Process> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        let process = Arc::new(Process {
            id,
            activity: Mutex::new(Activity {
                user: String::new(),
                host: String::new(),
                is_operator: false,
                database: None,
                statement: Vec::new(),
                is_running: false,
                since: Instant::now(),
            }),
            is_interrupted: AtomicBool::new(false),
            interruption: Notify::new(),
            closed: CancellationToken::new(),
            checks_foreign_keys: AtomicBool::new(true),
            allows_conflicts: AtomicBool::new(false),
            lock_wait_seconds: AtomicU64::new(0),
            found_rows: AtomicU64::new(0),
        });
        self.by_id.lock().insert(id, Arc::downgrade(&process));
        process
    }

    pub fn remove(&self, id: u32) {
        self.by_id.lock().remove(&id);
    }

    pub fn list(&self) -> Vec<Arc<Process>> {
        self.by_id.lock().values().filter_map(Weak::upgrade).collect()
    }
}

pub(crate) struct Process {
    pub id: u32,
    pub activity: Mutex<Activity>,
    is_interrupted: AtomicBool,
    interruption: Notify,
    closed: CancellationToken,
    pub checks_foreign_keys: AtomicBool,
    pub allows_conflicts: AtomicBool,
    pub lock_wait_seconds: AtomicU64,
    /// What FOUND_ROWS() gives. A result that streams adds to it.
    pub found_rows: AtomicU64,
}

pub(crate) struct Activity {
    pub user: String,
    pub host: String,
    pub is_operator: bool,
    pub database: Option<String>,
    pub statement: Vec<u8>,
    pub is_running: bool,
    pub since: Instant,
}

impl Process {
    pub fn start_statement(&self, text: &[u8]) {
        self.is_interrupted.store(self.closed.is_cancelled(), Ordering::Relaxed);
        let mut activity = self.activity.lock();
        activity.statement.clear();
        activity.statement.extend_from_slice(&text[..text.len().min(SHOWN_BYTES_MAX)]);
        (activity.is_running, activity.since) = (true, Instant::now());
    }

    pub fn end_statement(&self) {
        let mut activity = self.activity.lock();
        (activity.is_running, activity.since) = (false, Instant::now());
    }

    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
        self.interruption.notify_waiters();
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let interruption = self.interruption.notified();
        self.check_interrupt()?;
        tokio::select! {
            biased;
            result = work => result,
            () = interruption => Err(interrupted()),
        }
    }

    pub fn close(&self) {
        self.closed.cancel();
        self.interrupt();
    }

    pub fn check_interrupt(&self) -> Result<()> {
        if self.is_interrupted.load(Ordering::Relaxed) { Err(interrupted()) } else { Ok(()) }
    }
}

fn interrupted() -> Error {
    Error::new(1317, "70100", "Query execution was interrupted")
}

/// The stack that a runtime's threads need for the deepest expression that is accepted.
pub const THREAD_STACK_BYTES: usize = 32 << 20;

/// Where analytic work runs: the caller's runtime, or else one that starts at its first use.
pub fn runtime() -> Handle {
    static OWN_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread().enable_time().thread_stack_size(THREAD_STACK_BYTES).build();
        runtime.expect("the system can start threads")
    });
    Handle::try_current().unwrap_or_else(|_| OWN_RUNTIME.handle().clone())
}

/// Waits for analytic work.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    blocking(|| runtime().block_on(work))
}

/// Runs work that waits or takes long. On a tokio worker, its other tasks move to another thread meanwhile.
pub(crate) fn blocking<R>(work: impl FnOnce() -> R) -> R {
    tokio::task::block_in_place(work)
}

impl Host for Process {
    fn block(&self, wait: &mut dyn FnMut()) {
        blocking(wait);
    }

    fn gives_up(&self, waited: Duration) -> bool {
        self.check_interrupt().is_err() || waited.as_secs() >= self.lock_wait_seconds.load(Ordering::Relaxed)
    }

    fn foreign_key_checks(&self) -> bool {
        self.checks_foreign_keys.load(Ordering::Relaxed)
    }

    fn user(&self) -> Option<String> {
        let activity = self.activity.lock();
        (!activity.is_operator).then(|| activity.user.clone())
    }

    fn allows_conflicts(&self) -> bool {
        self.allows_conflicts.load(Ordering::Relaxed)
    }

    fn check(&self, schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer, BoxError> {
        Ok(rows_breaking_check(schema, sql, rows)?)
    }

    fn read_names(&self, sql: &str, namespace: Namespace) -> Result<Names, BoxError> {
        Ok(crate::read_names(sql, namespace)?)
    }

    fn generate(&self, schema: &Schema, rows: &mut Batch) -> Result<(), BoxError> {
        Ok(compute_generated(schema, rows)?)
    }
}

/// Which of `rows`, which have all of the schema's columns, make the condition of a CHECK false.
pub fn rows_breaking_check(schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer> {
    let is_broken = bind_stored_expr("", schema, sql)?.is_truth(false);
    let context = Context::new(Settings::starting_now(TimeZone::default(), true), &[]);
    Ok(is_broken.eval_arrays(&rows.columns, rows.row_count, &context)?.as_boolean().values().clone())
}

/// Fills in the generated columns of `rows`, which have all of the schema's columns.
pub fn compute_generated(schema: &Schema, rows: &mut Batch) -> Result<()> {
    let context = Context::new(Settings::starting_now(TimeZone::default(), true), &[]);
    for (position, column) in schema.columns.iter().enumerate() {
        let Some(generated) = &column.generated else { continue };
        let value = bind_stored_expr("", schema, &generated.sql)?.assigned_to(&column.name, &column.ty);
        rows.columns[position] = value.eval_arrays(&rows.columns, rows.row_count, &context)?;
    }
    Ok(())
}

/// Stops a session's statements from another thread.
#[derive(Clone)]
pub struct Interrupter(pub(crate) Arc<Process>);

impl Interrupter {
    pub fn interrupt(&self) {
        self.0.interrupt();
    }

    /// Resolves when KILL ends the session's connection.
    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }
}
