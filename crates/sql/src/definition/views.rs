//! Creates and drops views.

use coppice_dialect::parse::TableName;
use coppice_dialect::plan::BoundQuery;
use coppice_repo::View;
use coppice_rows::sql_error;
use coppice_types::quote_identifier;
use itertools::Itertools;
use sqlparser::ast::{Query, SelectItem};

use super::{NAME_CHARACTERS_MAX, check_table_name, table_exists};
use crate::access::Access;
use crate::session::Sight;
use crate::{Error, Result, Session};

impl Session {
    pub(super) fn create_view(
        &mut self,
        view: &TableName,
        columns: &[String],
        query: &Query,
        sql: &str,
        or_replace: bool,
    ) -> Result<()> {
        let database = self.database_of(view)?;
        check_table_name(&view.name)?;
        self.writable(&database, Access::Create)?;
        let root = self.root(&database, Sight::Latest)?;
        match (root.contains(&view.name), root.view(&view.name)) {
            (true, _) if !or_replace => return Err(table_exists(&view.name)),
            (true, None) => return Err(not_a_view(&database, view)),
            (true, Some(_)) => self.require(&database, Access::Drop)?,
            (false, _) => {}
        }
        // Its names are those of its own database, as they will be when it is read.
        let current = self.database().map(str::to_owned);
        self.set_database(Some(database.clone()));
        let bound = self.bind(query, &[], Sight::Latest);
        self.set_database(current);
        let (bound, _) = bound?;
        let stored = View { sql: with_fixed_columns(query, sql, &bound), columns: column_names(columns, &bound)? };
        self.writable(&database, Access::Create)?.set_view(&view.name, Some(stored)).map_err(sql_error)?;
        // A view that replaces another may now read itself.
        let reader = format!("SELECT 1 FROM {}.{}", quote_identifier(&database), quote_identifier(&view.name));
        self.bind(&*coppice_dialect::parse::parse_query(&reader)?, &[], Sight::Latest).map(drop)
    }

    pub(super) fn drop_view(&mut self, view: &TableName, if_exists: bool) -> Result<()> {
        let database = self.database_of(view)?;
        self.writable(&database, Access::Drop)?;
        let root = self.root(&database, Sight::Latest)?;
        match root.view(&view.name) {
            Some(_) => self.writable(&database, Access::Drop)?.set_view(&view.name, None).map_err(sql_error),
            None if root.contains(&view.name) => self.fail_unless(if_exists, not_a_view(&database, view)),
            None => self
                .fail_unless(if_exists, Error::new(1051, "42S02", format!("Unknown table '{database}.{}'", view.name))),
        }
    }
}

fn not_a_view(database: &str, view: &TableName) -> Error {
    Error::new(1347, "HY000", format!("'{database}.{}' is not VIEW", view.name))
}

/// Empty where the query's own names serve.
fn column_names(declared: &[String], query: &BoundQuery) -> Result<Vec<String>> {
    if !declared.is_empty() && declared.len() != query.columns.len() {
        return Err(Error::new(
            1353,
            "HY000",
            "The view's SELECT and its list of column names have different column counts",
        ));
    }
    let own: Vec<_> = query.columns.iter().map(|column| column.name.clone()).collect();
    let usable = |(index, name): (usize, &String)| match name.chars().count() {
        1..=NAME_CHARACTERS_MAX => name.clone(),
        _ => format!("Name_exp_{}", index + 1),
    };
    let names: Vec<_> =
        if declared.is_empty() { own.iter().enumerate().map(usable).collect() } else { declared.to_vec() };
    if let Some(name) = names.iter().duplicates_by(|name| name.to_lowercase()).next() {
        return Err(Error::new(1060, "42S21", format!("Duplicate column name '{name}'")));
    }
    Ok(if names == own { Vec::new() } else { names })
}

/// As in MySQL, `*` stands for the columns that there are now.
fn with_fixed_columns(query: &Query, sql: &str, bound: &BoundQuery) -> String {
    let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    let names = bound.columns.iter().map(|column| quote_identifier(&column.name)).join(", ");
    let has_star = query.body.as_select().is_some_and(|select| select.projection.iter().any(is_star));
    match sql.split_once('*') {
        _ if !has_star || !bound.columns.iter().map(|column| column.name.to_lowercase()).all_unique() => sql.to_owned(),
        Some((select, rest)) if select.trim().eq_ignore_ascii_case("SELECT") && !rest.trim_start().starts_with(',') => {
            format!("{select}{names}{rest}")
        }
        _ => format!("SELECT {names} FROM ({sql}) AS `source`"),
    }
}
