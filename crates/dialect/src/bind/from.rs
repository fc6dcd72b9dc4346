//! FROM clauses: tables, views, derived tables and joins.

use std::sync::Arc;

use coppice_expr::{Comparison, Context, Error, Expr, Op, Result};
use coppice_table::same_name;
use coppice_types::Value;
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::names::{Block, Clause, Name, Reach, Scope, parts_of};
use super::{Binder, Environment, Label, ROW_NUMBER_COLUMN, Relation, Rows, TableData, calls, faults};
use crate::parse::{parse_query, with_stack_for};
use crate::plan::{JoinKind, Origin, Plan, Source, TableSlot};

const VIEW_DEPTH_MAX: usize = 32;

pub(super) struct Joined {
    pub plan: Plan,
    pub scope: Scope,
}

impl Joined {
    pub(super) fn of(Rows { plan, labels }: Rows, database: Option<&str>, table: &str) -> Self {
        let (database, table) = (database.map(Arc::from), Some(Arc::from(table)));
        let names = labels.into_iter().zip(plan.columns.clone()).map(|(label, field)| {
            let reach = if label.name == ROW_NUMBER_COLUMN { Reach::Hidden } else { Reach::Any };
            Name { label, field, database: database.clone(), table: table.clone(), reach }
        });
        Self { scope: Scope(names.collect()), plan }
    }
}

