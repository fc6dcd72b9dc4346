//! The facts about one table or view, as rows of information_schema.

use std::sync::Arc;

use coppice_dialect::bind::{Relation, TableData};
use coppice_dialect::parse::{parse_expr, parse_query};
use coppice_repo::View;
use coppice_rows::sql_error;
use coppice_table::{Column, ColumnId, Schema, Table};
use coppice_types::{SqlType, Value, quote_identifier};
use sqlparser::ast;

use super::{CHARACTER_SET, COLLATION};
use crate::listing::row;
use crate::session::Sight;
use crate::{Result, Session};

pub(super) const NULL: Value = Value::Null;
type Rows = Vec<Vec<Value>>;

pub(super) struct Described {
    pub database: String,
    pub name: String,
    pub schema: Arc<Schema>,
    pub table: Option<Table>,
    pub view: Option<View>,
}

impl Session {
    pub(super) fn describe_relation(
        &mut self,
        database: &str,
        name: &str,
        revision: Option<&Value>,
    ) -> Result<Described> {
        let (schema, table, view) = match self.relation(database, name, revision, Sight::Latest)? {
            Relation::Table(TableData::Stored(table)) => (table.schema().clone(), Some(table), None),
            Relation::Table(TableData::Virtual(table)) => (table.schema(), None, None),
            Relation::View { sql, columns } => (self.view_schema(database, name), None, Some(View { sql, columns })),
        };
        Ok(Described { database: database.to_owned(), name: name.to_owned(), schema, table, view })
    }

    /// A view whose tables have gone has no columns.
    fn view_schema(&mut self, database: &str, name: &str) -> Arc<Schema> {
        let query = parse_query(&format!("SELECT * FROM {}.{}", quote_identifier(database), quote_identifier(name)));
        let bound = query.ok().and_then(|query| self.bind(&query, &[], Sight::Latest).ok());
        let columns = bound.into_iter().flat_map(|(query, _)| query.columns).map(|column| {
            let ty = if column.ty == SqlType::Null { SqlType::VarBinary(0) } else { column.ty };
            Column { nullable: column.nullable, ..Column::new(column.name, ty) }
        });
        Arc::new(Schema::new(columns.collect(), &[]))
    }

    /// In order of name.
    pub(super) fn describe_database(&mut self, database: &str) -> Result<Vec<Described>> {
        let root = self.readable_root(database, None, Sight::Latest)?;
        let mut names: Vec<_> = root.table_names().chain(root.views().map(|(name, _)| name)).collect();
        names.sort_unstable();
        names.into_iter().map(|name| self.describe_relation(database, name, None)).collect()
    }
}

fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

impl Described {
    fn row_count(&self) -> Result<Option<i64>> {
        self.table.as_ref().map(|table| Ok(table.row_count().map_err(sql_error)? as i64)).transpose()
    }

    pub fn tables(&self) -> Result<Rows> {
        let stored = |value: Value| if self.table.is_some() { value } else { NULL };
        let is_counted = self.schema.columns.iter().any(|column| column.auto_increment);
        let next = self.table.as_ref().filter(|_| is_counted).map(|table| table.next_auto_increment() as i64);
        let (kind, comment) =
            if self.table.is_some() { ("BASE TABLE", self.schema.comment.as_str()) } else { ("VIEW", "VIEW") };
        let mut row = row!["def", &*self.database, &*self.name, kind];
        row.extend(
            row!["InnoDB", 10_i64, "Dynamic", self.row_count()?, 0_i64, 0_i64, 0_i64, 0_i64, 0_i64]
                .into_iter()
                .map(stored),
        );
        row.extend(row![next, NULL, NULL, NULL, stored(COLLATION.into()), NULL, stored("".into()), comment]);
        Ok(vec![row])
    }

