//! SHOW and DESCRIBE.

use coppice_dialect::bind::bind_expr;
use coppice_dialect::parse::{Show, ShowFilter, TableName, parse_expr};
use coppice_expr::{Context, Expr};
use coppice_rows::Scope;
use coppice_types::{Value, quote_identifier};
use itertools::Itertools;
use sqlparser::ast;

use super::information_schema::TABLES;
use super::tables::Described;
use super::{CHARACTER_SET, COLLATION, server};
use crate::engine::{INFORMATION_SCHEMA, is_information_schema};
use crate::listing::{Listing, row};
use crate::run::literals;
use crate::session::{SessionCatalog, Sight};
use crate::{Error, Outcome, Result, Session};

const TABLE_STATUS: &str = "Name, Engine, Version#, Row_format, Rows#, Avg_row_length#, Data_length#, Max_data_length#, \
    Index_length#, Data_free#, Auto_increment#, Create_time@, Update_time@, Check_time@, Collation, Checksum#, \
    Create_options, Comment";
const FULL_COLUMNS: &str = "Field, Type, Collation, Null, Key, Default, Extra, Privileges, Comment";
const INDEXES: &str = "Table, Non_unique#, Key_name, Seq_in_index#, Column_name, Collation, Cardinality#, Sub_part#, \
    Packed, Null, Index_type, Comment, Index_comment, Visible, Expression";
const TRIGGERS: &str = "Trigger, Event, Table, Statement, Timing, Created@, sql_mode, Definer, character_set_client, \
    collation_connection, Database Collation";
const EVENTS: &str = "Db, Name, Definer, Time zone, Type, Execute at@, Interval value, Interval field, Starts@, Ends@, \
    Status, Originator#, character_set_client, collation_connection, Database Collation";
const ROUTINES: &str = "Db, Name, Type, Language, Definer, Modified@, Created@, Security_type, Comment, \
    character_set_client, collation_connection, Database Collation";

/// Some columns of rows of information_schema.
fn picked(rows: Vec<Vec<Value>>, columns: impl IntoIterator<Item = usize> + Clone) -> Vec<Vec<Value>> {
    rows.iter().map(|row| columns.clone().into_iter().map(|column| row[column].clone()).collect()).collect()
}

impl Session {
    pub(crate) fn show(&mut self, show: &Show, filter: Option<&ShowFilter>, parameters: &[Value]) -> Result<Outcome> {
        let pattern = filter
            .and_then(|filter| if let ShowFilter::Like(pattern) = filter { Some(pattern.as_str()) } else { None });
        let mut listing = self.listing(show, pattern, parameters)?;
        let condition = match filter {
            None => return Ok(listing.into_outcome()),
            Some(ShowFilter::Where(sql)) => {
                let mut catalog = SessionCatalog { session: self, sight: Sight::Latest };
                Scope::of_table("", &listing.schema).bind(&parse_expr(sql)?, &mut |expr, columns| {
                    Ok(bind_expr(expr, columns, &mut catalog, &literals(parameters))?.expr.condition())
                })?
            }
            Some(ShowFilter::Like(pattern)) => {
                let (name, pattern) =
                    (Expr::column(0, listing.schema.columns[0].ty.clone(), true), Expr::literal(pattern.as_str()));
                match show {
                    Show::Databases | Show::Tables { .. } | Show::TableStatus { .. } => name.like(pattern, None)?,
                    _ => Expr::call("lower", vec![name])?.like(Expr::call("lower", vec![pattern])?, None)?,
                }
            }
        };
        let context = Context::new(self.settings, &[]);
        let kept = listing
            .rows
            .into_iter()
            .filter_map(|row| condition.holds(&row, &context).map(|holds| holds.then_some(row)).transpose());
        listing.rows = kept.collect::<Result<_>>()?;
        Ok(listing.into_outcome())
    }

