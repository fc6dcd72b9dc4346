//! Puts a file's rows into a table: matches columns by name, fills in those that the file lacks, and traces a broken
//! constraint to its line.
//!
//! Invariant: everything happens in the caller's transaction, which it must roll back after an error.
#![forbid(unsafe_code)]

mod compare;
mod completion;
mod error;
mod load;
mod mapping;

use coppice_formats::{Notice, ReadError, ReadOptions, Source};
use coppice_repo::{LoadMode, Transaction};
use coppice_table::{Schema, Table};

pub use compare::{Sides, load_for_comparison};
pub use error::{Error, Result};

use crate::load::Loader;
use crate::mapping::Mapping;

pub enum Mode {
    Create {
        columns: NewColumns,
        replaces_table: bool,
    },
    /// Adds rows, and updates those whose key the table has.
    Upsert,
    /// Leaves the table with the file's rows alone.
    Replace,
    /// Refuses a key that the table has.
    Append,
}

pub enum NewColumns {
    /// The file's own.
    Inferred {
        primary_key: Vec<String>,
    },
    Given(Schema),
}

#[derive(Debug, Default)]
pub struct Report {
    pub added: u64,
    pub modified: u64,
    pub removed: u64,
    pub unchanged: u64,
    /// With `ReadOptions::skip_faulty_rows`, an error for each row that was left out, in the file's order.
    pub skipped: Vec<Error>,
    /// The file's columns that the table lacks.
    pub unused_columns: Vec<String>,
    /// The table's columns that the file lacks.
    pub absent_columns: Vec<String>,
    pub notices: Vec<Notice>,
}

impl Report {
    /// Everything that the user should be told, each with the flag that settles it.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.notices.iter().map(Notice::with_hint).collect();
        for (columns, what) in [
            (&self.unused_columns, "skipped the columns that the table lacks"),
            (&self.absent_columns, "the file lacks these columns of the table"),
        ] {
            warnings.extend((!columns.is_empty()).then(|| format!("{what}: {}", columns.join(", "))));
        }
        warnings.extend(self.skipped.iter().map(|error| format!("skipped {error}")));
        warnings
    }
}

/// `open` is given `options`, with what the table tells about the file added.
pub fn import(
    transaction: &mut Transaction,
    name: &str,
    mode: Mode,
    mut options: ReadOptions,
    open: impl FnOnce(ReadOptions) -> Result<Source, ReadError>,
) -> Result<Report> {
    let (skips_faulty_rows, cancellation) = (options.skip_faulty_rows, options.cancellation.clone());
    let existing = transaction.latest_root()?.table(name)?;
    let known_schema = match (&mode, &existing) {
        (Mode::Create { replaces_table: false, .. }, Some(_)) => {
            return Err(coppice_repo::Error::TableExists(name.into()).into());
        }
        (Mode::Create { columns: NewColumns::Given(schema), .. }, _) => Some(schema),
        (Mode::Create { .. }, _) => None,
        (_, Some(table)) => Some(&**table.schema()),
        (_, None) => return Err(coppice_repo::Error::UnknownTable(name.into()).into()),
    };
    if let Some(schema) = known_schema {
        options.expected_names = schema.columns.iter().map(|column| column.name.clone()).collect();
        // An export of such a table writes a row of NULLs as an empty one.
        options.keep_empty_rows |= !options.skip_empty_rows && schema.columns.iter().all(|column| column.nullable);
    }
    let (mut source, is_new) = (open(options)?, matches!(mode, Mode::Create { .. }));
    let load_mode = match mode {
        Mode::Upsert => LoadMode::Upsert,
        Mode::Replace => LoadMode::Replace,
        Mode::Append => LoadMode::Insert,
        Mode::Create { columns: NewColumns::Given(schema), .. } => {
            create(transaction, name, schema, existing.as_ref())?
        }
        Mode::Create { columns: NewColumns::Inferred { primary_key }, .. } => {
            create(transaction, name, mapping::infer_schema(&mut source, &primary_key)?, existing.as_ref())?
        }
    };
    transaction.lock_table(name)?;
    let table = transaction.latest_root()?.existing_table(name)?;
    let mapping = Mapping::new(source.names(), table.schema())?;
    let is_cancelled = cancellation.as_deref();
    let mut report = Loader {
        transaction,
        name,
        table: &table,
        mapping: &mapping,
        mode: load_mode,
        skips_faulty_rows,
        is_cancelled,
    }
    .run(&mut source)?;
    report.skipped.sort_by(|left, right| left.place().cmp(&right.place()));
    if let Some(dropped) = existing.filter(|_| is_new && load_mode == LoadMode::Insert) {
        report.removed = dropped.row_count()?;
    }
    let is_blank = |column: usize| report.notices.contains(&Notice::BlankColumn { number: column + 1 });
    report.unused_columns = mapping
        .unused
        .iter()
        .filter(|column| !is_blank(**column))
        .map(|column| source.names()[*column].clone())
        .collect();
    report.absent_columns =
        mapping.absent.iter().map(|position| table.schema().columns[*position].name.clone()).collect();
    Ok(report)
}

/// Gives the way to load the new table.
fn create(transaction: &mut Transaction, name: &str, schema: Schema, existing: Option<&Table>) -> Result<LoadMode> {
    let table = Table::create(schema)?;
    match existing {
        // Keeping the table keeps its history readable as changes of rows, and stores only those.
        Some(old) if old.with_next_auto_increment(1).create_statement(name) == table.create_statement(name) => {
            return Ok(LoadMode::Replace);
        }
        Some(_) => transaction.drop_table(name)?,
        None => {}
    }
    transaction.create_table(name, table)?;
    Ok(LoadMode::Insert)
}
