//! Files in, typed rows out, and back again.

mod arrow;
mod delimited;
mod files;
mod json;
mod parquet;
mod round_trip;
mod samples;
mod typing;
mod xlsx;

use coppice_formats::{Format, ReadError, ReadOptions, Source, Target};
use coppice_types::{SqlType, Value, value_at};

#[derive(Debug, Default)]
struct Loaded {
    names: Vec<String>,
    types: Vec<SqlType>,
    rows: Vec<Vec<Value>>,
    origins: Vec<u64>,
    skipped: Vec<String>,
    notices: Vec<String>,
}

impl Loaded {
    /// The rows with bars between their values.
    fn lines(&self) -> Vec<String> {
        self.rows.iter().map(|row| row.iter().map(Value::to_string).collect::<Vec<_>>().join("|")).collect()
    }

    fn type_names(&self) -> String {
        self.types.iter().map(SqlType::to_string).collect::<Vec<_>>().join(" ")
    }
}

/// Reads a file into `types`, or into inferred ones if none are given.
fn load(bytes: impl AsRef<[u8]>, format: Format, options: ReadOptions, types: &[SqlType]) -> Result<Loaded, String> {
    load_from(Source::from_stream(bytes.as_ref(), ReadOptions { file_type: Some(format.into()), ..options }), types)
}

fn load_from(source: Result<Source, ReadError>, types: &[SqlType]) -> Result<Loaded, String> {
    let attempt = || {
        let mut source = source?;
        let target = |(column, ty): (usize, &SqlType)| Target { column, ty: ty.clone(), nullable: true };
        let targets =
            if types.is_empty() { source.infer_columns()? } else { types.iter().enumerate().map(target).collect() };
        let (names, types) =
            targets.iter().map(|target| (source.names()[target.column].clone(), target.ty.clone())).unzip();
        let mut loaded = Loaded { names, types, ..Loaded::default() };
        source.read(&targets, |rows| {
            for (column, target) in rows.columns.iter().zip(&targets) {
                assert_eq!((column.data_type(), column.len()), (&target.ty.arrow(), rows.len()));
            }
            loaded
                .rows
                .extend((0..rows.len()).map(|row| rows.columns.iter().map(|column| value_at(column, row)).collect()));
            loaded.origins.extend(rows.origins().values());
            loaded.skipped.extend(rows.skipped.iter().map(ToString::to_string));
            Ok::<_, ReadError>(())
        })?;
        loaded.notices = source.take_notices().iter().map(ToString::to_string).collect();
        Ok(loaded)
    };
    attempt().map_err(|error: ReadError| error.to_string())
}

fn csv(bytes: impl AsRef<[u8]>) -> Result<Loaded, String> {
    load(bytes, Format::CSV, ReadOptions::default(), &[])
}
