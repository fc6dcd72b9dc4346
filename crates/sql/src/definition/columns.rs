//! Adds, changes and drops the columns of a schema.

use coppice_dialect::bind::ROW_NUMBER_COLUMN;
use coppice_dialect::bind::bind_stored_expr;
use coppice_dialect::parse::{Alteration, ColumnDefault, ColumnDefinition, Placement};
use coppice_expr::{Context, Settings};
use coppice_table::{Column, Schema, same_name};
use coppice_types::{SqlType, Value, quote_string, sql_literal, write_text};

use super::check_name;
use super::edit::{Edit, names_in};
use crate::{Error, Result};

fn invalid_default(column: &Column) -> Error {
    Error::new(1067, "42000", format!("Invalid default value for '{}'", column.name))
}

/// Whether `now` is CURRENT_TIMESTAMP with the digits of a column that can hold it.
fn suits_now(column: &Column, now: &str) -> bool {
    let digits = now.bytes().find(u8::is_ascii_digit).map_or(0, |digit| digit - b'0');
    matches!(column.ty, SqlType::DateTime(own) | SqlType::Timestamp(own) if own == digits)
}

/// The value that a column stores for an expression that reads no row.
fn constant(column: &Column, sql: &str, settings: Settings) -> Result<Value> {
    let expr = bind_stored_expr("", &Schema::default(), sql)?;
    expr.assigned_to(&column.name, &column.ty).eval(&[], &Context::new(settings, &[]))
}

/// As SHOW CREATE TABLE writes a default: in quotes, even if it is a number.
fn default_text(value: &Value, ty: &SqlType) -> String {
    let mut text = Vec::new();
    write_text(value, ty, &mut text);
    match (value, String::from_utf8(text)) {
        (Value::UInt(bits), _) if matches!(ty, SqlType::Bit(_)) => format!("b'{bits:b}'"),
        (_, Ok(text)) if !ty.is_binary() || !text.contains(char::is_control) => quote_string(&text),
        _ => sql_literal(value, ty),
    }
}

