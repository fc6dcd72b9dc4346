//! What a table's definition does to each row written: defaults, generated columns, NOT NULL and CHECK.

use std::sync::Arc;

use coppice_dialect::parse::parse_expr;
use coppice_expr::{Context, Error, Expr, Result, store, store_nearest};
use coppice_table::{Column, Schema};
use coppice_types::{SqlType, Value};

use super::scope::{BindScalar, Scope};
use super::writer::Writer;

/// A schema with its expressions bound to the positions of a stored row.
#[derive(Debug)]
pub struct TableRules {
    pub database: String,
    pub name: String,
    pub schema: Arc<Schema>,
    /// By position. `None` where a row must be given a value.
    defaults: Vec<Option<Expr>>,
    pub(super) generated: Vec<(usize, Expr)>,
    pub(super) on_update: Vec<(usize, Expr)>,
    checks: Vec<(String, Expr)>,
    pub(super) auto_increment: Option<usize>,
}

impl TableRules {
    pub fn new(database: &str, name: &str, schema: &Arc<Schema>, bind: &mut BindScalar) -> Result<Self> {
        let scope = Scope::of_table(name, schema);
        let mut bind_text = |sql: &str| scope.bind(&parse_expr(sql)?, bind);
        let mut rules = Self {
            database: database.to_owned(),
            name: name.to_owned(),
            schema: schema.clone(),
            defaults: Vec::new(),
            generated: Vec::new(),
            on_update: Vec::new(),
            checks: Vec::new(),
            auto_increment: schema.columns.iter().position(|column| column.auto_increment),
        };
        for (position, column) in schema.columns.iter().enumerate() {
            let mut stored = |sql: &str| bind_text(sql).map(|expr| expr.assigned_to(&column.name, &column.ty));
            rules.defaults.push(match &column.default_sql() {
                Some(sql) => Some(stored(sql)?),
                None => implicit_default(column).map(|value| Expr::typed_literal(value, column.ty.clone())),
            });
            if let Some(generated) = &column.generated {
                rules.generated.push((position, stored(&generated.sql)?));
            }
            if let Some(sql) = &column.on_update {
                rules.on_update.push((position, stored(sql)?));
            }
        }
        for check in schema.checks.iter().filter(|check| check.enforced) {
            rules.checks.push((check.name.clone(), bind_text(&check.sql)?.condition()));
        }
        Ok(rules)
    }

    pub(super) fn position(&self, column: &str) -> Result<usize> {
        let unknown = || Error::new(1054, "42S22", format!("Unknown column '{column}' in 'field list'"));
        self.schema.position_named(column).ok_or_else(unknown)
    }

    /// Fails for a generated column, which takes no value but DEFAULT.
    pub(super) fn require_assignable(&self, position: usize) -> Result<()> {
        let Column { name, generated: Some(_), .. } = &self.schema.columns[position] else { return Ok(()) };
        let table = &self.name;
        let message = format!("The value specified for generated column '{name}' in table '{table}' is not allowed.");
        Err(Error::new(3105, "HY000", message))
    }

    pub(super) fn default(&self, position: usize) -> Result<&Expr> {
        self.defaults[position].as_ref().ok_or_else(|| no_default(&self.schema.columns[position]))
    }

    pub(super) fn default_value(&self, position: usize, row: &[Value], writer: &mut Writer) -> Result<Value> {
        match self.default(position) {
            Ok(default) => default.eval(row, &writer.context),
            Err(error) => self.zero_or(position, error, writer),
        }
    }

    /// IGNORE stores the type's zero where a value is missing.
    fn zero_or(&self, position: usize, error: Error, writer: &mut Writer) -> Result<Value> {
        match self.schema.columns[position].ty.zero() {
            Some(zero) => writer.tolerate(error).map(|()| zero),
            None => Err(error),
        }
    }

    /// A value of type `ty` as the column stores it.
    pub(super) fn fit(&self, position: usize, value: Value, ty: &SqlType, writer: &mut Writer) -> Result<Value> {
        let Column { name, ty: column_type, .. } = &self.schema.columns[position];
        let settings = writer.context.settings;
        let spare = writer.ignores_faults.then(|| value.clone());
        store(value, ty, column_type, &settings).or_else(|misfit| {
            let error = Error::misfit(&misfit, name, writer.tally.records);
            match spare.and_then(|value| store_nearest(value, ty, column_type, &settings).ok()) {
                Some(nearest) => writer.tolerate(error).map(|()| nearest),
                None => Err(error),
            }
        })
    }

    /// `expr`, ready for `assign`.
    pub(super) fn assignable(&self, position: usize, expr: Expr, ignores_faults: bool) -> Result<Expr> {
        self.require_assignable(position)?;
        let column = &self.schema.columns[position];
        Ok(if ignores_faults { expr } else { expr.assigned_to(&column.name, &column.ty) })
    }

    pub(super) fn assign(&self, position: usize, expr: &Expr, row: &mut [Value], writer: &mut Writer) -> Result<()> {
        let value = expr.eval(row, &writer.context)?;
        let fits = *expr.ty() == self.schema.columns[position].ty;
        row[position] = if fits { value } else { self.fit(position, value, expr.ty(), writer)? };
        Ok(())
    }

    pub(super) fn generate(&self, row: &mut [Value], context: &Context) -> Result<()> {
        for (position, expr) in &self.generated {
            row[*position] = expr.eval(row, context)?;
        }
        Ok(())
    }

    pub(super) fn require_values(&self, row: &mut [Value], writer: &mut Writer) -> Result<()> {
        for (position, column) in self.schema.columns.iter().enumerate() {
            if !column.nullable && row[position].is_null() {
                let error = Error::new(1048, "23000", format!("Column '{}' cannot be null", column.name));
                row[position] = self.zero_or(position, error, writer)?;
            }
        }
        Ok(())
    }

    /// False if IGNORE skips the row.
    pub(super) fn passes_checks(&self, row: &[Value], writer: &mut Writer) -> Result<bool> {
        for (name, check) in &self.checks {
            if check.eval(row, &writer.context)? == Value::Int(0) {
                let error = Error::new(3819, "HY000", format!("Check constraint '{name}' is violated."));
                return writer.tolerate(error).map(|()| false);
            }
        }
        Ok(true)
    }
}

fn implicit_default(column: &Column) -> Option<Value> {
    match column.ty {
        _ if column.nullable || column.auto_increment || column.generated.is_some() => Some(Value::Null),
        SqlType::Enum(_) => column.ty.zero(),
        _ => None,
    }
}

pub(super) fn no_default(column: &Column) -> Error {
    Error::new(1364, "HY000", format!("Field '{}' doesn't have a default value", column.name))
}
