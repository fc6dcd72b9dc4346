//! Rules for a column's definition: its type and its attributes.

use coppice_table::Generated;
use coppice_types::{IntSize, LobSize, SqlType};
use sqlparser::tokenizer::Token;

use super::ParseError;
use super::dialect::Binding;
use super::grammar::{Grammar, Result, unsupported};
use super::statement::*;

fn bad_type<T>(code: u16, message: String) -> Result<T> {
    Err(ParseError::BadType { code, message })
}

/// The numbers in parentheses after a type's name.
struct Sizes<'a> {
    column: &'a str,
    first: Option<u64>,
    second: Option<u64>,
}

impl Sizes<'_> {
    fn length(&self, default: Option<u64>, most: u64) -> Result<u32> {
        match self.first.or(default) {
            Some(length) if length <= most => Ok(length as u32),
            Some(_) => bad_type(1074, format!("Column length too big for column '{}' (max = {most})", self.column)),
            None => bad_type(1064, format!("The type of column '{}' needs a length", self.column)),
        }
    }

    fn precision(&self, default: u64, most: u64) -> Result<u8> {
        match self.first.unwrap_or(default) {
            digits if digits <= most => Ok(digits as u8),
            digits => bad_type(
                1426,
                format!("Too-big precision {digits} specified for '{}'. Maximum is {most}.", self.column),
            ),
        }
    }

    fn decimal(&self) -> Result<SqlType> {
        let precision = Some(self.precision(10, 65)?).filter(|digits| *digits > 0).unwrap_or(10);
        match self.second.unwrap_or(0) {
            scale @ 31.. => {
                bad_type(1425, format!("Too big scale {scale} specified for column '{}'. Maximum is 30.", self.column))
            }
            scale if scale > precision.into() => {
                bad_type(1427, format!("For decimal(M,D), M must be >= D (column '{}').", self.column))
            }
            scale => Ok(SqlType::Decimal { precision, scale: scale as u8 }),
        }
    }

    /// `TEXT(n)` is the smallest type that holds so many characters.
    fn lob(&self, bytes_per_unit: u64) -> LobSize {
        let Some(units) = self.first else { return LobSize::Regular };
        let holds = |size: &LobSize| units.saturating_mul(bytes_per_unit) <= size.max_bytes() as u64;
        [LobSize::Tiny, LobSize::Regular, LobSize::Medium].into_iter().find(holds).unwrap_or(LobSize::Long)
    }
}

