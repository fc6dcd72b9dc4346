//! JSON_TABLE, in two steps: a document becomes lines of text, and each line gives one row's values.
//!
//! A line is a JSON array with an item for each column: what its path found, or null if the row is another path's.

use coppice_types::{SqlType, Value, json};
use serde_json::Value as Json;

use super::path::Path;
use super::{invalid_text, parse, scalar};
use crate::{Callback, Error, Expr, Result, Settings, store};

/// A path, and the columns that are read from each place that it leads to.
#[derive(Debug)]
pub struct JsonRows {
    pub path: String,
    pub columns: Vec<JsonColumn>,
}

#[derive(Debug)]
pub enum JsonColumn {
    Ordinal,
    Exists(String),
    Value(String),
    Nested(JsonRows),
}

/// What follows from ON EMPTY or ON ERROR.
#[derive(Debug, Default)]
pub enum JsonFallback {
    #[default]
    Null,
    /// A document.
    Default(String),
    Error,
}

/// How one column gets its value.
#[derive(Debug)]
pub struct JsonCell {
    pub name: String,
    pub ty: SqlType,
    pub on_empty: JsonFallback,
    pub on_error: JsonFallback,
}

impl JsonRows {
    pub fn lines_of(self, document: Expr) -> Result<Expr> {
        self.check_paths()?;
        let name = format!("json_table<{self:?}>");
        let lines = move |args: &[Value]| {
            let rows = self.rows(&parse(args[0].as_str().unwrap_or("null"))?)?;
            Ok(rows.into_iter().map(|row| format!("{}\n", Json::Array(row))).collect::<String>().into())
        };
        Ok(Expr::callback(Callback::new(&name, lines), vec![document.json_document("json_table")?], SqlType::LONGTEXT))
    }

    fn check_paths(&self) -> Result<()> {
        Path::get(&self.path)?;
        self.columns.iter().try_for_each(|column| match column {
            JsonColumn::Ordinal => Ok(()),
            JsonColumn::Exists(path) | JsonColumn::Value(path) => Path::get(path).map(drop),
            JsonColumn::Nested(nested) => nested.check_paths(),
        })
    }

    fn width(&self) -> usize {
        self.columns.iter().map(|column| if let JsonColumn::Nested(nested) = column { nested.width() } else { 1 }).sum()
    }

    /// A place has the rows of each nested path in turn, or one row if they have none.
    fn rows(&self, document: &Json) -> Result<Vec<Vec<Json>>> {
        let mut rows = Vec::new();
        for (ordinal, place) in (1_u64..).zip(Path::get(&self.path)?.find(document)) {
            let (mut own, mut nested_rows) = (Vec::new(), Vec::new());
            for column in &self.columns {
                match column {
                    JsonColumn::Ordinal => own.push([ordinal].into()),
                    JsonColumn::Exists(path) => own.push([u8::from(!Path::get(path)?.find(place).is_empty())].into()),
                    JsonColumn::Value(path) => own.push(Path::get(path)?.find(place).into_iter().cloned().collect()),
                    JsonColumn::Nested(nested) => {
                        nested_rows.extend(nested.rows(place)?.into_iter().map(|row| (own.len(), row)));
                        own.resize(own.len() + nested.width(), Json::Null);
                    }
                }
            }
            rows.extend(nested_rows.is_empty().then(|| own.clone()));
            rows.extend(
                nested_rows.iter().map(|(start, row)| [&own[..*start], row, &own[start + row.len()..]].concat()),
            );
        }
        Ok(rows)
    }
}

impl JsonCell {
    /// The column at `position`, nested ones counted, of a line.
    pub fn in_line(self, line: Expr, position: usize, settings: Settings) -> Result<Expr> {
        for fallback in [&self.on_empty, &self.on_error].into_iter().filter(|it| matches!(it, JsonFallback::Default(_)))
        {
            self.fall_back(fallback, Error::other(""), &settings)?;
        }
        let (name, ty) = (format!("json_table_column<{position}>"), self.ty.clone());
        let value = move |args: &[Value]| match parse(args[0].as_str().unwrap_or("null"))?[position].as_array() {
            None => Ok(Value::Null),
            Some(found) if found.is_empty() => {
                let missing = Error::new(3665, "22035", format!("Missing value for JSON_TABLE column '{}'", self.name));
                self.fall_back(&self.on_empty, missing, &settings)
            }
            Some(found) => {
                self.value(found, &settings).or_else(|error| self.fall_back(&self.on_error, error, &settings))
            }
        };
        Ok(Expr::callback(Callback::new(&name, value), vec![line], ty))
    }

    fn fall_back(&self, fallback: &JsonFallback, error: Error, settings: &Settings) -> Result<Value> {
        match fallback {
            JsonFallback::Null => Ok(Value::Null),
            JsonFallback::Default(text) => self.value(&[serde_json::from_str(text).map_err(invalid_text)?], settings),
            JsonFallback::Error => Err(error),
        }
    }

    fn value(&self, found: &[Json], settings: &Settings) -> Result<Value> {
        let value = match found {
            [only] if self.ty == SqlType::Json => return Ok(json::to_text(only).into()),
            _ if self.ty == SqlType::Json => return Ok(json::to_text(&found.into()).into()),
            [Json::Null] => return Ok(Value::Null),
            [only @ (Json::Bool(_) | Json::Number(_))] if self.ty.is_text() => json::to_text(only).into(),
            [only @ (Json::Bool(_) | Json::Number(_) | Json::String(_))] => scalar(&only.to_string()),
            _ => {
                let message =
                    format!("Can't store an array or an object in the scalar column '{}' of JSON_TABLE", self.name);
                return Err(Error::new(3666, "2203F", message));
            }
        };
        let ty = value.natural_type();
        store(value, &ty, &self.ty, settings).map_err(|misfit| Error::misfit(&misfit, &self.name, 1))
    }
}
