//! The statements that Coppice runs. Queries and expressions inside them are sqlparser's trees.

use coppice_table::{Generated, ReferentialAction};
use coppice_types::{SqlType, Value};
use sqlparser::ast::{Expr, OrderByExpr, Query, TableWithJoins, With};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Select {
        query: Box<Query>,
        into: Option<SelectInto>,
    },
    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    LoadData(Box<LoadData>),
    Explain {
        analyze: bool,
        statement: Box<Statement>,
    },
    Call {
        procedure: String,
        arguments: Vec<Expr>,
    },
    Do(Vec<Expr>),
    Set(Vec<SetVariable>),
    Show(Box<Show>, Option<ShowFilter>),
    Use(String),
    Transaction(TransactionControl),
    Define(Box<Definition>),
    Account(AccountStatement),
    Prepare {
        name: String,
        text: Expr,
    },
    Execute {
        name: String,
        arguments: Vec<Expr>,
    },
    Deallocate(String),
    Kill {
        id: Expr,
        query_only: bool,
    },
    /// ANALYZE, CHECK, OPTIMIZE or REPAIR TABLE, in lower case.
    Maintain {
        operation: String,
        tables: Vec<TableName>,
    },
    Flush,
    /// Nothing but comments.
    Empty,
}

#[derive(Clone, Debug)]
pub enum SelectInto {
    Variables(Vec<String>),
    Outfile { path: String, layout: TextLayout },
}

/// The FIELDS and LINES clauses of LOAD DATA and INTO OUTFILE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextLayout {
    pub field_end: String,
    pub enclosure: String,
    pub encloses_only_text: bool,
    pub escape: String,
    pub line_start: String,
    pub line_end: String,
}

/// What to do with a new row whose primary or unique key is taken.
#[derive(Clone, Debug)]
pub enum OnDuplicate {
    Fail,
    Replace,
    Update(Vec<Assignment>),
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: TableName,
    pub columns: Option<Vec<String>>,
    pub source: InsertSource,
    pub ignore: bool,
    pub on_duplicate: OnDuplicate,
    /// `AS new (a, b)`: what ON DUPLICATE KEY UPDATE calls the new row, and its columns.
    pub row_alias: Option<(String, Vec<String>)>,
}

#[derive(Clone, Debug)]
pub enum InsertSource {
    Rows(Vec<Vec<Cell>>),
    Query(Box<Query>),
}

/// A value to store. Plain literals have no tree, since a dump holds millions.
#[derive(Clone, Debug)]
pub enum Cell {
    Default,
    Literal(Value),
    Parameter(usize),
    Computed(Box<Expr>),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub table: Option<String>,
    pub column: String,
    /// `None` is DEFAULT.
    pub value: Option<Expr>,
}

/// The clauses that pick the rows of an UPDATE or DELETE.
#[derive(Clone, Debug)]
pub struct RowChoice {
    pub with: Option<With>,
    pub from: Vec<TableWithJoins>,
    pub filter: Option<Expr>,
    pub order_by: Vec<OrderByExpr>,
    pub limit: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub rows: RowChoice,
    pub assignments: Vec<Assignment>,
    pub ignore: bool,
}

#[derive(Clone, Debug)]
pub struct Delete {
    pub rows: RowChoice,
    /// The names or aliases to delete from. Empty in the form that has one table.
    pub targets: Vec<TableName>,
    pub ignore: bool,
}

