//! The lines of a LOAD DATA file as rows to insert.

use std::io::{Read, Seek};
use std::sync::Arc;

use coppice_dialect::bind::{Catalog, NamedColumn, Relation, VirtualTable, bind_expr};
use coppice_dialect::parse::LoadData;
use coppice_expr::{Context, Expr, Settings};
use coppice_table::{Batch, Schema};
use coppice_types::{ColumnBuilder, SqlType, Value, convert};

use super::fields::{Layout, Lines};
use crate::access::Access;
use crate::run::InsertTarget;
use crate::session::{SessionCatalog, Sight};
use crate::{Error, Result, Session, Summary};

const BATCH_ROWS: usize = 8192;
const WARNINGS_KEPT: usize = 1024;

/// How a line's fields become the values of a row.
struct Recipe {
    schema: Arc<Schema>,
    /// For each field, its column, or `None` for a variable.
    fields: Vec<Option<usize>>,
    /// Each value's column, and the field that it is, unless SET gives it.
    plain: Vec<(usize, usize)>,
    /// They read the table's columns, and the fields as parameters.
    assignments: Vec<(usize, Expr)>,
    is_latin1: bool,
}

impl Session {
    pub(super) fn load_file(&mut self, load: &LoadData, file: &mut (impl Read + Seek)) -> Result<Summary> {
        let recipe = self.recipe(load)?;
        let (database, ignores_faults) = (self.database_of(&load.table)?, load.ignore || (load.local && !load.replace));
        // Only a strict insert can write in bulk, and most files have nothing to ignore.
        if ignores_faults && file.rewind().is_ok() {
            let before = self.writable(&database, Access::Insert)?.savepoint();
            match self.insert_lines(load, &recipe, false, file) {
                Err(error) if !matches!(error.code(), 1205 | 1213 | 1317) => {}
                settled => return settled,
            }
            self.writable(&database, Access::Insert)?.roll_back_to(&before);
            file.rewind().map_err(Error::other)?;
        }
        self.insert_lines(load, &recipe, ignores_faults, file)
    }

    fn recipe(&mut self, load: &LoadData) -> Result<Recipe> {
        let not_a_table =
            || Error::new(1288, "HY000", format!("The target table {} of the LOAD is not updatable", load.table.name));
        let schema = self.rules(&load.table)?.ok_or_else(not_a_table)?.schema.clone();
        let names =
            load.fields.clone().unwrap_or_else(|| schema.columns.iter().map(|column| column.name.clone()).collect());
        let position = |name: &str| {
            schema
                .position_named(name)
                .ok_or_else(|| Error::new(1054, "42S22", format!("Unknown column '{name}' in 'field list'")))
        };
        let fields = names
            .iter()
            .map(|name| (!name.starts_with('@')).then(|| position(name)).transpose())
            .collect::<Result<Vec<_>>>()?;
        let named = schema.columns.iter().map(|column| NamedColumn {
            table: &load.table.name,
            name: &column.name,
            ty: column.ty.clone(),
            nullable: true,
            needs_table: false,
        });
        let (columns, mut assignments, mut assigned) = (named.collect::<Vec<_>>(), Vec::new(), Vec::new());
        let mut catalog =
            FieldVariables { names: &names, session: SessionCatalog { session: self, sight: Sight::Latest } };
        for assignment in &load.assignments {
            assigned.push(position(&assignment.column)?);
            if let Some(value) = &assignment.value {
                assignments.push((position(&assignment.column)?, bind_expr(value, &columns, &mut catalog, &[])?.expr));
            }
        }
        let is_plain = |position: &usize| !assigned.contains(position) && schema.columns[*position].generated.is_none();
        let plain = fields
            .iter()
            .enumerate()
            .filter_map(|(field, position)| Some((position.filter(is_plain)?, field)))
            .collect();
        let is_latin1 = match load.character_set.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("utf8" | "utf8mb3" | "utf8mb4" | "ascii" | "binary") => false,
            Some("latin1") => true,
            Some(other) => return Err(Error::unsupported(format_args!("the character set {other} in LOAD DATA"))),
        };
        Ok(Recipe { schema, fields, plain, assignments, is_latin1 })
    }

    fn insert_lines(&mut self, load: &LoadData, recipe: &Recipe, ignore: bool, file: &mut dyn Read) -> Result<Summary> {
        let layout = Layout::new(&load.layout)?;
        let mut lines = Lines::new(&layout, file);
        for _ in 0..load.skipped_lines {
            if !lines.skip()? {
                break;
            }
        }
        let (columns, types): (Vec<_>, Vec<_>) = recipe.columns().unzip();
        let (process, settings) = (self.process.clone(), Settings { strict: !ignore, ..self.settings });
        let (mut fields, mut line_count, mut warnings) = (Vec::new(), 0_u64, Vec::new());
        let mut next_batch = || {
            process.check_interrupt()?;
            let mut builders: Vec<_> = types.iter().map(|ty| ColumnBuilder::new(ty, BATCH_ROWS)).collect();
            let mut row_count = 0;
            while row_count < BATCH_ROWS && lines.next(&mut fields)? {
                (row_count, line_count) = (row_count + 1, line_count + 1);
                match miscount(fields.len(), recipe.fields.len(), line_count) {
                    Some(error) if !ignore => return Err(error),
                    warning => warnings.extend(warning.filter(|_| warnings.len() < WARNINGS_KEPT)),
                }
                fields.resize(recipe.fields.len(), Value::Null);
                recipe.push_row(&mut fields, settings, &mut builders)?;
            }
            Ok((row_count > 0)
                .then(|| Batch { columns: builders.into_iter().map(ColumnBuilder::finish).collect(), row_count }))
        };
        let target = InsertTarget { table: load.table.clone(), columns: Some(columns), ignore, replace: load.replace };
        let summary = self.insert_from(&target, &types, &mut next_batch)?;
        warnings.into_iter().for_each(|warning| self.report("Warning", warning));
        let (deleted, skipped) =
            (summary.affected_rows.saturating_sub(line_count), line_count.saturating_sub(summary.affected_rows));
        let info = format!(
            "Records: {line_count}  Deleted: {deleted}  Skipped: {skipped}  Warnings: {}",
            self.warning_count()
        );
        Ok(Summary { info, ..summary })
    }
}

