//! Calls of functions, aggregates and window functions.

use coppice_expr::{Aggregate, Error, Expr, IntervalUnit, Result, WindowFunction};
use sqlparser::ast::{self, Expr as Syntax, FunctionArg, FunctionArgExpr, FunctionArgumentClause as CallClause};

use super::names::{Clause, parts_of};
use super::subqueries::Deferred;
use super::{Binder, faults};
use crate::plan::{Field, Ids, Windowed};

pub(super) fn plain_argument(arg: &FunctionArg) -> Result<&Syntax> {
    match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        _ => Err(Error::syntax(format_args!("'{arg}' cannot be an argument here"))),
    }
}

/// The column that will hold `aggregate`, which is added unless it is there.
pub(super) fn place(placed: &mut Vec<(Field, Aggregate)>, aggregate: Aggregate, ids: &mut Ids) -> Expr {
    let is_volatile = aggregate.args.iter().any(Expr::is_volatile);
    if let Some((field, _)) = placed.iter().find(|(_, earlier)| *earlier == aggregate && !is_volatile) {
        return field.expr();
    }
    let field = ids.field(aggregate.ty.clone(), aggregate.nullable);
    placed.push((field.clone(), aggregate));
    field.expr()
}

/// A call, with its optional parts laid out.
#[derive(Default)]
struct Call<'q> {
    /// In lower case.
    name: String,
    args: Vec<&'q Syntax>,
    distinct: bool,
    order: &'q [ast::OrderByExpr],
    separator: Option<&'q ast::Value>,
    filter: Option<&'q Syntax>,
}

impl<'q> Call<'q> {
    fn read(function: &'q ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            filter,
            null_treatment,
            over: _,
            within_group,
        } = function;
        faults::refuse([
            (*parameters != ast::FunctionArguments::None, "two lists of arguments"),
            (*null_treatment == Some(ast::NullTreatment::IgnoreNulls), "IGNORE NULLS"),
            (!within_group.is_empty(), "WITHIN GROUP"),
        ])?;
        let ast::FunctionArguments::List(list) = args else { return Err(faults::unsupported("call", function)) };
        let mut call =
            Self { name: parts_of(name)?.join(".").to_ascii_lowercase(), filter: filter.as_deref(), ..Self::default() };
        call.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        match (call.name.as_str(), &list.args[..]) {
            ("count", [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) if !call.distinct => {}
            ("count", []) => return Err(Error::syntax("COUNT needs an argument or *")),
            (_, args) => call.args = args.iter().map(plain_argument).collect::<Result<_>>()?,
        }
        for clause in &list.clauses {
            match clause {
                CallClause::OrderBy(order) if call.name == "group_concat" => call.order = order,
                CallClause::Separator(separator) if call.name == "group_concat" => {
                    call.separator = Some(&separator.value)
                }
                CallClause::IgnoreOrRespectNulls(ast::NullTreatment::RespectNulls) => {}
                _ => return Err(faults::unsupported("clause", clause)),
            }
        }
        Ok(call)
    }
}

/// The bound arguments of an aggregate.
struct Arguments {
    values: Vec<Expr>,
    order: Vec<(Expr, bool)>,
    separator: String,
}

impl Arguments {
    fn all(&self) -> impl Iterator<Item = &Expr> {
        self.values.iter().chain(self.order.iter().map(|key| &key.0))
    }

    fn build(self, call: &Call<'_>, is_window: bool, place: &mut dyn FnMut(Aggregate) -> Expr) -> Result<Expr> {
        if call.name == "group_concat" && !self.values.is_empty() {
            return Ok(place(Aggregate::group_concat(self.values, call.distinct, self.order, &self.separator)?));
        }
        Aggregate::call(&call.name, self.values, call.distinct, is_window, place)
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, function: &ast::Function) -> Result<Expr> {
        let call = Call::read(function)?;
        let name = call.name.as_str();
        let is_aggregate = Aggregate::is_name(name) && (name != "any_value" || function.over.is_some());
        if !is_aggregate && (call.distinct || call.filter.is_some()) {
            return Err(Error::syntax(format_args!("{name} is not an aggregate, so takes no DISTINCT or FILTER")));
        }
        match (&function.over, is_aggregate) {
            (Some(over), true) => {
                let (over, arguments) = (self.over(over)?, self.arguments(&call)?);
                arguments.build(&call, true, &mut |aggregate| self.place_window(Windowed::Aggregate(aggregate), &over))
            }
            (Some(over), false) => {
                let over = self.over(over)?;
                let function = WindowFunction::call(name, self.arguments(&call)?.values)?;
                let function =
                    function.ok_or_else(|| Error::syntax(format_args!("{name} is not a window function")))?;
                Ok(self.place_window(Windowed::Function(function), &over))
            }
            (None, true) => self.aggregate(&call),
            (None, false) => self.scalar_call(name, &call.args),
        }
    }

