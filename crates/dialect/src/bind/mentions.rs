//! Where the stored text of a view or an expression names tables and columns, so that it can follow their renames.

use std::ops::Range;

use coppice_expr::{Expr, Result};
use coppice_table::{Schema, same_name};
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Span;

use super::stored::{NoSession, stored_columns};
use super::{Binder, Catalog};
use crate::parse::{DEPTH_MAX, extents_of, parse_expr, parse_query, with_stack_for};

/// One name in a text.
pub struct Mention<Place = Range<usize>> {
    /// In bytes.
    pub place: Place,
    /// Empty in an expression.
    pub table: String,
    /// The column's position, unless it is the table that is named.
    pub column: Option<usize>,
    /// Whether the rest of the text knows it by this name, so that under another it needs an alias.
    pub is_label: bool,
}

/// Also gives the names of its columns. Mentions within other views are left out.
pub fn mentions_in_query(sql: &str, catalog: &mut dyn Catalog) -> Result<(Vec<Mention>, Vec<String>)> {
    let (query, mut labels) = (parse_query(sql)?, Vec::new());
    let found = mentions(sql, catalog, |binder| binder.query(&query).map(|rows| labels = rows.labels))?;
    Ok((found, labels.into_iter().map(|label| label.name).collect()))
}

pub fn mentions_in_stored_expr(sql: &str, schema: &Schema) -> Result<Vec<Mention>> {
    let expr = parse_expr(sql)?;
    mentions(sql, &mut NoSession, |binder| binder.lone_expr(&expr, &stored_columns("", schema)).map(drop))
}

fn mentions(
    sql: &str,
    catalog: &mut dyn Catalog,
    bind: impl FnOnce(&mut Binder) -> Result<()>,
) -> Result<Vec<Mention>> {
    let mut binder = Binder { mentions: Some(Vec::new()), ..Binder::new(catalog, &[]) };
    with_stack_for((sql.len() / 2).min(DEPTH_MAX), || bind(&mut binder))?;
    let mut found = binder.mentions.unwrap_or_default();
    found.sort_by_key(|mention| mention.place);
    found.dedup_by_key(|mention| mention.place);
    let places = extents_of(sql, found.iter().map(|mention| mention.place))?;
    let placed = |(Mention { table, column, is_label, .. }, place)| Mention { place, table, column, is_label };
    Ok(found.into_iter().zip(places).map(placed).collect())
}

impl Binder<'_> {
    fn own_mentions(&mut self) -> Option<&mut Vec<Mention<Span>>> {
        self.mentions.as_mut().filter(|_| self.environment.view_depth == 0)
    }

    pub(super) fn mention_table(&mut self, name: &Ident, has_alias: bool) {
        if let Some(mentions) = self.own_mentions() {
            mentions.push(Mention { place: name.span, table: name.value.clone(), column: None, is_label: !has_alias });
        }
    }

    /// `value` is what `written` was found to mean.
    pub(super) fn mention_column(&mut self, written: &Ident, value: &Expr) {
        let Some(id) = value.as_column().filter(|_| self.own_mentions().is_some()) else { return };
        let name = self.environment.blocks.iter().rev().find_map(|block| block.scope.with_id(id));
        let Some(name) = name.filter(|name| same_name(&name.label.name, &written.value)) else { return };
        let (table, position) = match &name.label.origin {
            // Through a derived table or a view, the name is that one's to keep.
            Some(origin) if name.database.is_some() && name.table.as_ref() == Some(&origin.alias) => {
                (self.slots[origin.slot].name.clone(), origin.position)
            }
            None if self.environment.database.is_none() => (String::new(), id),
            _ => return,
        };
        let mention = Mention { place: written.span, table, column: Some(position), is_label: false };
        self.mentions.get_or_insert_default().push(mention);
    }

    /// The column that was named last is a whole select item, with no alias.
    pub(super) fn mention_label(&mut self, written: &Ident) {
        let last = self.own_mentions().and_then(|mentions| mentions.last_mut());
        last.into_iter().for_each(|mention| mention.is_label |= mention.place == written.span);
    }
}
