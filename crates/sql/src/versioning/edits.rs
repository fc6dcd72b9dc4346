//! Writing to system tables: settling conflicts and violations row by row, staging rows, and the list of ignored tables.

use std::collections::BTreeMap;

use coppice_dialect::parse::{Assignment, RowChoice, TableName};
use coppice_repo::{IGNORE_TABLES, Root, RowMove};
use coppice_table::{Column, Schema, Table, same_name};
use coppice_types::{SqlType, Value, convert, key, quote_identifier, sql_literal};
use foldhash::{HashMap, HashSet};
use sqlparser::ast;

use super::fault::{Fault, Result, refuse};
use super::tables::{CONFLICT_ID, Companion, conflict_id, our_column};
use super::unprefixed;
use crate::access::Access;
use crate::run::PlanCache;
use crate::session::Sight;
use crate::{Error, Session, Summary};

/// The name under which `root` stores a table. The list of ignored tables answers to either of its names.
pub(crate) fn stored_name<'a>(root: &Root, name: &'a str) -> &'a str {
    let is_alias = IGNORE_TABLES.contains(&name) && !root.contains(name);
    IGNORE_TABLES.into_iter().find(|stored| is_alias && root.contains(stored)).unwrap_or(name)
}

/// The table that a statement changes, if it has only one, and what it calls it.
fn target(rows: &RowChoice) -> Option<(TableName, &ast::Ident)> {
    let [ast::TableWithJoins { relation: ast::TableFactor::Table { name, alias, version: None, .. }, joins }] =
        rows.from.as_slice()
    else {
        return None;
    };
    let mut parts = name.0.iter().rev().filter_map(ast::ObjectNamePart::as_ident);
    let name = parts.next().filter(|name| joins.is_empty() && unprefixed(&name.value).is_some())?;
    let table = TableName { name: name.value.clone(), database: parts.next().map(|part| part.value.clone()) };
    Some((table, alias.as_ref().map_or(name, |alias| &alias.name)))
}

impl Session {
    /// Stores the list of ignored tables, if `table` is that and it has had no rows.
    pub(crate) fn prepare_system_table(&mut self, table: &TableName) -> crate::Result<()> {
        if !IGNORE_TABLES.contains(&table.name.as_str()) {
            return Ok(());
        }
        let database = self.database_of(table)?;
        let root = self.readable_root(&database, None, Sight::Latest)?;
        if !root.contains(stored_name(&root, &table.name)) {
            let ignored = Column { nullable: false, ..Column::new("ignored", SqlType::Boolean) };
            let schema = Schema::new(vec![Column::new("pattern", SqlType::VarChar(255)), ignored], &[0]);
            let empty = Table::create(schema).map_err(Fault::from)?;
            self.writable(&database, Access::Insert)?.create_table(&table.name, empty).map_err(Fault::from)?;
        }
        Ok(())
    }

    /// Runs an UPDATE, or without `assignments` a DELETE. `None` if it is not of a system table that takes it.
    pub(crate) fn change_system_table(
        &mut self,
        rows: &RowChoice,
        assignments: Option<&[Assignment]>,
        parameters: &[Value],
    ) -> crate::Result<Option<Summary>> {
        let Some((table, alias)) = target(rows) else { return Ok(None) };
        let database = self.database_of(&table)?;
        let root = self.readable_root(&database, None, Sight::Latest)?;
        let choice = Choice { database: &database, alias, rows, parameters };
        let companion = unprefixed(&table.name).and_then(Companion::parse).filter(|(_, name)| root.contains(name));
        let affected_rows = match (companion, assignments) {
            _ if root.contains(stored_name(&root, &table.name)) => return Ok(None),
            _ if IGNORE_TABLES.contains(&table.name.as_str()) => 0,
            (Some((Companion::Conflicts, name)), None) => self.delete_conflicts(&choice, name)?,
            (Some((Companion::Conflicts, name)), Some(set)) => self.update_our_rows(&choice, &root, name, set)?,
            (Some((Companion::Violations, name)), None) => self.delete_violations(&choice, name)?,
            (Some((Companion::Workspace, name)), set) => self.move_rows(&choice, name, set)?,
            _ => return Ok(None),
        };
        Ok(Some(Summary { affected_rows, ..Summary::default() }))
    }