    pub fn columns(&self) -> Result<Rows> {
        let describe = |(position, column): (i64, &Column)| {
            let (ty, full_type) = (&column.ty, column.ty.to_string());
            let [characters, bytes, precision, scale, digits] = sizes(ty);
            let text = |name: &'static str| (ty.is_text() && *ty != SqlType::Json).then_some(name);
            #[rustfmt::skip]
            let row = row![
                "def", &*self.database, &*self.name, &*column.name, position, shown_default(column),
                yes_or_no(column.nullable), full_type.split(['(', ' ']).next(), characters, bytes, precision, scale, digits,
                text(CHARACTER_SET), text(COLLATION), &*full_type, self.key_kind(column.id), extra(column),
                "select,insert,update,references", &*column.comment, column.generated.as_ref().map_or("", |it| &it.sql), NULL,
            ];
            row
        };
        Ok((1..).zip(&self.schema.columns).map(describe).collect())
    }

    fn key_kind(&self, id: ColumnId) -> &'static str {
        let indexes = &self.schema.indexes;
        if self.schema.primary_key.contains(&id) {
            "PRI"
        } else if indexes.iter().any(|index| index.unique && index.columns == [id]) {
            "UNI"
        } else if indexes.iter().any(|index| index.columns[0] == id) {
            "MUL"
        } else {
            ""
        }
    }

    /// The name, columns and uniqueness of the primary key and each index, the unique ones first.
    fn keys(&self) -> Vec<(&str, Vec<&Column>, bool)> {
        let columns =
            |ids: &[ColumnId]| self.schema.positions(ids).into_iter().map(|at| &self.schema.columns[at]).collect();
        let primary = (!self.schema.is_keyless()).then(|| ("PRIMARY", columns(&self.schema.primary_key), true));
        let indexes =
            self.schema.indexes.iter().map(|index| (index.name.as_str(), columns(&index.columns), index.unique));
        let mut keys: Vec<_> = primary.into_iter().chain(indexes).collect();
        keys.sort_by_key(|(.., unique)| !unique);
        keys
    }

    pub fn statistics(&self) -> Result<Rows> {
        let (database, mut rows) = (&*self.database, Vec::new());
        for (name, columns, unique) in self.keys() {
            let cardinality = self.row_count()?.filter(|_| unique);
            rows.extend((1_i64..).zip(columns).map(|(place, column)| {
                let nullable = if column.nullable { "YES" } else { "" };
                let mut row = row!["def", database, &*self.name, !unique, database, name, place, &*column.name, "A"];
                row.extend(row![cardinality, NULL, NULL, nullable, "BTREE", "", "", "YES", NULL]);
                row
            }));
        }
        Ok(rows)
    }

    pub fn views(&self) -> Result<Rows> {
        let row = |view: &View| {
            row![
                "def",
                &*self.database,
                &*self.name,
                &*view.sql,
                "NONE",
                "NO",
                "root@localhost",
                "INVOKER",
                CHARACTER_SET,
                COLLATION
            ]
        };
        Ok(self.view.iter().map(row).collect())
    }

    pub fn table_constraints(&self) -> Result<Rows> {
        let keys = self.keys().into_iter().filter(|(.., unique)| *unique);
        let keys = keys.map(|(name, ..)| (name, if name == "PRIMARY" { "PRIMARY KEY" } else { "UNIQUE" }, true));
        let foreign_keys = self.schema.foreign_keys.iter().map(|key| (key.name.as_str(), "FOREIGN KEY", true));
        let checks = self.schema.checks.iter().map(|check| (check.name.as_str(), "CHECK", check.enforced));
        let database = &*self.database;
        let row = |(name, kind, enforced): (&str, &str, bool)| {
            row!["def", database, name, database, &*self.name, kind, yes_or_no(enforced)]
        };
        Ok(keys.chain(foreign_keys).chain(checks).map(row).collect())
    }

    pub fn key_column_usage(&self) -> Result<Rows> {
        let (database, table, mut rows) = (&*self.database, &*self.name, Vec::new());
        for (name, columns, _) in self.keys().into_iter().filter(|(.., unique)| *unique) {
            rows.extend((1_i64..).zip(columns).map(|(place, column)| {
                row!["def", database, name, "def", database, table, &*column.name, place, NULL, NULL, NULL, NULL]
            }));
        }
        for key in &self.schema.foreign_keys {
            let pairs = self.schema.names(&key.columns).into_iter().zip(&key.parent_columns);
            rows.extend((1_i64..).zip(pairs).map(|(place, (own, parent))| {
                row![
                    "def",
                    database,
                    &*key.name,
                    "def",
                    database,
                    table,
                    own,
                    place,
                    place,
                    database,
                    &*key.parent_table,
                    &**parent
                ]
            }));
        }
        Ok(rows)
    }

    /// `all` are the tables of its database.
    pub fn referential_constraints(&self, all: &[Self]) -> Rows {
        let database = &*self.database;
        let row = |key: &coppice_table::ForeignKey| {
            let is_referenced = |columns: &[&Column]| {
                columns
                    .iter()
                    .map(|it| it.name.to_lowercase())
                    .eq(key.parent_columns.iter().map(|name| name.to_lowercase()))
            };
            let mut parent_keys = all.iter().filter(|it| it.name == key.parent_table).flat_map(Self::keys);
            let parent_key = parent_keys.find(|(_, columns, _)| is_referenced(columns)).map(|(name, ..)| name);
            let (on_update, on_delete) = (key.on_update.keyword(), key.on_delete.keyword());
            row![
                "def",
                database,
                &*key.name,
                "def",
                database,
                parent_key,
                "NONE",
                on_update,
                on_delete,
                &*self.name,
                &*key.parent_table
            ]
        };
        self.schema.foreign_keys.iter().map(row).collect()
    }

    pub fn check_constraints(&self) -> Result<Rows> {
        Ok(self
            .schema
            .checks
            .iter()
            .map(|check| row!["def", &*self.database, &*check.name, format!("({})", check.sql)])
            .collect())
    }
}

