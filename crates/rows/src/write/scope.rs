//! The columns that an expression in INSERT, UPDATE or a table's definition may name.

use std::ops::ControlFlow;

use coppice_dialect::bind::NamedColumn;
use coppice_dialect::parse::parse_expr;
use coppice_expr::{Error, Expr, Result};
use coppice_table::Schema;
use coppice_types::SqlType;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident};

/// What `VALUES(column)` calls the row that an INSERT could not add.
const NEW_ROW: &str = "#new";

/// Binds an expression that reads these columns, with the session's variables and the statement's parameters.
pub type BindScalar<'a> = dyn FnMut(&ast::Expr, &[NamedColumn<'_>]) -> Result<Expr> + 'a;

/// A column of the query or file that an INSERT reads.
#[derive(Clone, Debug)]
pub struct SourceColumn {
    pub ty: SqlType,
    /// The table and column that it shows, by which ON DUPLICATE KEY UPDATE may name it.
    pub shows: Option<(String, String)>,
    /// Whether it is there for ON DUPLICATE KEY UPDATE alone. Such columns come last.
    pub is_extra: bool,
}

pub struct Scope<'a> {
    schema: &'a Schema,
    columns: Vec<NamedColumn<'a>>,
    /// Where each of `columns` is in the row that expressions run on.
    places: Vec<usize>,
}

impl<'a> Scope<'a> {
    pub fn of_table(table: &'a str, schema: &'a Schema) -> Self {
        let mut scope = Self { schema, columns: Vec::new(), places: Vec::new() };
        for (position, column) in schema.columns.iter().enumerate() {
            scope.add(table, &column.name, &column.ty, position, false);
        }
        scope
    }

    /// Every column may be NULL, since NOT NULL is checked only when a row is complete.
    fn add(&mut self, table: &'a str, name: &'a str, ty: &SqlType, place: usize, needs_table: bool) {
        self.columns.push(NamedColumn { table, name, ty: ty.clone(), nullable: true, needs_table });
        self.places.push(place);
    }

    /// Adds, after the stored row, the row that clashed with it and then the source's row.
    pub(super) fn add_new_row(
        &mut self,
        alias: Option<&'a (String, Vec<String>)>,
        given: &[usize],
        source: &'a [SourceColumn],
    ) -> Result<()> {
        let (schema, start) = (self.schema, self.schema.stored_width());
        for (position, column) in schema.columns.iter().enumerate() {
            self.add(NEW_ROW, &column.name, &column.ty, start + position, true);
            if let Some((alias, _)) = alias.filter(|(_, names)| names.is_empty() && given.contains(&position)) {
                self.add(alias, &column.name, &column.ty, start + position, true);
            }
        }
        if let Some((alias, names)) = alias.filter(|(_, names)| !names.is_empty()) {
            if names.len() != given.len() {
                return Err(Error::new(1353, "HY000", "The alias of the new row has a different number of columns"));
            }
            for (name, position) in names.iter().zip(given) {
                self.add(alias, name, &schema.columns[*position].ty, start + position, false);
            }
        }
        for (index, column) in source.iter().enumerate() {
            let Some((table, name)) = &column.shows else { continue };
            if !self.columns.iter().any(|known| known.table == table && known.name == name) {
                self.add(
                    table,
                    name,
                    &column.ty,
                    start + schema.columns.len() + index,
                    schema.position_named(name).is_some(),
                );
            }
        }
        Ok(())
    }

    pub fn bind(&self, expr: &ast::Expr, bind: &mut BindScalar) -> Result<Expr> {
        let mut expr = expr.clone();
        let respell = |expr: &mut ast::Expr| match self.respelled(expr) {
            Ok(replacement) => {
                replacement.into_iter().for_each(|replacement| *expr = replacement);
                ControlFlow::Continue(())
            }
            Err(error) => ControlFlow::Break(error),
        };
        if let ControlFlow::Break(error) = ast::visit_expressions_mut(&mut expr, respell) {
            return Err(error);
        }
        Ok(bind(&expr, &self.columns)?.map_columns(|column| self.places[column]))
    }

    /// What `VALUES(column)` or `DEFAULT(column)` stands for.
    fn respelled(&self, expr: &ast::Expr) -> Result<Option<ast::Expr>> {
        let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr else {
            return Ok(None);
        };
        let column = match &list.args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(column)))] => column,
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::CompoundIdentifier(parts)))] => {
                &parts[parts.len() - 1]
            }
            _ => return Ok(None),
        };
        Ok(match (name.to_string().to_uppercase().as_str(), self.schema.position_named(&column.value)) {
            ("VALUES", _) => Some(qualified(NEW_ROW, &column.value)),
            ("DEFAULT", Some(position)) => {
                let column = &self.schema.columns[position];
                let sql = column.default_sql().or(column.nullable.then(|| "NULL".to_owned()));
                Some(parse_expr(&sql.ok_or_else(|| super::rules::no_default(column))?)?)
            }
            _ => None,
        })
    }
}

pub(super) fn qualified(table: &str, column: &str) -> ast::Expr {
    ast::Expr::CompoundIdentifier(vec![Ident::with_quote('`', table), Ident::with_quote('`', column)])
}

pub fn has_subquery(expr: &ast::Expr) -> bool {
    let is_subquery = |expr: &ast::Expr| match expr {
        ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    ast::visit_expressions(expr, is_subquery).is_break()
}

/// The value inside `LAST_INSERT_ID(value)` and true, or else `expr` and false.
pub(super) fn without_insert_id(expr: &ast::Expr) -> (&ast::Expr, bool) {
    if let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(value))] = &list.args[..]
        && name.to_string().eq_ignore_ascii_case("LAST_INSERT_ID")
    {
        return (value, true);
    }
    (expr, false)
}