impl Grammar<'_> {
    /// Appends what `wrap` makes of the column, then the constraints that were written inside it.
    pub(super) fn column(
        &mut self,
        parts: &mut Vec<Alteration>,
        wrap: impl FnOnce(ColumnDefinition, Option<Placement>) -> Alteration,
    ) -> Result<()> {
        let name = self.name()?;
        let is_serial = self.eat("SERIAL");
        let mut column = ColumnDefinition {
            ty: if is_serial { SqlType::BIGINT_UNSIGNED } else { self.column_type(&name)? },
            name,
            nullable: is_serial.then_some(false),
            default: None,
            on_update: None,
            generated: None,
            auto_increment: is_serial,
            comment: String::new(),
        };
        let mut constraints = Vec::new();
        if is_serial {
            constraints.push(Alteration::AddIndex { name: None, columns: vec![column.name.clone()], unique: true });
        }
        while self.column_attribute(&mut column, &mut constraints)? {}
        let placement = match self.eat("FIRST") {
            true => Some(Placement::First),
            false => self.after("AFTER", Self::name)?.map(Placement::After),
        };
        parts.push(wrap(column, placement));
        parts.append(&mut constraints);
        Ok(())
    }

    fn column_attribute(&mut self, column: &mut ColumnDefinition, constraints: &mut Vec<Alteration>) -> Result<bool> {
        #[rustfmt::skip]
        let attributes = [
            "NOT NULL", "NULL", "DEFAULT", "AUTO_INCREMENT", "PRIMARY KEY", "KEY", "UNIQUE KEY", "UNIQUE", "COMMENT",
            "ON UPDATE", "GENERATED ALWAYS AS", "AS", "CONSTRAINT", "CHECK", "REFERENCES", "COLLATE", "CHARACTER SET",
            "CHARSET", "COLUMN_FORMAT", "STORAGE", "BINARY", "VISIBLE", "INVISIBLE",
        ];
        let Some(attribute) = self.eat_any(&attributes) else { return Ok(false) };
        let columns = vec![column.name.clone()];
        match attribute {
            "NOT NULL" | "NULL" => column.nullable = Some(attribute == "NULL"),
            "DEFAULT" => column.default = Some(self.column_default()?),
            "AUTO_INCREMENT" => column.auto_increment = true,
            "PRIMARY KEY" | "KEY" => constraints.push(Alteration::AddPrimaryKey(columns)),
            "UNIQUE KEY" | "UNIQUE" => constraints.push(Alteration::AddIndex { name: None, columns, unique: true }),
            "COMMENT" => column.comment = self.string()?,
            "ON UPDATE" => column.on_update = Some(self.now()?.map_or_else(|| self.expected("CURRENT_TIMESTAMP"), Ok)?),
            "GENERATED ALWAYS AS" | "AS" => {
                let sql = self.parenthesised_text()?;
                let declared_stored = self.eat_any(&["STORED", "VIRTUAL"]) == Some("STORED");
                column.generated = Some(Generated { sql, declared_stored });
            }
            "CONSTRAINT" => {
                let name = self.optional_name()?;
                self.expect("CHECK")?;
                constraints.push(self.check(name)?);
            }
            "CHECK" => constraints.push(self.check(None)?),
            "REFERENCES" => constraints.push(Alteration::AddForeignKey(self.references(columns)?)),
            "COLLATE" => self.collation()?,
            "CHARACTER SET" | "CHARSET" if self.eat("binary") => {
                column.ty = match column.ty {
                    SqlType::Char(length) => SqlType::Binary(length),
                    SqlType::VarChar(length) => SqlType::VarBinary(length),
                    SqlType::Text(size) => SqlType::Blob(size),
                    ref other => other.clone(),
                };
            }
            "CHARACTER SET" | "CHARSET" | "COLUMN_FORMAT" | "STORAGE" => self.word().map(drop)?,
            "INVISIBLE" => return unsupported("An invisible column"),
            _ => {}
        }
        Ok(true)
    }

    /// CURRENT_TIMESTAMP or one of its synonyms, if it comes next.
    fn now(&mut self) -> Result<Option<String>> {
        if self.eat_any(&["CURRENT_TIMESTAMP", "NOW", "LOCALTIMESTAMP", "LOCALTIME"]).is_none() {
            return Ok(None);
        }
        let digits = if self.sees("(") { self.group(Self::number::<u8>)? } else { Vec::new() };
        Ok(Some(match digits.first() {
            None | Some(0) => "CURRENT_TIMESTAMP".to_owned(),
            Some(digits) => format!("CURRENT_TIMESTAMP({digits})"),
        }))
    }

    pub(super) fn column_default(&mut self) -> Result<ColumnDefault> {
        if let Some(now) = self.now()? {
            return Ok(ColumnDefault::Now(now));
        }
        if self.sees("(") {
            return Ok(ColumnDefault::Expression(format!("({})", self.parenthesised_text()?)));
        }
        let literal_words = ["NULL", "TRUE", "FALSE", "DATE", "TIME", "TIMESTAMP", "BINARY"];
        if matches!(self.token(0), Token::Word(_) | Token::Placeholder(_)) && !self.sees_any(&literal_words) {
            return self.expected("a literal, or an expression in parentheses");
        }
        let literal = |grammar: &mut Self| match grammar.token(0) {
            // Parsed as an expression, a string would take a following COLLATE along.
            Token::SingleQuotedString(_) => grammar.string().map(drop),
            _ => grammar.library(|parser| parser.parse_subexpr(Binding::Unary as u8)).map(drop),
        };
        self.with_text(literal).map(|((), sql)| ColumnDefault::Literal(sql))
    }

    pub(super) fn column_type(&mut self, column: &str) -> Result<SqlType> {
        self.eat("NATIONAL");
        let position = self.position();
        let name = match self.eat_any(&["DOUBLE PRECISION", "CHARACTER VARYING", "CHAR VARYING", "LONG VARCHAR"]) {
            Some(name) => name.to_owned(),
            None if self.sees_name() || self.sees("SET") => self.word()?.to_uppercase(),
            None => return self.expected("a column type"),
        };
        if matches!(name.as_str(), "ENUM" | "SET") {
            return self.labelled_type(&name, column);
        }
        let numbers = if self.sees("(") { self.group(Self::number)? } else { Vec::new() };
        let sizes = Sizes { column, first: numbers.first().copied(), second: numbers.get(1).copied() };
        let mut unsigned = false;
        while let Some(modifier) = self.eat_any(&["UNSIGNED", "SIGNED", "ZEROFILL"]) {
            unsigned |= modifier != "SIGNED";
            if modifier == "ZEROFILL" {
                self.warnings.push(format!("Column '{column}' will not be padded with zeros"));
            }
        }
        let integer = |size| SqlType::Int { size, unsigned };
        let ty = match name.as_str() {
            "BOOL" | "BOOLEAN" => SqlType::Boolean,
            "TINYINT" if sizes.first == Some(1) && !unsigned => SqlType::Boolean,
            "TINYINT" | "INT1" => integer(IntSize::Tiny),
            "SMALLINT" | "INT2" => integer(IntSize::Small),
            "MEDIUMINT" | "INT3" => integer(IntSize::Medium),
            "INT" | "INTEGER" | "INT4" => integer(IntSize::Regular),
            "BIGINT" | "INT8" => integer(IntSize::Big),
            "BIT" => SqlType::Bit(sizes.length(Some(1), 64)?.max(1) as u8),
            "DECIMAL" | "DEC" | "NUMERIC" | "FIXED" => sizes.decimal()?,
            "FLOAT" if sizes.second.is_none() && sizes.precision(0, 53)? > 24 => SqlType::Double,
            "FLOAT" | "FLOAT4" => SqlType::Float,
            "DOUBLE" | "DOUBLE PRECISION" | "REAL" | "FLOAT8" => SqlType::Double,
            "DATE" => SqlType::Date,
            "YEAR" => SqlType::Year,
            "TIME" => SqlType::Time(sizes.precision(0, 6)?),
            "DATETIME" => SqlType::DateTime(sizes.precision(0, 6)?),
            "TIMESTAMP" => SqlType::Timestamp(sizes.precision(0, 6)?),
            "CHAR" | "CHARACTER" | "NCHAR" => SqlType::Char(sizes.length(Some(1), 255)?),
            "VARCHAR" | "NVARCHAR" | "CHARACTER VARYING" | "CHAR VARYING" => {
                SqlType::VarChar(sizes.length(None, 65_535)?)
            }
            "BINARY" => SqlType::Binary(sizes.length(Some(1), 255)?),
            "VARBINARY" => SqlType::VarBinary(sizes.length(None, 65_535)?),
            "TINYTEXT" => SqlType::Text(LobSize::Tiny),
            "TEXT" => SqlType::Text(sizes.lob(4)),
            "MEDIUMTEXT" | "LONG" | "LONG VARCHAR" => SqlType::Text(LobSize::Medium),
            "LONGTEXT" => SqlType::LONGTEXT,
            "TINYBLOB" => SqlType::Blob(LobSize::Tiny),
            "BLOB" => SqlType::Blob(sizes.lob(1)),
            "MEDIUMBLOB" => SqlType::Blob(LobSize::Medium),
            "LONGBLOB" => SqlType::LONGBLOB,
            "JSON" => SqlType::Json,
            "GEOMETRY" | "POINT" | "LINESTRING" | "POLYGON" | "MULTIPOINT" | "MULTILINESTRING" | "MULTIPOLYGON"
            | "GEOMETRYCOLLECTION" | "VECTOR" => return unsupported(format!("The type {name}")),
            _ => return Err(self.source.syntax_error(position, "expected a column type".to_owned())),
        };
        if matches!(ty, SqlType::Float | SqlType::Double) && sizes.second.is_some() {
            self.warnings.push(format!("Column '{column}' will keep all its digits; DECIMAL rounds to a fixed number"));
        }
        if unsigned && !ty.is_integer() {
            self.warnings.push(format!("Column '{column}' will accept negative numbers; a CHECK can refuse them"));
        }
        Ok(ty)
    }

    fn labelled_type(&mut self, kind: &str, column: &str) -> Result<SqlType> {
        let labels = self.group(|grammar| Ok(grammar.string()?.trim_end_matches(' ').to_owned()))?;
        let mut seen = std::collections::HashSet::new();
        if let Some(label) = labels.iter().find(|label| !seen.insert(*label)) {
            return bad_type(1291, format!("Column '{column}' has duplicated value '{label}' in {kind}"));
        }
        let most = if kind == "SET" { 64 } else { 65_535 };
        match kind {
            _ if labels.is_empty() || labels.len() > most => {
                bad_type(1097, format!("The {kind} of column '{column}' needs 1 to {most} values"))
            }
            "SET" if labels.iter().any(|label| label.contains(',')) => {
                bad_type(1367, format!("A value in the SET of column '{column}' has a comma"))
            }
            "SET" => Ok(SqlType::Set(labels.into())),
            _ => Ok(SqlType::Enum(labels.into())),
        }
    }
}