impl Rows {
    /// As a table, whose columns need distinct names: `names`, or their own if there are none.
    pub(super) fn named<'a>(mut self, names: impl ExactSizeIterator<Item = &'a String>) -> Result<Self> {
        if ![0, self.labels.len()].contains(&names.len()) {
            let message = "In definition of view, derived table or common table expression, SELECT list and column \
                names list have different column counts";
            return Err(Error::new(1353, "HY000", message));
        }
        self.labels.iter_mut().zip(names).for_each(|(label, name)| label.name.clone_from(name));
        let mut seen = std::collections::HashSet::new();
        match self.labels.iter().find(|label| !seen.insert(label.name.to_lowercase())) {
            Some(label) => Err(Error::new(1060, "42S21", format!("Duplicate column name '{}'", label.name))),
            None => Ok(self),
        }
    }

    pub(super) fn aliased(self, alias: &ast::TableAlias) -> Result<Self> {
        let has_types = alias.columns.iter().any(|column| column.data_type.is_some());
        faults::refuse([(has_types, "types in a list of column names"), (alias.at.is_some(), "AT in an alias")])?;
        self.named(alias.columns.iter().map(|column| &column.name.value))
    }
}

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[ast::TableWithJoins]) -> Result<Joined> {
        let Some((first, rest)) = tables.split_first() else {
            return Ok(Joined { plan: Plan::unit(), scope: Scope::default() });
        };
        let mut left = self.joins(first)?;
        for table in rest {
            let right = self.after(&left.scope, |binder| binder.joins(table))?;
            left = self.join(left, JoinKind::Inner, right, &JoinConstraint::None)?;
        }
        Ok(left)
    }

    /// Binds a table that, if it is LATERAL, sees `earlier`.
    fn after(&mut self, earlier: &Scope, bind: impl FnOnce(&mut Self) -> Result<Joined>) -> Result<Joined> {
        let count = self.block().preceding.0.len();
        self.block().preceding.0.extend_from_slice(&earlier.0);
        let bound = bind(self);
        self.block().preceding.0.truncate(count);
        bound
    }

    fn joins(&mut self, table: &ast::TableWithJoins) -> Result<Joined> {
        use JoinOperator::*;
        let mut left = self.factor(&table.relation)?;
        for join in &table.joins {
            faults::refuse([(join.global, "GLOBAL JOIN")])?;
            let (kind, constraint) = match &join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) | StraightJoin(on) => (JoinKind::Inner, on),
                Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) => (JoinKind::Left, on),
                FullOuter(on) => (JoinKind::Full, on),
                _ => return Err(faults::unsupported("join", join)),
            };
            if kind != JoinKind::Inner && *constraint == JoinConstraint::None {
                return Err(Error::syntax("an outer join needs ON or USING"));
            }
            let is_right = matches!(join.join_operator, Right(_) | RightOuter(_));
            let seen = if is_right || kind == JoinKind::Full { &Scope::default() } else { &left.scope };
            let right = self.after(seen, |binder| binder.factor(&join.relation))?;
            if is_right {
                let count = left.scope.0.len();
                left = self.join(right, kind, left, constraint)?;
                if matches!(constraint, JoinConstraint::On(_)) {
                    left.scope.0.rotate_right(count);
                }
            } else {
                left = self.join(left, kind, right, constraint)?;
            }
        }
        Ok(left)
    }

    fn join(&mut self, left: Joined, kind: JoinKind, right: Joined, constraint: &JoinConstraint) -> Result<Joined> {
        let mut tables: Vec<_> =
            right.scope.0.iter().filter_map(|name| Some((&name.database, name.table.as_ref()?))).collect();
        tables.dedup();
        for (database, table) in tables {
            let is_same = |name: &Name| name.table.as_ref() == Some(table) && name.database == *database;
            if left.scope.0.iter().any(is_same) {
                return Err(faults::repeated_table(table));
            }
        }
        let pairs = shared_columns(&left.scope, &right.scope, constraint)?;
        let left_count = left.scope.0.len();
        let mut scope = Scope([left.scope.0, right.scope.0].concat());
        let condition = if let JoinConstraint::On(condition) = constraint {
            (self.block().scope, self.block().clause) = (scope, Clause::On);
            let condition = self.expr(condition);
            scope = std::mem::take(&mut self.block().scope);
            self.block().clause = Clause::From;
            condition?.condition()
        } else {
            let value = |position: usize| scope.0[position].field.expr();
            let equal = pairs
                .iter()
                .map(|(left, right)| Expr::compare(Comparison::Eq, value(*left), value(left_count + right)));
            Expr::and(equal.collect::<Result<Vec<_>>>()?)
        };
        let mut plan = self.join_on(left.plan, kind, right.plan, &condition)?;
        for (position, name) in scope.0.iter_mut().enumerate() {
            name.field.nullable |= kind == JoinKind::Full || (kind == JoinKind::Left && position >= left_count);
        }
        let mut merged = Vec::new();
        for (left, right) in pairs {
            let mut name = Name { table: None, database: None, ..scope.0[left].clone() };
            if kind == JoinKind::Full {
                let either = Expr::coalesce(vec![name.field.expr(), scope.0[left_count + right].field.expr()]);
                (name.field, name.label.origin) = (self.ids.field_like(&either), None);
                plan = plan.extend([(name.field.clone(), either)]);
            }
            merged.push(name);
            (scope.0[left].reach, scope.0[left_count + right].reach) = (Reach::Qualified, Reach::Qualified);
        }
        scope.0.splice(..0, merged);
        self.check_size(&plan)?;
        Ok(Joined { plan, scope })
    }

    fn join_on(&mut self, mut left: Plan, kind: JoinKind, mut right: Plan, condition: &Expr) -> Result<Plan> {
        if kind == JoinKind::Inner {
            let product = self.dependent_join(left, kind, right, Vec::new())?;
            return self.filter(product, condition);
        }
        let mut conditions = Vec::new();
        for conjunct in condition.conjuncts() {
            // A subquery runs beside the side that it reads. One that reads both makes the right side lateral.
            let mut reads_both = false;
            let conjunct = conjunct.try_rewrite(&mut |node| {
                let reads = |side: &Plan| node.columns().iter().any(|id| side.position(*id).is_some());
                match node.op() {
                    Op::Subquery(_) if !reads(&right) => self.attach(&mut left, node).map(Some),
                    Op::Subquery(_) => {
                        reads_both |= reads(&left);
                        self.attach(&mut right, node).map(Some)
                    }
                    _ => Ok(None),
                }
            })?;
            faults::refuse([(reads_both && kind == JoinKind::Full, "a subquery over both sides of a FULL JOIN")])?;
            conditions.push(conjunct);
        }
        self.dependent_join(left, kind, right, conditions)
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<Joined> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                // They change no result.
                index_hints: _,
            } => {
                faults::refuse([
                    (!with_hints.is_empty(), "table hints"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "a path after a table name"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                    (args.is_some() && version.is_some(), "AS OF after a table function"),
                ])?;
                let parts = parts_of(name)?;
                match (args, version, &parts[..]) {
                    (Some(args), _, [function]) => {
                        let args = args.args.iter().map(|arg| self.constant(calls::plain_argument(arg)?));
                        let args = args.collect::<Result<Vec<_>>>()?;
                        self.table_function(function, &args, function, alias.as_ref())
                    }
                    (None, None, [path]) if name.0[0].as_ident().is_some_and(|name| name.quote_style == Some('\'')) => {
                        let stem = path.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or(path);
                        self.table_function("read_file", &[(*path).into()], stem, alias.as_ref())
                    }
                    (Some(_), ..) => Err(faults::unsupported("table function", name)),
                    (None, None, _) => {
                        if let [ast::ObjectNamePart::Identifier(table)] = &name.0[..]
                            && !self.is_common_table(&table.value)
                        {
                            self.mention_table(table, alias.is_some());
                        }
                        self.named_table(&parts, None, alias.as_ref())
                    }
                    (None, Some(ast::TableVersion::ForSystemTimeAsOf(revision)), _) => {
                        let revision = self.constant(revision)?;
                        self.named_table(&parts, Some(revision), alias.as_ref())
                    }
                    (None, Some(version), _) => Err(faults::unsupported("table version", version)),
                }
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                faults::refuse([(sample.is_some(), "TABLESAMPLE")])?;
                let unnamed = || Error::new(1248, "42000", "Every derived table must have its own alias");
                let alias = alias.as_ref().ok_or_else(unnamed)?;
                if *lateral {
                    self.block().scope = self.block().preceding.clone();
                }
                let rows = self.query(subquery);
                self.block().scope = Scope::default();
                Ok(Joined::of(rows?.aliased(alias)?, None, &alias.name.value))
            }
            TableFactor::JsonTable { json_expr, json_path, columns, alias } => {
                self.json_table(json_expr, (json_path, columns), alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => self.joins(table_with_joins),
            _ => Err(faults::unsupported("table", factor)),
        }
    }

    pub(super) fn named_table(
        &mut self,
        parts: &[&str],
        revision: Option<Value>,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Joined> {
        let called = alias.map_or(parts[parts.len() - 1], |alias| &alias.name.value);
        let renamed = |rows: Rows| match alias {
            Some(alias) if !alias.columns.is_empty() => rows.aliased(alias),
            _ => Ok(rows),
        };
        if let ([name], None) = (parts, &revision)
            && let Some(rows) = self.common_table(name)?
        {
            return Ok(Joined::of(renamed(rows)?, None, called));
        }
        let (database, name) = match parts {
            [name] => (self.environment.database.clone(), name),
            [database, name] => (Some((*database).to_owned()), name),
            _ => return Err(Error::syntax(format_args!("'{}' is not the name of a table", parts.join(".")))),
        };
        let database = database.ok_or_else(|| Error::new(1046, "3D000", "No database selected"))?;
        let revision = revision.or_else(|| self.environment.revision.clone());
        self.is_cacheable &= revision.is_none();
        let rows = match self.catalog.relation(&database, name, revision.as_ref())? {
            Relation::Table(data) => self.scan(data, &database, name, called),
            Relation::View { sql, columns } => self.view(&database, name, &sql, revision)?.named(columns.iter())?,
        };
        Ok(Joined::of(renamed(rows)?, Some(&database), called))
    }

    /// Its rows go by `own_name` unless they have an alias.
    fn table_function(
        &mut self,
        name: &str,
        args: &[Value],
        own_name: &str,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Joined> {
        let data = TableData::Virtual(self.catalog.table_function(&name.to_ascii_lowercase(), args)?);
        let called = alias.map_or(own_name, |alias| &alias.name.value);
        let rows = self.scan(data, "", own_name, called);
        Ok(Joined::of(if let Some(alias) = alias { rows.aliased(alias)? } else { rows }, None, called))
    }

    fn scan(&mut self, data: TableData, database: &str, name: &str, alias: &str) -> Rows {
        let (schema, slot, alias) = (data.schema(), self.slots.len(), Arc::<str>::from(alias));
        let is_stored = matches!(data, TableData::Stored(_));
        self.is_cacheable &= is_stored;
        let (mut labels, mut fields) = (Vec::new(), Vec::new());
        for position in 0..if is_stored { schema.stored_width() } else { schema.columns.len() } {
            let column = schema.columns.get(position);
            let name = column.map_or(ROW_NUMBER_COLUMN, |column| &column.name).to_owned();
            labels.push(Label { name, origin: column.map(|_| Origin { slot, position, alias: alias.clone() }) });
            fields.push(
                self.ids.field(schema.stored_type(position).clone(), column.is_some_and(|column| column.nullable)),
            );
        }
        self.slots.push(TableSlot { database: database.to_owned(), name: name.to_owned(), schema });
        self.data.push(data);
        Rows { plan: Plan::scan(Source::Table(slot), fields), labels }
    }

    fn view(&mut self, database: &str, name: &str, sql: &str, revision: Option<Value>) -> Result<Rows> {
        let view_depth = self.environment.view_depth + 1;
        if view_depth > VIEW_DEPTH_MAX {
            let fault = format!("contains view recursion, or more than {VIEW_DEPTH_MAX} levels of views");
            return Err(Error::new(1462, "HY000", format!("`{database}`.`{name}` {fault}")));
        }
        self.is_cacheable = false;
        let query = parse_query(sql)?;
        let own = Environment { database: Some(database.to_owned()), revision, view_depth, ..Environment::default() };
        let caller = std::mem::replace(&mut self.environment, own);
        // Each level of a tree takes at least two characters of its text.
        let rows = with_stack_for((sql.len() / 2).min(crate::parse::DEPTH_MAX), || self.query(&query));
        self.environment = caller;
        rows.map_err(|error| match error.code() {
            1054 | 1146 => {
                let fault = format!("references invalid table(s) or column(s): {error}");
                Error::new(1356, "HY000", format!("View '{database}.{name}' {fault}"))
            }
            _ => error,
        })
    }

    /// The value of an expression that reads no table.
    pub(super) fn constant(&mut self, expr: &ast::Expr) -> Result<Value> {
        let enclosing = std::mem::take(&mut self.environment.blocks);
        let bound = self.within(Block { clause: Clause::Lone, ..Block::default() }, |binder| binder.expr(expr));
        self.environment.blocks = enclosing;
        let bound = bound?;
        faults::refuse([(bound.any(&mut |node| matches!(node.op(), Op::Parameter(_))), "a parameter in this place")])?;
        self.is_cacheable &= bound.as_literal().is_some();
        bound.eval(&[], &Context::new(self.catalog.settings(), &[]))
    }
}

/// Where each side has the columns that USING or NATURAL equates, in the order of the left side.
fn shared_columns(left: &Scope, right: &Scope, constraint: &JoinConstraint) -> Result<Vec<(usize, usize)>> {
    fn visible(scope: &Scope) -> impl Iterator<Item = &str> {
        scope.0.iter().filter(|name| name.reach == Reach::Any).map(|name| name.label.name.as_str())
    }
    let names: Vec<String> = match constraint {
        JoinConstraint::Using(names) => {
            names.iter().map(|name| Ok(parts_of(name)?.join("."))).collect::<Result<_>>()?
        }
        JoinConstraint::Natural => {
            visible(left).filter(|name| visible(right).any(|other| same_name(name, other))).map(str::to_owned).collect()
        }
        JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
    };
    let position = |scope: &Scope, name: &str| {
        let found = scope.find(&[], name, Clause::From)?.and_then(|found| scope.0.element_offset(found));
        found.ok_or_else(|| faults::unknown_column(name, Clause::From))
    };
    let mut pairs =
        names.iter().map(|name| Ok((position(left, name)?, position(right, name)?))).collect::<Result<Vec<_>>>()?;
    pairs.sort_unstable();
    pairs.dedup();
    Ok(pairs)
}
