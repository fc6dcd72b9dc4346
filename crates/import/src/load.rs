//! Writes the rows: in bulk, or one by one where only that can tell which of them to skip.

use std::collections::HashSet;

use arrow_array::UInt64Array;
use arrow_buffer::BooleanBuffer;
use coppice_formats::{Place, Places, ReadError, Source, Target};
use coppice_repo::{Error as RepoError, LoadCounts, LoadMode, Rule, Transaction, Violation};
use coppice_table::{Batch, Error as TableError, Table};
use coppice_types::{Value, value_at};

use crate::completion::Completer;
use crate::mapping::Mapping;
use crate::{Error, Report, Result};

pub(crate) struct Loader<'a> {
    pub transaction: &'a mut Transaction,
    pub name: &'a str,
    /// As it was before the import.
    pub table: &'a Table,
    pub mapping: &'a Mapping,
    pub mode: LoadMode,
    pub skips_faulty_rows: bool,
    pub is_cancelled: Option<&'a (dyn Fn() -> bool + Send + Sync)>,
}

impl Loader<'_> {
    pub fn run(mut self, source: &mut Source) -> Result<Report> {
        let loaded = self.in_bulk(source);
        let notices = source.take_notices();
        let report = match loaded {
            // A bulk load checks unique and foreign keys at its end, and stops at the first row that breaks one.
            Err(Error::Repository(RepoError::Violation(_))) if self.skips_faulty_rows => self.one_by_one(source)?,
            Err(Error::Repository(RepoError::Violation(violation))) => {
                let place = self.find(&violation, source)?;
                let error = Error::from(RepoError::Violation(violation));
                return Err(place.into_iter().fold(error, Error::at));
            }
            other => other?,
        };
        Ok(Report { notices, ..report })
    }

    fn in_bulk(&mut self, source: &mut Source) -> Result<Report> {
        let mut completer = Completer::new(self.table, self.name, self.mapping, self.mode)?;
        let defaults = completer.leave_to_load()?;
        let positions = if defaults.is_some() {
            self.mapping.positions.clone()
        } else {
            (0..self.table.schema().columns.len()).collect()
        };
        let mut load = self.transaction.begin_load(self.name, self.mode, &positions)?;
        load.set_defaults(defaults.unwrap_or_default());
        if self.skips_faulty_rows {
            load.skip_faulty_rows();
        }
        let places = &source.places();
        let mut skipped = self.read(source, completer, |_, batch, origins| {
            let columns = positions.iter().map(|position| batch.columns[*position].clone()).collect();
            load.push(Batch { columns, ..batch }, Some(origins)).map_err(|error| placed(error, places))
        })?;
        let LoadCounts { added, modified, removed, unchanged, skipped: left_out } =
            match self.transaction.finish_load(self.name, load) {
                Err(RepoError::Table(error)) => return Err(placed(error, places)),
                counts => counts?,
            };
        skipped.extend(left_out.into_iter().map(|error| placed(error, places)));
        Ok(Report { added, modified, removed, unchanged, skipped, ..Report::default() })
    }

    /// Hands the whole rows that are sound by themselves to `write`. Gives the others' errors, if they are skipped.
    fn read(
        &mut self,
        source: &mut Source,
        mut completer: Completer<'_>,
        mut write: impl FnMut(&mut Self, Batch, UInt64Array) -> Result<()>,
    ) -> Result<Vec<Error>> {
        let (mut skipped, places) = (Vec::new(), source.places());
        source.read(&self.mapping.targets, |rows| {
            if self.is_cancelled.is_some_and(|is_cancelled| is_cancelled()) {
                return Err(Error::Interrupted);
            }
            let origins = rows.origins();
            skipped.extend(rows.skipped.into_iter().map(|fault| Error::from(ReadError::from(fault))));
            let (batch, faults) = completer.complete(rows.columns, origins.len(), self.transaction)?;
            if faults.is_empty() {
                return write(self, batch, origins);
            }
            let sound: BooleanBuffer =
                (0..batch.row_count).map(|row| faults.binary_search_by_key(&row, |(row, _)| *row).is_err()).collect();
            skipped.extend(faults.into_iter().map(|(row, error)| error.at(places.at(origins.value(row)))));
            if !self.skips_faulty_rows {
                return Err(skipped.swap_remove(0));
            }
            write(
                self,
                batch.filter(&sound)?,
                sound.set_indices().map(|row| origins.value(row)).collect::<Vec<_>>().into(),
            )
        })?;
        Ok(skipped)
    }

    fn one_by_one(&mut self, source: &mut Source) -> Result<Report> {
        let (mut report, mut written, places) = (Report::default(), HashSet::new(), source.places());
        if self.mode == LoadMode::Replace {
            let all: Vec<_> = (0..self.table.schema().columns.len()).collect();
            let nothing = self.transaction.begin_load(self.name, LoadMode::Replace, &all)?;
            report.removed = self.transaction.finish_load(self.name, nothing)?.removed;
        }
        let completer = Completer::new(self.table, self.name, self.mapping, self.mode)?;
        let skipped = self.read(source, completer, |loader, batch, origins| {
            for (row, origin) in origins.values().iter().enumerate() {
                let before = loader.transaction.savepoint();
                match loader.write_row(batch.row(row), &mut written, &mut report) {
                    Err(
                        error @ (RepoError::DuplicateKey { .. }
                        | RepoError::Violation(_)
                        | RepoError::RowIsReferenced { .. }
                        | RepoError::Table(TableError::Null { .. })),
                    ) => {
                        loader.transaction.roll_back_to(&before);
                        report.skipped.push(Error::from(error).at(places.at(*origin)));
                    }
                    other => other?,
                }
            }
            Ok(())
        })?;
        report.skipped.extend(skipped);
        Ok(report)
    }

    /// `written` has the keys of the file's rows so far: another row with one of them is a duplicate, not an update.
    fn write_row(
        &mut self,
        row: Vec<Value>,
        written: &mut HashSet<Vec<u8>>,
        report: &mut Report,
    ) -> Result<(), RepoError> {
        let key = (self.mode == LoadMode::Upsert && !self.table.schema().is_keyless()).then(|| self.table.key_of(&row));
        let old =
            key.as_ref().filter(|key| !written.contains(*key)).map(|key| self.transaction.lock_row(self.name, key));
        let count = match old.transpose()?.flatten() {
            Some(old) if *old == row => &mut report.unchanged,
            Some(old) => self.transaction.update_row(self.name, &old, row).map(|()| &mut report.modified)?,
            None => self.transaction.insert_row(self.name, row).map(|()| &mut report.added)?,
        };
        *count += 1;
        written.extend(key);
        Ok(())
    }

    /// The last row of the file with the values that break a unique or foreign key.
    fn find(&self, violation: &Violation, source: &mut Source) -> Result<Option<Place>> {
        let positions = match &violation.rule {
            Rule::Unique(index) => self.table.schema().positions(&index.columns),
            Rule::ForeignKey(key) => self.table.schema().positions(&key.columns),
            Rule::NotNull(_) | Rule::Check(_) => return Ok(None),
        };
        let target = |position| {
            Some(self.mapping.targets[self.mapping.positions.iter().position(|given| given == position)?].clone())
        };
        let Some(targets) = positions.iter().map(target).collect::<Option<Vec<Target>>>() else { return Ok(None) };
        let mut found = None;
        source.read(&targets, |rows| {
            let matches = |row: &usize| {
                rows.columns.iter().zip(&positions).all(|(column, at)| value_at(column, *row) == violation.row[*at])
            };
            found = (0..rows.len()).rfind(matches).map(|row| rows.origins().value(row)).or(found);
            Ok::<_, Error>(())
        })?;
        Ok(found.map(|origin| source.places().at(origin)))
    }
}

fn placed(error: TableError, places: &Places) -> Error {
    match error {
        TableError::DuplicateKey { origin: Some(origin), .. } | TableError::Null { origin: Some(origin), .. } => {
            Error::from(error).at(places.at(origin))
        }
        _ => error.into(),
    }
}