fn miscount(found: usize, expected: usize, row: u64) -> Option<Error> {
    match found.cmp(&expected) {
        std::cmp::Ordering::Less => {
            Some(Error::new(1261, "01000", format!("Row {row} doesn't contain data for all columns")))
        }
        std::cmp::Ordering::Equal => None,
        std::cmp::Ordering::Greater => {
            let message = format!("Row {row} was truncated; it contained more data than there were input columns");
            Some(Error::new(1262, "01000", message))
        }
    }
}

impl Recipe {
    /// The name of each column that gets a value, and the value's type.
    fn columns(&self) -> impl Iterator<Item = (String, SqlType)> {
        let raw = |position: usize| if self.takes_bytes(position) { SqlType::LONGBLOB } else { SqlType::LONGTEXT };
        let plain = self.plain.iter().map(move |(position, _)| (*position, raw(*position)));
        let assigned = self.assignments.iter().map(|(position, expr)| (*position, expr.ty().clone()));
        plain.chain(assigned).map(|(position, ty)| (self.schema.columns[position].name.clone(), ty))
    }

    fn takes_bytes(&self, position: usize) -> bool {
        let ty = &self.schema.columns[position].ty;
        ty.is_binary() || matches!(ty, SqlType::Bit(_))
    }

    fn push_row(&self, fields: &mut [Value], settings: Settings, builders: &mut [ColumnBuilder]) -> Result<()> {
        for (field, position) in fields.iter_mut().zip(&self.fields) {
            *field = match (field.as_bytes(), &field) {
                (Some(bytes), _) if position.is_some_and(|position| self.takes_bytes(position)) => bytes.into(),
                // What MySQL calls latin1.
                (Some(bytes), _) if self.is_latin1 => {
                    encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.as_ref().into()
                }
                (_, Value::Bytes(_)) => {
                    return Err(Error::new(
                        1300,
                        "HY000",
                        format!("Invalid utf8mb4 character string: '{:.64}'", field.to_string()),
                    ));
                }
                _ => continue,
            };
        }
        let (plain, assigned) = builders.split_at_mut(self.plain.len());
        plain.iter_mut().zip(&self.plain).for_each(|(builder, (_, field))| builder.push(&fields[*field]));
        if self.assignments.is_empty() {
            return Ok(());
        }
        // A value that does not fit is reported when it is inserted.
        let stored =
            |value: Value, position: usize| convert(value, &self.schema.columns[position].ty).unwrap_or_default();
        let mut row = vec![Value::Null; self.schema.columns.len()];
        for (field, position) in fields.iter().zip(&self.fields) {
            position.iter().for_each(|position| row[*position] = stored(field.clone(), *position));
        }
        for (builder, (position, expr)) in assigned.iter_mut().zip(&self.assignments) {
            let value = expr.eval(&row, &Context::new(settings, fields))?;
            builder.push(&value);
            row[*position] = stored(value, *position);
        }
        Ok(())
    }
}

/// The session's names, but that a variable in the list of fields is that field.
struct FieldVariables<'a> {
    names: &'a [String],
    session: SessionCatalog<'a>,
}

impl Catalog for FieldVariables<'_> {
    fn variable(&mut self, name: &str) -> Result<Expr> {
        match self.names.iter().rposition(|field| field.eq_ignore_ascii_case(name)) {
            Some(field) => Ok(Expr::parameter(field, SqlType::LONGTEXT)),
            None => self.session.variable(name),
        }
    }

    fn database(&self) -> Option<&str> {
        self.session.database()
    }

    fn relation(&mut self, database: &str, name: &str, revision: Option<&Value>) -> Result<Relation> {
        self.session.relation(database, name, revision)
    }

    fn table_function(&mut self, name: &str, args: &[Value]) -> Result<Arc<dyn VirtualTable>> {
        self.session.table_function(name, args)
    }

    fn session_function(&mut self, name: &str, args: &[Expr]) -> Result<Option<Expr>> {
        self.session.session_function(name, args)
    }

    fn settings(&self) -> Settings {
        self.session.settings()
    }

    fn only_full_group_by(&self) -> bool {
        self.session.only_full_group_by()
    }
}
