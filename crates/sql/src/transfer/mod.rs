//! LOAD DATA, SELECT ... INTO OUTFILE, and files in FROM.
//!
//! Invariant: a client's SQL reaches a server's file only through `permitted_path`.

mod fields;
mod in_place;
mod load;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use coppice_dialect::parse::{LoadData, TextLayout};

use self::fields::Layout;
use crate::access::{Access, Privileges};
use crate::process::blocking;
use crate::{Error, Outcome, Result, Session, Summary};

/// A LOAD DATA LOCAL that waits for the client's file.
pub struct LocalLoad(Box<LoadData>);

impl LocalLoad {
    pub fn path(&self) -> &str {
        &self.0.path
    }
}

impl Session {
    pub(crate) fn load_data(&mut self, load: &LoadData) -> Result<Outcome> {
        self.require(&self.database_of(&load.table)?, Access::Insert)?;
        // The operator's files and the server's are the same.
        if load.local && !self.user.is_operator() {
            return Ok(Outcome::LocalFile(LocalLoad(Box::new(load.clone()))));
        }
        let unreadable = |error| Error::new(29, "HY000", format!("File '{}' cannot be read: {error}", load.path));
        let mut file = File::open(self.permitted_path(&load.path)?).map_err(unreadable)?;
        self.load_file(load, &mut file).map(Outcome::Done)
    }

    /// Completes the statement that gave `Outcome::LocalFile`.
    pub fn load_local(&mut self, LocalLoad(load): &LocalLoad, file: &mut (impl Read + Seek)) -> Result<Summary> {
        let mut summary = Summary::default();
        self.statement(b"LOAD DATA LOCAL", false, |session| {
            summary = blocking(|| session.load_file(load, file))?;
            Ok(Outcome::Done(summary.clone()))
        })?;
        Ok(summary)
    }

    pub(crate) fn select_into_file(&mut self, rows: Outcome, path: &str, layout: &TextLayout) -> Result<Outcome> {
        let (layout, target) = (Layout::new(layout)?, self.permitted_path(path)?);
        self.require_writable_server()?;
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::new(1086, "HY000", format!("File '{path}' already exists")),
            _ => Error::new(1, "HY000", format!("Can't create/write to file '{path}': {error}")),
        };
        let mut file = BufWriter::new(File::create_new(&target).map_err(failed)?);
        let (columns, mut line, mut affected_rows) = (rows.columns().cloned().unwrap_or_default(), Vec::new(), 0);
        let written = rows.for_each_row(|row| {
            affected_rows += 1;
            line.clear();
            layout.write_line(row.iter().zip(columns.iter().map(|column| &column.ty)), &mut line);
            file.write_all(&line).map_err(failed)
        });
        // Half a file would pass for the result, and stand in the way of another try.
        written.and_then(|()| file.flush().map_err(failed)).inspect_err(|_| _ = std::fs::remove_file(&target))?;
        Ok(Outcome::Done(Summary { affected_rows, ..Summary::default() }))
    }

    /// The path with its links followed. One refusal serves all paths outside, so that it tells nothing about them.
    fn permitted_path(&self, written: &str) -> Result<PathBuf> {
        if self.user.is_operator() {
            return Ok(written.into());
        }
        self.require_privileges(Privileges::FILE, None)?;
        let folders = self.user.limits().map_or(&[][..], |limits| &limits.file_folders);
        let path = Path::new(written);
        let resolved = match path.symlink_metadata() {
            Ok(_) => path.canonicalize().ok(),
            Err(_) => std::path::absolute(path)
                .ok()
                .and_then(|path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))),
        };
        // Repositories and accounts are not for SQL to read or plant, even if their folder is allowed.
        let is_ours = |path: &PathBuf| path.iter().any(|part| part.as_encoded_bytes().starts_with(b".coppice"));
        resolved
            .filter(|path| folders.iter().any(|folder| path.starts_with(folder)) && !is_ours(path))
            .ok_or_else(|| not_allowed(written))
    }
}

fn not_allowed(path: &str) -> Error {
    Error::new(1290, "HY000", format!("'{path}' is not in a folder that the server's --allow-files option names"))
}