#[derive(Clone, Debug)]
pub struct LoadData {
    pub local: bool,
    pub path: String,
    pub replace: bool,
    pub ignore: bool,
    pub table: TableName,
    pub character_set: Option<String>,
    pub layout: TextLayout,
    pub skipped_lines: u64,
    /// Column names, and user variables with their `@`.
    pub fields: Option<Vec<String>>,
    pub assignments: Vec<Assignment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableScope {
    User,
    Session,
    Global,
}

#[derive(Clone, Debug)]
pub struct SetVariable {
    pub scope: VariableScope,
    /// In lower case, with no `@`.
    pub name: String,
    /// `None` is DEFAULT.
    pub value: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransactionControl {
    Begin {
        read_only: Option<bool>,
        takes_snapshot: bool,
    },
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(String),
    RollbackTo(String),
    Release(String),
    /// Each table, and whether it is locked for writing.
    LockTables(Vec<(TableName, bool)>),
    UnlockTables,
}

#[derive(Clone, Debug)]
pub enum Show {
    Databases,
    Tables { database: Option<String>, full: bool, revision: Option<Expr> },
    TableStatus { database: Option<String> },
    Columns { table: TableName, full: bool, revision: Option<Expr> },
    Indexes(TableName),
    CreateTable { table: TableName, revision: Option<Expr> },
    CreateDatabase { name: String, if_not_exists: bool },
    Variables { global: bool },
    Status,
    Warnings { errors_only: bool },
    ProcessList { full: bool },
    CharacterSets,
    Collations,
    Engines,
    Triggers,
    Events,
    Routines,
    Plugins,
    ReplicationStatus,
}

#[derive(Clone, Debug)]
pub enum ShowFilter {
    Like(String),
    /// The text of the condition.
    Where(String),
}

#[derive(Clone, Debug)]
pub enum Definition {
    CreateDatabase {
        name: String,
        if_not_exists: bool,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
    },
    /// Sets options that Coppice does not keep, or drops a stored program if it exists, which none does.
    NoEffect,
    CreateTable(CreateTable),
    AlterTable {
        table: TableName,
        changes: Vec<Alteration>,
    },
    DropTables {
        tables: Vec<TableName>,
        if_exists: bool,
        temporary: bool,
    },
    RenameTables(Vec<(TableName, TableName)>),
    Truncate(TableName),
    CreateView {
        view: TableName,
        columns: Vec<String>,
        query: Box<Query>,
        sql: String,
        or_replace: bool,
    },
    DropViews {
        views: Vec<TableName>,
        if_exists: bool,
    },
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub table: TableName,
    pub if_not_exists: bool,
    pub temporary: bool,
    pub like: Option<TableName>,
    /// The columns, constraints and options, as changes to a table that has none.
    pub parts: Vec<Alteration>,
    pub query: Option<Box<Query>>,
}

#[derive(Clone, Debug)]
pub enum Alteration {
    AddColumn(ColumnDefinition, Option<Placement>),
    ChangeColumn { old_name: String, column: ColumnDefinition, placement: Option<Placement> },
    RenameColumn { from: String, to: String },
    DropColumn(String),
    SetDefault { column: String, default: Option<ColumnDefault> },
    AddPrimaryKey(Vec<String>),
    AddIndex { name: Option<String>, columns: Vec<String>, unique: bool },
    AddForeignKey(ForeignKeyDefinition),
    AddCheck { name: Option<String>, sql: String, enforced: bool },
    Drop(ConstraintKind, String),
    EnforceCheck { name: String, enforced: bool },
    RenameIndex { from: String, to: String },
    Rename(TableName),
    AutoIncrement(u64),
    Comment(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstraintKind {
    Index,
    ForeignKey,
    Check,
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    First,
    After(String),
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: String,
    pub ty: SqlType,
    pub nullable: Option<bool>,
    pub default: Option<ColumnDefault>,
    pub on_update: Option<String>,
    pub generated: Option<Generated>,
    pub auto_increment: bool,
    pub comment: String,
}

/// The text after DEFAULT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnDefault {
    Literal(String),
    /// Always spelled CURRENT_TIMESTAMP, with its digits if it has any.
    Now(String),
    /// With its parentheses.
    Expression(String),
}

#[derive(Clone, Debug)]
pub struct ForeignKeyDefinition {
    pub name: Option<String>,
    pub index_name: Option<String>,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountName {
    Current,
    /// The host is `%` where none was written.
    Named {
        user: String,
        host: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub account: AccountName,
    pub plugin: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GrantScope {
    Everything,
    /// `None` is the current database.
    Database(Option<String>),
    Table(TableName),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// In upper case: `SELECT`, `ALL`, `CREATE VIEW`, `GRANT OPTION`.
    pub privileges: Vec<String>,
    pub scope: GrantScope,
    pub accounts: Vec<AccountName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountStatement {
    CreateUsers {
        users: Vec<Credentials>,
        if_not_exists: bool,
    },
    /// SET PASSWORD too.
    AlterUsers {
        users: Vec<Credentials>,
        if_exists: bool,
    },
    DropUsers {
        accounts: Vec<AccountName>,
        if_exists: bool,
    },
    Grant(Grant),
    Revoke(Grant),
    ShowGrants(AccountName),
}
