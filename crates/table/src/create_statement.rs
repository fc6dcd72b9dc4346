//! A schema as SQL, laid out as MySQL's SHOW CREATE TABLE does, since clients parse that text.

use coppice_types::{SqlType, quote_identifier, quote_string};

use crate::{Check, Column, ColumnId, ForeignKey, Index, ReferentialAction, Schema, Table};

impl Table {
    pub fn create_statement(&self, name: &str) -> String {
        let schema = self.schema();
        let mut sql =
            format!("CREATE TABLE {} (\n  {}\n) ENGINE=InnoDB", quote_identifier(name), schema.items().join(",\n  "));
        if self.next_auto_increment() > 1 && schema.columns.iter().any(|column| column.auto_increment) {
            sql += &format!(" AUTO_INCREMENT={}", self.next_auto_increment());
        }
        sql += " DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin";
        if !schema.comment.is_empty() {
            sql += &format!(" COMMENT={}", quote_string(&schema.comment));
        }
        sql
    }
}

impl Schema {
    pub(crate) fn definition(&self) -> (Vec<String>, &str) {
        (self.items(), &self.comment)
    }

    fn items(&self) -> Vec<String> {
        let mut items: Vec<_> = self.columns.iter().map(Column::definition).collect();
        items.extend(self.primary_key_definition());
        let (unique, plain): (Vec<_>, Vec<_>) = self.indexes.iter().partition(|index| index.unique);
        items.extend(unique.into_iter().chain(plain).map(|index| index.definition(self)));
        items.extend(self.foreign_keys.iter().map(|key| key.definition(self)));
        items.extend(self.checks.iter().map(Check::definition));
        items
    }

    pub fn primary_key_definition(&self) -> Option<String> {
        (!self.is_keyless()).then(|| format!("PRIMARY KEY ({})", self.name_list(&self.primary_key, ",")))
    }

    fn name_list(&self, ids: &[ColumnId], separator: &str) -> String {
        quoted_list(&self.names(ids), separator)
    }
}

fn quoted_list(names: &[String], separator: &str) -> String {
    names.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(separator)
}

impl Column {
    pub fn definition(&self) -> String {
        let mut sql = format!("{} {}", quote_identifier(&self.name), self.ty);
        if let Some(generated) = &self.generated {
            let kind = if generated.declared_stored { "STORED" } else { "VIRTUAL" };
            sql += &format!(" GENERATED ALWAYS AS ({}) {kind}", generated.sql);
        }
        if !self.nullable {
            sql += " NOT NULL";
        } else if matches!(self.ty, SqlType::Timestamp(_)) {
            sql += " NULL";
        }
        let shows_null_default =
            self.nullable && self.generated.is_none() && !matches!(self.ty, SqlType::Text(_) | SqlType::Blob(_));
        if let Some(default) = self.default.as_deref().or(shows_null_default.then_some("NULL")) {
            sql += &format!(" DEFAULT {default}");
        }
        if let Some(on_update) = &self.on_update {
            sql += &format!(" ON UPDATE {on_update}");
        }
        if self.auto_increment {
            sql += " AUTO_INCREMENT";
        }
        if !self.comment.is_empty() {
            sql += &format!(" COMMENT {}", quote_string(&self.comment));
        }
        sql
    }
}

impl Index {
    pub fn definition(&self, schema: &Schema) -> String {
        let kind = if self.unique { "UNIQUE KEY" } else { "KEY" };
        format!("{kind} {} ({})", quote_identifier(&self.name), schema.name_list(&self.columns, ","))
    }
}

impl Check {
    pub fn definition(&self) -> String {
        let suffix = if self.enforced { "" } else { " /*!80016 NOT ENFORCED */" };
        format!("CONSTRAINT {} CHECK (({})){suffix}", quote_identifier(&self.name), self.sql)
    }
}

impl ForeignKey {
    pub fn definition(&self, schema: &Schema) -> String {
        let mut sql = format!(
            "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({})",
            quote_identifier(&self.name),
            schema.name_list(&self.columns, ", "),
            quote_identifier(&self.parent_table),
            quoted_list(&self.parent_columns, ", "),
        );
        for (event, action) in [("DELETE", self.on_delete), ("UPDATE", self.on_update)] {
            if action != ReferentialAction::NoAction {
                sql += &format!(" ON {event} {}", action.keyword());
            }
        }
        sql
    }
}

impl ReferentialAction {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::NoAction => "NO ACTION",
            Self::Restrict => "RESTRICT",
            Self::Cascade => "CASCADE",
            Self::SetNull => "SET NULL",
        }
    }
}