/// The most characters and bytes, the numeric precision and scale, and the digits of seconds.
fn sizes(ty: &SqlType) -> [Option<i64>; 5] {
    let text = |characters: usize, bytes: usize| [Some(characters as i64), Some(bytes as i64), None, None, None];
    let number = |precision: u32, scale: Option<u8>| [None, None, Some(precision.into()), scale.map(i64::from), None];
    let longest = |length: Option<usize>| text(length.unwrap_or(0), 4 * length.unwrap_or(0));
    match ty {
        SqlType::Char(length) | SqlType::VarChar(length) => longest(Some(*length as usize)),
        SqlType::Binary(length) | SqlType::VarBinary(length) => text(*length as usize, *length as usize),
        SqlType::Text(size) | SqlType::Blob(size) => text(size.max_bytes(), size.max_bytes()),
        SqlType::Enum(labels) => longest(labels.iter().map(|label| label.chars().count()).max()),
        SqlType::Set(labels) => longest(Some(labels.join(",").chars().count())),
        SqlType::Decimal { precision, scale } => number((*precision).into(), Some(*scale)),
        SqlType::Float => number(12, None),
        SqlType::Double => number(22, None),
        SqlType::Bit(bits) => number((*bits).into(), None),
        SqlType::Time(digits) | SqlType::DateTime(digits) | SqlType::Timestamp(digits) => {
            [None, None, None, None, Some((*digits).into())]
        }
        SqlType::Year => [None; 5],
        _ => ty.integer_range().map_or([None; 5], |range| number(range.end().ilog10() + 1, Some(0))),
    }
}

/// Without its quotes or parentheses.
fn shown_default(column: &Column) -> Option<String> {
    let sql = column.default.as_ref()?;
    Some(match parse_expr(sql) {
        Ok(ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. })) => text,
        Ok(ast::Expr::Nested(_)) => sql[1..sql.len() - 1].to_owned(),
        _ => sql.clone(),
    })
}

fn extra(column: &Column) -> String {
    let is_computed = column.default.as_ref().is_some_and(|sql| sql.starts_with(['(', 'C']));
    let parts = [
        column.auto_increment.then(|| "auto_increment".to_owned()),
        is_computed.then(|| "DEFAULT_GENERATED".to_owned()),
        column.on_update.as_ref().map(|now| format!("on update {now}")),
        column
            .generated
            .as_ref()
            .map(|it| format!("{} GENERATED", if it.declared_stored { "STORED" } else { "VIRTUAL" })),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
