//! `FROM 'x.parquet'` and `FROM read_file('x.csv', '--delim', ';')`: files queried where they lie.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use clap::Parser;
use coppice_dialect::bind::{Batches, Parts, VirtualTable};
use coppice_expr::Expr;
use coppice_formats::{ReadError, ReadOptions, Rows, Source, Target, matching_files};
use coppice_table::{Batch, Column, Schema};
use coppice_types::Value;

use crate::process::blocking;
use crate::{Error, Result, Session};

#[derive(Parser)]
#[command(name = "read_file", no_binary_name = true, disable_help_flag = true)]
struct Arguments {
    path: String,
    #[command(flatten)]
    options: ReadOptions,
}

struct FileTable {
    path: Arc<str>,
    source: Source,
    targets: Vec<Target>,
    schema: Arc<Schema>,
}

impl Session {
    pub(crate) fn read_file(&mut self, args: &[Value]) -> Result<Arc<dyn VirtualTable>> {
        let Arguments { path, mut options } =
            Arguments::try_parse_from(args.iter().map(Value::to_string)).map_err(misuse)?;
        let process = self.process.clone();
        options.cancellation = Some(Arc::new(move || process.check_interrupt().is_err()));
        let (mut source, targets) = blocking(|| {
            let opened = Source::open_all(&self.permitted_matches(&path)?, options)
                .and_then(|mut source| source.columns_for_query().map(|targets| (source, targets)));
            self.process.check_interrupt()?;
            opened.map_err(|error| refusal(&path, &error))
        })?;
        for notice in source.take_notices() {
            self.report("Warning", Error::other(format_args!("{path}: {}", notice.with_hint())));
        }
        let columns = targets.iter().map(|target| Column::new(&source.names()[target.column], target.ty.clone()));
        let schema = Arc::new(Schema::new(columns.collect(), &[]));
        Ok(Arc::new(FileTable { path: path.into(), source, targets, schema }))
    }

    /// A client may not even list a folder that is not allowed, nor learn the name of a file in one.
    fn permitted_matches(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let is_literal = |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        let (parts, outside) = (Path::new(pattern).components(), || super::not_allowed(pattern));
        let searched: PathBuf = parts.clone().take_while(is_literal).collect();
        if !self.user.is_operator() && parts.skip_while(is_literal).any(|part| part == Component::ParentDir) {
            return Err(outside());
        }
        let permitted = |path: &Path| match self.permitted_path(&Path::new(".").join(path).to_string_lossy()) {
            Err(error) if error.code() == outside().code() => Err(outside()),
            other => other.map(drop),
        };
        permitted(&searched)?;
        let paths = matching_files(Path::new(pattern)).map_err(|error| refusal(pattern, &error))?;
        paths.iter().try_for_each(|path| permitted(path)).map(|()| paths)
    }
}

/// The first paragraph of what the command line would print.
fn misuse(usage: clap::Error) -> Error {
    let text = usage.to_string();
    let lines: Vec<_> =
        text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
    Error::new(1210, "HY000", format!("Incorrect arguments to read_file: {}", lines.join(" ")))
}

fn refusal(path: &str, error: &ReadError) -> Error {
    let hint =
        error.hint().map(|hint| format!(". {hint} Flags follow the path, as in read_file('x.csv', '--skip', 1)."));
    Error::new(29, "HY000", format!("File '{path}' cannot be read: {error}{}", hint.unwrap_or_default()))
}

impl VirtualTable for FileTable {
    fn schema(&self) -> Arc<Schema> {
        self.schema.clone()
    }

    fn read(&self, positions: &[usize], filters: &[Expr]) -> Result<Batches> {
        Ok(Box::new(self.read_parts(positions, filters)?.flatten()))
    }

    fn read_parts(&self, positions: &[usize], _: &[Expr]) -> Result<Parts> {
        let targets: Vec<_> = positions.iter().map(|position| self.targets[*position].clone()).collect();
        let path = self.path.clone();
        Ok(Box::new(self.source.parts(&targets).map(move |part| {
            let (path, batch) = (path.clone(), |rows: Rows| Batch { row_count: rows.len(), columns: rows.columns });
            Box::new(part.map(move |rows| rows.map(batch).map_err(|error| refusal(&path, &error)))) as Batches
        })))
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.source.estimated_rows()
    }
}
