//! Which of a file's columns is which of a table's.

use coppice_formats::{Source, Target, names_match};
use coppice_table::{Column, Schema};

use crate::{Error, Result};

pub(crate) struct Mapping {
    pub targets: Vec<Target>,
    /// The table's position for each target.
    pub positions: Vec<usize>,
    /// Columns of the file that the table lacks.
    pub unused: Vec<usize>,
    /// Positions that the file lacks. Generated columns are in neither list: they are always computed.
    pub absent: Vec<usize>,
}

impl Mapping {
    pub fn new(names: &[String], schema: &Schema) -> Result<Self> {
        let is_unused =
            |column: &usize| !schema.columns.iter().any(|stored| names_match(&stored.name, &names[*column]));
        let unused = (0..names.len()).filter(is_unused).collect();
        let mut mapping = Self { targets: Vec::new(), positions: Vec::new(), unused, absent: Vec::new() };
        for (position, stored) in schema.columns.iter().enumerate().filter(|(_, stored)| stored.generated.is_none()) {
            let is_needed =
                schema.primary_key.contains(&stored.id) && !stored.auto_increment && stored.default.is_none();
            match names.iter().position(|name| names_match(name, &stored.name)) {
                Some(column) => {
                    mapping.targets.push(Target {
                        column,
                        ty: stored.ty.clone(),
                        nullable: stored.nullable || stored.auto_increment,
                    });
                    mapping.positions.push(position);
                }
                // An empty JSON file has no columns at all.
                None if is_needed && !names.is_empty() => return Err(missing_key(&stored.name, names)),
                None => mapping.absent.push(position),
            }
        }
        if mapping.targets.is_empty() && !names.is_empty() {
            return Err(Error::NoColumnMatches(names.to_vec()));
        }
        Ok(mapping)
    }
}

pub(crate) fn infer_schema(source: &mut Source, primary_key: &[String]) -> Result<Schema> {
    // A misspelt key should not wait for a pass over the file.
    key_positions(primary_key, source.names())?;
    let targets = source.infer_columns()?;
    schema_of(
        targets.into_iter().map(|target| Column::new(&source.names()[target.column], target.ty)).collect(),
        primary_key,
    )
}

pub(crate) fn schema_of(columns: Vec<Column>, primary_key: &[String]) -> Result<Schema> {
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    Ok(Schema::new(columns, &key_positions(primary_key, &names)?))
}

pub(crate) fn key_positions(primary_key: &[String], names: &[String]) -> Result<Vec<usize>> {
    let position =
        |key: &String| names.iter().position(|name| names_match(name, key)).ok_or_else(|| missing_key(key, names));
    primary_key.iter().map(position).collect()
}

fn missing_key(name: &str, found: &[String]) -> Error {
    Error::MissingKeyColumn { name: name.trim().to_owned(), found: found.to_vec() }
}
