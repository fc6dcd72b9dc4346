//! Reads the model from its tables. Columns are found by name, so people may add their own and change their types.

use std::str::FromStr;

use coppice_experiments::model::{
    Domain, Experiment, Group, GroupValue, Layer, Parameter, Table, Target, WhitelistEntry,
};
use coppice_experiments::{HashVersion, Image, Model, Problem, Problems};
use coppice_repo::{Revision, Root};
use coppice_table::Schema;
use coppice_types::Value;

use crate::{Error, Result, parse_seconds};

/// The image is named for the commit, or else WORKING or STAGED.
pub fn compile(revision: &Revision) -> Result<Image> {
    if !Table::ALL.iter().any(|table| revision.root.contains(table.word())) {
        return Err(Error::NoTables(revision.name.clone()));
    }
    let name = revision.commit.as_ref().map_or_else(|| revision.name.to_uppercase(), |commit| commit.id().to_string());
    Ok(read_model(&revision.root)?.compile(&name)?)
}

fn read_model(root: &Root) -> Result<Model> {
    let mut tables = Tables { root, problems: Vec::new() };
    let model = Model {
        parameters: tables.read(Table::Parameters, &["name"], |row| {
            Ok(Parameter { name: row.text("name")?, ty: row.word("type")?, default_value: row.text("default_value")? })
        })?,
        layers: tables.read(Table::Layers, &["name"], |row| {
            Ok(Layer {
                name: row.text("name")?,
                domain: row.optional("domain", Cells::text)?,
                kind: row.word("kind")?,
                hash_key: row.text("hash_key")?,
                seed: row.optional("seed", Cells::text)?,
                hash_version: row.hash_version()?,
            })
        })?,
        domains: tables.read(Table::Domains, &["name"], |row| {
            Ok(Domain { name: row.text("name")?, layer: row.text("layer")?, buckets: row.buckets()? })
        })?,
        experiments: tables.read(Table::Experiments, &["name"], |row| {
            Ok(Experiment {
                name: row.text("name")?,
                layer: row.text("layer")?,
                buckets: row.buckets()?,
                traffic: row.number("traffic")?,
                starts_at: row.optional("starts_at", Cells::time)?,
                ends_at: row.optional("ends_at", Cells::time)?,
                hash_key: row.optional("hash_key", Cells::text)?,
                seed: row.optional("seed", Cells::text)?,
                hash_version: row.hash_version()?,
            })
        })?,
        groups: tables.read(Table::Groups, &["experiment", "name"], |row| {
            Ok(Group {
                experiment: row.text("experiment")?,
                name: row.text("name")?,
                position: row.integer("position")?,
                weight: row.optional("weight", Cells::number)?,
            })
        })?,
        values: tables.read(Table::Values, &["experiment", "group_name", "parameter"], |row| {
            Ok(GroupValue {
                experiment: row.text("experiment")?,
                group: row.text("group_name")?,
                parameter: row.text("parameter")?,
                value: row.text("value")?,
            })
        })?,
        targets: tables.read(Table::Targets, &["experiment", "attribute", "operator"], |row| {
            Ok(Target {
                experiment: row.text("experiment")?,
                attribute: row.text("attribute")?,
                operator: row.word("operator")?,
                value: row.text("value")?,
            })
        })?,
        whitelist: tables.read(Table::Whitelist, &["experiment", "unit"], |row| {
            let (experiment, unit) = (row.text("experiment")?, row.text("unit")?);
            Ok(WhitelistEntry { experiment, unit, group: row.text("group_name")? })
        })?,
    };
    if tables.problems.is_empty() { Ok(model) } else { Err(Problems(tables.problems).into()) }
}

struct Tables<'a> {
    root: &'a Root,
    problems: Vec<Problem>,
}

impl Tables<'_> {
    /// `key` has the columns that name a row in a problem.
    fn read<T>(&mut self, name: Table, key: &[&str], convert: impl Fn(&Cells) -> Result<T, Misfit>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        let Some(table) = self.root.table(name.word())? else {
            self.problems.push(Problem::new(name, &[], "the table is missing"));
            return Ok(rows);
        };
        for batch in table.sorted_batches(&(0..table.schema().columns.len()).collect::<Vec<_>>())? {
            let batch = batch?;
            for cells in (0..batch.row_count).map(|row| Cells { schema: table.schema(), values: batch.row(row) }) {
                match convert(&cells) {
                    Ok(row) => rows.push(row),
                    Err(Misfit::Cell(message)) => {
                        let key: Vec<_> = key.iter().map(|column| cells.text(column).unwrap_or_default()).collect();
                        self.problems.push(Problem { table: name, key, message });
                    }
                    Err(Misfit::NoColumn(column)) => {
                        self.problems.push(Problem::new(name, &[], format_args!("column {column} is missing")));
                        return Ok(rows);
                    }
                }
            }
        }
        Ok(rows)
    }
}

enum Misfit {
    NoColumn(String),
    Cell(String),
}

struct Cells<'a> {
    schema: &'a Schema,
    values: Vec<Value>,
}

impl Cells<'_> {
    fn value(&self, column: &str) -> Result<&Value, Misfit> {
        self.schema.position_named(column).map(|at| &self.values[at]).ok_or_else(|| Misfit::NoColumn(column.to_owned()))
    }

    fn text(&self, column: &str) -> Result<String, Misfit> {
        match self.value(column)? {
            Value::Null => Err(Misfit::Cell(format!("{column} is NULL"))),
            value => Ok(value.to_string()),
        }
    }

    /// Empty text, which spreadsheets give for an empty cell, counts as NULL.
    fn optional<T>(&self, column: &str, read: fn(&Self, &str) -> Result<T, Misfit>) -> Result<Option<T>, Misfit> {
        let value = self.value(column)?;
        (!value.is_null() && value.as_str() != Some("")).then(|| read(self, column)).transpose()
    }

    /// `parse` fails with what was expected.
    fn parsed<T>(&self, column: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Misfit> {
        let text = self.text(column)?;
        parse(text.trim()).map_err(|wanted| Misfit::Cell(format!("{column} is '{text:.128}', and must be {wanted}")))
    }

    fn word<T: FromStr<Err = String>>(&self, column: &str) -> Result<T, Misfit> {
        self.parsed(column, str::parse)
    }

    fn integer(&self, column: &str) -> Result<i64, Misfit> {
        self.parsed(column, |text| text.parse().map_err(|_| "an integer".to_owned()))
    }

    fn number(&self, column: &str) -> Result<f64, Misfit> {
        self.parsed(column, |text| text.parse().map_err(|_| "a number".to_owned()))
    }

    fn time(&self, column: &str) -> Result<i64, Misfit> {
        self.parsed(column, |text| parse_seconds(text).ok_or_else(|| "a time".to_owned()))
    }

    fn hash_version(&self) -> Result<HashVersion, Misfit> {
        let version = |text: &str| text.parse().ok().and_then(HashVersion::numbered).ok_or_else(|| "1 or 2".to_owned());
        self.parsed("hash_version", version)
    }

    fn buckets(&self) -> Result<std::ops::Range<i64>, Misfit> {
        Ok(self.integer("bucket_start")?..self.integer("bucket_end")?)
    }
}
