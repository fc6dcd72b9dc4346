//! The names of a file's columns, and how those of several files line up.

use std::collections::HashSet;

use super::COLUMNS_MAX;
use crate::ReadError;

/// Names match whatever their letter case and surrounding spaces.
pub fn names_match(left: &str, right: &str) -> bool {
    folded(left) == folded(right)
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The columns of all the files so far.
#[derive(Default)]
pub(super) struct Names {
    pub all: Vec<String>,
    /// For each column, whether its name is ours.
    pub is_unnamed: Vec<bool>,
    /// For each file, where it has each column.
    positions: Vec<Vec<Option<usize>>>,
}

impl Names {
    /// Unless the file `may_differ`, it must have the columns of those before it.
    pub fn add_file(&mut self, written: &[String], may_differ: bool) -> Result<(), ReadError> {
        let names = column_names(written)?;
        let mut unmatched: foldhash::HashMap<_, _> = names.iter().map(|name| folded(name)).zip(0..).collect();
        let mut positions: Vec<_> = self.all.iter().map(|name| unmatched.remove(&folded(name))).collect();
        let mut added: Vec<usize> = unmatched.into_values().collect();
        added.sort_unstable();
        let lacking = positions.iter().position(Option::is_none).map(|column| &self.all[column]);
        match lacking.or(added.first().map(|position| &names[*position])) {
            Some(name) if !may_differ && !self.positions.is_empty() => {
                return Err(ReadError::UnevenFiles(name.clone()));
            }
            _ if self.all.len() + added.len() > COLUMNS_MAX => return Err(ReadError::TooManyColumns),
            _ => {}
        }
        for position in added {
            self.all.push(names[position].clone());
            self.is_unnamed.push(written[position].trim().is_empty());
            positions.push(Some(position));
        }
        self.positions.push(positions);
        Ok(())
    }

    pub fn position(&self, file: usize, column: usize) -> Option<usize> {
        *self.positions[file].get(column)?
    }
}

fn column_names(written: &[String]) -> Result<Vec<String>, ReadError> {
    if written.len() > COLUMNS_MAX {
        return Err(ReadError::TooManyColumns);
    }
    let mut taken = HashSet::new();
    if let Some(name) = written.iter().find(|name| !name.trim().is_empty() && !taken.insert(folded(name))) {
        return Err(ReadError::RepeatedName(name.trim().to_owned()));
    }
    let generated = |position: usize| {
        let mut name = format!("column_{}", position + 1);
        while taken.contains(&name) {
            name.push('_');
        }
        name
    };
    let named = |(position, name): (usize, &String)| match name.trim() {
        "" => generated(position),
        name => name.to_owned(),
    };
    Ok(written.iter().enumerate().map(named).collect())
}
