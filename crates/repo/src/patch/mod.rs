//! The SQL that turns one version of a table into another. TIMESTAMP values are written in UTC.

mod rows;
mod schema;

use coppice_table::{Diff, Table};
use coppice_types::{SqlType, quote_identifier};

use crate::{Result, Root, TableDelta};

/// Each statement ends with a semicolon.
#[derive(Default)]
pub struct SchemaStatements {
    /// What makes room for the new rows.
    pub before_rows: Vec<String>,
    /// What the old rows might not satisfy: narrower types, NOT NULL, new keys and constraints.
    pub after_rows: Vec<String>,
}

impl TableDelta {
    /// A table whose old rows could not be found, as when its primary key changed, is dropped and made again.
    pub fn schema_statements(&self) -> Result<SchemaStatements> {
        if let Some((from, to)) = self.altered_in_place()? {
            return Ok(schema::alterations(from, to));
        }
        let drop = self.from.iter().map(|(name, _)| format!("DROP TABLE {};", quote_identifier(name)));
        let create = self.to.iter().map(|(name, table)| table.create_statement(name) + ";");
        Ok(SchemaStatements { before_rows: drop.chain(create).collect(), after_rows: Vec::new() })
    }

    /// The INSERT, UPDATE and DELETE statements to run between the two halves of `schema_statements`.
    pub fn data_statements(&self) -> Result<Box<dyn Iterator<Item = Result<String>> + Send>> {
        let Some((name, to)) = &self.to else { return Ok(Box::new(std::iter::empty())) };
        let diff = match self.altered_in_place()? {
            Some(((_, from), _)) if from.schema().columns == to.schema().columns => self.diff()?.clone(),
            Some(((_, from), _)) => Diff::new(Some(&schema::with_columns_of(from, to.schema())?), Some(to))?,
            None => Diff::new(None, Some(to))?,
        };
        rows::statements(name, to.schema().clone(), &diff)
    }

    /// The order in which to patch the tables: each after the one that gives up its name.
    pub fn in_patch_order(deltas: &[Self]) -> Vec<Self> {
        let (mut waiting, mut ordered) = (deltas.to_vec(), Vec::new());
        while !waiting.is_empty() {
            let holds = |delta: &Self, name: &str| delta.from.as_ref().is_some_and(|(old, _)| old == name);
            let is_free =
                |delta: &Self| holds(delta, delta.name()) || !waiting.iter().any(|other| holds(other, delta.name()));
            ordered.push(waiting.remove(waiting.iter().position(is_free).unwrap_or(0)));
        }
        ordered
    }

    /// What to run before and after the statements of all of these. No order of tables suits every foreign key.
    pub fn enclosing_statements(deltas: &[Self]) -> [Option<&'static str>; 2] {
        let mut tables = deltas.iter().flat_map(|delta| delta.from.iter().chain(&delta.to));
        let has_foreign_key = tables.any(|(_, table)| !table.schema().foreign_keys.is_empty());
        ["SET FOREIGN_KEY_CHECKS=0;", "SET FOREIGN_KEY_CHECKS=1;"].map(|sql| has_foreign_key.then_some(sql))
    }

    fn altered_in_place(&self) -> Result<Option<(&Named, &Named)>> {
        let Some((from, to)) = self.from.as_ref().zip(self.to.as_ref()) else { return Ok(None) };
        let diff = Diff::new(Some(&from.1.emptied()), Some(&to.1.emptied()))?;
        let (old, new) = (from.1.schema(), to.1.schema());
        let types =
            diff.pairs().iter().filter_map(|pair| Some((&old.columns[pair.from?].ty, &new.columns[pair.to?].ty)));
        let types: Vec<_> = types.collect();
        // With no key a row is found by its values, which a conversion may change.
        let keeps_values = |(old, new): &(&SqlType, &SqlType)| {
            old == new || (old.widens_to(new) && (new.is_integer() || new.is_text()))
        };
        let finds_rows = diff.matches_rows() && (!new.is_keyless() || types.iter().all(keeps_values));
        Ok((finds_rows && !types.is_empty()).then_some((from, to)))
    }
}

impl Root {
    /// The statements that turn these views into those of `to`, each after its view's name.
    pub fn view_statements(&self, to: &Self) -> Vec<(String, String)> {
        let old = self.views().filter(|(name, view)| to.view(name) != Some(view));
        let new = to.views().filter(|(name, view)| self.view(name) != Some(view));
        let drops = old.map(|(name, _)| (name.to_owned(), format!("DROP VIEW {};", quote_identifier(name))));
        drops.chain(new.map(|(name, view)| (name.to_owned(), view.create_statement(name) + ";"))).collect()
    }
}

type Named = (String, Table);
