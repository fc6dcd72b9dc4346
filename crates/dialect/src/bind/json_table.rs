//! JSON_TABLE: a lateral table with a row for each place in a document.

use coppice_expr::{Error, JsonCell, JsonColumn, JsonFallback, JsonRows, Result};
use coppice_types::{IntSize, SqlType};
use sqlparser::ast::{self, JsonTableColumn, JsonTableColumnErrorHandling as Handling, ValueWithSpan};

use super::from::Joined;
use super::names::Scope;
use super::{Binder, Label, Rows};
use crate::parse::parse_column_type;
use crate::plan::{Node, Plan};

impl Binder<'_> {
    pub(super) fn json_table(
        &mut self,
        document: &ast::Expr,
        (path, columns): (&ValueWithSpan, &[JsonTableColumn]),
        alias: Option<&ast::TableAlias>,
    ) -> Result<Joined> {
        let alias = alias.ok_or_else(|| Error::new(3667, "42000", "Every table function must have an alias."))?;
        self.is_cacheable = false;
        self.block().scope = self.block().preceding.clone();
        let document = self.expr(document);
        self.block().scope = Scope::default();
        let (mut input, mut cells) = (Plan::unit(), Vec::new());
        let document = self.attach(&mut input, &document?)?;
        let lines = self.json_rows(path, columns, &mut cells)?.lines_of(document)?;
        let plan = Plan::new(Node::Lines(lines), vec![input], vec![self.ids.field(SqlType::LONGTEXT, false)]);
        let labels = cells.iter().map(|cell| Label { name: cell.name.clone(), origin: None }).collect();
        let (line, settings) = (plan.last_column(), self.catalog.settings());
        let values =
            cells.into_iter().enumerate().map(|(position, cell)| cell.in_line(line.clone(), position, settings));
        let plan = plan.project(values.collect::<Result<_>>()?, &mut self.ids);
        Ok(Joined::of(Rows { plan, labels }.aliased(alias)?, None, &alias.name.value))
    }

    /// Adds a cell for each column, nested ones included.
    fn json_rows(
        &mut self,
        path: &ValueWithSpan,
        columns: &[JsonTableColumn],
        cells: &mut Vec<JsonCell>,
    ) -> Result<JsonRows> {
        let mut rows = JsonRows { path: self.text_literal(&path.value)?, columns: Vec::new() };
        for column in columns {
            rows.columns.push(match column {
                JsonTableColumn::Nested(nested) => {
                    JsonColumn::Nested(self.json_rows(&nested.path, &nested.columns, cells)?)
                }
                JsonTableColumn::ForOrdinality(name) => {
                    let ty = SqlType::Int { size: IntSize::Regular, unsigned: true };
                    cells.push(JsonCell {
                        name: name.value.clone(),
                        ty,
                        on_empty: JsonFallback::Null,
                        on_error: JsonFallback::Null,
                    });
                    JsonColumn::Ordinal
                }
                JsonTableColumn::Named(named) => {
                    cells.push(JsonCell {
                        name: named.name.value.clone(),
                        ty: parse_column_type(&named.name.value, &named.r#type.to_string())?,
                        on_empty: self.json_fallback(named.on_empty.as_ref())?,
                        on_error: self.json_fallback(named.on_error.as_ref())?,
                    });
                    let path = self.text_literal(&named.path.value)?;
                    if named.exists { JsonColumn::Exists(path) } else { JsonColumn::Value(path) }
                }
            });
        }
        Ok(rows)
    }

    fn json_fallback(&mut self, handling: Option<&Handling>) -> Result<JsonFallback> {
        Ok(match handling {
            None | Some(Handling::Null) => JsonFallback::Null,
            Some(Handling::Default(text)) => JsonFallback::Default(self.text_literal(&text.value)?),
            Some(Handling::Error) => JsonFallback::Error,
        })
    }
}
