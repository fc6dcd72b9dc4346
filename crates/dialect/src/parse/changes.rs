//! Rules for the statements that read and change rows.

use coppice_types::Value;
use sqlparser::ast::{TableWithJoins, With, helpers::attached_token::AttachedToken};
use sqlparser::tokenizer::Token;

use super::grammar::{Grammar, Result, unsupported};
use super::lexer::number_value;
use super::statement::*;
use super::tokens::INTO_MARK;

impl Grammar<'_> {
    /// A statement that starts with SELECT, WITH, VALUES or a parenthesis.
    pub(super) fn select(&mut self) -> Result<Statement> {
        if self.sees("WITH") && self.is_change_after_with() {
            self.expect("WITH")?;
            let recursive = self.eat("RECURSIVE");
            let cte_tables = self.list(|grammar| grammar.library(|parser| parser.parse_cte()))?;
            let with = Some(With { with_token: AttachedToken::empty(), recursive, cte_tables });
            return if self.eat("UPDATE") {
                self.update(with)
            } else {
                self.expect("DELETE").and_then(|()| self.delete(with))
            };
        }
        let query = self.query()?;
        let has_target = self.parser.consume_token(&INTO_MARK);
        Ok(Statement::Select { query, into: has_target.then(|| self.select_target()).transpose()? })
    }

    fn is_change_after_with(&self) -> bool {
        let is = |ahead: usize, text: &str| matches!(self.token(ahead), Token::Word(word) if word.value.eq_ignore_ascii_case(text));
        (1..)
            .take_while(|ahead| *self.token(*ahead) != Token::EOF)
            .any(|ahead| *self.token(ahead) == Token::RParen && (is(ahead + 1, "UPDATE") || is(ahead + 1, "DELETE")))
    }

    fn select_target(&mut self) -> Result<SelectInto> {
        if self.sees("DUMPFILE") {
            return unsupported("INTO DUMPFILE");
        }
        if !self.eat("OUTFILE") {
            return self.list(Self::user_variable).map(SelectInto::Variables);
        }
        let path = self.string()?;
        self.character_set()?;
        Ok(SelectInto::Outfile { path, layout: self.text_layout()? })
    }

    /// Its name, in lower case and with no `@`.
    pub(super) fn user_variable(&mut self) -> Result<String> {
        match self.token(0) {
            Token::Word(word) if word.value.starts_with('@') && !word.value.starts_with("@@") => {
                Ok(self.word()?[1..].to_lowercase())
            }
            _ => self.expected("a user variable"),
        }
    }

    fn character_set(&mut self) -> Result<Option<String>> {
        self.eat_any(&["CHARACTER SET", "CHARSET"]).map(|_| self.word()).transpose()
    }

    fn text_layout(&mut self) -> Result<TextLayout> {
        let mut layout = TextLayout {
            field_end: "\t".into(),
            enclosure: String::new(),
            encloses_only_text: false,
            escape: "\\".into(),
            line_start: String::new(),
            line_end: "\n".into(),
        };
        if self.eat_any(&["FIELDS", "COLUMNS"]).is_some() {
            while let Some(option) =
                self.eat_any(&["TERMINATED BY", "ESCAPED BY", "ENCLOSED BY", "OPTIONALLY ENCLOSED BY"])
            {
                layout.encloses_only_text |= option.starts_with("OPTIONALLY");
                *match option {
                    "TERMINATED BY" => &mut layout.field_end,
                    "ESCAPED BY" => &mut layout.escape,
                    _ => &mut layout.enclosure,
                } = self.string()?;
            }
        }
        if self.eat("LINES") {
            while let Some(option) = self.eat_any(&["STARTING BY", "TERMINATED BY"]) {
                *if option == "STARTING BY" { &mut layout.line_start } else { &mut layout.line_end } = self.string()?;
            }
        }
        Ok(layout)
    }

    pub(super) fn load_data(&mut self) -> Result<Statement> {
        self.eat_any(&["LOW_PRIORITY", "CONCURRENT"]);
        let local = self.eat("LOCAL");
        self.expect("INFILE")?;
        let path = self.string()?;
        let (replace, ignore) = (self.eat("REPLACE"), self.eat("IGNORE"));
        self.expect("INTO TABLE")?;
        let (table, character_set, layout) = (self.table_name()?, self.character_set()?, self.text_layout()?);
        let skipped_lines = self.after("IGNORE", Self::number)?.unwrap_or(0);
        self.eat_any(&["LINES", "ROWS"]);
        let fields = self.sees("(").then(|| self.group(Self::name)).transpose()?;
        let assignments = self.after("SET", Self::assignments)?.unwrap_or_default();
        let load =
            LoadData { local, path, replace, ignore, table, character_set, layout, skipped_lines, fields, assignments };
        Ok(Statement::LoadData(Box::new(load)))
    }

    /// Skips the words that only tune MySQL's scheduling, and tells whether IGNORE is among them.
    fn modifiers(&mut self) -> bool {
        while self.eat_any(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK"]).is_some() {}
        self.eat("IGNORE")
    }

    pub(super) fn insert(&mut self, replace: bool) -> Result<Statement> {
        let ignore = self.modifiers();
        self.eat("INTO");
        let table = self.table_name()?;
        let has_columns = self.sees("(") && !self.sees_query();
        let mut columns = has_columns.then(|| self.group(|grammar| Ok(grammar.column_name()?.1))).transpose()?;
        let source = if self.eat_any(&["VALUES", "VALUE"]).is_some() {
            InsertSource::Rows(self.list(|grammar| {
                grammar.eat("ROW");
                grammar.group(Self::cell)
            })?)
        } else if columns.is_none() && self.eat("SET") {
            let (names, cells) = self.list(Self::named_cell)?.into_iter().unzip();
            columns = Some(names);
            InsertSource::Rows(vec![cells])
        } else if self.sees_query() {
            InsertSource::Query(self.query()?)
        } else {
            return self.expected("VALUES, SET or a query");
        };
        let row_alias = self.after("AS", |grammar| {
            Ok((grammar.name()?, if grammar.sees("(") { grammar.group(Self::name)? } else { Vec::new() }))
        })?;
        let on_duplicate = match replace {
            true => OnDuplicate::Replace,
            false => {
                self.after("ON DUPLICATE KEY UPDATE", Self::assignments)?.map_or(OnDuplicate::Fail, OnDuplicate::Update)
            }
        };
        Ok(Statement::Insert(Box::new(Insert { table, columns, source, ignore, on_duplicate, row_alias })))
    }

    fn named_cell(&mut self) -> Result<(String, Cell)> {
        let (_, column) = self.column_name()?;
        self.equals_sign()?;
        Ok((column, self.cell()?))
    }

    fn cell(&mut self) -> Result<Cell> {
        let ends_at = |ahead| matches!(self.token(ahead), Token::Comma | Token::RParen);
        let plain = match (self.token(0), self.token(1)) {
            (Token::Number(digits, _), _) if ends_at(1) => number_value(digits).map(|value| (Cell::Literal(value), 1)),
            (Token::Minus, Token::Number(digits, _)) if ends_at(2) => {
                number_value(&format!("-{digits}")).map(|value| (Cell::Literal(value), 2))
            }
            (Token::SingleQuotedString(text), _) if ends_at(1) => Some((Cell::Literal(text.as_str().into()), 1)),
            (Token::Placeholder(name), _) if ends_at(1) => name[1..].parse().ok().map(|n| (Cell::Parameter(n), 1)),
            _ if self.sees("NULL") && ends_at(1) => Some((Cell::Literal(Value::Null), 1)),
            _ if self.sees_default() => Some((Cell::Default, 1)),
            _ => None,
        };
        let Some((cell, token_count)) = plain else { return Ok(Cell::Computed(Box::new(self.expr()?))) };
        (0..token_count).for_each(|_| self.parser.advance_token());
        Ok(cell)
    }

    pub(super) fn sees_default(&self) -> bool {
        self.sees("DEFAULT") && *self.token(1) != Token::LParen
    }

    pub(super) fn equals_sign(&mut self) -> Result<()> {
        if self.eat(":=") { Ok(()) } else { self.expect("=") }
    }

    /// The table, if one is written, and the column.
    fn column_name(&mut self) -> Result<(Option<String>, String)> {
        let mut name = (None, self.name()?);
        while let Some(part) = self.after(".", Self::name)? {
            name = (Some(name.1), part);
        }
        Ok(name)
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.list(|grammar| {
            let (table, column) = grammar.column_name()?;
            grammar.equals_sign()?;
            let value = if grammar.sees_default() && grammar.eat("DEFAULT") { None } else { Some(grammar.expr()?) };
            Ok(Assignment { table, column, value })
        })
    }

    fn tables(&mut self) -> Result<Vec<TableWithJoins>> {
        self.list(|grammar| grammar.library(|parser| parser.parse_table_and_joins()))
    }

    fn row_choice(&mut self, with: Option<With>, from: Vec<TableWithJoins>) -> Result<RowChoice> {
        let filter = self.after("WHERE", Self::expr)?;
        let sort_key = |grammar: &mut Self| grammar.library(|parser| parser.parse_order_by_expr());
        let order_by = self.after("ORDER BY", |grammar| grammar.list(sort_key))?.unwrap_or_default();
        Ok(RowChoice { with, from, filter, order_by, limit: self.after("LIMIT", Self::expr)? })
    }

    pub(super) fn update(&mut self, with: Option<With>) -> Result<Statement> {
        let ignore = self.modifiers();
        let from = self.tables()?;
        self.expect("SET")?;
        let assignments = self.assignments()?;
        Ok(Statement::Update(Box::new(Update { rows: self.row_choice(with, from)?, assignments, ignore })))
    }

    /// `DELETE FROM t`, `DELETE a, b FROM joins` or `DELETE FROM a, b USING joins`.
    pub(super) fn delete(&mut self, with: Option<With>) -> Result<Statement> {
        let ignore = self.modifiers();
        let starts_with_from = self.eat("FROM");
        let is_target_token = |token: &Token| match token {
            Token::Word(word) => !super::dialect::is_reserved(word.keyword),
            _ => matches!(token, Token::Period | Token::Mul | Token::Comma),
        };
        let after_targets = (0..).find(|ahead| !is_target_token(self.token(*ahead))).unwrap_or_default();
        let has_using =
            matches!(self.token(after_targets), Token::Word(word) if word.value.eq_ignore_ascii_case("USING"));
        let mut targets = Vec::new();
        if !starts_with_from || has_using {
            targets = self.list(Self::delete_target)?;
            self.expect(if starts_with_from { "USING" } else { "FROM" })?;
        }
        let from = self.tables()?;
        if targets.is_empty() && (from.len() > 1 || !from[0].joins.is_empty()) {
            return self.expected("the tables to delete from, before FROM");
        }
        Ok(Statement::Delete(Box::new(Delete { rows: self.row_choice(with, from)?, targets, ignore })))
    }

    fn delete_target(&mut self) -> Result<TableName> {
        let table = match self.token(2) {
            Token::Mul => TableName { database: None, name: self.name()? },
            _ => self.table_name()?,
        };
        self.eat(". *");
        Ok(table)
    }
}