    /// The values of `exprs` in the chosen rows, or with none those of all the columns, and their types.
    fn chosen(&mut self, choice: &Choice, exprs: Vec<ast::Expr>) -> Result<(Vec<Vec<Value>>, Vec<SqlType>)> {
        let all = exprs.is_empty().then(|| ast::SelectItem::Wildcard(Default::default()));
        let items = exprs.into_iter().map(ast::SelectItem::UnnamedExpr).chain(all);
        let query = coppice_rows::select_chosen(choice.rows, items)?;
        let outcome = self.query(&query, choice.parameters, &mut PlanCache::default(), Sight::Latest)?;
        let types = outcome.columns().into_iter().flat_map(|columns| columns.iter().map(|it| it.ty.clone())).collect();
        let mut rows = Vec::new();
        outcome.for_each_row(|row| {
            rows.push(row.to_vec());
            Ok::<_, Fault>(())
        })?;
        Ok((rows, types))
    }

    fn delete_conflicts(&mut self, choice: &Choice, name: &str) -> Result<u64> {
        let (ids, _) = self.chosen(choice, vec![choice.column(CONFLICT_ID)])?;
        let ids: HashSet<_> = ids.iter().filter_map(|row| row[0].as_str()).collect();
        Ok(self.writable(choice.database, Access::Delete)?.operate(|draft| {
            let conflicts = draft.operation()?.and_then(|operation| operation.unresolved.conflicts.get(name));
            let mut dismissed = conflicts.map(|conflicts| conflicts.rows.clone()).unwrap_or_default();
            dismissed.retain(|conflict| ids.contains(conflict_id(conflict).as_str()));
            draft.dismiss_conflicts(name, &dismissed).map(|()| dismissed.len() as u64)
        })?)
    }

    /// A record has no key to show, so it is found again by its values.
    fn delete_violations(&mut self, choice: &Choice, name: &str) -> Result<u64> {
        let mut counts = HashMap::<_, usize>::default();
        self.chosen(choice, Vec::new())?
            .0
            .iter()
            .for_each(|row| *counts.entry(key::of_values(&row[1..])).or_default() += 1);
        Ok(self.writable(choice.database, Access::Delete)?.operate(|draft| {
            let mut keys = Vec::new();
            if let Some(records) = draft.unresolved()?.violations.get(name) {
                let width = records.schema().columns.len();
                for batch in records.sorted_batches(&(0..=width).collect::<Vec<_>>())? {
                    let batch = batch?;
                    for record in (0..batch.row_count).map(|row| batch.row(row)) {
                        if let Some(count) = counts.get_mut(&key::of_values(&record[..width])).filter(|it| **it > 0) {
                            *count -= 1;
                            keys.push(records.key_of(&record));
                        }
                    }
                }
            }
            draft.dismiss_violations(name, &keys).map(|()| keys.len() as u64)
        })?)
    }