    fn listing(&mut self, show: &Show, pattern: Option<&str>, parameters: &[Value]) -> Result<Listing> {
        let suffix = pattern.map(|pattern| format!(" ({pattern})")).unwrap_or_default();
        let (header, rows) = match show {
            Show::Databases => {
                let names = self.visible_databases()?.into_iter().chain([INFORMATION_SCHEMA.to_owned()]).sorted();
                return Ok(Listing::new("Database", names.map(|name| row![name]).collect())
                    .titled(format!("Database{suffix}")));
            }
            Show::Tables { database, full, revision } => {
                let database = self.database_or_current(database.as_deref())?;
                let revision = self.revision(revision.as_ref(), parameters)?;
                let rows = picked(self.table_list(&database, revision.as_ref())?, 0..=usize::from(*full));
                let listing = Listing::new(if *full { "Tables, Table_type" } else { "Tables" }, rows);
                return Ok(listing.titled(format!("Tables_in_{database}{suffix}")));
            }
            Show::TableStatus { database } => {
                let tables = self.describe_database(&self.database_or_current(database.as_deref())?)?;
                let rows = tables.iter().map(Described::tables).flatten_ok().collect::<Result<_>>()?;
                (TABLE_STATUS, picked(rows, [2].into_iter().chain(4..=20)))
            }
            Show::Columns { table, full, revision } => {
                let rows = self.described(table, revision.as_ref(), parameters)?.columns()?;
                match full {
                    true => (FULL_COLUMNS, picked(rows, [3, 15, 14, 6, 16, 5, 17, 18, 19])),
                    false => ("Field, Type, Null, Key, Default, Extra", picked(rows, [3, 15, 6, 16, 5, 17])),
                }
            }
            Show::Indexes(table) => {
                (INDEXES, picked(self.described(table, None, &[])?.statistics()?, [2, 3].into_iter().chain(5..=17)))
            }
            Show::CreateTable { table, revision } => {
                return create_statement(&self.described(table, revision.as_ref(), parameters)?);
            }
            Show::CreateDatabase { name, if_not_exists } => {
                self.readable_root(name, None, Sight::Latest)?;
                let (guard, quoted) =
                    (if *if_not_exists { "/*!32312 IF NOT EXISTS*/ " } else { "" }, quote_identifier(name));
                let sql = format!(
                    "CREATE DATABASE {guard}{quoted} /*!40100 DEFAULT CHARACTER SET {CHARACTER_SET} COLLATE {COLLATION} */"
                );
                ("Database, Create Database", vec![row![&**name, sql]])
            }
            Show::Variables { global: true } => ("Variable_name, Value", self.engine.globals().lock().listed()),
            Show::Variables { global: false } => ("Variable_name, Value", self.variables.listed()),
            Show::Status => ("Variable_name, Value", self.status()),
            Show::Warnings { errors_only } => {
                self.history.diagnostics = std::mem::take(&mut self.history.previous_diagnostics);
                let shown = self.history.diagnostics.kept.iter().filter(|(level, _)| !errors_only || *level == "Error");
                (
                    "Level, Code#, Message",
                    shown.map(|(level, it)| row![*level, i64::from(it.code()), it.message()]).collect(),
                )
            }
            Show::ProcessList { full } => (
                "Id#, User, Host, db, Command, Time#, State, Info",
                self.process_list(if *full { usize::MAX } else { 100 }),
            ),
            Show::CharacterSets => {
                ("Charset, Description, Default collation, Maxlen#", picked(server::character_sets(), [0, 2, 1, 3]))
            }
            Show::Collations => {
                ("Collation, Charset, Id#, Default, Compiled, Sortlen#, Pad_attribute", server::collations())
            }
            Show::Engines => ("Engine, Support, Comment, Transactions, XA, Savepoints", server::engines()),
            Show::Triggers => (TRIGGERS, Vec::new()),
            Show::Events => (EVENTS, Vec::new()),
            Show::Routines => (ROUTINES, Vec::new()),
            Show::Plugins => ("Name, Status, Type, Library, License", Vec::new()),
            Show::ReplicationStatus => {
                ("File, Position#, Binlog_Do_DB, Binlog_Ignore_DB, Executed_Gtid_Set", Vec::new())
            }
        };
        Ok(Listing::new(header, rows))
    }

    fn revision(&mut self, revision: Option<&ast::Expr>, parameters: &[Value]) -> Result<Option<Value>> {
        revision.map(|revision| self.evaluate_one(revision, parameters)).transpose()
    }

    fn described(
        &mut self,
        table: &TableName,
        revision: Option<&ast::Expr>,
        parameters: &[Value],
    ) -> Result<Described> {
        let revision = self.revision(revision, parameters)?;
        self.describe_relation(&self.database_of(table)?, &table.name, revision.as_ref())
    }

    fn table_list(&mut self, database: &str, revision: Option<&Value>) -> Result<Vec<Vec<Value>>> {
        if is_information_schema(database) {
            return Ok(TABLES.iter().map(|(name, _)| row![*name, "SYSTEM VIEW"]).collect());
        }
        let root = self.readable_root(database, revision, Sight::Latest)?;
        let tables = root.table_names().map(|name| row![name, "BASE TABLE"]);
        Ok(tables.chain(root.views().map(|(name, _)| row![name, "VIEW"])).sorted().collect())
    }
}

fn create_statement(Described { name, table, view, .. }: &Described) -> Result<Listing> {
    if let Some(table) = table {
        return Ok(Listing::new("Table, Create Table", vec![row![&**name, table.create_statement(name)]]));
    }
    let view = view.as_ref().ok_or_else(|| Error::unsupported("SHOW CREATE TABLE on a system table"))?;
    // mysqldump finds its way through this text by these words.
    let options = "ALGORITHM=UNDEFINED DEFINER=`root`@`localhost` SQL SECURITY INVOKER";
    let sql = view.create_statement(name).replacen("VIEW", &format!("{options} VIEW"), 1);
    Ok(Listing::new(
        "View, Create View, character_set_client, collation_connection",
        vec![row![&**name, sql, CHARACTER_SET, COLLATION]],
    ))
}
