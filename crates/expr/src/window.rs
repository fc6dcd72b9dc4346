//! The typing of the functions that exist only over a window.

use coppice_types::{SqlType, Value};

use crate::{Error, Expr, Result, common_type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowFunction {
    pub kind: WindowKind,
    /// None for the ranks; the value for the others, and for LAG and LEAD then the default. All have type `ty`.
    pub args: Vec<Expr>,
    pub ty: SqlType,
    pub nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WindowKind {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(u64),
    Lag(u64),
    Lead(u64),
    FirstValue,
    LastValue,
    /// Counts from 1.
    NthValue(u64),
}

impl WindowFunction {
    /// `None` if `name` is no such function, though it may be an aggregate.
    pub fn call(name: &str, mut args: Vec<Expr>) -> Result<Option<Self>> {
        let name = name.to_ascii_lowercase();
        let count = |arg: Option<&Expr>, least: i128| {
            let value = arg.map_or(Ok(Some(Value::Int(1))), |arg| arg.deciding_value(&name))?;
            let count =
                value.as_ref().and_then(Value::as_integer).filter(|count| (least..=i64::MAX.into()).contains(count));
            count.map(|count| count as u64).ok_or_else(|| Error::wrong_arguments(&name))
        };
        let (kind, counts) = match name.as_str() {
            "row_number" => (WindowKind::RowNumber, 0..=0),
            "rank" => (WindowKind::Rank, 0..=0),
            "dense_rank" => (WindowKind::DenseRank, 0..=0),
            "percent_rank" => (WindowKind::PercentRank, 0..=0),
            "cume_dist" => (WindowKind::CumeDist, 0..=0),
            "ntile" => (WindowKind::Ntile(count(args.first(), 1)?), 1..=1),
            "lag" => (WindowKind::Lag(count(args.get(1), 0)?), 1..=3),
            "lead" => (WindowKind::Lead(count(args.get(1), 0)?), 1..=3),
            "first_value" => (WindowKind::FirstValue, 1..=1),
            "last_value" => (WindowKind::LastValue, 1..=1),
            "nth_value" => (WindowKind::NthValue(count(args.get(1), 1)?), 2..=2),
            _ => return Ok(None),
        };
        if !counts.contains(&args.len()) {
            return Err(Error::argument_count(&name));
        }
        let ranking = |ty| Self { kind, args: Vec::new(), ty, nullable: false };
        let args = match kind {
            WindowKind::PercentRank | WindowKind::CumeDist => return Ok(Some(ranking(SqlType::Double))),
            WindowKind::RowNumber | WindowKind::Rank | WindowKind::DenseRank | WindowKind::Ntile(_) => {
                return Ok(Some(ranking(SqlType::BIGINT_UNSIGNED)));
            }
            WindowKind::Lag(_) | WindowKind::Lead(_) => {
                vec![args[0].clone(), args.get(2).cloned().unwrap_or_else(Expr::null)]
            }
            _ => vec![args.remove(0)],
        };
        let ty = common_type(args.iter().map(Expr::ty));
        Ok(Some(Self { kind, args: args.into_iter().map(|arg| arg.cast(&ty)).collect(), ty, nullable: true }))
    }
}