    /// An UPDATE of `staged` stages or unstages the chosen changes, and a DELETE discards them.
    fn move_rows(&mut self, choice: &Choice, name: &str, set: Option<&[Assignment]>) -> Result<u64> {
        let staged = match set {
            None => None,
            Some([Assignment { column, value: Some(value), .. }]) if same_name(column, "staged") => Some(value.clone()),
            Some(_) => return Err(Error::new(1348, "HY000", "Only the column 'staged' is updatable").into()),
        };
        let seen = self.source(choice.database, None)?.snapshot;
        let mut moves = BTreeMap::new();
        for row in self.chosen(choice, [choice.column("id")].into_iter().chain(staged).collect())?.0 {
            let wanted = match row.get(1).map(|staged| convert(staged.clone(), &SqlType::BIGINT)) {
                None => RowMove::Discard,
                Some(Ok(Value::Int(0))) => RowMove::Unstage,
                Some(Ok(Value::Int(_))) => RowMove::Stage,
                Some(_) => return refuse("set 'staged' to TRUE or FALSE"),
            };
            moves.extend(row[0].as_integer().map(|id| (id as u64, wanted)));
        }
        Ok(self.writable(choice.database, Access::Write)?.operate(|draft| draft.move_rows(&seen, name, &moves))?)
    }

    /// Each row is written by a statement of its own, so that the table's defaults and constraints apply. A row
    /// that our side deleted comes back only if its key is assigned.
    fn update_our_rows(&mut self, choice: &Choice, root: &Root, name: &str, set: &[Assignment]) -> Result<u64> {
        let schema = root.existing_table(name)?.schema().clone();
        if schema.is_keyless() {
            return refuse(format_args!("table '{name}' has no primary key: change the table itself"));
        }
        let (mut assigned, mut exprs) = (Vec::new(), Vec::new());
        for Assignment { column, value, .. } in set {
            let unwritable =
                || Error::new(1348, "HY000", format!("Column '{column}' is not updatable: only our_ columns are"));
            assigned.push(quote_identifier(&our_column(column, &schema).ok_or_else(unwritable)?.name));
            exprs.push(value.clone().ok_or_else(|| Error::unsupported("DEFAULT in an UPDATE of conflicts"))?);
        }
        let key_names = schema.names(&schema.primary_key);
        exprs.extend(key_names.iter().map(|name| choice.column(&format!("our_{name}"))));
        let key_names: Vec<_> = key_names.iter().map(|name| quote_identifier(name)).collect();
        let table = format!("{}.{}", quote_identifier(choice.database), quote_identifier(name));
        let ((rows, types), mut count) = (self.chosen(choice, exprs)?, 0);
        for row in rows {
            let literals: Vec<_> = row.iter().zip(&types).map(|(value, ty)| self.literal(value, ty)).collect();
            let (values, key) = literals.split_at(assigned.len());
            let pairs = |names: &[String], values: &[String]| -> Vec<_> {
                names.iter().zip(values).map(|(name, value)| format!("{name} = {value}")).collect()
            };
            let set = pairs(&assigned, values).join(", ");
            let is_key_assigned = |name| assigned.iter().position(|it| it == name).is_some_and(|at| !row[at].is_null());
            let statement = match row[assigned.len()] {
                Value::Null if key_names.iter().all(is_key_assigned) => format!("INSERT INTO {table} SET {set}"),
                Value::Null => continue,
                _ => format!("UPDATE {table} SET {set} WHERE {}", pairs(&key_names, key).join(" AND ")),
            };
            if let crate::Outcome::Done(summary) = self.run_text(&statement)? {
                count += summary.affected_rows;
            }
        }
        Ok(count)
    }

    /// A statement's times are in the session's zone, and a query's results in UTC.
    fn literal(&self, value: &Value, ty: &SqlType) -> String {
        match (value, ty) {
            (Value::DateTime(micros), SqlType::Timestamp(_)) => {
                sql_literal(&Value::DateTime(self.settings.time_zone.to_local(*micros)), ty)
            }
            _ => sql_literal(value, ty),
        }
    }
}

/// The rows of a system table that a statement picks.
struct Choice<'a> {
    database: &'a str,
    alias: &'a ast::Ident,
    rows: &'a RowChoice,
    parameters: &'a [Value],
}

impl Choice<'_> {
    fn column(&self, name: &str) -> ast::Expr {
        ast::Expr::CompoundIdentifier(vec![self.alias.clone(), ast::Ident::with_quote('`', name)])
    }
}