    fn scalar_call(&mut self, name: &str, args: &[&Syntax]) -> Result<Expr> {
        match (name, args) {
            ("date_add" | "adddate" | "date_sub" | "subdate", [start, Syntax::Interval(interval)]) => {
                self.add_interval(start, interval, name.contains("sub"))
            }
            ("timestampadd" | "timestampdiff", [Syntax::Identifier(unit), first, second]) => {
                let unit = IntervalUnit::parse(unit.value.to_ascii_uppercase().trim_start_matches("SQL_TSI_"))?;
                let (first, second) = (self.term(first)?, self.term(second)?);
                if name == "timestampadd" {
                    Ok(second.add_interval(first, unit, false))
                } else {
                    Expr::timestamp_diff(unit, first, second)
                }
            }
            ("get_format", [Syntax::Identifier(kind), style]) => {
                Expr::call(name, vec![Expr::literal(kind.value.as_str()), self.term(style)?])
            }
            ("any_value", [value]) => {
                let value = self.expr(value)?;
                Ok(self.wrap(Deferred::AnyValue, value))
            }
            ("grouping", [_, ..]) => {
                let keys = args.iter().map(|key| self.expr(key)).collect::<Result<_>>()?;
                Ok(self.defer(Deferred::Grouping, keys, coppice_types::SqlType::BIGINT, false))
            }
            _ => {
                let args = args.iter().map(|arg| self.term(arg)).collect::<Result<Vec<_>>>()?;
                let answer = self.catalog.session_function(name, &args)?;
                self.is_cacheable &= answer.is_none();
                answer.map_or_else(|| Expr::call(name, args), Ok)
            }
        }
    }

    fn arguments(&mut self, call: &Call<'_>) -> Result<Arguments> {
        let mut values = call.args.iter().map(|arg| self.expr(arg)).collect::<Result<Vec<_>>>()?;
        let mut order = Vec::new();
        for key in call.order {
            faults::refuse([(key.options.nulls_first.is_some(), "NULLS FIRST or LAST in GROUP_CONCAT")])?;
            let value = self.expr(&key.expr)?;
            let value = match value.as_literal().and_then(|position| position.as_integer()) {
                Some(position) => {
                    let value = usize::try_from(position - 1).ok().and_then(|position| values.get(position));
                    value.cloned().ok_or_else(|| faults::unknown_column(position, Clause::OrderBy))?
                }
                None => value,
            };
            order.push((value, key.options.asc == Some(false)));
        }
        if let Some(filter) = call.filter {
            faults::refuse([(call.name.starts_with("json_"), "FILTER on a JSON aggregate")])?;
            // The other aggregates skip a row whose first argument is NULL.
            let first = if values.is_empty() { Expr::boolean(true) } else { values.remove(0) };
            values.insert(0, Expr::case(vec![(self.expr(filter)?, first)], None));
        }
        let separator = call.separator.map_or(Ok(",".to_owned()), |separator| self.text_literal(separator))?;
        Ok(Arguments { values, order, separator })
    }

    /// An aggregate belongs to the innermost SELECT whose columns it reads, if that can have one at this point.
    fn aggregate(&mut self, call: &Call<'_>) -> Result<Expr> {
        let was_in_aggregate = std::mem::replace(&mut self.block().is_in_aggregate, true);
        let arguments = self.arguments(call);
        self.block().is_in_aggregate = was_in_aggregate;
        let arguments = arguments?;
        let read: Vec<_> = arguments.all().flat_map(Expr::columns).collect();
        let blocks = &mut self.environment.blocks;
        let can_aggregate = |depth: &usize| {
            let block = &blocks[*depth];
            !block.is_in_aggregate
                && matches!(block.clause, Clause::Select | Clause::Having | Clause::Qualify | Clause::OrderBy)
        };
        let owner = blocks.iter().rposition(|block| read.iter().any(|id| block.scope.with_id(*id).is_some()));
        let depth = (owner.unwrap_or(blocks.len() - 1)..blocks.len()).find(can_aggregate);
        let block = &mut blocks[depth.ok_or_else(faults::misplaced_aggregate)?];
        if arguments.all().any(|arg| block.reads_aggregate(arg) || block.reads_window(arg)) {
            return Err(faults::misplaced_aggregate());
        }
        arguments.build(call, false, &mut |aggregate| place(&mut block.aggregates, aggregate, &mut self.ids))
    }
}
