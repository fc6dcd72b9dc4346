//! Rules for CREATE, ALTER, DROP, RENAME and TRUNCATE.

use coppice_table::ReferentialAction;
use sqlparser::tokenizer::Token;

use super::grammar::{Grammar, Result, unsupported};
use super::statement::*;

/// They tune MySQL's storage engines, and change no answer.
#[rustfmt::skip]
const STORAGE_OPTIONS: &[&str] = &[
    "ALGORITHM", "AUTOEXTEND_SIZE", "AVG_ROW_LENGTH", "CHARACTER SET", "CHARSET", "CHECKSUM", "COMPRESSION",
    "DELAY_KEY_WRITE", "ENCRYPTION", "ENGINE", "INSERT_METHOD", "KEY_BLOCK_SIZE", "LOCK", "MAX_ROWS", "MIN_ROWS",
    "PACK_KEYS", "ROW_FORMAT", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "TABLESPACE",
];

impl Grammar<'_> {
    pub(super) fn definition(&mut self) -> Result<Option<Definition>> {
        let Some(verb) = self.eat_any(&["CREATE", "ALTER", "DROP", "RENAME TABLE", "TRUNCATE"]) else {
            return Ok(None);
        };
        Ok(Some(match verb {
            "CREATE" => self.create()?,
            "ALTER" => self.alter()?,
            "DROP" => self.drop()?,
            "RENAME TABLE" => Definition::RenameTables(self.list(|grammar| {
                let from = grammar.table_name()?;
                grammar.expect("TO")?;
                Ok((from, grammar.table_name()?))
            })?),
            _ => {
                self.eat("TABLE");
                Definition::Truncate(self.table_name()?)
            }
        }))
    }

    fn eat_database(&mut self) -> bool {
        self.eat_any(&["DATABASE", "SCHEMA"]).is_some()
    }

    fn create(&mut self) -> Result<Definition> {
        if self.eat_database() {
            let definition =
                Definition::CreateDatabase { if_not_exists: self.eat("IF NOT EXISTS"), name: self.name()? };
            return self.options(&mut Vec::new()).map(|()| definition);
        }
        if let Some(kind) = self.eat_any(&["TABLE", "TEMPORARY TABLE"]) {
            return self.create_table(kind != "TABLE").map(Definition::CreateTable);
        }
        if let Some(kind) = self.eat_any(&["INDEX", "UNIQUE INDEX"]) {
            let (name, unique) = (Some(self.name()?), kind != "INDEX");
            self.after("USING", Self::word)?;
            self.expect("ON")?;
            let table = self.table_name()?;
            let mut changes = vec![Alteration::AddIndex { name, columns: self.key_columns(unique)?, unique }];
            return self.options(&mut changes).map(|()| Definition::AlterTable { table, changes });
        }
        let or_replace = self.eat("OR REPLACE");
        self.view("CREATE", or_replace)
    }

    fn view(&mut self, verb: &str, or_replace: bool) -> Result<Definition> {
        self.after("ALGORITHM =", Self::word)?;
        self.after("DEFINER =", Self::account)?;
        self.after("SQL SECURITY", Self::word)?;
        if !self.eat("VIEW") {
            return unsupported(format!("{verb} {}", self.word()?.to_uppercase()));
        }
        let view = self.table_name()?;
        let columns = if self.sees("(") { self.group(Self::name)? } else { Vec::new() };
        self.expect("AS")?;
        let (query, sql) = self.with_text(Self::query)?;
        // It governs writes through the view, which are refused anyway.
        self.eat_any(&["WITH CHECK OPTION", "WITH CASCADED CHECK OPTION", "WITH LOCAL CHECK OPTION"]);
        Ok(Definition::CreateView { view, columns, query, sql, or_replace })
    }

    fn drop(&mut self) -> Result<Definition> {
        if self.eat_database() {
            return Ok(Definition::DropDatabase { if_exists: self.eat("IF EXISTS"), name: self.name()? });
        }
        if let Some(name) = self.after("INDEX", Self::name)? {
            self.expect("ON")?;
            let (table, mut changes) = (self.table_name()?, vec![Alteration::Drop(ConstraintKind::Index, name)]);
            return self.options(&mut changes).map(|()| Definition::AlterTable { table, changes });
        }
        if self
            .eat_any(&["TRIGGER IF EXISTS", "PROCEDURE IF EXISTS", "FUNCTION IF EXISTS", "EVENT IF EXISTS"])
            .is_some()
        {
            return self.table_name().map(|_| Definition::NoEffect);
        }
        let temporary = self.eat("TEMPORARY");
        let Some(kind) = self.eat_any(&["TABLE", "TABLES", "VIEW"]) else {
            return unsupported(format!("DROP {}", self.word()?.to_uppercase()));
        };
        let (if_exists, tables) = (self.eat("IF EXISTS"), self.list(Self::table_name)?);
        self.eat_any(&["RESTRICT", "CASCADE"]);
        Ok(match kind {
            "VIEW" => Definition::DropViews { views: tables, if_exists },
            _ => Definition::DropTables { tables, if_exists, temporary },
        })
    }

    fn create_table(&mut self, temporary: bool) -> Result<CreateTable> {
        let (if_not_exists, table) = (self.eat("IF NOT EXISTS"), self.table_name()?);
        let mut create = CreateTable { table, if_not_exists, temporary, like: None, parts: Vec::new(), query: None };
        if let Some(opening) = self.eat_any(&["LIKE", "( LIKE"]) {
            create.like = Some(self.table_name()?);
            return if opening == "LIKE" { Ok(create) } else { self.expect(")").map(|()| create) };
        }
        if self.sees("(") && !self.sees_query() {
            self.group(|grammar| grammar.table_part(&mut create.parts))?;
        }
        self.options(&mut create.parts)?;
        while self.eat(",") {
            self.options(&mut create.parts)?;
        }
        if self.sees_any(&["PARTITION BY", "IGNORE", "REPLACE"]) {
            return unsupported(format!("CREATE TABLE with {}", self.word()?.to_uppercase()));
        }
        if self.eat("AS") || self.sees_query() {
            create.query = Some(self.query()?);
        }
        Ok(create)
    }

    fn options(&mut self, changes: &mut Vec<Alteration>) -> Result<()> {
        loop {
            self.eat("DEFAULT");
            let kept = self.eat_any(&["AUTO_INCREMENT", "COMMENT", "COLLATE"]);
            let Some(option) = kept.or_else(|| self.eat_any(STORAGE_OPTIONS)) else { return Ok(()) };
            self.eat("=");
            match option {
                "AUTO_INCREMENT" => changes.push(Alteration::AutoIncrement(self.number()?)),
                "COMMENT" => changes.push(Alteration::Comment(self.string()?)),
                "COLLATE" => self.collation()?,
                _ if matches!(self.token(0), Token::Number(..)) => self.parser.advance_token(),
                _ => self.word().map(drop)?,
            }
        }
    }

    pub(super) fn collation(&mut self) -> Result<()> {
        let name = self.word()?.to_lowercase();
        let warning = format!("The collation {name} is ignored: text is compared as in utf8mb4_0900_bin");
        if !name.ends_with("bin") && name != "binary" && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
        Ok(())
    }

    /// A column or a constraint.
    fn table_part(&mut self, parts: &mut Vec<Alteration>) -> Result<()> {
        match self.constraint()? {
            Some(constraint) => parts.push(constraint),
            None => self.column(parts, Alteration::AddColumn)?,
        }
        Ok(())
    }

    fn constraint(&mut self) -> Result<Option<Alteration>> {
        let name = self.after("CONSTRAINT", Self::optional_name)?.flatten();
        if let Some(kind) = self.eat_any(&["FULLTEXT", "SPATIAL"]) {
            return unsupported(format!("A {kind} index"));
        }
        let kinds = ["PRIMARY KEY", "UNIQUE KEY", "UNIQUE INDEX", "UNIQUE", "KEY", "INDEX", "FOREIGN KEY", "CHECK"];
        let Some(kind) = self.eat_any(&kinds) else { return Ok(None) };
        if kind == "CHECK" {
            return self.check(name).map(Some);
        }
        let index_name = self.optional_name()?;
        let unique = kind.starts_with("UNIQUE");
        let columns = self.key_columns(unique || kind == "PRIMARY KEY")?;
        Ok(Some(match kind {
            "PRIMARY KEY" => Alteration::AddPrimaryKey(columns),
            "FOREIGN KEY" => {
                self.expect("REFERENCES")?;
                Alteration::AddForeignKey(ForeignKeyDefinition { name, index_name, ..self.references(columns)? })
            }
            _ => Alteration::AddIndex { name: index_name.or(name), columns, unique },
        }))
    }

    pub(super) fn check(&mut self, name: Option<String>) -> Result<Alteration> {
        let sql = self.parenthesised_text()?;
        let enforced = self.eat_any(&["ENFORCED", "NOT ENFORCED"]) != Some("NOT ENFORCED");
        Ok(Alteration::AddCheck { name, sql, enforced })
    }

    /// An index holds whole values in ascending order, which answers the same unless a prefix must be unique.
    fn key_columns(&mut self, unique: bool) -> Result<Vec<String>> {
        self.after("USING", Self::word)?;
        let columns = self.group(|grammar| {
            if grammar.sees("(") {
                return unsupported("An index on an expression");
            }
            let name = grammar.name()?;
            if grammar.sees("(") && !grammar.group(Self::number::<u32>)?.is_empty() && unique {
                return unsupported("A unique key on a prefix of a column");
            }
            grammar.eat_any(&["ASC", "DESC"]);
            Ok(name)
        })?;
        while self.eat_any(&["VISIBLE", "INVISIBLE"]).is_some()
            || self.after("USING", Self::word)?.is_some()
            || self.after("COMMENT", Self::string)?.is_some()
        {}
        if columns.is_empty() { self.expected("a key with columns") } else { Ok(columns) }
    }

    pub(super) fn references(&mut self, columns: Vec<String>) -> Result<ForeignKeyDefinition> {
        let mut key = ForeignKeyDefinition {
            name: None,
            index_name: None,
            columns,
            parent: self.table_name()?,
            parent_columns: if self.sees("(") { self.group(Self::name)? } else { Vec::new() },
            on_delete: ReferentialAction::NoAction,
            on_update: ReferentialAction::NoAction,
        };
        self.eat("MATCH SIMPLE");
        while let Some(event) = self.eat_any(&["ON DELETE", "ON UPDATE"]) {
            let action = match self.eat_any(&["RESTRICT", "CASCADE", "SET NULL", "NO ACTION", "SET DEFAULT"]) {
                Some("RESTRICT") => ReferentialAction::Restrict,
                Some("CASCADE") => ReferentialAction::Cascade,
                Some("SET NULL") => ReferentialAction::SetNull,
                Some("NO ACTION") => ReferentialAction::NoAction,
                Some(other) => return unsupported(format!("{event} {other}")),
                None => return self.expected("RESTRICT, CASCADE, SET NULL or NO ACTION"),
            };
            *if event == "ON DELETE" { &mut key.on_delete } else { &mut key.on_update } = action;
        }
        Ok(key)
    }

    fn alter(&mut self) -> Result<Definition> {
        if self.eat_database() {
            if !self.sees_any(&["CHARACTER", "CHARSET"]) {
                self.optional_name()?;
            }
            return self.options(&mut Vec::new()).map(|()| Definition::NoEffect);
        }
        let Some(table) = self.after("TABLE", Self::table_name)? else { return self.view("ALTER", true) };
        let mut changes = Vec::new();
        self.list(|grammar| grammar.alteration(&mut changes))?;
        Ok(Definition::AlterTable { table, changes })
    }

    fn alteration(&mut self, changes: &mut Vec<Alteration>) -> Result<()> {
        if self.sees_any(&["ADD PARTITION", "DROP PARTITION", "PARTITION BY", "ORDER BY"]) {
            return unsupported("ALTER TABLE with PARTITION or ORDER BY");
        }
        let Some(verb) = self.eat_any(&["ADD", "MODIFY", "CHANGE", "DROP", "RENAME", "ALTER"]) else {
            self.eat_any(&["DISABLE KEYS", "ENABLE KEYS", "FORCE", "CONVERT TO"]);
            return self.options(changes);
        };
        let names_column = self.eat("COLUMN");
        let change = match verb {
            "ADD" if self.sees("(") => return self.group(|grammar| grammar.table_part(changes)).map(drop),
            "ADD" => return self.table_part(changes),
            "MODIFY" | "CHANGE" => {
                let old_name = (verb == "CHANGE").then(|| self.name()).transpose()?;
                return self.column(changes, |column, placement| Alteration::ChangeColumn {
                    old_name: old_name.unwrap_or_else(|| column.name.clone()),
                    column,
                    placement,
                });
            }
            "DROP" => match self.eat_any(&["PRIMARY KEY", "INDEX", "KEY", "FOREIGN KEY", "CHECK", "CONSTRAINT"]) {
                Some("PRIMARY KEY") => Alteration::Drop(ConstraintKind::Index, "PRIMARY".to_owned()),
                Some("INDEX" | "KEY") => Alteration::Drop(ConstraintKind::Index, self.name()?),
                Some("FOREIGN KEY") => Alteration::Drop(ConstraintKind::ForeignKey, self.name()?),
                Some("CHECK") => Alteration::Drop(ConstraintKind::Check, self.name()?),
                Some(_) => Alteration::Drop(ConstraintKind::Any, self.name()?),
                None => Alteration::DropColumn(self.name()?),
            },
            "RENAME" if names_column || self.eat_any(&["INDEX", "KEY"]).is_some() => {
                let from = self.name()?;
                self.expect("TO")?;
                let to = self.name()?;
                if names_column { Alteration::RenameColumn { from, to } } else { Alteration::RenameIndex { from, to } }
            }
            "RENAME" => {
                self.eat_any(&["TO", "AS"]);
                Alteration::Rename(self.table_name()?)
            }
            // Whether the planner may use an index changes no answer.
            _ if self.eat("INDEX") => {
                let name = self.name()?;
                self.eat("INVISIBLE").then_some(()).map_or_else(|| self.expect("VISIBLE"), Ok)?;
                Alteration::RenameIndex { from: name.clone(), to: name }
            }
            _ if self.eat_any(&["CHECK", "CONSTRAINT"]).is_some() => {
                let (name, enforced) = (self.name()?, !self.eat("NOT"));
                self.expect("ENFORCED").map(|()| Alteration::EnforceCheck { name, enforced })?
            }
            _ => {
                let column = self.name()?;
                let default = self.after("SET DEFAULT", Self::column_default)?;
                if default.is_none() {
                    self.expect("DROP DEFAULT")?;
                }
                Alteration::SetDefault { column, default }
            }
        };
        changes.push(change);
        Ok(())
    }
}