impl Edit<'_> {
    /// `original` is the schema before the statement, whose names RENAME and CHANGE go by.
    pub(super) fn change_column(&mut self, change: &Alteration, original: &Schema) -> Result<()> {
        match change {
            Alteration::AddColumn(definition, placement) => {
                let mut column = self.defined(definition, Column::new("", SqlType::Null))?;
                self.fill(&mut column)?;
                self.place(column, placement.as_ref(), self.schema.columns.len())?;
            }
            Alteration::ChangeColumn { old_name, column, placement } => {
                let position = self.position(old_name, original)?;
                self.rename(position, &column.name)?;
                let old = self.schema.columns.remove(position);
                let new = self.defined(column, old.clone())?;
                if self.has_rows && new.generated.is_some() && (new.generated != old.generated || new.ty != old.ty) {
                    self.computed.push(new.id);
                }
                self.place(new, placement.as_ref(), position)?;
            }
            Alteration::RenameColumn { from, to } => self.rename(self.position(from, original)?, to)?,
            Alteration::DropColumn(name) => self.drop_column(name)?,
            Alteration::SetDefault { column, default } => {
                let position = self.position(column, original)?;
                self.schema.columns[position].default =
                    self.default_of(&self.schema.columns[position], default.as_ref())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn position(&self, name: &str, original: &Schema) -> Result<usize> {
        let as_it_was = original.position_named(name).and_then(|at| self.schema.position(original.columns[at].id));
        let unknown = || Error::new(1054, "42S22", format!("Unknown column '{name}' in '{}'", self.table));
        as_it_was.or_else(|| self.schema.position_named(name)).ok_or_else(unknown)
    }

    fn place(&mut self, column: Column, placement: Option<&Placement>, otherwise: usize) -> Result<()> {
        let position = match placement {
            None => otherwise,
            Some(Placement::First) => 0,
            Some(Placement::After(name)) => self.position(name, &self.schema)? + 1,
        };
        self.schema.columns.insert(position, column);
        Ok(())
    }

    /// `base` gives what a definition does not: the id and the fill.
    fn defined(&mut self, definition: &ColumnDefinition, base: Column) -> Result<Column> {
        let ColumnDefinition { name, ty, nullable, default, on_update, generated, auto_increment, comment } =
            definition.clone();
        check_column_name(&name)?;
        if nullable == Some(true) {
            self.declared_nullable.push(base.id);
        }
        let nullable = nullable.unwrap_or(true) && !auto_increment && !self.schema.primary_key.contains(&base.id);
        let mut column =
            Column { name, ty, nullable, default: None, on_update, generated, auto_increment, comment, ..base };
        if auto_increment && !matches!(column.ty, SqlType::Int { .. } | SqlType::Boolean) {
            return Err(Error::new(1063, "42000", format!("Incorrect column specifier for column '{}'", column.name)));
        }
        if column.generated.is_some() && (default.is_some() || auto_increment || column.on_update.is_some()) {
            return Err(Error::new(
                1221,
                "HY000",
                "A generated column can have no DEFAULT, ON UPDATE or AUTO_INCREMENT",
            ));
        }
        if column.on_update.as_ref().is_some_and(|now| !suits_now(&column, now)) {
            return Err(Error::new(1294, "HY000", format!("Invalid ON UPDATE clause for '{}' column", column.name)));
        }
        column.default = self.default_of(&column, default.as_ref())?;
        Ok(column)
    }

    fn default_of(&self, column: &Column, default: Option<&ColumnDefault>) -> Result<Option<String>> {
        match default {
            None => Ok(None),
            Some(ColumnDefault::Literal(sql)) => match constant(column, sql, self.session.settings) {
                Ok(Value::Null) if column.nullable || column.auto_increment => Ok(None),
                Ok(value) if !value.is_null() && !column.auto_increment => Ok(Some(default_text(&value, &column.ty))),
                _ => Err(invalid_default(column)),
            },
            Some(ColumnDefault::Now(sql)) if suits_now(column, sql) => Ok(Some(sql.clone())),
            Some(ColumnDefault::Expression(sql)) if !column.auto_increment => Ok(Some(sql.clone())),
            Some(_) => Err(invalid_default(column)),
        }
    }

    /// Decides what the existing rows hold in a new column.
    fn fill(&mut self, column: &mut Column) -> Result<()> {
        let is_same_in_all_rows =
            |sql: &str| bind_stored_expr("", &Schema::default(), sql).is_ok_and(|it| it.is_constant());
        match &column.default_sql() {
            Some(sql) if is_same_in_all_rows(sql) => column.fill = constant(column, sql, self.session.settings)?,
            default if default.is_some() || column.generated.is_some() || column.auto_increment => {
                self.computed.extend(self.has_rows.then_some(column.id));
            }
            _ if column.nullable => {}
            _ => match column.ty.zero() {
                None if self.has_rows => {
                    return Err(Error::new(
                        1292,
                        "22007",
                        format!("Column '{}' needs a default for the existing rows", column.name),
                    ));
                }
                zero => column.fill = zero.into(),
            },
        }
        Ok(())
    }

    /// Expressions are kept as text, so they pin the names that they use.
    fn check_unused(&self, name: &str) -> Result<()> {
        let uses = |sql: &str| names_in(sql).iter().any(|used| same_name(used, name));
        if let Some(check) = self.schema.checks.iter().find(|check| uses(&check.sql)) {
            let message = format!(
                "Check constraint '{}' uses column '{name}', hence column cannot be dropped or renamed.",
                check.name
            );
            return Err(Error::new(3959, "HY000", message));
        }
        let mut others = self.schema.columns.iter().filter(|column| !same_name(&column.name, name));
        if others.any(|column| column.generated.iter().map(|it| &it.sql).chain(&column.default).any(|sql| uses(sql))) {
            return Err(Error::new(
                3108,
                "HY000",
                format!("Column '{name}' has a generated column or default dependency."),
            ));
        }
        Ok(())
    }

    fn rename(&mut self, position: usize, to: &str) -> Result<()> {
        check_column_name(to)?;
        if !same_name(&self.schema.columns[position].name, to) {
            self.check_unused(&self.schema.columns[position].name)?;
        }
        to.clone_into(&mut self.schema.columns[position].name);
        Ok(())
    }

    /// Keys lose the column, and a check that reads nothing else goes with it.
    fn drop_column(&mut self, name: &str) -> Result<()> {
        let position = self.schema.position_named(name).ok_or_else(|| super::constraints::cannot_drop(name))?;
        let reads_only_it = |names: Vec<String>| !names.is_empty() && names.iter().all(|used| same_name(used, name));
        self.schema.checks.retain(|check| !reads_only_it(names_in(&check.sql)));
        self.check_unused(name)?;
        let id = self.schema.columns.remove(position).id;
        if let Some(key) = self.schema.foreign_keys.iter().find(|key| key.columns.contains(&id)) {
            let message = format!("Cannot drop column '{name}': needed in a foreign key constraint '{}'", key.name);
            return Err(Error::new(1828, "HY000", message));
        }
        self.schema.primary_key.retain(|member| *member != id);
        self.schema.indexes.iter_mut().for_each(|index| index.columns.retain(|member| *member != id));
        self.schema.indexes.retain(|index| !index.columns.is_empty());
        Ok(())
    }
}

fn check_column_name(name: &str) -> Result<()> {
    if name == ROW_NUMBER_COLUMN {
        return Err(Error::new(1166, "42000", format!("Incorrect column name '{name}'")));
    }
    check_name("column", 1166, name)
}
